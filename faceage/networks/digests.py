"""Digests of a user's network, for the cache key: its tensors, its structure and its code."""

import hashlib
import io
import pickle
import sys
from collections.abc import Iterable
from types import FunctionType

import torch
from torch import nn

from faceage.storage.keys import modules_digest, settings_digest, unique_key

# Their versions are in every cache key already.
KNOWN_PACKAGES = {"faceage", "torch", "torchvision", "facenet_pytorch", "lightning", "numpy"}


def tensors_digest(tensors: Iterable[torch.Tensor]) -> str:
    """The SHA-256 of these tensors' types, shapes and values."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(f"{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def network_digest(network: nn.Module) -> str:
    """The digest of all that the network holds, and of the code of its classes and functions.

    If any of that cannot be identified, it is a `unique_key`.
    """
    content = io.BytesIO()
    pickler = _Pickler(content)
    try:
        pickler.dump(network)
    except Exception:  # of any type, from the objects' own code
        return unique_key()
    code = modules_digest(sorted(pickler.modules.values())) or unique_key()
    return settings_digest(hashlib.sha256(content.getvalue()).hexdigest(), code)


class _Pickler(pickle.Pickler):
    """Writes the same bytes in every process, and notes whose code the object runs."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: dict[str, str] = {}  # one for each package, since its digest covers the rest

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, torch.Tensor):
            return tensors_digest([value])
        if isinstance(value, set) and all(isinstance(item, str) for item in value):
            return repr(sorted(value))
        if isinstance(value, type | FunctionType):
            for owner in getattr(value, "__mro__", [value]):
                package = owner.__module__.partition(".")[0]
                if package not in KNOWN_PACKAGES and package not in sys.stdlib_module_names:
                    self.modules.setdefault(package, owner.__module__)
        return None
