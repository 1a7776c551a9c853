"""A PCA space, and Euclidean distance in it as a dot product."""

from dataclasses import dataclass

import numpy as np

from faceage.errors import require

EXACT_UP_TO = 1000  # images; beyond it a full SVD is slow, and seeded power iterations take over


@dataclass(frozen=True)
class Subspace:
    """The mean (d,), the leading axes (k, d), and the sample variance (k,) along each."""

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, components: int, seed: int = 0) -> "Subspace":
        from sklearn.decomposition import PCA

        require(
            0 < components < min(vectors.shape),
            f"{components} components need more than {components} training images, and there are "
            f"{len(vectors)}. Train on more, or lower the number of components.",
        )
        solver = "full" if len(vectors) <= EXACT_UP_TO else "randomized"
        pca = PCA(components, svd_solver=solver, iterated_power=7, n_oversamples=components)
        with np.errstate(invalid="ignore"):
            pca.set_params(random_state=seed).fit(vectors)
        variances = pca.explained_variance_
        require(
            variances[-1] > 1e-9 * variances[0],
            f"The training images differ in fewer than {components} ways. Are they copies?",
        )
        return cls(pca.mean_, pca.components_, variances)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) @ self.axes.T


def euclidean_vectors(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reference and probe vectors whose dot product is minus the squared distance."""
    squares, ones = np.vecdot(points, points), np.ones(len(points), points.dtype)
    return np.column_stack([points, squares, ones]), np.column_stack([2 * points, -ones, -squares])


def negative_distance(products: np.ndarray) -> np.ndarray:
    return -np.sqrt(np.maximum(-products, 0))
