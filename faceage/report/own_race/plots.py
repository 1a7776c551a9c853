"""The own-race-bias experiment's figures."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from faceage.own_race.findings import CURVES, EVERYONE
from faceage.own_race.searches import Condition
from faceage.report import style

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


def attribution(effects: pd.DataFrame) -> Figure:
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
