"""Make a genuine-score table from a user's scores, with lapses, dates or ages."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from faceage.data.consistency import OLDEST
from faceage.data.dataset import GROUPS
from faceage.data.reading import Reading
from faceage.data.score_files import (
    DATES,
    NUMBERS,
    ScoreFile,
    frame_table,
    is_labeled,
    scored_frame,
)
from faceage.data.tables import Table, require_room
from faceage.data.timeline import YEAR, calendar_years
from faceage.errors import require

SEARCH = ["rank", "best_impostor", "gallery"]
TEXT = [f"{side}_{name}" for side in ("enroll", "probe") for name in ("path", "key", "sha256")]
IN_MEMORY = "The table of scores"
SUMMARIES = ["total", "totals", "grand total", "sum", "average", "mean"]


def read_genuine(
    scores: ScoreFile | pd.DataFrame, distance: bool = False, reading: Reading = Reading()
) -> pd.DataFrame:
    """The genuine comparisons in a fixed order. A NaN score is a failure to acquire.

    Scores that name no subject are each taken to be of a different one. `reading` is for a data
    frame, since a file has its own.
    """
    if isinstance(scores, pd.DataFrame) and is_labeled(scores, reading):
        rows = _genuine_rows([scored_frame(scores, IN_MEMORY, False, reading)], IN_MEMORY)
        table = Table(rows, IN_MEMORY, None, reading)
    elif isinstance(scores, pd.DataFrame):
        table = frame_table(scores, IN_MEMORY, reading)
    elif scores.has_header and not scores.is_labeled:
        table = Table.of(scores.sheet)
    else:
        rows = _genuine_rows(replace(scores, distance=False).chunks(everything=True), scores.path)
        semicolons = scores.sheet.delimiter == ";"
        table = Table(rows, str(scores.path), None, scores.reading, semicolons=semicolons)
    table.need("subject")
    subjects = table.cells["subject"]
    last = (subjects.index == subjects.index[-1]) & ~subjects.duplicated()
    summary = last & subjects.str.lower().str.rstrip(":").isin(SUMMARIES)
    table.reject(summary, "the last row sums up the others", "subject", "Delete it.")
    if table.cells.columns.isin(["lapse_years", "probe_age", "probe_date"]).any():
        alone = subjects.notna() & (table.cells.count(axis=1) == 1)
        table.reject(alone, "the row has nothing but a subject", "subject", "Delete it.")

    readers = {
        "subject": table.identifiers,
        **dict.fromkeys(TEXT, table.cells.__getitem__),
        **dict.fromkeys(GROUPS, table.labels),
        **dict.fromkeys(NUMBERS + SEARCH, table.numbers),
        **dict.fromkeys(DATES, table.dates),
    }
    genuine = pd.DataFrame({name: readers.get(name, table.covariate)(name) for name in table.cells})
    genuine = _with_time(genuine, table)
    table.finish()
    require(genuine["score"].notna().any(), f"{table.source} has no score.")
    if distance:
        genuine[genuine.columns.intersection(["score", "best_impostor"])] *= -1
    genuine = genuine.dropna(axis=1, how="all")
    order = [name for name in ("subject", "lapse_years", "probe_path", "score") if name in genuine]
    return genuine.sort_values(order, ignore_index=True)


def _genuine_rows(chunks: Iterable[pd.DataFrame], source: object) -> pd.DataFrame:
    """Of rows that may be of both kinds, the genuine ones, under a genuine table's names."""
    parts, size = [], 0
    for chunk in chunks:
        parts.append(chunk[chunk.pop("genuine")] if "genuine" in chunk else chunk)
        size += parts[-1].memory_usage().sum()
        require_room(sum(map(len, parts)), size, source)
    require(any(map(len, parts)), f"{source} has no genuine comparison.")
    rows = pd.concat(parts)
    shared = [name for name in ("subject", *GROUPS) if name not in rows]
    rows = rows.rename(columns={f"probe_{name}": name for name in shared})
    if "subject" not in rows:
        rows = rows[["score"]].assign(subject=rows.index)
    unused = ["enroll_subject", *(f"enroll_{group}" for group in GROUPS)]
    return rows.drop(columns=unused, errors="ignore")


def failure_code(scores: pd.Series, given: float | None, sign: int) -> float:
    """The score that stands for a failure, or NaN. `sign` is -1 if the file's were negated.

    With none given, a whole number that repeats far under all other scores stops the run, since
    taking such a code for a score would ruin every model. So does -1 among distances.
    """
    if given is not None:
        return sign * given
    for extreme in (scores.min(), *[scores.max()] * (sign < 0)):
        times, others = (scores == extreme).sum(), scores[scores != extreme]
        apart = (others - extreme).abs().min() > 3 * others.std() > 0
        require(
            not (apart and extreme == round(extreme) and 3 <= times < others.count()),
            f"{times:,} genuine scores are exactly {sign * extreme + 0:g}, far from all others. "
            f"If that marks a failure, pass failure_score={sign * extreme + 0:g}. If they are "
            "real scores, pass failure_score=nan.",
        )
    return float("nan")


def _with_time(genuine: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Fill in `lapse_years` and the ages from whichever columns give them."""
    known = genuine.reindex(columns=NUMBERS)
    enrolled, probed, born = (pd.to_datetime(c) for _, c in genuine.reindex(columns=DATES).items())
    lapse = known["lapse_years"].fillna(((probed - enrolled) / YEAR).round(9))
    lapse = lapse.fillna((known["probe_age"] - known["enroll_age"]).round(9))
    if lapse.notna().any():
        table.reject(lapse.isna() & known["score"].notna(), "there is no lapse")
        table.reject(lapse > OLDEST, f"the lapse is over {OLDEST} years. Is it in days or months?")
        table.reject(lapse < 0, "the probe comes before the enrollment")
    age = known["enroll_age"].fillna((calendar_years(enrolled) - calendar_years(born)).round(6))
    age = age.fillna(known["probe_age"] - lapse)
    table.reject((age < 0) | (age > OLDEST), f"the age at enrollment is not between 0 and {OLDEST}")
    times = {
        "lapse_years": lapse,
        "enroll_age": age,
        "probe_age": known["probe_age"].fillna(age + lapse),
    }
    return genuine.drop(columns=DATES, errors="ignore").assign(**times)
