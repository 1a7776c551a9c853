"""`faceage remedies`: try what might buy the years back, all on the same attempts."""

from dataclasses import replace
from pathlib import Path

from faceage.aging.inputs import Analysis, Provenance
from faceage.aging.photographs import Cohort, acquire_for_study, require_studiable
from faceage.aging.study import NEGATED, UNNAMED, Scores, reversal_advice, within_ages
from faceage.compensation.evidence import Evidence, of_cohort
from faceage.compensation.result import Remedies, try_remedies
from faceage.compensation.supplied import of_table
from faceage.datasets.dataset import Source
from faceage.datasets.protocols import ADULTS, ALL, Protocol
from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.extraction.acquisition import TrainingIds, contribute
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.matchers.contract import Card, Matcher
from faceage.quality.measures import Quality
from faceage.results import Report, Run, new_run
from faceage.scores.formats import ScoreFormat
from faceage.scores.supplied import FailureScore, SuppliedScores, read_scores
from faceage.settings import Seed, checks_arguments
from faceage.storage.cache import Cache
from faceage.storage.output import folder_for
from faceage.tables import Reading


@checks_arguments
def remedies(
    data: Source | Reading = Reading(),
    matcher: Matcher | None = None,
    *,
    protocol: Protocol | None = None,
    analysis: Analysis = Analysis(),
    quality: Quality = Quality(),
    report: Report = Report(),
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    trainer: Devices = Devices(),
    train_share: float = 0.3,
    hold_out: bool = False,
    training_ids: TrainingIds = None,
    adapter: str | Path | None = None,
    scores: Scores | None = None,
    impostors: Scores | None = None,
    distance: bool = False,
    failure_score: FailureScore = None,
    format: ScoreFormat = "auto",
    name: str = UNNAMED,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: Seed = 0,
    device: str = "auto",
) -> Run[Remedies]:
    """Rank ways to reject fewer people as they age, each at the same false match rate.

    Args:
        data: The photographs or, with `scores`, how to read the tables.
        protocol: Which subjects and images are studied. By default adults, or all of `scores`.
        matcher, analysis, quality, report, faces, loader, trainer: As in `evaluate`.
        train_share, hold_out, training_ids, adapter, out, cache, seed, device: As in `evaluate`.
        scores: A vendor's scores, in place of photographs and a matcher.
        impostors, distance, failure_score, format, name: As in `analyze`.

    Returns:
        The saved run, whose `result` is the `Remedies`.

    Example:
        >>> matcher, faces = faceage.Eigenfaces(components=10), faceage.Faces(cropped=True)
        >>> run = faceage.remedies(faceage.Synthetic(40), matcher, faces=faces)
        >>> sorted(set(run.result.remedies["remedy"]))
        ['age_adapter', 'age_thresholds', 'average', 'keep_all', 'none', 'refresh', 'renew']
    """
    require(report == Report(), "remedies shows no faces and exports no scores. Leave out report.")
    if scores is not None:
        if not isinstance(data, Reading):
            raise FaceageError("Give scores or a data set, not both.")
        with new_run("remedies", locals() | {"matcher": None}) as run:
            run.config["score_format"] = run.config.pop("format")  # as in `analyze`
            with run.timed("scores"):
                supplied = read_scores(
                    scores,
                    impostors,
                    format=format,
                    distance=distance,
                    failure_score=failure_score,
                    reading=data,
                )
                evidence, provenance = _of_scores(
                    supplied, protocol or ALL, analysis, name, distance
                )
            with run.timed("remedies"):
                result = try_remedies(evidence, analysis, provenance, seed)
            return run.save(result)

    if matcher is None or not hasattr(data, "load"):
        raise FaceageError("Give a data set and a matcher, or scores=FILE.")
    protocol = protocol or ADULTS
    if trainer.rank:
        store = Cache.at(cache)
        extractor = Extractor(data.load(store), store, faces, loader, device)
        helped: Run[Remedies] = Run(folder_for(out, "remedies"))
        helped.summary = contribute(
            extractor, matcher, quality, train_share, seed, trainer, training_ids
        )
        return helped

    with new_run("remedies", locals()) as run:
        del run.config["format"]  # which in `config.yaml` is the file's version
        with run.timed("templates"):
            store = Cache.at(cache)
            extractor = Extractor(data.load(store), store, faces, loader, device)
            require_studiable(extractor.dataset, protocol, analysis)
            acquired = acquire_for_study(
                extractor,
                matcher,
                quality,
                train_share,
                seed,
                trainer,
                training_ids,
                hold_out,
                adapter,
            )
            run.config |= acquired.config()
        with run.timed("remedies"):
            cohort = Cohort.select(acquired, protocol, device)
            evidence = of_cohort(cohort, max(analysis.fmr), seed)
            result = try_remedies(evidence, analysis, cohort.origin(extractor), seed)
        return run.save(result)


def _of_scores(
    supplied: SuppliedScores, protocol: Protocol, analysis: Analysis, name: str, distance: bool
) -> tuple[Evidence, Provenance]:
    if supplied.impostors is None:
        raise FaceageError(
            "Remedies are compared at one false match rate, which takes impostor scores. Add "
            "impostors=FILE."
        )
    ages = replace(ALL, min_age=protocol.min_age, max_age=protocol.max_age)
    require(
        replace(protocol, pairs=ALL.pairs) == ages,
        "Of the protocol, only protocol.min_age, protocol.max_age and protocol.pairs apply to "
        "scores. The other rules choose among photographs.",
    )
    provenance = Provenance(
        matcher=Card(name), cautions=[*supplied.cautions, *[NEGATED] * distance]
    )
    attempts, provenance = within_ages(supplied.attempts, provenance, ages)
    require(
        (supplied.impostors.sample() > attempts["score"].median()).mean() <= 0.5,
        "The scores look reversed: impostors look more alike than genuine pairs. "
        f"{reversal_advice(distance)}",
    )
    evidence = of_table(attempts, supplied.impostors, analysis.groups, protocol.pairs == "all")
    return evidence, provenance
