"""Turn a face crop into the vector of gray values that the PCA matchers work on."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceage.settings import require_choice


def _stretch(gray: np.ndarray) -> np.ndarray:
    """Map each row's 1st and 99th percentiles to 0 and 1, so that a glint sets no scale."""
    low, high = np.percentile(gray, [1, 99], axis=1, keepdims=True)
    return ((gray - low) / np.maximum(high - low, 1)).clip(0, 1)


def _equalize(gray: np.ndarray) -> np.ndarray:
    """Replace each value by its mid-rank within the row, from 0 to 1."""
    counts = np.array([np.bincount(row, minlength=256) for row in gray])
    return np.take_along_axis((counts.cumsum(axis=1) - counts / 2) / gray.shape[1], gray, axis=1)


CONTRASTS = {"equalize": _equalize, "stretch": _stretch, "none": lambda gray: gray / 255}


@dataclass(frozen=True)
class Pixels:
    """Gray values, inside the crop's inscribed oval if `oval`, with their contrast normalized."""

    contrast: str = "equalize"
    oval: bool = True

    def __post_init__(self) -> None:
        require_choice("pixels.contrast", self.contrast, CONTRASTS)

    def mask(self, height: int, width: int) -> np.ndarray:
        """Which pixels are kept."""
        y, x = ((2 * np.arange(side) + 1) / side - 1 for side in (height, width))
        return (np.hypot(y[:, None], x) <= 1) | (not self.oval)

    def vectors(self, crops: np.ndarray) -> np.ndarray:
        """From uint8 RGB (n, h, w, 3) to float32 (n, kept pixels)."""
        mask = self.mask(*crops.shape[1:3])
        rows = (cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)[mask][None] for crop in crops)
        return np.concatenate([CONTRASTS[self.contrast](row).astype(np.float32) for row in rows])

    def picture(self, vector: np.ndarray, height: int, width: int) -> np.ndarray:
        """A vector over the kept pixels as a uint8 picture that spans black to white."""
        picture = np.full((height, width), 255, np.uint8)
        picture[self.mask(height, width)] = 255 * (vector - vector.min()) / (np.ptp(vector) or 1)
        return picture
