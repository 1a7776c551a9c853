"""Read the scores that another system computed, from a file in any format or from a DataFrame."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from faceage.datasets.dataset import GROUPS
from faceage.datasets.manifest import lookalike_ids, settle_groups
from faceage.datasets.statistics import Checked, score_statistics
from faceage.errors import Caution, FaceageError, require
from faceage.page.numbers import plural
from faceage.scores import codes, columns, formats, kinds, matrices, rows
from faceage.scores.columns import CONVERTERS, KNOWN, MARKS, SYNONYMS, YEARS
from faceage.scores.formats import ScoreFormat
from faceage.scores.pairs import SUBJECTS, StoredImpostors
from faceage.tables import Reading
from faceage.tables.cells import InputTable, name_rows, require_header
from faceage.tables.files import open_sheet
from faceage.tables.sheets import require_room
from faceage.tables.text import TextSheet

FailureScore = float | list[float] | None
IMPOSTOR_COLUMNS = ["score", *MARKS, *SUBJECTS]
TYPES = {"score": pa.float64(), **dict.fromkeys(SUBJECTS, pa.dictionary(pa.int32(), pa.string()))}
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
    columns: pd.DataFrame  # how each of the files' columns was understood

    def checked(self) -> Checked:
        """What `faceage check` says of them."""
        scores, impostors = self.attempts["score"], self.impostors
        facts = {
            "Genuine scores": scores.count(),
            "Genuine failures": scores.isna().sum(),
            "Impostor scores": impostors.pairs if impostors else 0,
            **score_statistics(self.attempts),
        }
        statistics, notes = pd.DataFrame({"All": facts}, dtype=float), list(map(str, self.cautions))
        return Checked(statistics, pd.DataFrame(), notes, pd.DataFrame(), [], self.columns)


def read_scores(
    scores: str | Path | pd.DataFrame,
    impostors: str | Path | pd.DataFrame | None,
    *,
    format: ScoreFormat,
    distance: bool,
    failure_score: FailureScore,
    reading: Reading,
) -> SuppliedScores:
    """Read the genuine scores, and prepare to stream the impostors. The keys are `analyze`'s.

    With no `impostors`, those among the `scores` are used, if any.
    """
    sign = -1 if distance else 1
    given = np.ravel([] if failure_score is None else failure_score).tolist()
    source = ScoreSheet(scores, format, reading)
    require(
        impostors is None or source.has_header or not source.is_labeled or format == "bob",
        f"{source.sheet.source} has the columns of a bob file or a trial list, which holds its own "
        "impostors. Leave out impostors or, if all its lines are genuine, pass format=pyeer.",
    )
    if impostors is None:
        reading.require_columns(source.header, "The scores' table")
    attempts, cautions = source.genuine(sign, given)
    attempts, faults = settle_groups(attempts)
    cautions += [fault.counted("comparison") for fault in faults]

    others, stored = source if source.is_labeled else None, None
    if impostors is not None:
        subjects = set(attempts["subject"]) if source.names_subjects else set()
        others = ScoreSheet(impostors, format, reading, "The table of impostors", subjects)
        reading.require_columns(source.header + others.header, "The scores' table")
    if others:
        stored = others.impostors(sign, given, attempts["score"])
        require(stored or impostors is None, "There is no impostor score among the impostors.")

    cautions += _about_subjects(attempts, stored) if source.names_subjects else [ANONYMOUS]
    sheets = {
        "scores": source,
        **({"impostors": others} if others and others is not source else {}),
    }
    meanings = pd.concat(
        {kind: columns.meanings(s.sheet) for kind, s in sheets.items()}, names=["table"]
    )
    return SuppliedScores(
        _in_fixed_order(attempts),
        stored,
        source.names_subjects,
        [*cautions, *source.cautions],
        meanings.reset_index("table").reset_index(drop=True),
    )


class ScoreSheet:
    """A file or DataFrame of scores in any `ScoreFormat`, with its columns in our words.

    `subjects` are those of the genuine scores, if this is a table of their impostors.
    """

    def __init__(
        self,
        source: str | Path | pd.DataFrame,
        format: ScoreFormat = "auto",
        reading: Reading = Reading(),
        frame_name: str = "The table of scores",
        subjects: Collection[str] | None = None,
    ) -> None:
        if isinstance(source, pd.DataFrame) and source.index.isin(source.columns).any():
            source = source.rename_axis("").reset_index()  # a matrix, with IDs as its index
        sheet = open_sheet(source, KNOWN, reading, frame_name, SYNONYMS)
        self.header, self.cautions, self.has_header = sheet.header, sheet.cautions, True
        if "score" not in sheet.names and format != "table":
            if format == "auto" and (matrix := matrices.matrix_as_rows(sheet)):
                sheet = matrix
            elif isinstance(sheet, TextSheet):
                self.has_header = not formats.name_bare_columns(sheet, format)
        require_header(sheet.source, ["score"], sheet.names, sheet.header)
        sheet.names = kinds.settled_names(sheet, subjects)
        self.sheet, self._format = sheet, format
        # Whether each row says if it is genuine or an impostor.
        self.is_labeled = set(SUBJECTS) <= set(sheet.names) or bool(set(MARKS) & set(sheet.names))
        require(
            self.has_header
            or self.is_labeled
            or subjects is not None
            or "probe_key" not in sheet.names,
            f"{sheet.source} has two IDs and a score on each line, and nothing that marks the "
            "genuine pairs. Add a field with 1 or 0. Or, if all its lines are genuine, pass "
            "format=pyeer.",
        )
        self.names_subjects = "subject" in sheet.names or "probe_subject" in sheet.names
        self._has_impostors_of_nobody = subjects is not None and not self.is_labeled

    def chunks(self, names: list[str] | None = None, sign: int = 1) -> Iterator[pd.DataFrame]:
        """These columns, or all, with `score` as a number and NaN for a failure to acquire.

        Labeled rows also have `genuine`, which is true or false. `sign` is -1 for distances, which
        are checked as such but not yet negated.
        """
        decimals: dict[str, str | None] = {}
        self.sheet.types = TYPES
        for chunk in self.sheet.chunks(names):
            table = self.sheet.table(chunk, floats=["score"], coded=SUBJECTS)
            table.decimals = decimals  # what one chunk shows holds for the next
            # A short line's score would stand in another column.
            if not self.has_header and self.sheet.delimiter:
                table.reject(table.cells.iloc[:, -1].isna(), "the line has too few fields")
            scored = table.cells.assign(score=table.scores("score"))
            for age in set(names or []).intersection(YEARS, scored):
                scored[age] = table.years(age)
            if self._has_impostors_of_nobody:
                rows.reject_strays_among_impostors(
                    table, scored.assign(score=sign * scored["score"])
                )
                table.finish()
                kinds.require_one_kind(table, scored["score"], "impostor")
            labeled = self._labeled(scored, table)
            table.finish()
            yield labeled

    def genuine(
        self, sign: int = 1, given: Sequence[float] = ()
    ) -> tuple[pd.DataFrame, list[Caution]]:
        """The genuine attempts with their scores times `sign`, less the `given` failure codes."""
        all_genuine = self.has_header and not self.is_labeled
        table = self.sheet.table(
            self.sheet.whole() if all_genuine else self._genuine_rows(), ["score"]
        )
        require(
            "subject" in table.cells,
            f"{table.source} has no column named subject. Its columns are: "
            f"{', '.join(map(repr, self.header[:40]))}. If every row is a genuine pair, pass "
            "data.columns.subject=NAME. If it holds impostor pairs too, name both of a pair's "
            "subjects, with data.columns.enroll_subject=NAME data.columns.probe_subject=NAME. "
            "Or name the column that marks the genuine pairs, as in data.columns.genuine=NAME.",
        )
        table.need("subject")
        rows.reject_summaries(table)
        attempts = rows.with_time(table.convert(CONVERTERS), table)
        attempts["score"] = attempts["score"].mask(
            codes.is_code(attempts["score"].to_numpy(), given)
        )
        rows.reject_impossible_ranks(attempts, table)
        rows.reject_repeats(table, attempts if self.names_subjects else attempts.assign(subject=""))
        table.finish()
        require(attempts["score"].notna().any(), f"{table.source} has no score.")

        attempts[attempts.columns.intersection(["score", "best_impostor"])] *= sign
        cautions = []
        if (same_image := rows.self_comparisons(attempts)).any():
            require(
                attempts["score"][~same_image].notna().any(),
                f"In {table.source}, every genuine pair is an image compared with itself.",
            )
            text = f"{plural(same_image.sum(), 'comparison')} of an image with itself: left out."
            attempts, cautions = attempts[~same_image], [Caution("self_comparisons", text)]
        if found := _unsettled_codes(sign * attempts["score"].to_numpy(), given, genuine=True):
            marked = attempts.index[codes.is_code(sign * attempts["score"].to_numpy(), found)]
            raise _code_error(table.source, marked, "genuine", found, given)
        if all_genuine:
            kinds.require_one_kind(table, attempts["score"], "genuine")
        return attempts.dropna(axis=1, how="all"), cautions

    def impostors(
        self, sign: int, given: Sequence[float], genuine: pd.Series
    ) -> StoredImpostors | None:
        """The impostor scores times `sign`, less the failures, or None if there are none."""

        def own_rows(*more: str) -> Iterator[pd.DataFrame]:
            for chunk in self.chunks([*IMPOSTOR_COLUMNS, *more] if self.is_labeled else None, sign):
                yield _without(chunk, chunk["genuine"]) if self.is_labeled else chunk

        def stream(*more: str) -> Iterator[pd.DataFrame]:
            chunks = own_rows(*more)
            if self._format == "pyeer_histogram":
                counts = pd.concat(chunks)["score"].to_numpy()
                chunks = formats.histogram_as_rows(counts, self.sheet.source)
            for chunk in chunks:
                failed = chunk["score"].isna() | codes.is_code(chunk["score"].to_numpy(), given)
                yield _without(chunk, failed).assign(score=lambda kept: sign * kept["score"])

        stored = StoredImpostors(stream(), stream)
        if not stored.pairs:
            return None
        require(
            not stored.is_repeated(),
            f"{self.sheet.source} holds the same impostor pairs several times over. Was the table "
            "pasted in twice? Delete the repeats.",
        )
        is_bare = self._format == "auto" and not self.has_header and len(self.sheet.names) == 1
        require(
            not (is_bare and formats.looks_like_histogram(stored.sample(), genuine)),
            f"{self.sheet.source} looks like pyeer's histogram, in which each line counts one "
            "whole score. If it is, pass format=pyeer_histogram. If each line is a score, pass "
            "format=pyeer.",
        )
        found = _unsettled_codes(
            sign * np.r_[stored.sample(), stored.unsampled_ends()], given, genuine=False
        )
        if found and self._format != "pyeer_histogram":
            marked = [c.index[codes.is_code(c["score"].to_numpy(), found)] for c in own_rows()]
            raise _code_error(
                self.sheet.source, marked[0].append(marked[1:]), "impostor", found, given
            )
        return stored

    def _labeled(self, chunk: pd.DataFrame, table: InputTable) -> pd.DataFrame:
        """The rows with `genuine`, if their two subjects or their mark tell it."""
        marked = None
        for mark in chunk.columns.intersection(MARKS):
            advice = "If the lines are all of one kind, pass format=pyeer."
            if self.has_header:
                advice = f"If it is no such mark, pass data.columns.unused={table.spelling(mark)}."
            marked, named = table.pair_marks(mark, advice, inverted=mark == "impostor"), mark
        if set(SUBJECTS) <= set(chunk):
            first, second = (table.identifiers(side).astype("category") for side in SUBJECTS)
            names = first.cat.categories.union(second.cat.categories, sort=False)
            first, second = first.cat.set_categories(names), second.cat.set_categories(names)
            missing = first.isna() | second.isna()
            table.reject(missing, "a subject is missing")
            kinds.reject_respelled(table, first, second, chunk["score"])
            if marked is not None:
                fix = f"To go by the subjects, pass data.columns.unused={table.spelling(named)}."
                wrong = (marked != (first == second)) & ~missing
                table.reject(wrong, "the mark contradicts the two subjects", named, fix)
            chunk = chunk.assign(enroll_subject=first, probe_subject=second)
            marked = first == second
        chunk = chunk.drop(columns=MARKS, errors="ignore")
        return chunk if marked is None else chunk.assign(genuine=marked)

    def _genuine_rows(self) -> pd.DataFrame:
        """Of rows that may be of both kinds, the genuine ones, under a genuine table's names."""
        parts, size = [], 0
        for chunk in self.chunks():
            parts.append(chunk[chunk.pop("genuine")] if self.is_labeled else chunk)
            size += parts[-1].memory_usage().sum()
            require_room(sum(map(len, parts)), size, self.sheet.source)
        require(any(map(len, parts)), self._without_genuine())
        found = pd.concat(parts).astype(
            dict.fromkeys(parts[0].columns.intersection(SUBJECTS), "str")
        )
        for name in ("subject", *GROUPS, "birth_date"):  # which are the same on both sides
            sides = found.columns.intersection([f"probe_{name}", f"enroll_{name}"]).sort_values()
            if name not in found and len(sides):
                found[name] = found[sides[-1]].fillna(found[sides[0]])
            found = found.drop(columns=sides)
        if "subject" in found:
            return found
        if images := next((pair for pair in rows.IMAGES if set(pair) <= set(found)), None):
            self.names_subjects = True
            return found.assign(subject=_linked(found[images].fillna("")))
        found = found.drop(columns=found.filter(regex="^field_").columns)
        return found.assign(subject=found.index)

    def _without_genuine(self) -> str:
        """The message for a table in which no row is genuine."""
        spelled = dict(zip(self.sheet.names, self.sheet.header, strict=True))
        start = f"{self.sheet.source} has no genuine comparison"
        if not self.has_header:
            return f"{start}. If all its lines are genuine, pass format=pyeer."
        if "probe_subject" in spelled:
            first, second = (spelled[side] for side in SUBJECTS)
            return (
                f"{start}: {first} and {second} are never the same. If they name images, name the "
                "column that marks the genuine pairs, as in data.columns.genuine=NAME."
            )
        return f"{start}: {spelled.get('genuine', spelled.get('impostor'))} marks none."


def _without(chunk: pd.DataFrame, unwanted: pd.Series) -> pd.DataFrame:
    return chunk[~unwanted] if unwanted.any() else chunk  # which spares a copy


def _linked(images: pd.DataFrame) -> np.ndarray:
    """A subject for each genuine pair: the first of the images that such pairs link it to."""
    if images.stack().str.isdigit().all():  # each side may have numbers of its own
        images = images.radd(["reference ", "probe "])
    numbers, names = pd.factorize(images.to_numpy().ravel(), sort=True)
    first, second = numbers.reshape(-1, 2).T
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (len(names), len(names)))
    _, person = connected_components(links, directed=False)
    return np.char.add("of ", names[np.unique(person, return_index=True)[1]].astype(str))[
        person[first]
    ]


def _about_subjects(attempts: pd.DataFrame, impostors: StoredImpostors | None) -> list[Caution]:
    own = pd.Index(attempts["subject"].unique())
    rivals = own[:0] if impostors is None or impostors.subjects is None else impostors.subjects
    ids = pd.DataFrame({"subject": own.union(rivals)})
    cautions = [fault.counted("subject") for fault in lookalike_ids(ids)]
    if len(rivals) and not rivals.isin(own).any():
        text = (
            "No subject of the impostors is among those of the genuine scores. They are taken to "
            "be other people, so no group has an FMR."
        )
        cautions.append(Caution("unmatched_impostors", text))
    return cautions


def _in_fixed_order(genuine: pd.DataFrame) -> pd.DataFrame:
    """So that the result does not depend on the order of the file's rows."""
    order = [name for name in ("subject", "lapse_years", "probe_path", "score") if name in genuine]
    return genuine.sort_values(order, ignore_index=True)


def _unsettled_codes(scores: np.ndarray, given: Sequence[float], *, genuine: bool) -> list[float]:
    """The likely codes. A NaN among those given says that the others are scores, if finite."""
    if np.isnan(given).any():
        return np.unique(scores[np.isinf(scores)]).tolist()
    return codes.likely_codes(scores, genuine=genuine)


def _code_error(
    source: str, marked: pd.Index, kind: str, found: list[float], given: Sequence[float]
) -> FaceageError:
    def key(values: list[float]) -> str:
        listed = ",".join(map(codes.written, values))
        return f"failure_score={listed}" if len(values) == 1 else f"failure_score=[{listed}]"

    values = " or ".join(map(codes.written, found))
    text = (
        f"{source}, {name_rows(marked)}: the {kind} score is {values}, far from all others. If "
        f"that marks a failure, pass {key([*given, *found])}."
    )
    if np.isfinite(found).all():
        text += f" If it is a real score, pass {key([*given, np.nan])}."
    return FaceageError(text)
