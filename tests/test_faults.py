"""A run that is killed, interrupted or out of disk leaves nothing half written, and resumes."""

import errno
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import faceage
from faceage.report import run_folder
from faceage.storage import atomic
from scripts.kill_test import largest_difference, results
from tests import simulated

WORDS = ["evaluate", "matcher=eigenfaces", "analysis.bootstrap=20", "out=run", "cache=cache"]


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name
)
def test_a_stopped_run_ends_in_the_unbroken_results(faceage_command, cohort, tmp_path, how):
    words = [*WORDS, f"data.path={cohort.root / 'manifest.csv'}"]
    process = subprocess.Popen(
        [sys.executable, "-m", "faceage", *words],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in process.stderr if line.startswith("Reading"))
    time.sleep(0.1)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not (tmp_path / "run").exists()

    assert faceage_command(*words)[0] == 0
    assert faceage_command(*words, "out=unbroken/run", "cache=unbroken/cache")[0] == 0
    resumed, unbroken = (results(folder) for folder in (tmp_path, tmp_path / "unbroken"))
    for found in (resumed, unbroken):
        del found["matcher"]["weights_sha256"]  # other batches may round a box differently
    assert largest_difference(resumed, unbroken) < 1e-3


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
