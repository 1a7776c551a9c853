"""facenet-pytorch's InceptionResnetV1: `matcher=facenet`."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card
from faceage.matchers.network import NetworkMatcher
from faceage.networks.fast_paths import can_fuse, fold_batch_norms, fused
from faceage.networks.loading import load_inception
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import Release, find_weights
from faceage.training.settings import Precision

SITE = "https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9"
RELEASES = {
    "vggface2": Release(
        f"{SITE}/20180402-114759-vggface2.pt",
        "281cebca8662831adb987a874bdcb36e73f5b1c6dc5ee5878f305e985625d99b",
        "VGGFace2",
    ),
    "casia-webface": Release(
        f"{SITE}/20180408-102900-casia-webface.pt",
        "7a67afdbbc995fce5e10128675e318799a70698c2f433ba75dd7eb9a2f096e7d",
        "CASIA-WebFace",
    ),
}
MIN_SIDE = 75  # pixels; the network's strides leave nothing of a smaller crop


@settings("matcher")
class FaceNet(NetworkMatcher):
    """facenet-pytorch's InceptionResnetV1, the default matcher.

    Args:
        weights: `vggface2` or `casia-webface`, which are downloaded once, or a state dict's file.
        precision: Of the network; `auto` reduces it where that is faster and changes little.
        crop: The size and alignment of the face's crop.

    Example:
        >>> faceage.FaceNet("casia-webface", precision="float32").crop
        Crop(width=160, height=160, align='box', margin=14)
    """

    weights: str | Path = "vggface2"
    precision: Precision = "auto"
    crop: Crop = Crop(160, 160, "box", margin=14)

    def prepared(self, cache: Cache, device: str) -> Self:
        side = min(self.crop.width, self.crop.height)
        require(side >= MIN_SIDE, f"FaceNet needs a crop of {MIN_SIDE} pixels.")
        return replace(self, weights=find_weights(self.weights, cache, releases=RELEASES))

    def card(self) -> Card:
        for release in RELEASES.values():
            if Path(self.weights).name == release.file:
                terms = f"MIT code; the weights follow the terms of {release.training_set}"
                return Card("FaceNet", release.training_set, terms, self._digest)
        return Card("FaceNet", weights_sha256=self._digest)

    @cached_property
    def _digest(self) -> str:
        return file_digest(Path(self.weights))

    def network(self) -> nn.Module:
        return fold_batch_norms(load_inception(Path(self.weights)))

    def tuned_for_cpu(self, network: nn.Module, dtype: torch.dtype) -> nn.Module:
        return fused(network.to(dtype)) if can_fuse(dtype) else network.to(dtype)
