"""`faceage demo`: the whole study on the synthetic cohort, offline."""

from pathlib import Path

from faceage.aging.inputs import Analysis
from faceage.commands.compare import compare
from faceage.commands.evaluate import evaluate
from faceage.commands.remedies import remedies
from faceage.comparison.result import Comparison
from faceage.matchers.cnn import CNN
from faceage.matchers.eigenfaces import Eigenfaces
from faceage.matchers.orb import OwnRaceBias
from faceage.page.blocks import SYNTHETIC
from faceage.results import Report, Run
from faceage.settings import Seed, checks_arguments
from faceage.storage.output import folder_for
from faceage.synthetic.source import Synthetic


@checks_arguments
def demo(
    *,
    data: Synthetic = Synthetic(),
    analysis: Analysis = Analysis(),
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: Seed = 0,
    device: str = "auto",
) -> Run[Comparison]:
    """Train three matchers on some of a drawn cohort, study each on the others, and compare them.

    It also tries the remedies on the first.

    Args:
        data: The cohort.
        out: The study of eigenfaces. The other reports are in folders within it.
        analysis, cache, seed, device: As in `evaluate`.

    Returns:
        The run of the comparison.

    Example:
        >>> quick = faceage.Analysis(bootstrap=20)
        >>> faceage.demo(data=faceage.Synthetic(80), analysis=quick).result.runs["run"].tolist()
        ['eigenfaces', 'own-race-bias PCA', 'Small CNN']
    """
    folder = folder_for(out, "demo")
    matchers = {folder: Eigenfaces(), folder / "orb": OwnRaceBias(), folder / "cnn": CNN()}
    runs = [
        evaluate(
            data,
            matcher,
            analysis=analysis,
            report=Report(faces=True),
            out=place,
            cache=cache,
            seed=seed,
            device=device,
        )
        for place, matcher in matchers.items()
    ]
    compared = compare(runs, out=folder / "comparison", seed=seed)
    answers = [f"{run.result.headline}\nReport: {run.report}" for run in runs]
    tried = remedies(
        data,
        matchers[folder],
        analysis=analysis,
        out=folder / "remedies",
        cache=cache,
        seed=seed,
        device=device,
    )
    answers.append(f"{tried.result.headline}\nReport: {tried.report}")
    compared.summary = [SYNTHETIC, *answers, compared.result.headline]
    return compared
