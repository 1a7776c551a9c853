"""Read a user's table as text, and turn its columns into numbers and dates, fault by fault."""

from pathlib import Path

import numpy as np
import pandas as pd

from faceage.errors import FaceageError, require

ROWS_NAMED = 8
PARQUET = {".parquet", ".pq"}


def name_rows(rows: pd.Index) -> str:
    """'rows 2, 5 and 31 more', for a message."""
    more = f" and {len(rows) - ROWS_NAMED:,} more" if len(rows) > ROWS_NAMED else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:ROWS_NAMED]))}{more}"


class Table:
    """Cells as stripped text, blank ones missing, indexed by the row number that a user sees.

    Conversions note what they cannot read, and `finish` reports all of it together.
    """

    def __init__(self, frame: pd.DataFrame, source: str, first_row: int | None = 1) -> None:
        """With `first_row=None`, the frame's index already holds the row numbers."""
        cells = frame.astype("str")
        if first_row is not None:
            cells.index = pd.RangeIndex(len(frame)) + first_row
        cells.columns = cells.columns.astype(str).str.strip().str.lower()
        twice = cells.columns[cells.columns.duplicated()]
        require(twice.empty, f"{source} has more than one column named {', '.join(twice)}.")
        cells = cells.apply(lambda column: column.str.strip()).replace("", np.nan)
        self.cells, self.source = cells.dropna(how="all"), source
        self._faults: list[str] = []
        require(len(self.cells), f"{source} has no rows.")

    @classmethod
    def read(cls, path: Path) -> "Table":
        """Read a Parquet file, or a UTF-8 CSV file, whose header is row 1."""
        require(path.is_file(), f"{path} is not a file.")
        try:
            if path.suffix.lower() in PARQUET:
                return cls(pd.read_parquet(path, dtype_backend="pyarrow"), str(path))
            # With no header given, a row that is too long is an error and not a shifted row.
            rows = pd.read_csv(
                path, header=None, dtype=str, keep_default_na=False, skip_blank_lines=False
            )
        except (ValueError, OSError) as error:
            raise FaceageError(f"{path} is not a UTF-8 CSV or a Parquet file: {error}") from error
        named = rows.iloc[0].str.strip().ne("")
        return cls(rows.loc[1:, named].set_axis(rows.iloc[0][named], axis=1), str(path), 2)

    def need(self, *columns: str) -> None:
        """Insist on these columns, and on a value in every row of them."""
        absent = [column for column in columns if column not in self.cells]
        require(
            not absent,
            f"{self.source} has no column named {' or '.join(absent)}. "
            f"Its columns are: {', '.join(map(repr, self.cells.columns))}.",
        )
        for column in columns:
            self.reject(self.cells[column].isna(), f"{column} is empty")

    def reject(self, wrong: pd.Series, cause: str, column: str | None = None) -> None:
        """Note a fault in the marked rows, quoting the first one's cell in `column`."""
        if wrong.any():
            rows = self.cells.index[wrong]
            example = f" ({self.cells.at[rows[0], column]!r})" if column else ""
            self._faults.append(f"{name_rows(rows)}: {cause}{example}")

    def numbers(self, column: str) -> pd.Series:
        """A column of finite numbers."""
        text = self.cells[column]
        finite = np.isfinite(pd.to_numeric(text, errors="coerce").astype(float))
        self.reject(text.notna() & ~finite, f"{column} is not a number", column)
        return text.where(finite).astype(float)  # to_numeric may be off in the last digit

    def dates(self, column: str) -> pd.Series:
        """A column of ISO 8601 dates. Other spellings are refused, since they can be misread."""
        text = self.cells[column]
        dated = text.where(text.str.match(r"\d{4}"))  # pandas would take "now" for a date
        values = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
        self.reject(text.notna() & values.isna(), f"{column} is not written YYYY-MM-DD", column)
        return values.dt.tz_localize(None)

    def covariate(self, column: str) -> pd.Series:
        """Numbers if every cell is one, and otherwise text."""
        text = self.cells[column]
        try:
            return text.astype(float)
        except ValueError:
            return text

    def finish(self) -> None:
        """Raise one error that lists every fault noted."""
        require(not self._faults, "\n  ".join([f"{self.source} has faults:", *self._faults]))
