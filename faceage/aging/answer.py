"""The study's answer in plain sentences, and what a reader must know before quoting it."""

from typing import Any

import numpy as np

from faceage.aging.models import HORIZON_YEARS, NOT_CONVERGED, TAIL, Crossing
from faceage.aging.study import Study
from faceage.page.numbers import digits, interval, percent, plural, target, two_digits, years
from faceage.scores.tail import FIRM

CI = "95% interval "
ADULT = 18
FEW_SUBJECTS = 100
MISFIT = 2  # the ratio of observed to modeled FNMR, either way, that is worth a caution


def headline(study: Study, matcher: str) -> str:
    """The re-enrollment period or, where the scores cannot give one, the most that they can."""
    model, points = study.models.get("B_T"), study.usable_points
    if not points:
        return decay(study) or f"These scores show nothing about aging: {study.skipped['B_T']}."
    point, limit = points[0], target(study.settings.max_fnmr)
    start = f"At a false match rate of {target(point.fmr)}, {matcher}"
    if not model:
        fnmr = interval(*point.fnmr(study.genuine), percent, CI)
        return f"{start} rejects {fnmr} of genuine attempts."
    period = model.reenrollment(point, study.settings.max_fnmr)
    if period["status"] == Crossing.BELOW:
        start_rate = model.trend(model.fit, np.zeros(1)).fnmr(point.threshold).item()
        low, high = model.fnmr_interval(point, np.zeros(1))[:, 0]
        verdict = "may have no" if period["high"] > 0 else "has no"
        return (
            f"{start} {verdict} safe re-enrollment period: by the model it rejects "
            f"{interval(start_rate, low, high, percent, CI)} of genuine attempts from the start, "
            f"above the {limit} allowed."
        )
    return f"{start} rejects under {limit} of genuine attempts for {_duration(period)}."


def lead(study: Study) -> str:
    """The slope, and the paper's own figure: the years that the 99% band tolerates."""
    model, points = study.models.get("B_T"), study.usable_points
    if not points:
        if study.points:
            return ""
        return (
            "Error rates and tolerated years need impostor scores or thresholds, and none were "
            "given."
        )
    if not model:
        return f"Model B_T was not fitted, so there are no years to give: {study.skipped['B_T']}."
    tolerated = model.tolerated(points[0], 0.99)
    band = "The band that holds 99% of the subjects' trends"
    if tolerated["status"] == Crossing.BELOW:
        return f"{decay(study)} {band} reaches below the threshold from the start."
    return f"{decay(study)} {band} stays above the threshold for {_duration(tolerated)}."


def decay(study: Study) -> str:
    if not (model := study.models.get("B_T")):
        return ""
    slope, low, high = model.slope
    if low <= 0 <= high:
        change = interval(slope, low, high, two_digits, CI)
        return (
            f"Genuine scores show no clear trend: they change by {change} standard deviations a "
            "year."
        )
    verb, ends = ("fall", (-high, -low)) if slope < 0 else ("rise", (low, high))
    return (
        f"Genuine scores {verb} by {interval(abs(slope), *ends, two_digits, CI)} standard "
        "deviations a year."
    )


def cautions(study: Study) -> list[str]:
    """Each way in which the data or the model falls short."""
    return [
        *unfitted_models(study),
        *_about_rates(study),
        *_about_observed(study),
        *_about_model(study),
        *_about_data(study),
    ]


def unfitted_models(study: Study) -> list[str]:
    """Each model that the user asked for and did not get, and each whose fit failed."""
    asked = {*study.settings.models}
    if study.settings.quality_random_effects:
        asked.add("Q_T")
    return [
        f"Model {name} was not fitted: {reason}."
        for name, reason in study.skipped.items()
        if name in asked or reason == NOT_CONVERGED
    ]


def _span(value: float) -> str:
    return f"{years(value)} years" if np.isfinite(value) else f"over {HORIZON_YEARS} years"


def _duration(result: dict[str, Any]) -> str:
    low, high = result["low"], result["high"]
    ends = f"{years(low)} to {years(high)}" if np.isfinite(high) else f"from {_span(low)} up"
    notes = [] if np.isnan(low) or np.isinf(low) else [CI + ends]
    notes += ["extrapolated"] * (result["status"] in (Crossing.BEYOND, Crossing.NEVER))
    return f"{_span(result['years'])} after enrollment" + f" ({'; '.join(notes)})" * bool(notes)


def _about_rates(study: Study) -> list[str]:
    notes = []
    for point in study.points:
        if not point.exists and study.impostors:
            cause = (
                f"{study.impostors.pairs:,} impostor pairs are too few, or tie too often, to set "
                "one"
            )
            notes.append(f"There is no threshold for FMR {target(point.fmr)}: {cause}.")
        elif point.rough:
            known = study.impostors and study.impostors.subjects is not None
            cause = (
                f"its false matches come from fewer than {FIRM} pairs of "
                f"{'subjects' if known else 'images'}"
            )
            notes.append(f"The threshold for FMR {target(point.fmr)} is rough: {cause}.")
    if study.usable_points and not len(study.usable_points[0].replicates):
        cause = (
            "The impostors' subjects are not known"
            if study.settings.bootstrap
            else "There is no bootstrap"
        )
        notes.append(f"{cause}, so intervals take the thresholds as exact.")
    return notes


def _about_observed(study: Study) -> list[str]:
    """Where the observed FNMR contradicts the re-enrollment period, or else the model's curve."""
    if "B_T" not in study.models or study.by_lapse.empty:
        return []
    point, limit = study.usable_points[0], study.settings.max_fnmr
    period = study.models["B_T"].reenrollment(point, limit)["years"]
    bins = study.by_lapse[study.by_lapse["fmr"] == point.fmr]
    early = (bins["lapse_to"] <= period) & (bins["fnmr_low"] > limit)
    late = (bins["lapse_from"] >= period) & (bins["fnmr_high"] < limit)
    model = bins["model_fnmr"]
    apart = (
        (bins["fnmr_low"] > model) & (bins["fnmr"] > MISFIT * model) & (bins["fnmr"] > limit / 2)
    )
    apart |= (bins["fnmr_high"] < model) & (bins["fnmr"] < model / MISFIT) & (model > limit / 2)
    for wrong, meaning in (
        (early, " The re-enrollment period is too long."),
        (late, " The re-enrollment period may be too short."),
        (apart, ""),
    ):
        if wrong.any():
            row = bins[wrong].iloc[0]
            observed = interval(row["fnmr"], row["fnmr_low"], row["fnmr_high"], percent)
            return [
                f"The observed FNMR disagrees with the model: at {row['lapse_from']:g} to "
                f"{row['lapse_to']:g} years it is {observed}, and the model gives "
                f"{percent(row['model_fnmr'])}.{meaning}"
            ]
    return []


def _about_model(study: Study) -> list[str]:
    if not (checks := study.diagnostics):
        return []
    model, notes = study.models["B_T"], []
    entries = [*study.summaries["B_T"]["tolerated"], *study.summaries["B_T"]["reenrollment"]]
    if any(entry["years"] > model.longest_lapse for entry in entries):
        longest = years(model.longest_lapse)
        notes.append(f"The longest lapse observed is {longest} years. Later ones are extrapolated.")
    if checks.bends:
        notes.append(
            "A straight line fits badly: adding a term in lapse squared moves the mean by up to "
            f"{digits(checks.bend_sd, 2)} standard deviations. Consider a curved model."
        )
    if checks.tail_misfits:
        notes.append(
            f"The normal tails fit badly: {interval(*checks.low_tail, percent)} of scores lie "
            f"below the line that the model puts {target(TAIL)} under."
        )
    if model.fit.singular[0]:
        notes.append(
            "The fit is on a boundary: a variance between subjects is zero, or their intercepts "
            "and slopes are perfectly correlated. The band's shape is poorly determined."
        )
    if model.slope.low > 0:
        notes.append("Scores rise with time. If they are distances, run again with distance=true.")
    return notes


def _about_data(study: Study) -> list[str]:
    genuine, notes = study.genuine, []
    if "enroll_age" in genuine and (
        young := genuine["subject"][genuine["enroll_age"] < ADULT].nunique()
    ):
        notes.append(
            f"Children are among the subjects: {plural(young, 'subject')} enrolled before age "
            f"{ADULT}. Growth changes a face faster than aging does, so these figures do not "
            "describe adults."
        )
    if study.models and (subjects := genuine["subject"].nunique()) < FEW_SUBJECTS:
        notes.append(
            f"With only {subjects} subjects, the intervals are likely somewhat too narrow."
        )
    return notes
