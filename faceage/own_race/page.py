"""The page of the own-race-bias experiment."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from faceage.aging.page import SYNTHETIC
from faceage.extraction.extractor import Faces
from faceage.matchers.pca import Subspace
from faceage.own_race.design import OrbDesign
from faceage.own_race.findings import BLENDED, CURVES, EVERYONE, OWN, Findings
from faceage.own_race.searches import BASELINE, PAPER, Condition
from faceage.page import style
from faceage.page.blocks import (
    Block,
    Caution,
    Page,
    Photos,
    Plot,
    Section,
    Table,
    Text,
    column,
    lapses,
    ranged,
    table,
    write_csv,
    write_page,
)
from faceage.page.numbers import UNKNOWN, Format, count, interval, plural


@dataclass(frozen=True)
class Context:
    """`sizes` has `images`, `subjects`, `testable` and `tested`, indexed by group."""

    design: OrbDesign
    data: str
    synthetic: bool
    faces: Faces
    sizes: pd.DataFrame
    selection: pd.DataFrame
    failed_images: int
    spaces: list[Subspace]  # each group's and the blended one; empty if no face may be shown

    @property
    def pooled_gallery(self) -> int:
        return len(self.sizes) * self.design.test_subjects


PARTS = {
    "gallery": "Smaller gallery",
    "space": "Group-specific spaces",
    "routing": "Misrouted probes",
    "total": "In all",
}
CURVE_NAMES = [
    "Own space, routed (the paper's)",
    "Own space",
    "Other space",
    "Blended space",
    "Random space",
    "Blended space, pooled gallery",
]


def attribution_figure(effects: pd.DataFrame) -> Figure:
    figure, [panel] = style.canvas(height=3.4)
    groups = effects.groupby("group", sort=False)
    looks = style.series_styles(groups.ngroups)
    for place, ((group, rows), look) in enumerate(zip(groups, looks, strict=True)):
        shift = 0.6 * ((place + 0.5) / groups.ngroups - 0.5)
        color, marker = (style.INK, "s") if group == EVERYONE else (look["color"], "o")
        x = [position + shift for position in range(len(PARTS))]
        parts = rows.set_index("effect").loc[list(PARTS)]
        _differences(panel, x, parts, label=group, color=color, marker=marker)
    panel.set_xticks(range(len(PARTS)), PARTS.values())
    panel.set_ylabel("Percentage points")
    panel.grid(axis="x", visible=False)
    style.legend(figure, [panel], columns=4)
    return figure


def by_lapse(effects: pd.DataFrame) -> Figure:
    figure, panels = style.canvas(len(PARTS), height=2.8, sharey=True)
    for panel, (name, title) in zip(panels, PARTS.items(), strict=True):
        rows = effects[effects["effect"] == name]
        _differences(panel, rows["lapse_mean"], rows, color=style.BLUE)
        panel.set(title=title, xlim=(0, None))
    panels[0].set_ylabel("Percentage points")
    figure.supxlabel(style.LAPSE, fontsize=10)
    return figure


def cmc(curves: pd.DataFrame, rank: int) -> Figure:
    """A panel per group, and one for all."""
    groups = curves.groupby("group", sort=False)
    columns = 3 if groups.ngroups % 3 == 0 else 2
    lines = -(-groups.ngroups // columns)
    figure = Figure(figsize=(7.2, 1 + 2.4 * lines), layout="constrained")
    panels = list(figure.subplots(lines, columns, sharey=True, squeeze=False).flat)
    for panel, (group, rows) in zip(panels, groups, strict=False):
        by_condition = rows.groupby(list(Condition._fields))
        looks = style.series_styles(len(CURVES))
        for condition, name, look in zip(CURVES, CURVE_NAMES, looks, strict=True):
            curve = by_condition.get_group(tuple(condition))
            panel.plot(curve["rank"], curve["rate"], label=name, **look)
        panel.axvline(rank, color=style.GRAY, linewidth=0.8)
        panel.set(title=group, xlabel="Rank", xlim=(1, rows["rank"].max()), ylim=(0, 1.02))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        style.as_percent(panel.yaxis)
    for panel in panels[::columns]:
        panel.set_ylabel("Probes identified")
    for unused in panels[groups.ngroups :]:
        unused.remove()
    style.legend(figure, panels[:1])
    return figure


def _differences(panel: Axes, x: object, rows: pd.DataFrame, **look: object) -> None:
    scaled = 100 * rows[["difference", "low", "high"]].set_axis(["y", "y_low", "y_high"], axis=1)
    panel.axhline(0, color=style.GRAY, linewidth=0.8)
    style.with_intervals(panel, x, scaled, "y", **look)


WHAT = (
    "Own-race bias (ORB, no relation to OpenCV's keypoints) is people's better memory for faces of "
    "their own group. Ricanek et al. model it by routing each probe to a PCA space trained on its "
    "group, and credit those spaces with doubling identification. Routing also shrinks the gallery "
    "that is searched, so this experiment separates the two."
)
CEILING = 0.95


def share(value: float) -> str:
    """One decimal, as in the paper's tables."""
    return UNKNOWN if pd.isna(value) else f"{100 * value:.1f}%"


def points(difference: float) -> str:
    return UNKNOWN if pd.isna(difference) else f"{round(100 * difference, 1) + 0:+.1f}"


def in_points(effect: pd.Series) -> str:
    return interval(effect["difference"], effect["low"], effect["high"], points)


def headline(found: Findings) -> str:
    space = found.effect("space")
    if space["low"] > 0:
        verdict = "improve identification over"
    elif space["high"] < 0:
        verdict = "identify fewer probes than"
    else:
        verdict = "show no clear gain over"
    return (
        f"With the same gallery, group-specific spaces {verdict} a blended space: "
        f"{points(space['difference'])} percentage points (95% interval {points(space['low'])} to "
        f"{points(space['high'])})."
    )


def attribution(found: Findings, context: Context) -> str:
    total, gallery, space, routing = (
        in_points(found.effect(name)) for name in ("total", "gallery", "space", "routing")
    )
    return (
        f"Here, the system that the paper describes found {share(found.rate(PAPER)['rate'])} of "
        f"probes at rank {context.design.rank} or better, and a blended space searching all "
        f"groups found {share(found.rate(BASELINE)['rate'])}. Of that difference of {total} "
        f"points, {gallery} is due to searching {context.design.test_subjects} subjects instead "
        f"of {context.pooled_gallery}, {space} to the group-specific spaces, and {routing} to "
        "misrouted probes."
    )


def cautions(found: Findings, context: Context) -> list[str]:
    notes = []
    if context.design.shuffle_labels:
        notes.append(
            "The group labels were shuffled among subjects. This is a negative control, and its "
            "groups are not those of the data."
        )
    if min(found.rate(OWN)["rate"], found.rate(BLENDED)["rate"]) > CEILING:
        notes.append(
            f"Both spaces find over {CEILING:.0%} of probes, which leaves little room for a "
            "difference. Lower orb.rank, or raise orb.test_subjects."
        )
    if found.by_lapse.empty:
        notes.append("The images have no dates or ages, so these results say nothing about aging.")
    return notes


def methods(context: Context) -> list[str]:
    design, router = context.design, context.design.router
    placed = {
        "detector": "aligned on the eyes that MTCNN found",
        "manifest": "aligned on the manifest's eyes, or on MTCNN's where it has none",
    }[context.faces.eyes]
    if design.crop.align != "eyes":
        placed = f"cropped with align={design.crop.align}"
    contrast = {"stretch": "contrast-stretched", "equalize": "histogram-equalized"}
    steps = [
        "taken whole" if context.faces.cropped else placed,
        f"scaled to {design.crop.width} x {design.crop.height} pixels",
        *["masked with an oval"] * design.pixels.oval,
        "made gray",
        contrast.get(design.pixels.contrast, "left at its own contrast"),
    ]
    return [
        f"Each face was {', '.join(steps[:-1])} and {steps[-1]}. Group labels came from the data. "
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
        "Intervals are 95% and are over subjects, since draws overlap: all of a subject's probes "
        "count as one cluster, and the variation that a draw's probes share is added. Differences "
        "are paired on the same probes. The intervals allow for who was searched for, but not for "
        "which other people were at hand to train the spaces and fill the galleries, so they can "
        "be somewhat too narrow. They are not adjusted for the number of comparisons.",
    ]


EIGENFACES = 5
EFFECT_NAMES = PARTS | {
    "space_pooled": "Own minus blended space, pooled gallery",
    "own_vs_other": "Own minus other space",
    "own_vs_random": "Own minus random space",
}


def paper_tables(found: Findings, context: Context) -> Section:
    design = context.design
    rules = found.router["neighbors"].map(
        lambda k: "Euclidean threshold" if pd.isna(k) else plural(int(k), "neighbor")
    )
    router = _crosstab(
        "router",
        "Probes routed to their own group, by Mahalanobis neighbors and by the Euclidean "
        f"threshold of {design.threshold_sds:g} SD, under which a probe that no group accepts is "
        "wrong. The paper reports 93.3, 94.4 and 95.5% for its CA (Caucasian-American) probes "
        "with 1, 3 and 5 neighbors, and 90.0, 90.0 and 92.2% for its AA (African-American) probes.",
        found.router,
        {"Probes": found.router["group"]},
        rules,
        _cells(found.router, "accuracy", share),
    )
    rows = found.identification.set_index(list(Condition._fields))
    systems = {
        PAPER: "Own space, routed",
        BASELINE: f"Blended, gallery of {context.pooled_gallery}",
        BLENDED: f"Blended, gallery of {design.test_subjects}",
    }
    chosen = pd.concat(
        [rows.loc[[c]].assign(system=name) for c, name in systems.items()]
    ).reset_index()
    identification = table(
        "identification",
        f"Probes identified at rank {design.rank} or better. A misrouted probe is a failure, and "
        "has no rank to enter the mean. The paper reports 53.3% (mean rank 7.1) for AA, 55.6% "
        "(6.2) for CA and 23.2% (10.1) for its blended space, whose gallery it does not state.",
        chosen[(chosen["group"] == EVERYONE) | (chosen["space"] == "own")],
        {
            "System": column("system"),
            "Probes": column("group"),
            "Identified": lambda row: interval(row["rate"], row["low"], row["high"], share),
            "Mean rank": ranged("mean_rank", "{:.1f}".format),
        },
    )
    return Section("The paper's tables", [router, *identification])


def controls(found: Findings, context: Context) -> Section:
    effects, crossed = found.effects, found.identification
    blocks: list[Block] = [
        _crosstab(
            "effects",
            "Paired differences in identification, in percentage points. The first three rows "
            "are steps from the blended space with a pooled gallery to the paper's system, and "
            "add up to the fourth. The last three use the true group.",
            effects,
            {"Effect": effects["effect"].map(EFFECT_NAMES)},
            effects["group"],
            _cells(effects, "difference", points),
        ),
        _crosstab(
            "controls",
            f"Every condition on the same probes: those identified at rank {context.design.rank} "
            "or better. Routing, true or predicted, gives a probe its own space and its own "
            "gallery. Other is the mean over the remaining spaces. A misrouted probe fails in its "
            "own gallery, which then lacks its subject, but can still be found in the pooled one.",
            crossed,
            {name.title(): crossed[name] for name in Condition._fields},
            crossed["group"],
            _cells(crossed, "rate", share),
        ),
        Plot(
            "cmc",
            "Cumulative match characteristic. The first curve uses the predicted group, and so "
            "ends at the router's accuracy; the others use the true group. All but the last "
            "search one group's gallery. The vertical line is the rank that counts as success.",
            partial(cmc, found.cmc, context.design.rank),
        ),
    ]
    return Section("Controls", blocks)


def over_time(found: Findings) -> Section:
    if found.by_lapse.empty:
        return Section("By lapse", [])
    rows = found.by_lapse[found.by_lapse["effect"].isin(PARTS)]
    caption = "The parts of the difference by years since enrollment, over all groups"
    values = _crosstab(
        "effects_by_lapse",
        f"{caption}, in percentage points.",
        rows,
        {"Years": rows.apply(lapses, axis=1), "Subjects": rows["subjects"]},
        rows["effect"].map(PARTS),
        _cells(rows, "difference", points),
    )
    plot = Plot("by_lapse", f"{caption}, with 95% intervals.", partial(by_lapse, rows))
    return Section("By lapse", [plot, values])


def spaces(context: Context) -> Section:
    if not context.spaces:
        hidden = "Mean faces and eigenfaces of real people are shown only with report.faces=true."
        return Section("The spaces", [Text(hidden)])
    crop, pixels = context.design.crop, context.design.pixels
    draw = partial(pixels.picture, height=crop.height, width=crop.width)
    rows = [
        [(draw(space.mean), name)]
        + [(draw(axis), str(number)) for number, axis in enumerate(space.axes[:EIGENFACES], 1)]
        for name, space in zip([*context.sizes.index, "Blended"], context.spaces, strict=True)
    ]
    caption = "Each space's mean face and first eigenfaces, in the first draw."
    return Section("The spaces", [Photos(caption, rows)])


def data_section(context: Context) -> Section:
    heads = {"images": "Images", "subjects": "Subjects"}
    more = {"testable": "With a second image", "tested": "Tested in some draw"}
    groups = table(
        "groups",
        "The subjects that the draws chose from.",
        context.sizes.reset_index(),
        {"Group": column("group")} | {head: column(k, count) for k, head in (heads | more).items()},
    )
    removed = table(
        "selection",
        "What was left out.",
        context.selection[context.selection["images"] > 0],
        {"Reason": column("rule")} | {head: column(k, count) for k, head in heads.items()},
    )
    return Section("Data", [*groups, *removed])


def _cells(rows: pd.DataFrame, name: str, write: Format) -> list[str]:
    return [
        interval(value, low, high, write)
        for value, low, high in rows[[name, "low", "high"]].to_numpy()
    ]


def _crosstab(
    name: str,
    caption: str,
    values: pd.DataFrame,
    down: dict[str, pd.Series],
    across: pd.Series,
    cells: list[str],
) -> Table:
    """Long `values`, shown with a column for each of `across`, in order of appearance."""
    lines: dict[tuple, dict[str, str]] = {}
    for key, head, cell in zip(zip(*down.values(), strict=True), across, cells, strict=True):
        lines.setdefault(key, dict(zip(down, key, strict=True)))[head] = cell
    return Table(name, caption, values, pd.DataFrame(lines.values()))


def write_experiment(found: Findings, context: Context, folder: Path) -> list[str]:
    """Write all but `results.json`, and return the answer and its cautions for the terminal."""
    answer, lead = headline(found), attribution(found, context)
    doubts, banner = cautions(found, context), SYNTHETIC * context.synthetic
    caption = (
        "What separates the paper's system from a blended space searching all groups. The first "
        "three parts add up to the last. Bars are paired 95% intervals over subjects."
    )
    opening: list[Block] = [
        Text(lead),
        Plot("attribution", caption, partial(attribution_figure, found.effects)),
        *(Caution("own_race", text) for text in doubts),
        Text(WHAT),
    ]
    parts = [
        Section("", opening),
        paper_tables(found, context),
        controls(found, context),
        over_time(found),
        spaces(context),
        data_section(context),
        Section("Methods", [Text(text) for text in methods(context)]),
    ]
    write_page(Page(f"Own-race-bias experiment on {context.data}", answer, parts, banner), folder)
    write_csv(found.cmc, folder / "tables" / "cmc.csv")
    notes = "\n".join(f"Note: {caution}" for caution in doubts)
    return [text for text in (banner, answer, lead, notes) if text]


def results(found: Findings, context: Context) -> dict[str, Any]:
    """The content of `results.json`. Rows for all groups together are kept apart in `overall`."""
    tables = {name: getattr(found, name) for name in ("router", "identification", "effects")}
    return {
        "headline": headline(found),
        "attribution": attribution(found, context),
        "cautions": cautions(found, context),
        "data": context.data,
        "synthetic": context.synthetic,
        "counts": {
            **context.sizes[["images", "subjects", "tested"]].sum().to_dict(),
            "failed_images": context.failed_images,
            "draws": context.design.draws,
            "probes": context.design.draws * context.pooled_gallery,
        },
        "groups": context.sizes.reset_index(),
        "selection": context.selection,
        **{name: rows[rows["group"] != EVERYONE] for name, rows in tables.items()},
        "overall": {
            name: rows[rows["group"] == EVERYONE].drop(columns="group")
            for name, rows in tables.items()
        },
        "effects_by_lapse": found.by_lapse,
    }
