"""An image at ever smaller sizes on one canvas, so that one pass of a network sees them all."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

WINDOW, STRIDE = 12, 2  # of the proposal network
STEP = 0.709  # halves the area


class Level(NamedTuple):
    """A square of the canvas."""

    top: int
    left: int
    side: int


class Pyramid(NamedTuple):
    """Where the levels are, and for each window of the canvas (h, w), what it sees of the image."""

    levels: list[Level]
    is_whole: Tensor  # whether the window lies within one level
    boxes: Tensor  # (h, w, 4)

    def canvas(self, pixels: Tensor) -> Tensor:
        """The levels of images (n, 3, s, s)."""
        height, width = (STRIDE * (size - 1) + WINDOW for size in self.is_whole.shape)
        canvas = pixels.new_zeros(len(pixels), 3, height, width)
        largest = _resized(pixels.contiguous(), self.levels[0].side)
        for top, left, side in self.levels:
            canvas[..., top : top + side, left : left + side] = _resized(largest, side)
        return canvas


@cache
def pyramid(image_side: int, smallest: int, device: torch.device) -> Pyramid:
    """The levels at which faces from `smallest` pixels to the whole image fill a window."""
    levels: list[Level] = []
    free: list[tuple[int, int]] = []  # of each column, the first free row and the left edge
    size, width = image_side * WINDOW / smallest, 0
    height = 2 * round(size / 2)
    while (side := 2 * round(size / 2)) >= WINDOW:
        column = next((at for at, (top, _) in enumerate(free) if top + side <= height), len(free))
        if column == len(free):
            free.append((0, width))
            width += side
        top, left = free[column]
        levels.append(Level(top, left, side))
        free[column] = top + side, left
        size *= STEP

    boxes = torch.full((_windows(height), _windows(width), 4), torch.nan)
    for top, left, side in levels:
        count, row, column = _windows(side), top // STRIDE, left // STRIDE
        starts = STRIDE * torch.arange(count)
        corners = torch.stack(torch.meshgrid(starts, starts, indexing="xy"), dim=2)
        own = torch.cat([corners, corners + WINDOW], dim=2) * (image_side / side)
        boxes[row : row + count, column : column + count] = own
    return Pyramid(levels, boxes[..., 0].isfinite().to(device), boxes.to(device))


def _windows(pixels: int) -> int:
    return (pixels - WINDOW) // STRIDE + 1


def _resized(pixels: Tensor, side: int) -> Tensor:
    """Antialiased, as two matrix products, which is quicker for small images."""
    if side == pixels.shape[-1]:
        return pixels
    weights = _resampling(pixels.shape[-1], side, pixels.device)
    return (pixels @ weights).mT.matmul(weights).mT


@cache
def _resampling(old: int, new: int, device: torch.device) -> Tensor:
    unit = torch.eye(old)[None, None]
    return functional.interpolate(unit, (old, new), mode="bilinear", antialias=True)[0, 0].to(
        device
    )
