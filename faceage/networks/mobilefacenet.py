"""MobileFaceNet (Chen, Liu, Gao and Han, 2018), in the form in which Espressif publishes it."""

import torch
from torch import nn

from faceage.networks.architectures import SIDE

# Of each stage: its width, the width inside the unit that halves the map, and its residual units.
STAGES = ((128, 128, 4), (256, 256, 6), (256, 512, 2))


class MobileNetwork(nn.Sequential):
    """From (n, 3, 112, 112) in -1 to 1, to embeddings (n, 512) that are not of unit length.

    The published weights have their batch norms folded into the convolutions, so it has none.
    """

    def __init__(self) -> None:
        super().__init__()
        in_width = STAGES[0][0]
        self.stem = nn.Sequential(*_convolution(3, in_width, 3, 2), *_depthwise(in_width, 1))
        for number, (width, inner, units) in enumerate(STAGES, 1):
            halving = Bottleneck(in_width, inner, width, stride=2)
            residual = (Bottleneck(width, width, width, stride=1) for _ in range(units))
            self.add_module(f"stage{number}", nn.Sequential(halving, *residual))
            in_width = width
        self.output = nn.Sequential(
            *_convolution(in_width, 512),
            *_convolution(512, 64),
            nn.Flatten(),
            nn.Linear(64 * (SIDE // 16) ** 2, 512),
        )


class Bottleneck(nn.Module):
    """Mixes the channels, filters each by itself, and mixes again. At stride 1, adds its input."""

    def __init__(self, in_width: int, inner: int, width: int, stride: int) -> None:
        super().__init__()
        self.filter = nn.Sequential(*_convolution(in_width, inner), *_depthwise(inner, stride))
        self.project = nn.Conv2d(inner, width, 1)
        self.residual = stride == 1

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        projected = self.project(self.filter(features))
        return features + projected if self.residual else projected


def _convolution(in_width: int, width: int, kernel: int = 1, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(in_width, width, kernel, stride, kernel // 2), nn.PReLU(width)]


def _depthwise(width: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(width, width, 3, stride, 1, groups=width), nn.PReLU(width)]
