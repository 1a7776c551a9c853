"""Get a matcher ready to extract, training it first if it needs that."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from faceage.data.dataset import EYES
from faceage.data.faults import copies, with_statuses
from faceage.data.split import training_subjects
from faceage.devices.settings import Devices
from faceage.errors import require
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.matchers.contract import ImageMatcher
from faceage.matchers.trainable import TrainableMatcher, TrainingSet
from faceage.settings import describe
from faceage.storage.cache import built_once, exclusive
from faceage.storage.checksums import is_sealed, sealed

Trainable = TypeVar("Trainable", bound=TrainableMatcher)
CROPS_AT_ONCE = 8192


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
    images = images[
        with_statuses(pd.Series("ok", images.index), copies(images, images["digest"])) == "ok"
    ]
    require(len(images), "No face was found in any of the training images.")
    return matcher.training_rows(images.sort_values(["digest", "subject"]))


def fit(
    matcher: Trainable,
    extractor: Extractor,
    rows: pd.DataFrame,
    seed: int,
    folder: Path,
    devices: Devices = Devices(),
    once_saved: list[Callable[[], object]] | None = None,
) -> Trainable:
    dataset, crops = extractor.dataset, mapped_crops(extractor, matcher.crop, rows)
    place = extractor.cache, extractor.device, devices
    training = TrainingSet(crops, rows, dataset.name, dataset.population, seed, *place, once_saved)
    return matcher.fit(training, folder)


def mapped_crops(extractor: Extractor, crop: Crop, rows: pd.DataFrame) -> np.ndarray:
    """The rows' crops, from one cached file that need not fit in memory, and processes share."""
    content = rows[["digest", *rows.columns.intersection(EYES)]].to_csv(index=False)
    settings = extractor.fingerprint(), describe([extractor.faces, crop])
    path = extractor.cache.entry("crops", *settings, content).with_suffix(".npy")
    with exclusive(path.with_suffix(".lock")):
        if not is_sealed(path):
            shape = len(rows), crop.height, crop.width, 3
            # Written through a mapping, a full disk would kill the process.
            with sealed(path) as draft, draft.open("wb") as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for at in range(0, len(rows), CROPS_AT_ONCE):
                    file.write(extractor.crops(crop, rows.index[at : at + CROPS_AT_ONCE]).data)
        return np.load(path, mmap_mode="c")


def ready(
    matcher: ImageMatcher,
    extractor: Extractor,
    train_share: float,
    seed: int,
    training_ids: str | None,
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
        training |= matcher.has_seen(images, extractor.dataset.population, training_ids)
    return matcher, training


def _fitted_once(
    matcher: Trainable, extractor: Extractor, rows: pd.DataFrame, seed: int
) -> Trainable:
    dataset, content = extractor.dataset, rows.drop(columns=["path", "file"]).to_csv(index=False)
    settings = (
        matcher.recipe(extractor.cache),
        describe(extractor.faces),
        extractor.fingerprint(),
        dataset.name,
        describe(dataset.population),
        seed,
    )
    folder = extractor.cache.entry("matchers", *settings, content)
    once_saved: list[Callable[[], object]] = []
    built_once(folder, partial(fit, matcher, extractor, rows, seed, once_saved=once_saved))
    for step in once_saved:
        step()
    return matcher.with_weights(folder)
