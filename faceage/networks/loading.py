"""Read a file of tensors without running code, and give a network every one of its weights."""

import pickle
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from faceage.errors import FaceageError, require
from faceage.networks.architectures import IResNet, iresnet_depth
from faceage.networks.espdl import read_espdl
from faceage.networks.mobilefacenet import MobileNetwork

UNREADABLE = (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError, KeyError)


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """A state dict from a safetensors or torch file. Nothing but tensors is ever unpickled."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except UNREADABLE as error:
        raise FaceageError(f"{path.name} is not a whole file of plain tensors.") from error
    require(
        isinstance(state, dict) and all(map(torch.is_tensor, state.values())),
        f"{path.name} holds something other than a state dict of tensors.",
    )
    return state


def load_strictly(build: Callable[[], nn.Module], state: dict, source: str) -> nn.Module:
    """Build a network with no weights at all, and give it every one from `state`."""
    with torch.device("meta"):
        network = build()
    try:
        network.load_state_dict(state, assign=True)
    except RuntimeError as error:
        cause = " ".join(str(error).split()[:24])  # torch lists every key that does not fit
        raise FaceageError(f"{source} does not hold this network's weights. {cause} ...") from error
    return network.float().eval().requires_grad_(False)


def load_iresnet(path: Path) -> nn.Module:
    """The IResNet that a file's keys describe, with every one of its weights."""
    state = {
        key.removeprefix("model.net.").removeprefix("net."): tensor
        for key, tensor in read_tensors(path).items()
    }
    depth = iresnet_depth(len({key.split(".")[1] for key in state if key.startswith("body.")}))
    if depth is None:
        raise FaceageError(
            f"{path.name} does not hold a CVLface IResNet of depth 18, 34, 50 or 101."
        )
    return load_strictly(lambda: IResNet(depth), state, path.name)


def load_inception(path: Path) -> nn.Module:
    """FaceNet's network with a file's weights, less the training set's classifier."""
    from facenet_pytorch import InceptionResnetV1

    state = {key: value for key, value in read_tensors(path).items() if "logits." not in key}
    return load_strictly(InceptionResnetV1, state, path.name)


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
