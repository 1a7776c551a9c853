"""Own-race bias (ORB, not OpenCV's keypoints), with one PCA space per group: `matcher=orb`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import PositiveInt
from scipy.spatial.distance import cdist

from faceage.datasets.dataset import majority
from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card, VectorMatcher
from faceage.matchers.pca import Pixels, Subspace, euclidean_vectors, negative_distance
from faceage.matchers.trainable import TrainableMatcher, TrainingSet
from faceage.settings import settings


def subject_groups(images: pd.DataFrame) -> pd.Series:
    """Each image's group: its subject's most frequent label, or the first such in the alphabet."""
    require(
        "race" in images and images["race"].notna().any(),
        "Training the own-race-bias spaces needs group labels, and these images have none. Give "
        "the manifest a race column. Matching with trained weights needs no labels.",
    )
    return majority(images, "race", tie="first")


def chosen_groups(labels: pd.Series, wanted: list[str] | None, key: str) -> list[str]:
    """The groups that the setting `key` names, or else all, in alphabetical order."""
    present = sorted(labels.dropna().unique())
    groups = present if wanted is None else sorted(set(wanted))
    unknown = [group for group in groups if group not in present]
    require(
        not unknown,
        f"{key} names {', '.join(unknown)}, which no subject has as race. The data has "
        f"{', '.join(present)}.",
    )
    require(
        len(groups) >= 2,
        f"Own-race bias needs at least 2 groups, and has {len(groups)}. "
        f"Check {key} and the race column.",
    )
    return groups


UNROUTED = -1  # the route of a probe that no group accepts


@settings("router")
class Routing:
    """How a probe is sent to a group's space: by a vote of the exemplar faces nearest to it.

    n exemplars span n - 1 dimensions, so their covariance over the pixels is singular. Inverting
    it in all n - 1 would put every exemplar equally far from every other. It is therefore cut to
    its leading `components`, where it is diagonal and well conditioned.

    Args:
        exemplars: How many faces stand for each group.
        components: How many principal components of the exemplars the distance uses.
        neighbors: How many of the nearest exemplars vote.

    Example:
        >>> faceage.Routing(neighbors=1)
        Routing(exemplars=15, components=10, neighbors=1)
    """

    exemplars: PositiveInt = 15
    components: PositiveInt = 10
    neighbors: PositiveInt = 5

    def __post_init__(self) -> None:
        require(
            self.neighbors <= self.exemplars,
            f"router.neighbors must be from 1 to router.exemplars, which is {self.exemplars}.",
        )

    def require_room(self, groups: int, key: str) -> None:
        """Insist that the exemplars of this many groups span the components."""
        total = groups * self.exemplars
        require(
            self.components < total,
            f"{key}.components is {self.components}, and {total} exemplars span only {total - 1} "
            f"dimensions. Lower it, or raise {key}.exemplars.",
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


SCALE_FMR = 0.01  # every space has this FMR on its training impostors at a score of -1
SCALE_PROBES = 1000  # per space, at most


@settings("matcher")
class OwnRaceBias(TrainableMatcher, VectorMatcher):
    """Ricanek et al.'s own-race-bias matcher, with one PCA space for each value of `race`.

    A probe is routed to one group's space, where the score is minus the scaled distance. A
    template is the face's coordinates in the router's space and then in every group's. It holds
    no route: that is worked out when the template is used as a probe, and is not kept.

    Args:
        groups: The values of `race` to train on; by default all.
        components: How many principal components each group's space keeps.
        max_training_images: The most images to fit on, per group.
        router: How a probe is sent to a group's space.
        crop: The size and alignment of the face's crop.
        pixels: How a crop becomes a vector of gray values.

    Example:
        >>> faceage.OwnRaceBias(groups=["A", "B"], components=20).symmetric
        False
    """

    kind = "orb"
    learned_with = ("components", "router", "crop", "pixels")
    symmetric = False

    groups: list[str] | None = None
    components: PositiveInt = 50
    max_training_images: PositiveInt = 2500
    router: Routing = Routing()
    crop: Crop = Crop(100, 110, "eyes")
    pixels: Pixels = Pixels("stretch")

    def card(self) -> Card:
        return replace(super().card(), name="own-race-bias PCA")

    def training_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        images = images.assign(race=subject_groups(images))
        groups = chosen_groups(images["race"], self.groups, "matcher.groups")
        self.router.require_room(len(groups), "matcher.router")
        images = images[images["race"].isin(groups)].sort_values("digest", kind="stable")
        images = images.groupby("race").head(self.max_training_images)
        needed = max(self.components + 1, self.router.exemplars)
        limit = "components" if needed > self.router.exemplars else "router.exemplars"
        require(
            self.max_training_images >= needed,
            f"Each group needs {needed} training images. Raise matcher.max_training_images, or "
            f"lower matcher.{limit}.",
        )
        for group in groups:
            subjects = images["subject"][images["race"] == group]
            require(
                len(subjects) >= needed and subjects.nunique() >= 2,
                f"Each group needs {needed} training images of at least 2 subjects, and the race "
                f"{group!r} has {len(subjects)} images of {subjects.nunique()} subjects. Raise "
                f"train_share, lower matcher.{limit}, or name the larger groups in "
                "matcher.groups=[...].",
            )
        return images

    def learn(self, training: TrainingSet) -> dict[str, np.ndarray]:
        vectors, rng = self.pixels.vectors(training.crops), np.random.default_rng(training.seed)
        images = training.images.reset_index(drop=True)
        shuffled = images.sample(frac=1, random_state=rng)
        # Nobody is an exemplar twice while another subject of their group is not one yet.
        turns = shuffled.groupby("subject").cumcount().sort_values(kind="stable")
        members = [rows.index for _, rows in images.loc[turns.index].groupby("race")]

        exemplars = [rows[: self.router.exemplars] for rows in members]
        router = Router.fit(vectors[np.array(exemplars)], self.router.components)
        routes = router.by_neighbors(router.space.project(vectors), self.router.neighbors)
        subjects, spaces, scales = pd.factorize(images["subject"])[0], [], []
        for route, rows in enumerate(members):
            spaces.append(Subspace.fit(vectors[rows], self.components, training.seed))
            probes = np.flatnonzero(routes == route) if route in routes else rows.to_numpy()
            scales.append(_scale(spaces[-1].project(vectors), subjects, probes[:SCALE_PROBES]))
        return {
            **{f"router_{name}": array for name, array in asdict(router.space).items()},
            "exemplars": router.exemplars,
            **{name: np.array([vars(s)[name] for s in spaces]) for name in vars(router.space)},
            "scales": np.array(scales, np.float32),
        }

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        parts = (self.arrays[name] for name in ("mean", "axes", "variances"))
        spaces = [self._router.space, *map(Subspace, *parts)]

        def extract(crops: np.ndarray) -> np.ndarray:
            vectors = self.pixels.vectors(crops)
            return np.hstack([space.project(vectors) for space in spaces])

        return extract

    def vectors(self, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A reference holds every space's block, and a probe is zero outside its route's."""
        scales = self.arrays["scales"]
        in_router, in_groups = np.hsplit(templates, [self._router.exemplars.shape[2]])
        routes = self._router.by_neighbors(in_router, self.router.neighbors)
        references, probes = [], []
        for route, points in enumerate(np.hsplit(in_groups, len(scales))):
            reference, probe = euclidean_vectors(points / scales[route])
            references.append(reference)
            probes.append(probe * (routes == route)[:, None])
        return np.hstack(references), np.hstack(probes)

    def score(self, products: np.ndarray) -> np.ndarray:
        return negative_distance(products)

    @cached_property
    def _router(self) -> Router:
        parts = (self.arrays[f"router_{name}"] for name in ("mean", "axes", "variances"))
        return Router(Subspace(*parts), self.arrays["exemplars"])


def _scale(points: np.ndarray, subjects: np.ndarray, probes: np.ndarray) -> float:
    """The distance that SCALE_FMR of the probes' impostor pairs fall under.

    Thresholds lie in this tail, so it is matched across spaces and not the mean and SD.
    """
    distances = cdist(points[probes], points)[subjects[probes, None] != subjects]
    scale = float(np.quantile(distances, SCALE_FMR))
    require(scale > 0, "Many training images of different subjects are the same. Remove copies.")
    return scale
