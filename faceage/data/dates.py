"""Read a column of dates in the usual spellings, and never guess between day and month."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from faceage.data.reading import ORDERS, Reading

YEARS = range(1800, 2101)
DAY_ZERO = datetime(1899, 12, 30)  # of a spreadsheet's serial dates
MONTHS = "january february march april may june july august september october november december"
MONTH = {name[:n]: str(at) for at, name in enumerate(MONTHS.split(), 1) for n in (3, 4, None)}
ISO = r"(?:18|19|20)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
TIME = re.compile(
    r"(?:t|,?\s+(?:at\s+)?|(?<=[a-z]\d{4}):)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?"
    r"\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:[+-]\d\d(?::?\d\d)?)?$"
)
FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b")
SERIAL = r"\d{5}(?:[.,]\d+)?"


class Dates(NamedTuple):
    values: pd.Series  # missing where the text is no date
    unordered: pd.Series  # cells that only `date_order` can settle
    short: pd.Series  # cells that only `latest_year` can settle


def read_dates(text: pd.Series, reading: Reading) -> Dates:
    """One order of day, month and year holds for the whole column. Times stay local."""
    iso = text.str.fullmatch(ISO)
    values = pd.to_datetime(text.where(iso), format="ISO8601", errors="coerce").dt.as_unit("us")
    others = text[~iso].dropna()
    # Among years or written dates, a number such as 20045 is a typing error and not a day's number.
    serials = bool(others.str.fullmatch(SERIAL).sum() > text.count() / 2)
    meanings = {cell: _meanings(cell, reading, serials) for cell in others.unique().tolist()}

    orders = [reading.date_order] if reading.date_order else ORDERS
    fits = {order: sum(order in found for found, _ in meanings.values()) for order in orders}
    best = [order for order in orders if fits[order] == max(fits.values())]
    unordered = [
        cell
        for cell, (found, _) in meanings.items()
        if len({found.get(order) for order in best}) > 1
    ]
    short = [cell for cell, (found, two_digits) in meanings.items() if found and two_digits]
    if meanings:
        chosen = pd.Series({c: found.get(best[0]) for c, (found, _) in meanings.items()})
        values = values.fillna(others.map(pd.to_datetime(chosen).dt.as_unit("us")))
    return Dates(values, text.isin(unordered), text.isin([] if reading.latest_year else short))


def _meanings(cell: str, reading: Reading, serials: bool) -> tuple[dict[str, datetime], bool]:
    """The moment under each order that gives one, and whether its year has two digits."""
    cell, clock = _without_time(cell.lower())
    if serials and re.fullmatch(r"\d{3,5}(?:[.,]\d+)?", cell):
        serial = float(cell.replace(",", "."))
        moment = DAY_ZERO + timedelta(seconds=round(serial * 86400))
        is_date = moment.year in YEARS and serial not in YEARS  # 1950 is a year, or a day in 1905
        return dict.fromkeys(ORDERS if is_date else [], moment), False
    days, short = _days(cell, reading.latest_year or 2050)
    return {order: day + clock for order, day in days.items()}, short


@lru_cache(1 << 16)  # times make nearly every cell unique, but days repeat
def _days(cell: str, latest: int) -> tuple[dict[str, datetime], bool]:
    found, short = {}, False
    for order, (year, month, day) in _parts(cell).items():
        full = latest - (latest - int(year)) % 100 if len(year) == 2 else int(year)
        if len(year) in (2, 4) and full in YEARS and max(len(month), len(day)) <= 2:
            try:
                found[order] = datetime(full, int(month), int(day))
            except ValueError:
                continue
            short |= len(year) == 2
    return found, short


def _without_time(cell: str) -> tuple[str, timedelta]:
    if not (time := TIME.search(cell)) or int(time[1]) > 24 or int(time[2]) > 59:
        return cell, timedelta()
    hours = int(time[1]) % 12 + 12 * (time[4] == "p") if time[4] else int(time[1])
    clock = timedelta(hours=hours, minutes=int(time[2]), seconds=float(time[3] or 0))
    return cell[: time.start()], clock


def _parts(cell: str) -> dict[str, tuple[str, ...]]:
    """Year, month and day under each order. A year or a month alone stands for its first day."""
    if compact := re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d))?(?:\.0)?", cell):
        return dict.fromkeys(ORDERS, compact.groups("1"))
    words = re.findall(r"[0-9]+|[a-z]+", FILLER.sub(" ", cell))
    named = [at for at, word in enumerate(words) if word in MONTH]
    words = [MONTH.get(word, word) for word in words]
    if len(named) > 1 or not all(word.isdecimal() and len(word) <= 4 for word in words):
        return {}
    if len(words) == 2 and not re.fullmatch(r"\d{4}[.,]\d+", cell):  # that is a decimal year
        month, year = sorted(words, key=len)
        return dict.fromkeys(ORDERS if len(year) == 4 else [], (year, month, "1"))
    if len(words) != 3 or named == [2]:
        return {}
    parts = {order: tuple(words[order.index(part)] for part in "ymd") for order in ORDERS}
    if len(words[0]) == 4:
        return dict.fromkeys(ORDERS, parts["ymd"])
    if named == [0]:
        return dict.fromkeys(ORDERS, parts["mdy"])
    if named and len(words[2]) == 4:
        return dict.fromkeys(ORDERS, parts["dmy"])
    return parts | {"mdy": parts["dmy"]} if named else parts
