"""Try every remedy that the evidence allows, and hold what was found."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from faceage.aging.groups import groups_of, labeled
from faceage.aging.inputs import Analysis, Provenance
from faceage.compensation import page, wording
from faceage.compensation.evidence import Evidence
from faceage.compensation.fitted import FEWEST_SUBJECTS, Adapter, AgeThresholds, Folds
from faceage.compensation.judging import Verdict, judge
from faceage.compensation.policies import Average, KeepAll, KeepFirst, Remedy, Replace
from faceage.errors import Caution, require
from faceage.matchers.contract import Card
from faceage.page.blocks import SYNTHETIC, Page
from faceage.page.numbers import target
from faceage.progress import working
from faceage.results import Record, Result, Run, frame, read_cautions, record_cautions
from faceage.scores.tail import FIRM
from faceage.stats.rates import lapse_bins

TABLES = ["remedies", "by_lapse", "by_group", "age_thresholds"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Remedies(Result):
    """What `remedies` found.

    In the first three tables, a row names its `remedy` and `fmr`, and for `renew` its
    `every_years`. It has the share `rejected` from `low` to `high`, and the `difference` from
    doing nothing, which is negative for a gain.

    Args:
        remedies: Overall, the best first at each FMR. Also the `threshold`, the `achieved_fmr`, the
            `fmr_at_old_threshold`, and for each enrollment the `updates` and references `stored`.
        by_lapse: By the years since the first enrollment.
        by_group: By life stage, and by `analysis.groups`.
        age_thresholds: The `threshold` for each `reference_age` and `probe_age`, from everyone.
        not_tried: For each remedy that the data do not allow, what it needs.
        counts: The `subjects`, `attempts` and `failures`.
        years_between_attempts: The median time between a subject's photographs.
        matcher, data, synthetic, methods, cautions: Where the scores came from, as in a study.

    Example:
        >>> result = faceage.remedies(scores=scores, impostors=impostors).result
        >>> result.remedies["remedy"].tolist(), sorted(result.not_tried)[:2]
        (['none', 'none'], ['age_adapter', 'age_thresholds'])
    """

    remedies: pd.DataFrame
    by_lapse: pd.DataFrame
    by_group: pd.DataFrame
    age_thresholds: pd.DataFrame
    not_tried: dict[str, str]
    counts: dict[str, int]
    years_between_attempts: float
    matcher: Card
    data: str
    synthetic: bool
    methods: list[str]
    cautions: list[Caution]

    @property
    def fmr(self) -> float:
        """The false match rate that leads the report."""
        return float(self.remedies["fmr"].iloc[0])

    @property
    def headline(self) -> str:
        """Which remedy helps most, in a sentence."""
        return wording.headline(self)

    def summary(self) -> list[str]:
        notes = "\n".join(f"Note: {caution}" for caution in self.cautions)
        lead = wording.lead(self)
        paragraphs = [
            SYNTHETIC * self.synthetic,
            self.headline,
            *lead,
            wording.not_tried(self),
            notes,
        ]
        return [text for text in paragraphs if text]

    def page(self) -> Page:
        return page.report(self)

    def record(self) -> Record:
        return {
            "headline": self.headline,
            **{name: getattr(self, name) for name in TABLES},
            "not_tried": self.not_tried,
            "counts": self.counts,
            "years_between_attempts": self.years_between_attempts,
            "matcher": asdict(self.matcher),
            "data": self.data,
            "synthetic": self.synthetic,
            "methods": self.methods,
            **record_cautions(self.cautions),
        }

    @classmethod
    def read(cls, run: Run[Any]) -> Self:
        record = run.results
        tables = {name: labeled(frame(record[name])) for name in TABLES}
        # JSON has null for a threshold that nothing reaches.
        tables["age_thresholds"] = tables["age_thresholds"].fillna({"threshold": np.inf})
        gap = record["years_between_attempts"]
        return cls(
            **tables,
            **{
                name: record[name]
                for name in ("not_tried", "counts", "data", "synthetic", "methods")
            },
            years_between_attempts=np.nan if gap is None else gap,
            matcher=Card(**record["matcher"]),
            cautions=read_cautions(record),
        )


def try_remedies(
    evidence: Evidence, analysis: Analysis, provenance: Provenance, seed: int = 0
) -> Remedies:
    """Judge each remedy at each of `analysis.fmr`, against doing nothing."""
    attempts = evidence.attempts
    if attempts["subject"].nunique() < FEWEST_SUBJECTS:
        few = dict.fromkeys(
            ["age_thresholds", "age_adapter"], f"{FEWEST_SUBJECTS} subjects or more"
        )
        evidence = replace(evidence, lacking=few | evidence.lacking)
    parts = _parts(attempts, analysis)
    rows: dict[str, list[Record]] = {name: [] for name in TABLES}
    baselines: dict[float, Verdict] = {}
    cautions = list(provenance.cautions)
    with working("Trying remedies"):
        for remedy, fmrs in _remedies(evidence, analysis, seed):
            for fmr in fmrs:
                if remedy.name != "none" and fmr not in baselines:
                    continue
                old = baselines[fmr].threshold if fmr in baselines else None
                if (verdict := judge(remedy, fmr, max(fmrs), old)) is None:
                    cautions.append(_no_threshold(remedy, fmr))
                    continue
                baseline = baselines.setdefault(fmr, verdict)
                named = {
                    "remedy": remedy.name,
                    "every_years": remedy.every_years or np.nan,
                    "fmr": fmr,
                }
                for table, labels, chosen in parts:
                    rate, change = verdict.rate(chosen), verdict.difference(baseline, chosen)
                    figures = {"rejected": rate.value, "low": rate.low, "high": rate.high}
                    rows[table].append(named | labels | figures | change.named("difference"))
                rows["remedies"][-1] |= {"threshold": verdict.threshold} | verdict.figures
                if isinstance(remedy, AgeThresholds):  # whose own threshold is no score
                    unchanged = baseline.figures["achieved_fmr"]
                    rows["remedies"][-1] |= {"threshold": np.nan, "fmr_at_old_threshold": unchanged}
                    by_age = remedy.thresholds(verdict.threshold).assign(fmr=fmr)
                    rows["age_thresholds"] += by_age.to_dict("records")
    require(
        baselines,
        f"The impostor scores are too few, or too often tied, for a threshold at any of "
        f"analysis.fmr={analysis.fmr}. Ask for a higher rate, as in analysis.fmr=[0.01].",
    )

    tables = {name: labeled(pd.DataFrame(found)) for name, found in rows.items()}
    overall = tables["remedies"]
    order = np.lexsort([overall["rejected"], overall["fmr"].map(analysis.fmr.index)])
    tables["remedies"] = overall.iloc[order].reset_index(drop=True)
    cautions += _rough(tables["remedies"])
    return Remedies(
        **tables,
        not_tried=evidence.lacking,
        counts={
            "subjects": attempts["subject"].nunique(),
            "attempts": len(attempts),
            "failures": int(attempts["score"].isna().sum()),
        },
        years_between_attempts=_usual_gap(attempts),
        matcher=provenance.matcher,
        data=provenance.data,
        synthetic=provenance.synthetic,
        methods=[*provenance.methods, *wording.about_impostors(evidence)],
        cautions=cautions,
    )


def _remedies(
    evidence: Evidence, analysis: Analysis, seed: int
) -> Iterator[tuple[Remedy, list[float]]]:
    """Each that can be tried, with the FMRs that it serves. It is made only when its turn comes."""
    lacking, fmrs, folds = evidence.lacking, analysis.fmr, Folds(evidence.subject, seed)
    tail = evidence.strangers.tail(evidence.references)
    yield KeepFirst(evidence, tail), fmrs
    if "renew" not in lacking:
        yield from ((Replace(evidence, tail, years), fmrs) for years in analysis.horizons if years)
    if "refresh" not in lacking:
        yield Replace(evidence, tail), fmrs
    if "keep_all" not in lacking:
        yield KeepAll(evidence, tail), fmrs
    if "average" not in lacking:
        yield Average(evidence), fmrs
    if "age_thresholds" not in lacking:
        yield from ((AgeThresholds(evidence, analysis.age_bands, f, folds), [f]) for f in fmrs)
    if "age_adapter" not in lacking:
        yield Adapter(evidence, folds), fmrs


def _parts(attempts: pd.DataFrame, analysis: Analysis) -> list[tuple[str, Record, np.ndarray]]:
    """The sets of attempts that get figures: the table of each, its labels, and its rows."""
    parts: list[tuple[str, Record, np.ndarray]] = [("remedies", {}, np.arange(len(attempts)))]
    parts += [("by_lapse", labels, rows.index.to_numpy()) for labels, rows in lapse_bins(attempts)]
    for group in groups_of(attempts, analysis, analysis.min_group):
        if group.by:
            sizes = {
                "subjects": attempts["subject"].iloc[group.rows].nunique(),
                "trials": len(group.rows),
            }
            parts.append(("by_group", {**group.labels, **sizes}, group.rows))
    return parts


def _usual_gap(attempts: pd.DataFrame) -> float:
    """The median years from a photograph to its subject's next."""
    if "lapse_years" not in attempts:
        return np.nan
    start = attempts.reindex(columns=["enroll_age"])["enroll_age"]
    subject = attempts["subject"]
    first = attempts[~(start > start.groupby(subject).transform("min"))]  # of several histories
    ordered = first.sort_values(["subject", "lapse_years"])
    gaps = ordered.groupby("subject")["lapse_years"].diff().fillna(ordered["lapse_years"])
    return float(gaps.median())


def _no_threshold(remedy: Remedy, fmr: float) -> Caution:
    which = (
        "" if remedy.name == "none" else f" with {wording.phrase(remedy.name, remedy.every_years)}"
    )
    text = f"The impostor scores are too few, or too often tied, for FMR {target(fmr)}{which}."
    return Caution("no_threshold", text)


def _rough(remedies: pd.DataFrame) -> list[Caution]:
    if not (fmrs := remedies["fmr"][remedies["rough"]].unique()).size:
        return []
    text = (
        f"At FMR {' and '.join(map(target, fmrs))}, thresholds rest on fewer than {FIRM} pairs of "
        "subjects, so they are rough. The intervals allow for that."
    )
    return [Caution("rough_threshold", text)]
