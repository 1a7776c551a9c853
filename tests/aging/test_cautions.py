"""Figures that must not be wrong without a word, or be given at all."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import faceage
from faceage.page.blocks import Plot
from faceage.stats import newton
from tests import simulated

pytestmark = pytest.mark.usefixtures("undrawn")
RELEASED = Path(__file__).parents[1] / "formats/1"
PLAIN = ["subject", "lapse_years", "score"]


@pytest.fixture
def analyze(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(scores, **settings):
        analysis = faceage.Analysis(**{"bootstrap": 0} | settings)
        return faceage.analyze(scores, thresholds={0.001: 0.45}, analysis=analysis)

    return run


@pytest.mark.parametrize("column", ["probe_quality", "enroll_quality", "quality"])
def test_a_lone_quality_column_is_read_at_its_mean(analyze, column):
    table = simulated.genuine_scores(200)
    quality = table["enroll_quality" if column == "enroll_quality" else "probe_quality"]
    scores = table[PLAIN].assign(score=table["score"] + 0.002 * (quality - 70))
    run = analyze(
        scores.assign(**{column: quality}, other=quality),
        models={"named": f"lapse + {column}", "plain": "lapse + other"},
    )
    named, plain = (run.results["models"][name]["reenrollment"][0] for name in ("named", "plain"))
    assert named["years"] == pytest.approx(plain["years"], abs=0.1)
    truth = simulated.true_crossing(0.45, 0.05, simulated.RESIDUAL_SD)
    assert named["years"] == pytest.approx(truth, abs=0.7)


def test_aic_is_compared_on_the_same_rows(analyze):
    table = simulated.genuine_scores(90)[[*PLAIN, "gender", "race"]]
    labeled = table["subject"] < "s00060"
    partly = analyze(table.assign(race=table["race"].where(labeled)))
    alone = analyze(table[labeled]).results["models"]
    model = partly.results["models"]["C_GR"]
    assert model["aic"] < partly.results["models"]["B_T"]["aic"] - 100  # only for having fewer rows
    assert model["aic_minus_B_T"] == pytest.approx(alone["C_GR"]["aic"] - alone["B_T"]["aic"])
    assert model["aic_minus_B_T"] > 0
    shown = (partly.folder / "tables/parameters.tex").read_text("utf-8")
    assert re.search(r"\nAIC & [\d,]+ & n/a ", shown)


def test_a_failed_fit_is_not_called_exact(analyze, monkeypatch):
    table = simulated.genuine_scores(30)[PLAIN]
    level = table.groupby("subject")["score"].transform("mean")
    assert "exact lines" in str(analyze(table.assign(score=level - table["lapse_years"] / 100)))
    monkeypatch.setattr(newton, "ITERATIONS", 1)
    run = analyze(table)
    assert run.results["skipped_models"]["B_T"] == "the fit did not converge"
    assert "exact" not in run.results["headline"]


def test_a_model_that_was_asked_for_is_not_skipped_in_silence(analyze):
    run = analyze(simulated.genuine_scores(20)[PLAIN], models={"curved": "lapse + I(laspe**2)"})
    note = "Model curved was not fitted: the data has no laspe (did you mean lapse?)."
    assert note in str(run)
    assert note in run.results["cautions"]
    assert note in str(faceage.compare([run, run]))


def test_one_key_of_compare_leaves_the_others_as_they_were(analyze, faceage_command):
    scores = simulated.genuine_scores(40)[PLAIN]
    run = analyze(scores, max_fnmr=0.01, models={"curved": "poly(lapse, 2)"})
    words = [
        f"runs=[{run.folder},{run.folder}]",
        "analysis.bootstrap=20",
        "analysis.models.m=lapse",
    ]
    assert faceage_command("compare", *words, "out=typed")[0] == 0
    passed = faceage.compare([run, run], analysis=faceage.Analysis(bootstrap=20))
    years = run.results["reenrollment"][0]["years"]
    for comparison in (faceage.Run("typed"), passed):
        assert comparison.results["runs"][0]["reenrollment"] == pytest.approx(years)
        assert (
            comparison.results["models"]["the matcher 1"]["curved"]["bootstrap"]["replicates"] == 20
        )


def test_scores_that_name_no_subject_are_not_paired_by_line(analyze, tmp_path):
    simulated.genuine_scores(20)["score"].to_csv("true.txt", index=False, header=False)
    for run in (analyze("true.txt"), faceage.Run(RELEASED / "anonymous")):
        with pytest.raises(faceage.FaceageError, match="name no subjects"):
            faceage.compare([run, run])


def test_a_small_group_has_no_figure_and_is_not_named(tmp_path):
    table = simulated.genuine_scores(40)
    table.loc[table["subject"] < "s00004", "race"] = "Rarest"
    table["twin"] = (table["subject"] == "s00009").astype(int)
    manifest, vectors = simulated.embeddings(table, dimensions=24)
    np.save(tmp_path / "v.npy", vectors)
    manifest["twin"] = (manifest["subject"] == "s00009").astype(int)

    def shared_text(out, **settings):
        analysis = faceage.Analysis(bootstrap=20, models={"m": "lapse * twin"}, **settings)
        data, matcher = faceage.Frame(manifest), faceage.Embeddings(tmp_path / "v.npy")
        run = faceage.evaluate(data, matcher, analysis=analysis, out=tmp_path / out)
        assert "twin has groups of fewer" in run.results["skipped_models"]["m"]
        return run.report.read_text("utf-8") + json.dumps(run.results)

    text = shared_text("default")
    assert "Rarest" not in text
    assert "race: B" in text
    assert "Groups of fewer than 5 subjects have no figures" in text
    assert "race: Rarest" in shared_text("four", min_group=4)


def test_a_table_comes_back_as_it_was_written(analyze):
    table = simulated.genuine_scores(30)
    labels = {"a": "=1+1", "B": "'-x", "c": "007"}
    run = analyze(table[PLAIN].assign(race=table["race"].map(labels)))
    assert set(run.table("groups")["group"]) == set(labels.values())
    assert (run.config["format"], run.config["score_format"]) == (1, "auto")
    assert faceage.Run(RELEASED / "analyze").config["format"] == 1


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("columns", [["genuine"], ["genuine", "enroll_subject"]])
def test_a_mixed_table_is_split_in_a_file_and_in_memory(in_file, columns, tmp_path):
    genuine = simulated.genuine_scores(20)[PLAIN]
    genuine = genuine.assign(genuine=1, enroll_subject=genuine["subject"])
    impostors = genuine.assign(genuine=0, score=genuine["score"] - 0.4, enroll_subject="other")
    mixed = pd.concat([genuine, impostors])[PLAIN + columns]
    mixed.to_csv(tmp_path / "mixed.csv", index=False)
    quick = faceage.Analysis(fmr=[0.1], bootstrap=0)
    scores = tmp_path / "mixed.csv" if in_file else mixed
    counts = faceage.analyze(scores, analysis=quick, out=tmp_path / "run").results["counts"]
    assert (counts["genuine"], counts["impostor"]) == (len(genuine), len(impostors))


@pytest.mark.parametrize(("count", "length"), [(8, 45), (30, 10), (3, 300)])
def test_a_legend_fits_its_figure(count, length):
    def draw(panels):
        for number in range(count):
            panels[0].plot([0, number], label=f"{number} {'word ' * (length // 5)}")

    figure = Plot("lines", "", draw, height=3.7).figure()
    figure.draw_without_rendering()
    (panel,) = figure.axes
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.width
    assert 0 <= box.y0 < box.y1 < panel.bbox.y0
    assert panel.bbox.height > 2 * figure.dpi
