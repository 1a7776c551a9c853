"""Read a user's table, from a file or a DataFrame, and name its faulty rows."""

import csv
import io
import re
import unicodedata
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from faceage.errors import FaceageError, require
from faceage.settings import require_choice

ORDERS = ["dmy", "mdy", "ymd"]
SYNONYMS = {"sex": "gender", "dob": "birth_date", "date_of_birth": "birth_date"}


def plain(header: object) -> str:
    """'Lapse (years) ' as 'lapse_years'."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", str(header)).lower()).strip("_")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """`columns` maps faceage's names to the file's. The rest are needed only when a run asks."""

    columns: dict[str, str] = field(default_factory=dict)
    date_order: str | None = None
    latest_year: int | None = None  # two-digit years lie in the hundred that end with this one
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        require_choice("data.date_order", self.date_order or "dmy", ORDERS)
        require_choice("data.decimal", self.decimal or "point", ["point", "comma"])
        require(
            self.latest_year is None or 1900 <= self.latest_year <= 2100,
            "data.latest_year must be a year from 1900 to 2100.",
        )
        require(
            len(set(map(plain, self.columns.values()))) == len(self.columns),
            "data.columns gives one column two names.",
        )
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise FaceageError(f"data.encoding={self.encoding} names no encoding.") from error

    def names(self, header: Iterable[object], known: Collection[str]) -> list[str]:
        """The header in faceage's words. A column with no name gets ''."""
        names = list(map(plain, header))
        chosen = {plain(theirs): plain(ours) for ours, theirs in self.columns.items()}
        taken = {ours for theirs, ours in chosen.items() if theirs in names}
        usual = {name.replace("_", ""): name for name in known}
        usual |= {theirs: ours for theirs, ours in SYNONYMS.items() if ours in known}

        def ours(name: str) -> str:
            if name in chosen:
                return chosen[name]
            if name in taken:
                return f"unused_{name}"
            meant = usual.get(name, name)
            return name if meant in taken or meant in names else meant

        return list(map(ours, names))

    def require_columns(self, header: list[str], source: object) -> None:
        """Insist that every column that `columns` names is in the header."""
        present = set(map(plain, header))
        wrong = [
            f"data.columns.{k}={v}" for k, v in self.columns.items() if plain(v) not in present
        ]
        require(
            not wrong,
            f"{source} has no column for {', '.join(wrong)}. "
            f"Its columns are: {', '.join(map(repr, header))}.",
        )


GENDERS = dict.fromkeys(["m", "male", "man"], "male")
GENDERS |= dict.fromkeys(["f", "female", "w", "woman"], "female")
RACES = {word[0]: word for word in ["white", "black", "asian", "hispanic", "other"]}
UNKNOWN = {"n/a", "#n/a", "nan", "null", "\\n", "unknown", "-", "?", ""}  # not NA: Native American


def levels(text: pd.Series, column: str) -> pd.Series:
    """Labels that differ only in case or spaces take their most frequent spelling.

    Genders become `female` and `male`. A race code such as W joins White if the column has both.
    """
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


DELIMITERS = ",;\t|"
WRAPPED = re.compile(rf'(?:^|[{DELIMITERS}])"[^"]*$')  # a cell that goes on in the next line
ENCODING_WITHIN = 1 << 25  # bytes
ERA = chardet.EncodingEra.MODERN_WEB
# A few names cannot tell these from Windows' Western code page, which is far more common.
LIKE_WESTERN = ["cp1250", "cp1254", "cp1257", "cp1258", "iso8859-2", "iso8859-9", "iso8859-13"]


class Text(Sheet):
    """Delimited text in any encoding, perhaps compressed."""

    def without_header(self, names: list[str]) -> None:
        """Read every line from the first as data, with these columns."""
        self.header, self.names, self._above, self._headed = names, names, 0, False
        self.delimiter = ";" if ";" in self.first_line else ""

    def _open(self) -> None:
        with pa.input_stream(self.path) as stream:
            start = stream.read(ENCODING_WITHIN)
        require(start.strip(), f"{self.path} is empty.")
        # A few accents would be lost among thousands of plain rows.
        telling = b"".join(line for line in start.splitlines(True) if not line.isascii())
        guess = chardet.detect(telling or start, encoding_era=ERA, exclude_encodings=LIKE_WESTERN)
        encoding = self.reading.encoding or guess["encoding"]
        require(
            encoding,
            f"{self.path} is not text. A workbook's name must end in .xlsx, and a Parquet file's "
            "in .parquet.",
        )
        self._encoding = (
            "utf-8" if encoding == "ascii" else str(encoding)
        )  # what follows may be more
        if not self.reading.encoding and not self._encoding.lower().startswith("utf"):
            self.guessed_encoding = self._encoding
        with self._text() as text:
            head = io.StringIO(text.read(1 << 20).lstrip("\ufeff"))
        lines = list(islice(head, HEADER_WITHIN)) or [""]
        self._line_bytes = len(head.getvalue()) / (1 + head.getvalue().count("\n"))
        self._has_line_feeds = b"\n" in start
        self.first_line = next((line.strip() for line in lines if line.strip()), "")
        _, self._above = self._header_among([re.split(f"[{DELIMITERS}]", line) for line in lines])
        line, self._headed = lines[self._above], True
        while self._above and WRAPPED.search(lines[self._above - 1]):
            self._above -= 1
            line = lines[self._above] + line
        marks = [mark for mark in DELIMITERS if mark in line] or ["\t"]
        sample = "".join(lines[self._above :][:20])
        dialect = clevercsv.Sniffer().sniff(sample, marks) if len(marks) > 1 else None
        self.delimiter = (dialect and dialect.delimiter) or marks[0]
        rows = csv.reader(lines[self._above :], delimiter=self.delimiter, skipinitialspace=True)
        self.header = next(rows, [])

    def _sizes(self) -> Iterator[tuple[int, int]]:
        yield -self._above - self._headed, 0
        line_end = b"\n" if self._has_line_feeds else b"\r"
        with pa.input_stream(self.path) as stream:
            while block := stream.read(1 << 22):
                yield block.count(line_end), len(block)

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), self._encoding)

    def _chunks(self, size: int, places: list[int]) -> Iterator[pd.DataFrame]:
        width = len(self.header)
        advice = f"has more than {width} cells. Put quotes around a cell that holds the separator."
        with self._text() as text:
            for _ in range(self._above):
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
                    chunksize=rows_at_once(size, self._line_bytes),
                ):
                    require(chunk.index.dtype.kind == "i", f"{self.path}: the first row {advice}")
                    chunk.index += self._above + 1
                    long = chunk.index[chunk[width].fillna("").str.strip() != ""]
                    require(long.empty, f"{self.path}, row {long.min()} {advice}")
                    yield chunk.loc[self._above + 1 + self._headed :, places]
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    row = int(line[1]) + self._above
                    raise FaceageError(f"{self.path}, row {row} {advice}") from error
                raise


MOST_UNPACKED_BYTES = 1_000_000_000
Rows = dict[int, list[str]]  # those that are not blank, by number, without blank cells at the end


class Workbook(Sheet):
    """The one sheet of a workbook that has the table."""

    def _open(self) -> None:
        sheets = self._read()
        found = {
            title: self._header_among([rows.get(n, []) for n in range(1, HEADER_WITHIN + 1)])
            for title, rows in sheets.items()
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
        rows, header_row = sheets[best[0]], found[best[0]][1] + 1
        self.header = rows.get(header_row, [])
        self._rows = {number: row for number, row in rows.items() if number > header_row}

    def _read(self) -> dict[str, Rows]:
        try:
            require(
                _unpacked_bytes(self.path) <= MOST_UNPACKED_BYTES,
                f"{self.path} is over the limit of {MOST_UNPACKED_BYTES / 10**9:g} GB for a "
                "workbook, once unpacked. Save it as CSV.",
            )
            with CalamineWorkbook.from_path(self.path) as book:
                titles = [name for name in book.sheet_names if self.reading.sheet in (None, name)]
                require(titles, f"data.sheet must be one of: {', '.join(book.sheet_names)}.")
                if _is_mostly_empty(self.path):
                    return _read_cell_by_cell(self.path, titles)
                sheets = (book.get_sheet_by_name(t, load_merged_cells=False) for t in titles)
                return {s.name: _filled(s.iter_rows()) for s in sheets if s.height}
        except (FaceageError, MemoryError):
            raise
        except Exception as error:  # damaged zip and XML raise errors of many types
            raise FaceageError(f"{self.path} cannot be read as a table: {error}") from error

    def _sizes(self) -> Iterator[tuple[int, int]]:
        yield len(self._rows), sum(len(cell) for row in self._rows.values() for cell in row)

    def _chunks(self, size: int, places: list[int]) -> Iterator[pd.DataFrame]:
        rows = self._rows.values()
        cells = {at: [row[at] if at < len(row) else "" for row in rows] for at in places}
        yield pd.DataFrame(cells, pd.Index(list(self._rows), int), dtype="str")


def _unpacked_bytes(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _is_mostly_empty(path: Path) -> bool:
    """Whether a sheet of an .xlsx file states no extent, or one of more cells than it has bytes.

    calamine is much the faster reader, but it allocates the whole extent, and one stray space in
    a far cell makes that gigabytes.
    """
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                with archive.open(member) as sheet:
                    corner = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', sheet.read(8192))
                if not corner or _column_number(corner[1]) * int(corner[2]) > member.file_size:
                    return True
    return False


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _read_cell_by_cell(path: Path, titles: list[str]) -> dict[str, Rows]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = [sheet for sheet in book.worksheets if sheet.title in titles]
        for sheet in sheets:
            sheet.reset_dimensions()  # or every row would be padded to the extent
        # calamine gives an error such as #N/A as an empty cell.
        return {
            sheet.title: _filled(
                [None if cell.data_type == "e" else cell.value for cell in row]
                for row in sheet.rows
            )
            for sheet in sheets
        }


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
