"""Find a block's highest scores with an 8-bit product, and score only those in float32.

With a = a' + da and b = b' + db, where a' and b' are the vectors rounded to 8 bits,

    |a.b - a'.b'| <= |da| |b| + |a'| |db|

by the Cauchy-Schwarz inequality. The integer product a'.b' is exact, and a float32 product of d
terms errs by less than d 2^-23 |a| |b|. So no pair that reaches the floor has a rough product
under the floor less these terms. Low precision screens the pairs, and never decides a score.
"""

import warnings
from functools import cache

import numpy as np
import torch

from faceage.matchers.contract import VectorMatcher
from faceage.networks.fast_paths import full_float32, succeeds
from faceage.scores.scorer import Rows, VectorScorer

MOST_RESCORED = 0.05  # of a block; beyond it, the whole block in float32 is cheaper
TILE = 32  # CUDA multiplies integers only in whole tiles


def can_screen(device: str) -> bool:
    """Whether the device multiplies 8-bit integers exactly, and faster than float32."""

    def trial() -> bool:
        if not (device.startswith("cuda") or (device == "cpu" and torch.cpu._is_vnni_supported())):
            return False
        generator = torch.Generator().manual_seed(0)
        left, right = torch.randint(-127, 128, (2, TILE, 512), generator=generator)
        rough = torch._int_mm(left.to(device, torch.int8), right.to(device, torch.int8).T)
        return torch.equal(rough.cpu().long(), left @ right.T)

    return succeeds(trial)


class ScreeningScorer(VectorScorer):
    """Gives what `VectorScorer` does, to the rounding of float32."""

    def __init__(self, matcher: VectorMatcher, templates: np.ndarray, device: str) -> None:
        super().__init__(matcher, templates)
        self._score, self._device = matcher.score, torch.device(device)
        self._limit, self._screens = cache(self._lowest_product), True
        self._left = _Rounded(self._references, device)
        same = self._probes is self._references
        self._right = self._left if same else _Rounded(self._probes, device)
        if self._device.type == "cuda":
            self.block_size = 16_384

    def block(self, references: Rows, probes: Rows) -> np.ndarray:
        if self._device.type == "cpu" or isinstance(references, slice):
            return super().block(references, probes)
        with full_float32():
            products = self._left.exact[references] @ self._right.exact[probes].T
        return self._score(products.cpu().numpy())

    def above(self, references: slice, probes: slice, floor: float) -> tuple[np.ndarray, ...]:
        if self._screens:
            try:
                with full_float32():
                    return self._screened(references, probes, floor)
            except RuntimeError:  # such as a shape that the device refuses, or too little memory
                self._screens = False
        return super().above(references, probes, floor)

    def _screened(self, references: slice, probes: slice, floor: float) -> tuple[np.ndarray, ...]:
        left, right = self._left.exact[references], self._right.exact[probes]
        rough = torch._int_mm(self._left.rounded[references], self._right.rounded[probes].T)
        candidates = _positions_reaching(rough[: len(left), : len(right)], self._limit(floor))
        if len(candidates) > MOST_RESCORED * rough.numel():
            return super().above(references, probes, floor)

        rows, columns = np.divmod(candidates, len(right))
        layout = np.searchsorted(rows, np.arange(len(left) + 1)), columns, np.zeros(len(rows), "f4")
        starts, places, zeros = (torch.from_numpy(part).to(self._device) for part in layout)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")  # that they are in beta, and unchecked
            pattern = torch.sparse_csr_tensor(starts, places, zeros, (len(left), len(right)))
        products = torch.sparse.sampled_addmm(pattern, left, right.T).values()
        scores = self._score(products.cpu().numpy())
        kept = scores >= floor
        return scores[kept], rows[kept], columns[kept]

    def _lowest_product(self, floor: float) -> int:
        """A bound under the rough product of every pair whose score reaches the floor."""
        left, right = self._left, self._right
        largest = left.length * right.length
        low, high = -largest, largest
        for _ in range(60):  # the matcher's function is increasing, so bisection inverts it
            middle = (low + high) / 2
            reaches = self._score(np.array([middle], np.float32))[0] >= floor
            low, high = (low, middle) if reaches else (middle, high)
        rounding = left.error * right.length + left.length * right.error
        limit = low - rounding - largest * (left.exact.shape[1] + 1) * 2.0**-23
        return max(-(2**31), int(np.floor(limit / (left.step * right.step))))


class _Rounded:
    """Vectors, their multiples of `step`, and bounds on their lengths and on the difference."""

    def __init__(self, vectors: np.ndarray, device: str) -> None:
        self.exact = torch.from_numpy(np.ascontiguousarray(vectors, np.float32)).to(device)
        self.step = max(float(self.exact.max()), -float(self.exact.min())) / 127
        shape = [size + -size % TILE for size in vectors.shape]
        self.rounded, error = torch.zeros(shape, dtype=torch.int8, device=device), 0.0
        for exact, rounded in zip(self.exact.split(4096), self.rounded.split(4096), strict=True):
            steps = (exact / self.step).round()
            rounded[: len(exact), : exact.shape[1]] = steps
            error = max(error, float((exact - steps * self.step).norm(dim=1).max()))
        self.error = 1.001 * error  # the spare part covers the rounding of these very sums
        self.length = 1.001 * float(self.exact.norm(dim=1).max()) + self.error


def _positions_reaching(products: torch.Tensor, limit: int) -> np.ndarray:
    if products.is_cuda:
        return (products >= limit).ravel().nonzero().ravel().cpu().numpy()
    return np.flatnonzero(products.numpy() >= limit)  # several times faster than torch
