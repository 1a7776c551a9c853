"""`faceage train`: fit a matcher, or the quality measure, and save it."""

from pathlib import Path
from typing import Any

from faceage.datasets.dataset import Source
from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.extraction.acquisition import acquire
from faceage.extraction.adapting import (
    TrainedAdapter,
    fit_adapter,
    require_adaptable,
    require_fitted,
)
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.extraction.fitting import fit, in_training_share, trainable, training_rows
from faceage.extraction.results import RunSettings, Trained
from faceage.matchers.contract import Matcher
from faceage.quality.measures import Quality
from faceage.quality.rqs import RankedQuality
from faceage.results import Run, new_run
from faceage.settings import Seed, checks_arguments
from faceage.storage.atomic import naming_a_full_disk
from faceage.storage.cache import Cache
from faceage.storage.output import folder_for


@checks_arguments
def train(
    data: Source,
    matcher: Matcher | None = None,
    *,
    quality: Quality | None = None,
    adapter: bool = False,
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    trainer: Devices = Devices(),
    train_share: float = 1.0,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: Seed = 0,
    device: str = "auto",
) -> Run[Any]:
    """Train a matcher, an age adapter or the quality measure. The run folder holds it.

    Args:
        matcher: The matcher to train: eigenfaces, orb or cnn.
        quality: rqs, to train the quality measure in place of a matcher.
        adapter: Leave the matcher as it is, and fit an age adapter to its vectors.
        train_share: The share of the subjects to train on, drawn by the seed.
        data, faces, loader, trainer, out, cache, seed, device: As in `evaluate`.

    Returns:
        The run, whose result is a `Trained` with the `matcher` or `quality`, or a `TrainedAdapter`.

    Example:
        >>> matcher, faces = faceage.Eigenfaces(components=3), faceage.Faces(cropped=True)
        >>> run = faceage.train(faceage.Synthetic(6), matcher, faces=faces, out="model")
        >>> run.result.matcher.weights
        'model'
    """
    if adapter:
        if matcher is None or quality is not None:
            raise FaceageError("adapter=true goes with a matcher alone, such as matcher=facenet.")
        require(trainer.processes == 1, "Only matcher=cnn trains on several devices.")
        require_fitted(matcher)
        with new_run("train", locals()) as run:
            store = Cache.at(cache)
            dataset = data.load(store)
            require_adaptable(matcher, dataset)
            offered = in_training_share(dataset.images, train_share, seed)
            with run.timed("templates"):
                extractor = Extractor(dataset, store, faces, loader, device)
                # Whom the matcher itself has seen does not matter here.
                acquired = acquire(
                    extractor, matcher, Quality("none"), 1, seed, trainer, "different"
                )
                run.config |= acquired.config()
            with run.timed("training"), naming_a_full_disk(run.output.folder):
                counts = fit_adapter(acquired, dataset, offered, run.output.draft_folder)
            cautions = [*dataset.cautions(), *(fault.counted() for fault in acquired.faults)]
            name = acquired.matcher.card().name
            return run.save(TrainedAdapter(run.output.folder, name, counts, cautions))

    matcher = trainable(matcher, quality, trainer)
    if matcher and trainer.rank:
        store = Cache.at(cache)
        extractor = Extractor(data.load(store), store, faces, loader, device)
        offered = in_training_share(extractor.dataset.images, train_share, seed)
        helped: Run[Trained] = Run(folder_for(out, "train"))
        rows = training_rows(matcher, extractor, offered)
        fit(matcher, extractor, rows, seed, helped.folder, trainer)
        helped.summary = [f"Process {trainer.rank} is done. Process 0 writes the model."]
        return helped

    with new_run("train", locals()) as run:
        store, folder, draft = Cache.at(cache), run.output.folder, run.output.draft_folder
        dataset = data.load(store)
        extractor = Extractor(dataset, store, faces, loader, device)
        offered = in_training_share(dataset.images, train_share, seed)
        cautions = [*dataset.cautions(), *(fault.counted() for fault in dataset.faults)]
        settings = RunSettings.of(run.config | {"device": extractor.device})
        if matcher is None:
            with run.timed("training"), naming_a_full_disk(folder):
                photos = extractor.photos(offered.index[offered])
                RankedQuality().fit(photos, draft, seed, extractor.device)
            return run.save(Trained(folder, None, cautions, settings))

        with run.timed("faces"):
            rows = training_rows(matcher, extractor, offered)
        with run.timed("training"), naming_a_full_disk(folder):
            fitted = fit(matcher, extractor, rows, seed, draft, trainer, run.output.once_saved)
        counts = {"images": len(rows), "subjects": rows["subject"].nunique()}
        return run.save(Trained(folder, matcher, cautions, settings, counts, **fitted.results()))
