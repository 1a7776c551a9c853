"""Find the header and the rows of a table, and read those of a workbook or a Parquet file."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from faceage.data.reading import Reading
from faceage.errors import FaceageError, require

PARQUET = {".parquet", ".pq"}
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
TABLES = {".csv", ".tsv", *PARQUET, *WORKBOOKS}
HEADER_WITHIN = 100  # rows
MOST_COLUMNS = 10_000
MOST_WORKBOOK_BYTES = 200_000_000


class Sheet(ABC):
    """A file's table. Its header is the first row that has the most of the `known` names."""

    header: list[str]  # as the file spells it
    delimiter = ""
    guessed_encoding = ""  # unless it is Unicode, which cannot be mistaken

    def __init__(self, path: Path, known: Collection[str], reading: Reading) -> None:
        self.path, self.known, self.reading = path, known, reading
        with self._explained():
            self._open()
        require(
            len(self.header) <= MOST_COLUMNS,
            f"{path} has {len(self.header):,} columns, and the limit is {MOST_COLUMNS:,}.",
        )
        self.names = reading.names(self.header, known)

    def chunks(self, size: int, names: Collection[str] | None = None) -> Iterator[pd.DataFrame]:
        """These columns, or all that have a name, indexed by the row number that a user sees."""
        places = [at for at, n in enumerate(self.names) if n and (names is None or n in names)]
        with self._explained():
            for chunk in self._chunks(size, places):
                yield chunk.set_axis([self.names[at] for at in places], axis=1)

    def cautions(self) -> list[str]:
        """What was guessed about the file."""
        text = (
            f"The table is not in UTF-8, and was read as {self.guessed_encoding}. If its accents "
            "come out wrong, pass data.encoding=NAME."
        )
        return [text] if self.guessed_encoding else []

    def declared_rows(self) -> int:
        """The number of rows, if the file states it."""
        return 0

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _chunks(self, size: int, places: list[int]) -> Iterator[pd.DataFrame]: ...

    def _header_among(self, rows: list[list[str]]) -> tuple[int, int]:
        """How many known names the header has, and its place."""
        found = [len({*self.reading.names(row, self.known)} & {*self.known}) for row in rows]
        worded = [sum(any(map(str.isalpha, cell)) for cell in row) for row in rows]
        merit = found if any(found) else worded
        return max(found, default=0), merit.index(max(merit)) if rows else 0

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise FaceageError(
                f"{self.path} has characters that do not fit its encoding. Save it as UTF-8, or "
                "name the encoding, as in data.encoding=cp1252."
            ) from error
        except (ValueError, OSError, csv.Error, CalamineError, pa.ArrowException) as error:
            raise FaceageError(f"{self.path} cannot be read as a table: {error}".strip()) from error


class Workbook(Sheet):
    """The one sheet of a workbook that has the table."""

    def _open(self) -> None:
        require(
            self.path.stat().st_size <= MOST_WORKBOOK_BYTES,
            f"{self.path} is over the limit of {MOST_WORKBOOK_BYTES // 10**6} MB for a workbook. "
            "Save it as CSV.",
        )
        with CalamineWorkbook.from_path(self.path) as book:
            titles = [name for name in book.sheet_names if self.reading.sheet in (None, name)]
            require(titles, f"data.sheet must be one of: {', '.join(book.sheet_names)}.")
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
            grids = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
        found = {
            title: self._header_among([list(map(_shown, row)) for row in rows[:HEADER_WITHIN]])
            for title, rows in grids.items()
            if rows
        }
        require(found, f"{self.path} is empty.")
        most = max(names for names, _ in found.values())
        best = [title for title, (names, _) in found.items() if names == most]
        require(
            len(best) == 1 or not most,
            f"{self.path} has a table on each of the sheets {', '.join(best)}. Choose one, as in "
            f"data.sheet={best[0]}.",
        )
        rows, at = grids[best[0]], found[best[0]][1]
        self.header, self._rows, self._first = list(map(_shown, rows[at])), rows[at + 1 :], at + 2

    def _chunks(self, size: int, places: list[int]) -> Iterator[pd.DataFrame]:
        cells = {at: [_shown(row[at]) for row in self._rows] for at in places}
        yield pd.DataFrame(cells, pd.RangeIndex(len(self._rows)) + self._first, dtype="str")


def _shown(cell: object) -> str:
    """A workbook holds the ID 7 as 7.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


class Parquet(Sheet):
    def declared_rows(self) -> int:
        return parquet.read_metadata(self.path).num_rows

    def _open(self) -> None:
        names = parquet.read_schema(self.path).names
        self.header = ["" if name.startswith("__index_level_") else name for name in names]

    def _chunks(self, size: int, places: list[int]) -> Iterator[pd.DataFrame]:
        row = 1
        with parquet.ParquetFile(self.path) as file:
            for batch in file.iter_batches(size, columns=[self.header[at] for at in places]):
                chunk = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
                yield chunk.set_axis(pd.RangeIndex(row, row := row + len(chunk)))
