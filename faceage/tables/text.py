"""A table in delimited text: its encoding, its separator, its header and its rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from statistics import mode

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from faceage.errors import Caution, FaceageError, require
from faceage.tables.sheets import HEADER_WITHIN, Sheet, rows_at_once
from faceage.threads import in_threads

DELIMITERS = "\t,;|"  # the tab is first, so that a single column keeps its decimal commas
WRAPPED = re.compile(rf'(?:^|[{DELIMITERS}])"[^"]*$')  # a cell that goes on in the next line
ENCODING_WITHIN, HEAD_LENGTH = 1 << 25, 1 << 20  # bytes, and characters
BLOCK = 1 << 24  # bytes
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
        """Refuse a quoted cell that holds whole rows, as between two ditto marks.

        A note of several lines has commas too, but a space follows them, and they are not just as
        many as the rows would have.
        """
        mark, per_row = re.escape(self.delimiter or " "), len(self.header) - 1
        for _, cells in chunk.items():
            wrapped = cells[cells.str.contains("\n", regex=False)]
            later_lines = wrapped.str.replace(r"^[^\n]*", "", regex=True)
            is_exact = wrapped.str.count(mark) == per_row * wrapped.str.count(r"\n+")
            is_tight = wrapped.str.count(rf"{mark}(?![ \n])") >= per_row
            holds_row = (is_exact | is_tight) & later_lines.str.contains(r"\d")
            require(
                not holds_row.any(),
                f"{self.source}, row {wrapped.index[holds_row].min()} has a quotation mark that "
                "swallows the rows after it. Delete the mark, or write it as two inside quotes.",
            )

    def _guess_encoding(self, start: bytes) -> str:
        # A few accents would be lost among thousands of plain rows.
        is_whole = start.isascii() or b"\0" in start  # UTF-16 cannot be cut into lines so
        lines = [] if is_whole else start.splitlines(True)
        accented = b"".join(line for line in lines if not line.isascii())
        encoding = chardet.detect(
            accented or start[:HEAD_LENGTH],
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
            for start in range(0, offset, BLOCK):
                stream.read_buffer(min(BLOCK, offset - start))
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

        def parsed(block: bytes) -> tuple[pd.DataFrame | None, int]:
            if b'"' in block and not _has_simple_quotes(block, self.delimiter or " "):
                return None, 0
            if not self.delimiter and any(gap in block for gap in (b"  ", b" \n", b"\n ")):
                return None, 0
            try:
                return arrow_csv.read_csv(pa.py_buffer(block), **options).to_pandas(), len(block)
            except pa.ArrowInvalid:
                return None, 0

        with io.BufferedReader(pa.input_stream(self.source)) as file:
            lines = self._title_lines + self._header_rows
            offset = sum(len(file.readline()) for _ in range(lines))
            blocks = iter(lambda: file.read(BLOCK) + file.readline(), b"")
            for rows, size in in_threads(parsed, blocks, 1):  # while the last rows are checked
                if rows is None:
                    return
                rows.index += lines + 1
                lines, offset = lines + len(rows), offset + size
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
                    chunksize=rows_at_once(self._line_bytes),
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
