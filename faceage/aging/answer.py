"""The study's answer in plain sentences."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from faceage.aging.cautions import ABOUT_MODELS, is_off_target
from faceage.aging.fits import HORIZON_YEARS
from faceage.aging.groups import ADULT, LIFE_STAGE, UNKNOWN_AGE, are_main, has_children_and_adults
from faceage.aging.inputs import Analysis
from faceage.page.blocks import Cell
from faceage.page.numbers import CI, count, interval, percent, plural, target, two_digits, years
from faceage.stats.bootstrap import CONFIDENCE, Estimate
from faceage.stats.curve import Crossing

if TYPE_CHECKING:
    from faceage.aging.result import Study


def headline(study: "Study") -> str:
    """The re-enrollment period or, where the scores cannot give one, the most that they can."""
    if study.fmr is None:
        if "B_T" in study.models:
            return _decay(study.models["B_T"].slope)
        return f"These scores show nothing about aging: {study.skipped_models['B_T']}."
    point = study.inputs.usable_points[0]
    start = f"At a false match rate of {target(point.fmr)}"
    if is_off_target(point.fmr, point.achieved_fmr):
        start = (
            f"At the threshold given for a false match rate of {target(point.fmr)}, which here "
            f"gives {percent(point.achieved_fmr.value)}"
        )
    start += f", {study.provenance.matcher.name}"
    if study.failures is None and study.provenance.failed:
        start += ", its failures aside,"

    if len(study.periods):
        verdicts = [
            _verdict(study, row) for _, row in main_rows(study.periods, point.fmr).iterrows()
        ]
    elif not has_children_and_adults(study.inputs.judged):
        verdicts = [_share(study.operating_points.set_index("fmr").loc[point.fmr])]
    elif len(study.groups):
        stages = main_rows(study.groups.rename(columns={"attribute": "by"}), point.fmr)
        verdicts = [_share(row) for _, row in stages.iterrows()]
    else:
        verdicts = ["was tried on too few children, and too few adults, for a figure of either"]
    return f"{start} {'. It '.join(verdicts)}."


def lead(study: "Study") -> str:
    """What follows the headline: the failures, the horizons, and what the data leave open."""
    if study.operating_points.empty:
        return "Error rates and years need impostor scores or thresholds, and none were given."
    if study.fmr is None:
        return ""
    sentences = [_failures(study)]
    if len(study.periods):
        first = study.periods.iloc[0]
        sentences += [_horizons(study, first), _first_to_fail(study), _precision(first)]
    elif "lapse_years" not in study.genuine:
        sentences.append(f"There are no years to give: {study.skipped_models['B_T']}.")
    if "lapse_years" in study.genuine and (reason := study.skipped_models.get("B_T")):
        sentences.append(f"The mixed model B_T was not fitted: {reason}.")
    return " ".join(filter(None, sentences))


def paper(study: "Study") -> str:
    """Deb et al.'s own figures: the slope, and the years that the 99% band tolerates."""
    model = study.models["B_T"]
    if study.fmr is None:
        return _decay(model.slope)
    tolerated = model.periods_at(study.fmr)[-1]
    start = f"{_decay(model.slope)} The band that holds 99% of the subjects' trends"
    if tolerated.status == Crossing.BELOW:
        return f"{start} reaches below the threshold from the start."
    extrapolated = tolerated.status in (Crossing.BEYOND, Crossing.NEVER)
    return f"{start} stays above the threshold for {_duration(tolerated.years, extrapolated)}."


def beside(study: "Study") -> str:
    """Those figures for the terminal, if the headline is not one of them."""
    if study.fmr is None or "B_T" not in study.models:
        return ""
    text = f"By Deb et al.'s mixed model of the scores: {paper(study)}"
    if any(caution.code in ABOUT_MODELS for caution in study.cautions):
        text += " The report has cautions about that model."
    return text


def main_rows(table: pd.DataFrame, fmr: float | None) -> pd.DataFrame:
    """A table's rows for everyone, or for each life stage, at one FMR."""
    return table[(table["fmr"] == fmr) & are_main(table)]


def same_group(table: pd.DataFrame, row: pd.Series) -> pd.DataFrame:
    """A table's rows that have this row's FMR and group and, in a comparison, its run."""
    names = table.columns.intersection(["run", "fmr", "by", "group", "among"])
    return table[
        ((table[names] == row[names]) | (table[names].isna() & row[names].isna())).all(axis=1)
    ]


def group_name(by: object, group: object, among: object) -> str:
    """A group in a few words, such as `Enrolled at 5-11` or `Gender: male, adults`."""
    if pd.isna(by):
        return "Everyone"
    if by == LIFE_STAGE:
        return str(group).capitalize()
    name = f"Enrolled at {group}" if by == "enroll_age" else f"{by}: {group}"
    is_implied = by == "enroll_age" and not _spans_adulthood(str(group))
    return name if pd.isna(among) or is_implied else f"{name}, {among}"


def whom(stage: object) -> str:
    """The people of a life stage, or of a study that has none."""
    if pd.isna(stage):
        return "subjects"
    return "subjects of unknown age" if stage == UNKNOWN_AGE else str(stage)


def period_text(period: Estimate, status: object) -> str:
    """A re-enrollment period for a table's cell."""
    value, low, high = period
    if status == Crossing.BEYOND:
        return f"at least {years(low)}" if low else "not known"
    if status == Crossing.BEFORE:
        return f"at most {years(high)}" if np.isfinite(high) else "not known"
    if np.isinf(high):
        return f"{years(value)} ({years(low)} or more)"
    return interval(*period, years)


def group_cell(row: pd.Series) -> str:
    """The group of a table's row."""
    return group_name(row["by"], row["group"], row["among"])


def period_cell(row: pd.Series) -> str:
    """The period of a row of `periods`."""
    return period_text(Estimate(*row[["years", "low", "high"]]), row["status"])


def period_cells(horizons: pd.DataFrame, settings: Analysis) -> dict[str, Cell]:
    """The cells for a row of `periods`: its period, and its share rejected at each horizon."""

    def rejected(horizon: float, row: pd.Series) -> str:
        own = same_group(horizons, row).set_index("years").loc[horizon]
        return interval(own["rejected"], own["low"], own["high"], percent)

    cells: dict[str, Cell] = {f"Years under {target(settings.max_fnmr)}": period_cell}
    return cells | {f"Rejected at {h:g} years": partial(rejected, h) for h in settings.horizons}


def _spans_adulthood(band: str) -> bool:
    youngest, _, oldest = band.rstrip("+").partition("-")
    return int(youngest) < ADULT <= float(oldest or np.inf)


def _attempts(row: pd.Series) -> str:
    """Whose attempts a row of everyone or of a life stage counts."""
    if pd.isna(row.get("group")):
        return "genuine attempts"
    return f"genuine attempts by {whom(row['group'])}"


def _share(row: pd.Series) -> str:
    return (
        f"rejects {interval(*Estimate.from_row(row, 'rejected'), percent, CI)} of {_attempts(row)}"
    )


def _verdict(study: "Study", row: pd.Series) -> str:
    """What the matcher does to everyone or to a life stage, as a predicate."""
    period, limit = Estimate(*row[["years", "low", "high"]]), target(row["max_fnmr"])
    under = f"rejects under {limit} of {_attempts(row)}"
    if row["status"] == Crossing.WITHIN:
        return f"{under} for {_duration(period)}"
    if row["status"] == Crossing.BEYOND:
        if period.low:
            return f"{under} for at least {years(period.low)} years after enrollment"
        return (
            f"seems to reject under {limit} of {_attempts(row)}, but the data are too few to be "
            "sure of any period"
        )
    at_first = Estimate(*same_group(study.curves, row).iloc[0][["rejected", "low", "high"]])
    rejected = f"{interval(*at_first, percent, CI)} of {_attempts(row)}"
    if row["status"] == Crossing.BEFORE:
        return (
            f"already rejects {rejected} after {years(row['first_lapse'])} years, where the data "
            f"begin, above the {limit} allowed"
        )
    verdict = "may have no" if period.high > 0 else "has no"
    return (
        f"{verdict} safe re-enrollment period: it rejects {rejected} from the start, above the "
        f"{limit} allowed"
    )


def _failures(study: "Study") -> str:
    if study.failures is None:
        return ""
    attempts = plural(len(study.inputs.judged), "genuine attempt")
    if not study.failures:
        return f"Of {attempts}, none failed to give a score."
    counted = "counts as a rejection" if study.failures == 1 else "count as rejections"
    return f"Of {attempts}, {study.failures:,} failed to give a score, and {counted}."


def _horizons(study: "Study", first: pd.Series) -> str:
    if (
        study.horizons.empty
        or (rows := same_group(study.horizons, first).dropna(subset="rejected")).empty
    ):
        return ""
    whose = "" if pd.isna(first["group"]) else f" for {whom(first['group'])}"
    rates = [
        f"{interval(row.rejected, row.low, row.high, percent)} after {row.years:g} "
        + ("year" if row.years == 1 else "years")
        for row in rows.itertuples()
    ]
    return f"The share rejected{whose} is {_listed(rates)}."


def _first_to_fail(study: "Study") -> str:
    """The group with the shortest period, of those that surely fare worse than the rest."""
    if study.groups.empty:
        return ""
    rows = study.groups[(study.groups["fmr"] == study.fmr) & study.groups["p"].notna()]
    worse = (rows["difference"] > 0) & (rows["p"] * len(rows) < 1 - CONFIDENCE)  # Bonferroni
    rows = rows[worse & (rows["attribute"] != LIFE_STAGE)]
    rows = rows.assign(at_most=rows["reenrollment"].fillna(rows["reenrollment_high"]))
    if not np.isfinite(rows["at_most"]).any():
        return ""
    row = rows.sort_values(["at_most", "difference"], ascending=[True, False]).iloc[0]
    name = group_name(row["attribute"], row["group"], row["among"])
    period = period_text(Estimate.from_row(row, "reenrollment"), row["reenrollment_status"])
    return (
        f'Of the groups that fare worse than the rest, "{name}" has the shortest period: '
        f"{period} years."
    )


def _precision(first: pd.Series) -> str:
    if first["status"] == Crossing.BEYOND:
        covered = years(first["last_lapse"])
        return f"The limit is not reached where the data end, at {covered} years."
    if not first["subjects_needed"] > first["subjects"]:
        return ""
    return (
        f"About {count(first['subjects_needed'])} {whom(first['group'])} like these "
        f"{first['subjects']:,} would narrow the period to a year either way."
    )


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _decay(slope: Estimate) -> str:
    if slope.low <= 0 <= slope.high:
        change = f"show no clear trend: they change by {interval(*slope, two_digits, CI)}"
    elif slope.value < 0:
        change = f"fall by {interval(-slope.value, -slope.high, -slope.low, two_digits, CI)}"
    else:
        change = f"rise by {interval(*slope, two_digits, CI)}"
    return f"Genuine scores {change} standard deviations a year."


def _duration(period: Estimate, extrapolated: bool = False) -> str:
    value, low, high = period
    span = f"{years(value)} years" if np.isfinite(value) else f"over {HORIZON_YEARS} years"
    notes = []
    if np.isfinite(high):
        notes.append(f"{CI}{years(low)} to {years(high)}")
    elif low == 0:
        notes.append("the data are too few to bound this")
    elif np.isfinite(low):
        notes.append(f"{CI}from {years(low)} years up")
    if extrapolated:
        notes.append("extrapolated")
    return f"{span} after enrollment" + (f" ({'; '.join(notes)})" if notes else "")
