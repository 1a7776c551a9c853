"""Random changes of pose, light and color, to a whole batch on its own device."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from faceage.training.settings import Augmentation

LUMA = (0.299, 0.587, 0.114)


def augment(pixels: Tensor, settings: Augmentation) -> Tensor:
    """Change each RGB crop of (n, 3, h, w), in 0 to 255, in its own way."""
    n, _, height, width = pixels.shape

    def chance(*shape: int) -> Tensor:  # drawn on the CPU, so that every device sees the same
        return torch.rand(n, *shape).to(pixels.device)

    def within(limit: float, *shape: int) -> Tensor:
        return limit * (2 * chance(*shape) - 1)

    angle, zoom = within(math.radians(settings.rotation_degrees)), within(settings.zoom).exp()
    cos, sin, mirror = zoom * angle.cos(), zoom * angle.sin(), 1 - 2 * (chance() < settings.flip)
    x, y = within(2 * settings.shift, 2).T  # the grid runs from -1 to 1 along each side
    rows = [mirror * cos, -sin * height / width, x, mirror * sin * width / height, cos, y]
    grid = affine_grid(torch.stack(rows, 1).view(n, 2, 3), list(pixels.shape), align_corners=False)
    pixels = grid_sample(pixels, grid, padding_mode="border", align_corners=False)

    gain = (1 + within(settings.brightness, 1, 1, 1)) * (1 + within(settings.color, 3, 1, 1))
    mean = pixels.mean((1, 2, 3), keepdim=True)
    pixels = gain * mean.lerp(pixels, 1 + within(settings.contrast, 1, 1, 1))
    gray = (pixels * pixels.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
    return torch.where(chance(1, 1, 1) < settings.gray, gray, pixels).clamp(0, 255)
