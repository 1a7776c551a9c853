"""Ricanek et al.'s classifier, which picks the PCA space that a probe is matched in."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from faceage.errors import require
from faceage.matchers.subspace import Subspace

UNROUTED = -1


@dataclass(frozen=True)
class Routing:
    """Exemplars per group, the components kept of their space, and the neighbors that vote.

    n exemplars span n - 1 dimensions, so their covariance over the pixels is singular. Inverting
    it in all n - 1 would put every exemplar equally far from every other. It is therefore cut to
    its leading `components`, where it is diagonal and well conditioned.
    """

    exemplars: int = 15
    components: int = 10
    neighbors: int = 5

    def __post_init__(self) -> None:
        require(self.components >= 1, "router.components must be at least 1.")
        require(
            1 <= self.neighbors <= self.exemplars,
            f"router.neighbors must be from 1 to router.exemplars, which is {self.exemplars}.",
        )

    def require_room(self, groups: int) -> None:
        """Insist that the exemplars of this many groups span the components."""
        total = groups * self.exemplars
        require(
            self.components < total,
            f"router.components is {self.components}, and {total} exemplars span only {total - 1} "
            "dimensions. Lower it, or raise router.exemplars.",
        )


@dataclass(frozen=True)
class Router:
    """The exemplars' PCA space, and their coordinates (groups, exemplars, k) in it.

    A route is a group's position among the exemplars. Methods take points (n, k) of `space`.
    """

    space: Subspace
    exemplars: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, components: int) -> "Router":
        """From the exemplars' pixels (groups, exemplars, d)."""
        space = Subspace.fit(np.concatenate(vectors), components)
        return cls(space, space.project(vectors))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """The paper's Equation 1: the Mahalanobis distance to each exemplar, group by group."""
        sd = np.sqrt(self.space.variances)
        return cdist(points / sd, np.concatenate(self.exemplars) / sd)

    def by_neighbors(self, points: np.ndarray, neighbors: int) -> np.ndarray:
        """The group with most of the nearest exemplars. Of tied groups, the nearest one's."""
        order = self.distances(points).argsort(axis=1, kind="stable")
        voters = order[:, :neighbors] // self.exemplars.shape[1]
        support = (voters[:, :, None] == voters[:, None, :]).sum(axis=2)
        return voters[np.arange(len(voters)), support.argmax(axis=1)]

    def by_threshold(self, points: np.ndarray, sds: float) -> np.ndarray:
        """The group with the nearest center of those that accept the point, or else UNROUTED.

        A group accepts Euclidean distances from its center up to the mean of its exemplars' own
        plus `sds` standard deviations.
        """
        centers = self.exemplars.mean(axis=1)
        radii = np.linalg.norm(self.exemplars - centers[:, None], axis=2)
        distances = cdist(points, centers)
        accepted = distances <= radii.mean(axis=1) + sds * radii.std(axis=1, ddof=1)
        nearest = np.where(accepted, distances, np.inf).argmin(axis=1)
        return np.where(accepted.any(axis=1), nearest, UNROUTED)
