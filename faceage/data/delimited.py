"""Read a table from delimited text, whatever its encoding and its separator."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa

from faceage.data.sheets import HEADER_WITHIN, Sheet, rows_at_once
from faceage.errors import FaceageError, require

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
