"""Ten-fold accuracy and TAR, against hand-worked cases and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceage.benchmarking.result import Benchmark, best_threshold, cross_validate, operating_points
from faceage.errors import FaceageError
from faceage.matchers.contract import Card
from faceage.results import Run


def pairs_of(scores, same, folds):
    first = np.arange(len(scores))
    second = np.where(same, first, first + len(scores))
    columns = {"score": np.float32(scores), "same": np.array(same, bool), "fold": folds}
    columns |= {"path_a": "first.jpg", "path_b": "second.jpg"}
    return pd.DataFrame(columns | {"subject_a": first, "subject_b": second})


def tenfold(pairs, fmr):
    folds, correct = cross_validate(pairs)
    return Benchmark(
        pairs=pairs.assign(trained_on=False, correct=correct),
        folds=folds,
        operating_points=operating_points(pairs, fmr),
        images=pd.DataFrame({"status": ["ok"]}),
        matcher=Card("By hand"),
        input_form="",
        unnamed_subjects=False,
    )


def test_a_fold_is_judged_at_the_threshold_of_the_others():
    result = tenfold(pairs_of([9, 7, 5, 1], [1, 0, 1, 0], [0, 0, 1, 1]), [0.5])
    assert result.folds["threshold"].tolist() == [3, 8]
    assert result.pairs["correct"].tolist() == [True, False, False, True]
    assert result.operating_points.loc[0, ["threshold", "tar"]].tolist() == [7, 0.5]


def test_a_failed_pair_is_an_error_whatever_its_label_and_never_lowers_the_fmr():
    result = tenfold(pairs_of([9, 1, np.nan, np.nan, 8, 2], [1, 0] * 3, [0] * 4 + [1] * 2), [0.5])
    assert result.folds["accuracy"].tolist() == [0.5, 1]
    assert result.accuracy._asdict() == pytest.approx(
        {"mean": 0.75, "sd": 0.125**0.5, "standard_error": 0.25, "of_scored_pairs": 1}
    )
    point = result.operating_points.loc[0]
    assert (point["achieved_fmr"], point["tar"]) == pytest.approx((0.5, 2 / 3))
    assert result.tar(0.5) == (point["tar"], point["tar_low"], point["tar_high"])
    assert result.roc.to_numpy().tolist() == [[2, 0.5, 2 / 3], [1, 1, 2 / 3]]
    assert [caution.code for caution in result.cautions] == ["failed_pairs"]
    with pytest.raises(FaceageError, match=r"The run had fmr=\[0.5\]"):
        result.tar(0.1)


def test_an_infinite_threshold_survives_saving(tmp_path, undrawn):
    result = tenfold(pairs_of([1, 9, 5, 1], [1, 0, 1, 0], [0, 0, 1, 1]), [0.5])
    reopened = Run(result.save(tmp_path / "run")).result
    assert reopened.folds["threshold"].tolist() == [3, -np.inf]
    assert str(reopened) == str(result)


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1))
def test_no_threshold_makes_fewer_errors(rows):
    scores, same = map(np.array, zip(*rows, strict=True))
    errors = ((scores >= best_threshold(scores, same)) != same).sum()
    assert errors == min(((scores >= cut) != same).sum() for cut in range(8))


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([0.02, 0.1, 0.3]))
def test_tar_is_that_of_brute_force_in_any_row_order(seed, fmr):
    same = np.arange(400) % 2 == 0
    scores = np.float32(np.random.default_rng(seed).normal(2 * same).round(1))
    pairs = pairs_of(scores, same, np.arange(400) // 40)
    result, shuffled = tenfold(pairs, [fmr]), tenfold(pairs.sample(frac=1, random_state=0), [fmr])
    threshold = min(t for t in scores[~same] if (scores[~same] >= t).mean() <= fmr)
    point = result.operating_points.loc[0]
    assert point["threshold"] == threshold
    assert point["tar"] == pytest.approx((scores[same] >= threshold).mean())
    assert point["tar_low"] < point["tar"] < point["tar_high"]
    assert point["rough"] == ((scores[~same] >= threshold).sum() < 30)
    pd.testing.assert_frame_equal(result.operating_points, shuffled.operating_points)
    assert result.accuracy == pytest.approx(shuffled.accuracy)


def test_what_the_pairs_cannot_support_is_not_given():
    pairs = pairs_of([9, 7, 5, 1], [1, 0, 1, 0], [0, 0, 1, 1])
    assert tenfold(pairs, [0.1]).operating_points[["threshold", "tar"]].isna().all(axis=None)
    with pytest.raises(FaceageError, match="Outside fold 0"):
        tenfold(pairs.assign(fold=[0, 1, 0, 1]), [0.5])
