"""Comparisons of runs whose true differences are known."""

import numpy as np
import pandas as pd
import pytest

import faceage
from faceage.comparison.pairing import shared_comparisons
from tests import simulated

pytestmark = pytest.mark.usefixtures("undrawn_in_module")
QUICK = faceage.Analysis(bootstrap=100)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One matcher, one that decays faster, and the first on fewer subjects."""
    table = simulated.genuine_scores(150)
    tables = {
        "plain": table,
        "faster": table.assign(score=table["score"] - 0.004 * table["lapse_years"]),
    }
    found = {}
    for name, scores in (tables | {"fewer": table}).items():
        folder = tmp_path_factory.mktemp(name)
        manifest, vectors = simulated.save_embeddings(folder, scores, dimensions=40)
        data, matcher = faceage.Manifest(manifest), faceage.Embeddings(vectors)
        found[name] = faceage.evaluate(
            data, matcher, analysis=QUICK, hold_out=name == "fewer", out=folder / "run"
        )
    return found


def compared(runs, names, out):
    return faceage.compare(
        [runs[name].folder for name in names], names=["a", "b"], analysis=QUICK, out=out
    )


@pytest.mark.slow
def test_a_run_does_not_differ_from_itself(runs, tmp_path):
    run = compared(runs, ["plain", "plain"], tmp_path / "run")
    differences = pd.DataFrame(run.results["differences"])
    assert set(differences["figure"]) == {
        "slope",
        "fnmr",
        "fnmr_by_lapse",
        "reenrollment",
        "horizon",
        "rejected",
        "model_reenrollment",
        "tolerated",
    }
    assert (differences[["difference", "difference_low", "difference_high"]] == 0).all(axis=None)
    assert "cannot be told apart" in run.results["headline"]
    for ours, own in zip(
        run.results["models"]["a"]["B_T"]["tolerated"],
        runs["plain"].results["models"]["B_T"]["tolerated"],
        strict=True,
    ):
        assert ours == pytest.approx(own, abs=0.02)


@pytest.mark.slow
def test_a_planted_difference_in_slope_is_found(runs, tmp_path):
    run = compared(runs, ["plain", "faster"], tmp_path / "run")
    rows = pd.DataFrame(run.results["differences"]).groupby("figure").first()
    assert (
        rows.loc[["slope", "reenrollment", "model_reenrollment", "tolerated"], "difference_high"]
        < 0
    ).all()
    assert rows.loc["fnmr", "difference_low"] > 0
    assert rows.loc["slope", "p"] < 0.05
    assert "a rejects the fewest" in run.results["headline"]


@pytest.mark.slow
def test_runs_are_compared_on_what_they_share(runs, tmp_path):
    run = compared(runs, ["plain", "fewer"], tmp_path / "run")
    assert run.results["counts"]["subjects"] == 105
    assert [run.results["left_out"][name]["subjects"] for name in "ab"] == [45, 0]
    assert "45 subjects are left out" in run.report.read_text("utf-8")
    assert run.results["differences"][0]["difference"] == 0


def test_a_paired_fnmr_replicate_is_a_recount():
    first = simulated.genuine_scores(40)
    second = first.assign(score=first["score"].to_numpy()[::-1])
    settings = faceage.Analysis(fmr=[0.01], bootstrap=41)
    studies = {
        "a": faceage.study(first, thresholds=0.5, analysis=settings),
        "b": faceage.study(second, thresholds=0.55, analysis=settings),
    }
    comparison = faceage.Comparison.of(studies, settings, None, 0, chose_fmr=False)
    row = comparison.differences.query("figure == 'fnmr'").iloc[0]
    assert comparison.difference("a", "b", "fnmr").high == -row["difference_low"]
    weights = studies["a"].inputs.resamples.of(first["subject"])
    excess = (second["score"] < 0.55).astype(int) - (first["score"] < 0.5)
    recounted = np.sort([np.average(excess, weights=w) for w in weights])
    assert [row["difference"], row["difference_low"], row["difference_high"]] == pytest.approx(
        [excess.mean(), recounted[1], recounted[-2]]
    )


@pytest.mark.parametrize("rounded", [False, True])
def test_the_same_ids_in_unrelated_data_are_refused(rounded):
    tables = {
        str(seed): simulated.genuine_scores(80, seed).round(0 if rounded else 9) for seed in (0, 1)
    }
    with pytest.raises(faceage.FaceageError, match="not on the same data"):
        shared_comparisons(tables)


def test_the_same_paths_with_other_photographs_are_refused():
    table = simulated.genuine_scores(10).assign(
        enroll_path="a.jpg", probe_path="b.jpg", enroll_sha256="1"
    )
    with pytest.raises(faceage.FaceageError, match="not on the same data"):
        shared_comparisons({name: table.assign(probe_sha256=name) for name in "ab"})


def test_scores_with_no_thresholds_are_compared_by_slope(tmp_path):
    table = simulated.genuine_scores(60)[["subject", "lapse_years", "score"]]
    folders = [faceage.analyze(table, analysis=QUICK, out=tmp_path / name).folder for name in "ab"]
    run = faceage.compare(folders, analysis=QUICK, out=tmp_path / "both")
    assert [row["figure"] for row in run.results["differences"]] == ["slope"]
    assert [row["run"] for row in run.results["runs"]] == ["the matcher 1", "the matcher 2"]


def test_a_lost_score_among_tied_lapses_favors_no_run():
    table = simulated.genuine_scores(200)[["subject", "lapse_years", "score"]]
    table = table.assign(lapse_years=table["lapse_years"] // 3).sort_values(list(table))
    shared = shared_comparisons(
        {"whole": table, "holed": table.sample(frac=0.85, random_state=0).sort_values(list(table))}
    )
    assert shared["whole"]["score"].tolist() == shared["holed"]["score"].tolist()


def test_a_comparison_takes_the_runs_own_settings(tmp_path):
    table = simulated.genuine_scores(60)[["subject", "lapse_years", "score"]]
    settings = faceage.Analysis(fmr=[0.01], max_fnmr=0.01, bootstrap=0)
    run = faceage.analyze(table, thresholds=0.45, analysis=settings, out=tmp_path / "one")
    results = faceage.compare([run, run], out=tmp_path / "both").results
    (own,), (modeled,) = run.results["reenrollment"], run.results["models"]["B_T"]["reenrollment"]
    assert (own["max_fnmr"], results["runs"][0]["reenrollment"]) == (0.01, own["years"])
    assert results["runs"][0]["model_reenrollment"] == pytest.approx(modeled["years"])
    assert {row["p"] for row in results["differences"] if row["figure"] == "slope"} == {None}


@pytest.mark.slow
def test_a_comparison_comes_back_from_its_folder(runs, tmp_path):
    run = compared(runs, ["plain", "faster"], tmp_path / "run")
    made, read = run.result, faceage.Run(run.folder).result
    assert (str(read), read.cautions, read.figures) == (str(made), made.cautions, made.figures)
    for name in made.tables:
        pd.testing.assert_frame_equal(read.table(name), made.table(name), check_dtype=False)


def test_the_fmr_that_was_asked_for_leads_and_is_saved_with_the_models(tmp_path):
    table = simulated.genuine_scores(30)[["subject", "lapse_years", "score"]]
    settings = faceage.Analysis(bootstrap=0, models={"curved": "poly(lapse, 2)"})
    run = faceage.analyze(table, thresholds=[0.45, 0.5], analysis=settings, out=tmp_path / "one")
    faceage.compare([run, run], analysis=faceage.Analysis(fmr=[1e-4]), out=tmp_path / "both")
    comparison = faceage.Run(tmp_path / "both").result
    assert (comparison.fmr, comparison.settings.models) == (1e-4, settings.models)
