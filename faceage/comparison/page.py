"""The page of a comparison: the answer, a curve for each run, and the differences."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from faceage import __version__
from faceage.aging.answer import group_cell, main_rows, period_cell, period_cells, whom
from faceage.aging.cautions import ABOUT_MODELS, is_off_target
from faceage.aging.groups import LIFE_STAGE, are_main, in_reading_order
from faceage.aging.models import MODEL_PERIOD
from faceage.aging.page_models import MARKS, parameter_table, years_cell
from faceage.page import style
from faceage.page.blocks import (
    SYNTHETIC,
    Block,
    Page,
    Plot,
    Section,
    Table,
    Text,
    column,
    lapses,
    ranged,
    table,
)
from faceage.page.numbers import (
    CI,
    UNKNOWN,
    Format,
    count,
    digits,
    interval,
    p_value,
    percent,
    points,
    target,
    two_digits,
    years,
)
from faceage.stats.bootstrap import Estimate

if TYPE_CHECKING:
    from faceage.comparison.result import Comparison

DIFFERENCES: dict[str, tuple[str, Format]] = {
    "reenrollment": ("Re-enrollment years", years),
    "horizon": ("Rejected at {years:g} years, in points", points),
    "rejected": ("Rejected at all lapses, in points", points),
    "fnmr": ("FNMR, in points", points),
    "fnmr_by_lapse": ("FNMR, in points", points),
    "slope": ("SDs per year", two_digits),
    MODEL_PERIOD: ("Model B_T's re-enrollment years", years),
    "tolerated": ("Tolerated years, {coverage:.0%} band", years),
}
OF_DECISIONS = ["reenrollment", "horizon", "rejected"]  # the others are of the scores


def headline(comparison: "Comparison") -> str:
    """Which run rejects the fewest genuine attempts, and whether that is more than chance."""
    if not comparison.fmr:
        return "These runs share no threshold, so only the decay of their scores can be compared."
    start = f"At a false match rate of {target(comparison.fmr)},"
    for _, run in comparison.runs.iterrows():
        if is_off_target(comparison.fmr, real := Estimate.from_row(run, "achieved_fmr")):
            return (
                f"These runs cannot be ranked at a false match rate of {target(comparison.fmr)}: "
                f"the threshold given for {run['run']} accepts {percent(real.value)} of its "
                "impostors. Analyze it again without thresholds, so that those impostors set them."
            )
    if (shares := _shares(comparison)).empty:
        return f"{start} there are too few children, and too few adults, to compare the runs on."
    best, second = shares.index[:2]
    if comparison.baseline not in (None, best):
        second = comparison.baseline
    figure = "rejected" if comparison.horizon is None else "horizon"
    gap = comparison.difference(second, best, figure, comparison.horizon)
    rates = f"{percent(shares[best])} against {percent(shares[second])}"
    group = comparison.differences["group"].iloc[0]
    when = (
        "" if comparison.horizon is None else f" at {comparison.horizon:g} years after enrollment"
    )
    when += "" if pd.isna(group) else f" among {whom(group)}"
    difference = f"a difference of {interval(*gap, points, CI)} points"
    if gap.low <= 0:
        verdict = f"and {second} cannot be told apart: they reject {rates} of genuine attempts"
        overall = comparison.difference(second, best, "rejected")
        more = ""
        if overall.low > 0:  # all the lapses together can show what one alone cannot
            more = f" Over all lapses, {best} rejects {interval(*overall, points)} points fewer."
        return f"{start} {best} {verdict}{when}, {difference}.{more}"
    verdict = "rejects the fewest genuine attempts"
    if second != shares.index[1]:  # it was not tested against the runner-up
        verdict = "rejects fewer genuine attempts than the baseline"
    return f"{start} {best} {verdict}: {rates} for {second}{when}, {difference}."


def lead(comparison: "Comparison") -> str:
    """What the runs were compared on, their failures, and their re-enrollment periods."""
    sentences = [
        f"All figures come from the same {comparison.attempts:,} genuine attempts of "
        f"{comparison.subjects:,} subjects."
    ]
    runs = comparison.runs
    if "failures" in runs and runs["failures"].any():
        counts = ", ".join(f"{run.failures:,} for {run.run}" for run in runs.itertuples())
        sentences.append(f"Failures count as rejections: {counts}.")
    if len(comparison.periods):
        limit = target(comparison.settings.max_fnmr)
        main = main_rows(comparison.periods, comparison.fmr)
        for group, rows in main.groupby("group", sort=False, dropna=False):
            among = "" if pd.isna(group) else f" among {whom(group)}"
            periods = ", ".join(
                f"{period_cell(row)} for {row['run']}" for _, row in rows.iterrows()
            )
            sentences.append(f"Years with under {limit} rejected{among}: {periods}.")
    return " ".join(sentences)


def _shares(comparison: "Comparison") -> pd.Series:
    """What each run rejects of the headline's attempts, the lowest first."""
    runs = comparison.runs.set_index("run")
    if "headline_rejected" not in runs:  # release 0.1.0 ranked by the FNMR
        return runs["fnmr"].sort_values(kind="stable")
    return runs["headline_rejected"].dropna().sort_values(kind="stable")


def page(comparison: "Comparison") -> Page:
    """The whole report."""
    sections = {
        "": _opening,
        "For whom": _by_group,
        "Differences": _differences,
        "Scores, trends and trade-offs": _scores,
        "Models": _models,
        "Methods": _methods,
    }
    return Page(
        f"Comparison of {len(comparison.runs)} runs",
        comparison.headline,
        [Section(title, list(blocks(comparison))) for title, blocks in sections.items()],
        SYNTHETIC if comparison.synthetic else "",
    )


def _opening(comparison: "Comparison") -> Iterator[Block]:
    yield Text(lead(comparison))
    if "rejection_curves" in comparison.curves:
        caption = (
            "The share of genuine attempts rejected, failures included, with 95% bands. Lower is "
            "better, and this is the figure to rank matchers by."
        )
        stages = comparison.curves["rejection_curves"]["group"].nunique(dropna=False)
        yield Plot("rejections", caption, partial(_draw_rejections, comparison), (1, stages))
    yield from (caution for caution in comparison.cautions if caution.code not in ABOUT_MODELS)


def _by_group(comparison: "Comparison") -> Iterator[Block]:
    if comparison.periods.empty:
        return
    cells = {"Group": group_cell, "Run": column("run")}
    cells |= period_cells(comparison.horizons, comparison.settings)
    rows = in_reading_order(comparison.periods[comparison.periods["fmr"] == comparison.fmr])
    caption = (
        "Each run's re-enrollment period and share rejected, at its own threshold, with 95% "
        f"intervals. {UNKNOWN} is a lapse that the data do not cover."
    )
    yield from table("reenrollment", caption, rows, cells)


def _scores(comparison: "Comparison") -> Iterator[Block]:
    if comparison.genuine < comparison.attempts:
        yield Text(
            f"These figures are of the {comparison.genuine:,} attempts that every run scored."
        )
    if "fnmr_by_lapse" in comparison.curves:
        caption = "The share of genuine scores below the threshold (FNMR), with 95% intervals."
        yield Plot("fnmr_by_lapse", caption, partial(_draw_fnmr, comparison))
    runs, limit = comparison.runs, target(comparison.settings.max_fnmr)
    cells = {
        "fnmr": ("FNMR", ranged("fnmr", percent)),
        "eer": ("EER", column("eer", percent)),
        "slope": ("SDs per year", ranged("slope", two_digits)),
        MODEL_PERIOD: (f"Years with the model's FNMR under {limit}", years_cell(MODEL_PERIOD)),
        "tolerated_95": ("Years with the 95% band above the threshold", years_cell("tolerated_95")),
        "tolerated_99": ("Years with the 99% band above the threshold", years_cell("tolerated_99")),
    }
    shown = pd.DataFrame(
        {"Figure": label} | {run["run"]: cell(run) for _, run in runs.iterrows()}
        for name, (label, cell) in cells.items()
        if name in runs
    )
    caption = f"Each run at its own threshold, with 95% intervals. Years are model B_T's. {MARKS}"
    yield Table("runs", caption, runs, shown)
    yield from (caution for caution in comparison.cautions if caution.code in ABOUT_MODELS)
    if "trends" in comparison.curves:
        caption = (
            "Model B_T for each run, in standard deviations of its own genuine scores. Where a "
            "line on the right meets the threshold, its tolerated years end."
        )
        yield Plot("trends", caption, partial(_draw_trends, comparison), (1, 2), 3.6, share_y=True)
    if "det" in comparison.curves:
        caption = "DET curves over all lapses. Lower is better."
        yield Plot("det", caption, partial(_draw_det, comparison))


def _differences(comparison: "Comparison") -> Iterator[Block]:
    rows, runs = comparison.differences, comparison.runs
    rows = rows[rows["fmr"].isna() | (rows["fmr"] == comparison.fmr)]
    if rows.empty:
        return
    ranked = _shares(comparison).index if comparison.fmr else []
    anchor = comparison.baseline or [*ranked, *runs["run"]][0]
    text = (
        "The runs are paired by subject, and the intervals include each run's threshold. One that "
        "holds zero leaves the difference open. The p-values are not corrected for the "
        f"{count(len(rows))} tests."
    )
    if not comparison.baseline and len(runs) > 2:
        text += f" The tables show the pairs that include {anchor}, and results.json has all."
    yield Text(text)

    def difference(row: pd.Series) -> str:
        value, low, high = Estimate.from_row(row, "difference")
        write = DIFFERENCES[row["figure"]][1]
        if np.isnan(value) and np.isfinite(low):  # a period is known only by a bound
            return f"at least {write(low)}"
        if np.isnan(value) and np.isfinite(high):
            return f"at most {write(high)}"
        return interval(value, low, high, write)

    def p(row: pd.Series) -> str:
        if np.isinf(row["difference_low"]) and np.isinf(row["difference_high"]):
            return UNKNOWN
        if row["figure"] not in OF_DECISIONS and row["p"] * (comparison.settings.bootstrap + 1) < 3:
            return f"< {digits(row['p'], 1)}"  # the least that the replicates can give
        return p_value(row["p"])

    pair = {"Runs": lambda row: f"{row['run']} minus {row['baseline']}"}
    figure = {"Figure": lambda row: DIFFERENCES[row["figure"]][0].format(**row)}
    tests = {"Difference": difference, "p": p}
    rows = rows[(rows["run"] == anchor) | (rows["baseline"] == anchor)]
    binned = rows["figure"] == "fnmr_by_lapse"
    grouped = ~are_main(rows)
    caption = "Differences, with paired 95% intervals."
    cells = (
        pair | ({"Group": group_cell} if (rows["by"] == LIFE_STAGE).any() else {}) | figure | tests
    )
    yield from table("differences", caption, rows[~binned & ~grouped], cells)
    caption = "Differences within each group."
    by_group = in_reading_order(
        rows[grouped & (rows["figure"] != "rejected")] if len(comparison.periods) else rows[grouped]
    )
    yield from table(
        "differences_by_group", caption, by_group, pair | {"Group": group_cell} | figure | tests
    )
    caption = "Differences in FNMR by lapse, in percentage points."
    cells = pair | {"Lapse in years": lapses} | tests
    yield from table("differences_by_lapse", caption, rows[binned], cells)


def _models(comparison: "Comparison") -> Iterator[Block]:
    for name in dict.fromkeys(name for models in comparison.models.values() for name in models):
        by_run = {run: models[name] for run, models in comparison.models.items() if name in models}
        about = (
            f"Model {name}. Each column is of other scores, so AIC and deviance do not compare "
            "across them."
        )
        yield parameter_table(by_run, f"parameters_{name}", about)


def _methods(comparison: "Comparison") -> Iterator[Block]:
    sentences = [
        f"We compared {len(comparison.runs)} runs with faceage {__version__}, on the "
        f"{comparison.attempts:,} genuine attempts of {comparison.subjects:,} subjects that all "
        "of them share."
    ]
    if comparison.fmr:
        rate = target(comparison.fmr)
        sentences.append(f"Each kept its own threshold for a false match rate of {rate}.")
    if len(comparison.periods):
        sentences.append(
            "An attempt was rejected if it scored below the threshold or gave no score. Each run's "
            "share rejected was modeled by a probit regression on a penalized spline of the lapse, "
            "above a constant floor. "
            "The intervals of its differences join the two runs' own intervals by their "
            "correlation over subjects (Zou and Donner, 2008)."
        )
    if any(comparison.models.values()):
        sentences.append(
            "Linear mixed models of each run's z-scored genuine scores, with a random intercept "
            "and slope for each subject, were fitted by maximum likelihood, following Deb, "
            "Best-Rowden and Jain (CVPR Workshops, 2017)."
        )
    if comparison.settings.bootstrap:
        sentences.append(
            "Differences in FNMR and in the mixed models' figures have 95% percentile intervals "
            f"from {comparison.settings.bootstrap:,} resamples of the subjects, the same for "
            "every run."
        )
    yield Text(" ".join(sentences))


def _by_run(comparison: "Comparison", curve: str) -> Iterator[tuple[pd.DataFrame, style.Look]]:
    """Each run's rows of a curve, and a look that is the same in every figure."""
    rows, names = comparison.curves[curve], comparison.runs["run"]
    for name, look in zip(names, style.series_styles(len(names)), strict=True):
        if (own := rows["run"] == name).any():
            yield rows[own], look | {"label": style.label(name)}


def _draw_rejections(comparison: "Comparison", panels: list[Axes]) -> None:
    limit = comparison.settings.max_fnmr
    for curves, look in _by_run(comparison, "rejection_curves"):
        stages = curves.groupby("group", sort=False, dropna=False)
        for panel, (stage, curve) in zip(panels, stages, strict=True):
            style.with_band(panel, curve, **look)
            panel.set_title("" if pd.isna(stage) else str(stage).capitalize())
    for panel in panels:
        panel.axhline(limit, color=style.RED, ls="--", lw=1.2, label=f"Allowed, {target(limit)}")
        panel.set(xlabel=style.LAPSE, xlim=0, ylim=0)
        style.as_percent(panel.yaxis)
    panels[0].set(ylabel=f"Rejected at FMR {target(comparison.fmr or 0)}")


def _draw_fnmr(comparison: "Comparison", panels: list[Axes]) -> None:
    (panel,), runs = panels, len(comparison.runs)
    for place, (bins, look) in enumerate(_by_run(comparison, "fnmr_by_lapse")):
        # Shifted a little, so that the runs' bars do not cover each other.
        shift = (place - (runs - 1) / 2) * 0.03 * bins["lapse_mean"].max() / runs
        style.with_intervals(panel, bins["lapse_mean"] + shift, bins, "fnmr", **look)
    rate = target(comparison.fmr or 0)
    panel.set(xlabel=style.LAPSE, ylabel=f"FNMR at FMR {rate}", xlim=0, ylim=0)
    style.as_percent(panel.yaxis)


def _draw_trends(comparison: "Comparison", panels: list[Axes]) -> None:
    titles = {"mean": "Mean trend", "band_99_low": "Lower edge of the 99% band"}
    for panel, (name, title) in zip(panels, titles.items(), strict=True):
        for trend, look in _by_run(comparison, "trends"):
            panel.plot(trend["lapse_years"], trend[name], **look)
        panel.axhline(0, color=style.INK, lw=0.8)
        panel.set(xlabel=style.LAPSE, title=title, xlim=0)
    panels[0].set(ylabel=f"SDs above the {'threshold' if comparison.fmr else 'mean score'}")


def _draw_det(comparison: "Comparison", panels: list[Axes]) -> None:
    for curve, look in _by_run(comparison, "det"):
        style.det_curve(panels[0], curve, 0.5 / comparison.genuine, **look)
