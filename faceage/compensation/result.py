"""Try every remedy that the evidence allows, and hold what was found."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from faceage.aging.groups import ADULT, groups_of, labeled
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
UNEVEN = 1.5  # the ratio of two remedies' FMRs that a reader must be told of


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
        need = f"{FEWEST_SUBJECTS} subjects or more"
        few = dict.fromkeys(["age_thresholds", "age_adapter"], need)
        evidence = replace(evidence, lacking=few | evidence.lacking)
    findings = _Findings(evidence, analysis)
    with working("Trying remedies"):
        for remedy, fmrs in _remedies(evidence, analysis, seed):
            for fmr in fmrs:
                findings.add(remedy, fmr, max(fmrs))
    higher = 10 * max(analysis.fmr)
    advice = f", or ask for a higher rate, as in analysis.fmr=[{higher:g}]" if higher < 1 else ""
    require(
        findings.rows["remedies"],
        "The impostor scores are too few, or too often tied, for a threshold at any of "
        f"analysis.fmr={analysis.fmr}. Give more of them{advice}.",
    )

    tables = {name: labeled(pd.DataFrame(found)) for name, found in findings.rows.items()}
    overall = tables["remedies"]
    order = np.lexsort([overall["rejected"], overall["fmr"].map(analysis.fmr.index)])
    tables["remedies"] = overall.iloc[order].reset_index(drop=True)
    return Remedies(
        **tables,
        not_tried=evidence.lacking,
        counts={
            "subjects": attempts["subject"].nunique(),
            "attempts": len(attempts),
            "failures": int(attempts["score"].isna().sum()),
        },
        years_between_attempts=_usual_gap(evidence),
        matcher=provenance.matcher,
        data=provenance.data,
        synthetic=provenance.synthetic,
        methods=[*provenance.methods, *wording.about_impostors(evidence)],
        cautions=[*provenance.cautions, *findings.cautions, *_about_thresholds(overall)],
    )


class _Findings:
    """The rows of each of `TABLES`. At any FMR, doing nothing must be added first."""

    def __init__(self, evidence: Evidence, analysis: Analysis) -> None:
        self.rows: dict[str, list[Record]] = {name: [] for name in TABLES}
        self.cautions: list[Caution] = []
        self._baselines: dict[float, Verdict] = {}
        self._parts, self._min_group = _parts(evidence.attempts, analysis), analysis.min_group
        stages = {"fmr_of_children": evidence.age < ADULT, "fmr_of_adults": evidence.age >= ADULT}
        self._withheld = {
            name: np.nan
            for name, images in stages.items()
            if len(np.unique(evidence.subject[images & (evidence.uses > 0)])) < analysis.min_group
        }

    def add(self, remedy: Remedy, fmr: float, deepest_fmr: float) -> None:
        if remedy.name != "none" and fmr not in self._baselines:
            return
        verdict = judge(remedy, fmr, deepest_fmr, self._baselines.get(fmr))
        if verdict is None:
            self.cautions.append(_no_threshold(remedy, fmr))
            return
        baseline = self._baselines.setdefault(fmr, verdict)
        named = {"remedy": remedy.name, "every_years": remedy.every_years or np.nan, "fmr": fmr}
        for table, labels, chosen in self._parts:
            rate, change = verdict.rate(chosen), verdict.difference(baseline, chosen)
            figures = {"rejected": rate.value, "low": rate.low, "high": rate.high}
            self.rows[table].append(named | labels | figures | change.named("difference"))
        overall = self.rows["remedies"][-1]
        overall |= {"threshold": verdict.threshold} | verdict.figures | self._withheld
        if isinstance(remedy, AgeThresholds):  # whose own threshold is no score
            unchanged = baseline.figures["achieved_fmr"]
            overall |= {"threshold": np.nan, "fmr_at_old_threshold": unchanged}
            by_age = remedy.thresholds(verdict.threshold, self._min_group).assign(fmr=fmr)
            self.rows["age_thresholds"] += by_age.to_dict("records")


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


def _usual_gap(evidence: Evidence) -> float:
    """The median years from a photograph to its subject's next."""
    attempts = evidence.attempts
    if "lapse_years" not in attempts:
        return np.nan
    if evidence.pair_scores:  # of a subject's histories, the longest has every photograph
        longest = pd.Series(evidence.step).groupby(attempts["subject"]).idxmax()
        attempts = attempts[np.isin(evidence.enrolls, evidence.enrolls[longest])]
    ordered = attempts.sort_values(["subject", "lapse_years"])
    gaps = ordered.groupby("subject")["lapse_years"].diff().fillna(ordered["lapse_years"])
    return float(gaps.median())


def _no_threshold(remedy: Remedy, fmr: float) -> Caution:
    which = (
        "" if remedy.name == "none" else f" with {wording.phrase(remedy.name, remedy.every_years)}"
    )
    text = f"The impostor scores are too few, or too often tied, for FMR {target(fmr)}{which}."
    return Caution("no_threshold", text)


def _about_thresholds(remedies: pd.DataFrame) -> Iterator[Caution]:
    """Where they rest on few matches, and where ties keep the remedies' FMRs apart."""
    if (rough := remedies["fmr"][remedies["rough"]].unique()).size:
        yield Caution(
            "rough_threshold",
            f"At FMR {' and '.join(map(target, rough))}, thresholds rest on fewer than {FIRM} "
            "pairs of subjects, so they are rough. The intervals allow for that.",
        )
    achieved = remedies.groupby("fmr", sort=False)["achieved_fmr"]
    if (uneven := achieved.max().index[achieved.max() > UNEVEN * achieved.min()]).size:
        yield Caution(
            "uneven_fmr",
            f"At FMR {' and '.join(map(target, uneven))}, ties or too few impostors hold some "
            "remedies to a lower false match rate than others, which understates their gain.",
        )
