"""A table on a sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from math import prod
from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook

from faceage.errors import FaceageError, require
from faceage.tables.sheets import HEADER_WITHIN, Sheet

MOST_WORKBOOK_BYTES = 1_000_000_000  # the manual states it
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
