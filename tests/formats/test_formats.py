"""What each format version stored still opens. Add a folder for a new version; never edit one.

The examples in `1/` were written by commit 54a7f47, from drawn faces and simulated scores. Their
pages and figures are left out. The expected numbers are what that commit computed from them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import faceage
from faceage.quality.rqs import RankedQuality
from faceage.synthetic.cohort import sittings
from faceage.synthetic.drawing import photograph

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


def waves(height, width):
    y, x = np.mgrid[:height, :width]
    channels = [127 + 100 * np.sin(x / 3 + phase) * np.cos(y / 4) for phase in range(3)]
    return np.stack(channels, -1).astype(np.uint8)[None]


def test_a_cnn_of_format_1(cache):
    matcher = faceage.CNN(FIRST / "cnn", "float32").prepared(cache, "cpu")
    template = matcher.extractor("cpu")(waves(32, 32))[0, ::128]
    np.testing.assert_allclose(template, [-0.0326792, -0.1463609, 0.0488781, 0.0540944], atol=1e-5)
    assert matcher.results()["best"] == faceage.Run(FIRST / "cnn").results["best"]


def test_an_own_race_bias_matcher_of_format_1(cache):
    matcher = faceage.OwnRaceBias(FIRST / "orb").prepared(cache, "cpu")
    upright, upside_down = waves(11, 10), waves(11, 10)[:, ::-1].copy()
    reference, probe = map(matcher.extractor("cpu"), (upright, upside_down))
    np.testing.assert_allclose(reference[0, ::4], [0.4428758, -0.2018050, -0.4051102], atol=1e-5)
    assert matcher.compare(reference, probe).item() == pytest.approx(-7.4624686, rel=1e-4)


def test_a_quality_measure_of_format_1():
    crops = np.stack([photograph(sitting)[36:164:2, 16:144:2] for sitting in sittings(1, 0)[:3]])
    qualities = RankedQuality(FIRST / "rqs").extractor("cpu")(crops)
    np.testing.assert_allclose(qualities, [62.297417, 61.55291, 65.373314], atol=0.01)


def test_an_analysis_and_a_comparison_of_format_1(tmp_path):
    run, comparison = faceage.Run(FIRST / "analyze"), faceage.Run(FIRST / "comparison")
    again = faceage.compare([run, run], names=["Old", "Twin"], out=tmp_path / "again").results
    for name, stored in comparison.results["runs"][0].items():  # whose period was model B_T's
        assert again["runs"][0][name.replace("reenroll", "model_reenroll")] == pytest.approx(stored)
    assert again["models"]["Old"]["curved"]["fixed"] == pytest.approx(
        run.results["models"]["curved"]["fixed"]
    )
    assert comparison.table("runs")["run"].tolist() == ["Old", "New"]


@pytest.mark.parametrize("name", sorted(path.parent.name for path in FIRST.glob("*/results.json")))
def test_every_file_of_a_stored_run_opens(name):
    run = faceage.Run(FIRST / name)
    assert run.results["format"] == 1
    assert run.config["versions"]["faceage"] == "0.1.0"
    for file in [*run.folder.glob("*.parquet"), *run.folder.glob("tables/*.csv")]:
        assert len(run.table(file.stem).columns)


def test_a_newer_format_is_refused(tmp_path, cache):
    shutil.copytree(FIRST, tmp_path, dirs_exist_ok=True)
    for record in (tmp_path / "study/results.json", tmp_path / "eigenfaces/model.json"):
        record.write_text(json.dumps(json.loads(record.read_bytes()) | {"format": 99}))
    with pytest.raises(faceage.FaceageError, match="newer faceage"):
        faceage.compare([tmp_path / "study"] * 2, out=tmp_path / "out")
    with pytest.raises(faceage.FaceageError, match="newer faceage"):
        faceage.Eigenfaces(tmp_path / "eigenfaces").prepared(cache, "cpu")
