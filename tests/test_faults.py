"""A run that is killed, interrupted or out of disk leaves nothing half written, and resumes."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import faceage
from faceage import results as run_folder
from faceage.datasets.dataset import Status
from faceage.extraction.extractor import Extractor
from faceage.faces.decode import face_record
from faceage.faces.detect import Detector
from faceage.storage import atomic
from faceage.storage.cache import Cache
from scripts.kill_test import results
from tests import simulated

WORDS = ["evaluate", "matcher=eigenfaces", "analysis.bootstrap=20", "out=run", "cache=cache"]
WORDS += ["matcher.components=5", "loader.batch_size=4"]


# The command, with its results saved after every batch, and stopped by a signal at its nth batch.
STOPPED = """
import itertools, os, signal, sys
from faceage import cli
from faceage.extraction import extractor

name, nth = sys.argv.pop(1), int(sys.argv.pop(1))
signal.signal(signal.SIGINT, signal.default_int_handler)
extractor.SAVE_EVERY_SECONDS = -1
record, batches = extractor.ExtractionState.add, itertools.count(1)

def recording(*arguments):
    record(*arguments)
    if next(batches) == nth:
        os.kill(os.getpid(), getattr(signal, name))

extractor.ExtractionState.add = recording
cli.main()
"""


@pytest.fixture(scope="module")
def cohort(cache):
    """85 images, which make 22 batches."""
    return faceage.Synthetic(12).load(cache)


@pytest.fixture(scope="module")
def unbroken(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    words = [*WORDS, f"data.path={cohort.root / 'manifest.csv'}"]
    subprocess.run([sys.executable, "-m", "faceage", *words], cwd=folder, check=True)
    return results(folder)


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize(("how", "batch"), [("SIGKILL", 3), ("SIGTERM", 9), ("SIGINT", 14)])
def test_a_stopped_run_resumes_to_the_unbroken_results(
    faceage_command, undrawn, cohort, unbroken, tmp_path, monkeypatch, how, batch
):
    words = [*WORDS, f"data.path={cohort.root / 'manifest.csv'}"]
    command = [sys.executable, "-c", STOPPED, how, str(batch), *words]
    stopped = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    assert "Traceback" not in stopped.stderr
    assert stopped.returncode != 0
    assert not (tmp_path / "run").exists()
    saved = sum(len(np.load(file)["digests"]) for file in tmp_path.glob("cache/faces/*/*.npz"))
    assert 0 < saved < len(cohort.images)

    detected, detect = [], Detector.__call__
    monkeypatch.setattr(
        Detector, "__call__", lambda self, photos: detected.extend(photos) or detect(self, photos)
    )
    assert faceage_command(*words)[0] == 0
    assert len(detected) == len(cohort.images) - saved
    assert results(tmp_path) == unbroken  # to the last bit, and with the weights' digest
    assert not list(tmp_path.glob(".partial-*"))


def test_an_image_keeps_its_batch_whatever_is_cached(few_photos, tmp_path):
    """A network's last bits depend on the batch, which is why a resumed run could differ."""
    extractor = Extractor(faceage.Manifest(few_photos).load(None), Cache(tmp_path))
    state = extractor._state([], extractor._files())
    first, *others = state.batches(5)
    state.faces.add({file.key: face_record(Status.NO_FACE) for file in first[:3]})
    assert state.batches(5) == [first[3:], *others]


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("library", ["omegaconf", "hydra", "pandas"])
def test_ctrl_c_while_a_library_loads_is_an_interruption(library):
    program = f"""
import signal, sys

class Interrupting:
    def find_spec(self, name, *_):
        if name == "{library}":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("as a compiled library reports it") from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupting())
from faceage.cli import main
main()
"""
    command = [sys.executable, "-c", program, "analyze", "scores=none.csv"]
    stopped = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    assert (stopped.returncode, stopped.stderr[:21]) == (130, "faceage: Interrupted.")


@pytest.mark.slow
@pytest.mark.parametrize(("module", "writer"), [(np, "savez"), (run_folder.yaml, "safe_dump")])
def test_a_full_disk_is_named_and_leaves_nothing(
    faceage_command, few_photos, tmp_path, module, writer
):
    def full(target, *_, **__):
        if isinstance(target, os.PathLike):
            target.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    words = [
        "embed",
        f"data.path={few_photos}",
        "matcher=eigenfaces",
        "matcher.components=2",
        "out=run",
        "cache=cache",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, writer, full)
        code, output = faceage_command(*words)
    assert code == 1
    assert "No space left" in output
    assert not [*tmp_path.glob("run"), *tmp_path.rglob(".partial-*")]
    assert faceage_command(*words)[0] == 0


def test_a_killed_runs_draft_is_cleared_and_a_living_ones_is_not(tmp_path):
    (tmp_path / ".partial-dead").mkdir()
    (tmp_path / ".partial-dead" / atomic.CLAIM).touch()
    with atomic.atomic(tmp_path / "slow") as slow:
        slow.write_text("slow")
        for claim in tmp_path.glob(f"*/{atomic.CLAIM}"):
            os.utime(claim, (0, 0))
        with atomic.atomic(tmp_path / "fast") as fast:
            fast.write_text("fast")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fast", "slow"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(lapse_years=3.0), "lapse has only one value"),
        (lambda t: t[t["subject"] == "s00000"], "at least two subjects"),
    ],
)
@pytest.mark.parametrize("thresholds", [None, {0.001: 0.4}])
def test_scores_that_show_no_aging_say_why(tmp_path, change, cause, thresholds):
    scores = change(simulated.genuine_scores(12)[["subject", "lapse_years", "score"]])
    run = faceage.analyze(
        scores, thresholds=thresholds, analysis=faceage.Analysis(bootstrap=20), out=tmp_path / "run"
    )
    assert cause in str(run)


@pytest.mark.parametrize(("score", "cause"), [(np.nan, "has no score"), (0.5, "scores are equal")])
def test_missing_or_constant_scores_are_refused(tmp_path, score, cause):
    with pytest.raises(faceage.FaceageError, match=cause):
        faceage.analyze(simulated.genuine_scores(5).assign(score=score), out=tmp_path / "run")
