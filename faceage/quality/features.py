"""The five descriptions of a gray crop that the rankers read: HoG, Gist, Gabor, LBP and CNN."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceage.networks.mtcnn import Stage

CROPS_AT_ONCE = 32
DIRECTIONS = 8  # of HoG
NEIGHBORS = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]  # clockwise


class Features:
    """From uint8 gray crops (n, 64, 64) to float32 (n, d) by the name of the feature."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._gist = gabor_bank(wavelengths=(3, 6), orientations=6, side=9).to(device)
        self._gabor = gabor_bank(wavelengths=(2.5, 4, 7), orientations=4, side=11).to(device)
        # The detector's last network, up to the layer that its face and landmark outputs read.
        self._last_stage = Stage("onet").to(device)

    @torch.inference_mode()
    def __call__(self, crops: np.ndarray) -> dict[str, np.ndarray]:
        parts = [self._describe(part) for part in torch.tensor(crops).split(CROPS_AT_ONCE)]
        return {name: torch.cat([part[name] for part in parts]).cpu().numpy() for name in parts[0]}

    def _describe(self, crops: Tensor) -> dict[str, Tensor]:
        crops = crops.to(self._device)[:, None]
        pixels = (crops.float() - 127.5) / 128
        spread, mean = torch.std_mean(pixels, dim=(2, 3), keepdim=True)
        standard = (pixels - mean) / (spread + 0.02)
        layout = gabor_energy(functional.avg_pool2d(standard, 2), self._gist, stride=2)
        maps = {
            "hog": gradient_histograms(standard),
            "gist": functional.avg_pool2d(layout, 4).sqrt(),
            "gabor": functional.avg_pool2d(gabor_energy(standard, self._gabor, stride=4), 4).sqrt(),
            "lbp": pattern_histograms(crops).sqrt(),
            "cnn": self._network(pixels),
        }
        return {name: values.flatten(1) for name, values in maps.items()}

    def _network(self, pixels: Tensor) -> Tensor:
        small = functional.interpolate(pixels, 48, mode="bilinear").expand(-1, 3, -1, -1)
        return self._last_stage.features(small)


def gradient_histograms(pixels: Tensor) -> Tensor:
    """Unsigned gradient directions in cells of 8 pixels, each cell scaled by its neighborhood."""
    down, across = torch.gradient(pixels, dim=(2, 3))
    strength = torch.hypot(down, across)
    position = torch.atan2(down, across) * (DIRECTIONS / torch.pi) + DIRECTIONS
    lower, share = position.long(), position.frac()
    cells = _histograms(lower % DIRECTIONS, strength * (1 - share), DIRECTIONS, cell=8)
    cells += _histograms((lower + 1) % DIRECTIONS, strength * share, DIRECTIONS, cell=8)
    energy = cells.square().sum(dim=1, keepdim=True)
    nearby = functional.avg_pool2d(energy, 3, stride=1, padding=1, count_include_pad=False)
    return cells / (nearby + 1e-4).sqrt()


def pattern_histograms(crops: Tensor) -> Tensor:
    """The shares of the ten rotation-invariant uniform binary patterns, in cells of 16 pixels."""
    side = crops.shape[-1]
    padded = functional.pad(crops, (1, 1, 1, 1), mode="replicate")
    bits = torch.stack([padded[..., y : y + side, x : x + side] >= crops for y, x in NEIGHBORS])
    changes = (bits ^ bits.roll(1, dims=0)).sum(dim=0, dtype=torch.uint8)
    patterns = torch.where(changes <= 2, bits.sum(dim=0, dtype=torch.uint8), 9).long()
    return _histograms(patterns, torch.ones_like(crops, dtype=torch.float32), 10, cell=16)


def gabor_bank(wavelengths: tuple[float, ...], orientations: int, side: int) -> Tensor:
    """Kernels (2k, 1, side, side) with no response to flat gray: k even ones, then k odd."""
    y, x = np.mgrid[:side, :side] - side // 2
    kernels = []
    for wavelength in wavelengths:
        window = np.exp(-2 * (x**2 + y**2) / (0.8 * wavelength) ** 2)
        window /= window.sum()
        for angle in np.arange(orientations) * np.pi / orientations:
            wave = np.exp(2j * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength)
            kernels.append(window * (wave - (window * wave).sum()))
    return torch.tensor(np.concatenate([np.real(kernels), np.imag(kernels)])[:, None]).float()


def gabor_energy(pixels: Tensor, bank: Tensor, stride: int) -> Tensor:
    """The magnitude of each complex filter's response."""
    padded = functional.pad(pixels, [bank.shape[-1] // 2] * 4, mode="reflect")
    return torch.hypot(*functional.conv2d(padded, bank, stride=stride).chunk(2, dim=1))


def _histograms(bins: Tensor, votes: Tensor, count: int, cell: int) -> Tensor:
    """The mean vote (n, count, cells, cells) for each bin, from maps (n, 1, side, side)."""
    cells = bins.shape[-1] // cell
    place = torch.arange(bins.shape[-1], device=bins.device) // cell
    slots = bins * cells**2 + (place[:, None] * cells + place)
    totals = votes.new_zeros(len(bins), count * cells**2)
    totals.scatter_add_(1, slots.flatten(1), votes.flatten(1))
    return totals.view(-1, count, cells, cells) / cell**2
