"""`faceage evaluate`: from dated photographs to the report."""

from pathlib import Path

from faceage.aging.inputs import Analysis
from faceage.aging.photographs import Cohort, acquire_for_study, require_studiable
from faceage.aging.result import Study
from faceage.aging.study import compute
from faceage.datasets.dataset import Source
from faceage.datasets.protocols import ADULTS, Protocol
from faceage.devices import Devices
from faceage.errors import require
from faceage.extraction.acquisition import TrainingIds, contribute
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.quality.measures import Quality
from faceage.results import Report, Run, new_run
from faceage.settings import Seed, checks_arguments
from faceage.storage.cache import Cache
from faceage.storage.output import folder_for


@checks_arguments
def evaluate(
    data: Source,
    matcher: Matcher,
    *,
    protocol: Protocol = ADULTS,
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
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: Seed = 0,
    device: str = "auto",
) -> Run[Study]:
    """Run Deb, Best-Rowden and Jain's aging study on dated photographs.

    Args:
        data: The photographs: a manifest, or a data set in a known layout.
        matcher: What turns faces into templates and scores them.
        protocol: Which subjects and images are studied.
        analysis: What to ask of the scores.
        quality: Where each image's quality comes from.
        report: What to write besides the usual files.
        faces: How the face is found in each image.
        loader: How images are batched and decoded.
        trainer: How many devices share the work.
        train_share: The share of the subjects to train on, for a matcher that has no weights yet.
        hold_out: Leave that share out of the study for any matcher, so that runs compare.
        training_ids: `same` or `different`: is an ID that the matcher was trained on this person?
        adapter: An age adapter from `train`, to put before the matcher's comparison.
        out: The run folder, new or empty. By default, a new one under runs/.
        cache: Where templates and downloads are kept. By default, in the user's cache folder.
        seed: Of every random choice, such as the bootstrap and the training share.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Returns:
        The saved run, whose `result` is the `Study`.

    Example:
        >>> matcher, faces = faceage.Eigenfaces(components=3), faceage.Faces(cropped=True)
        >>> run = faceage.evaluate(faceage.Synthetic(6), matcher, faces=faces)
        >>> run.result.genuine["subject"].nunique()
        4
    """
    if trainer.rank:
        store = Cache.at(cache)
        extractor = Extractor(data.load(store), store, faces, loader, device)
        helped: Run[Study] = Run(folder_for(out, "evaluate"))
        helped.summary = contribute(
            extractor, matcher, quality, train_share, seed, trainer, training_ids
        )
        return helped

    with new_run("evaluate", locals()) as run:
        require(
            isinstance(matcher, ImageMatcher) or not report.faces,
            "report.faces=true needs images, and this matcher reads none.",
        )
        with run.timed("data"):
            store = Cache.at(cache)
            extractor = Extractor(data.load(store), store, faces, loader, device)
            require_studiable(extractor.dataset, protocol, analysis)
        with run.timed("templates"):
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
        with run.timed("scores"):
            cohort = Cohort.select(acquired, protocol, device)
            if report.bob:
                cohort.require_exportable()
            inputs = cohort.score(analysis, seed)
            provenance = cohort.provenance(extractor, inputs, report.faces)
        with run.timed("analysis"):
            study = compute(inputs, provenance)
        if report.bob:
            cohort.write_bob(inputs.attempts, run.output.draft_folder / "scores-bob.csv")
        return run.save(study)
