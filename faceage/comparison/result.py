"""Several matchers on the same comparisons, and differences by a paired subject bootstrap."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from faceage.aging.archive import load_impostors
from faceage.aging.models import years_columns
from faceage.aging.settings import COVERAGES, Analysis
from faceage.aging.study import Study, Thresholds, resamples_for, study
from faceage.errors import require
from faceage.results import Run
from faceage.stats.bootstrap import Resamples, estimate
from faceage.stats.rates import OperatingPoint, lapse_bins
from faceage.storage.atomic import naming_damage, require_unchanged

IDENTIFYING = [["enroll_sha256", "probe_sha256"], ["enroll_path", "probe_path"], ["probe_key"]]
CONFIRMING = ["enroll_age", "gender", "race"]


def image_columns(tables: dict[str, pd.DataFrame]) -> list[str]:
    """The columns by which all the tables tell a subject's images apart, if there are any."""
    for columns in IDENTIFYING:
        if all(set(columns) <= set(table) for table in tables.values()):
            # bob's files may give every probe the same placeholder for a key.
            repeats = any(
                table.duplicated(["subject", *columns]).any() for table in tables.values()
            )
            return [] if repeats and columns == ["probe_key"] else columns
    return []


def shared_comparisons(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows of each genuine table that all have, in one order.

    Rows are the same if they have the same subject, lapse and images. Where images are not named,
    the subject's age and groups must agree too, and rows that tie on all this are kept only if
    every run has equally many: which of them a run lacks cannot be known.
    """
    images = image_columns(tables)
    optional = ["lapse_years", *([] if images else CONFIRMING)]
    columns = ["subject", *(c for c in optional if all(c in t for t in tables.values())), *images]
    keyed = {}
    for name, table in tables.items():
        key = table[columns].round(3).astype("str").fillna("")
        ties = key.groupby(columns)["subject"]
        key = key.assign(nth=ties.cumcount(), of=ties.transform("size"))
        keyed[name] = table.set_axis(pd.MultiIndex.from_frame(key))
    shared = reduce(pd.MultiIndex.intersection, (table.index for table in keyed.values()))

    subjects = reduce(set.intersection, (set(table["subject"]) for table in tables.values()))
    possible = min(table["subject"].isin(subjects).sum() for table in tables.values())
    # IDs and lapses alone can coincide by chance, but not for most of the rows.
    require(
        shared.get_level_values("subject").nunique() >= 2
        and (images or len(shared) > possible / 2),
        f"These runs are not on the same data: they have {len(subjects):,} subject IDs in common "
        f"(001 is not 1), and {len(shared):,} genuine comparisons. Compare runs that enroll the "
        "same photographs. A probe_key column in each score table helps to match its rows.",
    )
    order = next(iter(keyed.values())).index
    return {
        name: table.loc[order[order.isin(shared)]].reset_index(drop=True)
        for name, table in keyed.items()
    }


@dataclass(frozen=True)
class StoredStudy:
    """A run of `evaluate` or `analyze`. `analysis` has its settings, which are not yet checked."""

    matcher: str
    genuine: pd.DataFrame
    thresholds: Thresholds
    fmrs: list[float]
    analysis: dict[str, Any]
    notes: list[str]
    synthetic: bool
    names_subjects: bool

    @classmethod
    def read(cls, run: Run) -> "StoredStudy":
        with naming_damage(run.folder):
            results = run.results
            require(
                "models" in results and "operating_points" in results,
                f"{run.folder} is not a run of evaluate or analyze, nor a sweep of them.",
            )
            genuine = run.table("genuine")
            if len(genuine[["subject", "score"]]) != results["counts"]["genuine"]:
                raise ValueError("genuine.parquet and results.json disagree")
            points = {point["fmr"]: point["threshold"] for point in results["operating_points"]}
            thresholds: Thresholds = points
            if results["counts"]["impostor"]:
                require_unchanged(run.folder, "impostors.npz")
                thresholds = load_impostors(run.folder / "impostors.npz")
            settings = run.config["analysis"]
            return cls(
                matcher=results["matcher"]["name"],
                genuine=genuine,
                thresholds=thresholds,
                fmrs=list(points),
                analysis={field.name: settings[field.name] for field in fields(Analysis)},
                notes=list(results["notes"]),
                synthetic=results["synthetic"],
                names_subjects=results["names_subjects"],
            )


KEYS = ["figure", "fmr", "coverage", "lapse_from", "lapse_to"]


@dataclass(frozen=True)
class Comparison:
    """`differences` has a row per pair of runs and figure: `run` minus `baseline`."""

    studies: dict[str, Study]
    differences: pd.DataFrame

    @property
    def fmr(self) -> float | None:
        """The first FMR for which every run has a threshold."""
        usable = [[point.fmr for point in found.usable_points] for found in self.studies.values()]
        return next((fmr for fmr in usable[0] if all(fmr in own for own in usable)), None)

    def point(self, run: str) -> OperatingPoint:
        return next(point for point in self.studies[run].points if point.fmr == self.fmr)

    def overview(self) -> pd.DataFrame:
        """A row per run, with its figures at the shared FMR."""
        records = []
        for name, found in self.studies.items():
            record: dict[str, Any] = {"run": name}
            model, point = found.models.get("B_T"), self.point(name) if self.fmr else None
            record |= point.summary(found.genuine) if point else {}
            record |= {"eer": found.tradeoff.eer} if found.tradeoff else {}
            record |= model.slope.named("slope") if model else {}
            if model and point:
                record |= years_columns(
                    "reenrollment", model.reenrollment(point, found.settings.max_fnmr)
                )
                for share in COVERAGES:
                    record |= years_columns(
                        f"tolerated_{100 * share:.0f}", model.tolerated(point, share)
                    )
            records.append(record)
        return pd.DataFrame(records)


def compare_studies(
    runs: dict[str, tuple[pd.DataFrame, Thresholds]], settings: Analysis, seed: int
) -> Comparison:
    """The genuine tables are row for row. Every run is resampled with the same subjects."""
    resamples = resamples_for(list(runs.values()), settings.bootstrap, seed)
    settings = replace(settings, identification=False)
    studies = {
        name: study(genuine, thresholds, settings, resamples=resamples, by_group=False)
        for name, (genuine, thresholds) in runs.items()
    }
    figures = {name: dict(_figures(found, resamples)) for name, found in studies.items()}
    records = [
        {"run": run, "baseline": baseline}
        | dict(zip(KEYS, key, strict=True))
        | _difference(figures[run][key], values)
        for baseline, run in combinations(studies, 2)
        for key, values in figures[baseline].items()
        if key in figures[run]
    ]
    columns = ["run", "baseline", *KEYS, "difference", "difference_low", "difference_high", "p"]
    return Comparison(studies, pd.DataFrame(records, columns=columns))


def _figures(found: Study, resamples: Resamples) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    """Each figure's key, and its value followed by its replicates."""
    genuine, model = found.genuine, found.models.get("B_T")
    if model:
        yield ("slope", None, None, None, None), model.slopes
    for point in found.usable_points:
        yield ("fnmr", point.fmr, None, None, None), _fnmrs(genuine, point, resamples)
        for span, rows in lapse_bins(genuine):
            key = ("fnmr_by_lapse", point.fmr, None, span["lapse_from"], span["lapse_to"])
            yield key, _fnmrs(rows, point, resamples)
        if model:
            yield (
                ("reenrollment", point.fmr, None, None, None),
                model.periods(point, found.settings.max_fnmr),
            )
            for coverage in COVERAGES:
                yield (
                    ("tolerated", point.fmr, coverage, None, None),
                    model.tolerances(point, coverage),
                )


def _fnmrs(rows: pd.DataFrame, point: OperatingPoint, resamples: Resamples) -> np.ndarray:
    """Each replicate counts its own subjects at its own threshold."""
    scores, subjects = rows["score"].to_numpy(), rows["subject"]
    thresholds = np.broadcast_to(point.resampled, len(resamples.weights))
    lowest = thresholds.min(initial=point.threshold)
    surely, trials = resamples.totals(
        subjects, np.column_stack([scores < lowest, np.ones(len(rows))])
    ).T
    close = (scores >= lowest) & (scores < thresholds.max(initial=point.threshold))
    maybe = (resamples.of(subjects[close]) * (scores[close] < thresholds[:, None])).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.r_[(scores < point.threshold).mean(), (surely + maybe) / trials]


def _difference(values: np.ndarray, baseline: np.ndarray) -> dict[str, float]:
    with np.errstate(invalid="ignore"):
        difference = np.where(values == baseline, 0, values - baseline)  # never and never are equal
    replicates = difference[1:][~np.isnan(difference[1:])]
    rarer = min((replicates <= 0).sum(), (replicates >= 0).sum())
    p = min(1, 2 * (rarer + 1) / (len(replicates) + 1)) if len(replicates) else np.nan
    return estimate(difference[0], replicates).named("difference") | {"p": p}
