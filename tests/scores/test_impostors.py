"""Thresholds against brute force, ties included."""

from fractions import Fraction
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceage.errors import FaceageError
from faceage.matchers.contract import Card, Matcher
from faceage.matchers.embeddings import Embeddings
from faceage.scores import pairs, tail
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs, StoredImpostors
from faceage.scores.scorer import Scorer, scorer
from faceage.scores.tail import ScoreCounts


class Lookup(Matcher):
    """Its templates are row numbers, and its scores come from a matrix."""

    def __init__(self, matrix, symmetric):
        self.matrix, self.symmetric = matrix, symmetric

    def card(self):
        return Card("lookup")

    def compare(self, references, probes):
        return self.matrix[np.ix_(references, probes)]


def all_pairs(matrix, subject, symmetric=True):
    return AllPairs(pd.Series(subject), scorer(Lookup(matrix, symmetric), np.arange(len(subject))))


def brute_force(scores, fmr):
    fits = [
        t
        for t in np.unique(scores)
        if Fraction(int((scores >= t).sum()), len(scores)) <= Fraction(str(fmr))
    ]
    return min(fits, default=None)


def test_the_tie_rule_by_hand():
    tally = ScoreCounts.of(np.array([1, 2, 3, 4, 5, 6, 8, 8, 8, 9]))
    assert [tally.threshold(fmr) for fmr in (0.05, 0.1, 0.3, 0.4, 0.5)] == [None, 9, 9, 8, 6]


def test_a_rate_is_taken_as_the_decimal_it_was_written_as():
    assert (
        ScoreCounts.of(np.arange(100)).threshold(0.29) == 71
    )  # 0.29 * 100 is 28.999... as a float


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10_000),
    images=st.integers(8, 60),
    levels=st.sampled_from([4, 30, 10_000]),
    fmr=st.sampled_from([0.001, 0.01, 0.05, 0.3, 0.9]),
    symmetric=st.booleans(),
    block=st.sampled_from([7, 16, 2048]),
    sample=st.sampled_from([60, 10**6]),
)
def test_thresholds_equal_brute_force(seed, images, levels, fmr, symmetric, block, sample):
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.r_[0:6, rng.integers(images // 2, size=images - 6)])
    matrix = rng.integers(levels, size=(images, images)).astype(np.float32) / 7
    matrix = np.maximum(matrix, matrix.T) if symmetric else matrix
    first, second = np.nonzero(
        subject[:, None] < subject if symmetric else subject[:, None] != subject
    )
    scores = matrix[first, second]
    with (
        mock.patch.multiple(pairs, SAMPLE=sample),
        mock.patch.object(tail, "MERGE_EVERY", 20),
        mock.patch.object(Scorer, "block_size", block),
    ):
        found = summarize(all_pairs(matrix, subject, symmetric), fmr)

    threshold = found.tail.tally.threshold(fmr)
    assert found.pairs == len(scores)
    assert threshold == brute_force(scores, fmr)
    if threshold is not None:
        matched = scores >= threshold
        assert found.tail.tally.count(threshold) == matched.sum()
        couples = set(
            map(frozenset, zip(subject[first][matched], subject[second][matched], strict=True))
        )
        assert found.tail.is_rough(threshold) == (len(couples) < 30)
    counts = found.tail.by_subject
    involved = (subject[first] == found.subjects[0]) | (subject[second] == found.subjects[0])
    assert counts.matches[0].tolist() == [(scores[involved] >= t).sum() for t in counts.grid]


def test_a_sampled_study_gives_the_exact_threshold_of_its_cosines():
    vectors = np.random.default_rng(0).normal(size=(4200, 32)).astype(np.float32)
    subject = np.arange(4200) // 6
    found = summarize(AllPairs(pd.Series(subject), scorer(Embeddings("unread.npy"), vectors)), 1e-3)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = np.sort((vectors @ vectors.T)[subject[:, None] < subject])
    assert found.sample.total < len(scores) == found.pairs
    assert len(found.tail.tally.scores) < len(scores) / 300
    for fmr in (1e-3, 1e-5):
        assert found.tail.tally.threshold(fmr) == pytest.approx(
            scores[-int(fmr * len(scores))], abs=3e-7
        )


def test_a_misleading_sample_costs_a_pass_and_not_the_answer():
    scores = np.random.default_rng(0).normal(size=50_000)
    source = StoredImpostors([pd.DataFrame({"score": scores})])
    source.sample = lambda: scores[:5000] + 3
    assert summarize(source, 0.01).tail.tally.threshold(0.01) == np.sort(scores)[-500]


def test_stored_scores_give_what_computed_ones_do():
    rng = np.random.default_rng(0)
    matrix, subject = rng.random((90, 90), np.float32), np.array([f"s{n % 30}" for n in range(90)])
    groups = {
        ("gender", "f"): subject[::2],
        ("gender", "m"): subject[1::2],
        ("a", "b"): subject[:9],
    }
    first, second = np.nonzero(subject[:, None] != subject)
    rows = pd.DataFrame(
        {
            "enroll_subject": subject[first],
            "probe_subject": subject[second],
            "score": matrix[first, second],
        }
    )
    stored = summarize(StoredImpostors([rows[:1000], rows[1000:]]), 0.01, groups)
    computed = summarize(all_pairs(matrix, subject, symmetric=False), 0.01, groups)
    for ours, theirs in [
        (stored.tail, computed.tail),
        *((stored.groups[key], computed.groups[key]) for key in groups),
    ]:
        assert ours.tally.total == theirs.tally.total
        np.testing.assert_array_equal(ours.tally.scores, theirs.tally.scores)
        np.testing.assert_array_equal(ours.by_subject.matches, theirs.by_subject.matches)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_broken_scores_are_named(value, cause):
    matrix = np.ones((20, 20), np.float32)
    matrix[3, 15] = value
    with pytest.raises(FaceageError, match=f"(?i){cause}"):
        summarize(all_pairs(matrix, np.arange(20) // 2), 0.01)
