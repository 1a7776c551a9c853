"""How often the own-race experiment's 95% intervals hold the truth, in simulated worlds.

    python -m scripts.own_race_coverage [--studies N] [--worlds NAME ...] [--sizes NAME ...]

The truth is the mean of many draws that each take new subjects, computed here without the
experiment's code. Beside each interval is one that counts only the probes' subjects and the draws.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist

from faceage.matchers.orb import Routing
from faceage.own_race.design import OrbDesign, make_draws
from faceage.own_race.intervals import Intervals, draws_needed
from faceage.own_race.searches import BASELINE, EFFECTS, OWN, PAPER, Outcomes, Rule, search
from faceage.stats.bootstrap import Estimate
from faceage.stats.rates import clustered_variance, wilson

World = Callable[[np.random.Generator, int], np.ndarray]  # gives (2, subjects, VISITS, pixels)
VISITS, YEARS_APART = 3, 4
SMALL = OrbDesign(
    test_subjects=10, training_subjects=20, components=10, router=Routing(8, 5), draws=20, rank=2
)
# A design, each group's subjects, and how many of those have more than one image.
SIZES = {
    "small": (SMALL, 35, 35),
    "medium": (OrbDesign(), 100, 100),
    "large": (OrbDesign(), 400, 150),
}
RATES = {"paper": PAPER, "own": OWN, "baseline": BASELINE}


def planted(rng: np.random.Generator, subjects: int) -> np.ndarray:
    """Each group's subjects differ along 30 patterns of its own, so its own space is better."""
    faces = np.zeros((2, subjects, 1, 128))
    faces[0, ..., :30], faces[1, ..., 30:60] = rng.standard_normal((2, subjects, 1, 30))
    faces[1, ..., 60] = 7
    return faces + 0.9 * rng.standard_normal((2, subjects, VISITS, 128))


def uneven(rng: np.random.Generator, subjects: int) -> np.ndarray:
    """The groups overlap, some faces are near everyone, and some change much between visits."""
    spread = 2 / np.sqrt(np.arange(80) + 3)
    distinctive, changeable = rng.lognormal(0, 0.3, (2, 2, subjects, 1, 1))
    faces = distinctive * spread * rng.standard_normal((2, subjects, 1, 80))
    faces[1, ..., :6] += 1.2
    return faces + 1.2 * changeable * spread * rng.standard_normal((2, subjects, VISITS, 80))


WORLDS: dict[str, World] = {"planted": planted, "uneven": uneven}


def truth(world: World, design: OrbDesign, draws: int) -> pd.Series:
    """By `kind`, `name` and `probes`: the mean outcome of draws that share no subject."""
    rng, test = np.random.default_rng(0), design.test_subjects
    visits = rng.integers(1, VISITS, (draws, 2 * test))
    results = [_new_draw(world, design, visit, rng) for visit in visits]
    subsets = _subsets(np.tile(np.repeat(["A", "B"], test), draws), YEARS_APART * visits.ravel())
    outcomes = {key: np.concatenate([some[key] for some in results]) for key in results[0]}
    return pd.Series(
        {
            (*key, probes): np.nanmean(values[chosen])
            for key, values in outcomes.items()
            for probes, chosen in subsets.items()
        }
    )


def _subsets(group: np.ndarray, lapse_years: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "all": np.ones(group.shape, bool),
        "A": group == "A",
        "B": group == "B",
        "first lapse": lapse_years == YEARS_APART,
    }


def _new_draw(
    world: World, design: OrbDesign, visit: np.ndarray, rng: np.random.Generator
) -> dict[tuple[str, str], np.ndarray]:
    """Each probe's outcomes in one draw of new subjects."""
    test, router = design.test_subjects, design.router
    images = world(rng, test + design.training_subjects)
    tested, training = np.concatenate(images[:, :test]), images[:, test:, 0]
    enrolled, probes = tested[:, 0], tested[np.arange(2 * test), visit]
    group = np.repeat([0, 1], test)

    def axes(rows: np.ndarray, count: int) -> np.ndarray:
        return np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False).Vh[:count].T

    exemplars = np.concatenate(training[:, : router.exemplars])
    basis = axes(exemplars, router.components)
    basis = basis / (exemplars @ basis).std(axis=0)
    nearest = cdist(probes @ basis, exemplars @ basis).argsort(axis=1)[:, : router.neighbors]
    routed = ((nearest >= router.exemplars).mean(axis=1) > 0.5) == group

    blend = np.concatenate(training[:, : design.training_subjects // 2])
    noise = rng.standard_normal(blend.shape)
    bases = [axes(rows, design.components) for rows in (*training, blend, noise)]
    a, b, blended, random = (cdist(probes @ basis, enrolled @ basis) for basis in bases)
    in_a = group[:, None] == 0
    spaces = {"own": np.where(in_a, a, b), "other": np.where(in_a, b, a)}
    spaces |= {"blended": blended, "random": random}

    def ranks(space: str, gallery: str, routing: str) -> np.ndarray:
        searched = (group[:, None] == group) | (gallery == "pooled")
        found = (searched & (spaces[space] <= spaces[space].diagonal()[:, None])).sum(axis=1)
        return np.where(routed | (routing == "true"), found, np.nan)

    def hits(condition: tuple[str, str, str]) -> np.ndarray:
        return (ranks(*condition) <= design.rank).astype(float)

    return {
        ("router", "neighbors"): routed.astype(float),
        ("mean rank", "paper"): ranks(*PAPER),
        **{("rate", name): hits(condition) for name, condition in RATES.items()},
        **{("difference", name): hits(one) - hits(two) for name, (one, two) in EFFECTS.items()},
    }


def study(
    world: World, design: OrbDesign, subjects: int, testable: int, seed: int
) -> Iterator[tuple]:
    """One experiment's `kind`, `name`, `probes` and `method`, each with its estimate."""
    pixels = world(np.random.default_rng([1, seed]), subjects).astype(np.float32)
    group, subject, visit = np.indices(pixels.shape[:3]).reshape(3, -1)
    pool = pd.DataFrame({"group": np.array(["A", "B"])[group], "lapse_years": YEARS_APART * visit})
    pool["subject"] = group * subjects + subject
    pool = pool[(visit == 0) | (subject < testable)]
    draws = make_draws(pool, design, seed, draws_needed(pool, design))
    searches = search(pool, pixels.reshape(len(visit), -1).__getitem__, draws, design)
    intervals, rankings = Intervals.of(pool, draws, design), searches.rankings
    rule, rank = Rule("mahalanobis", design.router.neighbors), design.rank
    subsets = _subsets(searches.by_draw("group"), searches.by_draw("lapse_years"))
    for probes, chosen in subsets.items():
        outcomes = {
            ("router", "neighbors"): searches.routed(rule, chosen),
            ("mean rank", "paper"): rankings[PAPER].mean_ranks(chosen),
            **{("rate", name): rankings[one].hits(rank, chosen) for name, one in RATES.items()},
            **{("difference", name): searches.effect(name, rank, chosen) for name in EFFECTS},
        }
        for (kind, name), found in outcomes.items():
            is_rate = kind in {"router", "rate"}
            estimate = intervals.rate(found) if is_rate else intervals.mean(found)
            yield kind, name, probes, "all roles", *estimate
            yield kind, name, probes, "probes only", *_probes_only(found, intervals, is_rate)


def _probes_only(outcomes: Outcomes, intervals: Intervals, is_rate: bool) -> Estimate:
    """Cluster by the probes' subjects, and add the variance that a draw's probes share."""
    draw, place = np.nonzero(outcomes.counted[: intervals.reported])
    values = outcomes.values[draw, place]
    subject = intervals.tested.reshape(outcomes.counted.shape)[draw, place]

    def between(clusters: np.ndarray) -> float:
        count = len(np.unique(clusters))
        return clustered_variance(values, clusters) * count / (count - 1)

    variance = between(subject) + max(between(draw) - values.var() / len(values), 0)
    center, subjects = values.mean(), len(np.unique(subject))
    if is_rate:
        return wilson(center, variance, len(values), subjects)
    half = stats.t.ppf(0.975, subjects - 1) * np.sqrt(variance)
    return Estimate(center, center - half, center + half)


def coverage(
    world: World, design: OrbDesign, subjects: int, testable: int, studies: int, truth_draws: int
) -> pd.DataFrame:
    """Each study's intervals, with their `width` and whether they `covered` the `truth`."""
    keys = ["kind", "name", "probes"]
    rows = [row for n in range(studies) for row in study(world, design, subjects, testable, n)]
    table = pd.DataFrame(rows, columns=[*keys, "method", "value", "low", "high"])
    table = table.join(truth(world, design, truth_draws).rename("truth"), on=keys)
    covered = table["truth"].between(table["low"], table["high"])
    return table.assign(covered=covered, width=table["high"] - table["low"])


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """By kind of estimate: the mean coverage, that of its worst estimate, and the mean width."""
    each = table.groupby(["kind", "method", "name", "probes"])[["covered", "width"]].mean()
    return each.groupby(["kind", "method"]).agg(
        covered=("covered", "mean"), worst=("covered", "min"), width=("width", "mean")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--truth-draws", type=int, default=10_000)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    for size in options.sizes:
        for name in options.worlds:
            found = coverage(WORLDS[name], *SIZES[size], options.studies, options.truth_draws)
            print(f"\n{name}, {size}\n{summary(found).round(3)}", flush=True)
