"""Sweeps, serially and through each launcher."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import faceage
from faceage.cli.config import compose
from faceage.cli.sweep import Sweep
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


def can_isolate():
    return shutil.which("unshare") and not subprocess.run([*ISOLATED, "true"]).returncode


def table_of(folder):
    return pd.read_csv(folder / "runs.csv").set_index("run")


@pytest.mark.slow
def test_a_failed_job_costs_no_other_and_a_second_run_skips_only_what_is_unchanged(
    faceage_command, undrawn, vectors, tmp_path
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
    for shared in ("report.html", "results.json"):
        text = (folder / "comparison" / shared).read_text("utf-8")
        assert "path=file 3" in text
        assert ".npy" not in text
    assert faceage_command("compare", f"runs={folder}", QUICK, "out=again")[0] == 0
    assert (
        faceage.Run(tmp_path / "again").results["differences"]
        == faceage.Run(folder / "comparison").results["differences"]
    )


@pytest.mark.slow
def test_all_jobs_leave_out_the_subjects_that_any_trains_on(
    faceage_command, undrawn, cohort, cache, tmp_path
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


@pytest.mark.parametrize("lost", ["report.html", "genuine.parquet", "checksums.json"])
@pytest.mark.slow
def test_a_damaged_job_runs_again_and_is_kept(faceage_command, undrawn, tmp_path, lost):
    simulated.genuine_scores(12)[["subject", "lapse_years", "score"]].to_csv("g.csv")
    words = ["analyze", "-m", "scores=g.csv", "name=a,b", "analysis.bootstrap=0", "out=sweep"]
    faceage_command(*words)
    (job,) = tmp_path.glob("sweep/name=a-*")
    (job / lost).write_bytes((job / lost).read_bytes()[:100])
    assert faceage_command(*words)[0] == 0
    assert table_of(tmp_path / "sweep")["status"].tolist() == ["done", "skipped"]
    assert (tmp_path / "sweep/comparison/report.html").exists()
    assert len(list(tmp_path.glob(f"sweep/earlier/*/{job.name}/results.json"))) == 1


@pytest.mark.slow
def test_a_released_sweep_is_compared_without_its_file_names(undrawn, tmp_path):
    for job in "ab":
        shutil.copytree(Path(__file__).parents[1] / "formats/1/analyze", tmp_path / "sweep" / job)
    labels = ["scores=jane.csv (seed=1)", "scores=john (name=b, max_fnmr=1e-2)"]
    table = pd.DataFrame({"run": labels, "status": "done", "folder": ["a", "b"]})
    table.to_csv(tmp_path / "sweep/runs.csv", index=False)
    run = faceage.compare([tmp_path / "sweep"], out=tmp_path / "out")
    assert list(run.results["models"]) == ["scores (seed=1)", "scores (name=b, max_fnmr=1e-2)"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("matcher=cnn,orb matchers.orb.component=3", "Did you mean matcher.components?"),
        ("analysis.bootsrap=5,6", "Did you mean analysis.bootstrap?"),
        ("experiment=compare_matchers matcher.metric=cosine", "no setting matcher.metric."),
    ],
)
def test_a_misspelled_key_starts_no_job(faceage_command, tmp_path, words, message):
    assert message in faceage_command("evaluate", "-m", "data=synthetic", *words.split())[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "hold_out"),
    [
        ("experiment=compare_matchers", True),
        ("matcher=facenet,orb matchers.orb.weights=mine", False),
        ("matcher=orb seed=1,2", False),
    ],
)
def test_subjects_are_held_out_only_if_one_of_several_matchers_is_fitted(words, hold_out):
    assert Sweep.plan("evaluate", words.split()).hold_out is hold_out


@pytest.mark.slow
def test_an_experiment_of_the_users_sweeps_keys_that_no_file_declares(
    faceage_command, undrawn, vectors, tmp_path
):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    params = "{analysis.min_group: '3,4', +analysis.fpir: '0.1', analysis.max_fnmr: '0.1,0.2'}"
    (tmp_path / "mine/experiment/grid.yaml").write_text(
        f"# @package _global_\nhydra: {{sweeper: {{params: {params}}}}}"
    )
    words = ["--config-dir", "mine", "experiment=grid", "analysis.max_fnmr=0.3", "out=sweep"]
    code, output = faceage_command("evaluate", "-m", *words, *vectors, "matcher.path=short.npy")
    assert code == 0, output
    table = table_of(tmp_path / "sweep")
    assert table["analysis.min_group"].tolist() == [3, 4]
    assert table["analysis.max_fnmr"].tolist() == [0.3, 0.3]


def test_two_sweeps_do_not_share_a_folder(faceage_command):
    words = ["-m", "scores=g.csv", "name=a,b", "out=sweep"]
    with Sweep.plan("analyze", words).claimed():
        assert "Another run is writing" in faceage_command("analyze", *words)[1]


@pytest.mark.parametrize(
    ("words", "leases"),
    [
        ("", [1]),
        ("device=cpu trainer.devices=2", [None]),
        ("device=cpu,auto trainer.devices=1,4", [None, None, 1, 4]),
    ],
)
def test_slurm_leases_what_each_job_uses(words, leases):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    launches = Sweep.plan("evaluate", ["launcher=slurm", *words.split()]).launches()
    configs = [compose("evaluate", launch) for launch in launches]
    assert [config.hydra.launcher.gpus_per_node for config in configs] == leases


LEASED = """
import faceage

class Leased(faceage.ImageMatcher):
    def __init__(self):
        import ray
        raise faceage.FaceageError(f"leased {len(ray.get_gpu_ids())}")

    extractor = compare = None
"""


@pytest.mark.posix
@pytest.mark.slow
def test_a_ray_cluster_is_joined_and_leases_what_each_job_uses(tmp_path):
    """The cluster has one node, which claims two GPUs that this machine need not have."""
    pytest.importorskip("hydra_plugins.hydra_ray_launcher")
    if not can_isolate():
        pytest.skip("no network namespace can be made here")
    (tmp_path / "leased.py").write_text(LEASED)
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray looks for a cloud
    with tempfile.TemporaryDirectory() as short:  # a socket's path has a limit
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        own = {"HOME": str(tmp_path), "RAY_TMPDIR": short, "RAY_AUTH_TOKEN": "only for this test"}
        cluster = f"{Path(sys.executable).parent}/ray start --head --num-cpus=2 --num-gpus=2"
        sweep = "evaluate -m launcher=ray hydra.launcher.ray.init.address=auto data=synthetic"
        jobs = "matcher=leased.Leased device=cpu,auto trainer.devices=1,2 out=sweep"
        script = (
            f"{cluster} --include-dashboard=false && {sys.executable} -m faceage {sweep} {jobs}"
        )
        # In a namespace of their own, the cluster's processes end with the script.
        ended = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script]
        subprocess.run([*ISOLATED, *ended], cwd=tmp_path, env=os.environ | quiet | own, timeout=300)
    assert table_of(tmp_path / "sweep")["error"].tolist() == [f"leased {n}" for n in (0, 0, 1, 2)]


def test_a_sweep_leaves_a_users_folder_alone(faceage_command, vectors):
    code, output = faceage_command(
        "evaluate", "-m", *vectors, "matcher.path=vectors.npy,short.npy", "out=."
    )
    assert code == 1
    assert "is not a sweep's folder" in output


@pytest.mark.parametrize(("launcher", "plugin"), [("local", "submitit"), ("ray", "ray")])
@pytest.mark.slow
def test_a_launcher_gives_the_serial_numbers(
    faceage_command, undrawn, vectors, tmp_path, launcher, plugin
):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}_launcher")
    prefix = ISOLATED if launcher == "ray" else []
    if prefix and not can_isolate():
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


@pytest.mark.slow
def test_optuna_searches_on_the_validation_figure(faceage_command, cache, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    import yaml

    data = ["data=synthetic", "data.subjects=40", f"cache={cache.root}", "out=search"]
    tiny = ["matcher.training.epochs=1", "hydra.sweeper.n_trials=2"]
    assert faceage_command("train", "-m", "experiment=search_cnn", *data, *tiny)[0] == 0
    best = yaml.safe_load((tmp_path / "search/.jobs/optimization_results.yaml").read_text())
    assert best["best_value"] == pytest.approx(table_of(tmp_path / "search")["validation"].max())
