"""What torch matchers share: loading tensors, and the cheapest precision that holds."""

import pickle
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from faceage.errors import FaceageError, require
from faceage.matchers.contract import ImageMatcher, VectorMatcher, unit
from faceage.networks.fast_paths import full_float32, succeeds
from faceage.settings import require_choice
from faceage.storage.cache import Cache, RowCache
from faceage.synthetic.cohort import sittings
from faceage.synthetic.drawing import photograph
from faceage.training.settings import PRECISIONS

FAITHFUL = 0.9997  # the least cosine with float32, on trial faces, at which `auto` reduces


class NetworkMatcher(ImageMatcher, VectorMatcher):
    """A CNN whose embeddings are compared by cosine."""

    thread_safe = True
    precision: str

    @abstractmethod
    def network(self) -> nn.Module:
        """The network with its weights, in float32 and ready for inference."""

    def tuned_for_cpu(self, network: nn.Module) -> nn.Module:
        """The same function, perhaps faster."""
        return network

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        """From RGB (n, 3, h, w) in 0 to 255, to the network's input."""
        return (pixels - 127.5) / 128

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        precision = "float32" if self.precision == "auto" else self.precision
        return self._running(self.network(), device, precision)

    def _running(
        self, network: nn.Module, device: str, precision: str, *, tune: bool = True
    ) -> Callable[[np.ndarray], np.ndarray]:
        dtype = getattr(torch, precision)
        network = network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if tune and device == "cpu" and precision in ("float32", _native_precision()):
            network = self.tuned_for_cpu(network)

        @torch.inference_mode()
        def extract(crops: np.ndarray) -> np.ndarray:
            pixels = torch.from_numpy(crops).to(device).permute(0, 3, 1, 2).to(dtype)
            return unit(network(self.standardize(pixels)).float().cpu().numpy())

        return extract

    def chosen_precision(self, cache: Cache, device: str) -> str:
        """Settle `auto`: reduced where the hardware gains and these weights bear it."""
        require_choice("matcher.precision", self.precision, PRECISIONS)
        reduced = _fast_precision(device) if self.precision == "auto" else self.precision
        if self.precision != "auto" or reduced == "float32":
            return reduced
        shelf = RowCache(cache.entry("precision", self.fingerprint(), torch.device(device).type))
        if not (cosines := shelf.read({reduced})):
            cosines = {reduced: self._cosines_with_float32(reduced, device)}
            shelf.write(cosines)
        return reduced if cosines[reduced].min() >= FAITHFUL else "float32"

    def _cosines_with_float32(self, precision: str, device: str) -> np.ndarray:
        faces = [photograph(sitting)[35:165, 25:135] for sitting in sittings(8, seed=0)[::7]]
        crops = np.stack([cv2.resize(face, (self.crop.width, self.crop.height)) for face in faces])
        network = self.network()  # tuning takes it apart, so the exact run goes first and without
        with full_float32():
            exact = self._running(network, device, "float32", tune=False)(crops)
        return np.vecdot(exact, self._running(network, device, precision)(crops))


def _fast_precision(device: str) -> str:
    return _native_precision() if torch.device(device).type == "cpu" else "float16"


def _native_precision() -> str:
    return "bfloat16" if succeeds(lambda: torch.cpu._is_avx512_bf16_supported()) else "float32"


def training_precision(precision: str, device: str) -> str:
    """Settle `auto` for mixed-precision training, where bfloat16's range is worth the most."""
    require(
        precision != "float16" or torch.device(device).type != "cpu",
        "A CPU cannot train in float16. Set matcher.training.precision=bfloat16 or float32.",
    )
    if precision != "auto":
        return precision
    if torch.device(device).type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return _fast_precision(device) if torch.device(device).type == "cpu" else "float32"


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """A state dict from a safetensors or torch file. Nothing but tensors is ever unpickled."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        SafetensorError,
        RuntimeError,
        EOFError,
        OSError,
        KeyError,
    ) as e:
        raise FaceageError(f"{path.name} is not a whole file of plain tensors.") from e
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
        cause = " ".join(str(error).split()[:24])
        raise FaceageError(f"{source} does not hold this network's weights. {cause} ...") from error
    return network.float().eval().requires_grad_(False)
