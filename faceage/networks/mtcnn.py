"""MTCNN's three networks (Zhang et al., 2016), with the weights that facenet-pytorch carries.

That library is not imported for them, since it brings in torchvision, which takes over a second.
"""

from importlib import metadata
from typing import Literal

import torch
from torch import Tensor, nn

# The side of the pooling window after each convolution, where there is one.
POOLING = {"pnet": (2, 0, 0), "rnet": (3, 3, 0), "onet": (3, 3, 2, 0)}


class Stage(nn.Module):
    """One of the networks. Its input is (n, 3, h, w) in -1 to 1.

    It gives the logits of no face and of a face, a box's four offsets, and for `onet` ten
    coordinates of landmarks. `pnet` gives them for each position of its window.
    """

    def __init__(self, name: Literal["pnet", "rnet", "onet"]) -> None:
        super().__init__()
        file = metadata.distribution("facenet-pytorch").locate_file(
            f"facenet_pytorch/data/{name}.pt"
        )
        state = torch.load(str(file), weights_only=True)
        layers = [key.removesuffix(".weight") for key in state if key.endswith(".weight")]
        heads = [layer for layer in layers if "_" in layer]
        body = iter(_layer(state, layer) for layer in layers if layer not in heads)
        self.convolutions = nn.Sequential()
        for window in POOLING[name]:
            self.convolutions.extend([next(body), next(body)])
            if window:
                self.convolutions.append(nn.MaxPool2d(window, 2, ceil_mode=True))
        self.dense = nn.Sequential(*body)
        self.head_sizes = [len(state[f"{head}.bias"]) for head in heads]
        for part in ("weight", "bias"):
            state[f"heads.{part}"] = torch.cat([state[f"{head}.{part}"] for head in heads])
        self.heads = _layer(state, "heads")
        self.eval().requires_grad_(False)

    def features(self, pixels: Tensor) -> Tensor:
        """What the outputs are computed from."""
        if pixels.is_cpu and torch.backends.mkldnn.is_available():
            # oneDNN's own layout is twice as fast for so few channels.
            maps = self.convolutions(pixels.contiguous().to_mkldnn()).to_dense()
        else:
            maps = self.convolutions(pixels)
        return self.dense(maps.permute(0, 3, 2, 1).flatten(1)) if self.dense else maps

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.heads(self.features(pixels)).split(self.head_sizes, dim=1)


def _layer(state: dict[str, Tensor], name: str) -> nn.Module:
    """The layer that a weight's shape implies."""
    weight = state[f"{name}.weight"]
    layer: nn.Module
    if weight.ndim == 4:
        layer = nn.Conv2d(weight.shape[1], len(weight), weight.shape[2], device="meta")
    elif weight.ndim == 2:
        layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    else:
        layer = nn.PReLU(len(weight), device="meta")
    layer.load_state_dict({key: state[f"{name}.{key}"] for key in layer.state_dict()}, assign=True)
    return layer
