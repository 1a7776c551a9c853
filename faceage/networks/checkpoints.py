"""Read a checkpoint's tensors without running its code, and find a network's among them."""

import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from faceage.errors import FaceageError, require

State = dict[str, torch.Tensor]
UNREADABLE = (
    pickle.UnpicklingError,
    SafetensorError,
    RuntimeError,
    EOFError,
    OSError,
    KeyError,
    ValueError,
    IndexError,
)
CLASSIFIERS = {"logits", "fc", "head", "classifier"}  # usual names of the training set's own layer


class _Skipped:
    """Stands in for each class and function that a checkpoint names, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _SkippedDict:
    """Likewise for a kind of dict, such as Lightning's `AttributeDict`, which is then filled."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read_tensors(path: Path) -> State:
    """A safetensors or torch file's tensors. Those in nested dicts get dotted names.

    Of a checkpoint that has a `state_dict`, as Lightning's do, only that is taken.
    """
    try:
        content = load_file(path) if path.suffix == ".safetensors" else _unpickled(path)
    except UNREADABLE as error:
        raise FaceageError(f"{path.name} is not a whole file of plain tensors.") from error
    if isinstance(content, dict):
        content = content.get("state_dict", content)
    state = dict(_named_tensors(content))
    require(
        state,
        f"{path.name} holds something other than a state dict of plain tensors. Save the network "
        "with torch.save(network.state_dict(), FILE).",
    )
    return state


def _unpickled(path: Path) -> object:
    """What torch's restricted loader reads, less other objects, such as a Hydra config."""
    names = []
    if zipfile.is_zipfile(path):  # as torch has written since 1.6
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins = [(_SkippedDict if n.lower().endswith("dict") else _Skipped, n) for n in names]
    with torch.serialization.safe_globals(list(stand_ins)):
        return torch.load(path, map_location="cpu", weights_only=True)


def _named_tensors(content: object, prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    for key, value in content.items() if isinstance(content, dict) else ():
        name = f"{prefix}{key}".replace("_orig_mod.", "")  # which torch.compile adds
        if isinstance(value, torch.Tensor):
            yield name, value
        else:
            yield from _named_tensors(value, f"{name}.")


def under_prefix(state: State, names: Collection[str], source: str) -> State:
    """The tensors under the prefix, such as `module.`, that has the most of these names."""
    found: Counter[str] = Counter()
    for key in state:
        starts = [0, *(at + 1 for at, letter in enumerate(key) if letter == ".")]
        found.update(key[:start] for start in starts if key[start:] in names)
    if not found:
        return state
    best = [prefix for prefix, number in found.items() if number == max(found.values())]
    require(
        len(best) == 1 or found[best[0]] < len(names),
        f"{source} holds several such networks, under {' and '.join(map(repr, best[:3]))}. Save "
        "the one to use in a file of its own.",
    )
    return {key.removeprefix(best[0]): state[key] for key in state if key.startswith(best[0])}


def give_weights(network: nn.Module, state: State, source: str) -> nn.Module:
    """Give the network all its weights. Under their prefix, only a classifier may be left over."""
    names = network.state_dict().keys()
    lacking = CLASSIFIERS - {name.partition(".")[0] for name in names}
    own = under_prefix(state, names, source)
    own = {key: own[key] for key in own if key.partition(".")[0] not in lacking}
    try:
        network.load_state_dict(own, assign=True)
    except RuntimeError as error:
        cause = " ".join(str(error).split()[:24])  # torch lists every key that does not fit
        raise FaceageError(f"{source} does not hold this network's weights. {cause} ...") from error
    return network
