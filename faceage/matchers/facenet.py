"""facenet-pytorch's InceptionResnetV1: `matcher=facenet`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card
from faceage.matchers.network import NetworkMatcher, load_strictly, read_tensors
from faceage.networks.fast_paths import can_fuse, fold_batch_norms, fused
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import download

RELEASE_URL = "https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9"


@dataclass(frozen=True)
class Release:
    """A published weights file."""

    file: str
    training_set: str
    sha256: str


RELEASES = {
    "vggface2": Release(
        "20180402-114759-vggface2.pt",
        "VGGFace2",
        "281cebca8662831adb987a874bdcb36e73f5b1c6dc5ee5878f305e985625d99b",
    ),
    "casia-webface": Release(
        "20180408-102900-casia-webface.pt",
        "CASIA-WebFace",
        "7a67afdbbc995fce5e10128675e318799a70698c2f433ba75dd7eb9a2f096e7d",
    ),
}


@dataclass(frozen=True)
class FaceNet(NetworkMatcher):
    """`weights` is `vggface2`, `casia-webface`, or the path of a state dict."""

    weights: str = "vggface2"
    precision: str = "auto"
    crop: Crop = field(default_factory=lambda: Crop(160, 160, "box", margin=14))

    def prepared(self, cache: Cache, device: str) -> Self:
        path = locate(self.weights, cache, "matcher.weights")
        require(min(self.crop.width, self.crop.height) >= 75, "FaceNet needs a crop of 75 pixels.")
        local = replace(self, weights=str(path))
        return replace(local, precision=local.chosen_precision(cache, device))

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

    def tuned_for_cpu(self, network: nn.Module) -> nn.Module:
        return fused(network) if can_fuse(next(network.parameters()).dtype) else network


def locate(weights: str, cache: Cache, key: str) -> Path:
    """The file that the setting `key` names. A release is downloaded once."""
    path = Path(weights).expanduser()
    if release := RELEASES.get(weights):
        path = download(
            f"{RELEASE_URL}/{release.file}",
            cache.folder("downloads") / release.file,
            checksum=f"sha256:{release.sha256}",
            otherwise=f"pass {key}=FILE",
        )
    require(
        not path.is_dir(),
        f"{key}={weights} is a folder. If faceage train wrote it, name its matcher too, as in "
        "matcher=cnn.",
    )
    require(path.is_file(), f"{key}={weights} is not a file, nor one of {', '.join(RELEASES)}.")
    return path


def load_inception(path: Path) -> nn.Module:
    """The network with a file's weights, less the training set's classifier."""
    from facenet_pytorch import InceptionResnetV1

    state = {key: value for key, value in read_tensors(path).items() if "logits." not in key}
    return load_strictly(InceptionResnetV1, state, path.name)
