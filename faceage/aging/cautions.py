"""What a reader must know before quoting a study."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from faceage.aging.fits import NOT_CONVERGED, TAIL
from faceage.aging.groups import (
    ADULT,
    CHILDREN,
    MOST_LEVELS,
    column_for,
    has_children_and_adults,
    levels_of,
)
from faceage.errors import Caution
from faceage.page.numbers import interval, percent, plural, target, two_digits, years
from faceage.scores.tail import FIRM
from faceage.stats.bootstrap import Estimate

if TYPE_CHECKING:
    from faceage.aging.result import Study

FEW_SUBJECTS = 100  # with fewer, the bootstrap's intervals run narrow
MISFIT = 2  # the ratio of observed to modeled FNMR, either way, that is worth a caution
# These qualify the paper's models and not the answer, so they stand beside those models.
ABOUT_MODELS = ["observed_disagrees", "extrapolated", "curved_trend", "tail_misfit", "singular_fit"]
ABOUT_MODELS += ["few_subjects", "fixed_threshold"]


def of(study: "Study") -> list[Caution]:
    """Each way in which the scores or the models fall short."""
    checks = [_about_models, _about_thresholds, about_failures, _about_groups]
    checks += [_about_observed, _about_line]
    return [caution for check in checks for caution in check(study)]


def about_failures(study: "Study") -> Iterator[Caution]:
    """Failures that could not be counted, or not at their own lapse."""
    attempts = study.inputs.attempts
    if attempts is None:
        if failed := sum(study.provenance.failed.values()):
            yield Caution(
                "failures_unknown",
                "The run does not record which attempts failed, so its "
                f"{plural(failed, 'failure')} cannot count as rejections. Run it again from its "
                "images or score files.",
            )
    elif guessed := study.inputs.judged["guessed"].sum():
        yield Caution(
            "failures_spread",
            f"The lapse, the age or a group is not given for {plural(guessed, 'failure')}. They "
            "count as rejections, spread over those in proportion to the other attempts.",
        )


def _about_models(study: "Study") -> Iterator[Caution]:
    """Each model that the user asked for and did not get, and each whose fit failed."""
    settings = study.inputs.settings
    for name, reason in study.skipped_models.items():
        asked = name in settings.models or (name == "Q_T" and settings.quality_random_effects)
        if asked or reason == NOT_CONVERGED:
            yield Caution("model_not_fitted", f"Model {name} was not fitted: {reason}.")


def is_off_target(fmr: float, real: Estimate) -> bool:
    """Whether the FMR of a given threshold is surely not the one that it was given for."""
    return real.low > fmr or real.high < fmr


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
        elif is_off_target(point.fmr, point.achieved_fmr):
            yield Caution(
                "fmr_differs",
                f"The threshold given for FMR {target(point.fmr)} accepts "
                f"{interval(*point.achieved_fmr, percent)} of the impostors.",
            )
    if inputs.usable_points and not len(inputs.usable_points[0].replicates):
        cause = "The impostors' subjects are not known"
        if inputs.thresholds:
            cause = "The thresholds were given"
        elif not inputs.settings.bootstrap:
            cause = "There is no bootstrap"
        text = f"{cause}, so the models' and the FNMR's intervals take the thresholds as exact."
        yield Caution("fixed_threshold", text)


def _about_observed(study: "Study") -> Iterator[Caution]:
    """Where the observed FNMR contradicts model B_T's period, or else its curve."""
    if study.fmr is None or "B_T" not in study.models:
        return
    period = study.models["B_T"].periods_at(study.fmr)[0]
    bins, limit = study.fnmr_by_lapse[study.fnmr_by_lapse["fmr"] == study.fmr], period.share
    observed, modeled = bins["fnmr"], bins["model_fnmr"]
    early = (bins["lapse_to"] <= period.years.value) & (bins["fnmr_low"] > limit)
    late = (bins["lapse_from"] >= period.years.value) & (bins["fnmr_high"] < limit)
    above = (bins["fnmr_low"] > modeled) & (observed > MISFIT * modeled) & (observed > limit / 2)
    below = (bins["fnmr_high"] < modeled) & (observed < modeled / MISFIT) & (modeled > limit / 2)
    for disagrees, meaning in (
        (early, " The model's re-enrollment period is too long."),
        (late, " The model's re-enrollment period may be too short."),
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
        text = (
            f"The longest lapse observed is {years(longest)} years. The models' later years are "
            "extrapolated."
        )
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


def _about_groups(study: "Study") -> Iterator[Caution]:
    attempts, settings = study.inputs.judged, study.inputs.settings
    subjects = attempts["subject"]
    if "enroll_age" in attempts and (young := subjects[attempts["enroll_age"] < ADULT].nunique()):
        meaning = "these figures do not describe adults"
        if has_children_and_adults(attempts):
            meaning = (
                "the answer is given for each apart. The overall rates and the models pool them"
            )
            if not any(group.level == CHILDREN for group in study.inputs.groups):
                meaning = "the answer leaves them out. They are too few for one of their own"
        yield Caution(
            "children",
            f"Children are among the subjects: {plural(young, 'subject')} enrolled before age "
            f"{ADULT}. Growth changes a face faster than aging does, so {meaning}.",
        )
    for name in settings.groups:
        if column := column_for(name, attempts.columns):
            sizes = subjects.groupby(levels_of(attempts[column], settings.age_bands)).nunique()
            if (levels := (sizes >= max(1, settings.min_group)).sum()) > MOST_LEVELS:
                text = (
                    f"Of the {levels:,} groups by {name}, the {MOST_LEVELS} largest have figures."
                )
                yield Caution("many_groups", text)
    if study.models and (count := study.genuine["subject"].nunique()) < FEW_SUBJECTS:
        text = f"With only {count} subjects, the models' intervals are likely somewhat too narrow."
        yield Caution("few_subjects", text)
