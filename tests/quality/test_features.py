import numpy as np
import pytest
import torch
from facenet_pytorch import ONet
from torch.nn import functional

from faceage.quality import features

NOISE = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
Y, X = np.mgrid[:64, :64]


def batch(image):
    return torch.tensor(image)[None, None]


def test_binary_patterns_match_a_count_pixel_by_pixel():
    padded, counts = np.pad(NOISE, 1, mode="edge"), np.zeros((10, 4, 4))
    for y, x in np.ndindex(64, 64):
        ring = padded[y : y + 3, x : x + 3].ravel()[[0, 3, 6, 7, 8, 5, 2, 1]] >= NOISE[y, x]
        uniform = np.count_nonzero(ring != np.roll(ring, 1)) <= 2
        counts[ring.sum() if uniform else 9, y // 16, x // 16] += 1
    assert features.pattern_histograms(batch(NOISE))[0].numpy() == pytest.approx(counts / 256)


@pytest.mark.parametrize("degrees", [-5.625, 174.375])
def test_a_ramp_shares_its_vote_between_the_nearest_directions(degrees):
    ramp = X * np.cos(np.radians(degrees)) + Y * np.sin(np.radians(degrees))
    cell = features.gradient_histograms(batch(ramp))[0, :, 3, 3].numpy()
    assert cell == pytest.approx(np.array([3, 0, 0, 0, 0, 0, 0, 1]) / np.sqrt(10), abs=1e-3)


def test_a_grating_excites_its_own_gabor_filter_with_half_its_amplitude():
    bank = features.gabor_bank(wavelengths=(4, 7), orientations=4, side=11)
    grating = (5 + np.cos(2 * np.pi * Y / 4)).astype(np.float32)
    energy = features.gabor_energy(batch(grating), bank, stride=4)[0, :, 8, 8]
    assert energy.argmax() == 2
    assert energy[2].item() == pytest.approx(0.5, abs=0.01)


def test_the_cnn_feature_is_what_the_detectors_outputs_read():
    network, hidden = ONet().eval(), []
    network.dense6_1.register_forward_pre_hook(lambda _, inputs: hidden.append(inputs[0]))
    pixels = functional.interpolate((batch(NOISE) - 127.5) / 128, 48, mode="bilinear")
    with torch.no_grad():
        network(pixels.repeat(1, 3, 1, 1))
    found = features.Features("cpu")(NOISE[None])
    assert list(found) == ["hog", "gist", "gabor", "lbp", "cnn"]
    assert found["cnn"] == pytest.approx(hidden[0].numpy(), abs=1e-4)
