"""From a data set and any matcher to a template, a status and a quality for every image."""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.commands.fitting import ready
from faceage.data.faults import Fault, copies, with_statuses
from faceage.devices.settings import Devices
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import Extractor
from faceage.faces.face import Status, face, stop_if_most_fail
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.matchers.embeddings import Embeddings
from faceage.matchers.training_subjects import ANSWERS
from faceage.quality.choice import Quality
from faceage.settings import describe, require_choice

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
