"""What the remedies' report says, in sentences."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from faceage.aging.groups import LIFE_STAGE
from faceage.compensation.evidence import Evidence
from faceage.compensation.impostors import Listed
from faceage.page.numbers import CI, interval, percent, plural, points, target, years

if TYPE_CHECKING:
    from faceage.compensation.result import Remedies

# Each remedy in a table, and in a sentence.
NAMES = {
    "none": ("Do nothing", "doing nothing"),
    "renew": ("Renew{every}", "renewing{every}"),
    "refresh": ("Refresh when accepted", "refreshing after each accepted attempt"),
    "keep_all": ("Keep all accepted", "keeping all accepted references"),
    "average": ("Average the accepted", "averaging the accepted references"),
    "age_thresholds": ("Thresholds by age", "setting thresholds by age"),
    "age_adapter": ("Age adapter", "adapting the vectors for age"),
}


def label(remedy: str, every_years: float | None = None) -> str:
    """A remedy's name in a table or a figure."""
    return NAMES[remedy][0].format(every=_every(every_years))


def phrase(remedy: str, every_years: float | None = None) -> str:
    """A remedy's name in a sentence."""
    return NAMES[remedy][1].format(every=_every(every_years))


def _every(span: float | None) -> str:
    if span is None or np.isnan(span):
        return ""
    return " every year" if span == 1 else f" every {span:g} years"


def leading(result: "Remedies", table: pd.DataFrame) -> pd.DataFrame:
    """A table's rows at the FMR that leads the report."""
    return table[table["fmr"] == result.fmr] if len(table) else table


def headline(result: "Remedies") -> str:
    """The remedy that helps most, or that none clearly does."""
    rows, start = leading(result, result.remedies), f"At a false match rate of {target(result.fmr)}"
    name, before = result.matcher.name, percent(_baseline(rows))
    if (best := _best(rows)) is not None:
        gain = -best["difference"], -best["difference_high"], -best["difference_low"]
        size, _, ends = interval(*gain, points, CI).partition(" ")
        return (
            f"{start}, {_phrase_of(best)} helps most: {name} then rejects "
            f"{percent(best['rejected'])} of genuine attempts in place of {before}, a gain of "
            f"{size} points {ends}."
        )
    verdict = (
        "no remedy clearly helps" if len(rows) > 1 else "these data allow no remedy to be tried"
    )
    return f"{start}, {name} rejects {before} of genuine attempts, and {verdict}."


def lead(result: "Remedies") -> list[str]:
    """Paragraphs: the other remedies and how often people came, then children and adults."""
    rows = leading(result, result.remedies)
    others = rows[rows["remedy"] != "none"]
    helps, harms = others["difference_high"] < 0, others["difference_low"] > 0
    kinds = {
        "Clear gains also come from {}.": others[helps].iloc[1:],
        "No clear difference comes from {}.": others[~helps & ~harms],
        "More attempts are rejected with {}.": others[harms],
    }
    sentences = [text.format(_phrases(own)) for text, own in kinds.items() if len(own)]

    by_age = []
    groups = leading(result, result.by_group)
    stages = groups[groups["by"] == LIFE_STAGE].groupby("group", sort=False) if len(groups) else []
    for stage, own in stages:
        before, best = percent(_baseline(own)), _best(own)
        if best is not None:
            after = percent(best["rejected"])
            by_age.append(
                f"Among {stage}, {_phrase_of(best)} helps most, from {before} to {after}."
            )
        elif len(others):
            by_age.append(f"Among {stage}, {before} are rejected, and no remedy clearly helps.")
        for _, row in own.query("remedy == 'age_thresholds' and difference_low > 0").iterrows():
            by_age.append(
                f"With thresholds by age, {percent(row['rejected'])} of {stage} are rejected."
            )
    by_age += _evening_out(rows.set_index("remedy"))
    if not np.isnan(gap := result.years_between_attempts):
        often = f"every {years(gap)} years" if gap else "several times at one date or age"
        subjects = plural(result.counts["subjects"], "subject")
        sentences.append(f"These {subjects} were typically photographed {often}.")
        if "refresh" not in result.not_tried:
            sentences.append("Where people come less often, updating the reference gains less.")
    return [" ".join(own) for own in (sentences, by_age) if own]


def _evening_out(rows: pd.DataFrame) -> list[str]:
    """What thresholds by age are for, if there are both children and adults."""
    rates = rows[["fmr_of_children", "fmr_of_adults"]].dropna().map(percent)
    if not {"none", "age_thresholds"} <= set(rates.index):
        return []
    children, adults = (
        f"from {own['none']} to {own['age_thresholds']}" for _, own in rates.items()
    )
    return [
        f"Thresholds by age move the false match rate between children {children}, and between "
        f"adults {adults}."
    ]


def not_tried(result: "Remedies") -> str:
    """What each of the remedies that could not be tried needs."""
    needs: dict[str, list[str]] = {}
    for remedy in filter(result.not_tried.get, NAMES):
        needs.setdefault(result.not_tried[remedy], []).append(phrase(remedy))
    return " ".join(f"To try {_listed(names)}, give {need}." for need, names in needs.items())


def about_impostors(evidence: Evidence) -> list[str]:
    """Who the impostors were, for the methods."""
    if isinstance(evidence.strangers, Listed):
        counted = (
            "once for each attempt that its reference served" if evidence.pair_scores else "once"
        )
        return [f"Each of the table's impostor pairs counted {counted}."]
    share = evidence.impostor_share
    images = "every image" if share == 1 else f"one random {percent(share)} of the images"
    return [f"The references of each attempt were also tried by {images} of the other subjects."]


def _baseline(rows: pd.DataFrame) -> float:
    return float(rows["rejected"][rows["remedy"] == "none"].iloc[0])


def _best(rows: pd.DataFrame) -> pd.Series | None:
    """Of the remedies that clearly help, the one with the fewest rejections."""
    helpful = rows[rows["difference_high"] < 0]
    return helpful.loc[helpful["rejected"].idxmin()] if len(helpful) else None


def _phrase_of(row: pd.Series) -> str:
    return phrase(row["remedy"], row["every_years"])


def _phrases(rows: pd.DataFrame) -> str:
    """The remedies in a list, with all the renewals as one."""
    names, spans = rows.apply(_phrase_of, axis=1), rows["every_years"].dropna()
    if len(spans) > 1:
        listed = _listed(map("{:g}".format, sorted(spans)), "or")
        names[spans.index] = f"renewing every {listed} years"
    return _listed(names.unique())


def _listed(names: Iterable[str], last: str = "and") -> str:
    *first, final = names
    return f"{', '.join(first)} {last} {final}" if first else final
