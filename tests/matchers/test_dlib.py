"""The dlib backend, against dlib's own pipeline."""

import sys

import numpy as np
import pytest
from PIL import Image

from faceage.commands.embed import embed
from faceage.datasets.manifest import Manifest
from faceage.errors import FaceageError
from faceage.matchers.dlib import LANDMARKS, NETWORK, Dlib
from tests.matchers.samples.dlib import models


@pytest.mark.slow
def test_templates_agree_with_dlibs_own_pipeline(real_data, cache, tmp_path):
    folder = models()
    import dlib

    files = [real_data / "lfw_groups" / f"s000{n}" / f"s000{n}_1.jpg" for n in range(6)]
    rows = [f"{file},{file.parent.name}" for file in files]
    (manifest := tmp_path / "faces.csv").write_text("\n".join(["path,subject", *rows]))
    run = embed(Manifest(manifest), Dlib(folder), cache=cache.root, out=tmp_path / "run")
    ours = np.load(run.folder / "embeddings.npy")

    detect = dlib.get_frontal_face_detector()
    landmarks = dlib.shape_predictor(str(folder / LANDMARKS))
    network = dlib.face_recognition_model_v1(str(folder / NETWORK))
    theirs = []
    for file in files:
        image = np.array(Image.open(file).convert("RGB"))
        box = min(detect(image), key=lambda box: abs(box.center().x - image.shape[1] / 2))
        theirs.append(network.compute_face_descriptor(image, landmarks(image, box)))
    distances = np.linalg.norm(ours[:, None] - np.array(theirs), axis=-1)
    assert distances.diagonal().max() < 0.2  # dlib takes up to 0.6 for one person
    np.testing.assert_allclose(Dlib(folder).compare(ours, np.array(theirs)), -distances, atol=1e-4)


def test_missing_or_damaged_files_are_named(tmp_path):
    models()
    with pytest.raises(FaceageError, match=NETWORK):
        Dlib(tmp_path).card()
    for name in (NETWORK, LANDMARKS):
        (tmp_path / name).write_text("<html>")
    with pytest.raises(FaceageError, match="cannot read"):
        Dlib(tmp_path).extractor("cpu")


def test_a_replaced_file_is_noticed_by_the_next_run(cache, tmp_path):
    matcher, digests = Dlib(tmp_path), set()
    for content in ("one", "two"):
        for name in (NETWORK, LANDMARKS):
            (tmp_path / name).write_text(content)
        digests.add(matcher.prepared(cache, "cpu").card().weights_sha256)
    assert len(digests) == 2


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dlib", None)
    with pytest.raises(FaceageError, match=r"\[dlib\]"):
        Dlib(tmp_path).extractor("cpu")
