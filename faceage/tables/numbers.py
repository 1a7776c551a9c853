"""Read a column of text as numbers, with a decimal point or a decimal comma."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa

MARKS = {"point": (".", ","), "comma": (",", ".")}  # for decimals, and for thousands


def read_numbers(
    text: pd.Series, decimal: str | None, delimiter: str
) -> tuple[pd.Series, str | None, pd.Series]:
    """The numbers, the decimal mark if it is known, and the cells that it would take to know it."""
    unclear = pd.Series(False, text.index)
    if decimal != "comma":
        with suppress(pa.ArrowInvalid):
            return exact_floats(text), decimal, unclear
    text = text.str.normalize("NFKC").str.replace("\u2212", "-")
    fits = {name: text.str.fullmatch(_number_pattern(*marks)) for name, marks in MARKS.items()}
    commas = text.str.contains(",", regex=False)
    if decimal is None and commas.any():
        lead = fits["comma"].sum() - fits["point"].sum()
        # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
        if lead or (delimiter == ";" and not text.str.contains(".", regex=False).any()):
            decimal = "comma" if lead >= 0 else "point"
        elif fits["comma"].equals(fits["point"]):
            unclear = commas & fits["point"]
    mark, thousands = MARKS[decimal or "point"]
    bare = text.where(fits[decimal or "point"]).str.replace(f"[{thousands} ']", "", regex=True)
    return exact_floats(bare.str.replace(mark, ".")), decimal, unclear


def _number_pattern(mark: str, thousands: str) -> str:
    """Thousands come in threes. pandas' `thousands=` would read 0,5 as 5."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)"
    finite = rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return rf"[+-]?(?:{finite}|[iI]nf(?:inity)?)"


def exact_floats(text: pd.Series) -> pd.Series:
    """Arrow rounds correctly, so one number written in two ways ties. pandas' parser does not."""
    values = pa.array(text, pa.large_string()).cast(pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), text.index)
