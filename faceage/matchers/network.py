"""What torch matchers share: running a network in the cheapest precision that is faithful."""

from abc import abstractmethod
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import nn

from faceage.matchers.contract import ImageMatcher, VectorMatcher, unit
from faceage.networks.fast_paths import fast_precision, full_float32
from faceage.storage.cache import Cache, RowCache
from faceage.synthetic.cohort import sittings
from faceage.synthetic.drawing import photograph
from faceage.training.settings import Precision

MIN_COSINE = 0.9997  # with float32, on trial faces, for `auto` to reduce the precision


class NetworkMatcher(ImageMatcher, VectorMatcher):
    """A CNN whose embeddings are compared by cosine."""

    thread_safe = True
    precision: Precision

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
        return self._extractor_of(self.network(), device, precision)

    def _extractor_of(
        self, network: nn.Module, device: str, precision: str, *, tune: bool = True
    ) -> Callable[[np.ndarray], np.ndarray]:
        dtype = getattr(torch, precision)
        network = network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if tune and device == "cpu" and precision in ("float32", fast_precision("cpu")):
            network = self.tuned_for_cpu(network)

        @torch.inference_mode()
        def extract(crops: np.ndarray) -> np.ndarray:
            pixels = torch.from_numpy(crops).to(device).permute(0, 3, 1, 2).to(dtype)
            return unit(network(self.standardize(pixels)).float().cpu().numpy())

        return extract

    def chosen_precision(self, cache: Cache, device: str) -> Precision:
        """Decide `auto`: reduced where the hardware gains and the embeddings hardly change."""
        if self.precision != "auto":
            return self.precision
        reduced = fast_precision(device)
        if reduced == "float32":
            return reduced
        trials = RowCache(cache.entry("precision", self.fingerprint(), torch.device(device).type))
        if not (cosines := trials.read({reduced})):
            cosines = {reduced: self._cosines_with_float32(reduced, device)}
            trials.write(cosines)
        return reduced if cosines[reduced].min() >= MIN_COSINE else "float32"

    def _cosines_with_float32(self, precision: str, device: str) -> np.ndarray:
        head = np.s_[35:165, 25:135]  # of a drawn photograph
        faces = [photograph(sitting)[head] for sitting in sittings(8, seed=0)[::7]]
        crops = np.stack([cv2.resize(face, (self.crop.width, self.crop.height)) for face in faces])
        network = self.network()  # tuning takes it apart, so the exact run goes first and without
        with full_float32():
            exact = self._extractor_of(network, device, "float32", tune=False)(crops)
        return np.vecdot(exact, self._extractor_of(network, device, precision)(crops))
