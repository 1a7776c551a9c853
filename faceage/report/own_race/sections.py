"""The own-race-bias page's tables and pictures, section by section."""

from functools import partial

import pandas as pd

from faceage.own_race.findings import BLENDED, EVERYONE, Findings
from faceage.own_race.searches import BASELINE, PAPER, Condition
from faceage.report.layout import column, lapses, ranged, table
from faceage.report.numbers import Format, count, interval, plural
from faceage.report.own_race import plots
from faceage.report.own_race.context import Context
from faceage.report.own_race.words import points, share
from faceage.report.page import Block, Photos, Plot, Section, Table, Text

EIGENFACES = 5
EFFECT_NAMES = plots.PARTS | {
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
            partial(plots.cmc, found.cmc, context.design.rank),
        ),
    ]
    return Section("Controls", blocks)


def over_time(found: Findings) -> Section:
    if found.by_lapse.empty:
        return Section("By lapse", [])
    rows = found.by_lapse[found.by_lapse["effect"].isin(plots.PARTS)]
    caption = "The parts of the difference by years since enrollment, over all groups"
    values = _crosstab(
        "effects_by_lapse",
        f"{caption}, in percentage points.",
        rows,
        {"Years": rows.apply(lapses, axis=1), "Subjects": rows["subjects"]},
        rows["effect"].map(plots.PARTS),
        _cells(rows, "difference", points),
    )
    plot = Plot("by_lapse", f"{caption}, with 95% intervals.", partial(plots.by_lapse, rows))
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


def data(context: Context) -> Section:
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
