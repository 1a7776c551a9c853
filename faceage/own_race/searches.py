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
Fit = Callable[[np.ndarray, int], Subspace]  # from pixels (n, d) and a number of components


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
class Outcomes:
    """What one estimate is the mean of. Each array is (draws, test subjects).

    Args:
        counted: Whether the subject's probe enters the estimate.
        values: The probe's outcome, such as 1 for a success.
        rival_effects: What the subject's enrolled image added to the other counted outcomes.
    """

    counted: np.ndarray
    values: np.ndarray
    rival_effects: np.ndarray

    def __sub__(self, other: "Outcomes") -> "Outcomes":
        rival_effects = self.rival_effects - other.rival_effects
        return Outcomes(self.counted, self.values - other.values, rival_effects)


@dataclass(frozen=True)
class Ranking:
    """One condition's searches. A probe has one for each space searched: `other` can have several.

    Args:
        ranks: The mate's rank (draws, probes, searches), infinite if the gallery lacks the mate.
        ahead: For each of those, the rivals ahead of the mate, as `rivals_ahead` packs them.
    """

    ranks: np.ndarray
    ahead: np.ndarray

    def hits(self, rank: int, chosen: np.ndarray) -> Outcomes:
        """Each chosen probe's share of searches that found its subject at this rank or better."""
        # Without any one of the rivals ahead, a search that missed by one place would be a hit.
        missed_by_one = (self.ranks == rank + 1) & chosen[..., None]
        hits = (self.ranks <= rank).mean(axis=2)
        return Outcomes(chosen, hits, -self._times_ahead(missed_by_one))

    def mean_ranks(self, chosen: np.ndarray) -> Outcomes:
        """Each chosen probe's mean rank, unless it was sent to the wrong gallery."""
        found = np.isfinite(self.ranks) & chosen[..., None]
        return Outcomes(found.all(axis=2), self.ranks.mean(axis=2), self._times_ahead(found))

    def _times_ahead(self, searches: np.ndarray) -> np.ndarray:
        """In how many of these searches each enrolled image was ahead, per space searched."""
        draws, subjects, spaces = searches.shape
        ahead = np.unpackbits(self.ahead[searches], axis=1, count=subjects).astype(bool)
        draw = np.nonzero(searches)[0]
        counts = [np.bincount(draw[rival], minlength=draws) for rival in ahead.T]
        return np.column_stack(counts) / spaces


@dataclass(frozen=True)
class Searches:
    """Every draw's routing and searches. Arrays begin with the axes (draws, probes).

    Args:
        probes: In the same order, each probe's `draw`, `subject`, `group` and `lapse_years`.
        correctly_routed: For each rule, whether the probe went to its own group.
        rankings: The searches under each condition.
    """

    probes: pd.DataFrame
    correctly_routed: dict[Rule, np.ndarray]
    rankings: dict[Condition, Ranking]

    def by_draw(self, column: str) -> np.ndarray:
        """A column of `probes` as (draws, probes). A mask of it chooses an estimate's probes."""
        return self.probes[column].to_numpy().reshape(self.probes["draw"].nunique(), -1)

    def routed(self, rule: Rule, chosen: np.ndarray) -> Outcomes:
        """Whether each chosen probe went to its own group, in which rivals have no part."""
        return Outcomes(chosen, self.correctly_routed[rule].astype(float), np.zeros(chosen.shape))

    def effect(self, name: str, rank: int, chosen: np.ndarray) -> Outcomes:
        """One of `EFFECTS`: each chosen probe's hits under one condition less another's."""
        first, second = (self.rankings[condition] for condition in EFFECTS[name])
        return first.hits(rank, chosen) - second.hits(rank, chosen)


def pixel_vectors(extractor: Extractor, draws: list[Draw], design: OrbDesign) -> Vectors:
    """Read the images that the draws use, each once."""
    rows = np.unique([np.hstack([draw.training, draw.enrolled, draw.probes]) for draw in draws])
    pixels = design.pixels.vectors(extractor.crops(design.crop, pd.Index(rows)))
    return lambda wanted: pixels[np.searchsorted(rows, wanted)]


def search(
    images: pd.DataFrame, vectors: Vectors, draws: list[Draw], design: OrbDesign
) -> Searches:
    """Route each draw's probes, and search for them in every space."""
    routes, ahead = [], []
    with working("Searching", len(draws)) as advance:
        for number, draw in enumerate(draws):
            fit = Subspace.fit if number < design.draws else quick_fit
            routes.append(_routes(draw, vectors, design, fit))
            ahead.append(rivals_ahead(_distances(draw, vectors, design, fit)))
            advance(1)
    rows = np.array([draw.probes for draw in draws])
    probes = images.loc[rows.ravel(), ["subject", "group", "lapse_years"]].reset_index(drop=True)
    probes["draw"] = np.indices(rows.shape)[0].ravel()
    truth = np.indices(rows.shape[1:])[0].ravel()
    by_rule = {rule: np.array([some[rule] for some in routes]) for rule in routes[0]}
    predicted = by_rule[Rule("mahalanobis", design.router.neighbors)]
    correct = {rule: route == truth for rule, route in by_rule.items()}
    return Searches(probes, correct, crossed_rankings(np.array(ahead), truth, predicted))


def quick_fit(vectors: np.ndarray, components: int) -> Subspace:
    """`Subspace.fit` from the images' inner products: many times faster, but rounded more.

    It serves the draws that only the intervals use.
    """
    mean = vectors.mean(axis=0)
    centered = vectors - mean
    squares, mixtures = np.linalg.eigh(centered @ centered.T)  # in ascending order
    squares, mixtures = squares[::-1][:components], mixtures.T[::-1][:components]
    squares = squares.clip(squares[0] * np.finfo(squares.dtype).eps)
    axes = mixtures / np.sqrt(squares)[:, None] @ centered
    return Subspace(mean, axes, squares / (len(vectors) - 1))


def trained_spaces(
    draw: Draw, vectors: Vectors, components: int, fit: Fit = Subspace.fit
) -> list[Subspace]:
    """Each group's space, and then the blended one."""
    return [fit(vectors(rows), components) for rows in (*draw.training, draw.blended)]


def rivals_ahead(distances: np.ndarray) -> np.ndarray:
    """For each probe and space, a packed bit per enrolled image: is it a rival ahead of the mate?

    Distances are (groups + blended + random, probes, enrolled), with mates on the diagonal. A rival
    who ties with the mate is ahead of it.
    """
    ahead = distances <= distances.diagonal(axis1=1, axis2=2)[:, :, None]
    ahead &= ~np.eye(distances.shape[1], dtype=bool)
    return np.packbits(ahead, axis=2).swapaxes(0, 1)


def crossed_rankings(
    ahead: np.ndarray, truth: np.ndarray, predicted: np.ndarray
) -> dict[Condition, Ranking]:
    """From each draw's `rivals_ahead`. `truth` is (probes,), and `predicted` (draws, probes)."""
    groups = ahead.shape[2] - 2
    galleries = np.packbits(np.arange(groups)[:, None] == truth, axis=1)
    draw, probe = np.indices(predicted.shape)[..., None]
    rankings = {}
    for condition in CONDITIONS:
        route = (truth if condition.routing == "true" else predicted)[..., None]
        spaces = {
            "own": route,
            "other": (route + np.arange(1, groups)) % groups,
            "blended": groups,
            "random": groups + 1,
        }
        rivals = ahead[draw, probe, spaces[condition.space]]
        if condition.gallery == "own":
            rivals &= galleries[route]
        ranks = 1 + np.bitwise_count(rivals).sum(axis=3)
        lost = (route != truth[:, None]) & (condition.gallery == "own")
        rankings[condition] = Ranking(np.where(lost, np.inf, ranks), rivals)
    return rankings


def _routes(draw: Draw, vectors: Vectors, design: OrbDesign, fit: Fit) -> dict[Rule, np.ndarray]:
    exemplars = vectors(draw.training[:, : design.router.exemplars])
    space = fit(np.concatenate(exemplars), design.router.components)
    router = Router(space, space.project(exemplars))
    points = space.project(vectors(draw.probes.ravel()))
    routes = {Rule("mahalanobis", k): router.by_neighbors(points, k) for k in design.neighbors}
    return routes | {Rule("euclidean", None): router.by_threshold(points, design.threshold_sds)}


def _distances(draw: Draw, vectors: Vectors, design: OrbDesign, fit: Fit) -> np.ndarray:
    probes, enrolled = vectors(draw.probes.ravel()), vectors(draw.enrolled.ravel())
    noise = np.random.default_rng(draw.seed).standard_normal((probes.shape[1], design.components))
    orthonormal = noise @ np.linalg.inv(np.linalg.cholesky(noise.T @ noise)).T  # QR's Q, faster
    bases = [space.axes.T for space in trained_spaces(draw, vectors, design.components, fit)]
    bases.append(orthonormal.astype(probes.dtype))
    # A space's mean cancels in a distance.
    return np.array([cdist(probes @ basis, enrolled @ basis) for basis in bases])
