"""Photograph a sitting: light the head, pose it, and degrade the picture to match its quality."""

import cv2
import numpy as np

from faceage.data.synthetic.appearance import mix
from faceage.data.synthetic.canvas import HEIGHT, ORIGIN_X, ORIGIN_Y, WIDTH, X, Y
from faceage.data.synthetic.cohort import Sitting
from faceage.data.synthetic.drawing import Styling, draw

BACKDROP_RANGE = ((0.44, 0.54, 0.65), (0.53, 0.57, 0.54))
AMBIENT_LIGHT = 0.56


def photograph(sitting: Sitting) -> np.ndarray:
    """The sitting's portrait: uint8 RGB, (HEIGHT, WIDTH, 3), the same on every call."""
    rng = np.random.default_rng(sitting.seed)
    flaw = 1 - sitting.quality / 100
    color, depth = draw(sitting.person.appearance(sitting.lapse_years), _styling(rng))
    lit = cv2.merge(list(color * _light(depth, flaw, rng)))
    return _record(_pose(lit, depth, flaw, rng), flaw, rng)


def _styling(rng: np.random.Generator) -> Styling:
    red, green, blue = (rng.uniform(0.15, 0.5) + rng.uniform(-0.1, 0.1, 3)).tolist()
    return Styling(
        smile=rng.uniform(0, 2.5),
        eye_opening=rng.uniform(0.9, 1.1),
        shirt=(red, green, blue),
        backdrop=mix(*BACKDROP_RANGE, rng.uniform()),
    )


def _light(depth: np.ndarray, flaw: float, rng: np.random.Generator) -> np.ndarray:
    """Lambertian shading under one lamp, which strays from above the lens as quality falls."""
    lamp_x = rng.uniform(-1, 1) * (0.05 + 0.7 * flaw)
    lamp_y = -0.35 + rng.uniform(-1, 1) * (0.05 + 0.15 * flaw)
    slope_y, slope_x = np.gradient(depth)
    facing = (1 - lamp_x * slope_x - lamp_y * slope_y) / np.sqrt(
        (1 + slope_x**2 + slope_y**2) * (1 + lamp_x**2 + lamp_y**2)
    )
    exposure = 1.04 - flaw * rng.uniform(0.1, 0.4)
    return exposure * (AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * np.maximum(facing, 0))


def _pose(
    image: np.ndarray, depth: np.ndarray, flaw: float, rng: np.random.Generator
) -> np.ndarray:
    """Turn, tilt and frame the head; a small turn shifts each point in proportion to its depth."""
    yaw, pitch, roll = (rng.uniform(-1, 1, 3) * [0.14, 0.08, 0.15] * (0.1 + 1.5 * flaw)).tolist()
    shift_x, shift_y = rng.uniform(-4, 4, 2).tolist()
    zoom = rng.uniform(0.96, 1.08)
    cos, sin = float(np.cos(roll)) / zoom, float(np.sin(roll)) / zoom
    source_x = cos * X + (sin * Y + ORIGIN_X + shift_x)
    source_y = cos * Y - (sin * X - ORIGIN_Y - shift_y)
    nearness = _sample(depth, source_x, source_y)
    return _sample(image, source_x - yaw * nearness, source_y - pitch * nearness)


def _sample(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _record(image: np.ndarray, flaw: float, rng: np.random.Generator) -> np.ndarray:
    """Blur in the lens, then noise in the sensor."""
    blurred = cv2.GaussianBlur(image, (0, 0), 0.3 + 2.4 * flaw**1.5)
    grain = (0.003 + 0.035 * flaw**2) * rng.standard_normal((HEIGHT, WIDTH), np.float32)
    return np.clip(255 * (blurred + cv2.merge([grain] * 3)) + 0.5, 0, 255).astype(np.uint8)
