"""A network trained or fine-tuned on the user's images: `matcher=cnn`."""

import hashlib
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers.adaface import load_iresnet
from faceage.matchers.contract import Card
from faceage.matchers.facenet import FaceNet, load_inception, locate
from faceage.matchers.network import NetworkMatcher, load_strictly, training_precision
from faceage.matchers.trainable import TrainableMatcher, TrainingSet
from faceage.networks.architectures import UNITS, IResNet, SmallNet
from faceage.networks.fast_paths import fold_batch_norms
from faceage.settings import require_choice
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.training.settings import Augmentation, Margin, Training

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


LAST = "last"


@dataclass(frozen=True)
class CNN(TrainableMatcher, NetworkMatcher):
    """With no `crop`, it takes the backbone's own. `precision` is that of extraction."""

    kind = "cnn"
    distributed = True
    learned_with = ("backbone", "crop", "margin", "augmentation", "training")
    recorded = (*TrainableMatcher.recorded, "normalization", "pretrained", "metrics")

    weights: Path | None = None
    precision: str = "auto"
    backbone: Backbone = field(default_factory=Backbone)
    crop: Crop | None = None  # type: ignore[assignment]
    margin: Margin = field(default_factory=Margin)
    augmentation: Augmentation = field(default_factory=Augmentation)
    training: Training = field(default_factory=Training)

    def __post_init__(self) -> None:
        crop = self.crop or self.backbone.design.crop
        self.backbone.require_fit(crop)
        object.__setattr__(self, "crop", crop)

    def training_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        from faceage.training.validation import held_out

        held_out(images["subject"], self.training.validation_share, seed=0)
        require(
            not self.training.age_weight or images["age"].nunique() > 1,
            "matcher.training.age_weight needs ages: an age column, or date and birth_date.",
        )
        return images

    def recipe(self, cache: Cache) -> object:
        origin = self.backbone.origin(cache)
        return [super().recipe(cache), origin and origin.weights_sha256]

    def fit(self, training: TrainingSet, folder: Path) -> Self:
        """Save the best weights in `folder`, with the last ones and the logs in folders inside."""
        from faceage.training import loop  # Lightning takes seconds to import

        precision = training_precision(self.training.precision, training.device)
        workspace = self._workspace(training, precision)
        # The lock is per rank, so that a second run of the same command waits for the first.
        lock = FileLock(f"{workspace}-{training.devices.rank}.lock")
        with lock, torch.random.fork_rng([]):
            learner = self.learner(training)
            outcome = loop.run(learner, workspace, training.device, training.devices, precision)
            if outcome is None:
                return self
            origin, design = self.backbone.origin(training.cache), self.backbone.design
            facts = {
                "normalization": {"channels": "RGB", "mean": design.mean, "sd": design.sd},
                "pretrained": origin and asdict(origin),
                "validation_subjects": learner.data.validation_subjects,
            }
            settled = replace(self, backbone=self.backbone.as_built(learner.embedder.backbone))
            for trained, place in zip(outcome, (folder, folder / LAST), strict=True):
                arrays = {name: tensor.numpy() for name, tensor in trained.weights.items()}
                settled.save(arrays, training, place, **facts, metrics=trained.metrics)
            if (workspace / loop.LOGS).is_dir():
                shutil.copytree(workspace / loop.LOGS, folder / loop.LOGS, dirs_exist_ok=True)

        def discard_checkpoint() -> None:
            with lock:
                shutil.rmtree(workspace, ignore_errors=True)

        if training.once_saved is None:
            discard_checkpoint()
        else:
            training.once_saved.append(discard_checkpoint)
        return self.with_weights(folder)

    def at_defaults(self) -> Self:
        return type(self)(crop=self.backbone.design.crop)

    def learned_settings(self) -> dict[str, Any]:
        """A saved model keeps only the name of its pretrained file."""
        pretrained = self.backbone.pretrained and Path(self.backbone.pretrained).name
        return super().learned_settings() | {"backbone.pretrained": pretrained}

    def learner(self, training: TrainingSet) -> Any:
        """The Lightning module, with its data module as `data`, as the seed starts them."""
        from faceage.training.data import Crops
        from faceage.training.module import Embedder, Learner

        processes, design = training.devices.processes, self.backbone.design
        data = Crops(training.crops, training.images, self.training, training.seed, processes)
        torch.manual_seed(training.seed)
        network, pretrained = self.backbone.to_train(training.cache), bool(self.backbone.pretrained)
        embedder = Embedder(network, DIMENSIONS, design.mean, design.sd, pretrained)
        return Learner(embedder, data, self.margin, self.augmentation, self.training)

    def _workspace(self, training: TrainingSet, precision: str) -> Path:
        """Where the checkpoint goes: under all that the weights depend on."""
        bare = replace(self, precision="auto", training=replace(self.training, loggers=[]))
        pixels = hashlib.sha256(np.ascontiguousarray(training.crops).data).hexdigest()
        labels = training.images[["subject", "age"]].to_csv(index=False)
        hardware = torch.device(training.device).type, training.devices.processes, precision
        return training.cache.entry(
            "checkpoints", bare.recipe(training.cache), pixels, labels, training.seed, hardware
        )

    def results(self) -> dict[str, Any]:
        best, last = (
            m.record["metrics"] for m in (self, self.with_weights(self._saved.folder / LAST))
        )
        subjects = {"validation_subjects": self.record["validation_subjects"]}
        return {"validation": best.get("validation"), **subjects, "best": best, "last": last}

    def prepared(self, cache: Cache, device: str) -> Self:
        fitted = super().prepared(cache, device)
        return replace(fitted, precision=fitted.chosen_precision(cache, device))

    def card(self) -> Card:
        card, origin = super().card(), self.record["pretrained"]
        if not origin:
            return replace(card, name=self.backbone.design.title)
        first = origin["training_set"].replace("not known", "a set that is not known")
        return replace(
            card,
            name=f"{origin['name']} (fine-tuned)",
            training_set=f"{first}, then {card.training_set}",
            license="those of its pretrained weights and its training set",
        )

    def network(self) -> nn.Module:
        state = {name: torch.tensor(array) for name, array in self.arrays.items()}
        return fold_batch_norms(load_strictly(self.backbone.build, state, str(self.weights)))

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        normalization = self.record["normalization"]
        return (pixels - normalization["mean"]) / normalization["sd"]
