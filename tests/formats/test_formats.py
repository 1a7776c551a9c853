"""What each format version stored still opens. Add a folder for a new version; never edit one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import faceage

FIRST = Path(__file__).parent / "1"


def test_a_run_folder_of_format_1(tmp_path):
    run = faceage.Run(FIRST / "study")
    again = faceage.compare([run, run], out=tmp_path / "again").results["runs"][0]
    stored = run.results["operating_points"][0]
    assert (again["threshold"], again["fnmr"]) == (stored["threshold"], stored["fnmr"])
    assert again["slope"] == pytest.approx(run.results["models"]["B_T"]["fixed"]["lapse"])


def test_a_saved_matcher_of_format_1(cache):
    matcher = faceage.Eigenfaces(FIRST / "eigenfaces").prepared(cache, "cpu")
    template = matcher.extractor("cpu")(np.arange(330).astype(np.uint8).reshape(1, 11, 10, 3))
    np.testing.assert_allclose(template, [[-1.1690844, 1.120538, -1.1175696]], rtol=1e-4)


def test_a_newer_format_is_refused(tmp_path, cache):
    shutil.copytree(FIRST, tmp_path, dirs_exist_ok=True)
    for record in (tmp_path / "study/results.json", tmp_path / "eigenfaces/model.json"):
        record.write_text(json.dumps(json.loads(record.read_bytes()) | {"format": 99}))
    with pytest.raises(faceage.FaceageError, match="newer faceage"):
        faceage.compare([tmp_path / "study"] * 2, out=tmp_path / "out")
    with pytest.raises(faceage.FaceageError, match="newer faceage"):
        faceage.Eigenfaces(tmp_path / "eigenfaces").prepared(cache, "cpu")
