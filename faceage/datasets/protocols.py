"""When each image was taken, and which subjects and images are studied or set aside."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat

from faceage.datasets.dataset import Fault
from faceage.errors import require
from faceage.page.numbers import plural
from faceage.settings import settings
from faceage.storage.keys import settings_digest
from faceage.tables.cells import name_rows

YEAR = pd.Timedelta(days=365.25)
NAME_THE_TIME = "If a column holds them, name it, as in data.columns.date=Taken."


def calendar_years(dates: pd.Series) -> pd.Series:
    """Dates as years in which all months are equal, so that anniversaries are exactly 1 apart."""
    return dates.dt.year + (dates.dt.month - 1) / 12 + (dates.dt.day - 1) / (12 * 31)


def _clocks(images: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """For each image, whether all its subject's images have a date, and whether all have an age."""
    known = images[["date", "age"]].notna().groupby(images["subject"]).transform("all")
    return known["date"], known["age"]


def has_time(images: pd.DataFrame) -> bool:
    """Whether any image has a date or an age."""
    return bool(images[["date", "age"]].notna().any(axis=None))


def require_time(images: pd.DataFrame) -> None:
    """Insist that each subject has dates throughout, or ages throughout."""
    require(
        has_time(images),
        f"The images have no date or age, and a study of aging needs one. {NAME_THE_TIME}",
    )
    dated, aged = _clocks(images)
    gaps = images.index[~dated & ~aged & images["date"].isna()]
    require(
        gaps.empty,
        f"No date in {name_rows(gaps)}. Give every image of a subject a date, or every one an "
        "age, or delete the row.",
    )


def in_order(images: pd.DataFrame) -> pd.DataFrame:
    """Sort by subject, time and path, and add the time since each subject's first image.

    `lapse_years` is that time in years of 365.25 days, and `lapse_calendar` is the same by the
    calendar, for rules such as "a month apart". Dates are used before ages.
    """
    dated, _ = _clocks(images)
    calendar = calendar_years(images["date"]).where(dated, images["age"])
    years = ((images["date"] - pd.Timestamp(0)) / YEAR).where(dated, images["age"])
    images = images.assign(lapse_years=years, lapse_calendar=calendar)
    images = images.sort_values(["subject", "lapse_years", "path"])
    lapses = ["lapse_years", "lapse_calendar"]
    images[lapses] = (images[lapses] - images.groupby("subject")[lapses].transform("min")).round(9)
    return images


def training_subjects(subjects: pd.Series, share: float, seed: int) -> set[str]:
    """A share of the subjects that depends only on their IDs and the seed."""
    require(0 < share <= 1, f"train_share is {share}; it must be above 0 and at most 1.")
    shuffled = sorted(subjects.unique(), key=lambda subject: settings_digest(seed, subject))
    return set(shuffled[: max(1, round(share * len(shuffled)))])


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

    def removed_lines(self) -> list[str]:
        """An indented line for each rule that removed something, for a message."""
        return [
            f"  {removal.rule}: {plural(len(removal.rows), 'image')}, "
            f"{plural(removal.subjects, 'subject')}"
            for removal in self.removals
            if len(removal.rows)
        ]

    def reasons(self) -> pd.Series:
        """The rule that removed each removed image, by row number."""
        return pd.concat([pd.Series(r.rule, r.rows, "str") for r in self.removals])


@settings("protocol")
class Protocol:
    """Which images and subjects are studied, by rules in the form of Deb et al.'s Section 2.

    The defaults are `ADULTS`. `ALL` keeps children, and `MSP` and `PCSO` are the paper's.

    Args:
        min_age: Drop images known to be taken before this age, since growth is not aging.
        min_gap_months: Drop images taken sooner than this after the subject's last one kept.
        min_images: Drop subjects who are left with fewer images.
        min_span_years: Drop subjects whose first and last images are closer than this.
        max_age: Drop images known to be taken after this age.
        pairs: `enrollment` compares a subject's first image with each later one, and `all` compares
            every image with every later one.

    Example:
        >>> faceage.Protocol(min_gap_months=1, min_images=4, min_span_years=5) == faceage.MSP
        True
    """

    min_age: NonNegativeFloat = 18
    min_gap_months: NonNegativeFloat = 0
    min_images: Annotated[int, Field(ge=2)] = 2
    min_span_years: NonNegativeFloat = 0
    max_age: NonNegativeFloat | None = None
    pairs: Literal["enrollment", "all"] = "enrollment"

    def __post_init__(self) -> None:
        require(
            self.max_age is None or self.max_age >= self.min_age,
            f"protocol.max_age is {self.max_age}, below protocol.min_age, which is "
            f"{self.min_age:g}. To study children, add protocol.min_age=0.",
        )

    @property
    def ages(self) -> str:
        """The ages that are kept, in words."""
        if self.max_age is None:
            return f"at age {self.min_age:g} or later"
        return f"at ages {self.min_age:g} to {self.max_age:g}"

    def excludes(self, ages: pd.Series) -> pd.Series:
        """Whether each age is known to be outside the limits."""
        return (ages < self.min_age) | (ages > (np.inf if self.max_age is None else self.max_age))

    def select(self, selection: Selection) -> Selection:
        """Apply the rules in turn. The images come back in order, each subject's enrolled first."""
        if self.min_gap_months or self.min_span_years:
            require_time(selection.images)
        if self.min_age:
            young = selection.images["age"] < self.min_age
            selection = selection.without(young, f"taken before age {self.min_age:g}")
        if self.max_age is not None:
            old = selection.images["age"] > self.max_age
            selection = selection.without(old, f"taken after age {self.max_age:g}")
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
            current, due = subject, lapse + gap_years - 1e-6  # the lapses are rounded
    return pd.Series(marks, images.index, bool)


ADULTS = Protocol()
ALL = Protocol(min_age=0)
PCSO = Protocol(min_gap_months=1, min_images=5, min_span_years=5)
MSP = Protocol(min_gap_months=1, min_images=4, min_span_years=5)
