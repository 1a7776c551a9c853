"""The part of a study's report that shows Deb et al.'s mixed models."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from faceage.aging import answer, figures
from faceage.aging.cautions import ABOUT_MODELS
from faceage.aging.fits import HORIZON_YEARS
from faceage.aging.models import MODEL_PERIOD, PARTS, Model
from faceage.page.blocks import Block, Cell, Plot, Table, Text, column, lapses, ranged, table
from faceage.page.numbers import count, interval, percent, target, two_digits, years
from faceage.stats.bootstrap import Estimate
from faceage.stats.curve import Crossing

if TYPE_CHECKING:
    from faceage.aging.result import Study

B_T_TITLE = "Genuine scores over time, and model B_T."
MARKS = (
    f"† is extrapolated beyond the lapses observed, and never means not within {HORIZON_YEARS} "
    "years."
)


def section(study: "Study") -> Iterator[Block]:
    """The trend and its bands, the years that they imply, and the estimates."""
    if "B_T" in study.models:
        text = (
            "These models take the scores for normal about straight lines, on the matcher's own "
            "scale. They leave out failures and pool all ages, so their years can differ from the "
            "re-enrollment period."
        )
        yield Text(f"{answer.paper(study)} {text}" if len(study.periods) else answer.paper(study))
    if len(study.curves):  # or else it opens the report
        yield from band(study, "B_T", B_T_TITLE)
    yield from (caution for caution in study.cautions if caution.code in ABOUT_MODELS)
    yield from _over_time(study)
    yield from _estimates(study)
    yield from _groups(study)


def band(study: "Study", name: str, title: str) -> Iterator[Block]:
    """The figure of a model's trend and bands, if the study has that model."""
    if name not in study.models:
        return
    caption = (
        f"{title} Each subject has a straight trend of their own, and the bands hold 95% and 99% "
        "of these."
    )
    if figures.marked_crossing(study, name):
        caption += " A diamond marks where the wider band meets the first threshold."
    if study.fmr:
        caption += (
            " Single photographs scatter around their subject's trend, so more attempts fail than "
            "the band suggests."
        )
    yield Plot(f"band_{name}", caption, partial(figures.band, study, name), height=4.2)


def _over_time(study: "Study") -> Iterator[Block]:
    if study.fnmr_by_lapse.empty:
        return
    caption = (
        "The share of genuine scores below the threshold (FNMR), as observed and as modeled, with "
        "95% intervals. The model's period ends where its curve passes the dashed line."
    )
    yield Plot("fnmr_by_lapse", caption, partial(figures.fnmr, study), height=3.7)
    if study.models:
        yield _years_table(study.models)
    cells = {
        "Lapse in years": lapses,
        "FMR": column("fmr", target),
        "Subjects": column("subjects", count),
        "Comparisons": column("trials", count),
        "Observed FNMR": ranged("fnmr", percent),
        "Model's FNMR": column("model_fnmr", percent),
    }
    caption = (
        "FNMR by lapse. A bin includes its lower end. The 95% intervals count subjects, not "
        "comparisons."
    )
    rows = study.fnmr_by_lapse.sort_values("fmr", ascending=False, kind="stable")
    yield from table("fnmr_by_lapse", caption, rows, cells)


def _years_table(models: dict[str, Model]) -> Table:
    values = pd.DataFrame(
        {"model": name, "figure": figure, **entry}
        for name, model in models.items()
        for figure in ("reenrollment", "tolerated")
        for entry in model.record()[figure]
    )
    shown = []
    for name, model in models.items():
        for fmr in (p.fmr for p in model.reenrollment if p.status != Crossing.NO_THRESHOLD):
            period, *bands = model.periods_at(fmr)
            heads = {f"FNMR under {target(period.share)}": period}
            heads |= {f"{band.share:.0%} band above threshold": band for band in bands}
            texts = {head: years_text(p.years, p.status) for head, p in heads.items()}
            shown.append({"Model": name, "FMR": target(fmr), **texts})
    caption = (
        "Years from enrollment, with 95% intervals. The first figure is the period that the "
        "model implies, and the other two are Deb et al.'s tolerated years. Models other than B_T "
        "hold their covariates at the mean, so they describe a typical subject and not everyone. "
        f"0 is from the start, {MARKS}"
    )
    return Table("years", caption, values, pd.DataFrame(shown))


def years_text(period: Estimate, status: object) -> str:
    """A number of years with its interval, and a dagger if it is extrapolated."""
    text = interval(*period, lambda value: "never" if value == np.inf else years(value))
    number, gap, ends = text.partition(" (")
    return f"{number}†{gap}{ends}" if status == Crossing.BEYOND else text


def years_cell(name: str) -> Cell:
    """The cell for the columns that `Period.named` made."""
    return lambda row: years_text(Estimate.from_row(row, name), row.get(f"{name}_status"))


def _estimates(study: "Study") -> Iterator[Block]:
    if study.models:
        formulas = "; ".join(f"{name} is {model.formula}" for name, model in study.models.items())
        about = (
            f"{formulas}. To compare models, read the AIC minus B_T's: below zero is a better fit "
            "than B_T's to the same scores."
        )
        if any(model.genuine < len(study.genuine) for model in study.models.values()):
            about += " A model that lacks some scores has no AIC, BIC or deviance to compare."
        yield parameter_table(study.models, "parameters", about, scores=len(study.genuine))
    if "lapse_years" in study.genuine:
        for name, reason in study.skipped_models.items():
            yield Text(f"Model {name} was not fitted: {reason}.")
    decay = pd.DataFrame(
        {"model": name, **model.slope.named("slope"), **model.years_per_sd.named("years_per_sd")}
        for name, model in study.models.items()
    )
    cells = {
        "Model": column("model"),
        "SDs per year": ranged("slope", two_digits),
        "Years to lose one SD": ranged("years_per_sd", years),
    }
    caption = (
        "How fast the mean score falls, with 95% intervals. A flat slope does not make a good "
        "matcher, since a random one has none: judge matchers by their FNMR."
    )
    yield from table("decay", caption, decay, cells)
    if study.diagnostics:
        caption = (
            "Normal probability plots for model B_T. Points on the line agree with the model. "
            "Points under it at the left mean that very low scores are more common than the "
            "model allows."
        )
        yield Plot("normality", caption, partial(figures.normality, study), (1, 3), height=2.7)


def parameter_table(
    models: dict[str, Model], name: str, about: str, scores: int | None = None
) -> Table:
    """Deb et al.'s Table 3, with a column for each model.

    Given the number of `scores`, a model that was fitted to fewer shows no likelihood.
    """
    values = pd.concat(
        {label: model.parameters for label, model in models.items()}, names=["model"]
    )
    values = values.reset_index("model")
    values = pd.concat([values[values["part"] == part] for part in PARTS], ignore_index=True)
    shown: dict[str, dict[str, str]] = {}
    for row in values.itertuples():
        text = interval(row.estimate, row.bootstrap_low, row.bootstrap_high, two_digits)
        if row.part == "variance" and not row.term.startswith("covariance"):
            shown.setdefault(f"variance: {row.term}", {})[row.model] = text
        elif row.bootstrap_low <= 0 <= row.bootstrap_high:
            shown.setdefault(row.term, {})[row.model] = text.replace(" (", "° (")
        else:
            shown.setdefault(row.term, {})[row.model] = text
    for label, model in models.items():
        likelihoods = {"AIC": model.aic, "BIC": model.bic, "Deviance": model.deviance}
        if scores not in (None, model.genuine):
            likelihoods = dict.fromkeys(likelihoods, np.nan)
        counts = likelihoods | {"AIC minus B_T's": model.aic_minus_B_T, "Scores": model.genuine}
        texts = {head: count(value) for head, value in counts.items()}
        texts["On a boundary"] = "yes" if model.singular else "no"
        texts["Failed replicates"] = count(model.failed_replicates)
        for head, text in texts.items():
            shown.setdefault(head, {})[label] = text
    caption = (
        "Maximum-likelihood estimates in standard deviations of the genuine scores, with 95% "
        f"bootstrap intervals. ° marks an effect whose interval holds zero. {about}"
    )
    rows = pd.DataFrame({"Term": head, **texts} for head, texts in shown.items())
    return Table(name, caption, values, rows.fillna(""))


def _groups(study: "Study") -> Iterator[Block]:
    fit = study.inputs.fit("C_GR") if "C_GR" in study.models else None
    if fit and len(shown := fit.design.cells(study.inputs.settings.min_group)):
        caption = (
            "Model C_GR's mean trend for each group. A lower line scores lower, and a steeper "
            "one decays faster."
        )
        yield Plot("group_trends", caption, partial(figures.group_trends, fit, shown), height=3.7)
    if study.groups.empty:
        return
    cells = {
        "Group": lambda row: answer.group_name(row["attribute"], row["group"], row["among"]),
        "Shared FMR": column("fmr", target),
        "Model's re-enrollment years": years_cell(MODEL_PERIOD),
        "Tolerated years, 99%": years_cell("tolerated"),
    }
    caption = f"Model B_T fitted to each gender and race alone, with 95% intervals. {MARKS}"
    yield from table("group_models", caption, study.groups.dropna(subset="tolerated_status"), cells)
