"""Read a user's table, from a file or a DataFrame, and name its faulty rows.

A `Sheet` finds the header and gives the rows in chunks. An `InputTable` turns its columns into
numbers, dates and labels, and refuses whatever could be read in two ways.
"""

import calendar
import csv
import io
import re
import unicodedata
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import field
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from pydantic import Field
from python_calamine import CalamineWorkbook

from faceage.errors import Caution, FaceageError, require
from faceage.settings import settings

SYNONYMS = {"sex": "gender", "dob": "birth_date", "date_of_birth": "birth_date"}


@settings("data", kw_only=True)
class Reading:
    """How to read a table. A run that needs one of these settings stops and names it.

    Args:
        columns: Your own column names, as in data.columns.subject=PersonID.
        date_order: dmy, mdy or ymd, where the dates do not show it.
        latest_year: The last year that a two-digit year can mean.
        decimal: The decimal mark, point or comma, where 1,234 could be either.
        encoding: The text's encoding, such as cp1252. By default it is detected.
        sheet: The sheet to read, in a workbook with several tables.

    Example:
        >>> faceage.Reading(columns={"subject": "Person ID"}, date_order="dmy").date_order
        'dmy'
    """

    columns: dict[str, str] = field(default_factory=dict)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    latest_year: Annotated[int, Field(ge=1900, le=2100)] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        distinct = set(map(snake_case, self.columns.values()))
        require(len(distinct) == len(self.columns), "data.columns gives one column two names.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise FaceageError(f"data.encoding={self.encoding} names no encoding.") from error

    def names(self, header: Iterable[object], known: Collection[str]) -> list[str]:
        """The header in faceage's words, which are the `known`. A column with no name gets ''."""
        names = list(map(snake_case, header))
        chosen = {snake_case(theirs): snake_case(ours) for ours, theirs in self.columns.items()}
        taken = {ours for theirs, ours in chosen.items() if theirs in names}
        usual = {name.replace("_", ""): name for name in known}
        usual |= {theirs: ours for theirs, ours in SYNONYMS.items() if ours in known}

        def translated(name: str) -> str:
            if name in chosen:
                return chosen[name]
            if name in taken:
                return f"unused_{name}"
            meant = usual.get(name, name)
            return name if meant in taken or meant in names else meant

        return list(map(translated, names))

    def require_columns(self, header: list[str], source: str) -> None:
        """Insist that every column that `columns` names is in the header."""
        present = set(map(snake_case, header))
        wrong = [
            f"data.columns.{ours}={theirs}"
            for ours, theirs in self.columns.items()
            if snake_case(theirs) not in present
        ]
        listed = ", ".join(map(repr, header))
        message = f"{source} has no column for {', '.join(wrong)}. Its columns are: {listed}."
        require(not wrong, message)


def snake_case(header: object) -> str:
    """'Lapse (years) ' as 'lapse_years'."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", str(header)).lower()).strip("_")


# Finding the header and the rows

PARQUET = {".parquet", ".pq"}
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
TABLES = {".csv", ".tsv", *PARQUET, *WORKBOOKS}
HEADER_WITHIN = 100  # rows
# The limits that the manual states.
MOST_COLUMNS, MOST_ROWS = 10_000, 10_000_000
MOST_BYTES, MOST_WORKBOOK_BYTES = 2_000_000_000, 1_000_000_000
ROWS_AT_ONCE, BYTES_AT_ONCE = 1 << 19, 1 << 26  # a chunk is within both
SAMPLE_ROWS = 4096  # few enough to read at once, however long they are


def open_sheet(
    source: str | Path | pd.DataFrame,
    known: Collection[str],
    reading: Reading = Reading(),
    frame_name: str = "The table",
) -> "Sheet":
    """Find the header of a file or a DataFrame, by the `known` column names that it may have."""
    if isinstance(source, pd.DataFrame):
        return FrameSheet(source, frame_name, known, reading)
    path = Path(str(source)).expanduser()
    require(path.is_file(), f"{path} is not a file.")
    if path.suffix.lower() in PARQUET:
        return ParquetSheet(str(path), known, reading)
    if path.suffix.lower() in WORKBOOKS:
        return WorkbookSheet(str(path), known, reading)
    return TextSheet(str(path), known, reading)


def require_room(rows: int, size: int, source: str) -> None:
    """Refuse a table with too many rows, or too many bytes, to hold in memory."""
    limit = f"{MOST_BYTES / 10**9:g} GB"
    require(
        size <= MOST_BYTES, f"{source} is over the limit of {limit} for a table, once unpacked."
    )
    require(rows <= MOST_ROWS, f"{source} has more rows than the limit of {MOST_ROWS:,}.")


class Sheet(ABC):
    """A table whose header has been found, and whose rows are read on demand."""

    delimiter = ""
    cautions: tuple[Caution, ...] = ()  # on what was guessed

    def __init__(self, source: str, known: Collection[str], reading: Reading) -> None:
        self.source, self.known, self.reading = source, known, reading
        with self._explained():
            self.header = self._open()  # as the user spells it
        width = len(self.header)
        message = f"{source} has {width:,} columns, and the limit is {MOST_COLUMNS:,}."
        require(width <= MOST_COLUMNS, message)
        self.names = reading.names(self.header, known)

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

    def table(self, rows: pd.DataFrame, floats: Collection[str] = ()) -> "InputTable":
        """Some of this sheet's rows, ready to convert."""
        return InputTable(rows, self.source, self.reading, floats, self.delimiter)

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
        return len(set(self.reading.names(row, self.known)).intersection(self.known))

    def _header_among(self, rows: list[list[str]]) -> int:
        """The position of the first row with the most known names, or else with the most words."""
        merit = list(map(self._known_in, rows))
        if not any(merit):
            merit = [sum(any(map(str.isalpha, cell)) for cell in row) for row in rows]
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


class FrameSheet(Sheet):
    """A DataFrame. Its rows are numbered from 1, whatever its index."""

    def __init__(
        self, frame: pd.DataFrame, source: str, known: Collection[str], reading: Reading
    ) -> None:
        self._frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
        super().__init__(source, known, reading)

    def _open(self) -> list[str]:
        return list(map(str, self._frame.columns))

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        yield self._frame.iloc[:, places]


class ParquetSheet(Sheet):
    """A Parquet file. Its rows are numbered from 1."""

    def _open(self) -> list[str]:
        names = parquet.read_schema(self.source).names
        return ["" if name.startswith("__index_level_") else name for name in names]

    def _sizes(self) -> Iterator[tuple[int, int]]:
        with parquet.ParquetFile(self.source) as file:
            yield file.metadata.num_rows, 0
            # The metadata counts a repeated text once, so the rows themselves are measured.
            for batch in file.iter_batches(SAMPLE_ROWS):
                yield 0, batch.nbytes

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        row, columns = 1, [self.header[at] for at in places]
        with parquet.ParquetFile(self.source) as file:
            sample = next(file.iter_batches(SAMPLE_ROWS, columns=columns), None)
            size = _rows_at_once(sample.nbytes / len(sample) if sample else 1)
            for batch in file.iter_batches(size, columns=columns):
                chunk = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
                yield chunk.set_axis(pd.RangeIndex(row, row + len(chunk)))
                row += len(chunk)


def _rows_at_once(row_bytes: float) -> int:
    return max(1, min(ROWS_AT_ONCE, int(BYTES_AT_ONCE / max(1, row_bytes))))


DELIMITERS = "\t,;|"  # the tab is first, so that a single column keeps its decimal commas
WRAPPED = re.compile(rf'(?:^|[{DELIMITERS}])"[^"]*$')  # a cell that goes on in the next line
ENCODING_WITHIN, HEAD_LENGTH = 1 << 25, 1 << 20  # bytes, and characters
# A few names cannot tell these from Windows' Western code page, which is far more common.
NOT_GUESSED = ["cp1250", "cp1254", "cp1257", "cp1258", "iso8859-2", "iso8859-9", "iso8859-13"]


class TextSheet(Sheet):
    """Delimited text in any encoding, perhaps compressed."""

    def without_header(self, names: list[str]) -> None:
        """Read every line as data with these columns, split at semicolons or else at spaces."""
        self.header, self.names, self._title_lines, self._header_rows = names, names, 0, 0
        self.delimiter = ";" if ";" in self.first_line else ""

    def _open(self) -> list[str]:
        with pa.input_stream(self.source) as stream:
            start = stream.read(ENCODING_WITHIN)
        require(start.strip(), f"{self.source} is empty.")
        self._encoding = self.reading.encoding or self._guess_encoding(start)
        self._line_end = b"\n" if b"\n" in start else b"\r"
        with self._text() as text:
            head = text.read(HEAD_LENGTH).lstrip("\ufeff")
        self._line_bytes = len(head) / (1 + head.count("\n"))
        lines = list(islice(io.StringIO(head), HEADER_WITHIN)) or [""]
        self.first_line = next((line.strip() for line in lines if line.strip()), "")

        at = self._header_among([re.split(f"[{DELIMITERS}]", line) for line in lines])
        header = lines[at]
        while at and WRAPPED.search(lines[at - 1]):
            at -= 1
            header = lines[at] + header
        self._title_lines, self._header_rows = at, 1
        self.delimiter = max(
            DELIMITERS, key=lambda mark: (self._known_in(header.split(mark)), header.count(mark))
        )
        return next(csv.reader(lines[at:], delimiter=self.delimiter, skipinitialspace=True), [])

    def _guess_encoding(self, start: bytes) -> str:
        # A few accents would be lost among thousands of plain rows.
        accented = b"".join(line for line in start.splitlines(True) if not line.isascii())
        encoding = chardet.detect(
            accented or start,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            exclude_encodings=NOT_GUESSED,
        )["encoding"]
        if not encoding:
            raise FaceageError(
                f"{self.source} is not text. A workbook's name must end in .xlsx, and a Parquet "
                "file's in .parquet."
            )
        if encoding == "ascii":
            return "utf-8"  # accents may follow
        if not encoding.lower().startswith("utf"):
            text = (
                f"The table is not in UTF-8, and was read as {encoding}. If its accents come out "
                "wrong, pass data.encoding=NAME."
            )
            self.cautions = (Caution("guessed_encoding", text),)
        return encoding

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.source), self._encoding)

    def _sizes(self) -> Iterator[tuple[int, int]]:
        yield -self._title_lines - self._header_rows, 0
        with pa.input_stream(self.source) as stream:
            while block := stream.read(1 << 22):
                yield block.count(self._line_end), len(block)

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        width, above = len(self.header), self._title_lines
        advice = f"has more than {width} cells. Put quotes around a cell that holds the separator."
        with self._text() as text:
            for _ in range(above):
                text.readline()
            try:
                for chunk in pd.read_csv(
                    text,
                    sep=self.delimiter or r"\s+",
                    names=range(width + 1),  # the spare column shows a row that is too long
                    dtype="str",
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    chunksize=_rows_at_once(self._line_bytes),
                ):
                    require(chunk.index.dtype.kind == "i", f"{self.source}: the first row {advice}")
                    chunk.index += above + 1
                    long = chunk.index[chunk[width].fillna("").str.strip() != ""]
                    require(long.empty, f"{self.source}, row {long.min()} {advice}")
                    yield chunk.loc[above + self._header_rows + 1 :, places]
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    row = int(line[1]) + above
                    raise FaceageError(f"{self.source}, row {row} {advice}") from error
                raise


Rows = dict[int, list[str]]  # those that are not blank, by number, without blank cells at the end


class WorkbookSheet(Sheet):
    """The one sheet of a workbook that has the table."""

    def _open(self) -> list[str]:
        sheets = {title: rows for title, rows in self._read().items() if rows}
        require(sheets, f"{self.source} is empty.")
        header_row, known = {}, {}
        for title, rows in sheets.items():
            top = [rows.get(number, []) for number in range(HEADER_WITHIN + 1)]
            header_row[title] = self._header_among(top)
            known[title] = self._known_in(top[header_row[title]])
        title, *rivals = [title for title in sheets if known[title] == max(known.values())]
        require(
            not (rivals and known[title]),
            f"{self.source} has a table on each of the sheets {', '.join([title, *rivals])}. "
            f"Choose one, as in data.sheet={title}.",
        )
        self._rows = {at: row for at, row in sheets[title].items() if at > header_row[title]}
        return sheets[title].get(header_row[title], [])

    def _read(self) -> dict[str, Rows]:
        path = Path(self.source)
        try:
            size, is_sparse = _size_and_sparseness(path)
            require(
                size <= MOST_WORKBOOK_BYTES,
                f"{path} is over the limit of {MOST_WORKBOOK_BYTES / 10**9:g} GB for a workbook, "
                "once unpacked. Save it as CSV.",
            )
            with CalamineWorkbook.from_path(path) as book:
                titles = [name for name in book.sheet_names if self.reading.sheet in (None, name)]
                require(titles, f"data.sheet must be one of: {', '.join(book.sheet_names)}.")
                # calamine is much the faster reader, but it allocates a sheet's whole extent, as
                # pandas does with any reader. One stray space in a far cell makes that gigabytes.
                if is_sparse:
                    return _read_cell_by_cell(path, titles)
                sheets = (book.get_sheet_by_name(t, load_merged_cells=False) for t in titles)
                return {sheet.name: _filled(sheet.iter_rows()) for sheet in sheets if sheet.height}
        except (FaceageError, MemoryError):
            raise
        except Exception as error:  # damaged zip and XML raise errors of many types
            raise FaceageError(f"{path} cannot be read as a table: {error}") from error

    def _sizes(self) -> Iterator[tuple[int, int]]:
        yield len(self._rows), sum(len(cell) for row in self._rows.values() for cell in row)

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        rows = self._rows.values()
        cells = {at: [row[at] if at < len(row) else "" for row in rows] for at in places}
        yield pd.DataFrame(cells, pd.Index(list(self._rows), int), dtype="str")


def _size_and_sparseness(path: Path) -> tuple[int, bool]:
    """A workbook's unpacked bytes, and whether a sheet may span more cells than it has bytes."""
    if not zipfile.is_zipfile(path):
        return path.stat().st_size, False
    is_sparse = False
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                with archive.open(member) as sheet:  # the extent is stated before the cells
                    corner = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', sheet.read(8192))
                if not corner or _column_number(corner[1]) * int(corner[2]) > member.file_size:
                    is_sparse = True
        return sum(member.file_size for member in archive.infolist()), is_sparse


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _read_cell_by_cell(path: Path, titles: list[str]) -> dict[str, Rows]:
    import openpyxl

    sheets = {}
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            if sheet.title in titles:
                sheet.reset_dimensions()  # or every row would be padded to the extent
                # An error such as #N/A is an empty cell, as it is to calamine.
                rows = ([None if c.data_type == "e" else c.value for c in r] for r in sheet.rows)
                sheets[sheet.title] = _filled(rows)
    return sheets


def _filled(rows: Iterable[Sequence[object]]) -> Rows:
    filled = {}
    for number, row in enumerate(rows, 1):
        cells = list(map(_shown, row))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            filled[number] = cells
    return filled


def _shown(cell: object) -> str:
    """A workbook holds the ID 7 as 7.0, and a date as its midnight."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return "" if cell is None else str(cell)


# Converting the columns

ROWS_NAMED = 8
MOST_LEVELS = 100  # a text column with more is no label, and keeps every spelling
GENDERS = dict.fromkeys(["m", "male", "man"], "male")
GENDERS |= dict.fromkeys(["f", "female", "w", "woman"], "female")
RACES = {word[0]: word for word in ["white", "black", "asian", "hispanic", "other"]}
UNKNOWN = {"n/a", "#n/a", "nan", "null", "\\n", "unknown", "-", "?", ""}  # not NA: Native American
BLANK = [*UNKNOWN, "na", "none", "nat", "-nan", "<na>", "."]  # in place of a number or a date
SPACES = " \t\r\n\u00a0\u2007\u202f\u200b\u3000\ufeff"
Converter = Callable[["InputTable", str], pd.Series]  # such as `InputTable.dates`


class InputTable:
    """Cells as stripped text, blank ones missing, indexed by the row number that a user sees.

    Conversions note what they cannot read, and `finish` reports all of it together. The columns
    named in `floats` are not turned into text if they are floats already.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        source: str,
        reading: Reading = Reading(),
        floats: Collection[str] = (),
        delimiter: str = "",
    ) -> None:
        twice = rows.columns[rows.columns.duplicated()]
        require(twice.empty, f"{source} has more than one column named {', '.join(twice)}.")
        cells = {name: _cells(column, name in floats).array for name, column in rows.items()}
        self.cells = pd.DataFrame(cells, rows.index).dropna(how="all")
        self.source, self.reading, self._delimiter = source, reading, delimiter
        self.decimals: dict[str, str | None] = {}  # the mark that each column turned out to have
        self._faults: list[str] = []

    @staticmethod
    def read(path: Path, known: Collection[str]) -> "InputTable":
        """All of a file whose header has some of the `known` names."""
        sheet = open_sheet(path, known)
        return sheet.table(sheet.whole())

    def need(self, *columns: str) -> None:
        """Insist on rows, on these columns, and on a value in every row of them."""
        require_header(self.source, columns, self.cells.columns, self.cells.columns)
        require(len(self.cells), f"{self.source} has no rows.")
        for column in columns:
            self.reject(self.cells[column].isna(), f"{column} is empty")

    def reject(self, wrong: pd.Series, cause: str, column: str = "", fix: str = "") -> None:
        """Note a fault in the marked rows, quoting the first one's cell in `column`."""
        if wrong.any():
            rows = self.cells.index[wrong]
            message = f"{name_rows(rows)}: {cause}"
            if column:
                message += f" ({str(self.cells.at[rows[0], column])[:200]!r})"
            self._faults.append(f"{message}. {fix}" if fix else message)

    def finish(self) -> None:
        """Raise one error that lists every fault noted."""
        require(not self._faults, "\n  ".join([f"{self.source} has faults:", *self._faults]))

    def convert(self, converters: Mapping[str, Converter]) -> pd.DataFrame:
        """Each column through its converter, or as a covariate if it has none."""
        default = InputTable.covariate
        return pd.DataFrame({n: converters.get(n, default)(self, n) for n in self.cells})

    def text(self, column: str) -> pd.Series:
        """A column as it is written."""
        return self.cells[column]

    def identifiers(self, column: str) -> pd.Series:
        """IDs, as text: 007 is not 7, and NA is somebody."""
        text = self.cells[column]
        rounded = text.str.fullmatch(r"\d[.,]\d{1,5}E\+\d\d")
        fix = "Export the column again, as text."
        self.reject(rounded, f"a spreadsheet has rounded {column}", column, fix)
        return text if text.dropna().str.isascii().all() else text.str.normalize("NFC")

    def paths(self, column: str) -> pd.Series:
        """Paths with forward slashes."""
        return self.cells[column].str.replace("\\", "/", regex=False)

    def labels(self, column: str) -> pd.Series:
        """Labels, of which those that differ only in case or spaces take their usual spelling.

        Genders become `female` and `male`. A race code such as W joins White if both occur.
        """
        text = self.cells[column]
        counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        tidy = counts.index.str.normalize("NFKC").str.split().map(" ".join)
        keys = [label.casefold().rstrip(".") for label in tidy]
        spelling: dict[str, str | None] = dict(zip(keys[::-1], tidy[::-1], strict=True))
        if column == "gender":
            spelling |= {**GENDERS, "na": None}
        if column == "race":
            spelling |= {code: spelling[word] for code, word in RACES.items() if word in spelling}
        spelling |= dict.fromkeys(UNKNOWN)
        return text.map(dict(zip(counts.index, map(spelling.get, keys), strict=True))).astype("str")

    def numbers(self, column: str) -> pd.Series:
        """A column of finite numbers, with one decimal mark throughout."""
        if self.cells[column].dtype == float:
            self.reject(np.isinf(self.cells[column]), f"{column} is infinite")
            return self.cells[column]
        text, decimal = self._filled(column), self.decimals.get(column) or self.reading.decimal
        values, self.decimals[column], unclear = _numbers(text, decimal, self._delimiter)
        self.reject(text.notna() & ~np.isfinite(values), f"{column} is not a number", column)
        fix = "Pass data.decimal=comma for decimals, or data.decimal=point for thousands."
        self.reject(unclear, f"the comma in {column} may mark decimals or thousands", column, fix)
        return values.where(np.isfinite(values))

    def dates(self, column: str) -> pd.Series:
        """A column of local dates and times, with one order of day, month and year throughout."""
        text, order = self._filled(column), self.reading.date_order
        iso = text.str.fullmatch(ISO)
        values = pd.to_datetime(text.where(iso), format="ISO8601", errors="coerce").dt.as_unit("us")
        unordered = short = pd.Series(False, text.index)
        if (others := text[~iso].dropna()).size:
            moments, unclear, two_digit_years = _dates(others, text.count(), self.reading)
            values = values.fillna(others.map(moments))
            unordered, short = text.isin(unclear), text.isin(two_digit_years)

        cause = "or has its day and month in another order than the others"
        if order:
            cause = f"in the order {order}"
        unread = text.notna() & values.isna() & ~unordered
        self.reject(unread, f"{column} is not a date, {cause}", column, "Write it as YYYY-MM-DD.")
        fix = "Pass data.date_order=dmy, mdy or ymd."
        self.reject(unordered, f"day and month cannot be told apart in {column}", column, fix)
        fix = "Name the last year that it can mean, as in data.latest_year=2025."
        self.reject(short, f"{column} has a two-digit year", column, fix)
        return values.mask(unordered | short)

    def covariate(self, column: str) -> pd.Series:
        """Numbers if every cell is one, and otherwise text."""
        text = self._filled(column)
        if text.dropna().str.fullmatch(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?").all():
            values, *_ = _numbers(text, self.reading.decimal, self._delimiter)
            if np.isfinite(values).equals(text.notna()):
                return self.numbers(column)
        return self.labels(column) if text.nunique() <= MOST_LEVELS else self.cells[column]

    def _filled(self, column: str) -> pd.Series:
        text = self.cells[column]
        return text.mask(text.str.lower().isin(BLANK))


def name_rows(rows: pd.Index) -> str:
    """'rows 2, 5 and 31 more', for a message."""
    more = f" and {len(rows) - ROWS_NAMED:,} more" if len(rows) > ROWS_NAMED else ""
    return f"{'rows' if len(rows) > 1 else 'row'} {', '.join(map(str, rows[:ROWS_NAMED]))}{more}"


def require_header(
    source: str, needed: Iterable[str], names: Collection[str], shown: Collection[str]
) -> None:
    """Insist that the `needed` are among a table's `names`, or else list its columns as `shown`."""
    if absent := [name for name in needed if name not in names]:
        listed = ", ".join(repr(name[:60]) for name in list(shown)[:40])  # a screenful at most
        raise FaceageError(
            f"{source} has no column named {' or '.join(absent)}. Its columns are: {listed}. If "
            f"one of them is meant, pass data.columns.{absent[0]}=NAME."
        )


def _cells(column: pd.Series, keep_floats: bool) -> pd.Series:
    if column.dtype.kind == "f":  # widened first, so that float32 is the same number as text
        column = column.astype(float)
        if keep_floats:
            return column
        return pd.Series(pa.array(column).cast(pa.string()), dtype="str")  # 7.0 becomes 7
    text = column.astype("str").str.strip(SPACES)
    return text.mask(text == "")


MARKS = {"point": (".", ","), "comma": (",", ".")}  # for decimals, and for thousands


def _numbers(
    text: pd.Series, decimal: str | None, delimiter: str
) -> tuple[pd.Series, str | None, pd.Series]:
    """The numbers, the decimal mark if it is known, and the cells that it would take to know it."""
    unclear = pd.Series(False, text.index)
    if decimal != "comma":
        with suppress(pa.ArrowInvalid):
            return _floats(text), decimal, unclear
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
    return _floats(bare.str.replace(mark, ".")), decimal, unclear


def _number_pattern(mark: str, thousands: str) -> str:
    """Thousands come in threes. pandas' `thousands=` would read 0,5 as 5."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


def _floats(text: pd.Series) -> pd.Series:
    """Arrow rounds correctly, so one number written in two ways ties. pandas' parser does not."""
    values = pa.array(text, pa.large_string()).cast(pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), text.index)


YEARS = range(1800, 2101)
ISO = r"(?:18|19|20)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
TIME = re.compile(  # at the end of a cell. A time zone is ignored.
    r"(?:t|,?\s+(?:at\s+)?|(?<=[a-z]\d{4}):)([01]?\d|2[0-4]):([0-5]\d)(?::(\d\d(?:\.\d+)?))?"
    r"\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:[+-]\d\d(?::?\d\d)?)?$"
)
# Weekdays, the end of 3rd, and "of".
FILLER = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b"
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


def _dates(text: pd.Series, count: int, reading: Reading) -> tuple[pd.Series, pd.Index, pd.Index]:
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
        serial = _floats(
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


def _date_words(day: str) -> str:
    """'monday, 3rd of may, 2004' as '3 may 2004', and '20040503' as '2004 05 03'."""
    if compact := re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d))?(?:\.0)?", day):
        return " ".join(compact.groups("1"))
    if re.fullmatch(r"\d{4}[.,]\d+", day):  # a decimal year, not a year and a month
        return ""
    words = re.findall(r"[0-9]+|[a-z]+", re.sub(FILLER, " ", day))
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
