"""Read the scores that another system computed: tables, bob's formats and pyeer's."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from faceage.datasets.dataset import GROUPS
from faceage.datasets.manifest import OLDEST, lookalike_ids, settle_groups
from faceage.datasets.protocols import YEAR, calendar_years
from faceage.errors import Caution, require
from faceage.scores.pairs import SUBJECTS, StoredImpostors
from faceage.settings import require_choice
from faceage.tables import Reading, Sheet, Table, Text, no_column, open_sheet, require_room

FORMATS = ["auto", "table", "bob", "pyeer"]
ROWS_AT_ONCE = 1 << 19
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
COLUMNS = ["subject", "genuine", *NUMBERS, *DATES, *GROUPS, *SUBJECTS, *ALIASES]
NEEDED = ["score", "genuine", "probe_key", *SUBJECTS]  # of an impostor
LABELS = {"1": True, "+1": True, "true": True, "-1": False, "0": False, "false": False}
NUMBER = re.compile(r"[+-]?(?:nan|inf|[.,]?\d[\d.,]*(?:e[+-]?\d+)?)", re.IGNORECASE)


@dataclass(frozen=True)
class ScoreFile:
    """With `distance`, the file's numbers are negated, so that higher means more alike."""

    path: Path
    format: str = "auto"
    distance: bool = False
    reading: Reading = field(default_factory=Reading)

    def __post_init__(self) -> None:
        require_choice("format", self.format, FORMATS)
        require(self.path.is_file(), f"{self.path} is not a file.")

    @cached_property
    def sheet(self) -> Sheet:
        """The file, with its columns in this project's words."""
        sheet = self._opened
        if isinstance(sheet, Text) and not self.has_header:
            sheet.without_header(self._bare_columns(sheet.first_line))
        sheet.names = _ours(sheet.names)
        require("score" in sheet.names, no_column(self.path, ["score"], sheet.header))
        return sheet

    @property
    def columns(self) -> list[str]:
        return self.sheet.names

    @cached_property
    def has_header(self) -> bool:
        sheet = self._opened
        if self.format == "table" or "score" in sheet.names or not isinstance(sheet, Text):
            return True
        return not NUMBER.fullmatch(_fields(sheet.first_line)[-1])

    @property
    def is_anonymous(self) -> bool:
        return not {"subject", "probe_subject"} & set(self.columns)

    @property
    def is_labeled(self) -> bool:
        """Whether each row says if it is genuine or an impostor."""
        return _has_labels(self.columns)

    def chunks(self, *, everything: bool = False) -> Iterator[pd.DataFrame]:
        """Rows indexed by row number, with `score` as a number, NaN for a failure to acquire.

        A labeled file's rows also have `genuine`. Only `everything` keeps the other columns.
        """
        decimals: dict[str, str | None] = {}
        semicolons = self.sheet.delimiter == ";"
        for chunk in self.sheet.chunks(ROWS_AT_ONCE, None if everything else NEEDED):
            table = Table(
                chunk, str(self.path), None, self.reading, semicolons=semicolons, floats=["score"]
            )
            table.decimals = decimals
            if not self.has_header:  # a short line's score would stand in another column
                table.reject(table.cells["score"].isna(), "the line has too few fields")
            yield _checked(table, self.distance, self.has_header)

    @cached_property
    def _opened(self) -> Sheet:
        return open_sheet(self.path, COLUMNS, self.reading)

    def _bare_columns(self, line: str) -> list[str]:
        width = len(_fields(line))
        require(
            width > 1 or "," not in line or self.reading.decimal,
            f"{self.path} has no header, and starts with {line[:60]!r}. If that is one number, "
            "pass data.decimal=comma. Otherwise add a header with a column named score.",
        )
        if self.format == "pyeer" or width == 1:
            return [*(f"field_{at}" for at in range(width - 1)), "score"]
        require(
            width in BOB_COLUMNS,
            f"{self.path} has no header and {width} columns, but bob's files have 2, 4 or 5. "
            "If the score is last on each line, pass format=pyeer.",
        )
        return BOB_COLUMNS[width]


def frame_table(frame: pd.DataFrame, source: str, reading: Reading = Reading()) -> Table:
    """Scores in memory, with their columns in this project's words."""
    frame = frame.set_axis(_ours(reading.names(frame.columns, COLUMNS)), axis=1)
    require("score" in frame, no_column(source, ["score"], frame.columns))
    return Table(frame, source, 1, reading, floats=["score"])


def scored_frame(
    frame: pd.DataFrame, source: str, distance: bool, reading: Reading = Reading()
) -> pd.DataFrame:
    """Scores in memory, in the form of `ScoreFile.chunks`."""
    return _checked(frame_table(frame, source, reading), distance)


def is_labeled(scores: ScoreFile | pd.DataFrame, reading: Reading) -> bool:
    """Whether each row of a file or a data frame says if it is genuine or an impostor."""
    if isinstance(scores, ScoreFile):
        return scores.is_labeled
    return _has_labels(_ours(reading.names(scores.columns, COLUMNS)))


def _has_labels(columns: list[str]) -> bool:
    return set(SUBJECTS) <= set(columns) or "genuine" in columns


def _ours(names: list[str]) -> list[str]:
    """Beside one of a pair's two subjects, a plain `subject` is the other."""
    names = [ALIASES.get(name, name.replace("bio_ref_", "enroll_")) for name in names]
    lacking = [side for side in SUBJECTS if side not in names]
    return [lacking[0] if name == "subject" and len(lacking) == 1 else name for name in names]


def _fields(line: str) -> list[str]:
    return [cell.strip('" ') for cell in line.split(";" if ";" in line else None)] or [""]


def _checked(table: Table, distance: bool, has_header: bool = True) -> pd.DataFrame:
    rows = table.cells.assign(score=table.numbers("score") * (-1 if distance else 1))
    if set(SUBJECTS) <= set(rows):
        first, second = map(table.identifiers, SUBJECTS)
        table.reject(first.isna() | second.isna(), "a subject is missing")
        rows = rows.assign(enroll_subject=first, probe_subject=second, genuine=first == second)
    elif "genuine" in rows:
        label = rows["genuine"].str.lower().str.replace(r"\.0*(e\+00)?$", "", regex=True)
        known = label.isin(LABELS if has_header else ["1", "+1", "-1"])
        table.reject(~known, "the label is not 1 or -1", "genuine", "Is this format=pyeer?")
        rows = rows.assign(genuine=label.isin([word for word, same in LABELS.items() if same]))
    else:
        rows = rows.drop(columns=SUBJECTS, errors="ignore")
    table.finish()
    return rows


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


ANONYMOUS = Caution(
    "anonymous_scores",
    "The scores name no subjects, so the intervals treat them as independent and may be too narrow.",
)


@dataclass(frozen=True)
class SuppliedScores:
    """Another system's scores, with higher meaning more alike."""

    attempts: pd.DataFrame  # the genuine table, with a NaN score for a failure to acquire
    impostors: StoredImpostors | None
    names_subjects: bool
    cautions: list[Caution]


def read_scores(
    scores, impostors, *, format, distance, failure_score, reading, use_own_impostors: bool
) -> SuppliedScores:
    source, others = (
        s
        if s is None or isinstance(s, pd.DataFrame)
        else ScoreFile(Path(str(s)).expanduser(), format, distance, reading)
        for s in (scores, impostors)
    )
    headers = [
        s.sheet.header if isinstance(s, ScoreFile) else map(str, s.columns)
        for s in (source, others)
        if s is not None
    ]
    reading.require_columns([name for header in headers for name in header], "The scores' table")
    labeled, is_file = is_labeled(source, reading), isinstance(source, ScoreFile)
    if is_file and labeled and not source.has_header:
        require(
            others is None or format == "bob",
            f"{scores} has the columns of a bob file, which holds its own impostors. "
            "If all its lines are genuine scores, pass format=pyeer.",
        )
    attempts, faults = settle_groups(read_genuine(source, distance, reading))
    code = failure_code(attempts["score"], failure_score, -1 if distance else 1)
    attempts["score"] = attempts["score"].mask(attempts["score"] == code)
    if others is None and labeled and use_own_impostors:
        others = source
    stored = None
    if others is not None:
        held = []
        if isinstance(others, pd.DataFrame):
            held = [scored_frame(others, "The table of impostors", distance, reading)]
        stored = StoredImpostors(lambda: (r[r["score"] != code] for r in held or others.chunks()))
        require(stored.pairs or others is source, "There is no impostor score among the impostors.")
        stored = stored if stored.pairs else None
    cautions = [fault.counted("comparison") for fault in faults]
    anonymous = is_file and source.is_anonymous
    if anonymous:
        cautions.append(ANONYMOUS)
    if is_file:
        cautions += [Caution("guessed_encoding", text) for text in source.sheet.cautions()]
    if not anonymous:
        more = () if stored is None or stored.subjects is None else stored.subjects
        ids = pd.DataFrame({"subject": sorted({*attempts["subject"].unique(), *more})})
        cautions += [fault.counted("subject") for fault in lookalike_ids(ids)]
    return SuppliedScores(attempts, stored, not anonymous, cautions)
