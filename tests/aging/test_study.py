"""Rates, groups, identification and diagnostics, against direct calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, pearsonr
from sklearn.metrics import roc_curve

from faceage.aging.fits import own_trends
from faceage.aging.groups import members
from faceage.aging.inputs import Analysis, Inputs, Provenance
from faceage.aging.rates import disparities
from faceage.aging.study import compute, study
from faceage.datasets.protocols import in_order
from faceage.errors import FaceageError
from faceage.matchers.contract import Card
from faceage.matchers.embeddings import Embeddings
from faceage.scores.genuine import genuine_table
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import scorer
from faceage.scores.search import Search
from faceage.stats.bootstrap import Resamples
from faceage.stats.rates import lapse_bins, operating_point, subject_rate
from tests.simulated import embeddings, genuine_scores

QUICK = Analysis(bootstrap=0)


@pytest.fixture(scope="module")
def scored():
    manifest, vectors = embeddings(genuine_scores(160), dimensions=32)
    images = in_order(manifest.assign(date=pd.NaT))
    vectors = vectors[images.index]
    scores = scorer(Embeddings("vectors.npy"), vectors)
    genuine = genuine_table(images, scores)
    search = Search(images["subject"], scores, genuine["score"].to_numpy())
    pairs = AllPairs(images["subject"], scores, search)
    impostors = summarize(pairs, 1e-3, members(genuine, QUICK))
    genuine = genuine.join(search.finish())
    inputs = Inputs(genuine, impostors, settings=Analysis(bootstrap=200))
    found = compute(inputs, Provenance(matcher=Card("embeddings")))
    return found, images.reset_index(drop=True), scores.block(slice(None), slice(None))


def test_independent_trials_get_wilsons_interval():
    events = pd.Series(np.arange(200) < 13)
    expected = binomtest(13, 200).proportion_ci(method="wilson")
    assert subject_rate(events, pd.Series(range(200))) == pytest.approx((0.065, *expected))


@pytest.mark.parametrize("event", [True, False])
def test_a_single_event_gets_the_exact_end(event):
    rate = subject_rate(pd.Series((np.arange(200) == 0) == event), pd.Series(range(200)))
    exact = binomtest(1, 200).proportion_ci(method="exact").low
    assert (rate.low if event else 1 - rate.high) == pytest.approx(exact, rel=1e-3)


def test_repeating_a_subjects_trials_adds_no_certainty():
    events, subjects = pd.Series(np.arange(50) < 5), pd.Series(range(50))
    assert subject_rate(events.repeat(20), subjects.repeat(20)) == pytest.approx(
        subject_rate(events, subjects)
    )


def test_no_errors_are_bounded_by_the_number_of_subjects():
    rate = subject_rate(pd.Series(np.zeros(600, bool)), pd.Series(np.arange(600) % 30))
    assert rate == pytest.approx((0, *binomtest(0, 30).proportion_ci(method="wilson")))


@pytest.mark.parametrize(
    "lapses", [np.arange(300) % 31, np.zeros(30), np.linspace(0, 0.3, 200), [1, 2, 50]]
)
def test_bins_hold_every_row_once(lapses):
    table = pd.DataFrame({"subject": np.arange(len(lapses)) % 40, "lapse_years": lapses})
    bins = lapse_bins(table)
    assert sorted(row for _, rows in bins for row in rows.index) == list(table.index)
    assert len(bins) == 1 or min(span["subjects"] for span, _ in bins) >= 10


def test_observed_and_modeled_fnmr_agree_when_the_model_is_true(scored):
    found, *_ = scored
    point = found.inputs.points[0]
    for row in found.fnmr_by_lapse.query("fmr == @point.fmr").itertuples():
        scores = found.genuine.query("@row.lapse_from <= lapse_years < @row.lapse_to")["score"]
        assert row.fnmr == (scores < point.threshold).mean()
        assert abs(row.fnmr - row.model_fnmr) < row.fnmr_high - row.fnmr_low
    assert not any("disagrees" in note.text or "badly" in note.text for note in found.cautions)


def test_group_rates_are_counted_at_the_shared_threshold(scored):
    found, images, matrix = scored
    threshold = found.inputs.points[0].threshold
    enrolled = images.groupby("subject")["age"].transform("min")
    bands = np.select([enrolled < 30, enrolled < 50], ["18-29", "30-49"], "50+")
    images, rows = images.assign(enroll_age=bands), found.groups.query("fmr == 1e-3")
    assert len(rows) == 2 + 3 + 3
    for row in rows.itertuples():
        inside = (images[row.attribute] == row.group).to_numpy()
        subject = pd.factorize(images["subject"])[0][inside]
        within = matrix[inside][:, inside][subject[:, None] < subject]
        assert row.group_fmr == pytest.approx((within >= threshold).mean(), abs=1.5 / len(within))
        assert row.group_fmr_low < row.group_fmr < row.group_fmr_high
        own = found.genuine["subject"].isin(images["subject"][inside])
        assert row.fnmr == row.rejected == (found.genuine["score"][own] < threshold).mean()


def test_replicate_thresholds_follow_true_resamples():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(150), 5)
    vectors = rng.normal(size=(750, 24))
    vectors[:, 0] += rng.exponential(2, 150)[subject]  # some subjects look like many others
    scores = scorer(Embeddings("vectors.npy"), vectors)
    impostors = summarize(AllPairs(pd.Series(subject), scores), 1e-2)
    resamples = Resamples.draw(impostors.subjects, 60, 0)
    first, second = np.nonzero(subject[:, None] < subject)
    values = scores.block(slice(None), slice(None))[first, second]
    exact = [
        np.quantile(
            values, 0.99, weights=w[subject[first]] * w[subject[second]], method="inverted_cdf"
        )
        for w in resamples.weights.astype(float)
    ]
    replicates = operating_point(1e-2, impostors, resamples).replicates
    assert np.corrcoef(exact, replicates)[0, 1] > 0.95
    assert 0.8 < replicates.std() / np.std(exact) < 1.2


def test_nists_summaries_by_hand():
    groups = pd.DataFrame({"attribute": "race", "among": None, "fmr": 0.001, "subjects": [9, 9, 9]})
    groups = groups.assign(group_fmr=[0, 0, 0.3], fnmr=[0.01, 0.02, 0.04])
    fmr, fnmr = disparities(groups).itertuples()
    assert (fnmr.max_over_geomean, fnmr.gini) == pytest.approx((2, 3 / 7))
    assert np.isnan(fmr.max_over_geomean)
    assert fmr.gini == pytest.approx(1)


def test_the_eer_matches_scikit_learn(scored):
    found, images, matrix = scored
    subject = pd.factorize(images["subject"])[0]
    impostor, genuine = matrix[subject[:, None] < subject], found.genuine["score"]
    fmr, tar, _ = roc_curve(
        np.r_[np.ones(len(genuine)), np.zeros(len(impostor))],
        np.r_[genuine, impostor],
        drop_intermediate=False,
    )
    at = np.abs(fmr + tar - 1).argmin()
    assert found.eer == pytest.approx((fmr[at] + 1 - tar[at]) / 2)


def test_identification_matches_a_sorted_gallery(scored):
    found, images, matrix = scored
    enrolled = ~images["subject"].duplicated().to_numpy()
    scores, mate = matrix[enrolled][:, ~enrolled], pd.factorize(images["subject"])[0][~enrolled]
    ranks = 1 + (np.argsort(-scores, axis=0) == mate).argmax(axis=0)
    assert found.identification.cmc["rate"][:5].tolist() == [
        (ranks <= k).mean() for k in range(1, 6)
    ]
    own = np.arange(len(scores))[:, None] == mate
    threshold = np.sort(np.where(own, -1, scores).max(axis=0))[-(len(mate) // 100)]
    assert found.identification.threshold == pytest.approx(threshold)
    assert found.identification.fnir.value == pytest.approx(
        ((ranks > 1) | (scores.T[own.T] < threshold)).mean()
    )


def test_the_correlation_with_quality_matches_scipy(scored):
    found, *_ = scored
    row = found.quality_correlations.set_index("image").loc["probe"]
    assert row["correlation"] == pytest.approx(
        pearsonr(found.genuine["probe_quality"], found.genuine["score"])[0]
    )
    assert row["correlation_low"] < row["correlation"] < row["correlation_high"]


def test_factors_have_any_number_of_levels_and_an_alphabetical_reference(scored):
    fixed = scored[0].models["C_GR"].record()["fixed"]
    assert [term for term in fixed if "lapse" not in term] == [
        "intercept",
        "gender[male]",
        "race[B]",
        "race[c]",
    ]


@pytest.mark.parametrize(
    ("change", "model", "reason"),
    [
        (lambda t: t.drop(columns=["gender", "race"]), "C_GR", "the data has no gender or race"),
        (lambda t: t.drop(columns="enroll_age"), "A_T", "the data has no enroll_age"),
        (lambda t: t.assign(gender="male", race="a"), "C_GR", "gender has only one value"),
        (
            lambda t: t.assign(race=t["race"].mask(t["subject"] < "s00002", "rare")),
            "C_GR",
            "race has groups of fewer than 5 subjects",
        ),
        (lambda t: t.assign(race=t["gender"]), "C_GR", "follows from the others"),
        (lambda t: t.assign(enroll_quality=np.nan), "Q_T", "the data has no enroll_quality"),
    ],
)
def test_a_model_that_the_data_cannot_support_is_skipped(change, model, reason):
    found = study(change(genuine_scores(30)), analysis=QUICK)
    assert reason in found.skipped_models[model]
    assert "B_T" in found.models


@pytest.mark.parametrize("race", [np.nan, "a"])
def test_gender_is_modeled_where_race_is_absent_or_does_not_vary(race):
    table = genuine_scores(60)
    table["score"] -= 0.01 * table["lapse_years"] * (table["gender"] == "male")
    model = study(table.assign(race=race), analysis=QUICK).models["C_GR"]
    effect = model.parameters.set_index("term")["estimate"]["lapse:gender[male]"]
    assert model.formula == "lapse * gender"
    assert effect * table["score"].std() == pytest.approx(-0.01, abs=0.003)


def test_a_formula_may_name_any_column():
    table = genuine_scores(60)
    table["probe_glasses"] = np.where(np.arange(len(table)) % 4, "no", "yes")
    table["score"] -= 0.05 * (table["probe_glasses"] == "yes")
    analysis = Analysis(bootstrap=0, models={"mine": "lapse + glasses"})
    model = study(table, analysis=analysis).models["mine"]
    assert model.record()["fixed"]["glasses[yes]"] * model.fit().sd == pytest.approx(
        -0.05, abs=0.01
    )


@pytest.mark.parametrize(
    "formula", ["lapse +", "score ~ lapse", "lapse + (1 | subject)", "I(lapse**)"]
)
def test_a_bad_formula_is_refused_before_any_work(formula):
    with pytest.raises(FaceageError, match="cannot be read"):
        Analysis(models={"mine": formula})


@pytest.mark.parametrize(
    ("change", "caution"),
    [
        (
            lambda t: t.assign(score=t["score"] + 0.25 * np.exp(-t["lapse_years"])),
            "straight line fits badly",
        ),
        (
            lambda t: t.assign(score=t["score"] - 0.3 * (t.index % 25 == 0)),
            "normal tails fit badly",
        ),
        (lambda t: t.assign(enroll_age=t["enroll_age"] - 10), "Children are among"),
        (lambda t: t[t["lapse_years"] < 6], "extrapolated"),
        (
            lambda t: t.assign(
                score=t["score"] - 0.35 * (t.index % 5 == 0) * (t["lapse_years"] < 2)
            ),
            "period is too long",
        ),
    ],
)
@pytest.mark.slow
def test_each_caution_appears_only_when_earned(change, caution):
    table = genuine_scores(400)
    changed, plain = (
        study(scores, thresholds={1e-3: 0.43}, analysis=QUICK) for scores in (change(table), table)
    )
    assert any(caution in note.text for note in changed.cautions)
    assert [note.code for note in plain.cautions] == ["fixed_threshold"]


def test_a_subject_far_below_the_others_is_outside_the_band():
    table = genuine_scores(100)
    table.loc[table["subject"] == "s00042", "score"] -= 0.25
    subjects, _ = own_trends(study(table, analysis=QUICK).models["B_T"].fit())
    sides = subjects.set_index("subject")["side"]
    assert sides["s00042"] == "below"
    assert (sides == "inside").mean() > 0.9


@pytest.mark.slow
def test_numbers_taken_for_labels_give_what_labels_do():
    table = genuine_scores(60)
    table["site"] = table["race"].map({"a": 1.0, "B": 2.0, "c": 5.0})
    formulas = {
        "coded": "lapse + C(site)",
        "named": "lapse + race",
        "spline": "bs(lapse, df=4)",
        "empty": "0",
    }
    found = study(table, thresholds={1e-3: 0.45}, analysis=Analysis(bootstrap=0, models=formulas))
    coded, named = (found.models[name].tolerated[0].years.value for name in ("coded", "named"))
    assert coded == pytest.approx(named)
    assert set(found.skipped_models) == {"spline", "empty"}


def test_a_subset_of_searches_keeps_its_gallery_size(scored):
    assert study(scored[0].genuine.head(100), analysis=QUICK).identification.gallery == 160
