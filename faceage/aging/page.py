"""The report of an aging study."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faceage import __version__
from faceage.aging import answer
from faceage.aging import figures as score_plots
from faceage.aging import figures as time_plots
from faceage.aging.archive import save_impostors
from faceage.aging.models import HORIZON_YEARS, Crossing
from faceage.aging.provenance import Context
from faceage.aging.study import Study
from faceage.datasets.dataset import GROUPS
from faceage.datasets.statistics import score_statistics, statistics
from faceage.page.blocks import (
    Block,
    Caution,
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
    write_csv,
    write_page,
)
from faceage.page.numbers import (
    UNKNOWN,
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
from faceage.settings import describe

BAND = "Each subject has a straight trend of their own, and the bands hold 95% and 99% of these."
DIAMOND = " A diamond marks where the wider band meets the first threshold."
SCATTER = (
    " Single photographs scatter around their subject's trend, so more attempts fail than the "
    "band suggests."
)
MARKS = (
    f"† is extrapolated beyond the lapses observed, and never means not within {HORIZON_YEARS} "
    "years."
)


def band_plot(study: Study, name: str, title: str) -> list[Block]:
    if name not in study.models:
        return []
    draw = partial(time_plots.band, study, study.models[name])
    marked = time_plots.marked_crossing(study, study.models[name]) is not None
    notes = DIAMOND * marked + SCATTER * bool(study.usable_points)
    return [Plot(f"band_{name}", f"{title} {BAND}{notes}", draw)]


def years_text(value: float, low: float, high: float, status: object) -> str:
    """A number of years with its interval, marked with how it stands to the data."""
    text = interval(value, low, high, lambda v: "never" if v == np.inf else years(v))
    number, gap, ends = text.partition(" (")
    return number + "†" * (status == Crossing.BEYOND) + gap + ends


def tolerated_table(study: Study) -> list[Block]:
    entries = pd.DataFrame(
        {"model": name, "figure": kind, **entry}
        for name, summary in study.summaries.items()
        for kind in ("reenrollment", "tolerated")
        for entry in summary[kind]
    )
    if not (len(entries) and study.usable_points):
        return []
    shown: dict[tuple, dict[str, str]] = {}
    for entry in entries[entries["status"] != Crossing.NO_THRESHOLD].itertuples():
        row = shown.setdefault(
            (entry.model, entry.fmr), {"Model": entry.model, "FMR": target(entry.fmr)}
        )
        head = f"{entry.coverage:.0%} band above threshold"
        if entry.figure == "reenrollment":
            head = f"FNMR under {target(entry.max_fnmr)}"
        row[head] = years_text(entry.years, entry.low, entry.high, entry.status)
    caption = (
        "Years from enrollment, with 95% intervals. The first figure is the re-enrollment "
        "period, and the other two are Deb et al.'s tolerated years. Models other than B_T hold "
        "their covariates at the mean, so they describe a typical subject and not everyone. 0 is "
        f"from the start, {MARKS}"
    )
    return [Table("years", caption, entries, pd.DataFrame(shown.values()))]


def models(study: Study) -> Section:
    blocks: list[Block] = [
        Text(f"Model {name} was not fitted: {reason}.") for name, reason in study.skipped.items()
    ]
    if not study.models:
        return Section("Models", [] if "lapse_years" not in study.genuine else blocks)
    formulas = "; ".join(f"{name} is {model.formula}" for name, model in study.models.items())
    about = (
        f"{formulas}. To compare models, read the AIC minus B_T's: below zero is a better fit than "
        "B_T's to the same scores."
    )
    if any(summary["genuine"] < len(study.genuine) for summary in study.summaries.values()):
        about += (
            " A model that lacks some scores has no AIC, BIC or deviance to set beside the others'."
        )
    blocks = [
        parameter_table(study.summaries, "parameters", about, scores=len(study.genuine)),
        *blocks,
        *_rates_of_decay(study.summaries),
    ]
    if study.diagnostics:
        caption = (
            "Normal probability plots for model B_T. Points on the line agree with the model. "
            "Points under it at the left mean that very low scores are more common than the "
            "model allows."
        )
        blocks.append(Plot("normality", caption, partial(score_plots.normality, study.diagnostics)))
    return Section("Models", blocks)


def quality(study: Study) -> Section:
    if study.correlations.empty:
        return Section("Quality", [])
    caption = (
        "Genuine scores against the quality of each image. A rising cloud means that poor "
        "photographs cost score."
    )
    cells = {
        "Image": column("image", {"enroll": "Enrollment", "probe": "Probe"}.__getitem__),
        "Correlation": ranged("correlation", "{:.2f}".format),
    }
    blocks = [
        Plot("quality", caption, partial(score_plots.quality_figure, study)),
        *table(
            "quality",
            "Pearson's correlation of quality and score, with 95% intervals.",
            study.correlations,
            cells,
        ),
        *band_plot(study, "Q_T", "Model Q_T, for photographs of mean quality."),
    ]
    return Section("Quality", blocks)


def parameter_table(
    summaries: dict[str, dict[str, Any]], file: str, about: str, scores: int | None = None
) -> Table:
    """Deb et al.'s Table 3, with a column for each summary.

    Given the number of `scores`, a model that was fitted to fewer shows no likelihood.
    """
    values = pd.DataFrame(
        {"model": name, "part": part, "term": term, "estimate": value}
        | {f"bootstrap_{key}": v for key, v in summary["bootstrap"][part][term].items()}
        for part in ("fixed", "variance")
        for name, summary in summaries.items()
        for term, value in summary[part].items()
    )
    shown: dict[str, dict[str, str]] = {}
    for row in values.itertuples():
        label = row.term
        if row.part == "variance" and not label.startswith("covariance"):
            label = f"variance: {label}"
        can_be_zero = (
            not label.startswith("variance") and row.bootstrap_low <= 0 <= row.bootstrap_high
        )
        text = interval(row.estimate, row.bootstrap_low, row.bootstrap_high, two_digits)
        shown.setdefault(label, {})[row.model] = text.replace(" (", "° (") if can_be_zero else text
    complete = {name: s for name, s in summaries.items() if scores in (None, s["genuine"])}
    for label, key in {"AIC": "aic", "BIC": "bic", "Deviance": "deviance"}.items():
        shown[label] = {
            name: count(complete[name][key] if name in complete else np.nan) for name in summaries
        }
    for label, key in {"AIC minus B_T's": "aic_minus_B_T", "Scores": "genuine"}.items():
        shown[label] = {name: count(summary[key]) for name, summary in summaries.items()}
    shown["On a boundary"] = {
        name: "yes" if s["singular"] else "no" for name, s in summaries.items()
    }
    shown["Failed replicates"] = {
        name: count(s["bootstrap"]["failed"]) for name, s in summaries.items()
    }
    caption = (
        "Maximum-likelihood estimates in standard deviations of the genuine scores, with 95% "
        "bootstrap intervals. ° marks an effect whose interval holds zero. "
        f"{about}"
    )
    frame = pd.DataFrame.from_dict(shown, "index").loc[list(shown)].fillna("")
    return Table(file, caption, values, frame.reset_index(names="Term"))


def _rates_of_decay(summaries: dict[str, dict[str, Any]]) -> list[Table]:
    values = pd.DataFrame(
        {"model": name}
        | {
            figure + suffix: summary[figure][key]
            for figure in ("slope", "years_per_sd")
            for key, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        }
        for name, summary in summaries.items()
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
    return table("decay", caption, values, cells)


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
            partial(time_plots.identification_figure, found),
        ),
        *table(
            "identification", "Identification by lapse, with 95% intervals.", found.by_lapse, cells
        ),
    ]
    return Section("Identification", blocks)


def _years(name: str) -> Cell:
    keys = [name + suffix for suffix in ("", "_low", "_high", "_status")]
    return lambda row: years_text(*row[keys]) if pd.notna(row[name]) else UNKNOWN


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


def methods(study: Study, context: Context) -> Section:
    genuine, settings, card = study.genuine, study.settings, context.matcher
    sentences = [
        f"We analyzed {len(genuine):,} genuine scores of {genuine['subject'].nunique():,} subjects "
        f"from {context.data} with faceage {__version__}, following Deb, Best-Rowden and Jain, "
        '"Face Recognition Performance Under Aging" (CVPR Workshops, 2017).',
        *context.methods,
    ]
    if study.impostors and study.usable_points:
        rates = " and ".join(target(point.fmr) for point in study.usable_points)
        sentences.append(
            f"For a false match rate of {rates}, the threshold was the lowest of all "
            f"{study.impostors.pairs:,} impostor scores that accepted no more than that share."
        )
    if study.models:
        formulas = "; ".join(f"{name}: {model.formula}" for name, model in study.models.items())
        extra = " (in Q_T also for probe quality and its product with the lapse)"
        sentences.append(
            f"Linear mixed models of the z-scored genuine scores ({formulas}), with a random "
            "intercept and slope for each "
            f"subject{extra * (settings.quality_random_effects and 'Q_T' in study.models)}, were "
            "fitted by maximum likelihood."
        )
    if "B_T" in study.models and study.usable_points:
        sentences.append(
            "The re-enrollment period is the lapse at which B_T's false non-match rate, with both "
            f"between-subject and residual variance, reaches {target(settings.max_fnmr)}."
        )
    if study.models and settings.bootstrap:
        moved = any(len(point.replicates) for point in study.points)
        sentences.append(
            f"Their intervals are 95% percentile intervals from {settings.bootstrap:,} resamples "
            f"of the subjects{', with the threshold approximated anew in each' * moved}."
        )
    if study.usable_points:
        sentences.append(
            "Observed rates have Wilson intervals adjusted for comparisons that share a subject "
            "(Fogliato, Patil and Perona, 2024)."
        )
    known = [card.origin()] if context.images is not None else []
    return Section("Methods", [Text(text) for text in (" ".join(sentences), *known)])


SYNTHETIC = (
    "These faces are synthetic: drawn by code, and aged by a rule. The figures say nothing about "
    "real people."
)


def write_study(study: Study, context: Context, folder: Path) -> list[str]:
    """Write all but `results.json`, and return the answer and its cautions for the terminal."""
    headline, lead = answer.headline(study, context.matcher.name), answer.lead(study)
    cautions = [*context.cautions, *answer.cautions(study)]
    opening: list[Block] = [Text(lead)] if lead else []
    opening += band_plot(study, "B_T", "Genuine scores over time, and model B_T.")
    sections = [
        Section("", opening + [Caution(text) for text in cautions]),
        over_time(study),
        verification(study),
        models(study),
        groups(study),
        quality(study),
        identification(study),
        hard_cases(study, context),
        data(study, context),
        methods(study, context),
    ]
    banner = SYNTHETIC * context.synthetic
    title = f"Aging study of {context.matcher.name} on {context.data}"
    write_page(Page(title, headline, sections, banner), folder)

    study.genuine.to_parquet(folder / "genuine.parquet", index=False)
    if study.impostors:
        save_impostors(study.impostors, study.settings.fmr, folder / "impostors.npz")
    write_csv(lowest_pairs(study), folder / "tables" / "lowest_pairs.csv")
    write_csv(outside_band(study), folder / "tables" / "outside_band.csv")
    for name, rows in (("faults", context.faults), ("likely_mislabeled", context.mislabeled)):
        if rows is not None:
            write_csv(rows, folder / "tables" / f"{name}.csv")
    notes = "\n".join(f"Note: {caution}" for caution in cautions)
    return [text for text in (banner, headline, lead, notes) if text]


def results(study: Study, context: Context) -> dict[str, Any]:
    """The content of `results.json`."""
    genuine, checks, found = study.genuine, study.diagnostics, study.identification
    subjects = genuine["subject"].nunique()
    return {
        "headline": answer.headline(study, context.matcher.name),
        "cautions": [*context.cautions, *answer.cautions(study)],
        "notes": context.cautions,
        "data": context.data,
        "synthetic": context.synthetic,
        "names_subjects": context.names_subjects,
        "matcher": {k: v for k, v in describe(context.matcher).items() if k != "_target_"},
        "counts": {
            "images": None if context.images is None else len(context.images),
            "failed_images": sum(context.statuses.values()),
            "subjects": subjects,
            "genuine": len(genuine),
            "impostor": study.impostors.pairs if study.impostors else 0,
        },
        "selection": context.selection,
        "likely_mislabeled": None if context.mislabeled is None else len(context.mislabeled),
        "scores": {"mean": genuine["score"].mean(), "sd": genuine["score"].std()},
        "operating_points": study.operating_points,
        "eer": study.tradeoff.eer if study.tradeoff else None,
        "models": study.summaries,
        "skipped_models": study.skipped,
        "diagnostics": checks
        and {
            "bends": checks.bends,
            "bend_p": checks.bend_p,
            "bend_sd": checks.bend_sd,
            "tail_misfits": checks.tail_misfits,
            "below_first_percentile": checks.low_tail._asdict(),
        },
        "fnmr_by_lapse": study.by_lapse,
        "groups": study.groups,
        "disparities": study.disparities,
        "failures_to_acquire": study.failures,
        "quality_correlations": study.correlations,
        "identification": found and vars(found),
    }
