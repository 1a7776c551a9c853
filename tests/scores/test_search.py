"""Ranks that come from the threshold's pass are those of a plain loop over the gallery."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faceage
from faceage.scores import pairs
from faceage.scores.genuine import pair_rows
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import VectorScorer, scorer
from faceage.scores.screening import ScreeningScorer, can_screen
from faceage.scores.search import Search
from tests.scores.test_impostors import Lookup


def searched(subject, scoring, matrix, fmr):
    subjects = pd.Series(subject)
    search = Search(subjects, scoring, matrix[pair_rows(subjects)])
    summarize(AllPairs(subjects, scoring, search), fmr)
    return search.finish()[["rank", "best_impostor"]].to_numpy()


def by_a_loop(subject, matrix):
    subject = subject.tolist()
    gallery = {who: subject.index(who) for who in subject if subject.count(who) > 1}
    found = []
    for probe, who in enumerate(subject):
        if probe != subject.index(who):
            rivals = [matrix[image, probe] for other, image in gallery.items() if other != who]
            mate = matrix[gallery[who], probe]
            found.append([1 + sum(rival >= mate for rival in rivals), max(rivals)])
    return found


@given(
    seed=st.integers(0, 10_000),
    levels=st.sampled_from([4, 10_000]),
    fmr=st.sampled_from([0.001, 0.02, 0.9]),
    symmetric=st.booleans(),
    sample=st.sampled_from([60, 10**6]),
)
def test_any_floor_gives_the_ranks_of_a_loop(seed, levels, fmr, symmetric, sample):
    rng = np.random.default_rng(seed)
    subject = np.sort(np.r_[0, 0, 1, 1, rng.integers(15, size=36)])
    matrix = rng.integers(levels, size=(40, 40)).astype(np.float32)
    matrix = np.maximum(matrix, matrix.T) if symmetric else matrix
    with mock.patch.object(pairs, "SAMPLE", sample):
        found = searched(subject, scorer(Lookup(matrix, symmetric), np.arange(40)), matrix, fmr)
    assert found.tolist() == by_a_loop(subject, matrix)


def signs(subjects, noise):
    """Vectors whose cosines are exact in float32, with many ties."""
    rng, subject = np.random.default_rng(0), np.arange(3 * subjects) // 3
    vectors = np.sign(
        rng.normal(size=(subjects, 64))[subject] + rng.normal(0, noise, (len(subject), 64))
    )
    return subject, vectors.astype(np.float32), vectors @ vectors.T / 64


@pytest.mark.skipif(not can_screen("cpu"), reason="the CPU has no VNNI")
def test_screened_blocks_give_the_ranks_of_a_loop(monkeypatch):
    monkeypatch.setattr(ScreeningScorer, "block_size", 96)
    subject, vectors, matrix = signs(150, noise=1.2)
    scoring = ScreeningScorer(faceage.VectorMatcher(), vectors, "cpu")
    assert searched(subject, scoring, matrix, 0.001).tolist() == by_a_loop(subject, matrix)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_search_that_stays_on_a_device_gives_numpys_ranks(device):
    _, vectors, _ = signs(50, noise=1.5)
    vectors[:, 0] *= np.linspace(1, 1.5, 150)  # so that the scorer puts them in another order
    question = np.arange(0, 150, 3), np.arange(1, 150, 3), np.arange(50)
    found = ScreeningScorer(faceage.VectorMatcher(), vectors, device).ranks_on_device(*question)
    expected = VectorScorer(faceage.VectorMatcher(), vectors).ranks(*question)
    assert expected[0].max() > 1
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_strong_matchers_probes_do_not_meet_the_gallery_again(monkeypatch):
    subject, vectors, matrix = signs(300, noise=0.1)
    scoring = VectorScorer(faceage.VectorMatcher(), vectors)
    monkeypatch.setattr(scoring, "ranks", None)
    assert searched(subject, scoring, matrix, 0.03).tolist() == by_a_loop(subject, matrix)
