"""The page of `faceage remedies`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from faceage.aging.groups import in_reading_order
from faceage.compensation import wording
from faceage.compensation.wording import leading
from faceage.page import style
from faceage.page.blocks import (
    SYNTHETIC,
    Block,
    Cell,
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
from faceage.page.numbers import count, digits, interval, percent, plural, points, target

if TYPE_CHECKING:
    from faceage.compensation.result import Remedies

POLICIES = (
    "Each subject's photographs were replayed in order. A policy saw only the past, and a rejected "
    "attempt, or one on which the matcher failed, changed nothing. Renewing replaced a reference "
    "of that age with the next accepted photograph, and refreshing replaced it with every accepted "
    "one. Keeping all took the best score against the enrollment and every accepted photograph, "
    "and averaging compared with the mean of their vectors."
)
FITTED = (
    "Thresholds by age gave each pair of age bands the same false match rate. The age adapter took "
    "away the mean vector of each age, and whitened what still differed between one person's "
    "images. Both were cross-fitted: no comparison was scored by a model that had seen either of "
    "its subjects."
)
INTERVALS = (
    "Each remedy had its own threshold, from impostors who met the same references, so that all "
    "had the same false match rate overall. The 95% intervals count subjects, and include the "
    "thresholds' error. Differences are paired, and are not adjusted for the number of remedies."
)
GROUP_NAMES = {"life_stage": "life stage at enrollment", "enroll_age": "age at enrollment"}


def report(result: "Remedies") -> Page:
    """The whole page."""
    rows = leading(result, result.remedies)
    opening = [Text(text) for text in (*wording.lead(result), wording.not_tried(result)) if text]
    ranking = Plot(
        "remedies",
        f"Each remedy at a false match rate of {target(result.fmr)}, with 95% intervals. A remedy "
        "helps clearly if its whole interval on the right lies left of zero.",
        partial(_draw_ranking, rows),
        shape=(1, 2),
        height=1.5 + 0.3 * len(rows),
        share_y=True,
    )
    counts, tried = result.counts, set(result.remedies["remedy"])
    origin = (
        f"{plural(counts['attempts'], 'attempt')} by {plural(counts['subjects'], 'subject')} of "
        f"{result.data}, of which the matcher failed on {counts['failures']:,}."
    )
    methods = [
        " ".join([origin, *result.methods]),
        POLICIES if "refresh" in tried else "",
        FITTED if tried & {"age_thresholds", "age_adapter"} else "",
        INTERVALS,
        result.matcher.origin(),
    ]
    sections = [
        Section("", [*opening, ranking, *result.cautions]),
        Section("Gains and costs", _overall(result)),
        Section("By years since the first enrollment", _by_lapse(result)),
        Section("By group", _by_group(result)),
        Section("False matches", _false_matches(result)),
        Section("Methods", [Text(text) for text in methods if text]),
    ]
    return Page("Remedies for aging", result.headline, sections, SYNTHETIC * result.synthetic)


def _name(row: pd.Series) -> str:
    return wording.label(row["remedy"], row["every_years"])


def _rejected(row: pd.Series) -> str:
    return interval(row["rejected"], row["low"], row["high"], percent)


def _change(row: pd.Series) -> str:
    write = partial(points, decimals=1, signed=True)
    return "" if row["remedy"] == "none" else ranged("difference", write)(row)


def _with_fmr(result: "Remedies") -> dict[str, Cell]:
    """The columns that name a row."""
    several = result.remedies["fmr"].nunique() > 1
    return {"Remedy": _name} | ({"FMR": column("fmr", target)} if several else {})


def _overall(result: "Remedies") -> list[Table]:
    cells = _with_fmr(result) | {
        "Rejected": _rejected,
        "Change, points": _change,
        "Updates": column("updates", "{:.1f}".format),
        "References": column("stored", "{:.1f}".format),
    }
    caption = (
        "Genuine attempts rejected, and the change from doing nothing. The cost is for one person "
        "over the whole study: how often what is stored was updated, and how many references were "
        "stored at the end."
    )
    return table("remedies", caption, result.remedies, cells)


def _across(name: str, caption: str, result: "Remedies", values: pd.DataFrame, part: Cell) -> Table:
    """The leading FMR's rates, with a row per remedy and a column for each part of the attempts."""
    rows = leading(result, values)
    rows = rows.assign(part=rows.apply(part, axis=1), Remedy=rows.apply(_name, axis=1))
    is_clear = (rows["difference_high"] < 0) | (rows["difference_low"] > 0)
    rows["text"] = rows["rejected"].map(percent) + np.where(is_clear, "*", "")
    subjects = rows[rows["remedy"] == "none"].set_index("part")["subjects"]
    shown = rows.pivot(index="Remedy", columns="part", values="text")
    shown = shown.reindex(
        leading(result, result.remedies).apply(_name, axis=1), columns=subjects.index
    )
    shown.loc["(Subjects)"] = subjects.map(count)
    caption += " A star marks a clear difference from doing nothing; the CSV has the intervals."
    return Table(
        name, caption, values, shown.rename_axis(index="Remedy", columns=None).reset_index()
    )


def _by_lapse(result: "Remedies") -> list[Block]:
    if not len(rows := leading(result, result.by_lapse)):
        return []
    figure = Plot(
        "remedies_by_lapse",
        "The share of genuine attempts rejected. The band is the 95% interval for doing nothing.",
        partial(_draw_by_lapse, rows),
    )
    return [figure, _across("by_lapse", "Rejected, by years.", result, result.by_lapse, lapses)]


def _by_group(result: "Remedies") -> list[Table]:
    def group(row: pd.Series) -> str:
        says_its_stage = pd.isna(row["among"]) or (row["by"] == "enroll_age" and bands_are_apart)
        return row["group"] if says_its_stage else f"{row['group']}, {row['among']}"

    if not len(rows := result.by_group):
        return []
    bands_are_apart = (
        rows.query("by == 'enroll_age'").groupby("group")["among"].nunique() <= 1
    ).all()
    return [
        _across(f"group_{by}", f"Rejected, by {GROUP_NAMES.get(by, by)}.", result, own, group)
        for by, own in in_reading_order(rows).groupby("by", sort=False)
    ]


def _false_matches(result: "Remedies") -> list[Table]:
    cells = _with_fmr(result) | {
        "Threshold": lambda row: (
            "by age" if np.isnan(row["threshold"]) else digits(row["threshold"])
        ),
        "FMR there": column("achieved_fmr", percent),
        "FMR at the old threshold": column("fmr_at_old_threshold", percent),
    }
    stages = {"Between children": "fmr_of_children", "Between adults": "fmr_of_adults"}
    if result.remedies[list(stages.values())].notna().any().all():
        cells |= {head: column(name, percent) for head, name in stages.items()}
    caption = (
        "Each remedy's own threshold, and what its false match rate would be if the threshold were "
        "left as it is for doing nothing."
    )
    tables = table("thresholds", caption, result.remedies, cells)
    if len(rows := leading(result, result.age_thresholds)):
        grid = rows.pivot(index="reference_age", columns="probe_age", values="threshold")
        bands = sorted({*grid.index, *grid.columns}, key=_youngest)
        grid = grid.reindex(
            [b for b in bands if b in grid.index], columns=[b for b in bands if b in grid]
        )
        shown = grid.map(lambda value: "" if np.isnan(value) else digits(value))
        shown = shown.rename_axis(index="Age of the reference", columns=None).reset_index()
        caption = (
            f"Thresholds for a false match rate of {target(result.fmr)} by the two ages, the "
            "probe's across the top. They are fitted to all the subjects."
        )
        tables.append(Table("age_thresholds", caption, result.age_thresholds, shown))
    return tables


def _youngest(band: str) -> float:
    return float(band.rstrip("+").partition("-")[0]) if band[0].isdigit() else np.inf


def _draw_ranking(rows: pd.DataFrame, panels: list[Axes]) -> None:
    rates, changes = panels
    kinds = [rows["remedy"] == "none", rows["difference_high"] < 0, rows["difference_low"] > 0]
    colors = np.select(kinds, [style.INK, style.BLUE, style.RED], style.GRAY)
    for place, ((_, row), color) in enumerate(zip(rows.iterrows(), colors, strict=True)):
        ends = row[["difference_low", "difference_high"]].to_numpy(float)
        rates.plot(row[["low", "high"]].to_numpy(float), [place] * 2, color=color)
        rates.plot(row["rejected"], place, "o", color=color)
        changes.plot(100 * ends, [place] * 2, color=color)
        changes.plot(100 * row["difference"], place, "o", color=color)
    rates.set_yticks(range(len(rows)), rows.apply(_name, axis=1).tolist())
    rates.set(xlabel="Genuine attempts rejected", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    style.as_percent(rates.xaxis)
    changes.axvline(0, color=style.INK, linewidth=0.8)
    changes.set(xlabel="Change from doing nothing, points")


def _draw_by_lapse(rows: pd.DataFrame, panels: list[Axes]) -> None:
    (panel,) = panels
    remedies = rows.groupby(rows.apply(_name, axis=1), sort=False)
    looks = [style.Look(color=style.INK, linestyle="-"), *style.series_styles(len(remedies) - 1)]
    for (name, own), look in zip(remedies, looks, strict=True):
        is_baseline = own["remedy"].iloc[0] == "none"
        panel.plot(
            own["lapse_mean"],
            own["rejected"],
            marker="o",
            label=name,
            ms=3,
            lw=1.5 + is_baseline,
            **look,
        )
        if is_baseline:
            panel.fill_between(
                own["lapse_mean"], own["low"], own["high"], color=style.INK, alpha=0.08, lw=0
            )
    panel.set(
        xlabel="Years since the first enrollment", ylabel="Rejected", xlim=(0, None), ylim=(0, None)
    )
    style.as_percent(panel.yaxis)
