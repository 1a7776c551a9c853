"""Which subjects and images are studied."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.data.faults import Fault
from faceage.data.timeline import in_order, require_time
from faceage.errors import require


@dataclass(frozen=True)
class Removal:
    """What one rule took out: the images' row numbers, and how many subjects went entirely."""

    rule: str
    rows: pd.Index
    subjects: int


@dataclass(frozen=True)
class Selection:
    """The images that remain, and the rules applied so far."""

    images: pd.DataFrame
    removals: tuple[Removal, ...] = ()

    def without(self, unwanted: pd.Series, rule: str) -> "Selection":
        """Apply one more rule. `unwanted` is indexed like the images, or like a superset."""
        unwanted = unwanted.loc[self.images.index]
        kept = self.images[~unwanted]
        subjects = self.images["subject"].nunique() - kept["subject"].nunique()
        removal = Removal(rule, self.images.index[unwanted], subjects)
        return Selection(kept, (*self.removals, removal))

    def without_faults(self, faults: Iterable[Fault]) -> "Selection":
        """Apply a rule for each fault that excludes its rows."""
        selection, rows = self, self.images.index.to_series()
        for fault in faults:
            if fault.status:
                selection = selection.without(rows.isin(fault.rows), fault.cause)
        return selection

    def table(self) -> pd.DataFrame:
        """How many `images` and `subjects` each `rule` removed."""
        counts = [(removal.rule, len(removal.rows), removal.subjects) for removal in self.removals]
        return pd.DataFrame(counts, columns=["rule", "images", "subjects"])

    def reasons(self) -> pd.Series:
        """The rule that removed each removed image, by row number."""
        return pd.concat([pd.Series(r.rule, r.rows, "str") for r in self.removals])


@dataclass(frozen=True)
class Protocol:
    """Rules in the form of Deb et al.'s Section 2. The defaults are `protocol=adults`."""

    min_age: float = 18
    min_gap_months: float = 0
    min_images: int = 2
    min_span_years: float = 0

    def __post_init__(self) -> None:
        require(self.min_images >= 2, "protocol.min_images must be at least 2.")

    def select(self, selection: Selection) -> Selection:
        """Apply the rules in turn. The images come back in order, each subject's enrolled first."""
        if self.min_gap_months or self.min_span_years:
            require_time(selection.images)
        if self.min_age:
            young = selection.images["age"] < self.min_age
            selection = selection.without(young, f"taken before age {self.min_age:g}")
        if self.min_gap_months:
            soon = _too_soon(in_order(selection.images), self.min_gap_months / 12)
            months = "a month" if self.min_gap_months == 1 else f"{self.min_gap_months:g} months"
            selection = selection.without(soon, f"less than {months} after the one before")

        images = in_order(selection.images)
        by_subject = images.groupby("subject")["lapse_calendar"]
        few = by_subject.transform("size") < self.min_images
        selection = Selection(images, selection.removals)
        selection = selection.without(few, f"subject has fewer than {self.min_images} images")
        if self.min_span_years:
            short = by_subject.transform("max") < self.min_span_years
            rule = f"subject's images span less than {self.min_span_years:g} years"
            selection = selection.without(short, rule)
        return selection


def _too_soon(images: pd.DataFrame, gap_years: float) -> pd.Series:
    """Walk each subject's images in order, marking those within the gap of the last one kept."""
    marks, current, due = [], None, -np.inf
    for subject, lapse in zip(images["subject"].tolist(), images["lapse_calendar"], strict=True):
        marks.append(subject == current and lapse < due)
        if not marks[-1]:
            current, due = subject, lapse + gap_years - 1e-6
    return pd.Series(marks, images.index, bool)


ADULTS = Protocol()
ALL = Protocol(min_age=0)
PCSO = Protocol(min_gap_months=1, min_images=5, min_span_years=5)
MSP = Protocol(min_gap_months=1, min_images=4, min_span_years=5)
