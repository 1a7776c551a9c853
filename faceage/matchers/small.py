"""A network that learns from a few dozen subjects, on a CPU."""

from torch import nn

CHANNELS, GRID = 8, 8


class SmallNet(nn.Sequential):
    """From RGB crops to 512 numbers: 8 features at each place of an 8 x 8 grid on the face.

    A dense last layer would learn only the few directions that part the training subjects. With
    none, every weight is shared across the face, and so is fitted on many more examples.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(_block(3, 16, 2), _block(16, 32, 2), _block(32, 64, 2))
        self.output = nn.Sequential(
            nn.Conv2d(64, CHANNELS, 1, bias=False),
            nn.AdaptiveAvgPool2d(GRID),
            nn.Flatten(),
            nn.BatchNorm1d(CHANNELS * GRID**2, affine=False),
        )


def _block(before: int, width: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(before, width, 3, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True))
