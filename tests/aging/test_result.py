"""A study as an object: it predicts, draws, comes back from its folder and is analyzed again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import faceage
from tests import simulated

pytestmark = pytest.mark.usefixtures("undrawn_in_module")
RELEASED = Path(__file__).parents[1] / "formats/1"
QUICK = faceage.Analysis(fmr=[0.01, 0.001], bootstrap=20)


@pytest.fixture(scope="module")
def scores():
    """With some failures to acquire."""
    table = simulated.genuine_scores(60)
    return table.assign(score=table["score"].mask(table.index % 50 == 0))


@pytest.fixture(scope="module")
def impostors():
    """More in the tail than a run folder keeps."""
    rng = np.random.default_rng(1)
    first = rng.integers(60, size=600_000)
    second = (first + rng.integers(1, 60, len(first))) % 60
    names = np.array([f"s{number:05d}" for number in range(60)])
    score = rng.normal(0.15, 0.1, len(first))
    return pd.DataFrame({"subject_a": names[first], "subject_b": names[second], "score": score})


@pytest.fixture(scope="module")
def study(scores, impostors):
    return faceage.study(scores, impostors, analysis=QUICK)


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    return study.save(tmp_path_factory.mktemp("saved") / "run").folder


def test_computing_writes_and_draws_nothing(scores, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FACEAGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Figure, "__init__", None)
    study = faceage.study(scores, thresholds={0.001: 0.45}, analysis=QUICK)
    assert study.fnmr.value == (scores["score"].dropna() < 0.45).mean()
    assert len(study.table("parameters"))
    assert not list(tmp_path.iterdir())


def test_a_prediction_is_the_fitted_line_in_the_scores_units(study, scores):
    model, lapses = study.models["B_T"], np.array([0, 2.5, 10])
    fixed, variance = (model.record()[part] for part in ("fixed", "variance"))
    mean, sd = scores["score"].mean(), scores["score"].std()
    line = mean + sd * (fixed["intercept"] + fixed["lapse"] * lapses)
    spread = sd * np.sqrt(
        variance["intercept"] + 2 * variance["covariance"] * lapses + variance["slope"] * lapses**2
    )
    predicted = model.predict(lapses)
    np.testing.assert_allclose(predicted["score"], line)
    np.testing.assert_allclose(predicted["band_99_low"], line - 2.5758293 * spread)
    assert (predicted["score_low"] < line).all() and (line < predicted["score_high"]).all()


def test_a_figure_is_drawn_where_the_user_wants_it(study):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert study.plot("band_B_T", ax=right) is figure
    assert len(right.lines) == len(study.plot("band_B_T").axes[0].lines) > len(left.lines) == 0
    with pytest.raises(faceage.FaceageError, match="band_B_T"):
        study.plot("band")


def test_a_notebook_shows_the_answer_as_text_and_a_figure(scores):
    shown = faceage.study(
        scores, thresholds={0.001: 0.45}, analysis=QUICK, name="<b>"
    )._repr_html_()
    assert "&lt;b&gt; rejects under 5%" in shown
    assert shown.count("<img") == 1


def test_a_caution_has_a_code(scores):
    distances = scores.assign(score=-scores["score"])
    study = faceage.study(distances, analysis=faceage.Analysis(bootstrap=0), distance=True)
    assert "negated_distances" in [caution.code for caution in study.cautions]


def test_a_study_comes_back_from_its_folder(study, folder):
    read = faceage.Run(folder).result
    assert (str(read), read.cautions, read.figures) == (str(study), study.cautions, study.figures)
    assert read.reenrollment == study.reenrollment
    for name in study.tables:
        ours, theirs = (s.table(name).reset_index(drop=True) for s in (read, study))
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, check_categorical=False)
    pd.testing.assert_frame_equal(*(s.models["C_GR"].predict([0, 5]) for s in (read, study)))


def test_a_saved_study_is_analyzed_again_as_its_scores_would_be(scores, impostors, folder):
    changed = {"fmr": [0.005, 0.0002], "max_fnmr": 0.1}
    again = faceage.study(folder, analysis=faceage.Analysis(**changed))
    anew = faceage.study(scores, impostors, analysis=faceage.Analysis(**changed, bootstrap=20))
    for table, columns in {
        "operating_points": ["threshold", "fnmr"],
        "groups": ["fnmr", "fmr"],
        "failures_to_acquire": ["failed"],
    }.items():
        pd.testing.assert_frame_equal(*(getattr(s, table)[columns] for s in (again, anew)))
    assert again.reenrollment.years == pytest.approx(anew.reenrollment.years, abs=0.05)
    assert again.reenrollment.years.value == anew.reenrollment.years.value
    assert again.eer == faceage.Run(folder).results["eer"]


def test_new_thresholds_are_on_the_studys_own_scale_and_fmrs(scores, tmp_path):
    distances, plain = scores.assign(score=1 - scores["score"]), faceage.Analysis(bootstrap=0)
    first = faceage.study(distances, None, {0.01: 0.6, 0.001: 0.55}, plain, distance=True)
    anew = faceage.study(distances, None, {0.01: 0.5, 0.001: 0.45}, plain, distance=True)
    for earlier in (first, first.save(tmp_path / "run")):
        again = faceage.study(earlier, thresholds=[0.5, 0.45])
        pd.testing.assert_frame_equal(again.operating_points, anew.operating_points)
        with pytest.raises(faceage.FaceageError, match="thresholds only for"):
            faceage.study(earlier, analysis=faceage.Analysis(fmr=[0.001, 0.0001]))
        with pytest.raises(faceage.FaceageError, match="already read"):
            faceage.study(earlier, failure_score=0)


@settings(max_examples=8)
@given(st.integers(10, 99), st.integers(4, 6))
def test_a_stored_tail_gives_the_exact_threshold(impostors, folder, digits, power):
    fmr = float(f"{digits}e-{power}")
    inputs = faceage.Run(folder).result.inputs.with_impostors_for([fmr])
    accepted = digits * len(impostors) // 10**power
    assert inputs.impostors.tail.tally.threshold(fmr) == np.sort(impostors["score"])[-accepted]


def test_an_fmr_past_the_stored_tail_is_refused(folder):
    with pytest.raises(faceage.FaceageError, match="has not kept the impostor scores"):
        faceage.study(folder, analysis=faceage.Analysis(fmr=[0.123]))


@pytest.mark.parametrize("name", sorted(p.parent.name for p in RELEASED.glob("*/results.json")))
def test_a_run_of_format_1_has_a_result_that_can_be_saved_again(name, tmp_path):
    run = faceage.Run(RELEASED / name)
    again = run.result.save(tmp_path / "again")
    assert str(faceage.Run(again.folder).result).split(str(tmp_path))[0] in str(again)
    for key in ("headline", "counts", "operating_points", "folds"):
        assert again.results.get(key) == run.results.get(key) or key not in run.results
    for key in {"differences", "runs"} & set(run.results):  # whose periods were model B_T's
        stored = json.loads(json.dumps(run.results[key]).replace("reenroll", "model_reenroll"))
        for old, new in zip(stored, again.results[key], strict=True):
            assert old.items() <= new.items()


def test_a_study_of_format_1_is_analyzed_again_from_the_command_line(faceage_command):
    stored = faceage.Run(RELEASED / "study")
    assert faceage_command("analyze", f"scores={stored.folder}", "out=again")[0] == 0
    again = faceage.Run("again").result
    assert again.fnmr.value == stored.result.fnmr.value
    assert again.models["B_T"].slope == pytest.approx(stored.result.models["B_T"].slope)
