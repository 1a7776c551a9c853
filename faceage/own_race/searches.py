"""Route and search for every probe of every draw, under each condition."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from faceage.extraction.extractor import Extractor
from faceage.matchers.orb import Router
from faceage.matchers.pca import Subspace
from faceage.own_race.design import Draw, OrbDesign
from faceage.progress import working

Vectors = Callable[[np.ndarray], np.ndarray]  # from row numbers (...) to their pixels (..., d)


class Condition(NamedTuple):
    """`own` and `other` are relative to the group that the routing gives the probe."""

    space: str
    gallery: str
    routing: str


class Rule(NamedTuple):
    """A way to route. The Euclidean threshold has no neighbors."""

    metric: str
    neighbors: int | None


SPACES, GALLERIES = ["own", "other", "blended", "random"], ["own", "pooled"]
CONDITIONS = [Condition(*c) for c in product(SPACES, GALLERIES, ["true", "predicted"])]
PAPER = Condition("own", "own", "predicted")
BASELINE = Condition("blended", "pooled", "true")
OWN, OTHER, BLENDED, RANDOM = (Condition(space, "own", "true") for space in SPACES)
# Each is one condition's rate minus another's. Gallery, space and routing add up to the total.
EFFECTS = {
    "gallery": (BLENDED, BASELINE),
    "space": (OWN, BLENDED),
    "routing": (PAPER, OWN),
    "total": (PAPER, BASELINE),
    "space_pooled": (OWN._replace(gallery="pooled"), BASELINE),
    "own_vs_other": (OWN, OTHER),
    "own_vs_random": (OWN, RANDOM),
}
CURVES = {
    PAPER: "Own space, routed (the paper's)",
    OWN: "Own space",
    OTHER: "Other space",
    BLENDED: "Blended space",
    RANDOM: "Random space",
    BASELINE: "Blended space, pooled gallery",
}
EVERYONE = "All groups"


@dataclass(frozen=True)
class Searches:
    """Row for row with `probes`, which has `draw`, `subject`, `group` and `lapse_years`.

    Ranks have a column per space searched: one, or for `other` one per other group. A rank is
    infinite if the probe was sent to a gallery that does not hold its subject.
    """

    probes: pd.DataFrame
    correctly_routed: dict[Rule, np.ndarray]
    ranks: dict[Condition, np.ndarray]

    def hits(self, condition: Condition, rank: int) -> np.ndarray:
        """Each probe's share of searches that found its subject at this rank or better."""
        return (self.ranks[condition] <= rank).mean(axis=1)


def pixel_vectors(extractor: Extractor, draws: list[Draw], design: OrbDesign) -> Vectors:
    """Read the images that the draws use, each once."""
    rows = np.unique([np.hstack([draw.training, draw.enrolled, draw.probes]) for draw in draws])
    pixels = design.pixels.vectors(extractor.crops(design.crop, pd.Index(rows)))
    return lambda wanted: pixels[np.searchsorted(rows, wanted)]


def search(
    images: pd.DataFrame, vectors: Vectors, draws: list[Draw], design: OrbDesign
) -> Searches:
    """Route each draw's probes, and rank their subjects under every condition."""
    probes, correct, ranks = [], [], []
    with working("Searching", len(draws)) as advance:
        for number, draw in enumerate(draws):
            rows = images.loc[draw.probes.ravel(), ["subject", "group", "lapse_years"]]
            probes.append(rows.assign(draw=number))
            truth = np.indices(draw.probes.shape)[0].ravel()
            routes = _routes(draw, vectors, design)
            correct.append({rule: route == truth for rule, route in routes.items()})
            predicted = routes[Rule("mahalanobis", design.router.neighbors)]
            ranks.append(crossed_ranks(_distances(draw, vectors, design), truth, predicted))
            advance(1)
    return Searches(pd.concat(probes, ignore_index=True), _joined(correct), _joined(ranks))


def _joined(by_draw: list[dict]) -> dict:
    return {key: np.concatenate([arrays[key] for arrays in by_draw]) for key in by_draw[0]}


def trained_spaces(draw: Draw, vectors: Vectors, components: int) -> list[Subspace]:
    """Each group's space, and then the blended one."""
    return [Subspace.fit(vectors(rows), components) for rows in (*draw.training, draw.blended)]


def crossed_ranks(
    distances: np.ndarray, truth: np.ndarray, predicted: np.ndarray
) -> dict[Condition, np.ndarray]:
    """Ranks from distances (groups + blended + random, probes, enrolled), mates on the diagonal.

    An impostor who ties with the mate ranks ahead of it.
    """
    groups, probes = len(distances) - 2, np.arange(len(truth))[:, None]
    ahead = distances <= distances.diagonal(axis1=1, axis2=2)[:, :, None]
    counts = {"pooled": ahead.sum(axis=2), "own": (ahead & (truth[:, None] == truth)).sum(axis=2)}
    ranks = {}
    for condition in CONDITIONS:
        route = (truth if condition.routing == "true" else predicted)[:, None]
        spaces = {
            "own": route,
            "other": (route + np.arange(1, groups)) % groups,
            "blended": groups,
            "random": groups + 1,
        }
        rank = counts[condition.gallery][spaces[condition.space], probes]
        lost = (route != truth[:, None]) & (condition.gallery == "own")
        ranks[condition] = np.where(lost, np.inf, rank)
    return ranks


def _routes(draw: Draw, vectors: Vectors, design: OrbDesign) -> dict[Rule, np.ndarray]:
    exemplars = vectors(draw.training[:, : design.router.exemplars])
    router = Router.fit(exemplars, design.router.components)
    points = router.space.project(vectors(draw.probes.ravel()))
    routes = {Rule("mahalanobis", k): router.by_neighbors(points, k) for k in design.neighbors}
    return routes | {Rule("euclidean", None): router.by_threshold(points, design.threshold_sds)}


def _distances(draw: Draw, vectors: Vectors, design: OrbDesign) -> np.ndarray:
    probes, enrolled = vectors(draw.probes.ravel()), vectors(draw.enrolled.ravel())
    noise = np.random.default_rng(draw.seed).standard_normal((probes.shape[1], design.components))
    bases = [space.axes.T for space in trained_spaces(draw, vectors, design.components)]
    bases.append(np.linalg.qr(noise).Q.astype(probes.dtype))
    # A space's mean cancels in a distance.
    return np.array([cdist(probes @ basis, enrolled @ basis) for basis in bases])
