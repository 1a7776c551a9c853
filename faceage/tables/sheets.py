"""What every kind of table has: a header that must be found, and rows that come in chunks."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa

from faceage.errors import Caution, FaceageError, require
from faceage.tables import Reading
from faceage.tables.cells import NUMBER, InputTable

HEADER_WITHIN = 100  # rows
# The limits that the manual states.
MOST_COLUMNS, MOST_ROWS = 10_000, 10_000_000
MOST_BYTES = 2_000_000_000
ROWS_AT_ONCE, BYTES_AT_ONCE = 1 << 19, 1 << 26  # a chunk is within both


def require_room(rows: int, size: int, source: str) -> None:
    """Refuse a table with too many rows, or too many bytes, to hold in memory."""
    limit = f"{MOST_BYTES / 10**9:g} GB"
    require(
        size <= MOST_BYTES, f"{source} is over the limit of {limit} for a table, once unpacked."
    )
    require(rows <= MOST_ROWS, f"{source} has more rows than the limit of {MOST_ROWS:,}.")


def rows_at_once(row_bytes: float) -> int:
    """How many rows of this size make a chunk."""
    return max(1, min(ROWS_AT_ONCE, int(BYTES_AT_ONCE / max(1, row_bytes))))


class Sheet(ABC):
    """A table whose header has been found, and whose rows are read on demand."""

    delimiter = ""
    cautions: tuple[Caution, ...] = ()  # on what was guessed
    # The types that these columns may come in, instead of as text, where that is quicker.
    types: Mapping[str, pa.DataType] = {}

    def __init__(
        self,
        source: str,
        known: Collection[str],
        reading: Reading,
        synonyms: Mapping[str, str] = {},
    ) -> None:
        self.source, self.known, self.reading, self._synonyms = source, known, reading, synonyms
        with self._explained():
            self.header = self._open()  # as the user spells it
        width = len(self.header)
        message = f"{source} has {width:,} columns, and the limit is {MOST_COLUMNS:,}."
        require(width <= MOST_COLUMNS, message)
        self.names = reading.names(self.header, known, synonyms)

    def chunks(self, names: Collection[str] | None = None) -> Iterator[pd.DataFrame]:
        """These columns, or all that have a name, indexed by the row number that a user sees."""
        wanted = self.names if names is None else names
        places = [at for at, name in enumerate(self.names) if name and name in wanted]
        with self._explained():
            for chunk in self._chunks(places):
                yield chunk.set_axis([self.names[at] for at in places], axis=1)

    def whole(self) -> pd.DataFrame:
        """All the rows, once a pass that keeps nothing has shown them to be within the limits."""
        rows = size = 0
        with self._explained():
            for more_rows, more_bytes in self._sizes():
                rows, size = rows + more_rows, size + more_bytes
                require_room(rows, size, self.source)
        chunks = list(self.chunks())
        require(chunks, f"{self.source} has no rows.")
        return pd.concat(chunks)

    def table(
        self, rows: pd.DataFrame, floats: Collection[str] = (), coded: Collection[str] = ()
    ) -> InputTable:
        """Some of this sheet's rows, ready to convert."""
        table = InputTable(rows, self.source, self.reading, floats, self.delimiter, coded)
        table.spellings = dict(zip(self.names, self.header, strict=True))
        return table

    @abstractmethod
    def _open(self) -> list[str]:
        """Find the header, and return it."""

    @abstractmethod
    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        """The columns at these positions."""

    def _sizes(self) -> Iterable[tuple[int, int]]:
        """Numbers of rows and of unpacked bytes that add up to the table's."""
        return ()

    def _known_in(self, row: list[str]) -> int:
        return len(
            set(self.reading.names(row, self.known, self._synonyms)).intersection(self.known)
        )

    def _header_among(self, rows: list[list[str]]) -> int:
        """The position of the first row with the most known names, or else with the most words."""
        merit = list(map(self._known_in, rows))
        if not any(merit):
            widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
            merit = [
                sum(map(_is_word, row)) if 2 * width > max(widths) else -1  # which is a title
                for row, width in zip(rows, widths, strict=True)
            ]
        return merit.index(max(merit))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise FaceageError(
                f"{self.source} has characters that do not fit its encoding. Save it as UTF-8, or "
                "name the encoding, as in data.encoding=cp1252."
            ) from error
        except (ValueError, OSError, csv.Error, pa.ArrowException) as error:
            message = f"{self.source} cannot be read as a table: {error}"
            raise FaceageError(message.strip()) from error


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not NUMBER.fullmatch(cell.strip())


class FrameSheet(Sheet):
    """A DataFrame. Its rows are numbered from 1, unless its index has them `numbered` already."""

    def __init__(
        self,
        frame: pd.DataFrame,
        source: str,
        known: Collection[str],
        reading: Reading,
        synonyms: Mapping[str, str] = {},
        *,
        numbered: bool = False,
    ) -> None:
        self._frame = frame if numbered else frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
        super().__init__(source, known, reading, synonyms)

    def _open(self) -> list[str]:
        return list(map(str, self._frame.columns))

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        yield self._frame.iloc[:, places]
