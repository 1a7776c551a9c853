"""From a data set and any matcher to a template, a status and a quality for every image."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import numpy as np
import pandas as pd

from faceage.datasets.dataset import Fault, Status, mark_copies
from faceage.devices import Devices
from faceage.errors import FaceageError, require
from faceage.extraction.extractor import ABSENT, Extractor
from faceage.extraction.fitting import fit_once, in_training_share
from faceage.faces.decode import face_record, stop_if_most_fail
from faceage.faces.turns import turned
from faceage.matchers.contract import ImageMatcher, Matcher
from faceage.matchers.embeddings import Embeddings
from faceage.matchers.network import NetworkMatcher
from faceage.matchers.trainable import TrainableMatcher
from faceage.quality.measures import Quality
from faceage.settings import checked

TrainingIds = Literal["same", "different"] | None
BOX = ["face_left", "face_top", "face_right", "face_bottom"]
LANDMARKS = [
    f"face_{point}_{axis}"
    for point in ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
    for axis in "xy"
]


class Decided(TypedDict):
    """The keys of `config.yaml` that a run decides."""

    matcher: Matcher
    quality: Quality
    weights_sha256: str | None
    device: NotRequired[str]


@dataclass(frozen=True)
class Acquired:
    """What became of each image, row for row with the manifest, and the settings as decided."""

    matcher: Matcher
    quality: Quality
    images: pd.DataFrame  # the manifest, with `status` and `quality`
    faces: np.ndarray  # `FACE` records
    templates: np.ndarray
    device: str | None  # that read the images, if any were read
    training: pd.Series  # the matcher was trained on this image's subject
    faults: tuple[Fault, ...] = ()  # of the data set, with its copies and turned images
    adapted: Matcher | None = None  # the matcher with an age adapter, which made the templates

    @property
    def scored_by(self) -> Matcher:
        """What compares the templates."""
        return self.adapted or self.matcher

    @property
    def statuses(self) -> Counter[str]:
        """How many images have each status."""
        return Counter(self.images["status"].value_counts().to_dict())

    def templates_of(self, rows: pd.Index) -> np.ndarray:
        """The templates of these rows of the manifest."""
        return self.templates[self.images.index.get_indexer(rows)]

    def config(self) -> Decided:
        """The settings as they were decided, for `config.yaml`."""
        weights = self.matcher.card().weights_sha256
        decided = Decided(matcher=self.matcher, quality=self.quality, weights_sha256=weights)
        if self.device:
            decided["device"] = self.device
        return decided

    def table(self) -> pd.DataFrame:
        """The content of `images.parquet`."""
        positions = np.hstack([self.faces["box"], self.faces["landmarks"].reshape(-1, 10)])
        columns = dict(zip(BOX + LANDMARKS, positions.T, strict=True))
        confidence, turn = self.faces["confidence"], self.faces["turn"]
        return self.images.assign(**columns, face_confidence=confidence, face_turn=turn)


def acquire(
    extractor: Extractor,
    matcher: Matcher,
    quality: Quality,
    train_share: float,
    seed: int,
    devices: Devices = Devices(),
    training_ids: str | None = None,
) -> Acquired:
    """Give every image a template, a quality and a status. The arguments are `evaluate`'s."""
    checked(training_ids, TrainingIds, "training_ids")
    dataset, quality = extractor.dataset, _settled(quality, matcher, extractor)
    images = dataset.images
    if isinstance(matcher, ImageMatcher):
        matcher, training = _prepared(matcher, extractor, train_share, seed, training_ids)
        faces, (templates, *measured) = extractor.run([matcher, *quality.models()], devices=devices)
        content, device = extractor.images["digest"], extractor.device
        images = images.assign(sha256=content.mask(content.isin(ABSENT)))
    elif isinstance(matcher, Embeddings):
        require(
            devices.processes == 1,
            "matcher=embeddings reads no images, so leave out trainer.devices.",
        )
        faces, measured = np.tile(face_record(Status.OK), len(images)), []
        templates, marked = matcher.read(images)
        training = images["subject"].isin(images["subject"][marked])
        content, device = _photograph_ids(images, templates), None
    else:
        raise FaceageError(f"{type(matcher).__name__} is not a faceage.ImageMatcher.")

    status, has_face = faces["status"].copy(), faces["status"] == Status.OK
    if has_face.any():
        status[has_face & ~matcher.usable(templates)] = Status.NO_TEMPLATE
    images = images.assign(status=status, quality=quality.values(images, faces, measured))
    faults = (*dataset.faults, *turned(faces["turn"], images.index))
    if not dataset.prescribed:
        images["status"], copies = mark_copies(images, images["status"], content)
        faults = (*copies, *faults)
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
    quality = _settled(quality, matcher, extractor)
    matcher, _ = _prepared(matcher, extractor, train_share, seed, training_ids)
    extractor.contribute([matcher, *quality.models()], devices)
    return [f"Process {devices.rank} is done. Process 0 writes the run folder."]


def _prepared(
    matcher: ImageMatcher, extractor: Extractor, share: float, seed: int, training_ids: str | None
) -> tuple[ImageMatcher, pd.Series]:
    """The matcher with its weights, and which images belong to subjects it was trained on."""
    images = extractor.images
    training = pd.Series(False, images.index)
    if isinstance(matcher, TrainableMatcher) and matcher.weights is None:
        training = in_training_share(images, share, seed)
        matcher = fit_once(matcher, extractor, training, seed)
    matcher = matcher.prepared(extractor.cache, extractor.device)
    if isinstance(matcher, NetworkMatcher) and matcher.precision == "auto":
        crops = extractor.trial_crops(matcher.crop)
        matcher = matcher.with_precision(extractor.cache, extractor.device, crops)
    if isinstance(matcher, TrainableMatcher):
        training |= matcher.has_seen(images, extractor.dataset.population, training_ids)
    return matcher, training


def _settled(quality: Quality, matcher: Matcher, extractor: Extractor) -> Quality:
    pixels = isinstance(matcher, ImageMatcher)
    landmarks = pixels and not extractor.faces.cropped
    return quality.settled(extractor.dataset.images, pixels=pixels, landmarks=landmarks)


def _photograph_ids(images: pd.DataFrame, vectors: np.ndarray) -> pd.Series:
    """With no file to read, rows show one photograph if they share a path or a vector."""
    digests = [hashlib.sha256(vector.tobytes()).hexdigest() for vector in vectors]
    codes = pd.Series(pd.factorize(pd.Series(digests), sort=True)[0], images.index)
    return codes.groupby(images["path"]).transform("min")
