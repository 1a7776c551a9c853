"""From a data set and any matcher to a template, a status and a quality for every image."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from faceage.datasets.dataset import EYES, Fault, Status, copies, with_statuses
from faceage.datasets.protocols import training_subjects
from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import Extractor
from faceage.faces.crop import Crop
from faceage.faces.decode import face, stop_if_most_fail
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.matchers.embeddings import Embeddings
from faceage.matchers.trainable import ANSWERS, TrainableMatcher, TrainingSet
from faceage.quality.measures import Quality
from faceage.settings import describe, require_choice
from faceage.storage.atomic import is_sealed, sealed
from faceage.storage.cache import cached_folder, exclusive

Trainable = TypeVar("Trainable", bound=TrainableMatcher)
CROPS_AT_ONCE = 8192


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
    cached_folder(folder, partial(fit, matcher, extractor, rows, seed, once_saved=once_saved))
    for step in once_saved:
        step()
    return matcher.with_weights(folder)


BOX = ["face_left", "face_top", "face_right", "face_bottom"]
LANDMARKS = [
    f"face_{point}_{axis}"
    for point in ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
    for axis in "xy"
]


@dataclass(frozen=True)
class Acquired:
    """All row for row with the manifest. `images` has gained `status` and `quality`."""

    matcher: Matcher
    quality: Quality
    images: pd.DataFrame
    faces: np.ndarray
    templates: np.ndarray
    device: str | None  # that read the images, if any were read
    training: pd.Series  # the matcher was trained on this image's subject
    faults: tuple[Fault, ...] = ()  # of the data set, the copies among them

    @property
    def statuses(self) -> Counter[str]:
        return Counter(self.images["status"].value_counts().to_dict())

    def templates_of(self, rows: pd.Index) -> np.ndarray:
        return self.templates[self.images.index.get_indexer(rows)]

    def config(self) -> dict[str, object]:
        """The settings as they were decided, for the record of the run."""
        weights = self.matcher.card().weights_sha256
        settled = {"matcher": self.matcher, "quality": self.quality, "weights_sha256": weights}
        return describe(settled | ({"device": self.device} if self.device else {}))

    def table(self) -> pd.DataFrame:
        """The content of `images.parquet`."""
        positions = np.hstack([self.faces["box"], self.faces["landmarks"].reshape(-1, 10)])
        found = dict(zip(BOX + LANDMARKS, positions.T, strict=True))
        return self.images.assign(**found, face_confidence=self.faces["confidence"])


def acquire(
    extractor: Extractor,
    matcher: Matcher,
    quality: Quality,
    train_share: float,
    seed: int,
    devices: Devices = Devices(),
    training_ids: str | None = None,
) -> Acquired:
    if training_ids is not None:
        require_choice("training_ids", training_ids, ANSWERS)
    images, quality = extractor.dataset.images, _settled(quality, matcher, extractor)
    if isinstance(matcher, ImageMatcher):
        matcher, training = ready(matcher, extractor, train_share, seed, training_ids)
        extracted = extractor.run([matcher, *quality.readers()], devices=devices)
        digests = extractor.images["digest"]
        images = images.assign(sha256=digests.mask(digests.isin(list(Status))))
        faces, (templates, *read) = extracted.faces, extracted.arrays
        content, device = digests, extractor.device
    elif isinstance(matcher, Embeddings):
        require(
            devices.processes == 1, "matcher=embeddings reads no images, so it needs one device."
        )
        faces, read = np.tile(face(Status.OK), len(images)), []
        templates, marked = matcher.read(len(images))
        training = images["subject"].isin(images["subject"][marked])
        content, device = _identities(images, templates), None
    else:
        raise FaceageError(f"{type(matcher).__name__} is not a faceage.ImageMatcher.")

    status, found = faces["status"].copy(), faces["status"] == Status.OK
    if found.any():
        status[found & ~matcher.usable(templates)] = Status.NO_TEMPLATE
    images = images.assign(status=status, quality=quality.values(images, faces, read))
    dataset, usable = extractor.dataset, images["status"] == Status.OK
    repeats = [] if dataset.prescribed else copies(images, content.where(usable))
    images["status"] = with_statuses(images["status"], repeats)
    faults = (*repeats, *dataset.faults)
    acquired = Acquired(matcher, quality, images, faces, templates, device, training, faults)
    stop_if_most_fail(acquired.statuses)
    return acquired


def contribute(
    extractor: Extractor,
    matcher: Matcher,
    quality: Quality,
    train_share: float,
    seed: int,
    devices: Devices,
    training_ids: str | None,
) -> list[str]:
    """As a later process of `srun` or `torchrun`, help the first to acquire. Say what was done."""
    if not isinstance(matcher, ImageMatcher):
        raise FaceageError("This matcher reads no images, so it needs one device.")
    readers = _settled(quality, matcher, extractor).readers()
    matcher, _ = ready(matcher, extractor, train_share, seed, training_ids)
    extractor.contribute([matcher, *readers], devices)
    return [f"Process {devices.rank} is done. Process 0 writes the run folder."]


def _settled(quality: Quality, matcher: Matcher, extractor: Extractor) -> Quality:
    pixels = isinstance(matcher, ImageMatcher)
    landmarks = pixels and not extractor.faces.cropped
    return quality.settled(extractor.dataset.images, pixels=pixels, landmarks=landmarks)


def _identities(images: pd.DataFrame, vectors: np.ndarray) -> pd.Series:
    """With no file to read, rows show one photograph if they share a path or a vector."""
    digests = [hashlib.sha256(vector.tobytes()).hexdigest() for vector in vectors]
    codes = pd.Series(pd.factorize(pd.Series(digests), sort=True)[0], images.index)
    return codes.groupby(images["path"]).transform("min")
