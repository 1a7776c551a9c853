"""The age adapter and the thresholds by age: right where age matters, and no gain where not."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faceage
from faceage.compensation.fitted import Folds
from faceage.matchers import age_adapter
from faceage.matchers.age_adapter import KNOTS, AgeAdapter, Sums
from scripts.remedies_by_chance import ageless, shares, tried


def with_childhood(subjects, seed):
    """All children lean one way, the younger the more, which makes them alike."""
    rows, vectors = ageless(subjects, seed)
    vectors[:, 0] += np.interp(rows["age"], [0, 12, 20], [9, 6, 0])
    return rows, vectors


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@given(st.integers(0, 999))
def test_the_adapter_from_sums_is_the_direct_fit(seed):
    rows, vectors = with_childhood(15, seed)
    ages, who, vectors = rows["age"].to_numpy(), rows["subject"].to_numpy(), unit(vectors)
    hats = np.array([[np.interp(age, KNOTS, hat) for hat in np.eye(8)] for age in ages])
    prior = np.sqrt(age_adapter.STIFFNESS) * np.diff(np.eye(8), axis=0)
    means = np.linalg.lstsq(np.vstack([hats, prior]), np.vstack([vectors, np.zeros((7, 32))]))[0]
    left = pd.DataFrame(vectors - hats @ means)
    within = (left - left.groupby(who).transform("mean")).cov().to_numpy()
    metric = np.linalg.inv(within / within.diagonal().mean() + age_adapter.SHRINKAGE * np.eye(32))
    products = left.to_numpy() @ metric @ left.to_numpy().T

    halves = [Sums.of(vectors[own], ages[own], who[own]) for own in (who < 6, who >= 6)]
    adapted = AgeAdapter.fit(halves[0] + halves[1])(vectors, ages)
    lengths = np.sqrt(products.diagonal())
    np.testing.assert_allclose(
        adapted @ adapted.T, products / np.outer(lengths, lengths), atol=1e-4
    )


def test_an_image_of_unknown_age_is_still_adapted():
    rows, vectors = with_childhood(20, 0)
    ages = rows["age"].mask(rows.index % 5 == 0).to_numpy()
    adapter = AgeAdapter.fit(Sums.of(vectors, ages, rows["subject"].to_numpy()))
    np.testing.assert_allclose(adapter.overall, unit(vectors)[~np.isnan(ages)].mean(0), atol=1e-6)
    assert np.isfinite(adapter(vectors, ages)).all()


@pytest.mark.parametrize("people", [12, 600])
def test_no_model_has_seen_either_subject_and_all_learn_from_as_many(people):
    folds = Folds(np.arange(people), seed=0)
    for first, second in product(range(folds.count), repeat=2):
        seen = folds.others(folds.left_out(first, second))
        assert len(seen) == folds.count - 2 and not {first, second} & set(seen)


def test_the_adapters_figures_are_those_of_a_loop_over_pairs_of_subjects():
    rows, vectors = with_childhood(20, 1)
    rows["subject"] += 10  # so that they are in the same order as text
    found = tried(rows, vectors, fmr=0.05).loc["age_adapter"]
    rows = rows.sort_values(["subject", "age"])
    vectors, ages, who = (
        vectors[rows.index],
        rows["age"].to_numpy(),
        rows["subject"].to_numpy() - 10,
    )
    folds, genuine, others = Folds(who, seed=0), [], []
    for first, second in product(range(20), repeat=2):
        own, theirs = np.flatnonzero(who == first), np.flatnonzero(who == second)
        seen = ~np.isin(folds.of, folds.left_out(folds.of[own[0]], folds.of[theirs[0]]))
        adapted = AgeAdapter.fit(Sums.of(vectors[seen], ages[seen], who[seen]))(vectors, ages)
        scores = list(adapted[theirs] @ adapted[own[0]])
        genuine += scores[1:] if first == second else []
        others += [] if first == second else scores * (len(own) - 1)
    threshold = found["threshold"] - 1e-5
    assert found["achieved_fmr"] == pytest.approx(np.mean(np.array(others) >= threshold))
    assert found["rejected"] == pytest.approx(np.mean(np.array(genuine) < threshold))


@pytest.fixture(scope="module")
def childhood():
    return tried(*with_childhood(600, 0))


def test_thresholds_by_age_even_out_the_false_matches(childhood):
    before, after = (childhood.loc[name] for name in ("none", "age_thresholds"))
    assert before["fmr_of_children"] > 4 * before["fmr_of_adults"]
    assert after[["fmr_of_children", "fmr_of_adults", "achieved_fmr"]].tolist() == pytest.approx(
        [0.01] * 3, rel=0.15
    )
    assert after["achieved_fmr"] <= 0.01


def test_the_adapter_helps_where_age_is_in_the_vectors(childhood):
    assert childhood["difference_high"]["age_adapter"] < 0


def test_the_listed_thresholds_give_each_pair_of_bands_the_target(tmp_path, undrawn):
    rows, vectors = with_childhood(500, 2)
    analysis = faceage.Analysis(fmr=[0.02], age_bands=[0, 18], horizons=[])
    data, matcher = faceage.Frame(rows), faceage.Embeddings(vectors)
    run = faceage.remedies(
        data, matcher, protocol=faceage.ALL, analysis=analysis, out=tmp_path / "run"
    )
    scores, band = unit(vectors) @ unit(vectors).T, np.where(rows["age"] < 18, "0-17", "18+")
    strangers = rows["subject"].to_numpy()[:, None] != rows["subject"].to_numpy()
    listed = run.result.age_thresholds
    assert len(listed) == 3  # no probe is younger than its reference
    for row in listed.itertuples():
        cell = strangers & np.outer(band == row.reference_age, band == row.probe_age)
        assert (scores[cell] >= row.threshold).mean() == pytest.approx(0.02, rel=0.15)


def test_the_scale_of_the_scores_changes_no_decision(monkeypatch):
    rows, vectors = with_childhood(60, 3)
    plain = tried(rows, vectors)
    monkeypatch.setattr(faceage.Embeddings, "score", lambda _, products: np.exp(4 * products))
    stretched = tried(rows, vectors)
    assert np.isnan(stretched["fmr_at_old_threshold"]["age_adapter"])  # whose scores are cosines
    kept = ["rejected", "low", "high", "difference_low", "difference_high", "achieved_fmr"]
    pd.testing.assert_frame_equal(plain[kept], stretched[kept])


@pytest.mark.slow
def test_embeddings_with_no_age_seldom_show_a_gain():
    found = shares(subjects=60, studies=40)
    assert max(found["age_adapter gains"], found["age_thresholds gains"]) <= 0.05
    assert found["refresh holds zero"] >= 0.9
