"""The report's sections on the mixed models: the paper's Tables 3 and 5, and their figures."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from faceage.analysis.study import Study
from faceage.analysis.trend import HORIZON_YEARS, Crossing
from faceage.report.layout import column, ranged, table
from faceage.report.numbers import count, interval, target, two_digits, years
from faceage.report.page import Block, Plot, Section, Table, Text
from faceage.report.study import score_plots, time_plots

BAND = "Each subject has a straight trend of their own, and the bands hold 95% and 99% of these."
DIAMOND = " A diamond marks where the wider band meets the first threshold."
SCATTER = (
    " Single photographs scatter around their subject's trend, so more attempts fail than the "
    "band suggests."
)
MARKS = (
    f"† is extrapolated beyond the lapses observed, and never means not within {HORIZON_YEARS} "
    "years."
)


def band_plot(study: Study, name: str, title: str) -> list[Block]:
    if name not in study.models:
        return []
    draw = partial(time_plots.band, study, study.models[name])
    marked = time_plots.marked_crossing(study, study.models[name]) is not None
    notes = DIAMOND * marked + SCATTER * bool(study.usable_points)
    return [Plot(f"band_{name}", f"{title} {BAND}{notes}", draw)]


def years_text(value: float, low: float, high: float, status: object) -> str:
    """A number of years with its interval, marked with how it stands to the data."""
    text = interval(value, low, high, lambda v: "never" if v == np.inf else years(v))
    number, gap, ends = text.partition(" (")
    return number + "†" * (status == Crossing.BEYOND) + gap + ends


def tolerated_table(study: Study) -> list[Block]:
    entries = pd.DataFrame(
        {"model": name, "figure": kind, **entry}
        for name, summary in study.summaries.items()
        for kind in ("reenrollment", "tolerated")
        for entry in summary[kind]
    )
    if not (len(entries) and study.usable_points):
        return []
    shown: dict[tuple, dict[str, str]] = {}
    for entry in entries[entries["status"] != Crossing.NO_THRESHOLD].itertuples():
        row = shown.setdefault(
            (entry.model, entry.fmr), {"Model": entry.model, "FMR": target(entry.fmr)}
        )
        head = f"{entry.coverage:.0%} band above threshold"
        if entry.figure == "reenrollment":
            head = f"FNMR under {target(entry.max_fnmr)}"
        row[head] = years_text(entry.years, entry.low, entry.high, entry.status)
    caption = (
        "Years from enrollment, with 95% intervals. The first figure is the re-enrollment "
        "period, and the other two are Deb et al.'s tolerated years. Models other than B_T hold "
        "their covariates at the mean, so they describe a typical subject and not everyone. 0 is "
        f"from the start, {MARKS}"
    )
    return [Table("years", caption, entries, pd.DataFrame(shown.values()))]


def models(study: Study) -> Section:
    blocks: list[Block] = [
        Text(f"Model {name} was not fitted: {reason}.") for name, reason in study.skipped.items()
    ]
    if not study.models:
        return Section("Models", [] if "lapse_years" not in study.genuine else blocks)
    formulas = "; ".join(f"{name} is {model.formula}" for name, model in study.models.items())
    about = (
        f"{formulas}. To compare models, read the AIC minus B_T's: below zero is a better fit than "
        "B_T's to the same scores."
    )
    if any(summary["genuine"] < len(study.genuine) for summary in study.summaries.values()):
        about += (
            " A model that lacks some scores has no AIC, BIC or deviance to set beside the others'."
        )
    blocks = [
        parameter_table(study.summaries, "parameters", about, scores=len(study.genuine)),
        *blocks,
        *_rates_of_decay(study.summaries),
    ]
    if study.diagnostics:
        caption = (
            "Normal probability plots for model B_T. Points on the line agree with the model. "
            "Points under it at the left mean that very low scores are more common than the "
            "model allows."
        )
        blocks.append(Plot("normality", caption, partial(score_plots.normality, study.diagnostics)))
    return Section("Models", blocks)


def quality(study: Study) -> Section:
    if study.correlations.empty:
        return Section("Quality", [])
    caption = (
        "Genuine scores against the quality of each image. A rising cloud means that poor "
        "photographs cost score."
    )
    cells = {
        "Image": column("image", {"enroll": "Enrollment", "probe": "Probe"}.__getitem__),
        "Correlation": ranged("correlation", "{:.2f}".format),
    }
    blocks = [
        Plot("quality", caption, partial(score_plots.quality, study)),
        *table(
            "quality",
            "Pearson's correlation of quality and score, with 95% intervals.",
            study.correlations,
            cells,
        ),
        *band_plot(study, "Q_T", "Model Q_T, for photographs of mean quality."),
    ]
    return Section("Quality", blocks)


def parameter_table(
    summaries: dict[str, dict[str, Any]], file: str, about: str, scores: int | None = None
) -> Table:
    """Deb et al.'s Table 3, with a column for each summary.

    Given the number of `scores`, a model that was fitted to fewer shows no likelihood.
    """
    values = pd.DataFrame(
        {"model": name, "part": part, "term": term, "estimate": value}
        | {f"bootstrap_{key}": v for key, v in summary["bootstrap"][part][term].items()}
        for part in ("fixed", "variance")
        for name, summary in summaries.items()
        for term, value in summary[part].items()
    )
    shown: dict[str, dict[str, str]] = {}
    for row in values.itertuples():
        label = row.term
        if row.part == "variance" and not label.startswith("covariance"):
            label = f"variance: {label}"
        can_be_zero = (
            not label.startswith("variance") and row.bootstrap_low <= 0 <= row.bootstrap_high
        )
        text = interval(row.estimate, row.bootstrap_low, row.bootstrap_high, two_digits)
        shown.setdefault(label, {})[row.model] = text.replace(" (", "° (") if can_be_zero else text
    complete = {name: s for name, s in summaries.items() if scores in (None, s["genuine"])}
    for label, key in {"AIC": "aic", "BIC": "bic", "Deviance": "deviance"}.items():
        shown[label] = {
            name: count(complete[name][key] if name in complete else np.nan) for name in summaries
        }
    for label, key in {"AIC minus B_T's": "aic_minus_B_T", "Scores": "genuine"}.items():
        shown[label] = {name: count(summary[key]) for name, summary in summaries.items()}
    shown["On a boundary"] = {
        name: "yes" if s["singular"] else "no" for name, s in summaries.items()
    }
    shown["Failed replicates"] = {
        name: count(s["bootstrap"]["failed"]) for name, s in summaries.items()
    }
    caption = (
        "Maximum-likelihood estimates in standard deviations of the genuine scores, with 95% "
        "bootstrap intervals. ° marks an effect whose interval holds zero. "
        f"{about}"
    )
    frame = pd.DataFrame.from_dict(shown, "index").loc[list(shown)].fillna("")
    return Table(file, caption, values, frame.reset_index(names="Term"))


def _rates_of_decay(summaries: dict[str, dict[str, Any]]) -> list[Table]:
    values = pd.DataFrame(
        {"model": name}
        | {
            figure + suffix: summary[figure][key]
            for figure in ("slope", "years_per_sd")
            for key, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        }
        for name, summary in summaries.items()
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
    return table("decay", caption, values, cells)
