"""Stream the comparisons in a score file: a table, bob's formats, or pyeer's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import parquet

from faceage.data.tables import PARQUET, name_rows
from faceage.errors import FaceageError, require
from faceage.settings import require_choice

FORMATS = ["auto", "table", "bob", "pyeer"]
ROWS_AT_ONCE = 1 << 19
BOB_COLUMNS = {
    2: ["genuine", "score"],
    4: ["enroll_subject", "probe_subject", "probe_key", "score"],
    5: ["enroll_subject", "enroll_key", "probe_subject", "probe_key", "score"],
}
SUBJECTS = ["enroll_subject", "probe_subject"]
ALIASES = {
    "bio_ref_subject_id": "enroll_subject",
    "probe_subject_id": "probe_subject",
    "subject_a": "enroll_subject",
    "subject_b": "probe_subject",
}


@dataclass(frozen=True)
class ScoreFile:
    """With `distance`, the file's numbers are negated, so that higher means more alike."""

    path: Path
    format: str = "auto"
    distance: bool = False

    def __post_init__(self) -> None:
        require_choice("format", self.format, FORMATS)
        require(self.path.is_file(), f"{self.path} is not a file.")

    @cached_property
    def columns(self) -> list[str]:
        """The file's columns, in this project's words."""
        if self.has_header:
            names = [str(name).strip().lower() for name in self._first_row]
            names = [ALIASES.get(name, name.replace("bio_ref_", "enroll_")) for name in names]
            listed = ", ".join(map(repr, self._first_row))
            require("score" in names, f"{self.path} has no column named score. It has: {listed}.")
            require(len(set(names)) == len(names), f"{self.path} repeats a column: {listed}.")
            return names
        width = len(self._first_row)
        if self.format == "pyeer" or width == 1:
            return [*(f"field_{at}" for at in range(width - 1)), "score"]
        require(
            width in BOB_COLUMNS,
            f"{self.path} has no header and {width} columns, but bob's files have 2, 4 or 5. "
            "If the score is last on each line, pass format=pyeer.",
        )
        return BOB_COLUMNS[width]

    @property
    def has_header(self) -> bool:
        numeric = pd.to_numeric(pd.Series(self._first_row[-1:]).replace("nan", "0"), "coerce")
        return self.format == "table" or bool(numeric.isna().all())

    @property
    def is_anonymous(self) -> bool:
        return not {"subject", "probe_subject"} & set(self.columns)

    @property
    def is_labeled(self) -> bool:
        """Whether each row says if it is genuine or an impostor."""
        return set(SUBJECTS) <= set(self.columns) or "genuine" in self.columns

    def chunks(self, *, everything: bool = False) -> Iterator[pd.DataFrame]:
        """Rows indexed by row number, with `score` as a number, NaN for a failure to acquire.

        A labeled file's rows also have `genuine`. Only `everything` keeps the other columns.
        """
        needed = {"score", "genuine", "probe_key", *SUBJECTS}
        try:
            for chunk in self._read(
                [name for name in self.columns if everything or name in needed]
            ):
                yield _checked(chunk, self.path, self.distance)
        except (ValueError, OSError) as error:
            raise FaceageError(f"{self.path} cannot be read as scores: {error}") from error

    @cached_property
    def _first_row(self) -> list[str]:
        try:
            if self.path.suffix.lower() in PARQUET:
                return parquet.read_schema(self.path).names
            row = pd.read_csv(self.path, header=None, nrows=1, dtype=str, keep_default_na=False)
        except (ValueError, OSError) as error:
            raise FaceageError(f"{self.path} cannot be read as scores: {error}") from error
        cells = row.iloc[0].tolist()
        if len(cells) > 1 and "score" not in map(str.lower, map(str.strip, cells)):
            raise FaceageError(f"{self.path} has no column named score. Row 1 is: {cells}.")
        return cells if len(cells) > 1 else cells[0].split()

    def _read(self, names: list[str]) -> Iterator[pd.DataFrame]:
        if self.path.suffix.lower() in PARQUET:
            stored, row = dict(zip(self.columns, self._first_row, strict=True)), 1
            file = parquet.ParquetFile(self.path)
            for batch in file.iter_batches(ROWS_AT_ONCE, columns=[stored[name] for name in names]):
                chunk = batch.rename_columns(names).to_pandas(types_mapper=pd.ArrowDtype)
                types = {name: float if name == "score" else "str" for name in names}
                yield chunk.astype(types).set_axis(pd.RangeIndex(row, row := row + len(chunk)))
            return
        with pd.read_csv(
            self.path,
            sep="," if self.has_header else r"\s+",
            header=0 if self.has_header else None,
            names=self.columns,
            index_col=False,
            dtype={name: float if name == "score" else "str" for name in self.columns},
            keep_default_na=False,
            na_values={"score": ["", "nan", "NaN", "NA"]},
            chunksize=ROWS_AT_ONCE,
        ) as chunks:
            for chunk in chunks:
                yield chunk[names].set_axis(chunk.index + 1 + self.has_header)


def impostor_frame(frame: pd.DataFrame, distance: bool) -> pd.DataFrame:
    """Impostor scores in memory, in the form of `ScoreFile.chunks`."""
    frame = frame.rename(columns=ALIASES)
    require("score" in frame, "The table of impostors has no column named score.")
    rows = frame[frame.columns.intersection([*SUBJECTS, "probe_key"])].astype("str")
    return _checked(rows.assign(score=frame["score"].astype(float)), "The impostors", distance)


def _checked(chunk: pd.DataFrame, source: object, distance: bool) -> pd.DataFrame:
    def reject(wrong: pd.Series, cause: str) -> None:
        require(not wrong.any(), f"{source}, {name_rows(chunk.index[wrong])}: {cause}.")

    reject(np.isinf(chunk["score"]), "the score is infinite")
    if set(SUBJECTS) <= set(chunk):
        first, second = (chunk[name].fillna("").str.strip() for name in SUBJECTS)
        reject(first.eq("") | second.eq(""), "a subject is missing")
        chunk = chunk.assign(enroll_subject=first, probe_subject=second, genuine=first == second)
    elif "genuine" in chunk:
        label = pd.to_numeric(chunk["genuine"], errors="coerce")
        reject(label.abs() != 1, "the label is not 1 or -1. Is this format=pyeer?")
        chunk = chunk.assign(genuine=label == 1)
    else:
        chunk = chunk.drop(columns=SUBJECTS, errors="ignore")
    return chunk.assign(score=-chunk["score"]) if distance else chunk
