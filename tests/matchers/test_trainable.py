"""The saved folder, and who a trained matcher remembers."""

import json

import numpy as np
import pandas as pd
import pytest

from faceage.datasets.dataset import Population
from faceage.errors import FaceageError
from faceage.faces.crop import Crop
from faceage.matchers.cnn import CNN
from faceage.matchers.eigenfaces import Eigenfaces
from faceage.matchers.trainable import TrainingSet

IMAGES = pd.DataFrame({"subject": ["Alice", "Alice", "Bruno", "Bruno"], "digest": list("wxyz")})


@pytest.fixture
def fitted(tmp_path):
    crops = np.random.default_rng(0).integers(256, size=(4, 22, 20, 3), dtype=np.uint8)
    matcher = Eigenfaces(components=2, crop=Crop(20, 22, "eyes"))
    return matcher.fit(TrainingSet(crops, IMAGES, "a test", Population("here"), 0), tmp_path)


def test_the_folder_brings_its_own_settings_and_names_nobody(fitted, cache, tmp_path):
    assert Eigenfaces(tmp_path).prepared(cache, "cpu") == fitted
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "weights.safetensors"]
    assert "Alice" not in (tmp_path / "model.json").read_text()


def test_an_id_is_the_same_person_only_in_the_same_population(fitted):
    images = pd.DataFrame({"subject": ["Alice", "Carla"], "digest": ["a", "b"]})
    assert fitted.has_seen(images, Population("here")).tolist() == [True, False]
    assert fitted.has_seen(images, Population("elsewhere")).tolist() == [False, False]


def test_one_known_photograph_gives_its_subject_away_under_any_id(fitted):
    images = pd.DataFrame({"subject": ["1", "1", "2"], "digest": ["a", "y", "b"]})
    assert fitted.has_seen(images, Population("elsewhere")).tolist() == [True, True, False]


def test_another_kind_a_damaged_file_and_a_newer_format_are_refused(fitted, cache, tmp_path):
    with pytest.raises(FaceageError, match="of eigenfaces, not of cnn"):
        CNN(tmp_path).prepared(cache, "cpu")
    (tmp_path / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(FaceageError, match="damaged"):
        Eigenfaces(tmp_path).prepared(cache, "cpu")
    (tmp_path / "model.json").write_text(json.dumps({"format": 99, "kind": "eigenfaces"}))
    with pytest.raises(FaceageError, match="newer"):
        Eigenfaces(tmp_path).prepared(cache, "cpu")
