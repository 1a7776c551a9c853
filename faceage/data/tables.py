"""Hold a user's table as text, and turn its columns into numbers and dates, fault by fault."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from faceage.data.dates import read_dates
from faceage.data.delimited import Text
from faceage.data.labels import UNKNOWN, levels
from faceage.data.numerals import read_numbers
from faceage.data.reading import Reading, plain
from faceage.data.sheets import PARQUET, WORKBOOKS, Parquet, Sheet
from faceage.data.workbooks import Workbook
from faceage.errors import FaceageError, require

ROWS_NAMED = 8
MOST_ROWS = 10_000_000
MOST_BYTES = 2_000_000_000
MOST_LEVELS = 100  # a text column with more is no label, and keeps every spelling
BLANK = [*UNKNOWN, "na", "none", "nat", "-nan", "<na>", "."]  # in place of a number or a date
SPACES = " \t\r\n\u00a0\u2007\u202f\u200b\u3000\ufeff"


def name_rows(rows: pd.Index) -> str:
    """'rows 2, 5 and 31 more', for a message."""
    more = f" and {len(rows) - ROWS_NAMED:,} more" if len(rows) > ROWS_NAMED else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:ROWS_NAMED]))}{more}"


def require_room(rows: int, size: int, source: object) -> None:
    """Refuse a table with too many rows, or too many bytes, to hold in memory."""
    require(
        size <= MOST_BYTES,
        f"{source} is over the limit of {MOST_BYTES / 10**9:g} GB for a table, once unpacked.",
    )
    require(rows <= MOST_ROWS, f"{source} has more rows than the limit of {MOST_ROWS:,}.")


def open_sheet(path: Path, known: Collection[str], reading: Reading = Reading()) -> Sheet:
    require(path.is_file(), f"{path} is not a file.")
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return Parquet(path, known, reading)
    return (Workbook if suffix in WORKBOOKS else Text)(path, known, reading)


class Table:
    """Cells as stripped text, blank ones missing, indexed by the row number that a user sees.

    Conversions note what they cannot read, and `finish` reports all of it together.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        source: str,
        first_row: int | None = 1,
        reading: Reading = Reading(),
        *,
        semicolons: bool = False,
        floats: Collection[str] = (),
    ) -> None:
        """With `first_row=None`, the frame's index already holds the row numbers.

        Those of the columns `floats` that are floats already are not turned into text.
        """
        names = pd.Index(map(plain, frame.columns))
        twice = names[names.duplicated()]
        require(twice.empty, f"{source} has more than one column named {', '.join(twice)}.")
        rows = frame.index if first_row is None else pd.RangeIndex(len(frame)) + first_row
        cells = {
            name: _cells(column, name in floats).array
            for name, (_, column) in zip(names, frame.items(), strict=True)
        }
        self.cells, self.source = pd.DataFrame(cells, rows).dropna(how="all"), source
        self.reading, self._semicolons = reading, semicolons
        self.decimals: dict[str, str | None] = {}  # the mark that each column turned out to have
        self.faults: list[str] = []
        self.cautions: list[str] = []

    @classmethod
    def read(cls, path: Path, known: Collection[str] = (), reading: Reading = Reading()) -> "Table":
        """Read a file whose header has some of the `known` names."""
        sheet = open_sheet(path, known, reading)
        reading.require_columns(sheet.header, path)
        return cls.of(sheet)

    @classmethod
    def of(cls, sheet: Sheet) -> "Table":
        """All of a sheet, if it is within the limits."""
        for rows, size in sheet.measure():
            require_room(rows, size, sheet.path)
        chunks = list(sheet.chunks(1 << 19))
        require(chunks, f"{sheet.path} has no rows.")
        semicolons = sheet.delimiter == ";"
        table = cls(pd.concat(chunks), str(sheet.path), None, sheet.reading, semicolons=semicolons)
        table.cautions = sheet.cautions()
        return table

    def need(self, *columns: str) -> None:
        """Insist on rows, on these columns, and on a value in every row of them."""
        if absent := [column for column in columns if column not in self.cells]:
            raise FaceageError(no_column(self.source, absent, self.cells.columns))
        require(len(self.cells), f"{self.source} has no rows.")
        for column in columns:
            self.reject(self.cells[column].isna(), f"{column} is empty")

    def reject(
        self, wrong: pd.Series, cause: str, column: str | None = None, fix: str = ""
    ) -> None:
        """Note a fault in the marked rows, quoting the first one's cell in `column`."""
        if wrong.any():
            rows = self.cells.index[wrong]
            example = f" ({str(self.cells.at[rows[0], column])[:200]!r})" if column else ""
            self.faults.append(f"{name_rows(rows)}: {cause}{example}{fix and f'. {fix}'}")

    def identifiers(self, column: str) -> pd.Series:
        """IDs, as text: 007 is not 7, and NA is somebody."""
        text = self.cells[column]
        self.reject(
            text.str.fullmatch(r"\d[.,]\d{1,5}E\+\d\d"),
            f"a spreadsheet has rounded {column}",
            column,
            "Export the column again, as text.",
        )
        return text if text.dropna().str.isascii().all() else text.str.normalize("NFC")

    def paths(self, column: str) -> pd.Series:
        """Paths with forward slashes."""
        return self.cells[column].str.replace("\\", "/", regex=False)

    def labels(self, column: str) -> pd.Series:
        """Levels, each in one spelling."""
        return levels(self.cells[column], column)

    def numbers(self, column: str) -> pd.Series:
        """A column of finite numbers."""
        if self.cells[column].dtype == float:
            values = self.cells[column]
            self.reject(np.isinf(values), f"{column} is infinite")
            return values
        text, decimal = self._filled(column), self.decimals.get(column) or self.reading.decimal
        values, self.decimals[column], unclear = read_numbers(text, decimal, self._semicolons)
        self.reject(text.notna() & ~np.isfinite(values), f"{column} is not a number", column)
        self.reject(
            unclear,
            f"the comma in {column} may mark decimals or thousands",
            column,
            "Pass data.decimal=comma for decimals, or data.decimal=point for thousands.",
        )
        return values.where(np.isfinite(values))

    def dates(self, column: str) -> pd.Series:
        """A column of dates, in any spelling that cannot be misread."""
        text, order = self._filled(column), self.reading.date_order
        values, unordered, short = read_dates(text, self.reading)
        wanted = (
            f"in the order {order}"
            if order
            else "or has its day and month in another order than the others"
        )
        unread = text.notna() & values.isna() & ~unordered
        self.reject(unread, f"{column} is not a date, {wanted}", column, "Write it as YYYY-MM-DD.")
        self.reject(
            unordered,
            f"day and month cannot be told apart in {column}",
            column,
            "Pass data.date_order=dmy, mdy or ymd.",
        )
        self.reject(
            short,
            f"{column} has a two-digit year",
            column,
            "Name the last year that it can mean, as in data.latest_year=2025.",
        )
        return values.mask(unordered | short)

    def covariate(self, column: str) -> pd.Series:
        """Numbers if every cell is one, and otherwise text."""
        text = self._filled(column)
        numeric = text.dropna().str.fullmatch(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?").all()
        if numeric:
            values = read_numbers(text, self.reading.decimal, self._semicolons).values
            if np.isfinite(values).equals(text.notna()):
                return self.numbers(column)
        return self.labels(column) if text.nunique() <= MOST_LEVELS else self.cells[column]

    def finish(self) -> None:
        """Raise one error that lists every fault noted."""
        require(not self.faults, "\n  ".join([f"{self.source} has faults:", *self.faults]))

    def _filled(self, column: str) -> pd.Series:
        text = self.cells[column]
        return text.mask(text.str.lower().isin(BLANK))


def no_column(source: object, absent: list[str], header: Collection[str]) -> str:
    """The message for a table that lacks columns."""
    listed = ", ".join(repr(name[:60]) for name in list(header)[:40])
    return (
        f"{source} has no column named {' or '.join(absent)}. Its columns are: {listed}. If one "
        f"of them is meant, pass data.columns.{absent[0]}=NAME."
    )


def _cells(column: pd.Series, keep_floats: bool) -> pd.Series:
    if column.dtype.kind == "f":  # widened first, so that float32 is the same number as text
        column = column.astype(float)
        if keep_floats:
            return column
        return pd.Series(pa.array(column).cast(pa.string()), dtype="str")  # 7.0 becomes 7
    text = column.astype("str").str.strip(SPACES)
    return text.mask(text == "")
