"""A matrix of scores with IDs on its edges, as a table with a row for each comparison."""

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.scores.columns import KNOWN
from faceage.scores.kinds import TELLING_BY_NAME, telling
from faceage.scores.rows import NAME_OR_STATISTIC, are_summaries, folders
from faceage.tables.cells import mostly_numbers
from faceage.tables.sheets import MOST_ROWS, FrameSheet, Sheet

FEWEST_IMPOSTORS = 20  # whose range can show what is no score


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
    if across.str.replace(r"\.\d+$", "", regex=True).tolist() == down.tolist():
        across = down  # pandas numbers the repeats in a header, as S1.1
    summaries = [label for edge in (down, across) for label in edge[are_summaries(edge)]]
    summaries += [label for label in set(down) ^ set(across) if label.lower() in NAME_OR_STATISTIC]
    require(
        not summaries,
        f"In {sheet.source}, {''.join(summaries[:1])!r} sums up the others. Delete it.",
    )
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

    _require_only_scores(sheet, scores, _subjects(down), _subjects(across))
    wanted = np.ones(scores.shape, bool)
    if down.tolist() == across.tolist():
        wanted = _compared_once(scores, has_repeats=not _subjects(down).is_unique)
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
    frame = pd.DataFrame(pairs, index[wanted.ravel()])
    same = frame["probe_subject"] == frame["enroll_subject"]
    require(
        telling(same, frame["score"], fewest=1) > TELLING_BY_NAME,
        f"{sheet.source} is a matrix in which no pair is known to be genuine: no cells have equal "
        "IDs and scores that stand out. Put each image's subject on its edges, or a path such as "
        "SUBJECT/1.jpg.",
    )
    return FrameSheet(frame, sheet.source, KNOWN, sheet.reading, numbered=True)


def _is_matrix(corner: str, across: pd.Series, down: pd.Series, cells: pd.Series) -> bool:
    """Whether the edges share IDs, which the corner is not, and a column of cells is numbers."""
    is_numeric = mostly_numbers(cells)
    shares_ids = _subjects(down.dropna()).isin(_subjects(across)).any()
    return bool(is_numeric and shares_ids and not down.eq(corner).any())


def _require_only_scores(
    sheet: Sheet, scores: np.ndarray, down: pd.Series, across: pd.Series
) -> None:
    """Refuse a line such as `age`, whose ID is on one edge only and whose numbers are no scores."""
    shared_rows, shared_columns = down.isin(across).to_numpy(), across.isin(down).to_numpy()
    different = down.to_numpy()[:, None] != across.to_numpy()
    impostors = pd.Series(scores[different & np.outer(shared_rows, shared_columns)]).dropna()
    if len(impostors) < FEWEST_IMPOSTORS:
        return
    for labels, lines in (
        (down[~shared_rows], scores[~shared_rows]),
        (across[~shared_columns], scores.T[~shared_columns]),
    ):
        numbers = pd.DataFrame(lines, labels)
        is_apart = ~numbers.median(axis=1).between(impostors.min(), impostors.max())
        strays = numbers.index[is_apart & (numbers.nunique(axis=1) > 1)]  # one value is a code
        require(
            strays.empty,
            f"In {sheet.source}, the numbers of {''.join(strays[:1])!r} are unlike all the other "
            "impostor scores. A matrix holds only scores, so delete that line.",
        )


def _subjects(labels: pd.Series) -> pd.Series:
    """The folder of each path, if all the labels are paths."""
    names = folders(labels)
    return names if names.notna().all() else labels


def _compared_once(scores: np.ndarray, *, has_repeats: bool) -> np.ndarray:
    """Of a set against itself, the cells less a mirrored or empty half, and less the diagonal."""

    def is_constant(values: np.ndarray) -> bool:
        return len(values) > 1 and np.allclose(values, values[0], 1e-5, 1e-6, equal_nan=True)

    upper = np.triu(np.ones(scores.shape, bool), 1)
    above, below = scores[upper], scores.T[upper]
    if is_constant(above) and is_constant(below) and not has_repeats:
        return np.ones(scores.shape, bool)  # every impostor is at the matcher's floor
    if is_constant(below) or np.allclose(above, below, 1e-5, 1e-6, equal_nan=True):
        return upper
    if is_constant(above):
        return upper.T
    if has_repeats and is_constant(scores.diagonal()):
        return upper | upper.T
    return np.ones(scores.shape, bool)
