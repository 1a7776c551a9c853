"""Screening in low precision must lose no pair that float32 keeps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceage.matchers.eigenfaces import Eigenfaces
from faceage.scores import screening
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import VectorScorer
from faceage.scores.screening import ScreeningScorer, can_screen

DEVICES = [
    pytest.param(
        "cpu", marks=pytest.mark.skipif(not can_screen("cpu"), reason="the CPU has no VNNI")
    ),
    pytest.param("cuda", marks=pytest.mark.gpu),
]
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")  # which a whole pass silences itself


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=60)
@given(
    seed=st.integers(0, 10_000),
    dimensions=st.sampled_from([2, 50, 512]),
    metric=st.sampled_from(["cosine", "euclidean"]),
    share=st.sampled_from([0.001, 0.02, 0.7]),
    shape=st.sampled_from(["normal", "heavy", "signs"]),
)
def test_no_pair_that_reaches_the_floor_is_lost(device, seed, dimensions, metric, share, shape):
    vectors = np.random.default_rng(seed).normal(size=(150, dimensions)).astype(np.float32)
    vectors = {"normal": vectors, "heavy": vectors**3, "signs": np.sign(vectors) + vectors / 300}[
        shape
    ]
    matcher, block = Eigenfaces(metric=metric), (slice(0, 64), slice(64, 192))
    screener = ScreeningScorer(matcher, vectors, device)
    exact = VectorScorer(matcher, vectors).block(*(screener.order[side] for side in block))
    floor, noise = float(np.quantile(exact, 1 - share)), 1e-3 if metric == "euclidean" else 1e-6
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screening, "MOST_RESCORED", 1)
        scores, rows, columns = screener.above(*block, floor)
    found = np.zeros(exact.shape, bool)
    found[rows, columns] = True
    assert found[exact >= floor + noise].all()
    np.testing.assert_allclose(scores, exact[rows, columns], rtol=1e-4, atol=noise)
    assert (scores >= floor).all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.filterwarnings("error")
def test_thresholds_and_ties_are_those_of_float32(device):
    vectors = np.random.default_rng(0).choice([-1.0, 1.0], (3001, 256)).astype(np.float32)
    subjects, matcher = pd.Series(np.arange(3001) // 5), Eigenfaces(metric="cosine")
    screened, plain = (
        summarize(AllPairs(subjects, scorer), 1e-3).tail
        for scorer in (ScreeningScorer(matcher, vectors, device), VectorScorer(matcher, vectors))
    )
    np.testing.assert_array_equal(screened.tally.scores, plain.tally.scores)
    np.testing.assert_array_equal(screened.tally.at_least, plain.tally.at_least)
    np.testing.assert_array_equal(screened.by_subject.matches, plain.by_subject.matches)
