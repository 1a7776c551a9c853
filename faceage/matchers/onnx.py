"""Any embedding model in an ONNX file: `matcher=onnx`, `arcface`, `sface` and `auraface`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card, ImageMatcher, VectorMatcher, unit
from faceage.matchers.onnx_model import model_digest, open_session, runner, scales_its_input
from faceage.settings import require_choice
from faceage.storage.cache import Cache
from faceage.storage.digests import file_digest
from faceage.storage.download import HUB, from_hub

CHECKSUMS = {
    "hf://opencv/face_recognition_sface/face_recognition_sface_2021dec.onnx": (
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79"
    )
}


@dataclass(frozen=True)
class Onnx(ImageMatcher, VectorMatcher):
    """`weights` is a file or `hf://OWNER/MODEL/FILE`. The model gets `(pixels - mean) / std`.

    `mean` and `std` have one value, or one per channel in the order of `channels`.
    """

    may_scale_itself: ClassVar[bool] = False

    weights: str
    name: str = "the ONNX model"
    training_set: str = "not known"
    license: str = "not known"
    channels: str = "rgb"
    mean: list[float] = field(default_factory=lambda: [127.5])
    std: list[float] = field(default_factory=lambda: [127.5])
    output: str | None = None
    crop: Crop = field(default_factory=lambda: Crop(112, 112, "five_points"))

    def __post_init__(self) -> None:
        require_choice("matcher.channels", self.channels, ["rgb", "bgr"])
        require(
            {np.size(self.mean), np.size(self.std)} <= {1, 3} and np.min(self.std) > 0,
            "matcher.mean and matcher.std take one value or three, and std must be above 0.",
        )

    def prepared(self, cache: Cache, device: str) -> Self:
        path = self._located(cache)
        if self.may_scale_itself and self.mean == self.std == [127.5] and scales_its_input(path):
            return replace(self, weights=str(path), mean=[0.0], std=[1.0])
        return replace(self, weights=str(path))

    def card(self) -> Card:
        return Card(self.name, self.training_set, self.license, self._digest)

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        session = open_session(Path(self.weights), device)
        run, dtype = runner(session, self.crop.height, self.crop.width, self.output)
        mean, std = np.asarray(self.mean, np.float32), np.asarray(self.std, np.float32)
        require(
            dtype is not np.uint8 or (np.all(mean == 0) and np.all(std == 1)),
            "The model takes raw uint8 pixels. Pass matcher.mean=0 matcher.std=1.",
        )
        step = -1 if self.channels == "bgr" else 1
        return lambda crops: unit(run((crops[..., ::step] - mean) / std))

    @cached_property
    def _digest(self) -> str:
        return model_digest(Path(self.weights))

    def _located(self, cache: Cache) -> Path:
        if not str(self.weights).startswith(HUB):
            path = Path(self.weights).expanduser()
            require(
                path.is_file(),
                f"matcher.weights={self.weights} is not a file, nor {HUB}OWNER/MODEL/FILE.",
            )
            return path
        advice = "pass matcher.weights=FILE"
        path = from_hub(self.weights, cache.folder("downloads"), otherwise=advice)
        if expected := CHECKSUMS.get(self.weights):
            require(
                file_digest(path) == expected,
                f"{path} is not the published model: its checksum differs. Delete it, or {advice}.",
            )
        return path


@dataclass(frozen=True)
class ArcFace(Onnx):
    """InsightFace's files. Those converted from MXNet scale the pixels themselves."""

    may_scale_itself: ClassVar[bool] = True

    name: str = "ArcFace"
    license: str = "non-commercial research only"


@dataclass(frozen=True)
class AuraFace(ArcFace):
    weights: str = "hf://fal/AuraFace-v1/glintr100.onnx"
    name: str = "AuraFace"
    license: str = "Apache-2.0"


@dataclass(frozen=True)
class SFace(Onnx):
    weights: str = "hf://opencv/face_recognition_sface/face_recognition_sface_2021dec.onnx"
    name: str = "SFace"
    license: str = "Apache-2.0"
    mean: list[float] = field(default_factory=lambda: [0.0])
    std: list[float] = field(default_factory=lambda: [1.0])
