"""Several studies on the same comparisons, and their differences by a paired subject bootstrap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd

from faceage.aging.inputs import COVERAGES, Analysis, Provenance
from faceage.aging.models import Model, with_unbounded_years
from faceage.aging.result import Study
from faceage.aging.study import compute
from faceage.comparison import page
from faceage.comparison.pairing import image_columns, shared_comparisons
from faceage.errors import Caution, FaceageError, require
from faceage.page.blocks import SYNTHETIC, Page
from faceage.page.numbers import plural
from faceage.results import Record, Result, Run, frame, read_cautions, record_cautions
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.rates import OperatingPoint, lapse_bins

CURVES = ["fnmr_by_lapse", "trends", "det"]
UNNAMED_IMAGES = Caution(
    "paired_by_id",
    "These runs do not name their images, so they are paired by subject ID and lapse alone. Make "
    "sure that an ID is the same person in each.",
)


class Figure(NamedTuple):
    """What is compared: the first columns of `differences`."""

    figure: str
    fmr: float | None = None
    coverage: float | None = None
    lapse_from: float | None = None
    lapse_to: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """Several matchers on the same genuine comparisons. A column NAME has NAME_low and NAME_high.

    Args:
        headline: The answer, in a sentence.
        cautions: What a reader must know before quoting it.
        runs: A row per run, with its figures at the first FMR that all share.
        differences: A row per pair of runs and figure: `run` minus `baseline`, and its `p`.
        models: Each run's mixed models, fitted to the shared comparisons.
        curves: The tables `fnmr_by_lapse`, `trends` and `det`, each with a column `run`.
        subjects: How many all the runs share.
        genuine: How many comparisons they share.
        left_out: For each run, the `genuine` comparisons and the `subjects` that others lack.
        settings: Those of the analysis.
        synthetic: Whether any of the faces were drawn.

    Example:
        >>> runs = [faceage.analyze(scores, thresholds={0.001: t}) for t in (0.45, 0.6)]
        >>> comparison = faceage.compare(runs, names=["Lenient", "Strict"]).result
        >>> comparison.difference("Strict", "Lenient", "fnmr").low > 0
        True
    """

    headline: str = ""
    cautions: list[Caution]
    runs: pd.DataFrame
    differences: pd.DataFrame
    models: dict[str, dict[str, Model]]
    curves: dict[str, pd.DataFrame]
    subjects: int
    genuine: int
    left_out: pd.DataFrame
    settings: Analysis
    synthetic: bool

    @classmethod
    def of(cls, studies: dict[str, Study], saved: Record, analysis: Analysis, seed: int) -> Self:
        """Analyze each study again on the rows that all share, with the same resampled subjects.

        The settings are the `saved` ones, except for those that `analysis` was given.
        """
        anonymous = [name for name, study in studies.items() if not study.provenance.names_subjects]
        require(
            not anonymous,
            f"The scores of {' and '.join(anonymous)} name no subjects, so they cannot be paired "
            "with another run's. Analyze tables that have a subject column.",
        )
        settings, paired = _paired(studies, saved, analysis, seed)
        usable = [[point.fmr for point in study.inputs.usable_points] for study in paired.values()]
        fmr = next((fmr for fmr in usable[0] if all(fmr in own for own in usable)), None)
        genuine = next(iter(paired.values())).genuine
        subjects = genuine["subject"].nunique()
        left_out = pd.DataFrame(
            {"genuine": len(own) - len(genuine), "subjects": own["subject"].nunique() - subjects}
            for own in (study.genuine for study in studies.values())
        ).set_axis(list(studies))
        comparison = cls(
            cautions=list(_cautions(studies, paired, left_out)),
            runs=pd.DataFrame({"run": name, **_overview(s, fmr)} for name, s in paired.items()),
            differences=_differences(paired),
            models={name: study.models for name, study in paired.items()},
            curves=_curves(paired, fmr),
            subjects=subjects,
            genuine=len(genuine),
            left_out=left_out,
            settings=settings,
            synthetic=any(study.provenance.synthetic for study in studies.values()),
        )
        return replace(comparison, headline=page.headline(comparison))

    @property
    def fmr(self) -> float | None:
        """The first FMR for which every run has a threshold."""
        return float(self.runs["fmr"].iloc[0]) if "fmr" in self.runs else None

    def difference(self, run: str, baseline: str, figure: str) -> Estimate:
        """One run's `fnmr`, `slope` or `reenrollment` minus another's, at that FMR."""
        rows = self.differences[self.differences["figure"] == figure]
        rows = rows[rows["fmr"].isna() | (rows["fmr"] == self.fmr)]
        for _, row in rows.iterrows():
            value, low, high = Estimate.from_row(row, "difference")
            if (row["run"], row["baseline"]) == (run, baseline):
                return Estimate(value, low, high)
            if (row["run"], row["baseline"]) == (baseline, run):
                return Estimate(-value, -high, -low)
        raise FaceageError(f"The comparison has no difference in {figure} of {run} and {baseline}.")

    def summary(self) -> list[str]:
        notes = "\n".join(f"Note: {caution}" for caution in self.cautions)
        return [
            text for text in (SYNTHETIC if self.synthetic else "", self.headline, notes) if text
        ]

    def page(self) -> Page:
        return page.page(self)

    def listings(self) -> dict[str, pd.DataFrame]:
        return self.curves

    def config(self) -> Record:
        return {"analysis": self.settings}

    def record(self) -> Record:
        return {
            "headline": self.headline,
            **record_cautions(self.cautions),
            "synthetic": self.synthetic,
            "counts": {"subjects": self.subjects, "genuine": self.genuine},
            "left_out": self.left_out.to_dict("index"),
            "runs": self.runs,
            "differences": self.differences,
            "models": {
                run: {name: model.record() for name, model in models.items()}
                for run, models in self.models.items()
            },
        }

    @classmethod
    def read(cls, run: Run) -> Self:
        """Release 0.1.0 stored neither the curves nor the settings that it took from a run."""
        results, saved = run.results, run.config["analysis"]
        models = {
            name: {model: Model.read(entry, _no_scores) for model, entry in entries.items()}
            for name, entries in results["models"].items()
        }
        for model in [model for own in models.values() for model in own.values()][:1]:
            if not saved:
                saved = {"bootstrap": model.replicates}
                if model.reenrollment:
                    saved["max_fnmr"] = model.reenrollment[0].share
        settings = Analysis.read(saved or {})
        stored = [name for name in CURVES if (run.folder / "tables" / f"{name}.csv").exists()]
        return cls(
            headline=results["headline"],
            cautions=read_cautions(results),
            runs=with_unbounded_years(frame(results["runs"]), settings.bootstrap > 0),
            differences=frame(results["differences"]).reindex(columns=COLUMNS),
            models=models,
            curves={name: run.table(name) for name in stored},
            left_out=pd.DataFrame.from_dict(results["left_out"], "index"),
            settings=settings,
            synthetic=results.get("synthetic", False),
            **results["counts"],
        )


COLUMNS = ["run", "baseline", *Figure._fields, *Estimate().named("difference"), "p"]


def _no_scores() -> NoReturn:
    raise FaceageError("A saved comparison keeps no scores to predict from. Open the run itself.")


def _paired(
    studies: dict[str, Study], saved: Record, analysis: Analysis, seed: int
) -> tuple[Analysis, dict[str, Study]]:
    """The settings, at the FMRs that all were run at, and each study of the shared rows."""
    settings = analysis.over(saved)
    first, *others = (list(s.operating_points.get("fmr", [])) for s in studies.values())
    common = [fmr for fmr in first if all(fmr in own for own in others)]
    wanted = [fmr for fmr in settings.fmr if fmr in common]
    require(
        wanted or not common or "fmr" not in analysis.given(),
        f"The runs share thresholds only at FMR {common}. Run them again with "
        f"analysis.fmr={settings.fmr}.",
    )
    settings = replace(settings, fmr=list(dict.fromkeys(wanted + common)) or settings.fmr)

    shared, inputs = shared_comparisons({n: s.genuine for n, s in studies.items()}), {}
    for name, study in studies.items():
        own = study.inputs if common else replace(study.inputs, impostors=None, thresholds={})
        if "fmr" in analysis.given():  # given thresholds are reported in their own order
            asked = {fmr: own.thresholds[fmr] for fmr in wanted if fmr in own.thresholds}
            own = replace(own, thresholds=asked | own.thresholds)
        chosen = replace(settings, identification=False)
        inputs[name] = replace(own, genuine=shared[name], settings=chosen, seed=seed, attempts=None)
    everyone = pd.Index(np.concatenate([own.everyone() for own in inputs.values()]))
    return settings, {
        name: compute(
            replace(own, subjects=everyone),
            Provenance(matcher=studies[name].provenance.matcher),
            by_group=False,
        )
        for name, own in inputs.items()
    }


def _cautions(
    studies: dict[str, Study], paired: dict[str, Study], left_out: pd.DataFrame
) -> Iterator[Caution]:
    """Those of the pairing, those of the runs' data, and each other once, with its runs."""
    for name, genuine, subjects in left_out.query("genuine > 0").itertuples():
        yield Caution(
            "rows_left_out",
            f"{name}: {plural(genuine, 'comparison')} and {plural(subjects, 'subject')} are left "
            "out, since not every run has them. Its threshold still comes from all its own "
            "impostors.",
        )
    if not image_columns({name: study.genuine for name, study in studies.items()}):
        yield UNNAMED_IMAGES
    yield from dict.fromkeys(c for study in studies.values() for c in study.provenance.cautions)
    for caution in dict.fromkeys(c for study in paired.values() for c in study.cautions):
        names = [name for name, study in paired.items() if caution in study.cautions]
        subject = "All runs" if len(names) == len(paired) else "; ".join(names)
        yield Caution(caution.code, f"{subject}: {caution}")


def _overview(study: Study, fmr: float | None) -> dict[str, object]:
    figures: dict[str, object] = {}
    model = study.models.get("B_T")
    if fmr:
        figures |= study.operating_points.query("fmr == @fmr").to_dict("records")[0]
    if study.inputs.impostors:
        figures["eer"] = study.eer
    if model:
        figures |= model.slope.named("slope")
    if model and fmr:
        names = ["reenrollment", "tolerated_95", "tolerated_99"]
        for name, period in zip(names, model.periods_at(fmr), strict=True):
            figures |= period.named(name)
    return figures


def _curves(studies: dict[str, Study], fmr: float | None) -> dict[str, pd.DataFrame]:
    """`trends` is in SDs of each run's scores, above its threshold or else above its mean."""
    curves: dict[str, dict[str, pd.DataFrame]] = {name: {} for name in CURVES}
    for name, study in studies.items():
        if fmr and all(len(other.fnmr_by_lapse) for other in studies.values()):
            curves["fnmr_by_lapse"][name] = study.fnmr_by_lapse.query("fmr == @fmr")
        if len(study.det):
            curves["det"][name] = study.det
        if "B_T" in study.models:
            fit = study.inputs.fit("B_T")
            trend = fit.trend(np.linspace(0, fit.longest_lapse, 100))
            zero = next((p.threshold for p in study.inputs.points if p.fmr == fmr), fit.center)
            scores = pd.DataFrame({"mean": trend.mean[0], "band_99_low": trend.band(0.99)[0][0]})
            curves["trends"][name] = ((scores - zero) / fit.sd).assign(lapse_years=trend.lapses)
    return {
        name: pd.concat(tables, names=["run"]).reset_index("run").reset_index(drop=True)
        for name, tables in curves.items()
        if tables
    }


def _differences(studies: dict[str, Study]) -> pd.DataFrame:
    figures = {name: dict(_figures(study)) for name, study in studies.items()}
    rows = [
        (run, baseline, *figure, *_difference(figures[run][figure], values))
        for baseline, run in combinations(studies, 2)
        for figure, values in figures[baseline].items()
        if figure in figures[run]
    ]
    return pd.DataFrame(rows, columns=COLUMNS).fillna(np.nan).infer_objects()


def _figures(study: Study) -> Iterator[tuple[Figure, np.ndarray]]:
    """Each figure, with its value followed by its replicates."""
    inputs, fit = study.inputs, study.inputs.fit("B_T") if "B_T" in study.models else None
    if fit:
        yield Figure("slope"), fit.slopes()
    for point in inputs.usable_points:
        yield Figure("fnmr", point.fmr), _fnmrs(inputs.genuine, point, inputs.resamples)
        for span, rows in lapse_bins(inputs.genuine):
            figure = Figure("fnmr_by_lapse", point.fmr, None, span["lapse_from"], span["lapse_to"])
            yield figure, _fnmrs(rows, point, inputs.resamples)
        if fit:
            yield (
                Figure("reenrollment", point.fmr),
                fit.reenrollment(point, inputs.settings.max_fnmr),
            )
            for coverage in COVERAGES:
                yield Figure("tolerated", point.fmr, coverage), fit.tolerated(point, coverage)


def _fnmrs(rows: pd.DataFrame, point: OperatingPoint, resamples: Resamples) -> np.ndarray:
    """Each replicate counts its own subjects at its own threshold."""
    scores, subjects = rows["score"].to_numpy(), rows["subject"]
    thresholds = np.broadcast_to(point.resampled, len(resamples.weights))
    lowest, highest = (
        thresholds.min(initial=point.threshold),
        thresholds.max(initial=point.threshold),
    )
    counted = np.column_stack([scores < lowest, np.ones(len(rows))])
    always_rejected, trials = resamples.totals(subjects, counted).T
    close = (scores >= lowest) & (scores < highest)
    sometimes = (resamples.of(subjects[close]) * (scores[close] < thresholds[:, None])).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.r_[(scores < point.threshold).mean(), (always_rejected + sometimes) / trials]


def _difference(values: np.ndarray, baseline: np.ndarray) -> tuple[float, ...]:
    """The difference, the ends of its interval, and its two-sided p."""
    with np.errstate(invalid="ignore"):
        difference = np.where(values == baseline, 0, values - baseline)  # never and never are equal
    replicates = difference[1:][~np.isnan(difference[1:])]
    rarer = min((replicates <= 0).sum(), (replicates >= 0).sum())
    p = min(1, 2 * (rarer + 1) / (len(replicates) + 1)) if len(replicates) else np.nan
    return *estimate(difference[0], replicates), p
