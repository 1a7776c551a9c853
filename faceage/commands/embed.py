"""`faceage embed`: detect, crop and embed."""

from pathlib import Path

from faceage.datasets.dataset import Source
from faceage.devices import Devices
from faceage.extraction.acquisition import TrainingIds, acquire, contribute
from faceage.extraction.extractor import Extractor, Faces, Loader
from faceage.extraction.results import Embedded, RunSettings
from faceage.matchers.contract import Matcher
from faceage.quality.measures import Quality
from faceage.results import Run, new_run
from faceage.settings import Seed, checks_arguments
from faceage.storage.cache import Cache
from faceage.storage.output import folder_for


@checks_arguments
def embed(
    data: Source,
    matcher: Matcher,
    *,
    quality: Quality = Quality("none"),
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    trainer: Devices = Devices(),
    train_share: float = 0.3,
    training_ids: TrainingIds = None,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: Seed = 0,
    device: str = "auto",
) -> Run[Embedded]:
    """Find each image's face and make its template, with no study.

    Args:
        data, matcher, quality, faces, loader, trainer: As in `evaluate`.
        train_share, training_ids, out, cache, seed, device: As in `evaluate`.

    Returns:
        The run. Its `images.parquet` and `embeddings.npy` each have a row per manifest row.

    Example:
        >>> matcher, faces = faceage.Eigenfaces(components=3), faceage.Faces(cropped=True)
        >>> faceage.embed(faceage.Synthetic(6), matcher, faces=faces).result.embeddings[0].shape
        (3,)
    """
    if trainer.rank:
        store = Cache.at(cache)
        extractor = Extractor(data.load(store), store, faces, loader, device)
        helped: Run[Embedded] = Run(folder_for(out, "embed"))
        helped.summary = contribute(
            extractor, matcher, quality, train_share, seed, trainer, training_ids
        )
        return helped

    with new_run("embed", locals()) as run:
        with run.timed("templates"):
            store = Cache.at(cache)
            extractor = Extractor(data.load(store), store, faces, loader, device)
            acquired = acquire(
                extractor, matcher, quality, train_share, seed, trainer, training_ids
            )
        images = acquired.table().assign(trained_on=acquired.training).reset_index(drop=True)
        cautions = [*extractor.dataset.cautions(), *(fault.counted() for fault in acquired.faults)]
        name, settings = (
            acquired.matcher.card().name,
            RunSettings.of(run.config | acquired.config()),
        )
        return run.save(Embedded(images, acquired.templates, name, cautions, settings))
