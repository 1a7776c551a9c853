"""`faceage analyze`: from someone else's scores to the report, with no images and no torch."""

from pathlib import Path

from faceage.aging.inputs import Analysis
from faceage.aging.result import Study
from faceage.aging.study import UNNAMED, Scores, Thresholds, study
from faceage.datasets.protocols import ALL, Protocol
from faceage.results import Run, new_run
from faceage.scores.formats import ScoreFormat
from faceage.scores.supplied import FailureScore
from faceage.settings import Seed, checks_arguments
from faceage.tables import Reading


@checks_arguments
def analyze(
    scores: Scores,
    *,
    impostors: Scores | None = None,
    thresholds: Thresholds | None = None,
    distance: bool = False,
    failure_score: FailureScore = None,
    format: ScoreFormat = "auto",
    data: Reading = Reading(),
    name: str = UNNAMED,
    analysis: Analysis = Analysis(),
    protocol: Protocol = ALL,
    out: str | Path | None = None,
    seed: Seed = 0,
) -> Run[Study]:
    """Run the aging study on scores that another system computed, or again on a saved study.

    Args:
        scores: The genuine scores, a file with both kinds, or a study's run folder.
        impostors: The impostor scores, from which the thresholds are set.
        thresholds: Or a vendor's own: one for each of analysis.fmr, or {FMR: THRESHOLD}. Any
            impostors then show the FMR that these really give.
        distance: Lower numbers mean more alike.
        failure_score: A number such as -1 that stands for no score, or a list of such. nan says
            that no other does.
        format: `auto`, or `table`, `bob`, `pyeer` or `pyeer_histogram` where that is in doubt.
        data: How to read the tables.
        name: What the report calls the matcher.
        protocol: Its `min_age` and `max_age` limit the age at enrollment. No other rule applies.
        analysis, out, seed: As in `evaluate`.

    Returns:
        The saved run, whose `result` is the `Study`.

    Example:
        >>> run = faceage.analyze(scores, thresholds={0.001: 0.45}, name="Vendor X")
        >>> print(run.result.headline)
        At a false match rate of 0.1%, Vendor X rejects under 5% of genuine attempts for ...
    """
    with new_run("analyze", locals()) as run:
        run.config["score_format"] = run.config.pop("format")  # which there is the file's version
        with run.timed("analysis"):
            result = study(
                scores,
                impostors,
                thresholds,
                analysis,
                protocol=protocol,
                distance=distance,
                failure_score=failure_score,
                format=format,
                data=data,
                name=name,
                seed=seed,
            )
        return run.save(result)
