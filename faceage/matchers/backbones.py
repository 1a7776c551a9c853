"""The networks that `matcher=cnn` can train, each with the input that it expects."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.adaface import load_iresnet
from faceage.matchers.contract import Card
from faceage.matchers.facenet import FaceNet, load_inception, locate
from faceage.matchers.iresnet import UNITS, IResNet
from faceage.matchers.small import SmallNet
from faceage.settings import require_choice
from faceage.storage.cache import Cache
from faceage.storage.digests import file_digest

DIMENSIONS = 512


class Design(NamedTuple):
    """A network's input is (RGB - mean) / sd."""

    title: str
    crop: Crop
    mean: float
    sd: float


DESIGNS = {
    "small": Design("Small CNN", Crop(64, 64, "eyes"), 127.5, 128.0),
    "inception": Design("InceptionResnetV1", FaceNet().crop, 127.5, 128.0),
    "iresnet": Design("IResNet", Crop(112, 112, "five_points"), 127.5, 127.5),
}


@dataclass(frozen=True)
class Backbone:
    """`pretrained` is a file, or for `inception` also the name of one of FaceNet's releases.

    `pretrained_on` names a file's training set for the report. If `layers` names any, only they
    are trained. `depth` is IResNet's, and a pretrained file's own depth overrules it.
    """

    name: str = "small"
    depth: int = 18
    pretrained: str | None = None
    pretrained_on: str | None = None
    layers: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_choice("matcher.backbone.name", self.name, DESIGNS)
        require(
            self.name != "small" or not self.pretrained,
            "matcher.backbone.pretrained needs matcher.backbone.name=inception or iresnet.",
        )
        require(
            self.pretrained or not self.layers,
            "matcher.backbone.layers would leave the other layers random. Give "
            "matcher.backbone.pretrained, or set matcher.backbone.layers=[].",
        )

    @property
    def design(self) -> Design:
        return DESIGNS[self.name]

    def require_fit(self, crop: Crop) -> None:
        size = crop.width, crop.height
        require(self.name != "iresnet" or size == (112, 112), "IResNet needs a crop of 112 pixels.")
        require(self.name != "inception" or min(size) >= 75, "Inception needs a crop of 75 pixels.")

    def file(self, cache: Cache) -> Path | None:
        """The pretrained weights, downloaded if need be."""
        if not self.pretrained:
            return None
        if self.name == "inception":
            return locate(self.pretrained, cache, "matcher.backbone.pretrained")
        path = Path(self.pretrained).expanduser()
        path = path / "model.safetensors" if path.is_dir() else path
        require(path.is_file(), f"matcher.backbone.pretrained: {path} is not a file.")
        return path

    def origin(self, cache: Cache) -> Card | None:
        """Where the pretrained weights came from."""
        if not (path := self.file(cache)):
            return None
        known = FaceNet(str(path)).card().training_set if self.name == "inception" else "not known"
        return Card(
            self.design.title, self.pretrained_on or known, weights_sha256=file_digest(path)
        )

    def build(self, file: Path | None = None) -> nn.Module:
        """The network, random or with a file's weights. Its embeddings are not of unit length."""
        if self.name == "small":
            return SmallNet()
        if self.name == "iresnet":
            return load_iresnet(file) if file else IResNet(self.depth)
        from facenet_pytorch import InceptionResnetV1

        network = load_inception(file) if file else InceptionResnetV1()
        network.classify, network.logits = True, nn.Identity()  # AdaFace reads the length
        return network

    def as_built(self, network: nn.Module) -> "Backbone":
        """These settings as a saved model keeps them: with the true depth, and with no path."""
        depth = self.depth
        if isinstance(network, IResNet):
            depth = next(d for d, stages in UNITS.items() if sum(stages) == len(network.body))
        return replace(self, depth=depth, pretrained=self.pretrained and Path(self.pretrained).name)

    def to_train(self, cache: Cache) -> nn.Module:
        """The network that training starts from, with only `layers` free to change."""
        network = self.build(self.file(cache)).requires_grad_(not self.layers)
        modules = dict(network.named_modules())
        for layer in self.layers:
            require(
                layer in modules and list(modules[layer].parameters()),
                f"matcher.backbone.layers: {self.name} has no weights in {layer!r}. Its parts are "
                f"{', '.join(name for name, _ in network.named_children())}.",
            )
            modules[layer].requires_grad_(True)
        return network
