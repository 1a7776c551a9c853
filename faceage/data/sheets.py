"""Find the header and the rows of a table, and read those of a Parquet file."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from faceage.data.reading import Reading
from faceage.errors import FaceageError, require

PARQUET = {".parquet", ".pq"}
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
TABLES = {".csv", ".tsv", *PARQUET, *WORKBOOKS}
HEADER_WITHIN = 100  # rows
MOST_COLUMNS = 10_000
SAMPLE_ROWS = 4096
BYTES_AT_ONCE = 1 << 26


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

    def measure(self) -> Iterator[tuple[int, int]]:
        """The rows and the unpacked bytes so far, again and again, in a pass that keeps nothing."""
        rows = size = 0
        with self._explained():
            for more_rows, more_bytes in self._sizes():
                rows, size = rows + more_rows, size + more_bytes
                yield rows, size

    @abstractmethod
    def _sizes(self) -> Iterator[tuple[int, int]]: ...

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
        except (ValueError, OSError, csv.Error, pa.ArrowException) as error:
            raise FaceageError(f"{self.path} cannot be read as a table: {error}".strip()) from error


class Parquet(Sheet):
    def _sizes(self) -> Iterator[tuple[int, int]]:
        with parquet.ParquetFile(self.path) as file:
            yield file.metadata.num_rows, 0
            # The metadata counts a repeated text once, so the rows themselves are measured.
            for batch in file.iter_batches(SAMPLE_ROWS):
                yield 0, batch.nbytes

    def _open(self) -> None:
        names = parquet.read_schema(self.path).names
        self.header = ["" if name.startswith("__index_level_") else name for name in names]

    def _chunks(self, size: int, places: list[int]) -> Iterator[pd.DataFrame]:
        row, columns = 1, [self.header[at] for at in places]
        with parquet.ParquetFile(self.path) as file:
            for sample in islice(file.iter_batches(SAMPLE_ROWS, columns=columns), 1):
                size = rows_at_once(size, sample.nbytes / max(1, len(sample)))
            for batch in file.iter_batches(size, columns=columns):
                chunk = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
                yield chunk.set_axis(pd.RangeIndex(row, row := row + len(chunk)))


def rows_at_once(most: int, row_bytes: float) -> int:
    """How many rows to read in one chunk: fewer than `most` if they are long."""
    return max(1, min(most, int(BYTES_AT_ONCE / max(1, row_bytes))))
