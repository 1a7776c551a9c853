"""The results of `embed` and `train` come back from their folders, and can be saved again."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import faceage

STORED = Path(__file__).parents[1] / "formats" / "1"


def test_embeddings_come_back_with_their_statuses_and_cautions(few_photos, cache, tmp_path):
    paths = [few_photos.parent / path for path in pd.read_csv(few_photos)["path"]]
    paths[0].unlink()
    shutil.copy(paths[1], paths[2])
    data, matcher = faceage.Manifest(few_photos), faceage.Eigenfaces(components=1)
    options = {"faces": faceage.Faces(cropped=True), "train_share": 0.6, "cache": cache.root}
    run = faceage.embed(data, matcher, out=tmp_path / "run", **options)
    assert run.result.counts == {"images": 10, "failed_images": 2}
    assert [caution.code for caution in run.result.cautions] == ["duplicate"]

    for folder in (run.folder, run.result.save(tmp_path / "again").folder):
        reopened = faceage.Run(folder)
        pd.testing.assert_frame_equal(reopened.result.images, run.result.images)
        np.testing.assert_array_equal(reopened.result.embeddings, run.result.embeddings)
        assert reopened.result.summary() == run.summary
        assert reopened.config == run.config | {"out": str(folder)}

    np.save(run.folder / "embeddings.npy", -run.result.embeddings)
    with pytest.raises(faceage.FaceageError, match="damaged"):
        _ = faceage.Run(run.folder).result


def test_released_embeddings_open():
    embedded = faceage.Run(STORED / "embed").result
    assert embedded.counts == {"images": 85, "failed_images": 0}
    assert embedded.embeddings.shape == (85, 3)
    assert str(embedded).startswith("Embedded 85 of 85 images with Eigenfaces.")


@pytest.mark.parametrize("name", ["cnn", "orb", "rqs"])
def test_a_released_model_opens_and_its_copy_stands_alone(name, tmp_path):
    stored = faceage.Run(shutil.copytree(STORED / name, tmp_path / "stored"))
    assert stored.result.counts == stored.results.get("counts")
    assert stored.result.best == stored.results.get("best")
    record, copy = stored.result.record(), stored.result.save(tmp_path / "copy")
    shutil.rmtree(stored.folder)

    assert copy.config["data"] == stored.config["data"]  # which tells who was trained on
    for trained in (copy.result, faceage.Run(copy.folder).result):
        assert trained.record() == record
        assert f"weights={copy.folder}" in str(trained)
        assert (trained.log is None) == (name != "cnn")
        (model,) = [trained.matcher] if trained.matcher else trained.quality.models()
        crops = np.random.default_rng(0).integers(
            256, size=(2, model.crop.height, model.crop.width, 3), dtype=np.uint8
        )
        assert np.isfinite(model.extractor("cpu")(crops)).all()


@pytest.mark.parametrize("target", ["mine.Matcher", "faceage.embed"])
def test_a_folder_cannot_name_code_to_run(target, tmp_path):
    folder = shutil.copytree(STORED / "orb", tmp_path / "model")
    config = faceage.Run(folder).config | {"matcher": {"_target_": target}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(faceage.FaceageError, match="not one of faceage's matchers"):
        _ = faceage.Run(folder).result


@pytest.mark.slow
def test_a_fully_cached_run_does_not_import_lightning(cache, tmp_path):
    program = f"""
import sys, faceage
matcher = faceage.CNN(training=faceage.Training(epochs=1))
options = dict(faces=faceage.Faces(cropped=True), train_share=0.5, cache={str(cache.root)!r})
faceage.embed(faceage.Synthetic(10), matcher, **options)
print("lightning" in sys.modules)
"""
    command = [sys.executable, "-c", program]
    imported = [subprocess.check_output(command, cwd=tmp_path, text=True) for _ in range(2)]
    assert imported == ["True\n", "False\n"]
