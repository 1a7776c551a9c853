"""Open a file or a DataFrame as a table: find its header, and give its rows in chunks."""

import csv
import io
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice, takewhile
from math import prod
from pathlib import Path
from statistics import mode

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from faceage.errors import Caution, FaceageError, require
from faceage.tables import Reading
from faceage.tables.cells import NUMBER, InputTable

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
    synonyms: Mapping[str, str] = {},
) -> "Sheet":
    """Find the header of a file or a DataFrame, by the `known` column names that it may have."""
    if isinstance(source, pd.DataFrame):
        return FrameSheet(source, frame_name, known, reading, synonyms)
    path = Path(str(source)).expanduser()
    require(path.is_file(), f"{path} is not a file.")
    if path.suffix.lower() in PARQUET:
        return ParquetSheet(str(path), known, reading, synonyms)
    if path.suffix.lower() in WORKBOOKS:
        return WorkbookSheet(str(path), known, reading, synonyms)
    return TextSheet(str(path), known, reading, synonyms)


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


class ParquetSheet(Sheet):
    """A Parquet file. Its rows are numbered from 1."""

    def _open(self) -> list[str]:
        self._stored = parquet.read_schema(self.source).names
        return ["" if name.startswith("__index_level_") else name for name in self._stored]

    def _sizes(self) -> Iterator[tuple[int, int]]:
        with parquet.ParquetFile(self.source) as file:
            yield file.metadata.num_rows, 0
            # The metadata counts a repeated text once, so the rows themselves are measured.
            for batch in file.iter_batches(SAMPLE_ROWS):
                yield 0, batch.nbytes

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        row, columns = 1, [self._stored[at] for at in places]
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

    def without_header(self, names: list[str], delimiter: str) -> None:
        """Read every line as data with these columns, split at this mark or else at spaces."""
        self.header = names
        self.names = names
        self._title_lines = self._comments
        self._header_rows = 0
        self.delimiter = delimiter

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
        self._comments = sum(1 for _ in takewhile(lambda line: line.startswith("# "), lines))
        self.first_line = next(
            (line.strip() for line in lines[self._comments :] if line.strip()), ""
        )
        if spaced := self._spaced_header(lines):
            return spaced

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

    def _spaced_header(self, lines: list[str]) -> list[str]:
        """The header, if nothing but spaces separates the cells, and otherwise an empty list."""
        # A comma between digits may be a decimal mark.
        bare = [re.sub(r'"[^"]*"|(?<=\d),(?=\d)', "", line) for line in lines if line.strip()]
        if 2 * sum(bool(re.search(f"[{DELIMITERS}]", line)) for line in bare) >= len(bare):
            return []
        rows = [re.findall(r'"[^"]*"|\S+', line.removeprefix("#")) for line in lines]
        width = mode(len(row) for row in reversed(rows) if row)
        # R leaves out the name of its first column.
        fits = [
            len(row) in (width, width - 1) and not re.search(f"[{DELIMITERS}]", line)
            for row, line in zip(rows, lines, strict=True)
        ]
        at = self._header_among([row if fit else [] for row, fit in zip(rows, fits, strict=True)])
        if not fits[at] or len(rows[at]) < 2:
            return []
        self._title_lines, self._header_rows = at + 1, 0
        return [""] * (width - len(rows[at])) + [cell.strip('"') for cell in rows[at]]

    def _require_own_rows(self, chunk: pd.DataFrame) -> None:
        """Refuse a quoted cell that holds whole rows, as between two ditto marks."""
        for _, cells in chunk.items():
            wrapped = cells[cells.str.contains("\n", regex=False)]
            later_lines = wrapped.str.replace(r"^[^\n]*", "", regex=True)
            marks = wrapped.str.count(re.escape(self.delimiter or " "))
            holds_row = (marks >= len(self.header) - 1) & later_lines.str.contains(r"\d")
            require(
                not holds_row.any(),
                f"{self.source}, row {wrapped.index[holds_row].min()} has a quotation mark that "
                "swallows the rows after it. Delete the mark, or write it as two inside quotes.",
            )

    def _guess_encoding(self, start: bytes) -> str:
        # A few accents would be lost among thousands of plain rows.
        lines = [] if b"\0" in start else start.splitlines(True)  # UTF-16 cannot be cut so
        accented = b"".join(line for line in lines if not line.isascii())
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

    def _text(self, offset: int = 0) -> io.TextIOWrapper:
        stream = pa.input_stream(self.source)
        if stream.seekable():
            stream.seek(offset)
        else:  # it is compressed
            for start in range(0, offset, BYTES_AT_ONCE):
                stream.read_buffer(min(BYTES_AT_ONCE, offset - start))
        return io.TextIOWrapper(stream, self._encoding)

    def _sizes(self) -> Iterator[tuple[int, int]]:
        yield -self._title_lines - self._header_rows, 0
        with pa.input_stream(self.source) as stream:
            while block := stream.read(1 << 22):
                yield block.count(self._line_end), len(block)

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        lines = offset = 0
        for chunk, offset in self._regular_chunks(places):  # noqa: B007 (the last one is needed)
            lines = chunk.index[-1]
            yield chunk
        yield from self._any_chunks(places, lines, offset)

    def _regular_chunks(self, places: list[int]) -> Iterator[tuple[pd.DataFrame, int]]:
        """The leading blocks in which each line is a full row, and the byte at which each ends.

        Arrow reads those ten times as fast as pandas, and knows no short row or decimal comma.
        """
        is_plain = self._encoding == "utf-8" and self._line_end == b"\n"
        is_plain &= not any("\n" in name for name in self.header)
        if not (self.types and is_plain and self.reading.decimal != "comma"):
            return
        types = {str(at): self.types.get(self.names[at], pa.large_string()) for at in places}
        options = {
            "read_options": arrow_csv.ReadOptions(
                column_names=list(map(str, range(len(self.header))))
            ),
            "parse_options": arrow_csv.ParseOptions(
                delimiter=self.delimiter or " ", ignore_empty_lines=False
            ),
            "convert_options": arrow_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=["", "NA", "NULL"]
            ),
        }
        with io.BufferedReader(pa.input_stream(self.source)) as file:
            lines = self._title_lines + self._header_rows
            offset = sum(len(file.readline()) for _ in range(lines))
            while block := file.read(BYTES_AT_ONCE // 2) + file.readline():
                if b'"' in block and not _has_simple_quotes(block, self.delimiter or " "):
                    return
                if not self.delimiter and any(gap in block for gap in (b"  ", b" \n", b"\n ")):
                    return
                try:
                    rows = arrow_csv.read_csv(pa.py_buffer(block), **options).to_pandas()
                except pa.ArrowInvalid:
                    return
                rows.index += lines + 1
                lines, offset = lines + len(rows), offset + len(block)
                yield rows, offset

    def _any_chunks(self, places: list[int], lines: int, offset: int) -> Iterator[pd.DataFrame]:
        """The rows after the first so many `lines`, which end at this byte."""
        width, above = len(self.header), lines or self._title_lines
        advice = f"has more than {width} cells. Put quotes around a cell that holds the separator."
        with self._text(offset) as text:
            for _ in range(above - lines):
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
                    rows = chunk.loc[self._title_lines + self._header_rows + 1 :]
                    self._require_own_rows(rows)
                    if not self.delimiter:  # a short line's cells would stand in other columns
                        short = rows.index[
                            (rows[0].fillna("") != "") & (rows[width - 1].fillna("") == "")
                        ]
                        require(
                            short.empty,
                            f"{self.source}, row {short.min()}: the line has too few fields. "
                            "Write NaN for one that is missing.",
                        )
                    if len(rows) or not lines:
                        yield rows[places]
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    row = int(line[1]) + above
                    raise FaceageError(f"{self.source}, row {row} {advice}") from error
                if line := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                    cause = (
                        f"row {int(line[1]) + above + 1} has a quotation mark that is never closed"
                    )
                    raise FaceageError(f"{self.source}, {cause}.") from error
                raise


def _has_simple_quotes(block: bytes, delimiter: str) -> bool:
    """Whether each quoted cell ends on its line, and starts right after the separator."""
    marks = np.frombuffer(block, np.uint8)
    quotes, line_ends = np.flatnonzero(marks == ord('"')), np.flatnonzero(marks == ord("\n"))
    is_padded = delimiter != " " and b' "' in block
    return not (is_padded or len(quotes) % 2 or (np.searchsorted(quotes, line_ends) % 2).any())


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
    from openpyxl.utils import coordinate_to_tuple

    if not zipfile.is_zipfile(path):
        return path.stat().st_size, False
    is_sparse = False
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                with archive.open(member) as sheet:  # the extent is stated before the cells
                    corner = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+\d+)"', sheet.read(8192))
                if not corner or prod(coordinate_to_tuple(corner[1].decode())) > member.file_size:
                    is_sparse = True
        return sum(member.file_size for member in archive.infolist()), is_sparse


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
