"""Checks of a score table's rows: are they genuine comparisons, and can their columns be true?"""

import numpy as np
import pandas as pd

from faceage.datasets.manifest import OLDEST
from faceage.datasets.protocols import YEAR, calendar_years
from faceage.errors import FaceageError
from faceage.scores.columns import CONVERTERS, DATES, IDS, KEYS, NUMBERS, holds_marks
from faceage.tables import snake_case
from faceage.tables.cells import DIFFERENT, SAME, InputTable, mark_words

TOTAL = r"(?:.*\s)?(?:sub ?)?totals?|.+\s(?:average|mean|count)"  # as a spreadsheet's subtotals
STATISTIC = r"(?:overall\s)?(?:average|avg|mean|median|sum|count|variance|minimum|maximum|all)"
STATISTIC += r"|(?:st(?:d|andard)?\.? ?)(?:dev\w*\.?|err\w*)?|sd|overall|\d\d%"
NAME_OR_STATISTIC = ["min", "max", "n", "se", "var"]
RUN = 10  # rows that follow one another twice by no chance
IMAGES = [[f"enroll_{name}", f"probe_{name}"] for name in ("sha256", "path", "key")]
# How well a column's two values must tell high scores from low ones, as the area under the ROC
# curve, to be taken for the mark of a pair. It takes less where the name or the content is a hint.
TELLING, TELLING_WITH_HINT, FEWEST_EACH = 0.9, 0.75, 5
HINTS = r"label|match|class|type|kind|pair|mate|same|tru|target|genuine|impost|^y$"


def reject_summaries(table: InputTable) -> None:
    """Note the rows that sum up others. One that could be a person must follow such a row."""
    subjects = table.cells["subject"]
    words = subjects[~subjects.duplicated(keep=False)].str.lower().str.rstrip(":")
    sure = words.str.fullmatch(STATISTIC).reindex(subjects.index, fill_value=False)
    names = pd.Series(subjects.dropna().unique(), dtype="str")
    sure |= subjects.isin(names[names.str.lower().str.rstrip(":").str.fullmatch(TOTAL)])
    doubtful = words.isin(NAME_OR_STATISTIC).reindex(subjects.index, fill_value=False)
    at_the_end = (sure | doubtful).iloc[::-1].cummin().iloc[::-1]
    summary = sure | (at_the_end & (at_the_end.sum() > 1))
    table.reject(summary, "the row sums up the others", "subject", "Delete it.")
    if table.cells.columns.isin(["lapse_years", "probe_age", "probe_date"]).any():
        alone = subjects.notna() & (table.cells.count(axis=1) == 1) & ~summary
        table.reject(alone, "the row has nothing but a subject", "subject", "Delete it.")


def reject_repeats(table: InputTable, rows: pd.DataFrame) -> None:
    """Note rows that were pasted in again. Coarse scores repeat by chance, but not like this."""
    scored = rows[rows["score"].notna()]
    if scored["score"].is_unique:
        return
    kinds, _ = pd.factorize(pd.util.hash_pandas_object(scored, index=False))
    _, firsts, counts = np.unique(kinds, return_index=True, return_counts=True)
    repeated = firsts[kinds] != np.arange(len(kinds))
    in_step = repeated & (np.diff(firsts[kinds], prepend=-2) == 1)
    has_run = np.convolve(in_step, np.ones(RUN), "full").max() >= RUN
    fine_grained = (scored["score"] != scored["score"].round()).any()
    is_multiplied = np.gcd.reduce(counts) > 1 and len(counts) >= (RUN // 2 if fine_grained else RUN)
    if has_run or is_multiplied or image_columns(scored):
        wrong = pd.Series(repeated, scored.index).reindex(rows.index, fill_value=False)
        fix = "Was the table pasted in twice? Delete the repeats."
        table.reject(wrong, "the row repeats an earlier one", "score", fix)


def image_columns(rows: pd.DataFrame) -> list[str]:
    """The two columns that name each comparison's images, if any do and are no placeholders."""
    for columns in IMAGES:
        if set(columns) <= set(rows) and rows[columns[1]].nunique() > max(1, len(rows) / 100):
            subjects = rows["subject"]
            if not rows[columns[1]].equals(subjects) and rows[columns].notna().all(axis=None):
                return columns
    return []


def self_comparisons(rows: pd.DataFrame) -> pd.Series:
    """The rows of an image against itself, whose scores are higher for more alike.

    Equal keys may also be two images numbered alike, and a lapse of 0 two of one day. So those
    count only where they share the top score.
    """
    for columns in IMAGES[:2]:
        if set(columns) <= set(rows) and (same := rows[columns[0]] == rows[columns[1]]).any():
            return same
    known = rows.reindex(columns=[*IMAGES[2], "lapse_years"])
    scores, same_key = rows["score"], (known["enroll_key"] == known["probe_key"]).fillna(False)
    finite = scores[np.isfinite(scores)]
    at_top = (scores - finite.max()).abs() <= 1e-4 * max(
        abs(finite.max()), np.ptp(finite) if len(finite) else 0
    )
    if same_key.any() and at_top[same_key & scores.notna()].all():
        return same_key
    is_own_peak = at_top.sum() > 1 and (known["lapse_years"][at_top] == 0).all()
    return at_top & is_own_peak


def with_time(rows: pd.DataFrame, table: InputTable) -> pd.DataFrame:
    """Fill in `lapse_years` and the ages from whichever columns give them, if these agree."""
    known = rows.reindex(columns=["score", *NUMBERS])
    enrolled, probed, born = (pd.to_datetime(c) for _, c in rows.reindex(columns=DATES).items())
    enroll_year, probe_year, birth_year = map(calendar_years, (enrolled, probed, born))
    dated = ((probed - enrolled) / YEAR).round(9)
    aged = (known["probe_age"] - known["enroll_age"]).round(9)
    lapse = known["lapse_years"].fillna(dated).fillna(aged)
    if lapse.notna().any():
        table.reject(lapse.isna() & known["score"].notna(), "there is no lapse")
        table.reject(lapse > OLDEST, f"the lapse is over {OLDEST} years. Is it in days or months?")
        table.reject(lapse < 0, "the probe comes before the enrollment")
    by_birth = (enroll_year - birth_year).round(6)
    age = known["enroll_age"].fillna(by_birth).fillna(known["probe_age"] - lapse)
    table.reject((age < 0) | (age > OLDEST), f"the age at enrollment is not between 0 and {OLDEST}")

    # A stated number may be rounded to whole years, and the first of January may stand for a year.
    slack = 1.01 + ((enroll_year % 1 == 0) | (probe_year % 1 == 0) | (birth_year % 1 == 0))
    for name, other, source, more in (
        ("lapse_years", dated, "the two dates", 0),
        ("lapse_years", aged, "the two ages", 1),
        ("probe_age", known["enroll_age"] + dated, "the other age and the dates", 0),
        ("enroll_age", by_birth, "the dates", 0),
        ("probe_age", probe_year - birth_year, "the dates", 0),
    ):
        fix = (
            f"If it is not in years, set it aside with data.columns.unused={table.spelling(name)}."
        )
        wrong = (known[name] - other).abs() > slack + more
        table.reject(wrong, f"{name} contradicts {source}", name, fix)
    probe_age = known["probe_age"].fillna(age + lapse)
    times = {"lapse_years": lapse, "enroll_age": age, "probe_age": probe_age}
    return rows.drop(columns=DATES, errors="ignore").assign(**times)


def reject_impossible_ranks(rows: pd.DataFrame, table: InputTable) -> None:
    """Note a rank that no search gives."""
    rank, gallery = (column for _, column in rows.reindex(columns=["rank", "gallery"]).items())
    fix = "If the best is 0, add 1 to every rank."
    table.reject((rank < 1) | (rank % 1 > 0), "rank is not a whole number from 1", "rank", fix)
    table.reject(rank > gallery, "rank is past the size of the gallery", "rank")


def require_all_genuine(rows: pd.DataFrame, table: InputTable) -> None:
    """Refuse a table that is about to be taken as all genuine, if a column says that it is not.

    A column that the user has named in `data.columns` is what they say.
    """
    rows = rows[rows["score"].notna()]
    ranks, subject = rows["score"].rank(), table.spelling("subject")
    understood = set(CONVERTERS) - {*IDS, *KEYS}
    for name in rows.columns.difference([*map(snake_case, table.reading.columns), *understood]):
        column, theirs = rows[name], table.spelling(name)
        subjects = rows["subject"]
        if column.dtype == float:
            subjects = pd.to_numeric(subjects, errors="coerce")
        same = column == subjects
        if column.isin(subjects).mean() > 0.5 and _telling(same, ranks) > TELLING_WITH_HINT:
            cause = f"{theirs} looks like the pair's other subject"
            fix = f"pass data.columns.enroll_subject={subject} data.columns.probe_subject={theirs}"
        elif column.nunique() == 2 and _marks_pairs(column.dropna(), rows["score"], ranks):
            cause, fix = f"{theirs} seems to say which pairs are genuine", "write it as 1 and 0"
            if holds_marks(column.dropna().astype("str")):
                fix = f"pass data.columns.genuine={theirs}"
        else:
            continue
        raise FaceageError(
            f"{table.source} seems to hold impostor pairs too: {cause}. If so, {fix}. If all its "
            f"rows are genuine, pass data.columns.{name}={theirs}."
        )


def _marks_pairs(column: pd.Series, scores: pd.Series, ranks: pd.Series) -> bool:
    """Whether a column of two values is the truth about the pairs, and not a decision."""
    first = column == column.iloc[0]
    lower, upper = sorted(
        (scores[first.index][first], scores[first.index][~first]), key=pd.Series.median
    )
    if 0 <= upper.min() - lower.max() < (upper.median() - lower.median()) / 10:
        return False  # one cloud of scores, cut at a threshold
    if mark_words(pd.Series(column.unique()).astype("str")).isin([*SAME, *DIFFERENT]).all():
        return True
    has_hint = pd.Series([column.name]).str.contains(HINTS).item()
    return _telling(first, ranks) > (TELLING_WITH_HINT if has_hint else TELLING)


def _telling(marked: pd.Series, ranks: pd.Series) -> float:
    """The area under the ROC curve of the marked rows against the others, the better way round."""
    if min(marked.sum(), (~marked).sum()) < FEWEST_EACH:
        return 0.5
    means = ranks[marked.index].groupby(marked).mean()
    return 0.5 + abs(means[True] - means[False]) / len(ranks)
