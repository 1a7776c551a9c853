"""Read a column of text as dates, and find those that only stand in for one."""

import calendar
import re

import numpy as np
import pandas as pd

from faceage.tables import Reading
from faceage.tables.numbers import exact_floats

YEARS = range(1800, 2101)
ISO = r"(?:18|19|20)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
TIME = re.compile(  # at the end of a cell. A time zone is ignored.
    r"(?:t|,?\s+(?:at\s+)?|(?<=[a-z]\d{4}):)([01]?\d|2[0-4]):([0-5]\d)(?::((?:[0-5]\d|60)(?:\.\d+)?))?"
    r"\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:[+-]\d\d(?::?\d\d)?)?$"
)
# Weekdays, the end of 3rd, "of", and the signs for year, month and day of East Asia and Russia.
FILLER = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b"
FILLER += r"|[年月日년월일]|\u0433\.?$"
# The zeros of spreadsheets, databases and clocks, which stand in for a date that is not known.
REMOTE_EPOCHS = pd.to_datetime(
    [
        "1899-12-30",
        "1899-12-31",
        "1900-01-01",
        "1901-01-01",
        "1904-01-01",
        "1800-01-01",
        "2099-12-31",
    ]
)
EPOCHS = REMOTE_EPOCHS.append(pd.to_datetime(["1969-12-31", "1970-01-01", "1980-01-01"]))
FEWEST_DAYS = 5  # that show what a column's real dates are like
MONTHS = {  # feb, febr and so on to february, as the three letters that %b reads
    name[:length].lower(): name[:3].lower()
    for name in calendar.month_name[1:]
    for length in range(3, len(name) + 1)
}
# The formats of `_date_words`. A year or a month alone stands for its first day.
ANY_ORDER = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y"]
ANY_ORDER += ["%Y %m", "%m %Y", "%Y %b", "%b %Y"]
DATE_FORMATS = {
    "dmy": [*ANY_ORDER, "%d %m %Y", "%d %m %y", "%d %b %y"],
    "mdy": [*ANY_ORDER, "%m %d %Y", "%m %d %y", "%d %b %y"],
    "ymd": [*ANY_ORDER, "%y %m %d", "%y %b %d"],
}
FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[a-z]+"}


def read_dates(
    text: pd.Series, count: int, reading: Reading
) -> tuple[pd.Series, pd.Index, pd.Index]:
    """For the cells that are not ISO dates, out of a column's `count`: each one's moment, those
    that only `date_order` can settle, and those that only `latest_year` can.
    """
    cells = pd.Series(text.unique(), text.unique()).str.lower()
    days = cells.str.replace(TIME, "", regex=True)
    words = days.map({day: _date_words(day) for day in days.unique().tolist()}).astype("str")
    distinct = pd.Series(words.unique(), words.unique())
    orders = [reading.date_order] if reading.date_order else list(DATE_FORMATS)
    latest = reading.latest_year or 2050  # any will do to tell the order
    moments = pd.DataFrame({o: _days(distinct, DATE_FORMATS[o], latest) for o in orders})
    moments = moments.loc[words].set_axis(cells.index).add(_time_of_day(cells), axis=0)
    short = moments.notna().any(axis=1) & ~words.str.contains(r"\d{4}")

    # Among years or written dates, a number such as 20045 is a typing error and not a day's number.
    if text.str.fullmatch(r"\d{5}(?:[.,]\d+)?").sum() > count / 2:
        serial = exact_floats(
            days[days.str.fullmatch(r"[0-9]{3,5}(?:[.,][0-9]+)?")].str.replace(",", ".")
        )
        moment = pd.to_datetime((serial * 86400).round(), unit="s", origin="1899-12-30")
        is_date = moment.dt.year.isin(YEARS) & ~serial.isin(YEARS)  # 1950 could be a day in 1905
        for order in orders:
            moments.loc[serial.index, order] = moment.where(is_date)

    best = moments.loc[:, moments.count() == moments.count().max()]
    first = best.iloc[:, 0]
    unclear = best.notna().any(axis=1) & best.ne(first, axis=0).any(axis=1)
    return first, cells.index[unclear], cells.index[short & (reading.latest_year is None)]


def placeholders(dates: pd.Series, is_birth: bool) -> pd.Series:
    """Dates that are an epoch or in the future, and that do not fit in with the column's others."""
    days = dates.dt.normalize()
    counts, year = days.value_counts().sort_index(), pd.Timedelta(days=365)
    others, wrong = counts.drop(EPOCHS, errors="ignore"), []
    are_years = others.index.is_year_start.sum() > len(others) / 2
    for epoch in counts.index.intersection(EPOCHS):
        is_far = not (abs(others.index - epoch) <= 10 * year).any()
        is_piled = len(others) >= FEWEST_DAYS and counts[epoch] > FEWEST_DAYS * others.max()
        could_be_real = epoch not in REMOTE_EPOCHS
        if could_be_real and (are_years or others.empty):
            continue
        # One may well be born on the first day of 1970, and be the oldest by far.
        if is_piled or (is_far and not (could_be_real and is_birth)):
            wrong.append(epoch)
    gaps = counts.index.to_series().diff()
    is_leap = (gaps > 25 * year) | ((gaps > 2 * year) & (gaps > 3 * gaps.median()))
    leaps = gaps.index[is_leap & (gaps.index > pd.Timestamp.now())]
    return days.isin(wrong) | (days >= leaps.min())


def _date_words(day: str) -> str:
    """'monday, 3rd of may, 2004' as '3 may 2004', and '20040503' as '2004 05 03'."""
    if compact := re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d))?(?:\.0)?", day):
        return " ".join(compact.groups("1"))
    if re.fullmatch(r"\d{4}[.,]\d+", day):  # a decimal year, not a year and a month
        return ""
    # Only separators are dropped, so a date with a part that is not understood fits no form.
    words = re.findall(r"[0-9]+|[a-z]+|[^\s,./:'_\-\u2010-\u2015]", re.sub(FILLER, " ", day))
    return " ".join(MONTHS.get(word, word) for word in words)


def _days(words: pd.Series, formats: list[str], latest_year: int) -> pd.Series:
    """Each day, by the one of the formats that it fits."""
    days = pd.Series(pd.NaT, words.index, "datetime64[us]")
    for form in formats:
        # Choosing the cells first is faster than failing on the others, and keeps out "now".
        shaped = words[words.str.fullmatch(" ".join(FIELDS[part] for part in form.split()))]
        if shaped.empty:
            continue
        parsed = pd.to_datetime(shaped, format=form, errors="coerce").dropna()
        if "%y" in form:
            year = latest_year - (latest_year - parsed.dt.year) % 100
            parts = {"year": year, "month": parsed.dt.month, "day": parsed.dt.day}
            parsed = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
        days = days.fillna(parsed)
    return days.where(days.dt.year.isin(YEARS))


def _time_of_day(cells: pd.Series) -> pd.Series:
    clock = cells.str.extract(TIME)
    hours, minutes, seconds = (clock[part].astype(float).fillna(0) for part in range(3))
    hours = hours.where(clock[3].isna(), hours % 12 + np.where(clock[3] == "p", 12, 0))
    microseconds = (1e6 * (3600 * hours + 60 * minutes + seconds)).round().astype(int)
    return pd.to_timedelta(microseconds, "us")
