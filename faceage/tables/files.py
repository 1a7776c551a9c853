"""Open a file of any kind, or a DataFrame, as a `Sheet`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from faceage.errors import require
from faceage.tables import Reading
from faceage.tables.sheets import FrameSheet, Sheet, rows_at_once
from faceage.tables.text import TextSheet
from faceage.tables.workbooks import WorkbookSheet

PARQUET = {".parquet", ".pq"}
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
TABLES = {".csv", ".tsv", *PARQUET, *WORKBOOKS}
SAMPLE_ROWS = 4096  # few enough to read at once, however long they are


def open_sheet(
    source: str | Path | pd.DataFrame,
    known: Collection[str],
    reading: Reading = Reading(),
    frame_name: str = "The table",
    synonyms: Mapping[str, str] = {},
) -> Sheet:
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
            size = rows_at_once(sample.nbytes / len(sample) if sample else 1)
            for batch in file.iter_batches(size, columns=columns):
                chunk = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
                yield chunk.set_axis(pd.RangeIndex(row, row + len(chunk)))
                row += len(chunk)
