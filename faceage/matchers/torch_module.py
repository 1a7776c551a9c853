"""A user's own `nn.Module`, or a timm model: `matcher=torch`."""

import copy
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from faceage.errors import FaceageError, require
from faceage.faces.crop import Crop
from faceage.matchers.contract import Card, import_extra
from faceage.matchers.network import NetworkMatcher
from faceage.matchers.pixels import (
    Channels,
    Deviations,
    Means,
    in_channels,
    require_one_per_channel,
)
from faceage.networks.checkpoints import give_weights, read_tensors
from faceage.networks.digests import network_digest, tensors_digest
from faceage.networks.loading import load_iresnet
from faceage.settings import settings
from faceage.storage.cache import Cache
from faceage.storage.keys import file_digest
from faceage.storage.weights import find_weights
from faceage.training.settings import Precision

IRESNET, TIMM = "iresnet", "timm/"
WHITE = 255


@settings("matcher")
class TorchMatcher(NetworkMatcher):
    """Any torch network from a batch of images (n, channels, height, width) to embeddings.

    It runs a copy of the network, in evaluation mode.

    Args:
        module: An `nn.Module`; `MODULE.NAME`, a class or function that gives one; `timm/MODEL`; or
            `iresnet`, for the network in InsightFace's `backbone.pth`.
        crop: The size and alignment of the face's crop.
        mean: Subtracted from the pixels, which are 0 to 255: one value, or one per channel. By
            default a timm model's own, and otherwise 127.5.
        std: What they are then divided by, likewise. If it is under 1, as torchvision's are, both
            are for pixels from 0 to 1.
        weights: A checkpoint to load into the network, or `hf://OWNER/MODEL/FILE`.
        arguments: Keyword arguments for `MODULE.NAME`, or for timm's `create_model`.
        channels: The colors that the network takes.
        output: The embedding's position or key, if the network returns several things.
        precision: Of the network; `auto` reduces it where that is faster and changes little.
        name: The matcher's name, for the report.
        training_set: What it was trained on, for the report.
        license: The terms of its weights, for the report.

    Example:
        >>> import torch
        >>> network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8), torch.nn.Flatten())
        >>> matcher = faceage.TorchMatcher(network, faceage.Crop(16, 16, "eyes"), 127.5, 128)
        >>> matcher.extractor("cpu")(np.zeros((5, 16, 16, 3), np.uint8)).shape
        (5, 16)
    """

    thread_safe = False  # its `forward` may keep things in attributes

    module: nn.Module | str
    crop: Crop = Crop(112, 112, "five_points")
    mean: Means | None = None
    std: Deviations | None = None
    weights: str | Path | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    channels: Channels = "rgb"
    output: int | str | None = None
    precision: Precision = "auto"
    name: str = "the torch model"
    training_set: str = "not known"
    license: str = "not known"

    def __post_init__(self) -> None:
        require_one_per_channel(self.channels, *(v for v in (self.mean, self.std) if v is not None))
        require(
            self.module != IRESNET or self.weights,
            "matcher.module=iresnet needs a file, as in matcher.weights=backbone.pth.",
        )
        require(
            not self.arguments or (isinstance(self.module, str) and self.module != IRESNET),
            "matcher.arguments go with matcher.module=MODULE.NAME or timm/MODEL.",
        )
        mean = max(self.mean or [WHITE / 2])
        require(
            mean == 0 or (mean < 1) == self._in_shares,
            "Give matcher.mean and matcher.std for the same pixels: both from 0 to 255, as 127.5 "
            "is, or both from 0 to 1, as 0.5 is.",
        )

    @property
    def _in_shares(self) -> bool:
        """Whether `mean` and `std` are for pixels from 0 to 1."""
        return self.std is not None and max(self.std) < 1

    def prepared(self, cache: Cache, device: str) -> Self:
        return replace(self, weights=self.weights and find_weights(self.weights, cache))

    def card(self) -> Card:
        return Card(self.name, self.training_set, self.license, self._weights_digest)

    def fingerprint(self) -> object:
        return [super().fingerprint(), self._network_digest]

    @cached_property
    def _weights_digest(self) -> str:
        if self.weights:
            return file_digest(Path(self.weights))
        return tensors_digest([*self._source.parameters(), *self._source.buffers()])

    @cached_property
    def _network_digest(self) -> str:
        return network_digest(self._source)

    @cached_property
    def _source(self) -> nn.Module:
        """This matcher's own copy of the network, with its weights."""
        if self.module == IRESNET:
            return load_iresnet(Path(str(self.weights)), self.channels)
        network = self._built(self.module) if isinstance(self.module, str) else self.module
        while isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
            network = network.module
        network = _copied(network)
        if self.weights:
            give_weights(network, read_tensors(Path(self.weights)), Path(self.weights).name)
        return network.cpu().float().eval().requires_grad_(False)

    def _built(self, name: str) -> nn.Module:
        arguments = self.arguments
        if name.startswith(TIMM):
            build = import_extra("timm", "timm").create_model
            usual = {"model_name": name.removeprefix(TIMM), "pretrained": not self.weights}
            arguments = usual | {"num_classes": 0} | arguments  # no classes, so it gives features
        else:
            try:
                build = pkgutil.resolve_name(name)
            except (ImportError, AttributeError, ValueError) as error:
                raise FaceageError(
                    f"matcher.module={name} cannot be imported ({error}). Give MODULE.NAME, "
                    f"{TIMM}MODEL or {IRESNET}."
                ) from error
        try:
            with torch.random.fork_rng([]):  # so that every process builds the same network
                torch.default_generator.manual_seed(0)
                network = build if isinstance(build, nn.Module) else build(**arguments)
        except Exception as error:  # of any type, from the user's code
            raise FaceageError(f"matcher.module={name} could not be built: {error}") from error
        require(
            isinstance(network, nn.Module),
            f"matcher.module={name} gives a {type(network).__name__}, and not a torch.nn.Module.",
        )
        return network

    def network(self) -> nn.Module:
        return _Embedder(_copied(self._source), *self._standardization(), self.output)

    def _standardization(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation, for pixels from 0 to 255."""
        own = getattr(self._source, "pretrained_cfg", {})  # timm's, for pixels from 0 to 1
        mean, std = (WHITE * np.array(own.get(name, [0.5])) for name in ("mean", "std"))
        scale = WHITE if self._in_shares else 1
        mean = scale * np.array(self.mean) if self.mean else mean
        std = scale * np.array(self.std) if self.std else std
        if self.channels == "gray":
            return mean.mean(keepdims=True), std.mean(keepdims=True)
        return mean, std

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        return pixels  # `_Embedder` does it, in float32

    def _extractor_of(
        self, network: nn.Module, device: str, precision: str, **options: Any
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Run with channels last if the network allows it, which one that calls `view` may not."""
        assert isinstance(network, _Embedder)
        blank = np.zeros((2, self.crop.height, self.crop.width, 3), np.uint8)
        for layout in (torch.channels_last, torch.contiguous_format):
            network.layout = layout
            try:
                extract = super()._extractor_of(network, device, precision, layout=layout)
                extract(in_channels(blank, self.channels))
            except FaceageError:
                raise
            except Exception as error:  # of any type, from the user's code
                cause = error
            else:
                return lambda crops: extract(in_channels(crops, self.channels))
        raise FaceageError(
            f"The network cannot run on {self.channels} crops of {self.crop.width} x "
            f"{self.crop.height} pixels in {precision}: {cause}\nCheck matcher.crop, "
            "matcher.channels and matcher.precision."
        ) from cause


def _copied(network: nn.Module) -> nn.Module:
    """A deep copy. By itself, torch refuses to copy a computed tensor, such as a kept output."""
    kept = [value for part in network.modules() for value in vars(part).values()]
    computed = [value for value in kept if isinstance(value, torch.Tensor) and not value.is_leaf]
    return copy.deepcopy(network, {id(value): value.detach().clone() for value in computed})


class _Embedder(nn.Module):
    """The user's network, from pixels in 0 to 255 to one row for each image."""

    def __init__(
        self, network: nn.Module, mean: np.ndarray, std: np.ndarray, output: int | str | None
    ) -> None:
        super().__init__()
        self.network, self.output, self.layout = network, output, torch.channels_last
        # Not buffers, which would be rounded with the weights.
        self.mean, self.std = (torch.tensor(v).float()[:, None, None] for v in (mean, std))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        standard = (pixels - self.mean.to(pixels.device)) / self.std.to(pixels.device)
        result = self.network(standard.to(pixels.dtype).contiguous(memory_format=self.layout))
        if isinstance(result, tuple | list):
            result = dict(enumerate(result))
        if isinstance(result, Mapping):
            require(
                self.output in result,
                "The network returns several things. Set matcher.output to the embedding, one of: "
                f"{', '.join(map(str, result))}.",
            )
            result = result[self.output]
        require(
            isinstance(result, torch.Tensor) and result.ndim > 1 and len(result) == len(pixels),
            "The network must return a tensor with a row for each image.",
        )
        return result.flatten(1)
