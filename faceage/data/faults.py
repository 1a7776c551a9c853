"""Faults in a data set that a run can work around, and what it does about each."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from faceage.data.tables import name_rows


@dataclass(frozen=True)
class Fault:
    """Rows that share a fault. With a `status` a study leaves them out; else see `outcome`."""

    cause: str
    rows: pd.Index
    status: str = ""
    outcome: str = "A study leaves them out."

    def counted(self, noun: str = "image") -> str:
        """For a report, so with no path or subject."""
        number = f"{len(self.rows):,} {noun}{'s' * (len(self.rows) != 1)}"
        return f"In {number}, {self.cause}. {self.outcome}"

    def located(self, paths: pd.Series) -> str:
        """For whoever will mend the data."""
        where = f"{name_rows(self.rows)} ({paths.get(self.rows[0], '')!r})"
        return f"{self.cause[0].upper()}{self.cause[1:]} in {where}. {self.outcome}"


def fault(wrong: pd.Series, cause: str, status: str = "", **outcome: str) -> list[Fault]:
    """The marked rows' fault, or none if none is marked."""
    return [Fault(cause, wrong.index[wrong], status, **outcome)] if wrong.any() else []


def with_statuses(status: pd.Series, faults: Iterable[Fault]) -> pd.Series:
    """The statuses, in which each usable image that a fault excludes has that fault's."""
    for found in faults:
        if found.status:
            status = status.mask(status.index.isin(found.rows) & (status == "ok"), found.status)
    return status


def fault_table(images: pd.DataFrame, faults: Iterable[Fault]) -> pd.DataFrame:
    """A line for each fault of each row."""
    lines = [(row, f.cause, f.outcome) for f in faults for row in f.rows]
    table = pd.DataFrame(lines, columns=["row", "fault", "outcome"]).astype({"row": int})
    return table.join(images[["path", "subject"]], "row")


def copies(images: pd.DataFrame, content: pd.Series) -> list[Fault]:
    """Photographs that occur more than once. `content` is equal for copies, or else missing.

    A copy under the same subject would be a perfect genuine score, and one under another a
    perfect impostor score. The earliest copy stays, since the photograph existed by then.
    """
    repeated = images.assign(content=content)[content.notna() & content.duplicated(keep=False)]
    shared = repeated.groupby("content")["subject"].transform("nunique") > 1
    later = repeated[~shared].sort_values(["date", "age", "path"]).duplicated("content")
    return [
        *fault(shared, "one photograph is listed under several subjects", "two_subjects"),
        *fault(later.sort_index(), "the photograph repeats another of its subject", "duplicate"),
    ]
