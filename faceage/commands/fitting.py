"""Get a matcher ready to extract, training it first if it needs that."""

import shutil
from pathlib import Path
from typing import TypeVar

import pandas as pd

from faceage.data.split import training_subjects
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import Extractor
from faceage.matchers.contract import ImageMatcher
from faceage.matchers.trainable import TrainableMatcher, TrainingSet
from faceage.settings import describe
from faceage.storage.atomic import shared_folder

Trainable = TypeVar("Trainable", bound=TrainableMatcher)


def in_training_share(images: pd.DataFrame, share: float, seed: int) -> pd.Series:
    """Mark the images of the subjects set aside for training."""
    return images["subject"].isin(training_subjects(images["subject"], share, seed))


def training_rows(
    matcher: TrainableMatcher, extractor: Extractor, offered: pd.Series
) -> pd.DataFrame:
    """Of the marked images, those with a face that the matcher wants, in an order of their own."""
    images = extractor.images[offered]
    matcher.training_rows(images)  # what cannot work is refused before detection
    images = images[extractor.run(rows=images.index).faces["status"] == "ok"]
    require(len(images), "No face was found in any of the training images.")
    return matcher.training_rows(images.sort_values(["digest", "subject"]))


def fit(
    matcher: Trainable, extractor: Extractor, rows: pd.DataFrame, seed: int, folder: Path
) -> Trainable:
    dataset, crops = extractor.dataset, extractor.crops(matcher.crop, rows.index)
    return matcher.fit(TrainingSet(crops, rows, dataset.name, dataset.population, seed), folder)


def ready(
    matcher: ImageMatcher, extractor: Extractor, train_share: float, seed: int
) -> tuple[ImageMatcher, pd.Series]:
    """The prepared matcher, and which images belong to subjects it was trained on."""
    images = extractor.images
    training = pd.Series(False, images.index)
    if isinstance(matcher, TrainableMatcher) and matcher.weights is None:
        training = in_training_share(images, train_share, seed)
        matcher = _fitted_once(
            matcher, extractor, training_rows(matcher, extractor, training), seed
        )
    matcher = matcher.prepared(extractor.cache, extractor.device)
    if isinstance(matcher, TrainableMatcher):
        training |= matcher.has_seen(images, extractor.dataset.population)
    return matcher, training


def _fitted_once(
    matcher: Trainable, extractor: Extractor, rows: pd.DataFrame, seed: int
) -> Trainable:
    dataset, content = extractor.dataset, rows.drop(columns=["path", "file"]).to_csv(index=False)
    settings = (
        describe([matcher, extractor.faces]),
        extractor.fingerprint(),
        dataset.name,
        dataset.population,
        seed,
    )
    folder = extractor.cache.entry("matchers", *settings, content)
    try:
        return matcher.with_weights(folder)
    except FaceageError:  # not there yet, or damaged
        shutil.rmtree(folder, ignore_errors=True)
    with shared_folder(folder) as draft:
        fit(matcher, extractor, rows, seed, draft)
    return matcher.with_weights(folder)
