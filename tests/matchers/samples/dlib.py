"""dlib's real files, from the face-recognition-models package."""

import importlib.util
from pathlib import Path

import pytest


def models():
    pytest.importorskip("dlib", reason="the dlib extra is not installed")
    # Only located, since importing it needs pkg_resources.
    if not (package := importlib.util.find_spec("face_recognition_models")):
        pytest.skip("face-recognition-models is not installed")
    return Path(package.origin).parent / "models"


def overrides(folder):
    return [f"matcher.weights={models()}"]
