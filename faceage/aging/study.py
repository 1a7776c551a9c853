"""Compute an aging study from scores. Nothing here writes or draws."""

from collections import defaultdict
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from faceage.aging import answer, archive, cautions, rates
from faceage.aging.attempts import judged, scored
from faceage.aging.fits import Diagnostics
from faceage.aging.groups import members
from faceage.aging.inputs import FORMULAS, Analysis, Inputs, Provenance
from faceage.aging.models import Model
from faceage.aging.rejections import as_table, each_group
from faceage.aging.result import Study
from faceage.datasets.protocols import ALL, Protocol
from faceage.errors import Caution, FaceageError, require
from faceage.matchers.contract import Card
from faceage.page.numbers import plural
from faceage.progress import working
from faceage.results import Run
from faceage.scores.formats import ScoreFormat
from faceage.scores.impostors import summarize
from faceage.scores.supplied import FailureScore, read_scores
from faceage.settings import Seed, checks_arguments
from faceage.tables import Reading, snake_case

Scores: TypeAlias = pd.DataFrame | str | PathLike[str]
Thresholds = float | list[float] | dict[float, float]
UNNAMED = "the matcher"
NEGATED = Caution("negated_distances", "Distances are negated throughout, so higher is more alike.")


@checks_arguments
def study(
    scores: Scores | Study,
    impostors: Scores | None = None,
    thresholds: Thresholds | None = None,
    analysis: Analysis = Analysis(),
    *,
    protocol: Protocol = ALL,
    distance: bool = False,
    failure_score: FailureScore = None,
    format: ScoreFormat = "auto",
    data: Reading = Reading(),
    name: str = UNNAMED,
    seed: Seed = 0,
) -> Study:
    """Study how genuine scores fall with time. It is `analyze`, but writes and draws nothing.

    Args:
        scores: A DataFrame or a file with `subject`, `lapse_years` and `score`. Or a `Study` or its
            run folder, to be analyzed again with the settings that `analysis` was given.
        impostors, thresholds, analysis, protocol: As in `analyze`.
        distance, failure_score, format, data, name, seed: As in `analyze`.

    Returns:
        The study, which can predict, plot and be saved.

    Example:
        >>> study = faceage.study(scores, impostors)
        >>> print(study.headline)
        At a false match rate of 0.1%, the matcher rejects under 5% of genuine attempts for ...
        >>> lenient = faceage.study(study, analysis=faceage.Analysis(max_fnmr=0.2))
        >>> lenient.reenrollment.years.value > study.reenrollment.years.value
        True
    """
    require(
        replace(protocol, min_age=0, max_age=None) == ALL,
        "Of the protocol, only protocol.min_age and protocol.max_age apply to scores. The other "
        "rules choose among photographs.",
    )
    if not isinstance(scores, pd.DataFrame | Study) and Path(scores).expanduser().is_dir():
        run: Run[Study] = Run(scores)
        require(isinstance(run.result, Study), f"{run.folder} is not a run of evaluate or analyze.")
        archive.settings_over(run, analysis)  # refuses a formula that is no longer evaluated
        scores = run.result
    if isinstance(scores, Study):
        require(
            impostors is None and failure_score is None and format == "auto" and data == Reading(),
            "A finished study's scores are already read. Leave out impostors, failure_score, "
            "format and data, or start again from the score files.",
        )
        require(_has_distances(scores) or not distance, "The study's scores were not distances.")
        return _again(scores, thresholds, analysis, protocol, name, seed)

    supplied = read_scores(
        scores,
        impostors,
        format=format,
        distance=distance,
        failure_score=failure_score,
        reading=data,
    )
    given = _given_thresholds(thresholds, analysis, distance)
    attempts, summary = supplied.attempts, None
    if supplied.impostors and analysis.identification and "rank" not in attempts:
        attempts = attempts.join(supplied.impostors.search(attempts.dropna(subset="score")))
    notes, methods = list(supplied.cautions), []
    if distance:
        methods.append("The scores were distances, and were negated.")
        notes.append(NEGATED)
    provenance = Provenance(
        matcher=Card(name), names_subjects=supplied.names_subjects, methods=methods, cautions=notes
    )
    attempts, provenance = within_ages(attempts, provenance, protocol)
    if failed := int(attempts["score"].isna().sum()):
        provenance = replace(provenance, failed={"no score": failed})
    if supplied.impostors:
        groups = members(judged(attempts, analysis.groups), analysis)
        lowest = min(given.values(), default=np.inf)
        summary = summarize(supplied.impostors, max(given or analysis.fmr), groups, lowest)
    result = compute(Inputs(scored(attempts), summary, given, analysis, seed, attempts), provenance)
    marks = supplied.columns.query("read_as == 'genuine' and not column.str.startswith('field_')")
    _refuse_reversed(result, distance, "".join(map(snake_case, marks["column"][:1])))
    return result


def compute(inputs: Inputs, provenance: Provenance, *, by_group: bool = True) -> Study:
    """Fit every curve and model, and count every rate, that the inputs allow."""
    genuine, settings = inputs.genuine, inputs.settings
    require(
        len(genuine) < 3 or genuine["score"].nunique() > 1,
        "There is nothing to study: all genuine scores are equal. Check the matcher or the score "
        "column.",
    )
    if inputs.impostors and inputs.impostors.pairs > 1:
        distinct = inputs.impostors.sample.scores
        require(
            len(distinct) > 1 or genuine["score"].median() > distinct[0],
            "All impostor scores are equal, and most genuine ones no higher, so the matcher tells "
            "nobody apart.",
        )
    operating_points, models, skipped = rates.operating_points(inputs), {}, {}
    rows: defaultdict[str, list[dict[str, object]]] = defaultdict(list)
    with working("Fitting models"):
        group_table = rates.GroupTable(inputs)
        for rejections in each_group(inputs, main_only=not by_group):
            rows["periods"] += rejections.period_rows()
            rows["horizons"] += rejections.horizon_rows()
            rows["curves"] += rejections.curve_rows()
            rows["observed"] += rejections.observed_rows()
            if rejections.group.by:
                rows["groups"].append(group_table.row(rejections))
        for name in FORMULAS | settings.models:
            try:
                models[name] = Model.of(inputs, name)
            except FaceageError as reason:
                skipped[name] = str(reason)

    line = inputs.fit("B_T") if "B_T" in models else None
    groups, det, eer = as_table(rows["groups"]), pd.DataFrame(), np.nan
    if inputs.impostors:
        det, eer = rates.det_curve(genuine["score"], inputs.impostors)
    searched = settings.identification and {"rank", "best_impostor"} <= set(genuine)
    result = Study(
        inputs=inputs,
        provenance=provenance,
        periods=as_table(rows["periods"]),
        horizons=as_table(rows["horizons"]),
        curves=as_table(rows["curves"]),
        rejections_by_lapse=as_table(rows["observed"]),
        models=models,
        skipped_models=skipped,
        diagnostics=Diagnostics.of(line) if line else None,
        operating_points=operating_points,
        fnmr_by_lapse=rates.fnmr_by_lapse(inputs, line),
        det=det,
        eer=eer,
        groups=groups,
        disparities=rates.disparities(groups),
        failures_to_acquire=rates.failures_to_acquire(inputs),
        quality_correlations=rates.quality_correlations(inputs),
        identification=rates.identify(inputs) if searched else None,
    )
    notes = [*provenance.cautions, *cautions.of(result)]
    return replace(result, headline=answer.headline(result), cautions=notes)


def _again(
    earlier: Study,
    thresholds: Thresholds | None,
    analysis: Analysis,
    protocol: Protocol,
    name: str,
    seed: int,
) -> Study:
    """Analyze a finished study's scores with other settings, as far as its impostors allow."""
    inputs, provenance, distance = earlier.inputs, earlier.provenance, _has_distances(earlier)
    own_fmrs = list(inputs.thresholds) or inputs.settings.fmr
    settings = analysis.over(replace(inputs.settings, fmr=own_fmrs))
    if thresholds is not None:
        given = _given_thresholds(thresholds, settings, distance)
        inputs = replace(inputs, thresholds=given)
    elif inputs.impostors and not inputs.thresholds:
        inputs = inputs.with_impostors_for(settings.fmr)
    elif settings.fmr != own_fmrs:
        require(
            set(settings.fmr) <= set(inputs.thresholds),
            f"The study was given thresholds only for FMR {list(inputs.thresholds)}.",
        )
        inputs = replace(inputs, thresholds={fmr: inputs.thresholds[fmr] for fmr in settings.fmr})
    if name != UNNAMED:
        provenance = replace(provenance, matcher=replace(provenance.matcher, name=name))
    if protocol != ALL:
        inputs, provenance = _study_within_ages(inputs, provenance, protocol)
    result = compute(replace(inputs, settings=settings, seed=seed), provenance)
    if (
        inputs.impostors and protocol == ALL
    ):  # no setting moves the curve, and the earlier one is from all the scores
        result = replace(result, det=earlier.det, eer=earlier.eer)
    return result


def within_ages(
    attempts: pd.DataFrame, provenance: Provenance, protocol: Protocol
) -> tuple[pd.DataFrame, Provenance]:
    """The attempts less those known to be enrolled at other ages, and a provenance that says so."""
    if protocol == ALL:
        return attempts, provenance
    require(
        "enroll_age" in attempts,
        "The scores have no age at enrollment, which protocol.min_age and protocol.max_age need. "
        "If a column holds it, name it, as in data.columns.enroll_age=Age.",
    )
    ages = judged(attempts, [])["enroll_age"].reindex(attempts.index)
    outside = protocol.excludes(ages)
    require(
        attempts["score"][~outside].notna().any(),
        f"No score is of someone enrolled {protocol.ages}. The ages at enrollment run from "
        f"{ages.min():g} to {ages.max():g}.",
    )
    method = (
        f"The study is of those enrolled {protocol.ages}, which left out "
        f"{plural(outside.sum(), 'comparison')}. The thresholds are those of all ages."
    )
    notes = list(provenance.cautions)
    if unknown := ages.isna().sum():
        text = f"The age at enrollment is unknown in {plural(unknown, 'comparison')}, which stay."
        notes.append(Caution("unknown_age", text))
    changed = replace(provenance, methods=[*provenance.methods, method], cautions=notes)
    return attempts[~outside].reset_index(drop=True), changed


def _study_within_ages(
    inputs: Inputs, provenance: Provenance, protocol: Protocol
) -> tuple[Inputs, Provenance]:
    """The same for a finished study, whose counts of images then no longer hold."""
    everything = inputs.genuine if inputs.attempts is None else inputs.attempts
    kept, provenance = within_ages(everything, provenance, protocol)
    attempts = None if inputs.attempts is None else kept
    inputs = replace(inputs, genuine=scored(kept), attempts=attempts, acquisitions=None)
    if attempts is not None:
        failed = int(attempts["score"].isna().sum())
        provenance = replace(provenance, failed={"no score": failed} if failed else {})
    return inputs, replace(provenance, statistics=None)


def _has_distances(earlier: Study) -> bool:
    return NEGATED.text in map(str, earlier.provenance.cautions)  # release 0.1.0 has no codes


def _given_thresholds(
    given: Thresholds | None, analysis: Analysis, distance: bool
) -> dict[float, float]:
    """The user's threshold for each FMR, on the scale where higher is more alike."""
    if given is None:
        return {}
    advice = (
        f"Give a threshold for each of analysis.fmr={analysis.fmr}, as in thresholds=[0.5,0.6], or "
        "name the FMRs, as in thresholds={0.001:0.5}."
    )
    try:
        if not isinstance(given, dict):
            given = dict(zip(analysis.fmr, np.ravel(given), strict=True))
        thresholds = {float(fmr): float(t) * (-1 if distance else 1) for fmr, t in given.items()}
    except (ValueError, TypeError) as error:
        raise FaceageError(advice) from error
    valid = all(0 < fmr < 1 and np.isfinite(t) for fmr, t in thresholds.items())
    require(thresholds and valid, advice)
    require(
        np.all(np.diff([thresholds[fmr] for fmr in sorted(thresholds)]) <= 0),
        "A lower FMR needs a stricter threshold, and these are the other way round. "
        f"{reversal_advice(distance)}",
    )
    return thresholds


def _refuse_reversed(result: Study, distance: bool, mark: str) -> None:
    """`mark` is the user's name of the column that says which pairs are genuine, if any."""
    median, inputs = result.genuine["score"].median(), result.inputs
    if inputs.impostors:
        sample = inputs.impostors.sample
        is_reversed = int(sample.count(np.nextafter(median, np.inf))) > 0.5 * sample.total
        cause = "impostors look more alike than genuine pairs"
        if mark:
            cause += f". If {mark} is true of the impostors, pass data.columns.impostor={mark}"
    else:
        rising = "B_T" in result.models and result.models["B_T"].slope.value > 0
        is_reversed = rising and median < min(inputs.thresholds.values(), default=-np.inf)
        cause = "most genuine pairs fail, and they look more alike as time passes"
    require(not is_reversed, f"The scores look reversed: {cause}. {reversal_advice(distance)}")


def reversal_advice(distance: bool) -> str:
    """What to do about scores that run the wrong way."""
    if distance:
        return "If higher means more alike, leave out distance=true."
    return "If they are distances, pass distance=true."
