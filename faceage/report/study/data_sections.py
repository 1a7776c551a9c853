"""The report's sections on the data: who was studied, what failed, and the hardest cases."""

from functools import partial

import pandas as pd

from faceage.analysis.study import Study
from faceage.data.statistics import score_statistics, statistics
from faceage.report.layout import column, ranged, table
from faceage.report.numbers import count, digits, percent, plural, statistic, years
from faceage.report.page import Block, Photos, Plot, Section, Text
from faceage.report.study import score_plots
from faceage.report.study.context import Context

LOWEST = 50
PAIRS_SHOWN, SUBJECTS_SHOWN, IMAGES_SHOWN = 8, 4, 8


def data(study: Study, context: Context) -> Section:
    if context.images is None:
        facts = score_statistics(study.genuine, study.settings.min_group)
    else:
        facts = statistics(context.images, study.settings.min_group)
    values = pd.DataFrame(facts.items(), columns=["statistic", "value"])
    cells = {"Statistic": column("statistic"), "Value": column("value", statistic)}
    blocks: list[Block] = [*table("data", "The data studied.", values, cells)]
    if "lapse_years" in study.genuine:
        caption = "How many images each subject has, and how long each was followed."
        blocks.append(Plot("cohort", caption, partial(score_plots.cohort, study.genuine)))
    cells = {
        "Rule": column("rule"),
        "Images": column("images", count),
        "Subjects": column("subjects", count),
    }
    caption = (
        "What each rule removed, in the order applied. A subject is counted when their last "
        "image goes."
    )
    blocks += table("selection", caption, context.selection, cells)

    if context.faults is not None and len(context.faults):
        blocks.append(Text("The run folder lists the rows with faults in tables/faults.csv."))
    if context.statuses:
        reasons = ", ".join(f"{status}: {number:,}" for status, number in context.statuses.items())
        blocks.append(
            Text(
                f"These failed, and are left out of every score above: {reasons}. The table "
                "counts only those that the protocol would have selected."
            )
        )
    cells = {
        "Attempts by": lambda row: "all" if row["by"] == "all" else f"{row['by']}: {row['group']}",
        "Attempts": column("attempts", count),
        "Failed": column("failed", count),
        "Rate": ranged("rate", percent),
    }
    caption = (
        "Failures to acquire, among all that would have been studied, with 95% intervals. Lapses "
        "are in years."
    )
    if context.images is not None or context.statuses:  # a score file may not record failures
        blocks += table("failures", caption, study.failures, cells)
    return Section("Data", blocks)


def lowest_pairs(study: Study) -> pd.DataFrame:
    return study.genuine.nsmallest(LOWEST, "score")


def outside_band(study: Study) -> pd.DataFrame:
    """Subjects whose own trend leaves the 95% band within their lapses, the lowest first."""
    if not study.diagnostics:
        return pd.DataFrame(columns=["subject", "side", "intercept", "slope"])
    subjects = study.diagnostics.subjects.query("side != 'inside'")
    level = subjects["subject"].map(study.genuine.groupby("subject")["score"].mean())
    return subjects.loc[level.sort_values(kind="stable").index]


def hard_cases(study: Study, context: Context) -> Section:
    outside = outside_band(study)
    below = outside["subject"][outside["side"] == "below"]
    text = "The run folder lists the lowest-scoring pairs in tables/lowest_pairs.csv"
    if study.diagnostics:
        text += (
            ", and in tables/outside_band.csv the subjects whose own trend leaves the 95% band "
            f"({len(below):,} below it, {len(outside) - len(below):,} above)"
        )
    blocks: list[Block] = [Text(f"{text}. Poor photographs and wrong labels often show there.")]
    if context.mislabeled is not None:
        text = (
            f"Likely mislabeled: {plural(len(context.mislabeled), 'image')}. Such an image matches "
            "none of its subject's others, although those match one another."
        )
        listed = " They stay in the study, and tables/likely_mislabeled.csv lists them."
        blocks.append(Text(text + listed * bool(len(context.mislabeled))))
    if context.photographs:
        pairs = lowest_pairs(study).head(PAIRS_SHOWN)
        caption = (
            "The lowest-scoring pairs: the enrollment, then the probe with its lapse and score."
        )
        blocks.append(_photos(caption, [pairs.iloc[[at]] for at in range(len(pairs))], context))
        genuine = study.genuine
        rows = [
            genuine[genuine["subject"] == s].head(IMAGES_SHOWN - 1) for s in below[:SUBJECTS_SHOWN]
        ]
        if rows:
            blocks.append(_photos("Subjects whose trend lies below the 95% band.", rows, context))
    return Section("Hardest cases", blocks)


def _photos(caption: str, strips: list[pd.DataFrame], context: Context) -> Photos:
    """A row for each table of comparisons that share an enrollment."""
    assert context.photographs
    rows = [
        [(strip["enroll_path"].iloc[0], "enrolled")]
        + [
            (r.probe_path, f"+{years(r.lapse_years)} y: {digits(r.score, 2)}")
            for r in strip.itertuples()
        ]
        for strip in strips
    ]
    crops = iter(context.photographs([path for row in rows for path, _ in row]))
    return Photos(caption, [[(next(crops), label) for _, label in row] for row in rows])
