"""`faceage analyze`: from someone else's scores to the report, with no images and no torch."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faceage.aging.page import results, write_study
from faceage.aging.provenance import Context
from faceage.aging.settings import Analysis
from faceage.aging.study import Study, study
from faceage.datasets.manifest import lookalike_ids, settle_groups
from faceage.errors import FaceageError, require
from faceage.matchers.contract import Card
from faceage.progress import Stopwatch
from faceage.results import Run, write_results, writing
from faceage.scores.impostors import Impostors, summarize
from faceage.scores.pairs import StoredImpostors
from faceage.scores.supplied import ScoreFile, failure_code, is_labeled, read_genuine, scored_frame
from faceage.settings import describe
from faceage.storage.output import claimed
from faceage.tables import Reading

ANONYMOUS = (
    "The scores name no subjects, so the intervals treat them as independent and may be too narrow."
)


def analyze(
    scores: Path | pd.DataFrame,
    *,
    impostors: Path | pd.DataFrame | None = None,
    thresholds: float | list[float] | dict[float, float] | None = None,
    distance: bool = False,
    failure_score: float | None = None,
    format: str = "auto",
    data: Reading = Reading(),
    name: str = "the matcher",
    analysis: Analysis = Analysis(),
    out: Path | None = None,
    seed: int = 0,
) -> Run:
    """Analyze genuine scores, with impostor scores or a vendor's thresholds if there are any.

    `thresholds` has one for each of `analysis.fmr`, or maps FMRs to them. With `distance`, lower
    numbers mean more alike, and all are negated. `name` is what the report calls the matcher.
    `failure_score` is the number that stands for no score, or NaN to say that none does.
    `data` says how to read the tables, with the keys that a manifest has.
    """
    config = describe(dict(locals()))
    config["score_format"] = config.pop("format")  # in `config.yaml`, `format` is its version
    stopwatch = Stopwatch()
    require(scores is not None, "scores is needed. Add scores=FILE to the command.")
    require(impostors is None or thresholds is None, "Give impostors or thresholds, not both.")
    with claimed(out, "analyze") as output:
        with stopwatch("scores"):
            source, others = (_source(s, format, distance, data) for s in (scores, impostors))
            data.require_columns([*_header(source), *_header(others)], "The scores' table")
            labeled = is_labeled(source, data)
            if isinstance(source, ScoreFile) and labeled and not source.has_header:
                require(
                    others is None or format == "bob",
                    f"{scores} has the columns of a bob file, which holds its own impostors. "
                    "If all its lines are genuine scores, pass format=pyeer.",
                )
            attempts, faults = settle_groups(read_genuine(source, distance, data))
            code = failure_code(attempts["score"], failure_score, -1 if distance else 1)
            attempts["score"] = attempts["score"].mask(attempts["score"] == code)
            genuine = attempts.dropna(subset="score", ignore_index=True)
            if others is None and labeled and thresholds is None:
                others = source
            stored = _stored(others, distance, data, code)
            given: Impostors | dict[float, float] | None = _thresholds(
                thresholds, analysis, distance
            )
            if stored and (stored.pairs or others is not source):
                require(stored.pairs, "There is no impostor score among the impostors.")
                given = summarize(stored, max(analysis.fmr), genuine)
                if analysis.identification and "rank" not in genuine:
                    genuine = genuine.join(stored.search(genuine))
        with stopwatch("analysis"):
            found = study(
                genuine, given, analysis, seed, attempts.assign(failed=attempts["score"].isna())
            )
            _refuse_reversed(found, distance)

        failed = len(attempts) - len(genuine)
        context = Context(
            Card(name),
            "the supplied scores",
            names_subjects=not (isinstance(source, ScoreFile) and source.is_anonymous),
            statuses={"no score": failed} if failed else {},
            methods=["The scores were distances, and were negated."] * distance,
            cautions=[fault.counted("comparison") for fault in faults]
            + _doubts(source, attempts, stored)
            + ["Distances are negated throughout, so higher is more alike."] * distance,
        )
        with writing(output, config) as draft:
            with stopwatch("report"):
                summary = write_study(found, context, draft)
            write_results(results(found, context) | {"seconds": stopwatch.seconds}, draft)
        return Run(output.folder, summary)


def _source(given: Any, format: str, distance: bool, reading: Reading) -> Any:
    if given is None or isinstance(given, pd.DataFrame):
        return given
    return ScoreFile(Path(str(given)).expanduser(), format, distance, reading)


def _header(source: ScoreFile | pd.DataFrame | None) -> list[str]:
    if isinstance(source, pd.DataFrame):
        return list(map(str, source.columns))
    return source.sheet.header if source else []


def _stored(
    source: ScoreFile | pd.DataFrame | None, distance: bool, reading: Reading, code: float
) -> StoredImpostors | None:
    if source is None:
        return None
    held = []
    if isinstance(source, pd.DataFrame):
        held = [scored_frame(source, "The table of impostors", distance, reading)]
    return StoredImpostors(
        lambda: (rows[rows["score"] != code] for rows in held or source.chunks())
    )


def _doubts(source: object, attempts: pd.DataFrame, stored: StoredImpostors | None) -> list[str]:
    """What a reader should know about the subjects' IDs and the file's encoding."""
    of_file = source.sheet.cautions() if isinstance(source, ScoreFile) else []
    if isinstance(source, ScoreFile) and source.is_anonymous:
        return [ANONYMOUS, *of_file]
    others = () if stored is None or stored.subjects is None else stored.subjects
    ids = pd.DataFrame({"subject": sorted({*attempts["subject"].unique(), *others})})
    return [*of_file, *(fault.counted("subject") for fault in lookalike_ids(ids))]


def _thresholds(given: Any, analysis: Analysis, distance: bool) -> dict[float, float] | None:
    if given is None:
        return None
    advice = (
        f"Give a threshold for each of analysis.fmr={list(analysis.fmr)}, as in "
        "thresholds=[0.5,0.6], or name the FMRs, as in thresholds={0.001:0.5}."
    )
    try:
        pairs = (
            given.items()
            if isinstance(given, dict)
            else zip(analysis.fmr, np.ravel(given), strict=True)
        )
        thresholds = {float(fmr): float(value) * (-1 if distance else 1) for fmr, value in pairs}
    except (ValueError, TypeError) as error:
        raise FaceageError(advice) from error
    require(
        thresholds and all(0 < fmr < 1 and np.isfinite(t) for fmr, t in thresholds.items()), advice
    )
    require(
        np.all(np.diff([thresholds[fmr] for fmr in sorted(thresholds)]) <= 0),
        "A lower FMR needs a stricter threshold, and these are the other way round. "
        f"{_flip(distance)}",
    )
    return thresholds


def _refuse_reversed(found: Study, distance: bool) -> None:
    median = found.genuine["score"].median()
    if found.impostors:
        sample = found.impostors.sample
        wrong = int(sample.count(np.nextafter(median, np.inf))) > 0.5 * sample.total
        cause = "impostors look more alike than genuine pairs"
    else:
        rising = "B_T" in found.models and found.models["B_T"].slope.value > 0
        wrong = rising and bool(found.points) and all(median < p.threshold for p in found.points)
        cause = "most genuine pairs fail, and they look more alike as time passes"
    require(not wrong, f"The scores look reversed: {cause}. {_flip(distance)}")


def _flip(distance: bool) -> str:
    if distance:
        return "If higher means more alike, leave out distance=true."
    return "If they are distances, pass distance=true."
