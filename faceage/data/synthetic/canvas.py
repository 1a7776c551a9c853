"""Soft-edged shapes on a pixel grid whose origin lies between the eyes, with y pointing down."""

import cv2
import numpy as np

from faceage.data.synthetic.appearance import Color

WIDTH, HEIGHT = 160, 192
ORIGIN_X, ORIGIN_Y = (WIDTH - 1) / 2, 86.0
# A row and a column, so that a curve costs one row and only the finished shape a whole image.
X = np.arange(WIDTH, dtype=np.float32)[None, :] - ORIGIN_X
Y = np.arange(HEIGHT, dtype=np.float32)[:, None] - ORIGIN_Y
SIDE = np.abs(X)  # a shape drawn on SIDE appears on both halves of the face

Coordinate = np.ndarray | float


def bell(offset: np.ndarray, sd: Coordinate) -> np.ndarray:
    """A Gaussian of height 1."""
    # The cap keeps the tails, and their products, out of slow denormal arithmetic.
    return np.exp(-0.5 * np.minimum(np.square(offset / sd), 30))


def inside(distance: np.ndarray, softness: float = 1.0) -> np.ndarray:
    """Coverage from 0 to 1, given the distance inward from a shape's edge."""
    return np.clip(distance / softness + 0.5, 0, 1)


def between(top: Coordinate, bottom: Coordinate, softness: float = 1.0) -> np.ndarray:
    """Coverage of the region between two curves y(x); none where they meet or cross."""
    return np.maximum(inside(Y - top, softness) - inside(Y - bottom, softness), 0)


def arch(offset: np.ndarray, half_width: float) -> np.ndarray:
    """A parabola of height 1, and 0 beyond `half_width`."""
    return np.maximum(1 - np.square(offset / half_width), 0)


def stretch(grid: np.ndarray) -> np.ndarray:
    """Interpolate a coarse grid smoothly over the canvas."""
    return cv2.resize(grid, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def paint(image: np.ndarray, coverage: np.ndarray, color: Color, tone: Coordinate = 1.0) -> None:
    """Blend `color` times `tone` into a (3, HEIGHT, WIDTH) image, in place."""
    rows = np.flatnonzero(coverage.max(axis=1) > 0.002)
    if rows.size:
        band = slice(rows[0], rows[-1] + 1)
        image[:, band] *= 1 - coverage[band]
        image[:, band] += np.array(color, np.float32)[:, None, None] * (coverage * tone)[band]
