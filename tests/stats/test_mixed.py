"""The solver against lme4, and against the likelihood written out with dense matrices."""

import json
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from faceage.aging.fits import RANDOM_WITH_QUALITY, Fit, own_trends
from faceage.aging.inputs import FORMULAS, Analysis, Inputs
from faceage.aging.models import Model
from faceage.aging.study import study
from faceage.errors import FaceageError
from faceage.stats.bootstrap import Resamples
from faceage.stats.design import variables
from faceage.stats.mixed import MixedModel
from tests.simulated import genuine_scores
from tests.stats.lme4_cases import RESAMPLES, cases, resampled_table

LME4 = json.loads((Path(__file__).parent / "lme4.json").read_text())
CASES = cases()


def fit(table, fixed="lapse", random="lapse"):
    none = Resamples.draw(pd.Index(table["subject"]), 0, 0)
    return Fit.of(variables(table), fixed, none, random=random)


def model_of(table, fixed, random):
    """As a study reports it. Only Q_T can have other random effects than the lapse."""
    with_quality = random == RANDOM_WITH_QUALITY
    analysis = Analysis(
        bootstrap=0, min_group=1, models={"case": fixed}, quality_random_effects=with_quality
    )
    name = "Q_T" if fixed == FORMULAS["Q_T"] else "case"
    return Model.of(Inputs(table, settings=analysis), name)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("resample")])
def test_fits_match_lme4(name):
    model, expected = model_of(*CASES[name]), LME4[name]
    found = model.fit().estimates
    gain = expected["deviance"] - model.deviance
    assert gain > -1e-6
    assert model.aic + gain == pytest.approx(expected["aic"], abs=1e-6)
    assert model.bic + gain == pytest.approx(expected["bic"], abs=1e-6)
    if gain < 1e-6:  # otherwise lme4 stopped short of the peak
        np.testing.assert_allclose(found.fixed[0], expected["fixed"], rtol=1e-4, atol=1e-6)
        np.testing.assert_allclose(found.residual[0], expected["residual"], rtol=1e-4)
        np.testing.assert_allclose(found.covariance[0], expected["covariance"], 1e-4, 2e-6)


@pytest.mark.slow
def test_the_cases_reach_the_boundary_and_mostly_share_lme4s_peak():
    fits = {name: fit(*case).estimates for name, case in CASES.items()}
    assert sum(f.singular[0] for f in fits.values()) >= 8
    assert not fits["ordinary_300"].singular[0]
    assert sum(LME4[name]["deviance"] - f.deviance[0] > 1e-6 for name, f in fits.items()) <= 5


def test_replicates_match_lme4_refits_of_relabeled_resamples():
    table, resamples = resampled_table()
    draws = Fit.of(variables(table), "lapse", resamples).replicates
    for number in range(RESAMPLES):
        expected = LME4[f"resample_{number}"]
        scale = CASES[f"resample_{number}"][0]["score"].var() / table["score"].var()
        covariance = scale * np.array(expected["covariance"])
        np.testing.assert_allclose(draws.covariance[number], covariance, rtol=2e-4, atol=1e-7)
        assert draws.residual[number] == pytest.approx(scale * expected["residual"], rel=1e-4)
        assert draws.fixed[number, 1] == pytest.approx(scale**0.5 * expected["fixed"][1], rel=1e-4)


def test_a_subjects_own_trend_matches_lme4():
    own = own_trends(fit(*CASES["unbalanced_B_T"]))[0].iloc[0]
    assert [own["intercept"], own["slope"]] == pytest.approx(
        LME4["unbalanced_B_T"]["first_subject"], rel=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", ["agedb_genuine", "sleepstudy", 40, 500, 18_007, "single scores"]
)
def test_every_model_matches_lme4_run_now(source, oracles, real_data, tmp_path):
    simulate = runpy.run_path(oracles / "simulate_scores.py")["simulate"]
    if source == "single scores":
        table = simulate(300, 1)
        table = table[(table["subject"] % 3 > 0) | ~table["subject"].duplicated()]
    elif isinstance(source, int):
        table = simulate(source)
    else:
        table = pd.read_csv(real_data / "scores" / f"{source}.csv")
    table.to_csv(tmp_path / "scores.csv", index=False)
    command = ["Rscript", oracles / "lme4_reference.R", tmp_path / "scores.csv"]
    models = study(table, analysis=Analysis(bootstrap=0)).models
    ours = {name: model.record() for name, model in models.items()}
    for name, expected in json.loads(subprocess.check_output(command)).items():
        assert -1e-3 < ours[name]["deviance"] - expected["deviance"] < 1e-4
        assert list(ours[name]["fixed"].values()) == pytest.approx(
            list(expected["fixed"].values()), rel=1e-4, abs=1e-7
        )
        assert ours[name]["variance"] == pytest.approx(expected["variance"], rel=1e-4)
        assert ours[name]["singular"] == expected["singular"]


def small_problem(seed, q):
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(8), [q + 5, *rng.integers(1, 8, 7)])
    x = np.column_stack([np.ones(len(subject)), rng.normal(size=(len(subject), 3))])
    effects = rng.normal(size=(8, q)) @ (rng.normal(size=(q, q)) * rng.choice([0, 1, 4], (q, 1)))
    y = x.sum(axis=1) + np.vecdot(x[:, :q], effects[subject]) + rng.normal(size=len(subject))
    return y, x, x[:, :q], subject


def dense_deviance(y, x, z, subject, fixed, covariance, residual):
    v = (z @ covariance @ z.T) * (subject[:, None] == subject) + residual * np.eye(len(y))
    return -2 * multivariate_normal.logpdf(y, x @ fixed, v)


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(1, 3))
@pytest.mark.slow
def test_the_fit_is_a_peak_of_the_dense_likelihood(seed, q):
    problem = small_problem(seed, q)
    found = MixedModel(*problem).fit()
    fixed, covariance, residual = found.fixed[0], found.covariance[0], found.residual[0]
    assert found.deviance[0] == pytest.approx(dense_deviance(*problem, fixed, covariance, residual))

    def deviance(point):
        root = point[5:].reshape(q, q)
        return dense_deviance(*problem, point[:4], root @ root.T, np.exp(point[4]))

    root = np.linalg.cholesky(covariance + 0.05 * np.eye(q))
    nearby = minimize(deviance, [*fixed, np.log(residual), *root.ravel()], options={"maxiter": 25})
    assert found.deviance[0] <= nearby.fun + 1e-6


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.lists(st.integers(0, 3), min_size=7, max_size=7))
@pytest.mark.slow
def test_a_weight_counts_a_subject_that_many_times(seed, others):
    y, x, z, subject = small_problem(seed, 2)
    weights = np.array([2, *others])
    people = [np.flatnonzero(subject == old) for old in np.repeat(np.arange(8), weights)]
    rows, labels = np.concatenate(people), np.repeat(np.arange(len(people)), list(map(len, people)))
    weighted = MixedModel(y, x, z, subject).refit(weights[None])
    assert weighted.deviance == pytest.approx(
        MixedModel(y[rows], x[rows], z[rows], labels).fit().deviance
    )


def test_replicates_of_a_large_study_are_fully_converged():
    table = genuine_scores(400, seed=3)
    resamples = Resamples.draw(pd.Index(table["subject"]), 3, 0)
    model = Fit.of(variables(table), "lapse", resamples)
    drawn = enumerate(np.repeat(resamples.subjects, resamples.weights[2]))
    groups = dict(list(table.groupby("subject")))
    alone = fit(pd.concat([groups[old].assign(subject=new) for new, old in drawn]))
    expected = alone.estimates.covariance[0] * (alone.sd / model.sd) ** 2
    np.testing.assert_allclose(model.replicates.covariance[2], expected, rtol=1e-5)


def test_units_do_not_change_the_fit():
    table = genuine_scores(40)
    in_seconds = fit(
        table.assign(lapse_years=table["lapse_years"] * 3e7, score=table["score"] * 1e-6 + 5)
    )
    assert in_seconds.estimates.deviance == pytest.approx(fit(table).estimates.deviance, abs=1e-5)


def test_a_replicate_that_lacks_a_group_fails_alone():
    y, x, z, subject = small_problem(0, 2)
    x[:, 3] = subject == 1
    fits = MixedModel(y, x, z, subject).refit(np.array([[1] * 8, [2, 0, 1, 1, 1, 1, 1, 1]]))
    assert fits.converged.tolist() == [True, False]
    assert np.isnan(fits.fixed[1]).all()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda t: t.groupby("subject").head(2), "no subject has more than 2"),
        (lambda t: t.assign(lapse_years=5.0), "lapse has only one value"),
        (lambda t: t.assign(score=0.5), "all genuine scores are equal"),
        (lambda t: t.assign(subject="one"), "at least two subjects"),
        (lambda t: t.assign(score=1 - t["lapse_years"] / 50), "exact lines"),
        (lambda t: t.assign(score=t["enroll_age"] * (1 - t["lapse_years"] / 50)), "exact lines"),
    ],
)
def test_a_table_with_no_answer_is_refused_with_the_cause(change, reason):
    with pytest.raises(FaceageError, match=reason):
        fit(change(genuine_scores(20)))
