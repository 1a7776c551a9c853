"""`faceage check`: validate a data set or a table of scores, and give its statistics."""

from pathlib import Path

from faceage.aging.study import Scores
from faceage.datasets.dataset import Source, fault_table
from faceage.datasets.manifest import load_despite_faults
from faceage.datasets.protocols import ADULTS, Protocol
from faceage.datasets.statistics import Checked, columns_text
from faceage.errors import FaceageError, require
from faceage.page.blocks import write_csv
from faceage.scores.columns import meanings
from faceage.scores.formats import ScoreFormat
from faceage.scores.supplied import FailureScore, ScoreSheet, read_scores
from faceage.settings import checks_arguments
from faceage.storage.atomic import atomic
from faceage.storage.cache import Cache
from faceage.tables import Reading


@checks_arguments
def check(
    data: Source | Reading = Reading(),
    *,
    protocol: Protocol = ADULTS,
    faults: str | Path | None = None,
    cache: str | Path | None = None,
    scores: Scores | None = None,
    impostors: Scores | None = None,
    distance: bool = False,
    failure_score: FailureScore = None,
    format: ScoreFormat = "auto",
) -> Checked:
    """Report every fault of a data set or of a score file, and say how it is read. No model runs.

    Args:
        data: The photographs or, with `scores`, how to read the tables.
        faults: A new CSV file in which to list every faulty row of a data set.
        protocol, cache: As in `evaluate`.
        scores: A table of scores to check, in place of a data set.
        impostors, distance, failure_score, format: As in `analyze`.

    Returns:
        The statistics and the faults. A fault that would stop a study is raised instead.

    Example:
        >>> print(faceage.check(faceage.Synthetic(6)).notes)
        []
        >>> faceage.check(scores=scores).columns["use"].tolist()
        ['whose comparison it is', 'gives the lapse', 'the match score']
    """
    if scores is not None:
        if not isinstance(data, Reading) or faults:
            raise FaceageError("Check scores or a data set, not both. Only a data set has faults=.")
        try:
            supplied = read_scores(
                scores,
                impostors,
                format=format,
                distance=distance,
                failure_score=failure_score,
                reading=data,
            )
        except FaceageError as error:  # which the way that the columns were read may explain
            columns = meanings(ScoreSheet(scores, format, data).sheet).assign(table="scores")
            raise FaceageError(f"{error}\n\n{columns_text(columns)}") from None
        return supplied.checked()
    if not hasattr(data, "load"):
        raise FaceageError("Give a data set, or scores=FILE.")
    from faceage.extraction.extractor import file_faults  # with torch, which scores do not need

    dataset, stop = load_despite_faults(data, Cache.at(cache))
    all_faults = [*file_faults(dataset), *dataset.faults]
    if faults:
        path = Path(faults).expanduser()
        require(not path.exists(), f"faults={path} already exists. Name a new file.")
        with atomic(path) as draft:
            write_csv(fault_table(dataset.images, all_faults), draft)
    return Checked.of(dataset, all_faults, protocol, stop)
