"""The demo, from the built wheel, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import faceage


@pytest.mark.slow
def test_the_demo_runs_from_the_wheel(user_cache, tmp_path):
    root, site = Path(__file__).parents[1], tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, root],
        check=True,
    )
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *tmp_path.glob("*.whl"), site], check=True
    )
    for name in ("quality/weights/model.json", "__init__.pyi", "py.typed"):
        assert (site / "faceage" / name).exists()
    program = "from faceage.cli import config, main; print(config.CONFIGS); main()"
    smaller = ["data.subjects=80", "analysis.bootstrap=20"]
    command = [sys.executable, "-c", program, "demo", *smaller, "out=demo"]
    output = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True
    )

    assert output.startswith(str(site / "faceage/configs"))
    assert "These faces are synthetic" in output
    assert faceage.Run(tmp_path / "demo/remedies").result.headline in output
    eigenfaces, orb, cnn = (
        faceage.Run(tmp_path / "demo" / name).results for name in ("", "orb", "cnn")
    )
    assert eigenfaces["counts"]["failed_images"] <= 0.05 * eigenfaces["counts"]["images"]
    assert {entry["status"] for entry in eigenfaces["models"]["B_T"]["tolerated"]} == {
        "within_observed"
    }
    fnmr = [study["operating_points"][0]["fnmr"] for study in (cnn, eigenfaces, orb)]
    assert fnmr[0] < min(fnmr[1:])
    assert (
        faceage.Run(tmp_path / "demo/comparison").results["counts"]["subjects"] == 56
    )  # 70% of 80
