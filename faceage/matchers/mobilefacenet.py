"""Espressif's MobileFaceNet, run in torch: `matcher=mobilefacenet`."""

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
from faceage.networks.fast_paths import tuned_mobilefacenet
from faceage.networks.loading import load_mobilefacenet
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import Release, find_weights
from faceage.training.settings import Precision

SITE = "https://raw.githubusercontent.com/espressif/esp-dl/12c0616de145b704e1149c474b9a1e852e631d67"
RELEASES = {
    "espressif": Release(
        f"{SITE}/models/human_face_recognition/models/p4/human_face_feat_mbf_s8_v1.espdl",
        "0cd2629f7111b821f419531d0d3ff33d81018391fa57039acd1022a4531cfd48",
        "not stated by Espressif",
    )
}


@settings("matcher")
class MobileFaceNet(NetworkMatcher):
    """Espressif's MobileFaceNet: 3.5 MB of weights, whose training set is not stated.

    Args:
        weights: `espressif`, which is downloaded once, or your copy of its `.espdl` file.
        channels: The order of the colors. Espressif feeds `bgr`, but `rgb` makes fewer errors.
        precision: Of the network; `auto` reduces it where that is faster and changes little.
        crop: The size and alignment of the face's crop.

    Example:
        >>> faceage.MobileFaceNet().crop
        Crop(width=112, height=112, align='five_points', margin=0)
    """

    weights: str | Path = "espressif"
    channels: Literal["rgb", "bgr"] = "rgb"
    precision: Precision = "auto"
    crop: Crop = Crop(SIDE, SIDE, "five_points")

    def prepared(self, cache: Cache, device: str) -> Self:
        require(
            self.crop.width == self.crop.height == SIDE,
            f"MobileFaceNet needs a crop of {SIDE} pixels.",
        )
        return replace(self, weights=find_weights(self.weights, cache, releases=RELEASES))

    def card(self) -> Card:
        for release in RELEASES.values():
            if self._digest == release.sha256:
                terms = "MIT, but the terms of the training set are not known"
                return Card("MobileFaceNet", release.training_set, terms, self._digest)
        return Card("MobileFaceNet", weights_sha256=self._digest)

    @cached_property
    def _digest(self) -> str:
        return file_digest(Path(self.weights))

    def network(self) -> nn.Module:
        return load_mobilefacenet(Path(self.weights))

    def tuned_for_cpu(self, network: nn.Module, dtype: torch.dtype) -> nn.Module:
        return tuned_mobilefacenet(network, dtype)

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        return ((pixels.flip(1) if self.channels == "bgr" else pixels) - 127.5) / 127.5
