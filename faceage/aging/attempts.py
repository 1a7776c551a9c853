"""The genuine attempts as the answer counts them, with every failure given its place."""

import numpy as np
import pandas as pd

from faceage.aging.groups import column_for, life_stages, require_columns


def scored(attempts: pd.DataFrame) -> pd.DataFrame:
    """The genuine table: the attempts that have a score."""
    genuine = attempts.dropna(subset="score", ignore_index=True)
    counts = genuine.columns.intersection(["rank", "gallery"])  # which a failure's NaN made floats
    return genuine.astype({name: int for name in counts if (genuine[name] % 1 == 0).all()})


def judged(attempts: pd.DataFrame, groups: list[str]) -> pd.DataFrame:
    """The columns that the answer reads, in a fixed order, with the failures' blanks filled.

    `guessed` marks the rows for which that took more than the subject's other rows.
    """
    require_columns(groups, attempts.columns)
    names = dict.fromkeys(column_for(name, attempts.columns) for name in ["enroll_age", *groups])
    described = [name for name in names if name and name not in ("subject", "lapse_years")]
    times = ["lapse_years"] if "lapse_years" in attempts else []
    table = attempts[["subject", "score", *described, *times]]
    table = table.sort_values(["subject", *times], kind="stable").assign(guessed=False)
    for name in [*described, *times]:  # the age first, since the others go by its life stage
        table[name], guessed = _filled(table, name)
        table["guessed"] |= guessed
    return table.sort_values(["subject", *times], kind="stable")


def _filled(table: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series]:
    """A column in which each failure's blank has a value, and which of the values are guesses.

    A vendor may leave a failure's row half empty. Dropping it from a group would flatter the
    matcher. So it takes its subject's value or, if that will not do, one of the values that the
    scored attempts of its life stage have, in their proportions.
    """
    column, failed = table[name], table["score"].isna()
    blank = failed & column.isna()
    if not blank.any():
        return column, blank
    if name != "lapse_years":
        own = column.groupby(table["subject"])
        is_constant = own.transform("nunique") == 1
        is_unknown = (own.transform("count") == 0) & (~failed).groupby(table["subject"]).transform(
            "any"
        )
        column = column.mask(blank & is_constant, own.transform("first"))
        blank &= ~is_constant & ~is_unknown
    stages = np.zeros(len(table))
    if "enroll_age" in table and name != "enroll_age":
        stages = life_stages(table["enroll_age"]).codes
    column, rng = column.copy(), np.random.default_rng(list(name.encode()))
    for stage in np.unique(stages[blank]):
        takers, donors = blank & (stages == stage), ~failed & (stages == stage)
        values = column[donors if donors.any() else ~failed].sort_values().to_numpy()
        shares = (rng.permutation(takers.sum()) + 0.5) / takers.sum()
        column[takers] = values[(shares * len(values)).astype(int)]
    return column, blank & column.notna()
