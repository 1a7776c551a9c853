"""Score files that are not a table with a header: bob's, pyeer's, trial lists and matrices.

Each is given the columns of an ordinary table, so that one reader serves them all.
"""

import re
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.scores.columns import IDS, KNOWN, holds_marks
from faceage.tables.cells import DIFFERENT, NUMBER, SAME, mark_words
from faceage.tables.sheets import MOST_ROWS, ROWS_AT_ONCE, FrameSheet, Sheet, TextSheet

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
    has_commas = line.count(",") > 1 and not re.search(r"[;\t]|[^,] +[^,]", line)
    delimiter = ";" if ";" in line else "," if has_commas else ""
    fields = [cell.strip('" ') for cell in line.split(delimiter or None)]
    numbers = [bool(NUMBER.fullmatch(field)) for field in fields]
    ends_in_mark = any(numbers) and holds_marks(pd.Series(fields[-1:]))
    if not fields or not (numbers[-1] or ends_in_mark):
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
        top = sheet.table(next(sheet.chunks())).cells
        sheet.names = _trial_or_bob_names(top, sheet.source, format)
    return True


def _trial_or_bob_names(top: pd.DataFrame, source: str, format: ScoreFormat) -> list[str]:
    """A trial list has a score, a mark and perhaps two IDs, in any order. bob's score is last."""
    width, marks = top.shape[1], [name for name, cells in top.items() if _is_mark(cells)]
    numeric = [
        n
        for n, cells in top.items()
        if cells.dropna().str.fullmatch(NUMBER.pattern, case=False).all()
    ]
    scores = [name for name in numeric if name not in marks]
    ends_in_score = top.columns[-1] not in marks
    same_subject = width in (4, 5) and (top.iloc[:, 0] == top.iloc[:, width - 3]).mean() > 0
    # The second and third of bob's fields are IDs, which a mark before them may equal by chance.
    is_bob = ends_in_score and same_subject and top.columns[0] not in marks
    if format != "bob" and not is_bob and scores and len(marks) == 1 and width in (2, 4):
        score = max(reversed(scores), key=lambda name: top[name].str.contains("[.,]").any())
        ids = iter(IDS)
        return ["score" if n == score else "genuine" if n in marks else next(ids) for n in top]
    if format != "bob" and width == 3 and ends_in_score and not marks:
        return [*IDS, "score"]
    require(
        width in BOB_COLUMNS and (ends_in_score or width == 2),
        f"{source} has no header and {width} columns, which fit neither bob's files nor a trial "
        "list. Add a header. Or, if the score is last on each line and all the lines are of one "
        "kind, genuine or impostor, pass format=pyeer.",
    )
    return BOB_COLUMNS[width]


def _is_mark(cells: pd.Series) -> bool:
    """A column of only ones may be anything, and one of only `target` can be nothing else."""
    if not holds_marks(cells):
        return False
    return cells.nunique() > 1 or mark_words(cells.head(1)).isin([*SAME, *DIFFERENT]).all()


def matrix_as_rows(sheet: Sheet) -> FrameSheet | None:
    """A row for each cell, if the sheet is a matrix of scores with IDs along its top and its side.

    The IDs are subjects, or paths in a folder for each subject. A row is a probe, unless only the
    columns repeat their subjects. Messages then give a cell as (row, column).
    """
    side = sheet.header.index("") if "" in sheet.header else 0
    places = [at for at, name in enumerate(sheet.header) if at != side and name.strip()]
    if len(places) < 2 or sum(name in KNOWN for name in sheet.names) > 1:
        return None
    names, sheet.names = sheet.names, [str(at) for at in range(len(sheet.header))]
    try:
        top = sheet.table(next(sheet.chunks([str(side), str(places[0])]), pd.DataFrame())).cells
        across = pd.Series([sheet.header[at].strip() for at in places], dtype="str")
        if top.empty or not _is_matrix(
            sheet.header[side], across, top[str(side)], top[str(places[0])]
        ):
            return None
        whole = sheet.whole()
    finally:
        sheet.names = names
    down = sheet.table(whole[[str(side)]]).cells.iloc[:, 0]
    require(
        len(down) * len(across) <= MOST_ROWS,
        f"{sheet.source} is a matrix of more than {MOST_ROWS:,} scores, which is the limit. Save "
        "it with a row for each comparison.",
    )
    cells = whole.loc[down.index].iloc[:, places].to_numpy().ravel()
    index = pd.MultiIndex.from_product([down.index, np.add(places, 1)])
    table = sheet.table(pd.DataFrame({"score": cells}, index), floats=["score"])
    scores = table.scores("score").reindex(index).to_numpy().reshape(len(down), -1)
    table.finish()

    wanted = np.ones(scores.shape, bool)
    if down.tolist() == across.tolist():
        wanted = _compared_once(scores)
    rows, columns = np.nonzero(wanted)
    sides = ["probe", "enroll"]
    if _subjects(down).is_unique and not _subjects(across).is_unique:
        sides.reverse()
    pairs = {"score": scores[wanted]}
    for name, labels, chosen in zip(sides, (down, across), (rows, columns), strict=True):
        keys = (
            labels
            if labels.str.contains(r"[/\\]").all()
            else pd.Series(range(len(labels)), dtype="str")
        )
        pairs[f"{name}_subject"] = _subjects(labels).array.take(chosen)
        pairs[f"{name}_key"] = keys.array.take(chosen)
    require(
        (pairs["probe_subject"] == pairs["enroll_subject"]).any(),
        f"{sheet.source} is a matrix in which no two images have the same ID, so no pair is known "
        "to be genuine. Put each image's subject on its edges, or a path such as SUBJECT/1.jpg.",
    )
    frame = pd.DataFrame(pairs, index[wanted.ravel()])
    return FrameSheet(frame, sheet.source, KNOWN, sheet.reading, numbered=True)


def _is_matrix(corner: str, across: pd.Series, down: pd.Series, cells: pd.Series) -> bool:
    """Whether the edges share IDs, which the corner is not, and a column of cells is numbers."""
    is_numeric = cells.dropna().str.fullmatch(NUMBER.pattern, case=False).all()
    shares_ids = _subjects(down.dropna()).isin(_subjects(across)).any()
    return bool(is_numeric and shares_ids and not down.eq(corner).any())


def _subjects(labels: pd.Series) -> pd.Series:
    """The folder of each path, if all the labels are paths."""
    folders = labels.str.extract(r"([^/\\]+)[/\\][^/\\]+$", expand=False)
    return folders if folders.notna().all() else labels


def _compared_once(scores: np.ndarray) -> np.ndarray:
    """Of a set against itself: the cells less a mirrored or empty half, and a constant diagonal."""

    def is_constant(values: np.ndarray) -> bool:
        return len(values) > 1 and np.allclose(values, values[0], 1e-5, 1e-6, equal_nan=True)

    upper = np.triu(np.ones(scores.shape, bool), 1)
    above, below = scores[upper], scores.T[upper]
    wanted = np.ones(scores.shape, bool)
    if is_constant(below) or np.allclose(above, below, 1e-5, 1e-6, equal_nan=True):
        wanted[upper.T] = False
    elif is_constant(above):
        wanted[upper] = False
    if is_constant(scores.diagonal()):
        np.fill_diagonal(wanted, False)
    return wanted


def looks_like_histogram(numbers: np.ndarray, genuine: pd.Series) -> bool:
    """Whether a file of bare numbers is more likely counts of the scores 0, 1, 2 and so on."""
    if not (
        3 < len(numbers) <= MOST_BINS and _are_counts(numbers) and _are_counts(genuine.dropna())
    ):
        return False
    steps = np.diff(numbers)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    is_smooth = not is_sorted and steps.var() < 0.2 * numbers.var()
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
