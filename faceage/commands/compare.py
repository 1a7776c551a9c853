"""`faceage compare`: one report over several runs."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from faceage.aging.archive import settings_over
from faceage.aging.inputs import Analysis
from faceage.comparison.pairing import open_runs
from faceage.comparison.result import Comparison
from faceage.results import Run, new_run
from faceage.settings import Seed, checks_arguments


@checks_arguments
def compare(
    runs: Sequence[str | PathLike[str]],
    *,
    names: list[str] | None = None,
    baseline: str | None = None,
    analysis: Analysis | None = None,
    out: str | Path | None = None,
    seed: Seed = 0,
) -> Run[Comparison]:
    """Compare studies on the genuine attempts that they share, each at its own thresholds.

    Args:
        runs: The folders of runs of `evaluate` or `analyze`, as [DIR,DIR], or a sweep's folder.
        names: A name for each run. By default, its matcher's or its job's.
        baseline: The name of the run to test the others against. By default, all pairs are tested.
        analysis: The settings to change. The others are the first run's.
        out, seed: As in `evaluate`.

    Returns:
        The saved run, whose `result` is the `Comparison`.

    Example:
        >>> runs = [faceage.analyze(scores, thresholds={0.001: t}) for t in (0.45, 0.6)]
        >>> print(faceage.compare(runs, names=["Lenient", "Strict"]).result.headline)
        At a false match rate of 0.1%, Lenient rejects the fewest genuine attempts: ...
    """
    with new_run("compare", locals()) as run:
        opened = open_runs(runs, names)
        studies = {name: saved.result for name, saved in opened.items()}
        analysis = analysis or Analysis()
        settings = settings_over(next(iter(opened.values())), analysis)
        with run.timed("analysis"):
            comparison = Comparison.of(
                studies, settings, baseline, seed, chose_fmr="fmr" in analysis.given()
            )
        return run.save(comparison)
