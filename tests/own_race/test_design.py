"""The pool, the draws and the ranks of the own-race-bias experiment."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from faceage.errors import FaceageError
from faceage.matchers.orb import Routing
from faceage.matchers.pca import Subspace
from faceage.own_race.design import OrbDesign, make_draws, select, shuffled, sizes
from faceage.own_race.searches import CONDITIONS, crossed_rankings, quick_fit, rivals_ahead
from scripts.orb_planted import cohort

SMALL = OrbDesign(test_subjects=5, training_subjects=9, components=4, router=Routing(5, 3), draws=3)
IMAGES = cohort(0, subjects=60, groups="ABC")[0]


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_draws_keep_roles_apart_whatever_the_row_order(seed):
    images = IMAGES.sample(frac=0.6, random_state=seed)
    pool = select(images, SMALL).images
    reversed_draws = make_draws(select(images[::-1], SMALL).images, SMALL, seed, 3)
    for draw, again in zip(make_draws(pool, SMALL, seed, 3), reversed_draws, strict=True):
        assert all(np.array_equal(value, vars(again)[name]) for name, value in vars(draw).items())
        training, enrolled, probes = (
            pool.loc[rows.ravel()] for rows in (draw.training, draw.enrolled, draw.probes)
        )
        assert pd.concat([training, enrolled])["subject"].is_unique
        assert list(enrolled["subject"]) == list(probes["subject"])
        assert (enrolled["lapse_years"] == 0).all()
        assert (probes["lapse_years"] > 0).all()
        assert "".join(training["group"]) == "A" * 9 + "B" * 9 + "C" * 9
        assert "".join(pool.loc[draw.blended, "group"]) == "ABC" * 3


def test_the_papers_selection_keeps_males_enrolled_at_20_to_35():
    first = IMAGES.groupby("subject")["age"].transform("min")
    male = IMAGES.index // 3 % 4 > 0
    images = IMAGES.assign(age=IMAGES["age"] - 0.5, gender=np.where(male, "M", "F"))
    pool = select(images, replace(SMALL, gender="male", enroll_age=[20, 35]))
    assert set(pool.images.index) == set(IMAGES.index[male & first.between(21, 36)])


def test_shuffling_moves_labels_and_keeps_the_sizes():
    pool = select(IMAGES.sample(frac=0.6, random_state=0), SMALL).images
    dealt, kept = shuffled(pool, 0), ["subjects", "testable"]
    assert (dealt["group"] == pool["group"]).mean() < 0.5
    assert (dealt.groupby("subject")["group"].nunique() == 1).all()
    assert sizes(dealt)[kept].equals(sizes(pool)[kept])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "needs 90 subjects: 30 with two.*\n  A has 60, 60 of them"),
        ({"groups": ["A"]}, "at least 2 groups"),
        ({"gender": "male"}, "needs a gender column"),
        ({"enroll_age": [35, 20]}, "youngest and the oldest"),
        ({"components": 60}, "below orb.training_subjects"),
        ({"rank": 30}, "below orb.test_subjects"),
        ({"draws": 0}, "orb.draws is 0"),
    ],
)
def test_a_design_that_cannot_work_is_refused(changes, message):
    with pytest.raises(FaceageError, match=message):
        select(IMAGES, OrbDesign(**changes))


def rankings(distances, truth, predicted):
    return crossed_rankings(rivals_ahead(distances)[None], truth, predicted[None])


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(2, 4))
def test_ranks_agree_with_one_search_at_a_time(seed, groups):
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(groups), 3)
    distances = rng.integers(6, size=(groups + 2, len(truth), len(truth)))  # with many ties
    predicted = rng.integers(groups, size=len(truth))
    for (space, gallery, routing), ranking in rankings(distances, truth, predicted).items():
        for probe, route in enumerate(truth if routing == "true" else predicted):
            searched = [n for n, g in enumerate(truth) if gallery == "pooled" or g == route]
            others = set(range(groups)) - {route}
            spaces = {"own": [route], "other": others, "blended": [-2], "random": [-1]}[space]
            expected = [
                stats.rankdata(distances[s, probe, searched], "max")[searched.index(probe)]
                if probe in searched
                else np.inf
                for s in spaces
            ]
            assert sorted(ranking.ranks[0, probe]) == sorted(expected)


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from(CONDITIONS))
def test_a_rivals_effect_is_what_changes_without_their_image(seed, groups, condition):
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(groups), 3)
    distances = rng.random((groups + 2, len(truth), len(truth)))
    predicted = rng.integers(groups, size=len(truth))
    chosen = rng.random((1, len(truth))) < 0.7

    def outcomes(distances):
        ranking = rankings(distances, truth, predicted)[condition]
        return ranking.hits(1, chosen), ranking.mean_ranks(chosen)

    for rival in range(len(truth)):
        removed = distances.copy()
        removed[:, np.arange(len(truth)) != rival, rival] = np.inf
        for whole, without in zip(outcomes(distances), outcomes(removed), strict=True):
            change = whole.values[whole.counted] - without.values[whole.counted]
            assert whole.rival_effects[0, rival] == pytest.approx(change.sum())


def test_the_quick_fit_gives_the_same_space():
    pixels = cohort(0, subjects=10)[1]
    quick, exact = quick_fit(pixels, 8), Subspace.fit(pixels, 8)
    assert quick.variances == pytest.approx(exact.variances, rel=1e-4)
    assert abs(quick.project(pixels)) == pytest.approx(abs(exact.project(pixels)), abs=1e-3)
