"""facenet-pytorch's InceptionResnetV1: `matcher=facenet`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card
from faceage.matchers.fusion import can_fuse, fused
from faceage.matchers.network import NetworkMatcher, load_strictly, read_tensors
from faceage.storage.cache import Cache
from faceage.storage.digests import file_digest
from faceage.storage.download import download

RELEASE_URL = "https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9"


@dataclass(frozen=True)
class Release:
    """A published weights file. One with no known checksum is verified by loading it."""

    file: str
    training_set: str
    sha256: str | None = None

    def verify(self, path: Path) -> None:
        if self.sha256:
            require(file_digest(path) == self.sha256, "its checksum is wrong")
        else:
            load_inception(path)


RELEASES = {
    "vggface2": Release(
        "20180402-114759-vggface2.pt",
        "VGGFace2",
        "281cebca8662831adb987a874bdcb36e73f5b1c6dc5ee5878f305e985625d99b",
    ),
    "casia-webface": Release("20180408-102900-casia-webface.pt", "CASIA-WebFace"),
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
        return fused(network) if can_fuse() else network


def locate(weights: str, cache: Cache, key: str) -> Path:
    """The file that the setting `key` names. A release is downloaded once."""
    path = Path(weights).expanduser()
    if release := RELEASES.get(weights):
        path = download(
            f"{RELEASE_URL}/{release.file}",
            cache.folder("downloads") / release.file,
            verify=release.verify,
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


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution before it, and rectify in place."""
    for module in list(network.modules()):
        if isinstance(module, nn.ReLU):
            module.inplace = True
        conv, norm = getattr(module, "conv", None), getattr(module, "bn", None)
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            module.conv, module.bn = nn.utils.fuse_conv_bn_eval(conv, norm), nn.Identity()
    return network
