"""Each margin's values and gradients, against its formula written out in numpy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faceage.training.margins import IdentityHead, MarginLogits
from faceage.training.settings import Margin

NAMES = ["arcface", "cosface", "adaface"]


def formula(name, cosine, m, quality):
    """The own-class cosine after the margin, and its derivative by the cosine."""
    angle = np.arccos(cosine)
    if name == "cosface":
        return cosine - m, np.ones_like(cosine)
    if name == "arcface":
        inside, sine = angle + m <= np.pi, np.sqrt(1 - cosine**2)
        value = np.where(inside, cosine * np.cos(m) - sine * np.sin(m), cosine - m * np.sin(m))
        return value, np.where(inside, np.cos(m) + cosine / sine * np.sin(m), 1)
    moved = np.clip(angle - m * quality, 0, np.pi)
    return np.cos(moved) - m * quality - m, np.sin(moved) / np.sin(angle)


@pytest.mark.parametrize("name", NAMES)
@given(seed=st.integers(0, 1000), m=st.floats(0, 1), scale=st.floats(1, 64), h=st.floats(0.1, 2))
def test_values_and_gradients_match_the_formula(name, seed, m, scale, h):
    rng = np.random.default_rng(seed)
    cosines, lengths = rng.uniform(-0.999, 0.999, (32, 5)), rng.uniform(5, 30, 32)
    own = np.arange(32), rng.integers(5, size=32)
    quality = np.clip(h * (lengths - lengths.mean()) / (lengths.std(ddof=1) + 1e-3), -1, 1)
    values, slopes = cosines.copy(), np.ones_like(cosines)
    values[own], slopes[own] = formula(name, cosines[own], m, quality)

    inputs, norms = (torch.tensor(array, requires_grad=True) for array in (cosines, lengths))
    logits = MarginLogits(Margin(name, m, scale, h)).double()(inputs, torch.tensor(own[1]), norms)
    logits.sum().backward()
    np.testing.assert_allclose(logits.detach(), scale * values, atol=1e-9)
    np.testing.assert_allclose(inputs.grad, scale * slopes, atol=1e-8)
    assert norms.grad is None


@pytest.mark.parametrize("name", NAMES)
def test_gradients_are_finite_at_cosines_of_one(name):
    cosines = torch.tensor([[1.0], [-1.0], [1.0000001]], requires_grad=True)
    margin = MarginLogits(Margin(name))
    margin(cosines, torch.zeros(3, dtype=int), torch.tensor([1.0, 2, 3])).sum().backward()
    assert cosines.grad.isfinite().all()


def test_adaface_follows_the_lengths_slowly():
    margin, labels = MarginLogits(Margin("adaface")), torch.zeros(3, dtype=int)
    for lengths in ([9.0, 10, 11], [17.0, 20, 23]):
        margin(torch.zeros(3, 2), labels, torch.tensor(lengths))
    np.testing.assert_allclose(margin.state_dict()["norm_moments"], [10.1, 1.02], rtol=1e-6)


def test_the_head_gives_cosines():
    head, embeddings = IdentityHead(3, 8), 5 * torch.randn(4, 8)
    expected = torch.cosine_similarity(embeddings[:, None], head.centers[None], dim=2)
    torch.testing.assert_close(head(embeddings), expected)
