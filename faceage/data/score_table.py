"""Make a genuine-score table from a user's scores, with lapses, dates or ages."""

import pandas as pd

from faceage.data.dataset import GROUPS
from faceage.data.score_files import ScoreFile
from faceage.data.tables import Table
from faceage.data.timeline import YEAR, calendar_years
from faceage.errors import require

NUMBERS = ["score", "lapse_years", "enroll_age", "probe_age", "enroll_quality", "probe_quality"]
SEARCH = ["rank", "best_impostor"]
DATES = ["enroll_date", "probe_date", "birth_date"]
TEXT = ["subject", "enroll_path", "probe_path", "enroll_key", "probe_key", *GROUPS]
TEXT += ["enroll_sha256", "probe_sha256"]


def read_genuine(scores: ScoreFile | pd.DataFrame, distance: bool = False) -> pd.DataFrame:
    """The genuine comparisons in a fixed order. A NaN score is a failure to acquire.

    Scores that name no subject are each taken to be of a different one.
    """
    if isinstance(scores, pd.DataFrame):
        table = Table(scores, "The table of scores")
    elif scores.has_header and not scores.is_labeled:
        table = Table.read(scores.path)
    else:
        table = _from_lines(ScoreFile(scores.path, scores.format))
    table.need("subject")
    require("score" in table.cells, f"{table.source} has no column named score.")
    failed = table.cells["score"].str.lower().isin(["nan", "na"])
    table.cells["score"] = table.cells["score"].mask(failed)

    readers = {
        **dict.fromkeys(TEXT, table.cells.__getitem__),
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


def _from_lines(file: ScoreFile) -> Table:
    chunks = file.chunks(everything=True)
    rows = pd.concat([c[c.pop("genuine")] if file.is_labeled else c for c in chunks])
    require(len(rows), f"{file.path} has no genuine comparison.")
    rows = rows.rename(columns={"probe_subject": "subject"} | {f"probe_{g}": g for g in GROUPS})
    if "subject" not in rows:
        rows = rows[["score"]].assign(subject=rows.index)
    unused = ["enroll_subject", *(f"enroll_{group}" for group in GROUPS)]
    return Table(rows.drop(columns=unused, errors="ignore"), str(file.path), first_row=None)


def _with_time(genuine: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Fill in `lapse_years` and the ages from whichever columns give them."""
    known = genuine.reindex(columns=NUMBERS)
    enrolled, probed, born = (pd.to_datetime(c) for _, c in genuine.reindex(columns=DATES).items())
    lapse = known["lapse_years"].fillna(((probed - enrolled) / YEAR).round(9))
    lapse = lapse.fillna((known["probe_age"] - known["enroll_age"]).round(9))
    if lapse.notna().any():
        table.reject(lapse.isna() & known["score"].notna(), "there is no lapse")
        table.reject(lapse < 0, "the probe comes before the enrollment")
    age = known["enroll_age"].fillna((calendar_years(enrolled) - calendar_years(born)).round(6))
    age = age.fillna(known["probe_age"] - lapse)
    times = {
        "lapse_years": lapse,
        "enroll_age": age,
        "probe_age": known["probe_age"].fillna(age + lapse),
    }
    return genuine.drop(columns=DATES, errors="ignore").assign(**times)
