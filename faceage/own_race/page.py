"""The page of the own-race-bias experiment."""

import math
import textwrap
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

from faceage.matchers.pca import Subspace
from faceage.own_race.design import OrbDesign
from faceage.own_race.searches import BASELINE, BLENDED, CURVES, EVERYONE, PAPER, Condition
from faceage.page import blocks, numbers, style
from faceage.page.blocks import Cell, Page, Photos, Plot, Section, Table, Text, column, table
from faceage.page.numbers import Format, count, interval, plural

if TYPE_CHECKING:
    from faceage.own_race.result import OwnRaceExperiment as Experiment

INTRODUCTION = (
    "Own-race bias (ORB, no relation to OpenCV's keypoints) is people's better memory for faces of "
    "their own group. Ricanek et al. model it by routing each probe to a PCA space trained on its "
    "group, and credit those spaces with doubling identification. Routing also shrinks the gallery "
    "that is searched, so this experiment separates the two."
)
PARTS = {
    "gallery": "Smaller gallery",
    "space": "Group-specific spaces",
    "routing": "Misrouted probes",
    "total": "In all",
}
EFFECT_NAMES = PARTS | {
    "space_pooled": "Own minus blended space, pooled gallery",
    "own_vs_other": "Own minus other space",
    "own_vs_random": "Own minus random space",
}
EIGENFACES = 5  # with the mean face, a row of the page
# One decimal, as in the paper's tables.
percent = partial(numbers.percent, decimals=1)
points = partial(numbers.points, decimals=1, signed=True)


def report(result: "Experiment") -> Page:
    """The whole page."""
    caption = (
        "What separates the paper's system from a blended space searching all groups. The first "
        "three parts add up to the last. Bars are paired 95% intervals over subjects."
    )
    plot = Plot("attribution", caption, partial(_draw_attribution, result.effects), height=3.4)
    sections = [
        Section("", [Text(attribution(result)), plot, *result.cautions, Text(INTRODUCTION)]),
        Section("The paper's tables", [_router(result), *_identification(result)]),
        Section("Controls", [*_controls(result), _cmc(result)]),
        Section("By lapse", _by_lapse(result.effects_by_lapse)),
        Section("The spaces", [_spaces(result)]),
        Section("Data", _data(result)),
        Section("Methods", [Text(text) for text in _methods(result)]),
    ]
    banner = blocks.SYNTHETIC if result.synthetic else ""
    return Page(f"Own-race-bias experiment on {result.data}", headline(result), sections, banner)


def summary(result: "Experiment") -> list[str]:
    """The paragraphs for the terminal."""
    banner = blocks.SYNTHETIC if result.synthetic else ""
    notes = "\n".join(f"Note: {caution}" for caution in result.cautions)
    return [text for text in (banner, headline(result), attribution(result), notes) if text]


def headline(result: "Experiment") -> str:
    """Whether the group-specific spaces help, in a sentence."""
    gain, low, high = result.effect("space")
    if low > 0:
        verdict = "improve identification over"
    elif high < 0:
        verdict = "identify fewer probes than"
    else:
        verdict = "show no clear gain over"
    return (
        f"With the same gallery, group-specific spaces {verdict} a blended space: "
        f"{points(gain)} percentage points (95% interval {points(low)} to {points(high)})."
    )


def attribution(result: "Experiment") -> str:
    """What the difference between the paper's system and the baseline is due to, in words."""
    gallery, space, routing, total = (interval(*result.effect(name), points) for name in PARTS)
    return (
        f"Here, the system that the paper describes found {percent(result.rate(*PAPER).value)} of "
        f"probes at rank {result.design.rank} or better, and a blended space searching all groups "
        f"found {percent(result.rate(*BASELINE).value)}. Of that difference of {total} points, "
        f"{gallery} is due to searching {result.design.test_subjects} subjects instead of "
        f"{result.pooled_gallery}, {space} to the group-specific spaces, and {routing} to "
        "misrouted probes."
    )


def _router(result: "Experiment") -> Table:
    rows = result.router
    caption = (
        "Probes routed to their own group, by Mahalanobis neighbors and by the Euclidean threshold "
        f"of {result.design.threshold_sds:g} SD, under which a probe that no group accepts is "
        "wrong. The paper reports 93.3, 94.4 and 95.5% for its CA (Caucasian-American) probes "
        "with 1, 3 and 5 neighbors, and 90.0, 90.0 and 92.2% for its AA (African-American) probes."
    )
    rules = rows["neighbors"].map(
        lambda k: "Euclidean threshold" if pd.isna(k) else plural(int(k), "neighbor")
    )
    shown = _crosstab(rows, {"Probes": rows["group"]}, rules, _bounded("accuracy", percent))
    return Table("router", caption, rows, shown)


def _identification(result: "Experiment") -> list[Table]:
    caption = (
        f"Probes identified at rank {result.design.rank} or better. A misrouted probe is a "
        "failure, and has no rank to enter the mean. The paper reports 53.3% (mean rank 7.1) for "
        "AA, 55.6% (6.2) for CA and 23.2% (10.1) for its blended space, whose gallery it does not "
        "state."
    )
    systems = {
        PAPER: "Own space, routed",
        BASELINE: f"Blended, gallery of {result.pooled_gallery}",
        BLENDED: f"Blended, gallery of {result.design.test_subjects}",
    }
    by_condition = result.identification.set_index(list(Condition._fields))
    rows = pd.concat(by_condition.loc[[key]].assign(system=name) for key, name in systems.items())
    rows = rows.reset_index()
    rows = rows[(rows["group"] == EVERYONE) | (rows["space"] == "own")]
    cells = {
        "System": column("system"),
        "Probes": column("group"),
        "Identified": _bounded("rate", percent),
        "Mean rank": blocks.ranged("mean_rank", "{:.1f}".format),
    }
    return table("identification", caption, rows, cells)


def _controls(result: "Experiment") -> list[Table]:
    effects, rates = result.effects, result.identification
    on_effects = (
        "Paired differences in identification, in percentage points. The first three rows are "
        "steps from the blended space with a pooled gallery to the paper's system, and add up to "
        "the fourth. The last three use the true group."
    )
    names = {"Effect": effects["effect"].map(EFFECT_NAMES)}
    by_effect = _crosstab(effects, names, effects["group"], _bounded("difference", points))
    on_rates = (
        f"Every condition on the same probes: those identified at rank {result.design.rank} or "
        "better. Routing, true or predicted, gives a probe its own space and its own gallery. "
        "Other is the mean over the remaining spaces. A misrouted probe fails in its own gallery, "
        "which then lacks its subject, but can still be found in the pooled one."
    )
    conditions = {name.title(): rates[name] for name in Condition._fields}
    by_condition = _crosstab(rates, conditions, rates["group"], _bounded("rate", percent))
    return [
        Table("effects", on_effects, effects, by_effect),
        Table("controls", on_rates, rates, by_condition),
    ]


def _cmc(result: "Experiment") -> Plot:
    caption = (
        "Cumulative match characteristic. The first curve uses the predicted group, and so ends "
        "at the router's accuracy; the others use the true group. All but the last search one "
        "group's gallery. The vertical line is the rank that counts as success."
    )
    panels = len(result.groups) + 1  # the last is for all groups
    columns = 3 if panels % 3 == 0 else 2
    rows = math.ceil(panels / columns)
    draw = partial(_draw_cmc, result.cmc, result.design.rank, columns)
    return Plot("cmc", caption, draw, (rows, columns), height=1 + 2.4 * rows, share_y=True)


def cmc_in_place_of(ax: Axes, result: "Experiment") -> Figure:
    """Draw the CMC in a user's figure, over a strip for its legend, which no panel has room for."""
    figure, plot = cast(Figure, ax.get_figure()), _cmc(result)
    place = cast(SubplotSpec, ax.get_subplotspec()).subgridspec(2, 1, height_ratios=[5, 1])
    ax.remove()
    theirs = len(figure.axes)
    plot.figure(figure.add_subplot(place[0]))
    first = figure.axes[theirs]
    cast(Legend, first.get_legend()).remove()
    strip = figure.add_subplot(place[1])
    strip.set_axis_off()
    strip.legend(
        *first.get_legend_handles_labels(),
        loc="upper center",
        ncols=2,
        fontsize="small",
        frameon=False,
        columnspacing=1,
        borderaxespad=1,  # clear of the panels' labels in a figure with no layout engine
    )
    return figure


def _by_lapse(effects: pd.DataFrame) -> list[Plot | Table]:
    if effects.empty:
        return []
    rows = effects[effects["effect"].isin(PARTS)]
    caption = "The parts of the difference by years since enrollment, over all groups, "
    bins = {"Years": rows.apply(blocks.lapses, axis=1), "Subjects": rows["subjects"]}
    shown = _crosstab(rows, bins, rows["effect"].map(PARTS), _bounded("difference", points))
    draw, shape = partial(_draw_by_lapse, rows), (1, len(PARTS))
    return [
        Plot("by_lapse", caption + "with 95% intervals.", draw, shape, height=2.8, share_y=True),
        Table("effects_by_lapse", caption + "in percentage points.", rows, shown),
    ]


def eigenface_pictures(spaces: list[Subspace], design: OrbDesign) -> np.ndarray:
    """Each space's mean face and first eigenfaces, as uint8 (spaces, pictures, height, width)."""
    picture = partial(design.pixels.picture, height=design.crop.height, width=design.crop.width)
    rows = [[space.mean, *space.axes[:EIGENFACES]] for space in spaces]
    return np.array([[picture(vector) for vector in row] for row in rows])


def _spaces(result: "Experiment") -> Text | Photos:
    if result.eigenfaces is None:
        return Text(
            "This run holds no mean faces or eigenfaces. Those of real people are kept and shown "
            "only with report.faces=true."
        )
    names = [*result.groups["group"], "Blended"]
    rows = [
        [(mean, name), *((axis, str(number)) for number, axis in enumerate(axes, 1))]
        for name, (mean, *axes) in zip(names, result.eigenfaces, strict=True)
    ]
    return Photos("Each space's mean face and first eigenfaces, in the first draw.", rows)


def _data(result: "Experiment") -> list[Table]:
    sizes = {"Images": column("images", count), "Subjects": column("subjects", count)}
    by_group = {"Group": column("group")} | sizes
    by_group["With a second image"] = column("testable", count)
    by_group["Tested in some draw"] = column("tested", count)
    removed = result.selection[result.selection["images"] > 0]
    return [
        *table("groups", "The subjects that the draws chose from.", result.groups, by_group),
        *table("selection", "What was left out.", removed, {"Reason": column("rule")} | sizes),
    ]


def _methods(result: "Experiment") -> list[str]:
    design, router = result.design, result.design.router
    if result.faces.cropped:
        placed = "taken whole"
    elif design.crop.align != "eyes":
        placed = f"cropped with align={design.crop.align}"
    elif result.faces.eyes == "manifest":
        placed = "aligned on the manifest's eyes, or on MTCNN's where it has none"
    else:
        placed = "aligned on the eyes that MTCNN found"
    masked = " masked with an oval," if design.pixels.oval else ""
    contrasts = {"stretch": "contrast-stretched", "equalize": "histogram-equalized"}
    contrast = contrasts.get(design.pixels.contrast, "left at its own contrast")
    return [
        f"Each face was {placed}, scaled to {design.crop.width} x {design.crop.height} pixels,"
        f"{masked} made gray and {contrast}. Group labels came from the data. "
        f"Of {design.test_subjects} test subjects a group, each one's earliest image was enrolled. "
        "A search ranks the enrolled images by Euclidean distance, and succeeds at rank "
        f"{design.rank} or better.",
        "The paper does not state the following, so they are this experiment's choices. "
        f"Identification, like routing, was repeated in {plural(design.draws, 'seeded draw')}. "
        "With no dates, a subject's first image by path was enrolled. The probe was one of their "
        "others, at random, and a tie counted against it. "
        f"Every space has {plural(design.components, 'component')}. A group's space was "
        f"trained on one image each of {design.training_subjects} of its subjects, none of them "
        f"tested in that draw, and the blended space on {design.training_subjects} of those "
        "images, taken evenly from the groups. The random space is a random orthonormal basis.",
        f"The router's PCA space was fitted to {router.exemplars} training images a group. Their "
        "covariance is singular, so the Mahalanobis distance uses its "
        f"{plural(router.components, 'leading component')}. Probes went to the group with most of "
        f"their {plural(router.neighbors, 'nearest exemplar')}; of tied groups, the nearest one's.",
        f"{_intervals(result)} Differences are paired on the same probes. No interval is adjusted "
        "for the number of comparisons.",
    ]


def _intervals(result: "Experiment") -> str:
    if result.interval_draws is None:
        return (
            "This run's intervals are from release 0.1.0. They allow for who was searched for, but "
            "not for who trained the spaces or filled the galleries, so they can be too narrow, "
            "above all the router's. Run the experiment again for intervals that allow for all."
        )
    return (
        "Each 95% interval is for what a draw would give on average with new subjects from the "
        "same groups. It allows for the luck of the draws, and for each subject's influence as a "
        "probe, as a rival in the gallery and as a trainer, which was measured over "
        f"{count(result.interval_draws)} draws."
    )


def _bounded(name: str, write: Format) -> Cell:
    """A value with its interval, from the columns NAME, `low` and `high`."""
    return lambda row: interval(row[name], row["low"], row["high"], write)


def _crosstab(
    rows: pd.DataFrame, down: dict[str, pd.Series], across: pd.Series, cell: Cell
) -> pd.DataFrame:
    """A long table with a column for each value of `across`, in order of appearance."""
    cells = pd.DataFrame(down | {"across": across, "cell": rows.apply(cell, axis=1)})
    wide = cells.set_index([*down, "across"])["cell"].unstack(sort=False)
    return wide.reset_index(allow_duplicates=True)


def _draw_attribution(effects: pd.DataFrame, panels: list[Axes]) -> None:
    [panel] = panels
    groups = effects.groupby("group", sort=False)
    looks, positions = style.series_styles(groups.ngroups), np.arange(len(PARTS))
    for place, ((group, rows), look) in enumerate(zip(groups, looks, strict=True)):
        shift = 0.6 * ((place + 0.5) / groups.ngroups - 0.5)  # the groups share 0.6 of a slot
        color, marker = (style.INK, "s") if group == EVERYONE else (look["color"], "o")
        parts = rows.set_index("effect").loc[list(PARTS)]
        _draw_differences(panel, positions + shift, parts, label=group, color=color, marker=marker)
    panel.set_xticks(positions, [textwrap.fill(name, 16) for name in PARTS.values()])
    panel.set_ylabel("Percentage points")
    panel.grid(axis="x", visible=False)


def _draw_by_lapse(effects: pd.DataFrame, panels: list[Axes]) -> None:
    for panel, (name, title) in zip(panels, PARTS.items(), strict=True):
        rows = effects[effects["effect"] == name]
        _draw_differences(panel, rows["lapse_mean"], rows, color=style.BLUE)
        panel.set(title=title, xlabel="Lapse in years", xlim=(0, None))
    panels[0].set_ylabel("Percentage points")


def _draw_differences(panel: Axes, x: object, rows: pd.DataFrame, **look: object) -> None:
    scaled = 100 * rows[["difference", "low", "high"]].set_axis(["y", "y_low", "y_high"], axis=1)
    panel.axhline(0, color=style.GRAY, linewidth=0.8)
    style.with_intervals(panel, x, scaled, "y", **look)


def _draw_cmc(curves: pd.DataFrame, rank: int, columns: int, panels: list[Axes]) -> None:
    groups, looks = curves.groupby("group", sort=False), style.series_styles(len(CURVES))
    for panel, (group, rows) in zip(panels, groups, strict=False):
        by_condition = rows.groupby(list(Condition._fields))
        for (condition, name), look in zip(CURVES.items(), looks, strict=True):
            curve = by_condition.get_group(tuple(condition))
            panel.plot(curve["rank"], curve["rate"], label=name, **look)
        panel.axvline(rank, color=style.GRAY, linewidth=0.8)
        panel.set(title=group, xlabel="Rank", xlim=(1, rows["rank"].max()), ylim=(0, 1.02))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        style.as_percent(panel.yaxis)
    for panel in panels[::columns]:
        panel.set_ylabel("Probes identified")
    for above_another in panels[: groups.ngroups - columns]:
        above_another.set_xlabel("")
        above_another.tick_params(labelbottom=False)
    for unused in panels[groups.ngroups :]:
        unused.remove()
