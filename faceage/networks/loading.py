"""Build each network that faceage knows, with every one of its weights from a file."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from faceage.errors import FaceageError, require
from faceage.networks.architectures import IResNet, iresnet_depth
from faceage.networks.checkpoints import State, give_weights, read_tensors, under_prefix
from faceage.networks.espdl import read_espdl
from faceage.networks.mobilefacenet import MobileNetwork

# InsightFace's names for IResNet's layers and for those of a residual unit, with CVLface's.
INSIGHTFACE_LAYERS = {
    "conv1": "input_layer.0",
    "bn1": "input_layer.1",
    "prelu": "input_layer.2",
    "bn2": "output_layer.0",
    "fc": "output_layer.3",
    "features": "output_layer.4",
}
INSIGHTFACE_UNIT = {
    "bn1": "res_layer.0",
    "conv1": "res_layer.1",
    "bn2": "res_layer.2",
    "prelu": "res_layer.3",
    "conv2": "res_layer.4",
    "bn3": "res_layer.5",
    "downsample": "shortcut_layer",
}


def load_strictly(build: Callable[[], nn.Module], state: State, source: str) -> nn.Module:
    """Build a network with no weights at all, and give it every one from `state`."""
    with torch.device("meta"):
        network = build()
    return give_weights(network, state, source).float().eval().requires_grad_(False)


def load_iresnet(path: Path, channels: str = "rgb") -> nn.Module:
    """The IResNet in a file of CVLface's, AdaFace's or InsightFace's, to be given `channels`."""
    state = read_tensors(path)
    require(
        channels == "bgr" or not {"model.input_layer.0.weight", "head.kernel"} <= state.keys(),
        f"{path.name} is a checkpoint of the original AdaFace repository, whose networks take "
        "BGR. Use it with matcher=adaface matcher.channels=bgr.",
    )
    return iresnet_with(state, path.name)


def iresnet_with(state: State, source: str) -> nn.Module:
    """The IResNet whose depth and variant these tensors' names give."""
    state = under_prefix(state, ["input_layer.0.weight"], source)
    if "input_layer.0.weight" not in state:
        state = _from_insightface(under_prefix(state, ["layer1.0.prelu.weight"], source))
    depth = iresnet_depth(len({key.split(".")[1] for key in state if key.startswith("body.")}))
    if depth is None:
        raise FaceageError(
            f"{source} does not hold an InsightFace or CVLface IResNet of depth 18, 34, 50 or 100."
        )
    insightface = "body.0.shortcut_layer.0.weight" in state
    return load_strictly(lambda: IResNet(depth, insightface), state, source)


def _from_insightface(state: State) -> State:
    """The same tensors under CVLface's names, which number the units through all the stages."""
    in_units = {key: re.fullmatch(r"layer(\d)\.(\d+)\.(\w+)(\..+)", key) for key in state}
    units = sorted({(int(found[1]), int(found[2])) for found in in_units.values() if found})

    def renamed(key: str) -> str:
        if found := in_units[key]:
            unit = units.index((int(found[1]), int(found[2])))
            return f"body.{unit}.{INSIGHTFACE_UNIT.get(found[3], found[3])}{found[4]}"
        layer, _, rest = key.partition(".")
        return f"{INSIGHTFACE_LAYERS.get(layer, layer)}.{rest}"

    return {renamed(key): tensor for key, tensor in state.items()}


def load_inception(path: Path) -> nn.Module:
    """FaceNet's network with a file's weights, less the training set's classifier."""
    from facenet_pytorch import InceptionResnetV1

    return load_strictly(InceptionResnetV1, read_tensors(path), path.name)


def load_mobilefacenet(path: Path) -> nn.Module:
    """MobileFaceNet with the weights of Espressif's `.espdl` file, or of a checkpoint."""
    if path.suffix != ".espdl":
        return load_strictly(MobileNetwork, read_tensors(path), path.name)
    with torch.device("meta"):
        wanted = MobileNetwork().state_dict()  # in the order of their use, as the file's are
    weights = [torch.from_numpy(array) for array in read_espdl(path)]
    require(
        [found.squeeze().shape for found in weights]
        == [t.squeeze().shape for t in wanted.values()],
        f"{path.name} holds another network than Espressif's MobileFaceNet, "
        "human_face_feat_mbf_s8_v1.espdl.",
    )
    state = {
        name: found.reshape(wanted[name].shape) for name, found in zip(wanted, weights, strict=True)
    }
    return load_strictly(MobileNetwork, state, path.name)
