"""Which of a table's rows are genuine pairs and which are impostors.

A column's name only suggests that it tells them apart. Its cells and the scores must bear that out.
"""

import re
from collections.abc import Collection
from itertools import product

import numpy as np
import pandas as pd

from faceage.datasets.manifest import bare_ids
from faceage.errors import FaceageError, require
from faceage.scores.columns import CONVERTERS, IDS, KEYS, MARKS
from faceage.scores.pairs import SUBJECTS
from faceage.scores.rows import IMAGES, folders
from faceage.tables import snake_case
from faceage.tables.cells import DIFFERENT, PAIR_MARKS, SAME, InputTable, mark_words, pair_marks
from faceage.tables.sheets import Sheet

# Names for the truth about a pair. `match` is not one, since it may be the matcher's decision.
TRUTHS = "genuine label mated mate same sameperson samesubject sameidentity sameid target truth"
TRUTHS += " groundtruth gt truelabel ytrue pairtype pairlabel comparisontype trialtype"
FALSEHOODS = "impostor imposter nonmated nonmate nontarget different"
MARK_NAMES = {
    start + word: mark
    for mark, words in zip(MARKS, (TRUTHS, FALSEHOODS), strict=True)
    for start, word in product(("", "is"), words.split())
}
HINTS = r"label|match|class|type|kind|pair|mate|same|tru|target|genuine|impost|^y$"
DECISIONS, NEGATIONS = r"decision|accept|pass|result|predict|verified", r"non|not|impost|diff"
# How well some rows' scores must stand out, as the area under the ROC curve, for those rows to be
# one kind of pair. The less else suggests it, the more it takes.
TELLING, TELLING_WITH_HINT, TELLING_BY_NAME = 0.9, 0.75, 0.6
FEWEST_EACH = 5  # rows


def settled_names(sheet: Sheet, subjects: Collection[str] | None) -> list[str]:
    """The sheet's names, once its first rows have shown what the doubtful ones are.

    `subjects` are those of the genuine scores, if this is a table of their impostors.
    """
    given = set(map(snake_case, sheet.reading.columns))
    if "rank" not in sheet.names and not {"gallery", "enroll_id"} & given:  # it is no size then
        sheet.names = _renamed(sheet.names, {"gallery": "enroll_id"})
    names, sides = sheet.names, [side for side in SUBJECTS if side in sheet.names]
    if len(sides) == 1:  # a plain `subject` is the pair's other one, if there is any
        (other,) = set(SUBJECTS) - set(sides)
        names = _renamed(names, {"subject": other} if "subject" in names else {sides[0]: "subject"})

    marks = [name for name in names if name.replace("_", "") in MARK_NAMES and name not in given]
    if "genuine" in names or "impostor" in given:
        marks = []
    if not marks and not set(IDS) <= set(names):
        return names
    top = sheet.table(next(sheet.chunks(["score", *marks, *MARKS, *IDS]), pd.DataFrame()))
    if top.cells.empty:
        return names
    scores, change = top.scores("score"), {}
    if marks := [name for name in marks if mostly_marks(top.cells[name])]:
        _require_one_true_mark(top, marks, scores, has_subjects=set(SUBJECTS) <= set(names))
        change = {marks[0]: _meaning(marks[0])}
    if set(IDS) <= set(names):
        may_be_people = "subject" not in names and not set(SUBJECTS) <= set(names)
        rows = top.cells.rename(columns=change)
        meant = SUBJECTS if may_be_people and _are_subjects(rows, scores, subjects) else KEYS
        change |= dict(zip(IDS, meant, strict=True))
    return _renamed(names, change)


def mostly_marks(cells: pd.Series) -> bool:
    """Whether most of a column's cells, and of its different values, are marks such as 1 and 0."""
    counts = cells.value_counts()
    is_mark = mark_words(pd.Series(counts.index, dtype="str")).isin(PAIR_MARKS).to_numpy()
    return bool(len(counts) and is_mark.mean() >= 0.5 and counts[is_mark].sum() >= counts.sum() / 2)


def telling(marked: pd.Series, scores: pd.Series, fewest: int = FEWEST_EACH) -> float:
    """The area under the ROC curve of the marked rows against the others, the better way round."""
    ranks, marked = scores.dropna().rank(), marked[scores.notna()]
    if min(marked.sum(), (~marked).sum()) < fewest:
        return 0.5
    return 0.5 + abs(ranks[marked].mean() - ranks[~marked].mean()) / len(ranks)


def require_one_kind(table: InputTable, scores: pd.Series, kind: str) -> None:
    """Refuse a table that is about to be taken as all of this kind, if a column says otherwise.

    A column that the user has named in `data.columns` is what they say.
    """
    cells, scores = table.cells.loc[scores.dropna().index], scores.dropna()
    named = set(map(snake_case, table.reading.columns))
    understood = set(CONVERTERS) - {*IDS, *KEYS} | named
    for first, second in IMAGES[1:]:
        if first in cells and second in cells and not {first, second} & named:
            in_one_folder = folders(cells[first]) == folders(cells[second])
            require(
                not _surely_telling(in_one_folder, scores, TELLING),
                f"{table.source} seems to hold both genuine and impostor pairs: its scores are "
                "high only where both images are in one folder. Add a column that marks the "
                f"genuine pairs. If all its rows are {kind} pairs, pass "
                f"data.columns.{first}={table.spelling(first)}.",
            )
    for name in cells.columns.difference(list(understood)):
        theirs, lapses = table.spelling(name), cells.get("lapse_years")
        if _marks_pairs(cells[name], scores, lapses):
            cause, fix = f"{theirs} seems to say which pairs are genuine", "write it as 1 and 0"
            if mostly_marks(cells[name]):
                mark = "impostor" if re.search(NEGATIONS, name) else "genuine"
                fix = f"pass data.columns.{mark}={theirs}"
        elif "subject" in cells and _surely_telling(_alike(cells[name], cells["subject"]), scores):
            cause = f"{theirs} looks like the pair's other subject"
            first = table.spelling("subject")
            fix = f"pass data.columns.enroll_subject={first} data.columns.probe_subject={theirs}"
        else:
            continue
        raise FaceageError(
            f"{table.source} seems to hold both genuine and impostor pairs: {cause}. If so, {fix}. "
            f"If all its rows are {kind} pairs, pass data.columns.{name}={theirs}."
        )


def reject_respelled(
    table: InputTable, first: pd.Series, second: pd.Series, scores: pd.Series
) -> None:
    """Note pairs whose two IDs differ as 007 does from 7, if they score as genuine pairs do.

    The two are categories of one list.
    """
    people, _ = pd.factorize(bare_ids(pd.Series(first.cat.categories, dtype="str")))
    if people.max(initial=-1) + 1 < len(people):
        different = first != second
        alike = different & (people[first.cat.codes] == people[second.cat.codes])
        if _surely_telling(alike[different], scores[different]):
            cause = "the two subjects differ only in case, spaces or zeros, and score as one person"
            table.reject(alike, cause, "probe_subject", "Spell each ID in one way.")


def _alike(first: pd.Series, second: pd.Series) -> pd.Series:
    return bare_ids(first) == bare_ids(second)


def _renamed(names: list[str], change: dict[str, str]) -> list[str]:
    """The names with those changes that clash with none."""
    return [name if change.get(name, name) in names else change[name] for name in names]


def _meaning(name: str) -> str:
    return MARK_NAMES[name.replace("_", "")]


def _require_one_true_mark(
    top: InputTable, names: list[str], scores: pd.Series, *, has_subjects: bool
) -> None:
    """Columns that are named like marks must agree, and must have to do with the scores."""
    first, *others = (pair_marks(top.cells[n], inverted=_meaning(n) == "impostor") for n in names)
    choices = " or ".join(f"data.columns.{_meaning(n)}={top.spelling(n)}" for n in names)
    require(
        all(first.equals(other) for other in others),
        f"In {top.source}, {' and '.join(names)} disagree on which pairs are genuine. Choose one, "
        f"as in {choices}.",
    )
    is_mixed = min(first.eq(True).sum(), first.eq(False).sum()) >= FEWEST_EACH
    require(
        has_subjects or not is_mixed or telling(first.eq(True), scores) > TELLING_BY_NAME,
        f"In {top.source}, {names[0]} is named like a mark of the genuine pairs, but has little to "
        f"do with the scores. If it is one, pass {choices}. If it is a covariate, pass "
        f"data.columns.{names[0]}={top.spelling(names[0])}.",
    )


def _are_subjects(top: pd.DataFrame, scores: pd.Series, subjects: Collection[str] | None) -> bool:
    """Whether a pair of IDs names people, by the genuine scores, a mark, or else the scores."""
    if subjects is not None:
        ids = set(top[IDS].stack().dropna().unique())
        return len(ids.intersection(subjects)) > len(ids) / 2
    same = top["enroll_id"] == top["probe_id"]
    for mark in top.columns.intersection(MARKS):
        return bool(same[pair_marks(top[mark], inverted=mark == "impostor").eq(True)].mean() > 0.5)
    return bool(same.all()) or _surely_telling(same, scores, TELLING_BY_NAME, fewest=1)


def _surely_telling(
    marked: pd.Series,
    scores: pd.Series,
    least: float = TELLING_WITH_HINT,
    fewest: int = FEWEST_EACH,
) -> bool:
    """Whether the marked rows stand out by more than so few could by chance."""
    error = np.sqrt(1 / (12 * max(1, min(marked.sum(), (~marked).sum()))))
    return telling(marked, scores, fewest) - error > least


def _marks_pairs(cells: pd.Series, scores: pd.Series, lapses: pd.Series | None) -> bool:
    """Whether a column is the truth about the pairs, and not a decision or a band of lapses."""
    levels = pd.Series(cells.dropna().unique(), dtype="str")
    is_worded = mark_words(levels[:4]).isin([*SAME, *DIFFERENT]).sum() > 1
    has_hint = is_worded or bool(re.search(HINTS, str(cells.name)))
    if not 1 < len(levels) <= (4 if has_hint else 2):
        return False
    medians = scores.groupby(cells).median()
    highest, lowest = cells == medians.idxmax(), cells == medians.idxmin()
    gap = scores[highest].min() - scores[lowest].max()
    usual_gap = max(np.ptp(medians) / 10, 6 * np.ptp(scores) / len(scores))
    if gap >= 0 and (gap < usual_gap or re.search(DECISIONS, str(cells.name))):
        return False  # one cloud of scores, cut at a threshold
    if lapses is not None:
        known = pd.to_numeric(lapses, errors="coerce")
        if (
            min(known[highest].nunique(), known[lowest].nunique()) > 1
            and telling(highest, known) > 0.99
        ):
            return False
    best = max(telling(highest, scores), telling(lowest, scores))
    return is_worded or best > (TELLING_WITH_HINT if has_hint else TELLING)
