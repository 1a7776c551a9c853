"""Fixtures for all tests. Real data and oracles are found through environment variables."""

import os
import shutil
import sys
from pathlib import Path

import hypothesis
import pandas as pd
import pytest

from faceage import cli
from faceage.storage.cache import Cache
from faceage.synthetic.source import Synthetic

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


PASSED = "faceage/passed"  # in pytest's cache: the tests that passed in the last run without --rest
passed = []


def pytest_addoption(parser):
    parser.addoption(
        "--rest", action="store_true", help="leave out the tests that passed in the last plain run"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--rest"):
        done = set(config.cache.get(PASSED, []))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in done])
        items[:] = [item for item in items if item.nodeid not in done]


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        passed.append(report.nodeid)


def pytest_sessionfinish(session):
    if not session.config.getoption("--rest") and hasattr(session.config, "cache"):
        session.config.cache.set(PASSED, passed)


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("it needs POSIX signals, file modes or links")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no CUDA device")


def from_environment(name):
    if not os.environ.get(name):
        pytest.skip(f"{name} is not set")
    return Path(os.environ[name]).resolve()


@pytest.fixture(scope="session")
def real_data():
    """The folder with FGNET/, lfw_groups/, orl/, scores/, names/ and weights/."""
    return from_environment("FACEAGE_TEST_DATA")


@pytest.fixture(scope="session")
def real_weights():
    """FaceNet trained on CASIA-WebFace."""
    return from_environment("FACEAGE_TEST_WEIGHTS")


@pytest.fixture(scope="session")
def oracles():
    """The folder with lme4_reference.R and simulate_scores.py."""
    return from_environment("FACEAGE_TEST_ORACLES")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One cache for the whole session, so that each image is detected once."""
    return Cache(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cohort(cache):
    """40 synthetic subjects, as a `Dataset`. Its manifest is `cohort.root / "manifest.csv"`."""
    return Synthetic(subjects=40).load(cache)


@pytest.fixture
def user_cache(tmp_path_factory, monkeypatch):
    """Give the processes that a test starts one default cache, apart from the user's own."""
    monkeypatch.setenv("FACEAGE_CACHE", str(tmp_path_factory.getbasetemp() / "user-cache"))


@pytest.fixture
def undrawn(monkeypatch):
    """Write pages without drawing their figures, which takes most of a small run's time."""
    monkeypatch.setattr("faceage.page.blocks._save", lambda *_: b"")


@pytest.fixture(scope="module")
def undrawn_in_module():
    """`undrawn`, for a module whose own fixtures write pages."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("faceage.page.blocks._save", lambda *_: b"")
        yield


@pytest.fixture
def few_photos(cohort, tmp_path):
    """The manifest of a private copy of three synthetic subjects, free to change."""
    rows = pd.read_csv(cohort.root / "manifest.csv").groupby("subject").head(4).head(12)
    folder = tmp_path / "photos"
    folder.mkdir()
    for path in rows["path"]:
        shutil.copy(cohort.root / path, folder)
    rows.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


@pytest.fixture
def faceage_command(monkeypatch, capsys, tmp_path):
    """Run `faceage WORDS` in this process, from `tmp_path`. Gives the exit code and all output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("FACEAGE_CACHE", str(tmp_path / "user-cache"))

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["faceage", *map(str, words)])
        try:
            cli.main()
            code = 0
        except SystemExit as stop:
            code = stop.code
        output = capsys.readouterr()
        return code, output.out + output.err

    return run
