"""Read numbers that are written with a decimal point or a decimal comma."""

from contextlib import suppress
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

MARKS = {"point": (".", ","), "comma": (",", ".")}  # for decimals, and for thousands


class Numerals(NamedTuple):
    values: pd.Series  # NaN where the text is no number
    decimal: str | None  # the mark, if the column settles it
    unclear: pd.Series  # the cells that the other mark would read differently, if it does not


def read_numbers(text: pd.Series, decimal: str | None, semicolons: bool = False) -> Numerals:
    """One mark holds for the whole column. A column with no comma has decimal points."""
    clear = pd.Series(False, text.index)
    if decimal != "comma":
        with suppress(pa.ArrowInvalid):
            return Numerals(_floats(text), decimal, clear)
    text = text.str.normalize("NFKC").str.replace("\u2212", "-")
    fits = {name: text.str.fullmatch(_pattern(*marks)) for name, marks in MARKS.items()}
    commas, unclear = text.str.contains(",", regex=False), clear
    if decimal is None and commas.any():
        lead = fits["comma"].sum() - fits["point"].sum()
        if lead or (semicolons and not text.str.contains(".", regex=False).any()):
            decimal = "comma" if lead >= 0 else "point"
        elif fits["comma"].equals(fits["point"]):
            unclear = commas & fits["point"]
    mark, thousands = MARKS[decimal or "point"]
    bare = text.where(fits[decimal or "point"]).str.replace(f"[{thousands} ']", "", regex=True)
    return Numerals(_floats(bare.str.replace(mark, ".")), decimal, unclear)


def _pattern(mark: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


def _floats(text: pd.Series) -> pd.Series:
    """Arrow rounds correctly, so one number written in two ways ties. pandas' parser does not."""
    values = pa.array(text, pa.large_string()).cast(pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), text.index)
