"""CVLface's AdaFace weights, with none of their remote code: `matcher=adaface`."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card
from faceage.matchers.network import NetworkMatcher, load_strictly, read_tensors
from faceage.networks.architectures import SIDE, UNITS, IResNet
from faceage.settings import require_choice
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import HUB, from_hub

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


@dataclass(frozen=True)
class AdaFace(NetworkMatcher):
    """`weights` is `hf://OWNER/MODEL`, a folder with `model.safetensors`, or a state dict."""

    weights: str = "hf://minchul/cvlface_adaface_ir101_webface12m"
    channels: str = "rgb"
    precision: str = "auto"
    crop: Crop = field(default_factory=lambda: Crop(SIDE, SIDE, "five_points"))

    def prepared(self, cache: Cache, device: str) -> Self:
        require_choice("matcher.channels", self.channels, ["rgb", "bgr"])
        require(self.crop.width == self.crop.height == SIDE, "AdaFace needs a crop of 112 pixels.")
        local = replace(self, weights=str(locate_weights(self.weights, cache)))
        return replace(local, precision=local.chosen_precision(cache, device))

    def card(self) -> Card:
        named = re.findall(r"cvlface_adaface_(ir\d+)_([a-z0-9]+)", self.weights)
        if not named or named[-1][1] not in TRAINING_SETS:
            return Card("AdaFace", weights_sha256=self._digest)
        backbone, training_set = named[-1][0].upper(), TRAINING_SETS[named[-1][1]]
        terms = f"the weights follow the terms of {training_set}"
        return Card(f"AdaFace {backbone}", training_set, terms, self._digest)

    @cached_property
    def _digest(self) -> str:
        return file_digest(Path(self.weights))

    def network(self) -> nn.Module:
        return load_iresnet(Path(self.weights))

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        return ((pixels.flip(1) if self.channels == "bgr" else pixels) - 127.5) / 127.5


def locate_weights(weights: str, cache: Cache) -> Path:
    """The file that `AdaFace.weights` stands for, fetched if need be."""
    if str(weights).startswith(HUB):
        address = weights if weights.count("/") > 3 else f"{weights}/{FILE}"
        return from_hub(address, cache.folder("downloads"), otherwise="pass matcher.weights=FILE")
    path = Path(weights).expanduser()
    path = path / FILE if path.is_dir() else path
    require(
        path.is_file(),
        f"matcher.weights={weights} is not a file, a folder with {FILE}, or {HUB}OWNER/MODEL.",
    )
    return path


def load_iresnet(path: Path) -> nn.Module:
    """The IResNet that a file's keys describe, with every one of its weights."""
    state = {
        key.removeprefix("model.net.").removeprefix("net."): tensor
        for key, tensor in read_tensors(path).items()
    }
    units = len({key.split(".")[1] for key in state if key.startswith("body.")})
    depths = [depth for depth, stages in UNITS.items() if sum(stages) == units]
    require(depths, f"{path.name} does not hold a CVLface IResNet of depth 18, 34, 50 or 101.")
    return load_strictly(lambda: IResNet(depths[0]), state, path.name)
