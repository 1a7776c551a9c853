"""Several studies on the same comparisons, and their paired differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from faceage.aging import archive
from faceage.aging.answer import main_rows, same_group
from faceage.aging.attempts import scored
from faceage.aging.cautions import ABOUT_MODELS, about_failures
from faceage.aging.groups import labeled
from faceage.aging.inputs import Analysis, Provenance
from faceage.aging.models import MODEL_PERIOD, Model, as_model_period, with_unbounded_years
from faceage.aging.rejections import each_group
from faceage.aging.result import Study
from faceage.aging.study import compute
from faceage.comparison import page
from faceage.comparison.differences import COLUMNS, Differences
from faceage.comparison.pairing import alike_described, image_columns, shared_comparisons
from faceage.errors import Caution, FaceageError, require
from faceage.page.blocks import SYNTHETIC, Page
from faceage.page.numbers import plural
from faceage.results import Record, Result, Run, frame, read_cautions, record_cautions
from faceage.stats.bootstrap import Estimate

CURVES = ["rejection_curves", "fnmr_by_lapse", "trends", "det"]
WELL_REACHED = 0.1  # the share of subjects
UNNAMED_IMAGES = Caution(
    "paired_by_id",
    "These runs do not name their images, so they are paired by subject ID and lapse alone. Make "
    "sure that an ID is the same person in each.",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """Several matchers on the same genuine attempts. A column NAME has NAME_low and NAME_high.

    Args:
        headline: The answer, in a sentence.
        cautions: What a reader must know before quoting it.
        runs: A row per run, with its figures at the first FMR that all share.
        differences: A row per pair of runs, figure and group: `run` minus `baseline`, and its `p`.
        periods: Each run's re-enrollment periods, as a study has them, with a column `run`.
        horizons: Likewise its shares rejected.
        baseline: The run that the others were tested against, if one was named.
        horizon: The lapse at which the headline ranks the runs, if there is one.
        models: Each run's mixed models, fitted to the shared comparisons.
        curves: `rejection_curves`, `fnmr_by_lapse`, `trends` and `det`, each with a column `run`.
        subjects: How many all the runs share.
        attempts: How many genuine attempts they share.
        genuine: How many of those every run scored.
        left_out: For each run, the `genuine` comparisons and the `subjects` that others lack.
        settings: Those of the analysis.
        synthetic: Whether any of the faces were drawn.

    Example:
        >>> runs = [faceage.analyze(scores, thresholds={0.001: t}) for t in (0.45, 0.6)]
        >>> comparison = faceage.compare(runs, names=["Lenient", "Strict"]).result
        >>> comparison.difference("Strict", "Lenient", "horizon", years=10).low > 0
        True
    """

    headline: str = ""
    cautions: list[Caution]
    runs: pd.DataFrame
    differences: pd.DataFrame
    periods: pd.DataFrame
    horizons: pd.DataFrame
    baseline: str | None
    horizon: float | None
    models: dict[str, dict[str, Model]]
    curves: dict[str, pd.DataFrame]
    subjects: int
    attempts: int
    genuine: int
    left_out: pd.DataFrame
    settings: Analysis
    synthetic: bool

    @classmethod
    def of(
        cls,
        studies: dict[str, Study],
        settings: Analysis,
        baseline: str | None,
        seed: int,
        *,
        chose_fmr: bool,
    ) -> Self:
        """Analyze each study again on the attempts that all share.

        `chose_fmr` says that the user asked for the settings' FMRs, which the runs must then have.
        """
        require(
            baseline is None or baseline in studies,
            f"baseline is {baseline!r}, and the runs are named {', '.join(studies)}.",
        )
        anonymous = [name for name, study in studies.items() if not study.provenance.names_subjects]
        require(
            not anonymous,
            f"The scores of {' and '.join(anonymous)} name no subjects, so they cannot be paired "
            "with another run's. Analyze tables that have a subject column.",
        )
        settings, paired = _paired(studies, settings, chose_fmr, seed)
        usable = [[point.fmr for point in study.inputs.usable_points] for study in paired.values()]
        fmr = next((fmr for fmr in usable[0] if all(fmr in own for own in usable)), None)
        first = next(iter(paired.values()))
        attempts = first.inputs.judged
        subjects = attempts["subject"].nunique()
        left_out = pd.DataFrame(
            {"genuine": len(own) - len(attempts), "subjects": own["subject"].nunique() - subjects}
            for own in (study.inputs.judged for study in studies.values())
        ).set_axis(list(studies))
        differences, periods, horizons = Differences.of(paired, baseline)
        horizon = _headline_horizon(first, fmr)
        comparison = cls(
            cautions=list(_cautions(studies, paired, left_out)),
            runs=pd.DataFrame(
                {"run": name, **_overview(s, fmr, horizon)} for name, s in paired.items()
            ),
            differences=differences,
            periods=periods,
            horizons=horizons,
            baseline=baseline,
            horizon=horizon,
            models={name: study.models for name, study in paired.items()},
            curves=_curves(paired, fmr),
            subjects=subjects,
            attempts=len(attempts),
            genuine=len(first.genuine),
            left_out=left_out,
            settings=settings,
            synthetic=any(study.provenance.synthetic for study in studies.values()),
        )
        return replace(comparison, headline=page.headline(comparison))

    @property
    def fmr(self) -> float | None:
        """The first FMR for which every run has a threshold."""
        return float(self.runs["fmr"].iloc[0]) if "fmr" in self.runs else None

    def difference(
        self,
        run: str,
        baseline: str,
        figure: str,
        years: float | None = None,
        group: str | None = None,
    ) -> Estimate:
        """One run's figure minus another's, at that FMR.

        Args:
            run, baseline: Two of the runs' names.
            figure: `reenrollment`, `horizon`, `rejected`, `fnmr` or `slope`.
            years: For `horizon`, one of `analysis.horizons`.
            group: Such as `children` or `5-11`. By default, the headline's.
        """
        rows = self.differences[self.differences["figure"] == figure]
        rows = rows[rows["fmr"].isna() | (rows["fmr"] == self.fmr)]
        rows = rows if years is None else rows[rows["years"] == years]
        rows = rows if group is None else rows[rows["group"] == group]
        for _, row in rows.iterrows():
            value, low, high = Estimate.from_row(row, "difference")
            if (row["run"], row["baseline"]) == (run, baseline):
                return Estimate(value, low, high)
            if (row["run"], row["baseline"]) == (baseline, run):
                return Estimate(-value, -high, -low)
        raise FaceageError(f"The comparison has no difference in {figure} of {run} and {baseline}.")

    def summary(self) -> list[str]:
        banner = SYNTHETIC if self.synthetic else ""
        notes = "\n".join(f"Note: {c}" for c in self.cautions if c.code not in ABOUT_MODELS)
        return [text for text in (banner, self.headline, page.lead(self), notes) if text]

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
            "attempts": self.attempts,
            "baseline": self.baseline,
            "horizon": self.horizon,
            "left_out": self.left_out.to_dict("index"),
            "runs": self.runs,
            "reenrollment": self.periods,
            "horizons": self.horizons,
            "differences": self.differences,
            "models": {
                run: {name: model.record() for name, model in models.items()}
                for run, models in self.models.items()
            },
        }

    @classmethod
    def read(cls, run: Run) -> Self:
        """Release 0.1.0 stored neither the curves nor the settings that it took from a run."""
        results, settings = run.results, archive.read_settings(run)
        models = {
            name: {model: Model.read(entry, _no_scores) for model, entry in entries.items()}
            for name, entries in results["models"].items()
        }
        for model in [model for own in models.values() for model in own.values()][:1]:
            if not run.config["analysis"]:
                limit = model.reenrollment[0].share if model.reenrollment else settings.max_fnmr
                settings = replace(settings, bootstrap=model.replicates, max_fnmr=limit)
        runs = frame(results["runs"])
        differences = labeled(frame(results["differences"]).reindex(columns=COLUMNS))
        if "reenrollment" not in results:  # and it had only the mixed models' periods
            runs = as_model_period(runs)
            differences["figure"] = differences["figure"].replace("reenrollment", MODEL_PERIOD)
        tested = differences["p"].notna()  # so an end that is null is unbounded
        differences[tested] = differences[tested].fillna(
            {"difference_low": -np.inf, "difference_high": np.inf}
        )
        stored = [name for name in CURVES if (run.folder / "tables" / f"{name}.csv").exists()]
        return cls(
            headline=results["headline"],
            cautions=read_cautions(results),
            runs=with_unbounded_years(runs, settings.bootstrap > 0),
            differences=differences,
            periods=archive.read_periods(results.get("reenrollment")),
            horizons=labeled(frame(results.get("horizons"))),
            baseline=results.get("baseline"),
            horizon=results.get("horizon"),
            models=models,
            curves={name: labeled(run.table(name)) for name in stored},
            left_out=pd.DataFrame.from_dict(results["left_out"], "index"),
            settings=settings,
            synthetic=results.get("synthetic", False),
            attempts=results.get("attempts", results["counts"]["genuine"]),
            **results["counts"],
        )


def _no_scores() -> NoReturn:
    raise FaceageError("A saved comparison keeps no scores to predict from. Open the run itself.")


def _paired(
    studies: dict[str, Study], settings: Analysis, chose_fmr: bool, seed: int
) -> tuple[Analysis, dict[str, Study]]:
    """The settings, at the FMRs that all were run at, and each study of the shared rows."""
    first, *others = (list(s.operating_points.get("fmr", [])) for s in studies.values())
    common = [fmr for fmr in first if all(fmr in own for own in others)]
    wanted = [fmr for fmr in settings.fmr if fmr in common]
    require(
        wanted or not common or not chose_fmr,
        f"The runs share thresholds only at FMR {common}. Run them again with "
        f"analysis.fmr={settings.fmr}.",
    )
    settings = replace(settings, fmr=list(dict.fromkeys(wanted + common)) or settings.fmr)

    tried = {
        n: s.genuine if s.inputs.attempts is None else s.inputs.attempts for n, s in studies.items()
    }
    shared = shared_comparisons(tried, settings.groups)
    described = alike_described(shared, settings.groups)
    all_scored = np.all([table["score"].notna() for table in shared.values()], axis=0)
    require(all_scored.any(), "These runs have no genuine comparison that all of them scored.")
    inputs = {}
    for name, study in studies.items():
        own = study.inputs if common else replace(study.inputs, impostors=None, thresholds={})
        if chose_fmr:  # given thresholds are reported in their own order
            asked = {fmr: own.thresholds[fmr] for fmr in wanted if fmr in own.thresholds}
            own = replace(own, thresholds=asked | own.thresholds)
        inputs[name] = replace(
            own,
            genuine=scored(shared[name].loc[all_scored, own.genuine.columns]),
            attempts=described[name],
            acquisitions=None,
            settings=replace(settings, identification=False),
            seed=seed,
        )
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
    for name, study in studies.items():
        if study.failures is None:
            yield from (Caution(c.code, f"{name}: {c}") for c in about_failures(study))
    yield from dict.fromkeys(c for study in studies.values() for c in study.provenance.cautions)
    for caution in dict.fromkeys(c for study in paired.values() for c in study.cautions):
        names = [name for name, study in paired.items() if caution in study.cautions]
        subject = "All runs" if len(names) == len(paired) else "; ".join(names)
        yield Caution(caution.code, f"{subject}: {caution}")


def _overview(study: Study, fmr: float | None, horizon: float | None) -> dict[str, object]:
    figures: dict[str, object] = {}
    model = study.models.get("B_T")
    if fmr:
        figures |= study.operating_points.query("fmr == @fmr").to_dict("records")[0]
        figures["headline_rejected"] = np.nan
    figures["failures"] = study.failures
    if first := next((g for g in each_group(study.inputs) if g.point.fmr == fmr), None):
        share = first.decisions.share_rejected() if horizon is None else first.at(horizon)
        assert share
        figures |= share.estimate.named("headline_rejected") | first.period_columns()
    if study.inputs.impostors:
        figures["eer"] = study.eer
    if model:
        figures |= model.slope.named("slope")
    if model and fmr:
        names = [MODEL_PERIOD, "tolerated_95", "tolerated_99"]
        for name, period in zip(names, model.periods_at(fmr), strict=True):
            figures |= period.named(name)
    return figures


def _headline_horizon(study: Study, fmr: float | None) -> float | None:
    """The longest horizon that a tenth of the headline's subjects reach, or else the shortest."""
    if not fmr or study.horizons.empty:
        return None
    own = same_group(study.horizons, main_rows(study.periods, fmr).iloc[0]).dropna(
        subset="rejected"
    )
    attempts = study.inputs.judged.iloc[study.inputs.groups[0].rows]
    reach = attempts.groupby("subject")["lapse_years"].max().quantile(1 - WELL_REACHED)
    well_reached = own["years"][own["years"] <= reach]
    return (
        float(well_reached.max() if len(well_reached) else own["years"].min()) if len(own) else None
    )


def _curves(studies: dict[str, Study], fmr: float | None) -> dict[str, pd.DataFrame]:
    """`trends` is in SDs of each run's scores, above its threshold or else above its mean."""
    curves: dict[str, dict[str, pd.DataFrame]] = {name: {} for name in CURVES}
    for name, study in studies.items():
        if fmr and all(len(other.fnmr_by_lapse) for other in studies.values()):
            curves["fnmr_by_lapse"][name] = study.fnmr_by_lapse.query("fmr == @fmr")
        if fmr and len(study.curves):
            curves["rejection_curves"][name] = study.curves.query("fmr == @fmr")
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
