"""Make the good, degraded and non-face crops that the ranker learns to put in order."""

from enum import IntEnum

import cv2
import numpy as np

from faceage.faces.crop import Crop
from faceage.faces.decode import Photo

SIDE = 64
CROP = Crop(SIDE, SIDE, "eyes")


class Tier(IntEnum):
    """From worst to best."""

    NON_FACE = 0
    POOR = 1
    GOOD = 2


def gray(crops: np.ndarray) -> np.ndarray:
    """uint8 (..., height, width) from RGB, so that an old photograph loses nothing for its tint."""
    row = cv2.cvtColor(np.ascontiguousarray(crops).reshape(1, -1, 3), cv2.COLOR_RGB2GRAY)
    return row.reshape(crops.shape[:-1])


def examples(
    photo: Photo, face: np.ndarray, rng: np.random.Generator
) -> list[tuple[Tier, np.ndarray]]:
    """The face and its mirror image, a degraded copy of each, and a crop that is not a face."""
    crop = gray(CROP.cut(photo, face))
    views = [crop, np.ascontiguousarray(crop[:, ::-1])]
    return [
        *((Tier.GOOD, view) for view in views),
        *((Tier.POOR, DEGRADATIONS[rng.integers(len(DEGRADATIONS))](view, rng)) for view in views),
        (Tier.NON_FACE, non_face(photo, rng)),
    ]


def non_face(photo: Photo, rng: np.random.Generator) -> np.ndarray:
    """A small patch at any place and angle: background, or a piece of the face."""
    side = photo.size.min() * rng.uniform(0.15, 0.3)
    center = rng.uniform(0.71 * side, photo.size - 0.71 * side)  # the corners stay inside
    matrix = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(0, 360), SIDE / side)
    matrix[:, 2] += SIDE / 2 - center
    return gray(photo.warp(matrix, SIDE, SIDE))


def blurred(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Out of focus, or smeared along one axis."""
    across, down = rng.permutation([rng.uniform(1, 2.5), rng.uniform(0.3, 2.5)])
    return cv2.GaussianBlur(crop, (0, 0), sigmaX=across, sigmaY=down)


def shrunken(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a small face looks when it is enlarged."""
    side = int(rng.integers(12, 28))
    return cv2.resize(cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA), crop.shape)


def noisy(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With sensor noise."""
    return _bytes(rng.normal(crop, rng.uniform(8, 25)))


def compressed(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a JPEG of very low quality."""
    _, content = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(4, 15))])
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE))


def badly_lit(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Glare on one side and shadow on the other. Plain darkening would teach skin tone."""
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE - 0.5
    angle = rng.uniform(0, 2 * np.pi)
    side = np.tanh(6 * (x * np.cos(angle) + y * np.sin(angle)))
    return _bytes(crop * np.exp(rng.uniform(0.7, 1.4) * side))


def occluded(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Partly behind a gray ellipse."""
    center = rng.integers(SIDE // 5, SIDE - SIDE // 5, 2).tolist()
    radii = rng.integers(SIDE // 7, SIDE // 3, 2).tolist()
    angle, shade = rng.uniform(0, 180), rng.uniform(0, 255)
    return cv2.ellipse(crop.copy(), center, radii, angle, 0, 360, (shade,), cv2.FILLED)


def misaligned(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As when the detector puts the eyes in the wrong place."""
    angle = rng.choice([-1, 1]) * rng.uniform(10, 30)
    matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), angle, rng.uniform(0.9, 1.4))
    matrix[:, 2] = matrix[:, 2] + rng.uniform(-SIDE / 8, SIDE / 8, 2)
    return cv2.warpAffine(crop, matrix, crop.shape, borderMode=cv2.BORDER_REPLICATE)


def _bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


DEGRADATIONS = (blurred, shrunken, noisy, compressed, badly_lit, occluded, misaligned)
