"""`faceage train`: fit a matcher, or the quality measure, and save it."""

from pathlib import Path
from typing import Any

import pandas as pd

from faceage.datasets.dataset import Source
from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.extraction.acquisition import fit, in_training_share, training_rows
from faceage.extraction.extractor import Extractor
from faceage.extraction.work import Faces, Loader
from faceage.matchers.contract import Matcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.progress import Stopwatch
from faceage.quality.measures import Quality
from faceage.quality.rqs import RankedQuality
from faceage.results import Run, write_results, writing
from faceage.settings import describe
from faceage.storage.cache import Cache
from faceage.storage.output import claimed, folder_for


def train(
    data: Source,
    matcher: Matcher | None = None,
    *,
    quality: Quality | None = None,
    faces: Faces = Faces(),
    loader: Loader = Loader(),
    trainer: Devices = Devices(),
    train_share: float = 1.0,
    out: Path | None = None,
    cache: Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Run:
    """Train on a seeded share of the subjects. The run folder is what `weights` then takes."""
    config = describe(dict(locals()))
    require(
        (matcher is None) != (quality is None),
        "Name one thing to train, such as matcher=eigenfaces or quality=rqs.",
    )
    require(
        not quality or quality.measure == "rqs", "Of the quality measures, only rqs is trained."
    )
    if matcher is not None and not isinstance(matcher, TrainableMatcher):
        raise FaceageError(
            f"{type(matcher).__name__} is not a trainable matcher. To fine-tune a network, use "
            "matcher=cnn with matcher.backbone.pretrained, as experiment=finetune_facenet does."
        )
    require(
        matcher is None or matcher.weights is None,
        "matcher.weights is for a matcher that is trained already. Leave it out to train one.",
    )
    require(
        trainer.processes == 1 or (matcher is not None and matcher.distributed),
        "Only matcher=cnn trains on several devices.",
    )
    store, stopwatch = Cache.at(cache), Stopwatch()

    def offered() -> tuple[Extractor, pd.Series]:
        extractor = Extractor(data.load(store), store, faces, loader, device)
        return extractor, in_training_share(extractor.dataset.images, train_share, seed)

    if matcher is not None and trainer.rank:
        (extractor, chosen), folder = offered(), folder_for(out, "train")
        fit(matcher, extractor, training_rows(matcher, extractor, chosen), seed, folder, trainer)
        return Run(folder, [f"Process {trainer.rank} is done. Process 0 writes the model."])

    with claimed(out, "train") as output:
        (extractor, chosen), folder = offered(), output.folder
        if matcher is not None:
            with stopwatch("faces"):
                rows = training_rows(matcher, extractor, chosen)
        with writing(output, config | {"device": extractor.device}) as draft:
            with stopwatch("training"):
                if matcher is None:
                    photos = extractor.photos(chosen.index[chosen])
                    RankedQuality().fit(photos, draft, seed, extractor.device)
                    results = {}
                    summary = [f"Trained the quality measure. Use it with quality.weights={folder}"]
                else:
                    fitted = fit(matcher, extractor, rows, seed, draft, trainer, output.once_saved)
                    counts = {"images": len(rows), "subjects": rows["subject"].nunique()}
                    results = {"counts": counts, **fitted.results()}
                    summary = _summary(fitted, results, folder)
            write_results(results | {"seconds": stopwatch.seconds}, draft)
    dataset = extractor.dataset
    return Run(folder, [*summary, *dataset.cautions(), *(f.counted() for f in dataset.faults)])


def _summary(matcher: TrainableMatcher, results: dict[str, Any], folder: Path) -> list[str]:
    card = matcher.card()
    lines = [
        f"Trained {card.name} on {card.training_set}. Use it with matcher={matcher.kind} "
        f"matcher.weights={folder}"
    ]
    if results["validation"] is not None and (best := results.get("best")):
        lines.append(
            f"On the {results['validation_subjects']} of them held out for validation, the best "
            f"weights (step {best['step']:,} of {results['last']['step']:,}) accept "
            f"{results['validation']:.1%} of genuine pairs, averaged over FMRs from 0.1% to 10%."
        )
    return lines
