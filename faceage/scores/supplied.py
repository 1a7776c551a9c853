"""Read the scores that another system computed: tables, bob's formats and pyeer's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from faceage.datasets.dataset import GROUPS
from faceage.datasets.manifest import OLDEST, lookalike_ids, settle_groups
from faceage.datasets.protocols import YEAR, calendar_years
from faceage.errors import Caution, require
from faceage.scores.pairs import SUBJECTS, StoredImpostors
from faceage.tables import Reading
from faceage.tables.cells import Converter, InputTable, require_header
from faceage.tables.sheets import FrameSheet, TextSheet, open_sheet, require_room

ScoreFormat = Literal["auto", "table", "bob", "pyeer"]
BOB_COLUMNS = {
    2: ["genuine", "score"],
    4: ["enroll_subject", "probe_subject", "probe_key", "score"],
    5: ["enroll_subject", "enroll_key", "probe_subject", "probe_key", "score"],
}
ALIASES = {
    "bio_ref_subject_id": "enroll_subject",
    "probe_subject_id": "probe_subject",
    "subject_a": "enroll_subject",
    "subject_b": "probe_subject",
}
NUMBERS = ["score", "lapse_years", "enroll_age", "probe_age", "enroll_quality", "probe_quality"]
DATES = ["enroll_date", "probe_date", "birth_date"]
TEXT = [f"{side}_{name}" for side in ("enroll", "probe") for name in ("path", "key", "sha256")]
CONVERTERS: dict[str, Converter] = {
    "subject": InputTable.identifiers,
    **dict.fromkeys(TEXT, InputTable.text),
    **dict.fromkeys(GROUPS, InputTable.labels),
    **dict.fromkeys([*NUMBERS, "rank", "best_impostor", "gallery"], InputTable.numbers),
    **dict.fromkeys(DATES, InputTable.dates),
}
KNOWN = ["subject", "genuine", *NUMBERS, *DATES, *GROUPS, *SUBJECTS, *ALIASES]  # in a header
IMPOSTOR_COLUMNS = ["score", "genuine", "probe_key", *SUBJECTS]
LABELS = {"1": True, "+1": True, "true": True, "-1": False, "0": False, "false": False}
NUMBER = re.compile(r"[+-]?(?:nan|inf|[.,]?\d[\d.,]*(?:e[+-]?\d+)?)", re.IGNORECASE)
SUMMARIES = ["total", "totals", "grand total", "sum", "average", "mean"]
ANONYMOUS = Caution(
    "anonymous_scores",
    "The scores name no subjects, so the intervals treat them as independent and may be too "
    "narrow.",
)


@dataclass(frozen=True)
class SuppliedScores:
    """Another system's scores, with higher meaning more alike."""

    attempts: pd.DataFrame  # the genuine table, with a NaN score for a failure to acquire
    impostors: StoredImpostors | None
    names_subjects: bool
    cautions: list[Caution]


def read_scores(
    scores: str | Path | pd.DataFrame,
    impostors: str | Path | pd.DataFrame | None,
    *,
    format: ScoreFormat,
    distance: bool,
    failure_score: float | None,
    reading: Reading,
) -> SuppliedScores:
    """Read the genuine scores, and prepare to stream the impostors. The keys are `analyze`'s.

    With no `impostors`, those among the `scores` are used, if any.
    """
    source, others = ScoreSheet(scores, format, reading), None
    if impostors is not None:
        others = ScoreSheet(impostors, format, reading, "The table of impostors")
        require(
            source.has_header or not source.is_labeled or format == "bob",
            f"{source.sheet.source} has the columns of a bob file, which holds its own impostors. "
            "If all its lines are genuine scores, pass format=pyeer.",
        )
    header = source.sheet.header + (others.sheet.header if others else [])
    reading.require_columns(header, "The scores' table")

    sign = -1 if distance else 1
    attempts, faults = settle_groups(source.genuine())
    attempts[attempts.columns.intersection(["score", "best_impostor"])] *= sign
    attempts = _in_fixed_order(attempts)
    code = _failure_code(attempts["score"], failure_score, sign)
    attempts["score"] = attempts["score"].mask(attempts["score"] == code)

    stored = None
    if others:
        stored = others.impostors(sign, code)
        require(stored, "There is no impostor score among the impostors.")
    elif source.is_labeled:
        stored = source.impostors(sign, code)

    cautions = [fault.counted("comparison") for fault in faults]
    if source.names_subjects:
        rivals = () if stored is None or stored.subjects is None else stored.subjects
        ids = pd.DataFrame({"subject": sorted({*attempts["subject"].unique(), *rivals})})
        cautions += [*source.sheet.cautions, *(f.counted("subject") for f in lookalike_ids(ids))]
    else:
        cautions += [ANONYMOUS, *source.sheet.cautions]
    return SuppliedScores(attempts, stored, source.names_subjects, cautions)


class ScoreSheet:
    """A file or DataFrame of scores in any `ScoreFormat`, with its columns in our words."""

    def __init__(
        self,
        source: str | Path | pd.DataFrame,
        format: ScoreFormat = "auto",
        reading: Reading = Reading(),
        frame_name: str = "The table of scores",
    ) -> None:
        self.sheet = sheet = open_sheet(source, KNOWN, reading, frame_name)
        self.has_header = True
        if isinstance(sheet, TextSheet) and format != "table" and "score" not in sheet.names:
            line = sheet.first_line
            fields = [cell.strip('" ') for cell in line.split(";" if ";" in line else None)]
            if fields and NUMBER.fullmatch(fields[-1]):
                self.has_header = False
                sheet.without_header(_implied_columns(sheet, len(fields), format))
        sheet.names = _our_names(sheet.names)
        require_header(sheet.source, ["score"], sheet.names, sheet.header)
        self.names_subjects = "subject" in sheet.names or "probe_subject" in sheet.names
        # Whether each row says if it is genuine or an impostor.
        self.is_labeled = set(SUBJECTS) <= set(sheet.names) or "genuine" in sheet.names

    def chunks(self, names: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """These columns, or all, with `score` as a number and NaN for a failure to acquire.

        Labeled rows also have `genuine`, which is true or false.
        """
        decimals: dict[str, str | None] = {}
        for chunk in self.sheet.chunks(names):
            table = self.sheet.table(chunk, floats=["score"])
            table.decimals = decimals  # what one chunk shows holds for the next
            if not self.has_header:  # a short line's score would stand in another column
                table.reject(table.cells["score"].isna(), "the line has too few fields")
            rows = self._labeled(table.cells.assign(score=table.numbers("score")), table)
            table.finish()
            yield rows

    def genuine(self) -> pd.DataFrame:
        """The genuine comparisons. If they name no subjects, each is of a different one."""
        all_genuine = self.has_header and not self.is_labeled
        rows = self.sheet.whole() if all_genuine else self._genuine_rows()
        table = self.sheet.table(rows, floats=["score"])
        table.need("subject")
        subjects = table.cells["subject"]
        last = (subjects.index == subjects.index[-1]) & ~subjects.duplicated()
        summary = last & subjects.str.lower().str.rstrip(":").isin(SUMMARIES)
        table.reject(summary, "the last row sums up the others", "subject", "Delete it.")
        if table.cells.columns.isin(["lapse_years", "probe_age", "probe_date"]).any():
            alone = subjects.notna() & (table.cells.count(axis=1) == 1)
            table.reject(alone, "the row has nothing but a subject", "subject", "Delete it.")
        genuine = _with_time(table.convert(CONVERTERS), table)
        table.finish()
        require(genuine["score"].notna().any(), f"{table.source} has no score.")
        return genuine.dropna(axis=1, how="all")

    def impostors(self, sign: int, failure_code: float) -> StoredImpostors | None:
        """The impostor scores times `sign`, less the failures, or None if there are none."""

        def stream() -> Iterator[pd.DataFrame]:
            for rows in self.chunks(IMPOSTOR_COLUMNS):
                rows["score"] *= sign
                wanted = rows["score"].notna() & (rows["score"] != failure_code)
                yield rows[wanted & ~rows["genuine"] if self.is_labeled else wanted]

        # A file is read again in each pass. What is in memory anyway is converted only once.
        held = list(stream()) if isinstance(self.sheet, FrameSheet) else None
        stored = StoredImpostors(lambda: held or stream())
        return stored if stored.pairs else None

    def _labeled(self, rows: pd.DataFrame, table: InputTable) -> pd.DataFrame:
        if set(SUBJECTS) <= set(rows):
            first, second = map(table.identifiers, SUBJECTS)
            table.reject(first.isna() | second.isna(), "a subject is missing")
            return rows.assign(enroll_subject=first, probe_subject=second, genuine=first == second)
        if "genuine" in rows:
            label = rows["genuine"].str.lower().str.replace(r"\.0*(e\+00)?$", "", regex=True)
            known = label.isin(LABELS if self.has_header else ["1", "+1", "-1"])
            table.reject(~known, "the label is not 1 or -1", "genuine", "Is this format=pyeer?")
            return rows.assign(genuine=label.isin([word for word, same in LABELS.items() if same]))
        return rows.drop(columns=SUBJECTS, errors="ignore")

    def _genuine_rows(self) -> pd.DataFrame:
        """Of rows that may be of both kinds, the genuine ones, under a genuine table's names."""
        parts, size = [], 0
        for chunk in self.chunks():
            parts.append(chunk[chunk.pop("genuine")] if self.is_labeled else chunk)
            size += parts[-1].memory_usage().sum()
            require_room(sum(map(len, parts)), size, self.sheet.source)
        require(any(map(len, parts)), f"{self.sheet.source} has no genuine comparison.")
        rows = pd.concat(parts)
        shared = [name for name in ("subject", *GROUPS) if name not in rows]
        rows = rows.rename(columns={f"probe_{name}": name for name in shared})
        if "subject" not in rows:
            rows = rows[["score"]].assign(subject=rows.index)
        unused = ["enroll_subject", *(f"enroll_{group}" for group in GROUPS)]
        return rows.drop(columns=unused, errors="ignore")


def _implied_columns(sheet: TextSheet, width: int, format: ScoreFormat) -> list[str]:
    """The columns of a file with no header, as bob or pyeer defines them."""
    require(
        width > 1 or "," not in sheet.first_line or sheet.reading.decimal,
        f"{sheet.source} has no header, and starts with {sheet.first_line[:60]!r}. If that is one "
        "number, pass data.decimal=comma. Otherwise add a header with a column named score.",
    )
    if format == "pyeer" or width == 1:
        return [*(f"field_{at}" for at in range(width - 1)), "score"]
    require(
        width in BOB_COLUMNS,
        f"{sheet.source} has no header and {width} columns, but bob's files have 2, 4 or 5. "
        "If the score is last on each line, pass format=pyeer.",
    )
    return BOB_COLUMNS[width]


def _our_names(names: list[str]) -> list[str]:
    """Beside one of a pair's two subjects, a plain `subject` is the other."""
    names = [ALIASES.get(name, name.replace("bio_ref_", "enroll_")) for name in names]
    lacking = [side for side in SUBJECTS if side not in names]
    return [lacking[0] if name == "subject" and len(lacking) == 1 else name for name in names]


def _in_fixed_order(genuine: pd.DataFrame) -> pd.DataFrame:
    """So that the result does not depend on the order of the file's rows."""
    order = [name for name in ("subject", "lapse_years", "probe_path", "score") if name in genuine]
    return genuine.sort_values(order, ignore_index=True)


def _failure_code(scores: pd.Series, given: float | None, sign: int) -> float:
    """The score that stands for a failure, or NaN. `sign` is -1 if the file's were negated.

    With none given, a whole number that repeats far under all other scores stops the run, since
    taking such a code for a score would ruin every model. So does -1 among distances.
    """
    if given is not None:
        return sign * given
    for extreme in [scores.min()] if sign > 0 else [scores.min(), scores.max()]:
        times, others = (scores == extreme).sum(), scores[scores != extreme]
        # Real scores hardly leave a gap of 3 SDs, or hit one whole number 3 times beyond it.
        apart = (others - extreme).abs().min() > 3 * others.std() > 0
        require(
            not (apart and extreme == round(extreme) and 3 <= times < others.count()),
            f"{times:,} genuine scores are exactly {sign * extreme + 0:g}, far from all others. "
            f"If that marks a failure, pass failure_score={sign * extreme + 0:g}. If they are "
            "real scores, pass failure_score=nan.",
        )
    return float("nan")


def _with_time(genuine: pd.DataFrame, table: InputTable) -> pd.DataFrame:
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
