"""What torch matchers share: running a network in the cheapest precision that is faithful."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import nn

from faceage.errors import FaceageError
from faceage.matchers.contract import ImageMatcher, VectorMatcher, unit
from faceage.networks.fast_paths import fast_precision, full_float32
from faceage.storage.cache import Cache, RowCache
from faceage.training.settings import Precision

MIN_COSINE = 0.9997  # with float32, on each trial crop, for `auto` to reduce the precision


class NetworkMatcher(ImageMatcher, VectorMatcher):
    """A CNN whose embeddings are compared by cosine."""

    thread_safe = True
    precision: Precision

    @abstractmethod
    def network(self) -> nn.Module:
        """The network with its weights, in float32 and ready for inference."""

    def tuned_for_cpu(self, network: nn.Module, dtype: torch.dtype) -> nn.Module:
        """The float32 network in `dtype`: the same function, perhaps faster."""
        return network.to(dtype)

    def standardize(self, pixels: torch.Tensor) -> torch.Tensor:
        """From RGB (n, 3, h, w) in 0 to 255, to the network's input."""
        return (pixels - 127.5) / 128

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        precision = "float32" if self.precision == "auto" else self.precision
        return self._extractor_of(self.network(), device, precision)

    def _extractor_of(
        self,
        network: nn.Module,
        device: str,
        precision: str,
        *,
        tune: bool = True,
        layout: torch.memory_format = torch.channels_last,
    ) -> Callable[[np.ndarray], np.ndarray]:
        dtype = getattr(torch, precision)
        network = network.to(device, memory_format=layout)  # type: ignore[call-overload]
        if tune and device == "cpu" and precision in ("float32", fast_precision("cpu")):
            network = self.tuned_for_cpu(network, dtype)
        else:
            network = network.to(dtype)

        @torch.inference_mode()
        def extract(crops: np.ndarray) -> np.ndarray:
            pixels = torch.from_numpy(crops).to(device).permute(0, 3, 1, 2).to(dtype)
            return unit(network(self.standardize(pixels)).float().cpu().numpy())

        return extract

    def with_precision(self, cache: Cache, device: str, crops: np.ndarray) -> Self:
        """Decide `auto`: reduced if the embeddings of these crops hardly change.

        Until it is decided, `auto` runs in float32.
        """
        reduced = fast_precision(device)
        holds = reduced != "float32" and len(crops) and self._holds(reduced, cache, device, crops)
        return replace(self, precision=reduced if holds else "float32")  # type: ignore[type-var]

    def _holds(self, precision: str, cache: Cache, device: str, crops: np.ndarray) -> bool:
        pixels, kind = hashlib.sha256(crops.tobytes()).hexdigest(), torch.device(device).type
        trials = RowCache(cache.entry("precision", self.fingerprint(), kind, pixels))
        if not (cosines := trials.read({precision})):
            cosines = {precision: self._cosines_with_float32(precision, device, crops)}
            trials.write(cosines)
        return bool(cosines[precision].min() >= MIN_COSINE)

    def _cosines_with_float32(self, precision: str, device: str, crops: np.ndarray) -> np.ndarray:
        network = self.network()  # tuning takes it apart, so the exact run goes first and without
        with full_float32():
            exact = self._extractor_of(network, device, "float32", tune=False)(crops)
        try:
            return np.vecdot(exact, self._extractor_of(network, device, precision)(crops))
        except FaceageError:  # a user's network may run in float32 alone
            return np.zeros(len(crops))
