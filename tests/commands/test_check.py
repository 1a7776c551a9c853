"""A data set's faults: what `check` says, and what a study does about them."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import faceage
from tests import simulated
from tests.matchers.samples.facenet import random_network

QUICK = faceage.Analysis(bootstrap=0, fmr=[0.01])
EXCLUDED = {
    "one photograph is listed under several subjects": [4, 8],
    "the photograph repeats another of its subject": [3],
    "the birth date is after the photograph": [9],
    "the age contradicts the dates": [11],
}


@pytest.fixture
def faulty(few_photos):
    """Three subjects of four images, in rows 2 to 13, with one fault of each kind."""
    rows = pd.read_csv(few_photos).set_axis(range(2, 14))
    files = rows["path"].map(few_photos.parent.joinpath)
    shutil.copy(files[2], files[3])
    shutil.copy(files[4], files[8])
    files[5].unlink()
    files[6].write_bytes(b"")
    files[10].write_bytes(b"")
    rows.loc[9, "date"], rows.loc[11, "age"], rows.loc[13, "race"] = "1901-01-02", 120, "other"
    rows.to_csv(few_photos, index=False)
    return few_photos


@pytest.mark.slow
def test_all_faults_are_reported_at_once_with_their_rows(faulty, faceage_command, tmp_path):
    code, output = faceage_command("check", f"data.path={faulty}", "faults=faults.csv")
    assert code == 0
    assert "Mean time span" in output
    assert "several subjects in rows 4, 8" in output
    listed = pd.read_csv(tmp_path / "faults.csv").groupby("fault")["row"].agg(list).to_dict()
    assert listed == EXCLUDED | {
        "no such file": [5],
        "the file is no readable image": [6, 10],
        "race changes within a subject": [10, 11, 12, 13],
    }
    assert (
        "already exists" in faceage_command("check", f"data.path={faulty}", "faults=faults.csv")[1]
    )


def test_a_fault_that_stops_the_run_does_not_hide_the_others(faulty):
    faulty.write_text(faulty.read_text().replace("1901-01-02", "spring") + "x.jpg,,2001-01-01\n")
    with pytest.raises(faceage.FaceageError) as error:
        faceage.check(faceage.Manifest(faulty))
    for fault in ("row 9: date is not", "row 14: subject is empty", "file in row 5", "rows 4, 8"):
        assert fault in str(error.value)


def test_a_manifest_with_no_usable_row_is_named_as_such(tmp_path):
    (tmp_path / "m.csv").write_text("path,subject\na.jpg,\n")
    with pytest.raises(faceage.FaceageError, match="row 2: subject is empty"):
        faceage.check(faceage.Manifest(tmp_path / "m.csv"))


def test_ages_that_are_mostly_wrong_stop_the_run(few_photos):
    pd.read_csv(few_photos).assign(age=110).to_csv(few_photos, index=False)
    with pytest.raises(faceage.FaceageError, match=r"the age contradicts.*most of the rows"):
        faceage.check(faceage.Manifest(few_photos))


def test_ages_are_checked_against_dates_with_no_birth_date(tmp_path):
    rows = ["a,s,2000-06-01,20", "b,s,2003-05-01,22", "c,s,2005-06-01,52", "d,s,2007-09-01,27"]
    (tmp_path / "m.csv").write_text("\n".join(["path,subject,date,age", *rows]))
    (fault,) = faceage.Manifest(tmp_path / "m.csv").load(None).faults
    assert (fault.cause, fault.rows.tolist()) == ("the age contradicts the dates", [4])


@pytest.mark.slow
def test_a_study_leaves_out_and_counts_what_would_bias_it(faulty, cache, tmp_path):
    torch.save(random_network().state_dict(), tmp_path / "weights.pt")
    rows = pd.read_csv(faulty)
    rows.iloc[:4].assign(subject="more", path=["1.png", "2.png", "3.png", "4.png"]).pipe(
        lambda more: pd.concat([rows, more])
    ).to_csv(faulty, index=False)
    for number in range(1, 5):
        noise = np.random.default_rng(number).integers(256, size=(64, 64), dtype=np.uint8)
        (faulty.parent / f"{number}.png").write_bytes(b"P5 64 64 255 " + noise.tobytes())
    run = faceage.evaluate(
        faceage.Manifest(faulty),
        faceage.FaceNet(str(tmp_path / "weights.pt")),
        analysis=QUICK,
        faces=faceage.Faces(cropped=True),
        out=tmp_path / "run",
        cache=cache.root,
    )
    images = run.table("images").set_axis(range(2, 18))
    for cause, where in EXCLUDED.items():
        assert images.index[images["left_out"] == cause].tolist() == where
        assert any(f"{len(where)} image" in c and cause in c for c in run.results["cautions"])
    assert images["status"][[3, 4, 6, 9]].tolist() == [
        "duplicate",
        "two_subjects",
        "unreadable",
        "bad_dates",
    ]
    assert run.results["counts"]["failed_images"] == 3
    assert run.table("genuine")["score"].max() < 1


@pytest.mark.slow
def test_supplied_vectors_skip_empty_rows_and_mislabeled_images_are_listed(tmp_path):
    rows, vectors = simulated.embeddings(simulated.genuine_scores(40), dimensions=256)
    wrong = [0, len(rows) - 1]  # an enrollment, and a probe
    vectors[wrong] = np.random.default_rng(5).normal(size=(2, 256))
    vectors[60] = vectors[70]
    np.save(tmp_path / "v.npy", vectors)
    lines = rows.to_csv(index=False).splitlines()
    (tmp_path / "m.csv").write_text("\n".join([*lines[:9], "", ",,,", *lines[9:]]))
    data, matcher = faceage.Manifest(tmp_path / "m.csv"), faceage.Embeddings(tmp_path / "v.npy")
    run = faceage.evaluate(data, matcher, analysis=QUICK, out=tmp_path / "run")
    listed, images = pd.read_csv(run.folder / "tables/likely_mislabeled.csv"), run.table("images")
    assert sorted(listed["path"]) == sorted(rows["path"][wrong])
    assert images["studied"][wrong].all()
    assert images.index[images["status"] == "two_subjects"].tolist() == [60, 70]
    assert "Likely mislabeled: 2 images" in run.report.read_text("utf-8")
