"""`faceage embed`: detect, crop and embed."""

from pathlib import Path

from faceage.datasets.dataset import Source
from faceage.devices import Devices
from faceage.extraction.acquisition import acquire, contribute
from faceage.extraction.extractor import Extractor
from faceage.extraction.work import Faces, Loader
from faceage.faces.decode import explain_failures
from faceage.matchers.contract import Matcher
from faceage.matchers.embeddings import save_embeddings
from faceage.page.numbers import plural
from faceage.progress import Stopwatch
from faceage.quality.measures import Quality
from faceage.results import Run, write_results, writing
from faceage.settings import describe
from faceage.storage.cache import Cache
from faceage.storage.output import claimed, folder_for


def embed(
    data: Source,
    matcher: Matcher,
    *,
    quality: Quality = Quality("none"),
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    trainer: Devices = Devices(),
    train_share: float = 0.3,
    training_ids: str | None = None,
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Write `images.parquet` and `embeddings.npy`, each with a row per manifest row."""
    config = describe(dict(locals()))
    store, stopwatch = Cache.at(cache), Stopwatch()
    if trainer.rank:
        extractor = Extractor(data.load(store), store, faces, loader, device)
        done = contribute(extractor, matcher, quality, train_share, seed, trainer, training_ids)
        return Run(folder_for(out, "embed"), done)

    with claimed(out, "embed") as output:
        with stopwatch("templates"):
            extractor = Extractor(data.load(store), store, faces, loader, device)
            acquired = acquire(
                extractor, matcher, quality, train_share, seed, trainer, training_ids
            )

        usable, total = acquired.statuses["ok"], len(acquired.images)
        with writing(output, config | acquired.config()) as draft:
            table = acquired.table().assign(trained_on=acquired.training)
            table.to_parquet(draft / "images.parquet", index=False)
            save_embeddings(acquired.templates, acquired.training.to_numpy(), draft)
            counts = {"images": usable, "failed_images": total - usable}
            write_results({"counts": counts, "seconds": stopwatch.seconds}, draft)
        embedded = f"Embedded {usable:,} of {total:,} images with {acquired.matcher.card().name}."
        notes = [*extractor.dataset.cautions(), *(fault.counted() for fault in acquired.faults)]
        if trained := acquired.images["subject"][acquired.training].nunique():
            notes.append(
                f"The matcher was trained on {plural(trained, 'subject')} of these. A study of the "
                "embeddings leaves them out."
            )
        return Run(
            output.folder, [f"{embedded} {explain_failures(acquired.statuses)}".strip(), *notes]
        )
