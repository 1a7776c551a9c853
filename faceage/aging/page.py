"""The report of an aging study: a function for each section, which yields its blocks."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from faceage import __version__
from faceage.aging import answer, figures
from faceage.aging.fits import HORIZON_YEARS, own_trends
from faceage.aging.models import PARTS, Crossing, Model
from faceage.datasets.dataset import GROUPS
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
    count,
    digits,
    interval,
    percent,
    plural,
    statistic,
    target,
    two_digits,
    years,
)
from faceage.stats.bootstrap import Estimate

if TYPE_CHECKING:
    from faceage.aging.result import Study

MARKS = (
    f"† is extrapolated beyond the lapses observed, and never means not within {HORIZON_YEARS} "
    "years."
)
LOWEST_LISTED = 50
PAIRS_SHOWN, SUBJECTS_SHOWN, IMAGES_SHOWN = 8, 4, 8


def page(study: "Study") -> Page:
    """The whole report. A section with no blocks is left out."""
    sections = {
        "": _opening,
        "Errors over time": _over_time,
        "Scores and thresholds": _thresholds,
        "Models": _models,
        "Groups": _groups,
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
    yield from _band(study, "B_T", "Genuine scores over time, and model B_T.")
    yield from study.cautions


def _band(study: "Study", name: str, title: str) -> Iterator[Block]:
    if name not in study.models:
        return
    caption = (
        f"{title} Each subject has a straight trend of their own, and the bands hold 95% and 99% "
        "of these."
    )
    if figures.marked_crossing(study, name):
        caption += " A diamond marks where the wider band meets the first threshold."
    if study.fmr:
        caption += (
            " Single photographs scatter around their subject's trend, so more attempts fail than "
            "the band suggests."
        )
    yield Plot(f"band_{name}", caption, partial(figures.band, study, name), height=4.2)


def _over_time(study: "Study") -> Iterator[Block]:
    if study.fnmr_by_lapse.empty:
        return
    caption = (
        "The share of genuine attempts rejected (FNMR), as observed and as modeled, with 95% "
        "intervals. The re-enrollment period ends where the model's curve passes the dashed line."
    )
    yield Plot("fnmr_by_lapse", caption, partial(figures.fnmr, study), height=3.7)
    if study.models:
        yield _years_table(study.models)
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
    rows = study.fnmr_by_lapse.sort_values("fmr", ascending=False, kind="stable")
    yield from table("fnmr_by_lapse", caption, rows, cells)


def _years_table(models: dict[str, Model]) -> Table:
    values = pd.DataFrame(
        {"model": name, "figure": figure, **entry}
        for name, model in models.items()
        for figure in ("reenrollment", "tolerated")
        for entry in model.record()[figure]
    )
    shown = []
    for name, model in models.items():
        for fmr in (p.fmr for p in model.reenrollment if p.status != Crossing.NO_THRESHOLD):
            period, *bands = model.periods_at(fmr)
            heads = {f"FNMR under {target(period.share)}": period}
            heads |= {f"{band.share:.0%} band above threshold": band for band in bands}
            texts = {head: years_text(p.years, p.status) for head, p in heads.items()}
            shown.append({"Model": name, "FMR": target(fmr), **texts})
    caption = (
        "Years from enrollment, with 95% intervals. The first figure is the re-enrollment "
        "period, and the other two are Deb et al.'s tolerated years. Models other than B_T hold "
        "their covariates at the mean, so they describe a typical subject and not everyone. 0 is "
        f"from the start, {MARKS}"
    )
    return Table("years", caption, values, pd.DataFrame(shown))


def years_text(period: Estimate, status: object) -> str:
    """A number of years with its interval, and a dagger if it is extrapolated."""
    text = interval(*period, lambda value: "never" if value == np.inf else years(value))
    number, gap, ends = text.partition(" (")
    return f"{number}†{gap}{ends}" if status == Crossing.BEYOND else text


def years_cell(name: str) -> Cell:
    """The cell for the columns that `Period.named` made."""
    return lambda row: years_text(Estimate.from_row(row, name), row.get(f"{name}_status"))


def _thresholds(study: "Study") -> Iterator[Block]:
    caption, impostors = "The distribution of scores.", study.inputs.impostors
    if study.fmr:
        caption += " A comparison is accepted at or to the right of a threshold."
    yield Plot("distributions", caption, partial(figures.distributions, study), height=3.3)
    cells = {
        "Target FMR": lambda row: target(row["fmr"]) + (", rough" if row["rough"] else ""),
        "Threshold": ranged("threshold", partial(digits, significant=4)),
        "Achieved FMR": column("achieved_fmr", percent),
        "FNMR": ranged("fnmr", percent),
    }
    source = f"from all {impostors.pairs:,} impostor pairs" if impostors else "as given"
    caption = f"Thresholds {source}, with 95% intervals."
    yield from table("operating_points", caption, study.operating_points, cells)
    if impostors:
        caption = (
            "The DET curve: how false non-matches trade against false matches as the threshold "
            f"moves. Lower is better. The two rates are equal at {percent(study.eer)}."
        )
        yield Plot("det", caption, partial(figures.det, study), height=3.7)


def _models(study: "Study") -> Iterator[Block]:
    if study.models:
        formulas = "; ".join(f"{name} is {model.formula}" for name, model in study.models.items())
        about = (
            f"{formulas}. To compare models, read the AIC minus B_T's: below zero is a better fit "
            "than B_T's to the same scores."
        )
        if any(model.genuine < len(study.genuine) for model in study.models.values()):
            about += " A model that lacks some scores has no AIC, BIC or deviance to compare."
        yield parameter_table(study.models, "parameters", about, scores=len(study.genuine))
    if "lapse_years" in study.genuine:
        for name, reason in study.skipped_models.items():
            yield Text(f"Model {name} was not fitted: {reason}.")
    decay = pd.DataFrame(
        {"model": name, **model.slope.named("slope"), **model.years_per_sd.named("years_per_sd")}
        for name, model in study.models.items()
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
    yield from table("decay", caption, decay, cells)
    if study.diagnostics:
        caption = (
            "Normal probability plots for model B_T. Points on the line agree with the model. "
            "Points under it at the left mean that very low scores are more common than the "
            "model allows."
        )
        yield Plot("normality", caption, partial(figures.normality, study), (1, 3), height=2.7)


def parameter_table(
    models: dict[str, Model], name: str, about: str, scores: int | None = None
) -> Table:
    """Deb et al.'s Table 3, with a column for each model.

    Given the number of `scores`, a model that was fitted to fewer shows no likelihood.
    """
    values = pd.concat(
        {label: model.parameters for label, model in models.items()}, names=["model"]
    )
    values = values.reset_index("model")
    values = pd.concat([values[values["part"] == part] for part in PARTS], ignore_index=True)
    shown: dict[str, dict[str, str]] = {}
    for row in values.itertuples():
        text = interval(row.estimate, row.bootstrap_low, row.bootstrap_high, two_digits)
        if row.part == "variance" and not row.term.startswith("covariance"):
            shown.setdefault(f"variance: {row.term}", {})[row.model] = text
        elif row.bootstrap_low <= 0 <= row.bootstrap_high:
            shown.setdefault(row.term, {})[row.model] = text.replace(" (", "° (")
        else:
            shown.setdefault(row.term, {})[row.model] = text
    for label, model in models.items():
        likelihoods = {"AIC": model.aic, "BIC": model.bic, "Deviance": model.deviance}
        if scores not in (None, model.genuine):
            likelihoods = dict.fromkeys(likelihoods, np.nan)
        counts = likelihoods | {"AIC minus B_T's": model.aic_minus_B_T, "Scores": model.genuine}
        texts = {head: count(value) for head, value in counts.items()}
        texts["On a boundary"] = "yes" if model.singular else "no"
        texts["Failed replicates"] = count(model.failed_replicates)
        for head, text in texts.items():
            shown.setdefault(head, {})[label] = text
    caption = (
        "Maximum-likelihood estimates in standard deviations of the genuine scores, with 95% "
        f"bootstrap intervals. ° marks an effect whose interval holds zero. {about}"
    )
    rows = pd.DataFrame({"Term": head, **texts} for head, texts in shown.items())
    return Table(name, caption, values, rows.fillna(""))


def _groups(study: "Study") -> Iterator[Block]:
    genuine, min_group = study.genuine, study.inputs.settings.min_group
    attributes = genuine.columns.intersection(GROUPS)
    if any(genuine.groupby(name)["subject"].nunique().min() < min_group for name in attributes):
        yield Text(
            f"Groups of fewer than {min_group} subjects have no figures of their own, since those "
            "could point to their members. They count in all the other figures."
        )
    fit = study.inputs.fit("C_GR") if "C_GR" in study.models else None
    if fit and len(shown := fit.design.cells(min_group)):
        caption = (
            "Model C_GR's mean trend for each group. A lower line scores lower, and a steeper "
            "one decays faster."
        )
        yield Plot("group_trends", caption, partial(figures.group_trends, fit, shown), height=3.7)
    cells = {
        "Group": lambda row: f"{row['attribute']}: {row['group']}",
        "Subjects": column("subjects", count),
        "Shared FMR": column("fmr", target),
        "Group's FMR": ranged("group_fmr", percent),
        "FNMR": ranged("fnmr", percent),
        "Re-enrollment years": years_cell("reenrollment"),
        "Tolerated years, 99%": years_cell("tolerated"),
    }
    caption = (
        "Each group at the threshold that all share, with 95% intervals. A group's FMR is over "
        f"pairs of its own members, and its years come from B_T fitted to it alone. {MARKS}"
    )
    yield from table("groups", caption, study.groups, cells)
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
    yield from table("disparities", caption, study.disparities, cells)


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
    yield from _band(study, "Q_T", "Model Q_T, for photographs of mean quality.")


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
        strips = [genuine[genuine["subject"] == subject] for subject in below[:SUBJECTS_SHOWN]]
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
            f"These failed, and are left out of every score above: {causes}. The table counts "
            "only those that the protocol would have selected."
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
    if inputs.impostors and study.fmr:
        rates = " and ".join(target(point.fmr) for point in inputs.usable_points)
        sentences.append(
            f"For a false match rate of {rates}, the threshold was the lowest of all "
            f"{inputs.impostors.pairs:,} impostor scores that accepted no more than that share."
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
    if study.reenrollment:
        sentences.append(
            "The re-enrollment period is the lapse at which B_T's false non-match rate, with both "
            f"between-subject and residual variance, reaches {target(study.reenrollment.share)}."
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
