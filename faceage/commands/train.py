"""`faceage train`: fit a matcher, or the quality measure, and save it."""

from pathlib import Path

from faceage.commands.fitting import fit, in_training_share, training_rows
from faceage.data.dataset import Source
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import Extractor
from faceage.extraction.settings import Faces, Loader
from faceage.matchers.contract import Matcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.progress import Stopwatch
from faceage.quality.choice import Quality
from faceage.quality.rqs import RankedQuality
from faceage.report.run_folder import Run, choose_folder, write_results, writing
from faceage.settings import describe
from faceage.storage.cache import Cache


def train(
    data: Source,
    matcher: Matcher | None = None,
    *,
    quality: Quality | None = None,
    faces: Faces = Faces(),
    loader: Loader = Loader(),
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
    folder, store, stopwatch = choose_folder(out, "train"), Cache.at(cache), Stopwatch()
    extractor = Extractor(data.load(store), store, faces, loader, device)
    offered = in_training_share(extractor.dataset.images, train_share, seed)

    with writing(folder, config) as draft:
        with stopwatch("training"):
            if isinstance(matcher, TrainableMatcher):
                rows = training_rows(matcher, extractor, offered)
                card = fit(matcher, extractor, rows, seed, draft).card()
                done = (
                    f"Trained {card.name} on {card.training_set}. Use it with "
                    f"matcher.weights={folder}"
                )
            elif matcher is None:
                RankedQuality().fit(
                    extractor.photos(offered.index[offered]), draft, seed, extractor.device
                )
                done = f"Trained the quality measure. Use it with quality.weights={folder}"
            else:
                raise FaceageError(f"{type(matcher).__name__} is not a trainable matcher.")
        write_results({"seconds": stopwatch.seconds}, draft)
    return Run(folder, [done])
