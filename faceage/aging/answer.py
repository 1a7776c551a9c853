"""The study's answer in plain sentences, and what a reader must know before quoting it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from faceage.aging.fits import HORIZON_YEARS, NOT_CONVERGED, TAIL
from faceage.aging.models import Crossing, Period
from faceage.errors import Caution
from faceage.page.numbers import CI, interval, percent, plural, target, two_digits, years
from faceage.scores.tail import FIRM
from faceage.stats.bootstrap import Estimate

if TYPE_CHECKING:
    from faceage.aging.result import Study

ADULT = 18
FEW_SUBJECTS = 100  # with fewer, the bootstrap's intervals run narrow
MISFIT = 2  # the ratio of observed to modeled FNMR, either way, that is worth a caution


def headline(study: "Study") -> str:
    """The re-enrollment period or, where the scores cannot give one, the most that they can."""
    if study.fmr is None:
        if "B_T" in study.models:
            return _decay(study.models["B_T"].slope)
        return f"These scores show nothing about aging: {study.skipped_models['B_T']}."
    start = f"At a false match rate of {target(study.fmr)}, {study.provenance.matcher.name}"
    if not (period := study.reenrollment):
        return f"{start} rejects {interval(*study.fnmr, percent, CI)} of genuine attempts."
    limit = target(period.share)
    if period.status == Crossing.BELOW:
        (at_first,) = study.inputs.fit("B_T").fnmr(study.inputs.usable_points[0], np.zeros(1))
        verdict = "may have no" if period.years.high > 0 else "has no"
        return (
            f"{start} {verdict} safe re-enrollment period: by the model it rejects "
            f"{interval(*at_first, percent, CI)} of genuine attempts from the start, above the "
            f"{limit} allowed."
        )
    return f"{start} rejects under {limit} of genuine attempts for {_duration(period)}."


def lead(study: "Study") -> str:
    """What follows the headline: the slope, and the years that the paper's 99% band tolerates."""
    if study.operating_points.empty:
        return (
            "Error rates and tolerated years need impostor scores or thresholds, and none were "
            "given."
        )
    if study.fmr is None:
        return ""
    if not (model := study.models.get("B_T")):
        reason = study.skipped_models["B_T"]
        return f"Model B_T was not fitted, so there are no years to give: {reason}."
    tolerated = model.periods_at(study.fmr)[-1]
    start = f"{_decay(model.slope)} The band that holds 99% of the subjects' trends"
    if tolerated.status == Crossing.BELOW:
        return f"{start} reaches below the threshold from the start."
    return f"{start} stays above the threshold for {_duration(tolerated)}."


def cautions(study: "Study") -> list[Caution]:
    """Each way in which the scores or the models fall short."""
    checks = (_about_models, _about_thresholds, _about_observed, _about_line, _about_subjects)
    return [caution for check in checks for caution in check(study)]


def _decay(slope: Estimate) -> str:
    if slope.low <= 0 <= slope.high:
        change = f"show no clear trend: they change by {interval(*slope, two_digits, CI)}"
    elif slope.value < 0:
        change = f"fall by {interval(-slope.value, -slope.high, -slope.low, two_digits, CI)}"
    else:
        change = f"rise by {interval(*slope, two_digits, CI)}"
    return f"Genuine scores {change} standard deviations a year."


def _duration(period: Period) -> str:
    value, low, high = period.years
    span = f"{years(value)} years" if np.isfinite(value) else f"over {HORIZON_YEARS} years"
    notes = []
    if np.isfinite(high):
        notes.append(f"{CI}{years(low)} to {years(high)}")
    elif np.isfinite(low):
        notes.append(f"{CI}from {years(low)} years up")
    if period.status in (Crossing.BEYOND, Crossing.NEVER):
        notes.append("extrapolated")
    return f"{span} after enrollment" + (f" ({'; '.join(notes)})" if notes else "")


def _about_models(study: "Study") -> Iterator[Caution]:
    """Each model that the user asked for and did not get, and each whose fit failed."""
    settings = study.inputs.settings
    for name, reason in study.skipped_models.items():
        asked = name in settings.models or (name == "Q_T" and settings.quality_random_effects)
        if asked or reason == NOT_CONVERGED:
            yield Caution("model_not_fitted", f"Model {name} was not fitted: {reason}.")


def _about_thresholds(study: "Study") -> Iterator[Caution]:
    inputs, impostors = study.inputs, study.inputs.impostors
    for point in inputs.points:
        if impostors and not point.exists:
            yield Caution(
                "no_threshold",
                f"There is no threshold for FMR {target(point.fmr)}: {impostors.pairs:,} impostor "
                "pairs are too few, or tie too often, to set one.",
            )
        elif impostors and point.rough:
            paired = "images" if impostors.subjects is None else "subjects"
            yield Caution(
                "rough_threshold",
                f"The threshold for FMR {target(point.fmr)} is rough: its false matches come from "
                f"fewer than {FIRM} pairs of {paired}.",
            )
    if inputs.usable_points and not len(inputs.usable_points[0].replicates):
        cause = "There is no bootstrap"
        if inputs.settings.bootstrap:
            cause = "The impostors' subjects are not known"
        yield Caution("fixed_threshold", f"{cause}, so intervals take the thresholds as exact.")


def _about_observed(study: "Study") -> Iterator[Caution]:
    """Where the observed FNMR contradicts the re-enrollment period, or else the model's curve."""
    if not (period := study.reenrollment):
        return
    bins, limit = study.fnmr_by_lapse[study.fnmr_by_lapse["fmr"] == study.fmr], period.share
    observed, modeled = bins["fnmr"], bins["model_fnmr"]
    early = (bins["lapse_to"] <= period.years.value) & (bins["fnmr_low"] > limit)
    late = (bins["lapse_from"] >= period.years.value) & (bins["fnmr_high"] < limit)
    above = (bins["fnmr_low"] > modeled) & (observed > MISFIT * modeled) & (observed > limit / 2)
    below = (bins["fnmr_high"] < modeled) & (observed < modeled / MISFIT) & (modeled > limit / 2)
    for disagrees, meaning in (
        (early, " The re-enrollment period is too long."),
        (late, " The re-enrollment period may be too short."),
        (above | below, ""),
    ):
        if disagrees.any():
            row = bins[disagrees].iloc[0]
            observed = interval(*Estimate.from_row(row, "fnmr"), percent)
            yield Caution(
                "observed_disagrees",
                f"The observed FNMR disagrees with the model: at {row['lapse_from']:g} to "
                f"{row['lapse_to']:g} years it is {observed}, "
                f"and the model gives {percent(row['model_fnmr'])}.{meaning}",
            )
            return


def _about_line(study: "Study") -> Iterator[Caution]:
    if not (checks := study.diagnostics):
        return
    model, longest = study.models["B_T"], study.genuine["lapse_years"].max()
    if any(period.years.value > longest for period in (*model.tolerated, *model.reenrollment)):
        text = f"The longest lapse observed is {years(longest)} years. Later ones are extrapolated."
        yield Caution("extrapolated", text)
    if checks.bends:
        yield Caution(
            "curved_trend",
            "A straight line fits badly: adding a term in lapse squared moves the mean by up to "
            f"{two_digits(checks.bend_sd)} standard deviations. Consider a curved model.",
        )
    if checks.tail_misfits:
        yield Caution(
            "tail_misfit",
            f"The normal tails fit badly: {interval(*checks.low_tail, percent)} of scores lie "
            f"below the line that the model puts {target(TAIL)} under.",
        )
    if model.singular:
        yield Caution(
            "singular_fit",
            "The fit is on a boundary: a variance between subjects is zero, or their intercepts "
            "and slopes are perfectly correlated. The band's shape is poorly determined.",
        )
    if model.slope.low > 0:
        text = "Scores rise with time. If they are distances, run again with distance=true."
        yield Caution("rising_scores", text)


def _about_subjects(study: "Study") -> Iterator[Caution]:
    genuine, subjects = study.genuine, study.genuine["subject"]
    if "enroll_age" in genuine and (young := subjects[genuine["enroll_age"] < ADULT].nunique()):
        yield Caution(
            "children",
            f"Children are among the subjects: {plural(young, 'subject')} enrolled before age "
            f"{ADULT}. Growth changes a face faster than aging does, so these figures do not "
            "describe adults.",
        )
    if study.models and (count := subjects.nunique()) < FEW_SUBJECTS:
        text = f"With only {count} subjects, the intervals are likely somewhat too narrow."
        yield Caution("few_subjects", text)
