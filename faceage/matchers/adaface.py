"""CVLface's AdaFace weights, with none of their remote code: `matcher=adaface`."""

from pathlib import Path

from torch import nn

from faceage.errors import require
from faceage.matchers.iresnet import UNITS, IResNet
from faceage.matchers.network import load_strictly, read_tensors


def load_iresnet(path: Path) -> nn.Module:
    """The IResNet that a file's keys describe, with every one of its weights."""
    state = {
        key.removeprefix("model.net.").removeprefix("net."): tensor
        for key, tensor in read_tensors(path).items()
    }
    units = len({key.split(".")[1] for key in state if key.startswith("body.")})
    depths = [depth for depth, stages in UNITS.items() if sum(stages) == units]
    require(depths, f"{path.name} does not hold a CVLface IResNet of depth 18, 34, 50 or 101.")
    return load_strictly(lambda: IResNet(depths[0]), state, path.name)
