"""Whole studies: planted effects, the synthetic cohort and FG-NET."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

import faceage
from faceage.aging.answer import same_group
from faceage.storage.keys import file_digest
from tests import simulated

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]
QUICK = faceage.Analysis(bootstrap=50)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    manifest, vectors = simulated.save_embeddings(folder, simulated.genuine_scores(600))
    data, matcher = faceage.Manifest(manifest), faceage.Embeddings(vectors)
    return faceage.evaluate(  # with its figures: a module's fixture comes before `undrawn`
        data, matcher, analysis=faceage.Analysis(bootstrap=200), out=folder / "run"
    )


def test_a_planted_crossing_is_recovered(planted):
    model, threshold = planted.results["models"]["B_T"], simulated.true_threshold(1e-3)
    assert planted.results["operating_points"][0]["threshold"] == pytest.approx(
        threshold, abs=0.002
    )
    for entry, truth in [
        (model["tolerated"][1], simulated.true_crossing(threshold, 0.005)),
        (model["reenrollment"][0], simulated.true_crossing(threshold, 0.05, simulated.RESIDUAL_SD)),
    ]:
        assert entry["status"] == "within_observed"
        assert entry["low"] < truth < entry["high"] < entry["low"] + 2


def test_results_have_the_documented_shape(planted):
    results = planted.results
    assert results["format"] == 1
    assert set(results["counts"]) == {"images", "failed_images", "subjects", "genuine", "impostor"}
    assert set(results["models"]) == {"B_T", "C_GR", "Q_T", "A_T"}
    model = results["models"]["B_T"]
    assert (
        set(model["variance"])
        == set(model["bootstrap"]["variance"])
        == {"residual", "intercept", "slope", "covariance"}
    )
    assert set(model["bootstrap"]["fixed"]["lapse"]) == {"mean", "low", "high"}
    assert (model["bootstrap"]["replicates"], model["bootstrap"]["failed"], model["converged"]) == (
        200,
        0,
        True,
    )
    assert set(model["tolerated"][0]) == {"fmr", "coverage", "years", "low", "high", "status"}


def test_the_page_opens_with_the_answer_and_can_be_passed_on(planted):
    page = planted.report.read_text("utf-8")
    text = re.sub(r'src="data:image/png[^"]*"', "", page)
    period = planted.results["reenrollment"][0]["years"]
    assert (
        text.index(f"for {period:.1f} years")
        < text.index("a smooth curve with its")
        < text.index("<h2>")
    )
    assert not re.search(r"src=|https?:|<script|<link|photo\d|s\d{5}", text)
    assert str(planted.folder.parent) not in text
    assert page.count("<img") == len(list(planted.folder.glob("figures/*.pdf"))) == 12


def test_a_runs_own_table_gives_its_models_again(planted, tmp_path):
    thresholds = [point["threshold"] for point in planted.results["operating_points"]]
    again = faceage.analyze(
        planted.folder / "genuine.parquet",
        thresholds=thresholds,
        analysis=faceage.Analysis(bootstrap=200),
        out=tmp_path / "again",
    ).results
    for name, model in planted.results["models"].items():
        assert again["models"][name]["fixed"] == pytest.approx(model["fixed"])
        assert again["models"][name]["bootstrap"]["fixed"]["lapse"] == pytest.approx(
            model["bootstrap"]["fixed"]["lapse"]
        )
        assert again["models"][name]["tolerated"][0]["years"] == pytest.approx(
            model["tolerated"][0]["years"]
        )
    assert again["identification"]["overall"] == pytest.approx(
        planted.results["identification"]["overall"]
    )


def test_row_order_changes_nothing_and_failures_keep_their_rows(tmp_path):
    manifest, vectors = simulated.embeddings(simulated.genuine_scores(40), dimensions=16)
    vectors[0], vectors[100] = np.nan, 0
    runs = []
    for name, order in (
        ("a", np.arange(len(vectors))),
        ("b", np.random.default_rng(0).permutation(len(vectors))),
    ):
        manifest.iloc[order].to_parquet(tmp_path / f"{name}.parquet")
        np.save(tmp_path / f"{name}.npy", vectors[order])
        data, matcher = (
            faceage.Manifest(tmp_path / f"{name}.parquet"),
            faceage.Embeddings(tmp_path / f"{name}.npy"),
        )
        runs.append(faceage.evaluate(data, matcher, analysis=QUICK, out=tmp_path / name))
        images = runs[-1].table("images")
        assert images["path"].tolist() == manifest["path"].iloc[order].tolist()
        assert set(images["path"][images["status"] == "no_template"]) == {
            "photo0.jpg",
            "photo100.jpg",
        }
    first, second = (
        {k: v for k, v in run.results.items() if k not in ("seconds", "matcher")} for run in runs
    )
    assert first == second
    assert first["counts"]["failed_images"] == first["failures_to_acquire"][0]["failed"] == 2
    earliest = manifest[1:].query("subject == 's00000'").nsmallest(1, "age")["path"].item()
    assert runs[0].table("genuine")["enroll_path"][0] == earliest


def test_a_users_text_stays_text(tmp_path):
    table = simulated.genuine_scores(30)
    table["race"] = table["race"].map({"a": "<script>x</script>", "B": "=1+1", "c": r"$\bad{_&"})
    manifest, vectors = simulated.save_embeddings(tmp_path, table)
    run = faceage.evaluate(
        faceage.Manifest(manifest),
        faceage.Embeddings(vectors),
        analysis=QUICK,
        out=tmp_path / "run",
    )
    assert "<script>" not in run.report.read_text("utf-8")
    assert "'=1+1" in set(pd.read_csv(run.folder / "tables/groups.csv")["group"])
    assert r"\$\textbackslash{}bad\{\_\&" in (run.folder / "tables/groups.tex").read_text("utf-8")


def test_exported_bob_scores_give_the_same_study(tmp_path):
    manifest, vectors = simulated.save_embeddings(
        tmp_path, simulated.genuine_scores(40), dimensions=32
    )
    run = faceage.evaluate(
        faceage.Manifest(manifest),
        faceage.Embeddings(vectors),
        analysis=QUICK,
        report=faceage.Report(bob=True),
        out=tmp_path / "run",
    )
    again = faceage.analyze(
        run.folder / "scores-bob.csv", analysis=QUICK, out=tmp_path / "again"
    ).results
    assert again["counts"]["impostor"] == run.results["counts"]["impostor"]
    assert again["operating_points"] == run.results["operating_points"]
    assert again["models"]["C_GR"]["tolerated"][0] == pytest.approx(
        run.results["models"]["C_GR"]["tolerated"][0]
    )


def test_a_trainable_matcher_is_fitted_once_on_subjects_who_are_then_left_out(
    cohort, cache, tmp_path, monkeypatch
):
    def evaluate(name):
        data, report = faceage.Synthetic(40), faceage.Report(faces=True)
        return faceage.evaluate(
            data,
            faceage.Eigenfaces(),
            analysis=QUICK,
            report=report,
            out=tmp_path / name,
            cache=cache.root,
        )

    first = evaluate("first")
    images = first.table("images")
    assert images["subject"][images["left_out"].str.contains("train")].nunique() == 12
    assert first.results["counts"]["subjects"] == 28
    assert "data:image/jpeg" in first.report.read_text("utf-8")
    monkeypatch.setattr(faceage.Eigenfaces, "learn", None)
    monkeypatch.setattr("faceage.extraction.predict.predict", None)
    assert evaluate("second").results["models"] == first.results["models"]


def test_embedded_vectors_give_the_same_scores_as_the_matcher(cohort, cache, tmp_path):
    data, shared = faceage.Synthetic(40), {"cache": cache.root}
    embedded = faceage.embed(data, faceage.Eigenfaces(), out=tmp_path / "embedded", **shared)
    vectors, images = np.load(embedded.folder / "embeddings.npy"), embedded.table("images")
    genuine = faceage.evaluate(
        data, faceage.Eigenfaces(), analysis=QUICK, out=tmp_path / "run", **shared
    ).table("genuine")
    rows = pd.Index(images["path"])
    assert rows.tolist() == cohort.images["path"].tolist()
    enrolled, probes = (
        vectors[rows.get_indexer(genuine[side])] for side in ("enroll_path", "probe_path")
    )
    cosines = (
        np.vecdot(enrolled, probes)
        / np.linalg.norm(enrolled, axis=1)
        / np.linalg.norm(probes, axis=1)
    )
    np.testing.assert_allclose(genuine["score"], cosines, atol=1e-5)


# The threshold, FNMR and slope on FG-NET: faceage's own in float32, and plain facenet-pytorch's.
# They differ because faceage steadies each box. The slope's standard error is 0.006.
PINNED = {"msp": (0.57397, 0.45185, -0.05005), "all": (0.69909, 0.92601, -0.08622)}
PLAIN = {"msp": (0.573, 0.46, -0.046), "all": (0.698, 0.93, -0.085)}


@pytest.mark.parametrize("protocol", ["msp", "all"])
def test_fgnet_keeps_its_figures_close_to_plain_facenet_pytorch(
    protocol, faceage_command, real_data, real_weights, cache, tmp_path
):
    code, output = faceage_command(
        "evaluate", "data=fgnet", f"data.path={real_data / 'FGNET'}", f"protocol={protocol}",
        f"matcher.weights={real_weights}", "matcher.precision=float32",
        f"cache={cache.root}", "out=run",
    )  # fmt: skip
    assert code == 0
    assert "below the threshold from the start" in output
    assert "report.html" in output
    results = faceage.Run(tmp_path / "run").results
    point, slope = results["operating_points"][0], results["models"]["B_T"]["fixed"]["lapse"]
    ours = point["threshold"], point["fnmr"], slope
    assert ours == pytest.approx(PINNED[protocol], abs=1e-4)
    assert (np.abs(np.subtract(ours, PLAIN[protocol])) < [0.01, 0.03, 0.005]).all()
    assert results["counts"]["failed_images"] <= 3
    study = faceage.Run(tmp_path / "run").result
    bins = same_group(study.rejections_by_lapse, study.periods.iloc[0])
    curve = same_group(study.predict(bins["lapse_mean"]), study.periods.iloc[0])["rejected"]
    assert (bins["rejected_low"].to_numpy() <= curve).all()
    assert (curve <= bins["rejected_high"].to_numpy()).all()
    if protocol == "msp":
        assert [
            results["counts"][key] for key in ("images", "subjects", "genuine", "impostor")
        ] == [311, 41, 270, 47_086]
    config = yaml.safe_load((tmp_path / "run/config.yaml").read_text("utf-8"))
    assert config["weights_sha256"] == file_digest(real_weights)
    assert "torch" in config["versions"]


@pytest.mark.parametrize("time", ["date", "age"])
def test_the_three_required_columns_are_enough(tmp_path, time):
    manifest, vectors = simulated.embeddings(simulated.genuine_scores(20), dimensions=24)
    manifest["date"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(
        (manifest["age"] * 365.25).round(), "D"
    )
    np.save(tmp_path / "vectors.npy", vectors)
    data, matcher = (
        faceage.Frame(manifest[["path", "subject", time]]),
        faceage.Embeddings(tmp_path / "vectors.npy"),
    )
    run = faceage.evaluate(data, matcher, analysis=QUICK, out=tmp_path / "run")
    assert run.results["models"]["B_T"]["fixed"]["lapse"] < 0
    assert ("The age is unknown" in str(run)) == (time == "date")
