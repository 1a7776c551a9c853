"""The networks that faceage defines itself: IResNet, and a small one for a few subjects."""

import torch
from torch import nn

SIDE = 112  # of IResNet's input, in pixels
WIDTHS = (64, 128, 256, 512)
# Residual units per stage. CVLface's "ir101" is the network that ArcFace calls depth 100.
UNITS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 14, 3),
    100: (3, 13, 30, 3),
    101: (3, 13, 30, 3),
}


def iresnet_depth(units: int) -> int | None:
    """The depth of the IResNet that has so many residual units, if there is one."""
    return next((depth for depth, stages in UNITS.items() if sum(stages) == units), None)


class IResNet(nn.Module):
    """From RGB (n, 3, 112, 112) in -1 to 1, to embeddings (n, 512) that are not of unit length.

    It is CVLface's variant, or with `insightface` that of InsightFace's `backbone.pth` files.
    """

    def __init__(self, depth: int = 18, insightface: bool = False) -> None:
        super().__init__()
        units, in_width = [], WIDTHS[0]
        for width, number in zip(WIDTHS, UNITS[depth], strict=True):
            for stride in [2] + [1] * (number - 1):
                units.append(_Unit(in_width, width, stride, insightface))
                in_width = width
        self.input_layer = nn.Sequential(*_normalized_conv(3, WIDTHS[0]), nn.PReLU(WIDTHS[0]))
        self.body = nn.Sequential(*units)
        self.output_layer = nn.Sequential(
            nn.BatchNorm2d(in_width),
            nn.Dropout(0.4),
            nn.Flatten(),
            nn.Linear(in_width * (SIDE >> len(WIDTHS)) ** 2, 512),
            nn.BatchNorm1d(512, affine=insightface),
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.output_layer(self.body(self.input_layer(pixels)))


class _Unit(nn.Module):
    def __init__(self, in_width: int, width: int, stride: int, insightface: bool) -> None:
        super().__init__()
        self.res_layer = nn.Sequential(
            nn.BatchNorm2d(in_width),
            *_normalized_conv(in_width, width),
            nn.PReLU(width),
            *_normalized_conv(width, width, stride=stride),
        )
        # InsightFace's variant convolves wherever it strides; CVLface's only where it widens.
        convolves = stride > 1 if insightface else in_width != width
        self.shortcut_layer = (
            nn.Sequential(*_normalized_conv(in_width, width, 1, stride))
            if convolves
            else nn.MaxPool2d(1, stride)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.res_layer(features) + self.shortcut_layer(features)


def _normalized_conv(
    in_width: int, width: int, kernel: int = 3, stride: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(in_width, width, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return [conv, nn.BatchNorm2d(width)]


CHANNELS, GRID = 8, 8


class SmallNet(nn.Sequential):
    """From RGB crops to 512 numbers: 8 features at each place of an 8 x 8 grid on the face.

    A dense last layer would learn only the few directions that part the training subjects. With
    none, every weight is shared across the face, and so is fitted on many more examples.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(_block(3, 16), _block(16, 32), _block(32, 64))
        self.output = nn.Sequential(
            nn.Conv2d(64, CHANNELS, 1, bias=False),
            nn.AdaptiveAvgPool2d(GRID),
            nn.Flatten(),
            nn.BatchNorm1d(CHANNELS * GRID**2, affine=False),
        )


def _block(in_width: int, width: int) -> nn.Module:
    conv = nn.Conv2d(in_width, width, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True))
