import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceage.errors import FaceageError
from scripts.discard import discard_curve


def curve_of(scores, quality, subjects=None, **options):
    scores, quality = np.array(scores, float), np.array(quality, float)
    subjects = np.arange(len(scores)) if subjects is None else np.array(subjects)
    return discard_curve(scores, quality, quality, subjects, 0.5, **{"replicates": 5} | options)


def test_a_pair_has_its_lower_quality_and_a_score_at_the_threshold_is_accepted():
    scores, subjects = np.array([0.1, 0.5, 0.2, 0.9]), np.array(list("abcd"))
    enroll, probe = np.array([99, 20, 30, 40]), np.array([10, 99, 30, 40])
    curve = discard_curve(scores, enroll, probe, subjects, 0.5, shares=[0, 0.25, 0.5, 0.75])
    assert curve.fnmr == pytest.approx([2 / 4, 1 / 3, 1 / 2, 0])
    assert curve.gain == pytest.approx([0, 1 / 6, 0, 1 / 2])


def test_equal_qualities_lose_the_same_fraction():
    curve = curve_of([0, 1, 1, 1], [10, 10, 50, 50], shares=[0.25])
    assert curve.fnmr == pytest.approx([0.5 / 3])


def test_an_unknown_quality_goes_first():
    assert curve_of([0, 1], [np.nan, 0], shares=[0.5]).fnmr == [0]


def test_the_baseline_is_the_mean_of_random_discards():
    rng = np.random.default_rng(0)
    scores = rng.uniform(size=200)
    tries = [curve_of(scores, rng.uniform(size=200), shares=[0.3]) for _ in range(300)]
    assert np.mean([one.fnmr for one in tries]) == pytest.approx(tries[0].random_fnmr, abs=0.005)


def test_the_intervals_agree_with_a_plain_bootstrap_of_subjects():
    rng = np.random.default_rng(0)
    quality = rng.normal(size=(40, 1)) + rng.normal(size=(40, 5))
    scores = 0.5 + quality / 2 + rng.normal(size=(40, 1))
    plain = []
    for drawn in rng.integers(40, size=(3000, 40)):
        failed = scores[drawn].ravel()[quality[drawn].ravel().argsort()] < 0.5
        plain.append([failed[40:].mean(), failed.mean() - failed[40:].mean()])
    rate, gain = np.quantile(plain, [0.025, 0.975], axis=0).T
    subjects = np.arange(40).repeat(5)
    curve = curve_of(scores.ravel(), quality.ravel(), subjects, shares=[0.2], replicates=3000)
    assert curve.interval()[:, 0] == pytest.approx(rate, abs=0.015)
    assert curve.gain_interval()[:, 0] == pytest.approx(gain, abs=0.006)


ROWS = st.tuples(st.floats(0, 1), st.integers(0, 4), st.integers(0, 5))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(ROWS, min_size=1, max_size=30), st.data())
def test_only_the_order_of_the_qualities_matters(rows, data):
    curve = curve_of(*zip(*rows, strict=True))
    scores, quality, subjects = zip(*data.draw(st.permutations(rows)), strict=True)
    other = curve_of(scores, np.exp(quality), subjects)
    assert other.fnmr == pytest.approx(curve.fnmr)
    assert other.replicates == pytest.approx(curve.replicates)
    assert ((curve.replicates >= 0) & (curve.replicates <= 1 + 1e-12)).all()


def test_nothing_to_keep_is_refused():
    with pytest.raises(FaceageError, match="below 1"):
        curve_of([1], [1], shares=[1])
    with pytest.raises(FaceageError, match="needs genuine scores"):
        curve_of([], [])
