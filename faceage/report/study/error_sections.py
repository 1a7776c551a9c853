"""The report's sections on error rates: over time, overall, by group, and in identification."""

from functools import partial

import numpy as np
import pandas as pd

from faceage.analysis.study import Study
from faceage.data.dataset import GROUPS
from faceage.report.layout import Cell, column, lapses, ranged, table
from faceage.report.numbers import UNKNOWN, count, digits, interval, percent, target
from faceage.report.page import Block, Plot, Section, Text
from faceage.report.study import score_plots, time_plots
from faceage.report.study.model_sections import MARKS, tolerated_table, years_text


def over_time(study: Study) -> Section:
    blocks: list[Block] = []
    if len(study.by_lapse):
        caption = (
            "The share of genuine attempts rejected (FNMR), as observed and as modeled, with 95% "
            "intervals. The re-enrollment period ends where the model's curve passes the dashed "
            "line."
        )
        blocks.append(Plot("fnmr_by_lapse", caption, partial(time_plots.fnmr, study)))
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
    rows = (
        study.by_lapse.sort_values("fmr", ascending=False, kind="stable")
        if len(study.by_lapse)
        else study.by_lapse
    )
    return Section(
        "Errors over time",
        [*blocks, *tolerated_table(study), *table("fnmr_by_lapse", caption, rows, cells)],
    )


def verification(study: Study) -> Section:
    caption = (
        "The distribution of scores. A comparison is accepted at or to the right of a threshold."
    )
    blocks: list[Block] = [
        Plot(
            "distributions",
            caption if study.usable_points else "The distribution of scores.",
            partial(score_plots.distributions, study),
        )
    ]
    cells = {
        "Target FMR": lambda row: target(row["fmr"]) + ", rough" * row["rough"],
        "Threshold": ranged("threshold", partial(digits, significant=4)),
        "Achieved FMR": column("achieved_fmr", percent),
        "FNMR": ranged("fnmr", percent),
    }
    source = f"from all {study.impostors.pairs:,} impostor pairs" if study.impostors else "as given"
    blocks += table(
        "operating_points",
        f"Thresholds {source}, with 95% intervals.",
        study.operating_points,
        cells,
    )
    if study.tradeoff:
        caption = (
            "The DET curve: how false non-matches trade against false matches as the threshold "
            f"moves. Lower is better. The two rates are equal at {percent(study.tradeoff.eer)}."
        )
        blocks.append(Plot("det", caption, partial(score_plots.det, study)))
    return Section("Scores and thresholds", blocks)


def groups(study: Study) -> Section:
    blocks: list[Block] = []
    genuine, min_group = study.genuine, study.settings.min_group
    attributes = genuine.columns.intersection(GROUPS)
    if any(genuine.groupby(name)["subject"].nunique().min() < min_group for name in attributes):
        blocks.append(
            Text(
                f"Groups of fewer than {min_group} subjects have no figures of their own, since "
                "those could point to their members. They count in all the other figures."
            )
        )
    model = study.models.get("C_GR")
    if model and len(shown := model.design.cells(min_group)):
        caption = (
            "Model C_GR's mean trend for each group. A lower line scores lower, and a steeper "
            "one decays faster."
        )
        blocks.append(Plot("group_trends", caption, partial(time_plots.group_trends, model, shown)))
    cells = {
        "Group": lambda row: f"{row['attribute']}: {row['group']}",
        "Subjects": column("subjects", count),
        "Shared FMR": column("fmr", target),
        "Group's FMR": ranged("group_fmr", percent),
        "FNMR": ranged("fnmr", percent),
        "Re-enrollment years": _years("reenrollment"),
        "Tolerated years, 99%": _years("tolerated"),
    }
    caption = (
        "Each group at the threshold that all share, with 95% intervals. A group's FMR is over "
        f"pairs of its own members, and its years come from B_T fitted to it alone. {MARKS}"
    )
    blocks += table("groups", caption, study.groups, cells)
    cells = {
        "Attribute": column("attribute"),
        "Shared FMR": column("fmr", target),
        "Rate": column("rate"),
        "Highest / geometric mean": column("max_over_geomean", digits),
        "Gini": column("gini", "{:.2f}".format),
    }
    caption = (
        "NIST's two summaries of how unequal the groups' rates are. Equal rates give 1 and 0. "
        "They ignore sampling error, so read them with the intervals above."
    )
    return Section("Groups", blocks + table("disparities", caption, study.disparities, cells))


def identification(study: Study) -> Section:
    if not (found := study.identification):
        return Section("Identification", [])
    overall, fpir = pd.Series(found.overall), target(found.fpir)
    text = (
        f"Searched against the {found.gallery:,} enrollment images, "
        f"{ranged('rank_1', percent)(overall)} of probes find their mate first. "
    )
    if np.isnan(found.threshold):
        text += (
            "There are too few probes to set a threshold for a false positive identification "
            f"rate of {fpir}."
        )
    else:
        fnir = interval(overall["fnir"], overall["fnir_low"], overall["fnir_high"], percent)
        text += (
            f"At the threshold where {fpir} of searches with no mate in the gallery return "
            f"someone (FPIR), {fnir} of searches with one miss it (FNIR). Both figures worsen as "
            "a gallery grows."
        )
    caption = "The cumulative match characteristic" + ", and identification by lapse" * bool(
        len(found.by_lapse)
    )
    cells = {
        "Lapse in years": lapses,
        "Subjects": column("subjects", count),
        "Searches": column("trials", count),
        "Rank 1": ranged("rank_1", percent),
        f"FNIR at FPIR {fpir}": ranged("fnir", percent),
    }
    blocks: list[Block] = [
        Text(text),
        Plot(
            "identification",
            f"{caption}, with 95% intervals. A higher rank-1 rate and a lower FNIR are better.",
            partial(time_plots.identification, found),
        ),
        *table(
            "identification", "Identification by lapse, with 95% intervals.", found.by_lapse, cells
        ),
    ]
    return Section("Identification", blocks)


def _years(name: str) -> Cell:
    keys = [name + suffix for suffix in ("", "_low", "_high", "_status")]
    return lambda row: years_text(*row[keys]) if pd.notna(row[name]) else UNKNOWN
