"""Sweeps, serially and through each launcher."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import faceage
from tests import simulated

QUICK = "analysis.bootstrap=30"
# Ray runs in a network namespace that has only loopback.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


@pytest.fixture
def vectors(tmp_path):
    table = simulated.genuine_scores(40).assign(gender="", race="")
    manifest, file = simulated.save_embeddings(tmp_path, table, dimensions=24)
    np.save(tmp_path / "short.npy", np.load(file)[:, :16])
    return [f"data.path={manifest}", "matcher=embeddings", QUICK]


def table_of(folder):
    return pd.read_csv(folder / "runs.csv").set_index("run")


def test_a_failed_job_costs_no_other_and_a_second_run_skips_only_what_is_unchanged(
    faceage_command, vectors, tmp_path
):
    words = ["evaluate", "-m", *vectors, "matcher.path=vectors.npy,later.npy,short.npy"]
    code, output = faceage_command(*words)
    (folder,) = (tmp_path / "runs").iterdir()
    assert code == 1
    assert "later.npy is not a file" in output
    assert table_of(folder)["status"].tolist() == ["done", "failed", "done"]
    assert len(faceage.Run(folder / "comparison").results["runs"]) == 2

    shutil.copy(tmp_path / "vectors.npy", tmp_path / "later.npy")
    np.save(tmp_path / "short.npy", np.load(tmp_path / "vectors.npy")[:, :20])
    assert faceage_command(*words)[0] == 0
    table = table_of(folder)
    assert table["status"].tolist() == ["skipped", "done", "done"]
    assert table["folder"].is_unique
    assert len(list(folder.glob("earlier/*/comparison/report.html"))) == 1
    assert table.loc["path=later.npy", "fnmr"] == table.loc["path=vectors.npy", "fnmr"]
    assert str(tmp_path) not in (folder / "comparison/report.html").read_text("utf-8")
    assert faceage_command("compare", f"runs={folder}", QUICK, "out=again")[0] == 0
    assert (
        faceage.Run(tmp_path / "again").results["differences"]
        == faceage.Run(folder / "comparison").results["differences"]
    )


def test_all_jobs_leave_out_the_subjects_that_any_trains_on(
    faceage_command, cohort, cache, tmp_path
):
    np.save(tmp_path / "given.npy", np.random.default_rng(0).normal(size=(len(cohort.images), 8)))
    data = ["data=synthetic", "data.subjects=40", f"cache={cache.root}", QUICK, "out=sweep"]
    assert (
        faceage_command(
            "evaluate",
            "-m",
            *data,
            "matcher=embeddings,eigenfaces",
            "matchers.embeddings.path=given.npy",
        )[0]
        == 0
    )
    assert table_of(tmp_path / "sweep")["subjects"].tolist() == [28, 28]
    assert (
        faceage.Run(tmp_path / "sweep/comparison").results["left_out"]["embeddings"]["genuine"] == 0
    )


def test_a_sweep_leaves_a_users_folder_alone(faceage_command, vectors):
    code, output = faceage_command(
        "evaluate", "-m", *vectors, "matcher.path=vectors.npy,short.npy", "out=."
    )
    assert code == 1
    assert "is not a sweep's folder" in output


@pytest.mark.parametrize(("launcher", "plugin"), [("local", "submitit"), ("ray", "ray")])
def test_a_launcher_gives_the_serial_numbers(faceage_command, vectors, tmp_path, launcher, plugin):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}_launcher")
    prefix = ISOLATED if launcher == "ray" else []
    if prefix and (not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("no network namespace can be made here")
    words = ["evaluate", "-m", *vectors, "matcher.path=vectors.npy,short.npy", "device=cpu"]
    faceage_command(*words, "out=serial")
    subprocess.run(
        [*prefix, sys.executable, "-m", "faceage", *words, f"launcher={launcher}", "out=launched"],
        check=True,
        timeout=200,
    )
    pd.testing.assert_frame_equal(table_of(tmp_path / "launched"), table_of(tmp_path / "serial"))
    assert (tmp_path / "launched/comparison/report.html").exists()


def test_optuna_searches_on_the_validation_figure(faceage_command, cache, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    import yaml

    data = ["data=synthetic", "data.subjects=40", f"cache={cache.root}", "out=search"]
    tiny = ["matcher.training.epochs=1", "hydra.sweeper.n_trials=2"]
    assert faceage_command("train", "-m", "experiment=search_cnn", *data, *tiny)[0] == 0
    best = yaml.safe_load((tmp_path / "search/.jobs/optimization_results.yaml").read_text())
    assert best["best_value"] == pytest.approx(table_of(tmp_path / "search")["validation"].max())
