"""Read the table in a workbook, in memory that follows its filled cells and not its extent."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook

from faceage.data.sheets import HEADER_WITHIN, Sheet
from faceage.errors import FaceageError, require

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
