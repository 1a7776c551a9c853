"""The experiment's tables: routing, identification, and what any gain is due to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from faceage.own_race.design import OrbDesign
from faceage.own_race.searches import BASELINE, CONDITIONS, PAPER, Condition, Searches
from faceage.stats.bootstrap import CONFIDENCE, Estimate
from faceage.stats.rates import lapse_bins, wilson


def rate(events: np.ndarray, probes: pd.DataFrame) -> Estimate:
    """The mean of values from 0 to 1, one for each row of `probes`."""
    subjects = probes["subject"].nunique()
    return wilson(float(events.mean()), variance(events, probes), len(events), subjects)


def mean(values: np.ndarray, probes: pd.DataFrame) -> Estimate:
    """The mean of any values, such as paired differences, with Student's interval."""
    subjects, center = probes["subject"].nunique(), float(values.mean()) if len(values) else np.nan
    if subjects < 2:
        return Estimate(center)
    half = stats.t.ppf((1 + CONFIDENCE) / 2, subjects - 1) * np.sqrt(variance(values, probes))
    return Estimate(center, center - half, center + half)


def variance(values: np.ndarray, probes: pd.DataFrame) -> float:
    """The variance of the values' mean."""
    excess = (values - values.mean()) / len(values)

    def clustered(name: str) -> float:
        totals = np.bincount(pd.factorize(probes[name])[0], excess)
        return float(totals @ totals) * len(totals) / max(len(totals) - 1, 1)

    return clustered("subject") + max(clustered("draw") - float(excess @ excess), 0)


EVERYONE = "All groups"
OWN, BLENDED = Condition("own", "own", "true"), Condition("blended", "own", "true")
# Each is one condition's rate minus another's. Gallery, space and routing add up to the total.
EFFECTS = {
    "gallery": (BLENDED, BASELINE),
    "space": (OWN, BLENDED),
    "routing": (PAPER, OWN),
    "total": (PAPER, BASELINE),
    "space_pooled": (OWN._replace(gallery="pooled"), BASELINE),
    "own_vs_other": (OWN, OWN._replace(space="other")),
    "own_vs_random": (OWN, OWN._replace(space="random")),
}
CURVES = [PAPER, OWN, OWN._replace(space="other"), BLENDED, OWN._replace(space="random"), BASELINE]


@dataclass(frozen=True)
class Findings:
    """Tables by `group`, with EVERYONE last. `low` and `high` bound each table's main value."""

    router: pd.DataFrame
    identification: pd.DataFrame
    effects: pd.DataFrame
    by_lapse: pd.DataFrame  # the effects over all groups; empty without dates or ages
    cmc: pd.DataFrame

    def effect(self, name: str) -> pd.Series:
        """One of EFFECTS, over all groups."""
        return self.effects.set_index(["group", "effect"]).loc[EVERYONE, name]

    def rate(self, condition: Condition) -> pd.Series:
        """One condition's row, over all groups."""
        return self.identification.set_index(["group", *Condition._fields]).loc[
            (EVERYONE, *condition)
        ]


def findings(searches: Searches, design: OrbDesign) -> Findings:
    probes = searches.probes.assign(subject=pd.factorize(searches.probes["subject"])[0])
    groups = [({"group": name}, rows) for name, rows in probes.groupby("group")]
    groups.append(({"group": EVERYONE}, probes))
    router = [
        key | rule._asdict() | _named("accuracy", rate(right[rows.index], rows))
        for key, rows in groups
        for rule, right in searches.routed_right.items()
    ]
    identification = [
        key | condition._asdict() | _identification(searches, condition, rows, design.rank)
        for key, rows in groups
        for condition in CONDITIONS
    ]
    cmc = [
        key | condition._asdict() | {"rank": rank} | _named("rate", rate(hits[rows.index], rows))
        for condition in CURVES
        for rank in range(1, design.test_subjects + 1)
        for hits in [searches.hits(condition, rank)]
        for key, rows in groups
    ]
    return Findings(
        pd.DataFrame(router).astype({"neighbors": "Int64"}),
        pd.DataFrame(identification),
        _effects(searches, groups, design.rank),
        _effects(searches, lapse_bins(probes.dropna(subset="lapse_years")), design.rank),
        pd.DataFrame(cmc),
    )


def _identification(
    searches: Searches, condition: Condition, rows: pd.DataFrame, rank: int
) -> dict[str, float]:
    ranks = searches.ranks[condition][rows.index].mean(axis=1)
    ranked = np.isfinite(ranks)
    found = _named("rate", rate(searches.hits(condition, rank)[rows.index], rows))
    return found | mean(ranks[ranked], rows[ranked]).named("mean_rank")


def _effects(
    searches: Searches, parts: list[tuple[dict[str, Any], pd.DataFrame]], rank: int
) -> pd.DataFrame:
    differences = {
        name: searches.hits(first, rank) - searches.hits(second, rank)
        for name, (first, second) in EFFECTS.items()
    }
    return pd.DataFrame(
        key | {"effect": name} | _named("difference", mean(difference[rows.index], rows))
        for key, rows in parts
        for name, difference in differences.items()
    )


def _named(name: str, estimate: tuple[float, float, float]) -> dict[str, float]:
    return dict(zip([name, "low", "high"], estimate, strict=True))
