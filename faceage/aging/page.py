"""The report of an aging study: a function for each section, which yields its blocks."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from faceage import __version__
from faceage.aging import answer, figures, page_models
from faceage.aging.cautions import ABOUT_MODELS
from faceage.aging.fits import own_trends
from faceage.aging.groups import are_main, groups_of, in_reading_order
from faceage.datasets.statistics import score_statistics
from faceage.page.blocks import (
    SYNTHETIC,
    Block,
    Cell,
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
)
from faceage.page.numbers import (
    UNKNOWN,
    count,
    digits,
    interval,
    p_value,
    percent,
    plural,
    points,
    statistic,
    target,
    two_digits,
    years,
)
from faceage.stats.bootstrap import Estimate

if TYPE_CHECKING:
    from faceage.aging.result import Study

LOWEST_LISTED = 50
PAIRS_SHOWN, SUBJECTS_SHOWN, IMAGES_SHOWN = 8, 4, 8


def page(study: "Study") -> Page:
    """The whole report. A section with no blocks is left out."""
    sections = {
        "": _opening,
        "Rejections over time": _over_time,
        "For whom": _groups,
        "Scores and thresholds": _thresholds,
        "Mixed models of the scores": page_models.section,
        "Quality": _quality,
        "Identification": _identification,
        "Hardest cases": _hard_cases,
        "Data": _data,
        "Methods": _methods,
    }
    origin = study.provenance
    return Page(
        f"Aging study of {origin.matcher.name} on {origin.data}",
        study.headline,
        [Section(title, list(blocks(study))) for title, blocks in sections.items()],
        SYNTHETIC if origin.synthetic else "",
    )


def _opening(study: "Study") -> Iterator[Block]:
    if lead := answer.lead(study):
        yield Text(lead)
    if len(study.curves):
        caption = (
            "The share of genuine attempts rejected, failures included: a smooth curve with its "
            "95% band, and the observed shares. The re-enrollment period ends where the curve "
            "passes the dashed line. The curve stops where the data do."
        )
        yield Plot("rejections", caption, partial(figures.rejections, study))
    else:
        yield from page_models.band(study, "B_T", page_models.B_T_TITLE)
    yield from (caution for caution in study.cautions if caution.code not in ABOUT_MODELS)


def _over_time(study: "Study") -> Iterator[Block]:
    if study.periods.empty:
        return
    periods = study.periods[are_main(study.periods)]
    yield _periods_table(study, "reenrollment", periods, {"FMR": column("fmr", target)})
    cells = {
        "Group": answer.group_cell,
        "Lapse in years": lapses,
        "Subjects": column("subjects", count),
        "Attempts": column("trials", count),
        "Rejected": ranged("rejected", percent),
    }
    caption = (
        f"The share rejected as observed, at FMR {target(study.fmr or 0)}. A bin includes its "
        "lower end. The 95% intervals count subjects, not attempts."
    )
    rows = study.rejections_by_lapse[study.rejections_by_lapse["fmr"] == study.fmr]
    yield from table("rejections_by_lapse", caption, rows, cells)


def _periods_table(study: "Study", name: str, rows: pd.DataFrame, also: dict[str, Cell]) -> Table:
    """Each row's period, and its share rejected at each horizon."""
    cells = {"Group": answer.group_cell, **also}
    cells |= answer.period_cells(study.horizons, study.inputs.settings)
    where = "" if "FMR" in also else f" at FMR {target(study.fmr or 0)}"
    caption = (
        f"The re-enrollment period{where}, and the share of genuine attempts rejected, with 95% "
        'intervals. "At least" is what the data show with 97.5% confidence where they do not reach '
        f"the limit. {UNKNOWN} is a lapse that they do not cover."
    )
    return table(name, caption, rows, cells)[0]


def _thresholds(study: "Study") -> Iterator[Block]:
    caption, impostors = "The distribution of scores.", study.inputs.impostors
    if study.fmr:
        caption += " A comparison is accepted at or to the right of a threshold."
    yield Plot("distributions", caption, partial(figures.distributions, study), height=3.3)
    cells = {
        "Target FMR": lambda row: target(row["fmr"]) + (", rough" if row["rough"] else ""),
        "Threshold": ranged("threshold", partial(digits, significant=4)),
        "Achieved FMR": lambda row: interval(*Estimate.from_row(row, "achieved_fmr"), percent),
        "FNMR": ranged("fnmr", percent),
    }
    caption = "Thresholds as given, with 95% intervals."
    if impostors and study.inputs.thresholds:
        caption += f" The achieved FMR is that of {impostors.pairs:,} impostor pairs."
    elif impostors:
        caption = f"Thresholds from all {impostors.pairs:,} impostor pairs, with 95% intervals."
    if study.failures:
        cells["Rejected, failures included"] = ranged("rejected", percent)
    yield from table("operating_points", caption, study.operating_points, cells)
    if impostors:
        caption = (
            "The DET curve: how false non-matches trade against false matches as the threshold "
            f"moves. Lower is better. The two rates are equal at {percent(study.eer)}."
        )
        yield Plot("det", caption, partial(figures.det, study), height=3.7)


def _groups(study: "Study") -> Iterator[Block]:
    attempts, min_group = study.inputs.judged, study.inputs.settings.min_group
    if len(groups_of(attempts, study.inputs.settings, 1)) > len(study.inputs.groups):
        yield Text(
            f"Groups of fewer than {min_group} subjects have no figures of their own, since those "
            "could point to their members. They count in the wider groups that they are part of."
        )
    if study.groups.empty:
        return
    if len(study.periods):
        yield from _periods_by_group(study)
    cells = {
        "Group": lambda row: answer.group_name(row["attribute"], row["group"], row["among"]),
        "Shared FMR": column("fmr", target),
        "Group's FMR": ranged("group_fmr", percent),
        "FNMR": ranged("fnmr", percent),
    }
    caption = (
        "Each group at the threshold that all share, with 95% intervals. A group's FMR is over "
        "pairs of its own members, and its FNMR over all its lapses."
    )
    if "p" in study.groups:  # release 0.1.0 had no test
        cells |= {
            "Rejected minus the rest": ranged("difference", points),
            "p": column("p", p_value),
        }
        caption += (
            " The test compares its share rejected, in percentage points, with that of the other "
            "groups of its kind at the same lapses. No p is corrected for the others."
        )
    by_fmr = study.groups.groupby("fmr", sort=False)
    rows = pd.concat(in_reading_order(rows, "attribute") for _, rows in by_fmr)
    yield from table("groups", caption, rows, cells)
    cells = {
        "Attribute": lambda row: ", ".join(row[["attribute", "among"]].dropna()),
        "Shared FMR": column("fmr", target),
        "Rate": column("rate"),
        "Highest / geometric mean": column("max_over_geomean", digits),
        "Gini": column("gini", "{:.2f}".format),
    }
    caption = (
        "NIST's two summaries of how unequal the groups' rates are. Equal rates give 1 and 0. "
        "They ignore sampling error, so read them with the intervals above."
    )
    yield from table("disparities", caption, study.disparities, cells)


def _periods_by_group(study: "Study") -> Iterator[Block]:
    rows = in_reading_order(study.periods[study.periods["fmr"] == study.fmr])
    bands = rows[rows["by"] == "enroll_age"]
    if len(bands):
        caption = (
            "The share of genuine attempts rejected, by age at enrollment and lapse. Orange is "
            "over the limit, and blank is where a band has no data. A diamond is the band's "
            're-enrollment period with its 95% interval, and an arrow starts at its "at least".'
        )
        draw = partial(figures.age_by_lapse, study, bands)
        yield Plot("age_by_lapse", caption, draw, height=1.5 + 0.42 * len(bands))
    subjects = {"Subjects": column("subjects", count)}
    yield _periods_table(study, "reenrollment_by_group", rows, subjects)


def _quality(study: "Study") -> Iterator[Block]:
    if (correlations := study.quality_correlations).empty:
        return
    caption = (
        "Genuine scores against the quality of each image. A rising cloud means that poor "
        "photographs cost score."
    )
    draw, shape = partial(figures.quality, study), (1, len(correlations))
    yield Plot("quality", caption, draw, shape, height=3.0, share_y=True)
    cells = {
        "Image": lambda row: "Enrollment" if row["image"] == "enroll" else "Probe",
        "Correlation": ranged("correlation", "{:.2f}".format),
    }
    caption = "Pearson's correlation of quality and score, with 95% intervals."
    yield from table("quality", caption, correlations, cells)
    yield from page_models.band(study, "Q_T", "Model Q_T, for photographs of mean quality.")


def _identification(study: "Study") -> Iterator[Block]:
    if not (search := study.identification):
        return
    fpir = target(search.fpir)
    at_threshold = (
        f"At the threshold where {fpir} of searches with no mate in the gallery return someone "
        f"(FPIR), {interval(*search.fnir, percent)} of searches with one miss it (FNIR). Both "
        "figures worsen as a gallery grows."
    )
    if np.isnan(search.threshold):
        at_threshold = (
            "There are too few probes to set a threshold for a false positive identification "
            f"rate of {fpir}."
        )
    yield Text(
        f"Searched against the {search.gallery:,} enrollment images, "
        f"{interval(*search.rank_1, percent)} of probes find their mate first. {at_threshold}"
    )
    second, shape = (
        (", and identification by lapse", (1, 2)) if len(search.by_lapse) else ("", (1, 1))
    )
    caption = (
        f"The cumulative match characteristic{second}, with 95% intervals. A higher rank-1 rate "
        "and a lower FNIR are better."
    )
    yield Plot("identification", caption, partial(figures.identification, search), shape, 3.5)
    cells = {
        "Lapse in years": lapses,
        "Subjects": column("subjects", count),
        "Searches": column("trials", count),
        "Rank 1": ranged("rank_1", percent),
        f"FNIR at FPIR {fpir}": ranged("fnir", percent),
    }
    caption = "Identification by lapse, with 95% intervals."
    yield from table("identification", caption, search.by_lapse, cells)


def lowest_pairs(study: "Study") -> pd.DataFrame:
    """The comparisons with the lowest scores."""
    return study.genuine.nsmallest(LOWEST_LISTED, "score")


def outside_band(study: "Study") -> pd.DataFrame:
    """Subjects whose own trend leaves the 95% band within their lapses, the lowest first."""
    if not study.diagnostics:
        return pd.DataFrame(columns=["subject", "side", "intercept", "slope"])
    subjects = own_trends(study.inputs.fit("B_T"))[0].query("side != 'inside'")
    level = subjects["subject"].map(study.genuine.groupby("subject")["score"].mean())
    return subjects.loc[level.sort_values(kind="stable").index]


def _hard_cases(study: "Study") -> Iterator[Block]:
    outside, origin = outside_band(study), study.provenance
    below = outside["subject"][outside["side"] == "below"]
    text = "The run folder lists the lowest-scoring pairs in tables/lowest_pairs.csv"
    if study.diagnostics:
        text += (
            ", and in tables/outside_band.csv the subjects whose own trend leaves the 95% band "
            f"({len(below):,} below it, {len(outside) - len(below):,} above)"
        )
    yield Text(f"{text}. Poor photographs and wrong labels often show there.")
    if origin.mislabeled is not None:
        text = (
            f"Likely mislabeled: {plural(len(origin.mislabeled), 'image')}. Such an image matches "
            "none of its subject's others, although those match one another."
        )
        if len(origin.mislabeled):
            text += " They stay in the study, and tables/likely_mislabeled.csv lists them."
        yield Text(text)
    if origin.photographs:
        pairs, genuine = lowest_pairs(study).head(PAIRS_SHOWN), study.genuine
        caption = (
            "The lowest-scoring pairs: the enrollment, then the probe with its lapse and score."
        )
        yield _photos(study, caption, [pairs.iloc[[row]] for row in range(len(pairs))])
        first = genuine["enroll_path"] == genuine.groupby("subject")["enroll_path"].transform(
            "first"
        )
        strips = [genuine[first & (genuine["subject"] == name)] for name in below[:SUBJECTS_SHOWN]]
        if strips:
            yield _photos(study, "Subjects whose trend lies below the 95% band.", strips)


def _photos(study: "Study", caption: str, strips: list[pd.DataFrame]) -> Photos:
    """A row of photographs for each table of comparisons that share an enrollment."""
    assert study.provenance.photographs
    rows = [[(strip["enroll_path"].iloc[0], "enrolled")] for strip in strips]
    for row, strip in zip(rows, strips, strict=True):
        for pair in strip.head(IMAGES_SHOWN - 1).itertuples():
            row.append((pair.probe_path, f"+{years(pair.lapse_years)} y: {two_digits(pair.score)}"))
    crops = iter(study.provenance.photographs([path for row in rows for path, _ in row]))
    return Photos(caption, [[(next(crops), label) for _, label in row] for row in rows])


def _data(study: "Study") -> Iterator[Block]:
    origin, facts = study.provenance, study.provenance.statistics
    if facts is None:
        facts = pd.Series(score_statistics(study.genuine))
    members = (facts * facts["Subjects"] / 100).round()
    is_group = facts.index.str.endswith("(% of subjects)")
    facts = facts[~is_group | (members >= study.inputs.settings.min_group)]
    cells = {"Statistic": column("statistic"), "Value": column("value", statistic)}
    values = facts.rename_axis("statistic").reset_index(name="value")
    yield from table("data", "The data studied.", values, cells)
    if "lapse_years" in study.genuine:
        caption = "How many images each subject has, and how long each was followed."
        yield Plot("cohort", caption, partial(figures.cohort, study.genuine), (1, 2), height=2.8)
    cells = {
        "Rule": column("rule"),
        "Images": column("images", count),
        "Subjects": column("subjects", count),
    }
    caption = (
        "What each rule removed, in the order applied. A subject is counted when their last "
        "image goes."
    )
    yield from table("selection", caption, origin.selection, cells)
    if origin.faults is not None and len(origin.faults):
        yield Text("The run folder lists the rows with faults in tables/faults.csv.")
    if origin.failed:
        causes = ", ".join(f"{cause}: {number:,}" for cause, number in origin.failed.items())
        yield Text(
            f"These gave no score: {causes}. The table counts the matcher's failures among all "
            "that the protocol would have selected."
        )
    if origin.images or origin.failed:  # a score file may not record failures
        cells = {
            "Attempts by": lambda row: (
                "all" if row["by"] == "all" else f"{row['by']}: {row['group']}"
            ),
            "Attempts": column("attempts", count),
            "Failed": column("failed", count),
            "Rate": ranged("rate", percent),
        }
        caption = (
            "Failures to acquire, among all that would have been studied, with 95% intervals. "
            "Lapses are in years."
        )
        yield from table("failures", caption, study.failures_to_acquire, cells)


def _methods(study: "Study") -> Iterator[Block]:
    """A paragraph for a paper, made from the run itself."""
    genuine, inputs, origin = study.genuine, study.inputs, study.provenance
    sentences = [
        f"We analyzed {len(genuine):,} genuine scores of {genuine['subject'].nunique():,} subjects "
        f"from {origin.data} with faceage {__version__}, following Deb, Best-Rowden and Jain, "
        '"Face Recognition Performance Under Aging" (CVPR Workshops, 2017).',
        *origin.methods,
    ]
    if inputs.impostors and study.fmr and not inputs.thresholds:
        rates = " and ".join(target(point.fmr) for point in inputs.usable_points)
        sentences.append(
            f"For a false match rate of {rates}, the threshold was the lowest of all "
            f"{inputs.impostors.pairs:,} impostor scores that accepted no more than that share."
        )
    if study.reenrollment:
        sentences.append(
            "An attempt was rejected if it scored below the threshold or gave no score. The share "
            "rejected was modeled by a probit regression on a penalized spline of the lapse, "
            "above a constant floor, and the re-enrollment period is the lapse at which it reaches "
            f"{target(study.reenrollment.share)}. Its 95% intervals are Wilson's, at the effective "
            "number of trials that a sandwich variance over subjects gives"
            + ("." if inputs.thresholds else ", with the variance of the threshold added.")
        )
    if study.models:
        formulas = "; ".join(f"{name}: {model.formula}" for name, model in study.models.items())
        random = "a random intercept and slope for each subject"
        if inputs.settings.quality_random_effects and "Q_T" in study.models:
            random += " (in Q_T also for probe quality and its product with the lapse)"
        sentences.append(
            f"Linear mixed models of the z-scored genuine scores ({formulas}), with {random}, were "
            "fitted by maximum likelihood."
        )
    if study.models and inputs.settings.bootstrap:
        resamples = f"{inputs.settings.bootstrap:,} resamples of the subjects"
        if any(len(point.replicates) for point in inputs.points):
            resamples += ", with the threshold approximated anew in each"
        sentences.append(f"Their intervals are 95% percentile intervals from {resamples}.")
    if study.fmr:
        sentences.append(
            "Observed rates have Wilson intervals adjusted for comparisons that share a subject "
            "(Fogliato, Patil and Perona, 2024)."
        )
    yield Text(" ".join(sentences))
    if origin.images:
        yield Text(origin.matcher.origin())
