"""Score files that have no header: bob's, pyeer's and trial lists.

Each is given the columns of an ordinary table, so that one reader serves them all.
"""

import re
from collections.abc import Iterator
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.scores.columns import IDS
from faceage.scores.kinds import TELLING_BY_NAME, mostly_marks, telling
from faceage.tables.cells import (
    DIFFERENT,
    NUMBER,
    PAIR_MARKS,
    SAME,
    InputTable,
    mark_words,
    mostly_numbers,
    pair_marks,
)
from faceage.tables.sheets import ROWS_AT_ONCE
from faceage.tables.text import TextSheet

ScoreFormat = Literal["auto", "table", "bob", "pyeer", "pyeer_histogram"]
BOB_COLUMNS = {
    2: ["genuine", "score"],
    4: ["enroll_subject", "probe_subject", "probe_key", "score"],
    5: ["enroll_subject", "enroll_key", "probe_subject", "probe_key", "score"],
}
MOST_BINS, MOST_COUNTED = 100_000, 1_000_000_000  # of a histogram


def name_bare_columns(sheet: TextSheet, format: ScoreFormat) -> bool:
    """If the file has no header, give it the names that its form implies, and say so."""
    line = sheet.first_line
    delimiter = _delimiter(line)
    fields = pd.Series([cell.strip('" ') for cell in line.split(delimiter or None)], dtype="str")
    numbers = fields.str.fullmatch(NUMBER.pattern, case=False)
    has_mark = mark_words(fields).isin(PAIR_MARKS).any()
    if not (numbers.any() and (numbers.iloc[-1] or has_mark)):
        return False
    require(
        len(fields) > 1 or "," not in line or sheet.reading.decimal,
        f"{sheet.source} has no header, and starts with {line[:60]!r}. If that is one number, pass "
        "data.decimal=comma. Otherwise add a header with a column named score.",
    )
    names = [f"field_{at}" for at in range(1, len(fields) + 1)]
    sheet.without_header(names, delimiter)
    if format.startswith("pyeer") or len(names) == 1:
        sheet.names = [*names[:-1], "score"]
    else:
        sheet.names = _trial_or_bob_names(sheet.table(next(sheet.chunks())), format)
    return True


def _delimiter(line: str) -> str:
    """That of a line with no header. An empty one stands for any spaces."""
    if mark := re.search("[;|]", line):
        return mark[0]
    if line.count("\t") >= 3:  # with fewer, spaces may part some of the fields
        return "\t"
    is_one_number = re.fullmatch(r"[+-]?(?:\d*,\d+|\d{1,3}(?:,\d{3}\.|\.\d{3},)\d+)", line)
    return "," if "," in line and not is_one_number and not re.search(r"[^,]\s", line) else ""


def _trial_or_bob_names(top: InputTable, format: ScoreFormat) -> list[str]:
    """A trial list has a score, a mark and perhaps two IDs, in any order. bob's score is last."""
    cells, width = top.cells, top.cells.shape[1]
    marks = [str(name) for name, column in cells.items() if _is_mark(column)]
    numeric = [str(n) for n, column in cells.items() if mostly_numbers(column) and n not in marks]
    # A score has decimals if any column does.
    numeric = [name for name in numeric if (top.scores(name) % 1 > 0).any()] or numeric
    # The mark and the score are the two columns that go together best, or else the later ones.
    trials = [
        (telling(pair_marks(cells[mark]).eq(True), top.scores(score), fewest=1), score, mark)
        for mark, score in product(marks, numeric)
    ]
    ends_in_score = cells.columns[-1] not in marks
    if trials and format != "bob":
        fit, score, mark = max(trials)
        could_be_bob = ends_in_score and width in (4, 5) and mark != cells.columns[0]
        if fit > TELLING_BY_NAME or not could_be_bob:
            require(
                width in (2, 4),
                f"{top.source} has no header, and its {width} columns are neither bob's nor a "
                "trial list's. Add a header.",
            )
            ids = iter(IDS)
            return [{score: "score", mark: "genuine"}.get(name) or next(ids) for name in cells]
    if format != "bob" and width == 3 and ends_in_score:
        return [*IDS, "score"]
    require(
        width in BOB_COLUMNS and (ends_in_score or width == 2),
        f"{top.source} has no header and {width} columns, which fit neither bob's files nor a "
        "trial list. Add a header. Or, if the score is last on each line and all the lines are of "
        "one kind, genuine or impostor, pass format=pyeer.",
    )
    return BOB_COLUMNS[width]


def _is_mark(cells: pd.Series) -> bool:
    """A column of only ones may be anything, and one of only `target` can be nothing else."""
    if mark_words(cells.head(1)).isin([*SAME, *DIFFERENT]).all():
        return mostly_marks(cells)
    marks = pair_marks(cells.dropna())
    return marks.notna().all() and marks.nunique() == 2


def looks_like_histogram(numbers: np.ndarray, genuine: pd.Series) -> bool:
    """Whether a file of bare numbers is more likely counts of the scores 0, 1, 2 and so on."""
    if not (
        3 < len(numbers) <= MOST_BINS and _are_counts(numbers) and _are_counts(genuine.dropna())
    ):
        return False
    logs = np.log1p(numbers)
    steps, spans_the_scores = np.diff(logs), len(numbers) <= 3 * genuine.max()
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    # Neighbors in a list of scores differ with twice the variance of the scores.
    is_smooth = not is_sorted and steps.var() < (1 if spans_the_scores else 0.2) * logs.var()
    return bool(is_smooth or numbers.max() > 2 * genuine.max())


def histogram_as_rows(counts: np.ndarray, source: str) -> Iterator[pd.DataFrame]:
    """The scores that pyeer's histogram counts: its first line is how many are 0."""
    require(_are_counts(counts), f"{source} is no histogram: each line must be a count.")
    ends = counts.astype(int).cumsum()
    require(
        ends[-1] <= MOST_COUNTED, f"{source} counts more scores than the limit of {MOST_COUNTED:,}."
    )
    for start in range(0, ends[-1], ROWS_AT_ONCE):
        places = np.arange(start, min(start + ROWS_AT_ONCE, ends[-1]))
        yield pd.DataFrame({"score": np.searchsorted(ends, places, "right").astype(float)})


def _are_counts(numbers: np.ndarray | pd.Series) -> bool:
    return bool(((numbers >= 0) & (numbers == np.round(numbers)) & np.isfinite(numbers)).all())
