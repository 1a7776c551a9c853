"""`faceage train`, from the command line."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from faceage.matchers.cnn import CNN

pytestmark = pytest.mark.slow
QUICK = ["matcher=cnn", "matcher.training.epochs=3", "matcher.training.batch_size=16"]
QUICK += ["matcher.training.check_every=4", "train_share=0.3"]


@pytest.fixture
def data(cohort, cache):
    words = ["data=synthetic", "data.subjects=40", "faces.cropped=true", "device=cpu"]
    return [*words, f"cache={cache.root}"]


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_trained_cnn_is_used_without_its_subjects(faceage_command, data, tmp_path):
    code, output = faceage_command("train", *QUICK, *data, "out=model")
    assert code == 0, output
    recorded, log = results(tmp_path / "model"), pd.read_csv(tmp_path / "model/logs/metrics.csv")
    assert recorded["validation"] == pytest.approx(log["validation"].max())
    assert faceage_command("embed", "matcher=cnn", "matcher.weights=model", *data, "out=e")[0] == 0
    images = pd.read_parquet(tmp_path / "e/images.parquet")
    assert images["subject"][images["trained_on"]].nunique() == recorded["counts"]["subjects"] == 12


@pytest.mark.posix
def test_a_killed_run_resumes_to_the_same_weights(faceage_command, data, cache, tmp_path):
    words = ["train", *QUICK, *data, "matcher.margin.name=adaface", "matcher.training.age_weight=1"]
    words.append("matcher.training.loggers=[CSVLogger,tests.training.fatal.FatalLogger]")
    assert faceage_command(*words, "out=unbroken")[0] == 0

    settings = {"DIE_AT_STEP": "12", "PYTHONPATH": str(Path(__file__).parents[2])}
    settings["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    command = [sys.executable, "-m", "faceage", *words, "out=resumed"]
    assert subprocess.run(command, env=os.environ | settings).returncode == -signal.SIGKILL
    assert not (tmp_path / "resumed").exists()
    (checkpoint,) = cache.folder("checkpoints").glob("*/last.ckpt")
    assert torch.load(checkpoint, weights_only=True)["global_step"] == 8

    code, output = faceage_command(*words, "out=resumed")
    assert code == 0 and "Resuming at step 8" in output
    for name in ("weights.safetensors", "last/weights.safetensors", "logs/metrics.csv"):
        unbroken, resumed = (tmp_path / run / name for run in ("unbroken", "resumed"))
        assert unbroken.read_bytes() == resumed.read_bytes()
    assert not checkpoint.exists()


def test_two_processes_train_one_model(faceage_command, data, cache, tmp_path):
    code, output = faceage_command("train", "-m", *QUICK, *data, "trainer.devices=2", "out=sweep")
    assert code == 0, output
    (model,) = (path.parent for path in tmp_path.glob("sweep/*/model.json"))
    log = pd.read_csv(model / "logs/metrics.csv")
    assert log["step"].is_unique and log["identity_loss"].iloc[-1] < log["identity_loss"].iloc[0]
    extract = CNN(model).prepared(cache, "cpu").extractor("cpu")
    assert np.isfinite(extract(np.zeros((1, 64, 64, 3), np.uint8))).all()


@pytest.mark.parametrize("name", ["eigenfaces", "orb"])
def test_the_pca_matchers_are_saved_the_same_way(name, faceage_command, data, tmp_path):
    code, output = faceage_command("train", f"matcher={name}", *data, "out=model")
    assert code == 0, output
    assert json.loads((tmp_path / "model/model.json").read_text())["kind"] == name
    assert results(tmp_path / "model")["validation"] is None


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("matcher=facenet", "finetune_facenet"),
        ("matcher=cnn matcher.weights=old", "trained already"),
        ("matcher=eigenfaces trainer.devices=2", "Only matcher=cnn"),
        ("matcher=cnn trainer.num_nodes=2", "needs srun"),
        ("matcher=cnn trainer.devices=3", "multiple of 3"),
        ("matcher=cnn train_share=0.05", "validation_share=0"),
        ("matcher=cnn matcher.margin.name=sphere", "'arcface', 'cosface' or 'adaface'"),
        ("matcher=cnn matcher.training.loggers=[Diary]", "Diary cannot be used"),
        ("matcher=cnn matcher.backbone.name=iresnet matcher.crop={width:64}", "crop of 112"),
        ("experiment=finetune_facenet matcher.backbone.pretrained=no.pt", "is not a file"),
    ],
)
def test_faults_name_their_fix(words, advice, faceage_command, data, tmp_path):
    code, output = faceage_command("train", *words.split(), *data, "out=model")
    assert code == 1 and advice in output
    assert not (tmp_path / "model").exists()
