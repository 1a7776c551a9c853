"""A network trained or fine-tuned on the user's images: `matcher=cnn`."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from torch import nn

from faceage.errors import require
from faceage.faces.crop import Crop
from faceage.matchers import adaface, facenet, mobilefacenet
from faceage.matchers.contract import Card
from faceage.matchers.network import NetworkMatcher
from faceage.matchers.trainable import MatcherRecord, Measured, TrainableMatcher, TrainingSet
from faceage.networks.architectures import SIDE, IResNet, SmallNet, iresnet_depth
from faceage.networks.fast_paths import fast_precision, fold_batch_norms
from faceage.networks.loading import (
    iresnet_with,
    load_inception,
    load_iresnet,
    load_mobilefacenet,
    load_strictly,
)
from faceage.networks.mobilefacenet import MobileNetwork
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import Release, SavedModel, find_weights
from faceage.training.settings import Augmentation, Margin, Precision, Training

DIMENSIONS = 512  # of every backbone's embedding
LAST = "last"  # inside a saved model, the folder with the weights of the last step


class Architecture(NamedTuple):
    """A backbone's name in the report, its usual crop, and its input: (RGB - mean) / sd.

    `releases` are the published weights that `matcher.backbone.pretrained` can name.
    """

    title: str
    crop: Crop
    mean: float
    sd: float
    releases: Mapping[str, Release] = {}


ARCHITECTURES = {
    "small": Architecture("Small CNN", Crop(64, 64, "eyes"), 127.5, 128.0),
    "inception": Architecture(
        "InceptionResnetV1", facenet.FaceNet.crop, 127.5, 128.0, facenet.RELEASES
    ),
    "iresnet": Architecture("IResNet", adaface.AdaFace.crop, 127.5, 127.5),
    "mobilefacenet": Architecture(
        "MobileFaceNet", mobilefacenet.MobileFaceNet.crop, 127.5, 127.5, mobilefacenet.RELEASES
    ),
}


@settings("matcher.backbone")
class Backbone:
    """The network that `CNN` trains, and the weights that it starts from.

    Args:
        name: `small` for a few subjects, FaceNet's `inception`, `iresnet` or `mobilefacenet`.
        depth: Of an `iresnet` from scratch. A pretrained file's own depth overrules it.
        pretrained: Weights to fine-tune: a file, hf://, `inception`'s vggface2 or casia-webface,
            or `mobilefacenet`'s espressif.
        pretrained_on: That file's training set, for the report.
        layers: Train only these parts of a pretrained network; by default all.

    Example:
        >>> faceage.Backbone("inception", pretrained="vggface2", layers=["block8"]).layers
        ['block8']
    """

    name: Literal["small", "inception", "iresnet", "mobilefacenet"] = "small"
    depth: Literal[18, 34, 50, 100, 101] = 18
    pretrained: str | Path | None = None
    pretrained_on: str | None = None
    layers: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(
            self.name != "small" or not self.pretrained,
            "matcher.backbone.pretrained needs matcher.backbone.name=inception, iresnet or "
            "mobilefacenet.",
        )
        require(
            self.name != "mobilefacenet" or self.pretrained,
            "MobileFaceNet has no batch norms, so it can only be fine-tuned. Pass "
            "matcher.backbone.pretrained=espressif.",
        )
        require(
            self.pretrained or not self.layers,
            "matcher.backbone.layers would leave the other layers random. Give "
            "matcher.backbone.pretrained, or set matcher.backbone.layers=[].",
        )

    @property
    def architecture(self) -> Architecture:
        """What `name` stands for."""
        return ARCHITECTURES[self.name]

    @property
    def pretrained_name(self) -> str | None:
        """`pretrained` as a saved model keeps it, with no path."""
        return Path(self.pretrained).name if self.pretrained else None

    def file(self, cache: Cache) -> Path | None:
        """The pretrained weights, downloaded if need be."""
        if not self.pretrained:
            return None
        key = "matcher.backbone.pretrained"
        if releases := self.architecture.releases:
            return find_weights(self.pretrained, cache, key=key, releases=releases)
        return find_weights(self.pretrained, cache, key=key, file=adaface.FILE)

    def origin(self, cache: Cache) -> Card | None:
        """Where the pretrained weights came from."""
        if not (path := self.file(cache)):
            return None
        card = Card(self.architecture.title, weights_sha256=file_digest(path))
        for release in self.architecture.releases.values():
            if release.file == path.name or release.sha256 == card.weights_sha256:
                card = replace(card, training_set=release.training_set)
        return replace(card, training_set=self.pretrained_on or card.training_set)

    def build(self, file: Path | None = None) -> nn.Module:
        """The network, random or with a file's weights. Its embeddings are not of unit length."""
        if self.name == "small":
            return SmallNet()
        if self.name == "iresnet":
            return load_iresnet(file) if file else IResNet(self.depth)
        if self.name == "mobilefacenet":
            return load_mobilefacenet(file) if file else MobileNetwork()
        from facenet_pytorch import InceptionResnetV1

        network = load_inception(file) if file else InceptionResnetV1()
        network.classify, network.logits = True, nn.Identity()  # AdaFace reads the length
        return network

    def as_built(self, network: nn.Module) -> "Backbone":
        """These settings as a saved model keeps them: with the true depth, and with no path."""
        depth: Any = (
            iresnet_depth(len(network.body)) if isinstance(network, IResNet) else self.depth
        )
        return replace(self, depth=depth, pretrained=self.pretrained_name)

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


@dataclass(frozen=True)
class Normalization:
    """A network's input is (pixels - mean) / sd."""

    channels: str
    mean: float
    sd: float


class NetworkRecord(MatcherRecord):
    """The `model.json` of a trained network."""

    normalization: Normalization
    pretrained: Card | None
    validation_subjects: int
    metrics: dict[str, int | float]  # at the step that the weights are from


@settings("matcher")
class CNN(TrainableMatcher, NetworkMatcher):
    """A network that is trained or fine-tuned on your images with a margin loss.

    Args:
        precision: Of extraction; `auto` reduces it where that is faster and changes little.
        backbone: The network, and the weights that it starts from.
        crop: By default the backbone's own; or such as `{width: 96, height: 96, align: eyes}`.
        margin: The loss.
        augmentation: Random changes to the training crops.
        training: The optimizer, its schedule and the validation.

    Example:
        >>> faceage.CNN(backbone=faceage.Backbone("iresnet"), margin=faceage.Margin("arcface")).crop
        Crop(width=112, height=112, align='five_points', margin=0)
    """

    kind = "cnn"
    distributed = True
    learned_with = ("backbone", "crop", "margin", "augmentation", "training")

    precision: Precision = "auto"
    backbone: Backbone = field(default_factory=Backbone)
    crop: Crop | None = None  # type: ignore[assignment]
    margin: Margin = field(default_factory=Margin)
    augmentation: Augmentation = field(default_factory=Augmentation)
    training: Training = field(default_factory=Training)

    def __post_init__(self) -> None:
        crop = self.crop or self.backbone.architecture.crop
        name, sides = self.backbone.name, {crop.width, crop.height}
        require(
            name not in ("iresnet", "mobilefacenet") or sides == {SIDE},
            f"{self.backbone.architecture.title} needs a crop of {SIDE} pixels. Leave out "
            "matcher.crop.",
        )
        require(
            name != "inception" or min(sides) >= facenet.MIN_SIDE,
            f"Inception needs a crop of {facenet.MIN_SIDE} pixels or more. Leave out matcher.crop.",
        )
        object.__setattr__(self, "crop", crop)

    def training_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        self.training.held_out(images["subject"], seed=0)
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

        precision = _training_precision(self.training.precision, training.device)
        workspace = self._workspace(training, precision)
        # The lock is per rank, so that a second run of the same command waits for the first.
        lock = FileLock(f"{workspace}-{training.devices.rank}.lock")
        with lock, torch.random.fork_rng([]):
            learner = self.learner(training)
            outcome = loop.run(learner, workspace, training.device, training.devices, precision)
            if outcome is None:
                return self
            settled = replace(self, backbone=self.backbone.as_built(learner.embedder.backbone))
            architecture = self.backbone.architecture
            for trained, place in zip(outcome, (folder, folder / LAST), strict=True):
                record = NetworkRecord(
                    **dict(settled.new_record(training)),
                    normalization=Normalization("RGB", architecture.mean, architecture.sd),
                    pretrained=self.backbone.origin(training.cache),
                    validation_subjects=learner.data.validation_subjects,
                    metrics=trained.metrics,
                )
                arrays = {name: tensor.numpy() for name, tensor in trained.weights.items()}
                SavedModel(place, self.kind).write(record, arrays)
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
        return type(self)(crop=self.backbone.architecture.crop)

    def learned_settings(self) -> dict[str, object]:
        return super().learned_settings() | {"backbone.pretrained": self.backbone.pretrained_name}

    def learner(self, training: TrainingSet) -> Any:
        """The Lightning module, with its data module as `data`, as the seed starts them."""
        from faceage.training.data import CropsDataModule
        from faceage.training.module import Embedder, TrainingModule

        processes, architecture = training.devices.processes, self.backbone.architecture
        data = CropsDataModule(
            training.crops, training.images, self.training, training.seed, processes
        )
        torch.manual_seed(training.seed)
        network, pretrained = self.backbone.to_train(training.cache), bool(self.backbone.pretrained)
        embedder = Embedder(network, DIMENSIONS, architecture.mean, architecture.sd, pretrained)
        return TrainingModule(embedder, data, self.margin, self.augmentation, self.training)

    def _workspace(self, training: TrainingSet, precision: str) -> Path:
        """Where the checkpoint goes: under all that the weights depend on."""
        bare = replace(self, precision="auto", training=replace(self.training, loggers=[]))
        pixels = hashlib.sha256(np.ascontiguousarray(training.crops).data).hexdigest()
        labels = training.images[["subject", "age"]].to_csv(index=False)
        hardware = torch.device(training.device).type, training.devices.processes, precision
        return training.cache.entry(
            "checkpoints", bare.recipe(training.cache), pixels, labels, training.seed, hardware
        )

    @cached_property
    def record(self) -> NetworkRecord:
        return self._saved.record(NetworkRecord)

    def results(self) -> Measured:
        return Measured(
            validation=self.record.metrics.get("validation"),
            validation_subjects=self.record.validation_subjects,
            best=self.record.metrics,
            last=self.with_weights(self._saved.folder / LAST).record.metrics,
        )

    def card(self) -> Card:
        card, origin = super().card(), self.record.pretrained
        if not origin:
            return replace(card, name=self.backbone.architecture.title)
        first = re.sub("^not ", "a set that is not ", origin.training_set)
        return replace(
            card,
            name=f"{origin.name} (fine-tuned)",
            training_set=f"{first}, then {card.training_set}",
            license="those of its pretrained weights and its training set",
        )

    def network(self) -> nn.Module:
        state = {name: torch.tensor(array) for name, array in self.arrays.items()}
        if self.backbone.name == "iresnet":  # only the tensors tell its variant
            return iresnet_with(state, str(self.weights))
        return fold_batch_norms(load_strictly(self.backbone.build, state, str(self.weights)))

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels - self.record.normalization.mean) / self.record.normalization.sd


def _training_precision(precision: str, device: str) -> str:
    """Decide `auto` for mixed-precision training, where bfloat16's range is worth the most."""
    kind = torch.device(device).type
    require(
        precision != "float16" or kind != "cpu",
        "A CPU cannot train in float16. Set matcher.training.precision=bfloat16 or float32.",
    )
    if precision != "auto":
        return precision
    if kind == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return fast_precision(device) if kind == "cpu" else "float32"
