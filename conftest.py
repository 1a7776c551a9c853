"""What the examples in docstrings may use, besides `faceage`, `np` and `pd`."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import faceage
from tests import simulated

DEMO = "faceage.commands.demo.demo"
SLOW_EXAMPLES = [DEMO]


def pytest_itemcollected(item):
    if item.name in SLOW_EXAMPLES:
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def _examples(request):
    """Each runs in an empty folder, with one cache for all. Saved pages get no figures.

    `scores` is a genuine-score table of 30 subjects, and `impostors` has 20,000 scores.
    """
    if not isinstance(request.node, pytest.DoctestItem):
        return
    monkeypatch, tmp_path = map(request.getfixturevalue, ("monkeypatch", "tmp_path"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FACEAGE_CACHE", str(tmp_path.parent / "example-cache"))
    monkeypatch.setattr("faceage.page.blocks._save", lambda *_: b"")
    if request.node.name == DEMO:  # tests/test_install.py checks what the full training gives
        brief = partial(faceage.CNN, training=faceage.Training(epochs=1))
        monkeypatch.setattr("faceage.commands.demo.CNN", brief)
    scores = simulated.genuine_scores(30)[["subject", "lapse_years", "score"]]
    impostors = pd.DataFrame({"score": np.random.default_rng(0).normal(0.15, 0.1, 20_000)})
    names = {"faceage": faceage, "np": np, "pd": pd, "scores": scores, "impostors": impostors}
    names["saved"] = Path(__file__).parent / "tests/formats/1"  # a run folder of each kind
    request.node.dtest.globs.update(names)
