"""Find the rows of a subject that contradict one another, and settle what can be settled."""

import pandas as pd

from faceage.data.dataset import GROUPS
from faceage.data.faults import Fault, fault
from faceage.data.timeline import calendar_years

OLDEST = 125
BAD_DATES = "bad_dates"


def settle_groups(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Fault]]:
    """Give a subject whose gender or race changes their most frequent one, or none in a tie."""
    faults = []
    for group in rows.columns.intersection(GROUPS):
        changes, votes = _votes(rows, group)
        if changes.any():
            winners = votes.drop_duplicates("subject", keep=False).set_index("subject")[group]
            rows = rows.assign(**{group: rows[group].mask(changes, rows["subject"].map(winners))})
        outcome = f"The subject's most frequent {group} is used, and in a tie it is unknown."
        faults += fault(changes, f"{group} changes within a subject", outcome=outcome)
    return rows, faults


def settle_ages(images: pd.DataFrame) -> tuple[pd.DataFrame, list[Fault]]:
    """Work out ages from birth dates, and find those that the dates contradict."""
    born = images.get("birth_date", pd.Series(pd.NaT, images.index))
    changes, votes = _votes(images.assign(birth_date=born), "birth_date")
    usual = born.groupby(images["subject"]).transform("first")
    if changes.any():
        latest = votes.groupby("subject")["birth_date"].max()
        usual = usual.mask(changes, images["subject"].map(latest))
    taken, stated, born = calendar_years(images["date"]), images["age"], born.fillna(usual)
    own, age = ((taken - calendar_years(birth)).round(6) for birth in (born, usual))

    # With no birth date, the subject's other images say when they were born.
    implied = taken - (taken - stated).groupby(images["subject"]).transform("median")
    # A stated age may be rounded, and the first of January may stand for a whole year.
    slack = 1 + ((taken % 1 == 0) | (calendar_years(born) % 1 == 0))
    unborn, ancient = (own < 0) | (age < 0), age > OLDEST
    contradicted = ((own.fillna(implied) - stated).abs() > slack) & ~unborn & ~ancient
    outcome = "Ages follow the subject's most frequent birth date, and in a tie the latest."
    faults = [
        *fault(unborn, "the birth date is after the photograph", BAD_DATES),
        *fault(ancient, f"the birth date is over {OLDEST} years before the photograph", BAD_DATES),
        *fault(contradicted, "the age contradicts the dates", BAD_DATES),
        *fault(changes, "the birth date changes within a subject", outcome=outcome),
    ]
    age = age.mask(unborn | ancient)
    return images.assign(age=stated.mask(changes & age.notna()).fillna(age)), faults


def lookalike_ids(rows: pd.DataFrame) -> list[Fault]:
    """Subjects whose IDs differ only in letter case, spaces, leading zeros or a final `.0`."""
    ids = rows["subject"].dropna().drop_duplicates()
    bare = ids.str.lower().str.replace(r"^0+|\s|\.0$", "", regex=True)
    return fault(
        rows["subject"].isin(ids[bare.duplicated(keep=False)]),
        "subject IDs differ only in case, spaces or zeros",
        outcome="They are taken to be different people.",
    )


def _votes(rows: pd.DataFrame, column: str) -> tuple[pd.Series, pd.DataFrame]:
    """The rows of subjects with several values, and each such subject's most frequent ones."""
    changes = rows.groupby("subject")[column].transform("nunique") > 1
    counts = rows[changes].groupby(["subject", column]).size()
    most = counts[counts == counts.groupby("subject").transform("max")]
    return changes, most.index.to_frame(index=False)
