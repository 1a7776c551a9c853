"""Fit a trainable matcher to a data set: which images it learns from, and their crops."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from faceage.datasets.dataset import Status, mark_copies
from faceage.datasets.protocols import training_subjects
from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.matchers.contract import Matcher
from faceage.matchers.trainable import TrainableMatcher, TrainingSet
from faceage.quality.measures import Quality
from faceage.storage.atomic import is_sealed, sealed
from faceage.storage.cache import cached_folder, exclusive

Trainable = TypeVar("Trainable", bound=TrainableMatcher)
CROPS_AT_ONCE = 8192  # 600 MB at 160 x 160 pixels


def trainable(
    matcher: Matcher | None, quality: Quality | None, devices: Devices
) -> TrainableMatcher | None:
    """The matcher that `train` was given, or None for the quality measure. Refuse all else."""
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
        devices.processes == 1 or (matcher is not None and matcher.distributed),
        "Only matcher=cnn trains on several devices.",
    )
    return matcher


def in_training_share(images: pd.DataFrame, share: float, seed: int) -> pd.Series:
    """Mark the images of the subjects set aside for training."""
    return images["subject"].isin(training_subjects(images["subject"], share, seed))


def training_rows(
    matcher: TrainableMatcher, extractor: Extractor, offered: pd.Series
) -> pd.DataFrame:
    """Of the marked images, those with a face that the matcher wants, in an order of their own."""
    images = extractor.images[offered]
    matcher.training_rows(images)  # what cannot work is refused before detection
    status = pd.Series(extractor.run(rows=images.index).faces["status"], images.index)
    status, _ = mark_copies(images, status, images["digest"])
    images = images[status == Status.OK]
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
    """Fit the matcher to its `training_rows`, and save it in `folder`. See `TrainingSet`."""
    dataset, crops = extractor.dataset, mapped_crops(extractor, matcher.crop, rows)
    place = extractor.cache, extractor.device, devices
    training = TrainingSet(crops, rows, dataset.name, dataset.population, seed, *place, once_saved)
    return matcher.fit(training, folder)


def mapped_crops(extractor: Extractor, crop: Crop, rows: pd.DataFrame) -> np.ndarray:
    """The rows' crops, from one cached file that need not fit in memory, and processes share."""
    path = extractor.crops_entry(crop, rows).with_suffix(".npy")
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


def fit_once(matcher: Trainable, extractor: Extractor, offered: pd.Series, seed: int) -> Trainable:
    """The matcher fitted to the marked images, from the cache if it has been before."""
    rows = training_rows(matcher, extractor, offered)
    folder = extractor.matcher_entry(matcher, rows, seed)
    once_saved: list[Callable[[], object]] = []
    cached_folder(folder, partial(fit, matcher, extractor, rows, seed, once_saved=once_saved))
    for step in once_saved:
        step()
    return matcher.with_weights(folder)
