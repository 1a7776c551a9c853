"""The detector's parts, against facenet-pytorch's networks and torchvision's operators."""

import facenet_pytorch
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torchvision.ops import roi_align

from faceage.faces.mtcnn import patches
from faceage.faces.pyramid import STRIDE, WINDOW, pyramid
from faceage.networks.mtcnn import Stage


def noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("onednn", [True, False])  # without it, as on a GPU
@pytest.mark.parametrize(("name", "side"), [("PNet", 30), ("RNet", 24), ("ONet", 48)])
def test_a_stage_is_facenet_pytorchs(name, side, onednn, monkeypatch):
    pixels = 2 * noise(5, 3, side, side) - 1
    *expected, probability = getattr(facenet_pytorch, name)()(pixels)
    if not onednn:
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    logits, *found = Stage(name.lower())(pixels)
    torch.testing.assert_close([logits.softmax(1), *found], [probability, *expected])


@given(st.integers(0, 999))
def test_patches_are_roi_aligns(seed):
    pixels, square = noise(3, 3, 40, 40, seed=seed), torch.tensor([2, 0, 1, 2])
    boxes = 40 * noise(4, 2, 2, seed=seed).sort(dim=1).values.flatten(1)
    boxes[0] = torch.tensor([0, 0, 40, 40])
    regions = torch.cat([square[:, None], boxes], dim=1)
    expected = roi_align(pixels, regions, 24, sampling_ratio=2, aligned=True)
    torch.testing.assert_close(patches(pixels, square, boxes, 24), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("side", "smallest"), [(96, 24), (256, 36), (512, 32)])
def test_one_pass_over_the_canvas_is_a_pass_over_each_level(side, smallest):
    pixels, network = noise(2, 3, side // 2, side // 2), Stage("pnet")
    levels = pyramid(side, smallest, pixels.device)
    together, windows = network(levels.canvas(pixels))[0], 0
    largest = functional.interpolate(pixels, levels.levels[0].side, mode="bilinear", antialias=True)
    for top, left, size in levels.levels:
        alone = network(functional.interpolate(largest, size, mode="bilinear", antialias=True))[0]
        count = alone.shape[-1]
        rows, columns = (slice(at // STRIDE, at // STRIDE + count) for at in (top, left))
        torch.testing.assert_close(together[..., rows, columns], alone, atol=1e-4, rtol=0)
        last_box = levels.boxes[rows, columns][-1, -1].tolist()
        assert last_box == pytest.approx([side - WINDOW * side / size] * 2 + [side] * 2)
        windows += count**2
    assert levels.is_whole.sum() == windows
