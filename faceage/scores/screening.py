"""Find a block's highest scores with an 8-bit product, and score only those in float32.

With a = a' + da and b = b' + db, where a' and b' are the vectors rounded to 8 bits,

    |a.b - a'.b'| <= |da| |b| + |a'| |db|

by the Cauchy-Schwarz inequality. The integer product a'.b' is exact, and a float32 product of d
terms errs by less than d 2^-23 |a| |b|. So no pair that reaches the floor has a rough product
under the floor less these terms. Low precision screens the pairs, and never decides a score.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache

import numpy as np
import torch

from faceage.devices import cores_shared_among
from faceage.matchers.contract import VectorMatcher
from faceage.networks.fast_paths import full_float32, succeeds
from faceage.scores.scorer import Block, Pairs, Rows, Scorer, ranks_among
from faceage.threads import in_threads

MOST_RESCORED = 0.05  # of a block; beyond it, the whole block in float32 is cheaper
STRIP = 512  # rows of a block whose products are in a CPU's cache at a time
BAND = 2  # rows of blocks that are gone through together, since they share vectors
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


class ScreeningScorer(Scorer):
    """Gives what `VectorScorer` does, to the rounding of float32.

    Each side of a block is rounded in steps of its own. The vectors are ordered by their largest
    value, so most blocks have finer steps, and half as many pairs pass as with one step for all.
    """

    def __init__(self, matcher: VectorMatcher, templates: np.ndarray, device: str) -> None:
        super().__init__(matcher, templates)
        self._score, self._device, self._screens = matcher.score, torch.device(device), True
        self._compare = lambda references, probes: matcher.score(references @ probes.T)
        self.order, references, probes = _ordered_vectors(matcher, templates)
        self._place = self.order.argsort()
        self._left = _Side(references, device)
        self._right = self._left if probes is references else _Side(probes, device)
        self._references, self._probes = references, probes
        self._product_at = cache(self._lowest_product)
        if self._device.type == "cuda":
            self.block_size = 16_384
        self._workspace = _Workspace(self.block_size + -self.block_size % TILE, self._device)

    def block(self, references: Rows, probes: Rows) -> np.ndarray:
        return super().block(self._place[references], self._place[probes])

    def ranks(self, gallery: np.ndarray, probes: np.ndarray, mates: np.ndarray) -> Pairs:
        if self._device.type == "cpu":  # where numpy multiplies faster than torch
            return super().ranks(gallery, probes, mates)
        return self.ranks_on_device(gallery, probes, mates)

    def ranks_on_device(self, gallery: np.ndarray, probes: np.ndarray, mates: np.ndarray) -> Pairs:
        """`ranks`, for which only two numbers a probe leave the device."""
        with full_float32():
            products = (
                self._left.exact[self._place[gallery]] @ self._right.exact[self._place[probes]].T
            )
        rank, best = ranks_among(products, torch.from_numpy(mates).to(self._device), torch)
        return rank.cpu().numpy(), self._score(best.cpu().numpy())  # type: ignore[attr-defined]

    def each(self, function: Callable[[Block], Pairs], blocks: list[Block]) -> Iterator[Pairs]:
        """A thread for each core, or one that keeps a GPU busy while the pairs are counted."""
        on_cpu = self._device.type == "cpu"
        threads, band = torch.get_num_threads() if on_cpu else 1, BAND * self.block_size
        blocks = sorted(blocks, key=lambda block: (block[0].start // band, block[1].start))
        with ExitStack() as stack, full_float32(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")  # that they are in beta, and unchecked
            if on_cpu:
                stack.enter_context(cores_shared_among(threads))
            yield from in_threads(function, blocks, threads)

    def above(self, references: slice, probes: slice, floor: float) -> Pairs:
        if self._screens:
            try:
                return self._screened(references, probes, floor)
            except RuntimeError:  # such as a shape that the device refuses, or too little memory
                self._screens = False
        return super().above(references, probes, floor)

    def _screened(self, references: slice, probes: slice, floor: float) -> Pairs:
        left = self._left.rounded(references.start, references.stop)
        right = self._right.rounded(probes.start, probes.stop)
        rounding = left.error * right.length + left.length * right.error
        rounding += left.length * right.length * (left.exact.shape[1] + 1) * 2.0**-23
        limit = (self._product_at(floor) - rounding) / (left.step * right.step)
        height, width = len(left.exact), len(right.exact)
        whole_limit = int(np.clip(np.floor(limit), -(2**31), 2**31 - 1))
        candidates = self._workspace.reaching(left.steps, right.steps, whole_limit)
        if len(candidates) > MOST_RESCORED * height * width:
            return super().above(references, probes, floor)

        rows = candidates // len(right.steps)
        columns = candidates - rows * len(right.steps)
        if (height, width) != (len(left.steps), len(right.steps)):
            is_real = (rows < height) & (columns < width)  # and no part of the padding
            rows, columns = rows[is_real], columns[is_real]
        layout = np.searchsorted(rows, np.arange(height + 1)), columns, np.zeros(len(rows), "f4")
        starts, places, zeros = (torch.from_numpy(part).to(self._device) for part in layout)
        pattern = torch.sparse_csr_tensor(starts, places, zeros, (height, width))
        products = torch.sparse.sampled_addmm(pattern, left.exact, right.exact.T).values()
        scores = self._score(products.cpu().numpy())
        kept = np.flatnonzero(scores >= floor)
        return scores[kept], rows[kept], columns[kept]

    def _lowest_product(self, floor: float) -> float:
        """A bound under the product of every pair whose score reaches the floor."""
        high = 1.01 * self._left.length * self._right.length
        low = -high
        for _ in range(60):  # the matcher's function is increasing, so bisection inverts it
            middle = (low + high) / 2
            reaches = self._score(np.array([middle], np.float32))[0] >= floor
            low, high = (low, middle) if reaches else (middle, high)
        return low


def _ordered_vectors(matcher: VectorMatcher, templates: np.ndarray) -> tuple[np.ndarray, ...]:
    """The order by largest value, and the references and probes in it. No other copy is made."""
    parts = [slice(start, start + 512) for start in range(0, len(templates), 512)]
    largest = [np.abs(matcher.vectors(templates[part])[0]).max(axis=1) for part in parts]
    order = np.concatenate(largest).argsort(stable=True)
    reference, probe = matcher.vectors(templates[:1])
    references = np.empty((len(order), reference.shape[1]), np.float32)
    probes = references if probe is reference else np.empty_like(references)
    for part in parts:
        references[part], probes[part] = matcher.vectors(templates[order[part]])
    return order, references, probes


class _Side:
    """The references or the probes. A run of them is rounded when it is first needed."""

    def __init__(self, vectors: np.ndarray, device: str) -> None:
        self.exact = exact = torch.from_numpy(vectors).to(device)
        self.length = float(exact.norm(dim=1).max())
        self.rounded = cache(lambda start, stop: _Rounded(exact[start:stop]))


class _Rounded:
    """Vectors, their whole `steps`, and bounds on their lengths and on the difference."""

    def __init__(self, exact: torch.Tensor) -> None:
        self.exact, self.step = exact, float(exact.abs().max()) / 127 or 1.0
        steps = (exact / self.step).round_()
        rows, columns = (-size % TILE for size in exact.shape)
        self.steps = torch.nn.functional.pad(steps.to(torch.int8), (0, columns, 0, rows))
        # The spare thousandth covers the rounding of these very sums.
        self.error = 1.001 * float((exact - steps * self.step).norm(dim=1).max())
        self.length = 1.001 * float(exact.norm(dim=1).max()) + self.error


class _Workspace(threading.local):
    """A thread's arrays for screening. New ones for each block would not be in the CPU's cache."""

    def __init__(self, side: int, device: torch.device) -> None:
        self._strip = min(side, STRIP) if device.type == "cpu" else side
        self._products = torch.empty(self._strip * side, dtype=torch.int32, device=device)
        self._marks = torch.empty(side * side, dtype=torch.bool, device=device)

    def reaching(self, left: torch.Tensor, right: torch.Tensor, limit: int) -> np.ndarray:
        """Where the flattened product of these integers reaches the limit."""
        width = len(right)
        marks = self._marks[: len(left) * width].view(-1, width)
        for rows, own in zip(left.split(self._strip), marks.split(self._strip), strict=True):
            products = self._products[: own.numel()].view(-1, width)
            torch._int_mm(rows, right.T, out=products)
            if marks.is_cpu:  # numpy is several times faster there
                np.greater_equal(products.numpy(), limit, out=own.numpy())
            else:
                torch.ge(products, limit, out=own)
        return (
            np.flatnonzero(marks.numpy())
            if marks.is_cpu
            else marks.ravel().nonzero().ravel().cpu().numpy()
        )
