"""A finished run is never lost, a folder is never shared, and what names people is private."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import faceage
from faceage.storage.output import claimed
from tests import simulated

pytestmark = pytest.mark.usefixtures("undrawn")


def analyze(out):
    scores = simulated.genuine_scores(12)[["subject", "lapse_years", "score"]]
    return faceage.analyze(scores, analysis=faceage.Analysis(bootstrap=0), out=out)


def hidden(folder):
    return [path.name for path in folder.rglob(".*")]


@pytest.mark.posix
def test_an_existing_folder_keeps_its_identity_and_mode(tmp_path, monkeypatch):
    (folder := tmp_path / "volume").mkdir(mode=0o750)
    (folder / "lost+found").mkdir()
    before = folder.stat()
    monkeypatch.chdir(folder)
    assert analyze(".").results["counts"]["subjects"] == 12
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
    assert Path("report.html").exists()
    assert not hidden(tmp_path)


@pytest.mark.posix
@pytest.mark.parametrize("exists", [False, True])
def test_others_can_read_no_name_or_template(few_photos, tmp_path, exists):
    if exists:
        (tmp_path / "run").mkdir(mode=0o755)
    matcher, faces = faceage.Eigenfaces(components=2), faceage.Faces(cropped=True)
    data = faceage.Manifest(few_photos)
    faceage.embed(data, matcher, faces=faces, out=tmp_path / "run", cache=tmp_path / "cache")
    private = [tmp_path / "run" / name for name in ("embeddings.npy", "images.parquet")]
    private += [*(tmp_path / "cache").iterdir(), *([] if exists else [tmp_path / "run"])]
    assert [path for path in private if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_run_stops_before_it_works(tmp_path, exists, faceage_command):
    if exists:
        (tmp_path / "run").mkdir()
    with claimed(tmp_path / "run", "analyze"):
        for flags in ([], ["-m"]):
            code, output = faceage_command("analyze", *flags, "scores=absent.csv", "out=run")
            assert (code, "Another run is writing" in output) == (1, True)
    assert analyze(tmp_path / "run").report.exists()


def test_a_run_whose_place_was_taken_is_kept_and_overwrites_nothing(tmp_path):
    folder = tmp_path / "run"
    with (
        pytest.raises(faceage.FaceageError, match="It is kept in") as error,
        claimed(folder, "test") as output,
        output.draft() as draft,
    ):
        (draft / "results.json").write_text('"ours"')
        folder.mkdir()
        (folder / "results.json").write_text('"theirs"')
    kept = Path(str(error.value).rpartition("kept in ")[2].rstrip("."))
    for claim in tmp_path.rglob(".faceage-draft"):
        os.utime(claim, (0, 0))
    analyze(tmp_path / "another")  # which clears abandoned drafts
    assert (folder / "results.json").read_text() == '"theirs"'
    assert (kept / "results.json").read_text() == '"ours"'


def test_a_run_that_was_stopped_while_it_moved_in_is_completed(tmp_path):
    (folder := tmp_path / "run").mkdir()
    rename, moved = Path.rename, []

    def stopping(path, target):
        if Path(target).parent == folder and (moved.append(target) or len(moved) == 3):
            raise KeyboardInterrupt
        return rename(path, target)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", stopping)
        analyze(folder)
    assert not (folder / "results.json").exists()
    with pytest.raises(faceage.FaceageError, match="already exists"):
        analyze(folder)
    assert len(faceage.Run(folder).table("genuine")) == len(simulated.genuine_scores(12))
    assert not hidden(tmp_path)


@pytest.mark.slow
def test_a_training_outlives_a_failure_to_save_it(faceage_command, cohort, cache):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    words = ["train", "matcher=cnn", "matcher.training.epochs=1", "data=synthetic", "seed=7"]
    words += ["data.subjects=40", "faces.cropped=true", f"cache={cache.root}", "out=model"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("yaml.safe_dump", full)
        assert "No space left" in faceage_command(*words)[1]
    (checkpoint,) = cache.folder("checkpoints").glob("*/last.ckpt")
    code, output = faceage_command(*words)
    assert (code, "Training" in output, checkpoint.exists()) == (0, False, False)


@pytest.mark.posix
@pytest.mark.parametrize(
    ("size", "places", "outcome"),
    [
        ("20m", "out=disk cache=cache", "Saved in disk"),
        ("200k", "out=model cache=disk/cache", "No space left on device"),
        ("600k", "out=model cache=disk/cache", "No space left on device"),
        ("60k", "out=disk cache=cache", "No space left on device"),
    ],
)
@pytest.mark.slow
def test_a_mount_point_is_filled_and_a_full_one_is_named(
    few_photos, tmp_path, size, places, outcome
):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={size} tmpfs {tmp_path / 'disk'}"
    (tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("no file system can be mounted here")
    train = f"train data.path={few_photos} matcher=eigenfaces matcher.components=5"
    command = f"{mount} && {sys.executable} -m faceage {train} faces.cropped=true {places}"
    done = subprocess.run([*private, command], cwd=tmp_path, capture_output=True, text=True)
    assert outcome in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
