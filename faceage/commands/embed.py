"""`faceage embed`: detect, crop and embed."""

from pathlib import Path

import numpy as np

from faceage.commands.acquisition import acquire
from faceage.data.dataset import Source
from faceage.devices.settings import Devices
from faceage.extraction.extractor import Extractor
from faceage.extraction.settings import Faces, Loader
from faceage.faces.face import explain_failures
from faceage.matchers.contract import Matcher
from faceage.progress import Stopwatch
from faceage.quality.choice import Quality
from faceage.report.run_folder import Run, choose_folder, write_results, writing
from faceage.settings import describe
from faceage.storage.cache import Cache


def embed(
    data: Source,
    matcher: Matcher,
    *,
    quality: Quality = Quality("none"),
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    trainer: Devices = Devices(),
    train_share: float = 0.3,
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Write `images.parquet` and `embeddings.npy`, each with a row per manifest row."""
    config = describe(dict(locals()))
    folder, store, stopwatch = choose_folder(out, "embed"), Cache.at(cache), Stopwatch()
    with stopwatch("templates"):
        extractor = Extractor(data.load(store), store, faces, loader, device)
        acquired = acquire(extractor, matcher, quality, train_share, seed, trainer)

    usable, total = acquired.statuses["ok"], len(acquired.images)
    with writing(folder, config | acquired.config()) as draft:
        table = acquired.table().assign(trained_on=acquired.training)
        table.to_parquet(draft / "images.parquet", index=False)
        np.save(draft / "embeddings.npy", acquired.templates)
        counts = {"images": usable, "failed_images": total - usable}
        write_results({"counts": counts, "seconds": stopwatch.seconds}, draft)
    done = f"Embedded {usable:,} of {total:,} images with {acquired.matcher.card().name}."
    notes = [*extractor.dataset.cautions(), *(fault.counted() for fault in acquired.faults)]
    return Run(folder, [f"{done} {explain_failures(acquired.statuses)}".strip(), *notes])
