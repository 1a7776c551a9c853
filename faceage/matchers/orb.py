"""Own-race bias (ORB, not OpenCV's keypoints), with one PCA space per group: `matcher=orb`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card, VectorMatcher
from faceage.matchers.pixels import Pixels
from faceage.matchers.race_groups import chosen_groups, subject_groups
from faceage.matchers.router import Router, Routing
from faceage.matchers.subspace import Subspace, euclidean_vectors, negative_distance
from faceage.matchers.trainable import TrainableMatcher, TrainingSet

SCALE_FMR = 0.01  # every space has this FMR on its training impostors at a score of -1
SCALE_PROBES = 1000  # per space, at most


@dataclass(frozen=True)
class OwnRaceBias(TrainableMatcher, VectorMatcher):
    """A probe is routed to one group's space, where the score is minus the scaled distance.

    A template is the face's coordinates in the router's space and then in every group's. It holds
    no route: that is worked out when the template is used as a probe, and is not kept.
    """

    kind = "orb"
    thread_safe = True
    learned_with = ("components", "router", "crop", "pixels")
    symmetric = False

    weights: Path | None = None
    groups: list[str] | None = None
    components: int = 50
    max_training_images: int = 2500  # per group
    router: Routing = field(default_factory=Routing)
    crop: Crop = field(default_factory=lambda: Crop(100, 110, "eyes"))
    pixels: Pixels = field(default_factory=lambda: Pixels("stretch"))

    def card(self) -> Card:
        return replace(super().card(), name="own-race-bias PCA")

    def training_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        images = images.assign(race=subject_groups(images))
        groups = chosen_groups(images["race"], self.groups, "matcher.groups")
        self.router.require_room(len(groups))
        images = images[images["race"].isin(groups)].sort_values("digest", kind="stable")
        images = images.groupby("race").head(self.max_training_images)
        needed = max(self.components + 1, self.router.exemplars)
        for group in groups:
            subjects = images["subject"][images["race"] == group]
            require(
                len(subjects) >= needed and subjects.nunique() >= 2,
                f"Each group needs {needed} training images of at least 2 subjects, and the race "
                f"{group!r} has {len(subjects)} images of {subjects.nunique()} subjects. Raise "
                "train_share, lower matcher.components, or name the larger groups in "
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
        steering, rest = np.hsplit(templates, [self._router.exemplars.shape[2]])
        routes = self._router.by_neighbors(steering, self.router.neighbors)
        references, probes = [], []
        for route, points in enumerate(np.hsplit(rest, len(scales))):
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
