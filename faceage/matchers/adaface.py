"""CVLface's AdaFace weights, with none of their remote code: `matcher=adaface`."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import torch
from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card
from faceage.matchers.network import NetworkMatcher
from faceage.networks.architectures import SIDE
from faceage.networks.loading import load_iresnet
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import find_weights
from faceage.training.settings import Precision

FILE = "model.safetensors"
# As they end the names of CVLface's models.
TRAINING_SETS = {
    "casia": "CASIA-WebFace",
    "ms1mv2": "MS1MV2",
    "ms1mv3": "MS1MV3",
    "vgg2": "VGGFace2",
    "webface4m": "WebFace4M",
    "webface12m": "WebFace12M",
}


@settings("matcher")
class AdaFace(NetworkMatcher):
    """One of CVLface's IResNet models, whose depth is read from its file.

    Args:
        weights: `hf://OWNER/MODEL`, a folder with `model.safetensors`, or a state dict's file.
        channels: The order of the colors: `bgr` for weights from the original AdaFace checkpoints.
        precision: Of the network; `auto` reduces it where that is faster and changes little.
        crop: The size and alignment of the face's crop.

    Example:
        >>> faceage.AdaFace("hf://minchul/cvlface_adaface_ir18_webface4m").crop.align
        'five_points'
    """

    weights: str | Path = "hf://minchul/cvlface_adaface_ir101_webface12m"
    channels: Literal["rgb", "bgr"] = "rgb"
    precision: Precision = "auto"
    crop: Crop = Crop(SIDE, SIDE, "five_points")

    def prepared(self, cache: Cache, device: str) -> Self:
        require(self.crop.width == self.crop.height == SIDE, "AdaFace needs a crop of 112 pixels.")
        return replace(self, weights=find_weights(self.weights, cache, file=FILE))

    def card(self) -> Card:
        named = re.findall(r"cvlface_adaface_(ir\d+)_([a-z0-9]+)", str(self.weights))
        if not named or named[-1][1] not in TRAINING_SETS:
            return Card("AdaFace", weights_sha256=self._digest)
        backbone, training_set = named[-1][0].upper(), TRAINING_SETS[named[-1][1]]
        terms = f"the weights follow the terms of {training_set}"
        return Card(f"AdaFace {backbone}", training_set, terms, self._digest)

    @cached_property
    def _digest(self) -> str:
        return file_digest(Path(self.weights))

    def network(self) -> nn.Module:
        return load_iresnet(Path(self.weights), self.channels)

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        return ((pixels.flip(1) if self.channels == "bgr" else pixels) - 127.5) / 127.5
