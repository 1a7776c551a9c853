"""Turn a table of values into the text that a page shows."""

from collections.abc import Callable

import pandas as pd

from faceage.report.numbers import Format, digits, interval
from faceage.report.page import Table

Cell = Callable[[pd.Series], str]


def column(name: str, write: Callable[..., str] = str) -> Cell:
    return lambda row: write(row[name])


def ranged(name: str, write: Format = digits) -> Cell:
    """A value with its interval, from the columns NAME, NAME_low and NAME_high."""
    return lambda row: interval(row[name], row[f"{name}_low"], row[f"{name}_high"], write)


def lapses(row: pd.Series) -> str:
    return f"{row['lapse_from']:g} to {row['lapse_to']:g}"


def table(name: str, caption: str, values: pd.DataFrame, cells: dict[str, Cell]) -> list[Table]:
    """A table with a column per cell writer, or none at all if there are no values."""
    shown = [{head: cell(row) for head, cell in cells.items()} for _, row in values.iterrows()]
    return [Table(name, caption, values, pd.DataFrame(shown))] if shown else []
