"""`faceage demo`: the whole study on the synthetic cohort, offline."""

from dataclasses import replace
from pathlib import Path

from faceage.aging.settings import Analysis
from faceage.commands.compare import compare
from faceage.commands.evaluate import evaluate
from faceage.matchers.cnn import CNN
from faceage.matchers.eigenfaces import Eigenfaces
from faceage.matchers.orb import OwnRaceBias
from faceage.results import Report, Run
from faceage.storage.output import folder_for
from faceage.synthetic.source import Synthetic


def demo(
    *,
    data: Synthetic = Synthetic(),
    analysis: Analysis = Analysis(),
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Train three matchers on some of a drawn cohort, study each on the others, and compare them.

    `out` is the study of eigenfaces. The other two and the comparison are folders in it.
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
    compared = compare(list(matchers), analysis=analysis, out=folder / "comparison", seed=seed)
    banner, verdict, *_ = compared.summary
    answers = [f"{run.results['headline']}\nReport: {run.report}" for run in runs]
    return replace(compared, summary=[banner, *answers, verdict])
