"""What the PCA matchers share: gray pixel vectors, a PCA space, and distance in it."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from faceage.errors import require
from faceage.settings import settings


def _stretch(gray: np.ndarray) -> np.ndarray:
    """Map each row's 1st and 99th percentiles to 0 and 1, so that a glint sets no scale."""
    low, high = np.percentile(gray, [1, 99], axis=1, keepdims=True)
    return ((gray - low) / np.maximum(high - low, 1)).clip(0, 1)


def _equalize(gray: np.ndarray) -> np.ndarray:
    """Replace each value by its mid-rank within the row, from 0 to 1."""
    counts = np.array([np.bincount(row, minlength=256) for row in gray])
    return np.take_along_axis((counts.cumsum(axis=1) - counts / 2) / gray.shape[1], gray, axis=1)


CONTRASTS = {"equalize": _equalize, "stretch": _stretch, "none": lambda gray: gray / 255}


@settings("pixels")
class Pixels:
    """How a crop becomes the vector of gray values that PCA reads.

    Args:
        contrast: `equalize` each crop's histogram, `stretch` it from black to white, or `none`.
        oval: Keep only the pixels inside the oval that fits the crop.

    Example:
        >>> faceage.Pixels(oval=False).vectors(np.zeros((2, 11, 10, 3), np.uint8)).shape
        (2, 110)
    """

    contrast: Literal["equalize", "stretch", "none"] = "equalize"
    oval: bool = True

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


EXACT_UP_TO = 1000  # images; beyond it a full SVD is slow, and seeded power iterations take over


@dataclass(frozen=True)
class Subspace:
    """The mean (d,), the leading axes (k, d), and the sample variance (k,) along each.

    The fields' names are those of the arrays in a saved model.
    """

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, components: int, seed: int = 0) -> "Subspace":
        """The principal components of the rows of `vectors`."""
        from sklearn.decomposition import PCA

        require(
            0 < components < min(vectors.shape),
            f"{components} components need more than {components} training images, and there are "
            f"{len(vectors)}. Raise train_share, or lower matcher.components.",
        )
        solver = "full" if len(vectors) <= EXACT_UP_TO else "randomized"
        pca = PCA(components, svd_solver=solver, iterated_power=7, n_oversamples=components)
        with np.errstate(invalid="ignore"):
            pca.set_params(random_state=seed).fit(vectors)
        variances = pca.explained_variance_
        require(
            variances[-1] > 1e-9 * variances[0],  # a smaller one is rounding error
            f"The training images differ in fewer than {components} ways. Are they copies?",
        )
        return cls(pca.mean_, pca.components_, variances)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """The coordinates (..., k) of vectors (..., d)."""
        return (vectors - self.mean) @ self.axes.T


def euclidean_vectors(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reference and probe vectors whose dot product is minus the squared distance."""
    squares, ones = np.vecdot(points, points), np.ones(len(points), points.dtype)
    return np.column_stack([points, squares, ones]), np.column_stack([2 * points, -ones, -squares])


def negative_distance(products: np.ndarray) -> np.ndarray:
    """Minus the distance, from the dot products of `euclidean_vectors`."""
    return -np.sqrt(np.maximum(-products, 0))
