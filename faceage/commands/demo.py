"""`faceage demo`: the whole study on the synthetic cohort, offline."""

from pathlib import Path

from faceage.analysis.settings import Analysis
from faceage.commands.evaluate import evaluate
from faceage.data.synthetic.source import Synthetic
from faceage.matchers.eigenfaces import Eigenfaces
from faceage.report.run_folder import Run, choose_folder
from faceage.report.settings import Report


def demo(
    *,
    data: Synthetic = Synthetic(),
    analysis: Analysis = Analysis(),
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Draw a cohort, train eigenfaces on some of its subjects, and study the others."""
    return evaluate(
        data,
        Eigenfaces(),
        analysis=analysis,
        report=Report(faces=True),
        out=choose_folder(out, "demo"),
        cache=cache,
        seed=seed,
        device=device,
    )
