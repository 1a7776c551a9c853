"""Face quality from eye distance and frontalness: `quality=geometry`."""

import numpy as np

EYE_DISTANCE_SCALE = 30  # pixels; the size factor is 0.63 here, 0.86 at 60 and 0.95 at 90
# An average face, in eye distances. The first two are from ArcFace's five-point template.
MOUTH_DROP = 1.155
NOSE_DROP = 0.572
NOSE_DEPTH = 0.5


def geometric_quality(landmarks: np.ndarray) -> np.ndarray:
    """100 * (1 - exp(-eye distance / 30)) * frontalness, for landmarks (n, 5, 2); NaN for NaN."""
    eye_distance = np.linalg.norm(landmarks[:, 1] - landmarks[:, 0], axis=-1)
    return -100 * np.expm1(-eye_distance / EYE_DISTANCE_SCALE) * frontalness(landmarks)


def frontalness(landmarks: np.ndarray) -> np.ndarray:
    """1 / (1 + tan^2 yaw + tan^2 pitch), for landmarks (n, 5, 2). Roll and size do not count.

    The nose stands out from the plane of the eyes and mouth, so a turn moves it across them.
    Landmarks that span no plane give 0.
    """
    left, right, nose, *corners = (landmarks.astype(float) @ [1, 1j]).T
    middle = (left + right) / 2
    across, down, nose = right - left, sum(corners) / 2 - middle, nose - middle
    area = _cross(across, down)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        tan_yaw = _cross(nose, down) / area / NOSE_DEPTH
        tan_pitch = (_cross(across, nose) / area * MOUTH_DROP - NOSE_DROP) / NOSE_DEPTH
        return np.where(area == 0, 0, 1 / (1 + tan_yaw**2 + tan_pitch**2))


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.conj() * second).imag
