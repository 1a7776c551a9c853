"""When each image was taken, on one clock for each subject."""

import pandas as pd

from faceage.data.tables import name_rows
from faceage.errors import require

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
