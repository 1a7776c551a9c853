"""The re-enrollment period through the public API: what it depends on, and whom it is for."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import faceage
from tests import simulated, worlds

pytestmark = pytest.mark.usefixtures("undrawn_in_module")
QUICK = faceage.Analysis(fmr=[0.001], bootstrap=0)
WORLD = worlds.WORLDS["estimated_threshold"]
SCALES = [np.exp, np.arctan, lambda s: s**3, lambda s: 100 * stats.norm.cdf(s / 4), np.cbrt]


def at(scores, threshold=0.5, **settings):
    analysis = faceage.Analysis(fmr=[0.001], bootstrap=0, **settings)
    return faceage.study(scores, thresholds=threshold, analysis=analysis)


def assert_same_answer(one, other):
    for name in ("periods", "horizons", "curves", "rejections_by_lapse"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)
    assert one.headline == other.headline


@pytest.fixture(scope="module")
def family():
    """300 adults, and 200 children whose scores fall three times as fast."""
    table = simulated.genuine_scores(500)[
        ["subject", "lapse_years", "score", "gender", "enroll_age"]
    ]
    young = table["subject"] >= "s00300"
    table.loc[young, "enroll_age"] = (table["enroll_age"] - 20) * 18 / 40
    table.loc[young, "score"] -= 0.03 * table["lapse_years"]
    return table


@pytest.mark.parametrize("seed", range(len(SCALES)))
def test_an_increasing_function_of_the_scores_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    subjects = rng.integers(60, 300)
    scores, impostors = WORLD.study(subjects, seed), WORLD.impostors(subjects, seed)
    scores["gender"] = np.where(scores["subject"] % 2, "male", "female")
    scores.loc[rng.random(len(scores)) < 0.01, "score"] = np.nan
    if seed % 2:  # ties, and impostors of no known subject
        scores["score"], impostors = scores["score"].round(1), impostors[["score"]].round(1)
    plain = faceage.study(scores, impostors, analysis=QUICK)
    rescaled = [table.assign(score=SCALES[seed](table["score"])) for table in (scores, impostors)]
    assert_same_answer(plain, faceage.study(*rescaled, analysis=QUICK))
    assert len(plain.periods) == 3


def test_turning_rejected_scores_into_failures_changes_nothing():
    scores, impostors = WORLD.study(300, 0), WORLD.impostors(300, 0)
    plain = faceage.study(scores, impostors, analysis=QUICK)
    hard = scores["score"] < plain.operating_points["threshold"][0]
    coded = scores.assign(score=scores["score"].mask(hard, -1))
    coded = faceage.study(coded, impostors, analysis=QUICK, failure_score=-1)
    assert_same_answer(plain, coded)
    assert (coded.failures, coded.fnmr.value) == (hard.sum(), 0)
    assert f"{hard.sum()} failed to give a score" in coded.summary()[1]


def test_the_thresholds_uncertainty_widens_the_interval():
    scores, impostors = WORLD.study(3000, 0), WORLD.impostors(3000, 0)[["score"]].iloc[::15]
    estimated = faceage.study(scores, impostors, analysis=QUICK)
    given = at(scores, estimated.operating_points["threshold"][0])
    (years, low, high), exact = estimated.reenrollment.years, given.reenrollment.years
    assert years == exact.value and high - low > 1.5 * (exact.high - exact.low)


def test_a_failure_with_nothing_but_its_subject_still_counts(family):
    failures = family[["subject"]].iloc[::40].assign(score=np.nan, gender=family["gender"])
    study = at(pd.concat([family, failures], ignore_index=True))
    assert study.rejections_by_lapse["trials"].sum() == len(family) + len(failures)
    assert study.periods["group"][:2].tolist() == ["adults", "children"]
    assert "failures_spread" in [caution.code for caution in study.cautions]


def test_failures_with_blank_rows_weigh_on_each_group_as_they_should():
    rng, whole = np.random.default_rng(1), simulated.genuine_scores(4000, fewest=1, most=1)
    whole = whole[["subject", "lapse_years", "score"]].assign(
        enroll_age=rng.uniform(5, 60, 4000), gender=np.repeat(["female", "male"], 2000)
    )
    failed = rng.random(4000) < 0.08
    whole.loc[failed, "score"] = np.nan
    blank = whole.copy()
    blank.loc[failed, ["lapse_years", "enroll_age"]] = np.nan
    studies = [at(table, horizons=[2, 12], groups=["gender"]) for table in (whole, blank)]
    expected, found = (
        study.horizons.sort_values(["among", "group", "years"], ignore_index=True)
        for study in studies
    )
    assert len(found) == 12 and found["rejected"].between(expected["low"], expected["high"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("lacking", [["gender", "enroll_age"], ["lapse_years"]])
def test_a_comparison_keeps_failures_whose_rows_are_half_empty(family, lacking, tmp_path):
    failing = family.assign(score=(family["score"] + 0.03).mask(family.index % 11 == 0))
    blank = failing.copy()
    blank.loc[blank["score"].isna(), lacking] = np.nan
    studies = [
        {"a": at(family, groups=[]), "b": at(table, groups=[])} for table in (failing, blank)
    ]
    settings = faceage.Analysis(fmr=[0.001], bootstrap=0, groups=[])
    whole, half = (faceage.Comparison.of(s, settings, None, 0, chose_fmr=False) for s in studies)
    assert (half.attempts, half.headline) == (len(family), whole.headline)


def test_a_run_with_no_lapse_borrows_none_and_a_wrong_fmr_names_no_winner(family):
    table = family[["subject", "lapse_years", "score"]]
    studies = {"a": at(table), "b": at(table.drop(columns="lapse_years"))}
    comparison = faceage.Comparison.of(studies, QUICK, None, 0, chose_fmr=False)
    assert comparison.periods.empty and comparison.difference("a", "b", "rejected").value == 0
    impostors = pd.DataFrame({"score": stats.norm.isf(np.linspace(0, 1, 20_002)[1:-1], 0.191, 0.1)})
    studies = {str(t): faceage.study(table, impostors, t, QUICK) for t in (0.5, 0.35)}
    headline = faceage.Comparison.of(studies, QUICK, None, 0, chose_fmr=False).headline
    assert "cannot be ranked" in headline and "0.35 accepts 5.6%" in headline


def test_a_limit_that_is_not_reached_gives_no_years(tmp_path):
    study = at(simulated.genuine_scores(300).query("lapse_years < 6"), 0.45)
    results = study.save(tmp_path / "run").results
    entry = results["reenrollment"][0]
    assert (entry["years"], entry["high"], entry["status"]) == (None, None, "beyond_observed")
    assert 5 < entry["low"] < 6 and f"for at least {entry['low']:.1f} years" in results["headline"]
    assert [row["rejected"] is None for row in results["horizons"][:3]] == [False, True, True]
    assert_same_answer(study, faceage.Run(tmp_path / "run").result)


def test_one_pair_per_person_is_enough():
    world = worlds.WORLDS["renewals"]
    study = at(world.study(3000, 0), world.threshold)
    assert "B_T" in study.skipped_models
    assert study.reenrollment.years.low < world.period() < study.reenrollment.years.high


def test_children_and_adults_are_never_pooled(family):
    study = at(family)
    adults, children = study.periods.head(2).itertuples()
    assert (adults.by, adults.group, children.group) == ("life_stage", "adults", "children")
    assert study.periods["among"][2:].notna().all() and study.horizons["by"].notna().all()
    truth = simulated.true_crossing(0.5, 0.05, simulated.RESIDUAL_SD)
    assert children.high < adults.low < truth < adults.high
    assert "by adults for" in study.headline and "by children for" in study.headline
    bands = study.periods.query("by == 'enroll_age'")["group"]
    assert set(bands) == {"0-4", "5-11", "12-17", "18-29", "30-49", "50+"}
    assert at(family.query("subject > 's00200'")).periods["group"][0] == "children"
    assert "by adults" in at(family.drop(columns="lapse_years")).headline


@pytest.mark.slow
def test_the_age_keys_choose_by_the_age_at_enrollment(family, tmp_path):
    young = faceage.Protocol(min_age=5, max_age=12)
    alone = at(family.query("5 <= enroll_age <= 12"))
    assert_same_answer(alone, faceage.study(family, None, 0.5, QUICK, protocol=young))
    assert_same_answer(alone, faceage.study(at(family).save(tmp_path / "run"), protocol=young))
    with pytest.raises(faceage.FaceageError, match=r"only protocol\.min_age"):
        faceage.study(family, protocol=faceage.MSP)
    with pytest.raises(faceage.FaceageError, match=r"data\.columns\.enroll_age"):
        faceage.study(family.drop(columns="enroll_age"), protocol=young)


def test_any_column_makes_groups_and_a_planted_difference_is_found():
    table = simulated.genuine_scores(400)
    table["camera"] = np.random.default_rng(0).choice(["old", "new"], len(table))
    table["score"] -= 0.04 * (table["camera"] == "old")
    study = at(
        table, groups=["camera", "probe_quality", "enroll_age"], age_bands=[40], horizons=[8]
    )
    groups = study.groups.set_index("group")
    assert groups.loc["old", "difference_low"] > 0 and groups.loc["old", "p"] < 0.001
    assert groups.loc[["0-39", "40+"], "p"].min() > 0.05
    assert (groups["attribute"] == "probe_quality").sum() == 4
    assert set(study.horizons["years"]) == {8} and "camera: old" in study.summary()[1]
    with pytest.raises(faceage.FaceageError, match="Did you mean camera"):
        at(table, groups=["camra"])


def test_a_group_that_is_only_followed_longer_does_not_differ():
    table = simulated.genuine_scores(600).query("gender == 'male' or lapse_years < 9")
    groups = at(table, groups=["gender"]).groups
    assert groups["rejected_low"][1] > groups["rejected_high"][0] and groups["p"].min() > 0.05


def test_given_thresholds_are_checked_against_the_files_impostors(tmp_path):
    scores, impostors = WORLD.study(200, 0), WORLD.impostors(200, 0)
    mixed = pd.concat([scores.assign(enroll_subject=scores["subject"]), impostors])
    mixed["probe_subject"] = mixed["probe_subject"].fillna(mixed.pop("subject")).astype(int)
    study = at(mixed.reset_index(drop=True), 2.0)
    point, real = study.operating_points.iloc[0], (impostors["score"] >= 2).mean()
    assert (point["threshold"], point["achieved_fmr"]) == (2, real)
    assert point["achieved_fmr_low"] < stats.norm.sf(2 / np.sqrt(0.99)) < point["achieved_fmr_high"]
    assert f"which here gives {real:.1%}" in study.headline
    again = faceage.study(study.save(tmp_path / "run"))
    pd.testing.assert_frame_equal(again.operating_points, study.operating_points)


@pytest.mark.slow
def test_a_comparison_pairs_attempts_and_tests_against_the_baseline(family, tmp_path):
    worse = family.assign(score=family["score"] - 0.004 * family["lapse_years"])
    hiding = worse.assign(score=worse["score"].where(worse["score"] >= 0.5))
    tables = {"good": family, "worse": worse, "hiding": hiding}
    runs = [at(table).save(tmp_path / name) for name, table in tables.items()]
    comparison = faceage.compare(
        runs, names=list(tables), baseline="good", out=tmp_path / "all"
    ).result
    assert set(comparison.differences["baseline"]) == {"good"}
    for figure, years, group in [("reenrollment", None, None), ("horizon", 5, "children")]:
        honest, hidden = (
            comparison.difference(r, "good", figure, years, group) for r in ["worse", "hiding"]
        )
        assert honest == hidden and honest.low * honest.high > 0
    assert comparison.headline.startswith("At a false match rate of 0.1%, good rejects the fewest")
    assert "at 10 years after enrollment among adults" in comparison.headline
    reopened = faceage.Run(tmp_path / "all").result
    pd.testing.assert_frame_equal(reopened.differences, comparison.differences, check_dtype=False)
    with pytest.raises(faceage.FaceageError, match="the runs are named good, worse, hiding"):
        faceage.compare(runs, names=list(tables), baseline="best", out=tmp_path / "none")


def evaluated(folder, failing, **rules):
    """Embeddings of 30 subjects, with no template in the manifest's rows that `failing` marks."""
    manifest, vectors = simulated.embeddings(simulated.genuine_scores(30, fewest=1, most=4), 32)
    manifest = manifest.assign(failed=failing(manifest))
    vectors[manifest["failed"]] = np.nan
    manifest.drop(columns="failed").to_csv(folder / "manifest.csv", index=False)
    np.save(folder / "vectors.npy", vectors)
    data, matcher = (
        faceage.Manifest(folder / "manifest.csv"),
        faceage.Embeddings(folder / "vectors.npy"),
    )
    analysis, protocol = faceage.Analysis(fmr=[0.01], bootstrap=0), faceage.Protocol(**rules)
    run = faceage.evaluate(
        data,
        matcher,
        protocol=protocol,
        analysis=analysis,
        report=faceage.Report(bob=True),
        out=folder / "run",
    )
    return run, manifest.sort_values(["subject", "age"]), vectors


@pytest.mark.slow
@pytest.mark.parametrize("pairs", ["enrollment", "all"])
def test_the_attempts_are_those_of_a_plain_loop(pairs, tmp_path):
    run, manifest, vectors = evaluated(
        tmp_path, lambda m: m.index % 4 == 0, pairs=pairs, max_age=60
    )
    expected = []
    for _, images in manifest.query("age <= 60").groupby("subject"):
        enrolled = images[~images["failed"]]
        for first in (enrolled if pairs == "all" else enrolled.head(1)).itertuples():
            for probe in images[images["age"] > first.age].itertuples():
                cosine = vectors[first.Index] @ vectors[probe.Index]
                expected.append((first.path, probe.path, probe.age - first.age, cosine))
    columns = ["enroll_path", "probe_path", "lapse_years", "score"]
    expected = pd.DataFrame(expected, columns=columns).sort_values(columns, ignore_index=True)
    for study in (run.result, faceage.Run(run.folder).result):
        found = study.inputs.attempts[columns].sort_values(columns, ignore_index=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)
        assert study.failures == expected["score"].isna().sum() > 5
        assert study.identification.rank_1.value > 0.9
    exported = faceage.study(run.folder / "scores-bob.csv", analysis=run.result.inputs.settings)
    assert exported.failures == run.result.failures
    assert exported.operating_points["rejected"].equals(run.result.operating_points["rejected"])


@pytest.mark.slow
def test_the_vendors_exports_give_their_true_periods(oracles, tmp_path):
    tool = runpy.run_path(oracles / "vendor_exports.py")
    runs = []
    for name, table in tool["exports"]().items():
        options = {"analysis": QUICK, "name": name}
        if name == "B":
            with pytest.raises(faceage.FaceageError, match="pass failure_score=-1"):
                faceage.check(scores=table)
            options["failure_score"] = -1
        runs.append(faceage.analyze(table, out=tmp_path / name, **options))
        periods = runs[-1].result.periods.set_index("group")
        for ages in tool["AGES"]:
            assert periods.loc[ages, "low"] < tool["period"](name, ages) < periods.loc[ages, "high"]
    headline = faceage.compare(runs, out=tmp_path / "both").result.headline
    assert "A rejects the fewest" in headline and "at 10 years" in headline


def test_the_curve_runs_through_agedbs_observed_rates(real_data):
    scores = pd.read_csv(real_data / "scores/agedb_genuine.csv")
    for share in (0.05, 0.3):
        study = at(scores, scores["score"].quantile(share), groups=[])
        bins = study.rejections_by_lapse
        curve = study.predict(bins["lapse_mean"])["rejected"]
        assert curve.between(bins["rejected_low"], bins["rejected_high"])[curve.notna()].all()
        assert curve.notna().sum() >= 5
