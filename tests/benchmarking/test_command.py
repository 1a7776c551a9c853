"""`faceage benchmark`, as a user runs it."""

import numpy as np
import pandas as pd
import pytest

from faceage.commands.benchmark import benchmark
from faceage.commands.embed import embed
from faceage.commands.train import train
from faceage.datasets.manifest import Manifest
from faceage.errors import FaceageError
from faceage.matchers.eigenfaces import Eigenfaces
from faceage.matchers.embeddings import Embeddings
from faceage.results import Run
from tests.matchers.samples.custom import Vendor

VENDOR = ["matcher=custom", "matcher._target_=tests.matchers.samples.custom.Vendor"]
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]


@pytest.fixture
def pairs(cohort):
    """For each of the 40 subjects, a genuine pair and an impostor pair."""
    by_subject = cohort.images.groupby("subject")["path"]
    first, second = by_subject.first(), by_subject.last()
    parts = [
        {"path_b": other, "subject_b": names, "same": same}
        for other, names, same in [
            (second.to_numpy(), first.index, 1),
            (np.roll(second, 1), np.roll(first.index, 1), 0),
        ]
    ]
    table = pd.concat(map(pd.DataFrame, parts), ignore_index=True)
    return table.assign(path_a=np.tile(first, 2), subject_a=np.tile(first.index, 2))


@pytest.fixture
def run(cohort, cache, tmp_path):
    def run(pairs, matcher, **options):
        pairs.to_csv(file := tmp_path / "pairs.csv", index=False)
        options = {"images": cohort.root, "cache": cache.root, "out": tmp_path / "run"} | options
        return benchmark(file, matcher, **options)

    return run


def test_scores_are_the_matchers_own_and_failures_count(
    faceage_command, pairs, cohort, cache, tmp_path
):
    pairs.loc[[0, 79], "path_b"] = ["gone.jpg", "lost.jpg"]
    pairs.to_csv("pairs.csv", index=False)
    words = ["pairs=pairs.csv", f"images={cohort.root}", f"cache={cache.root}", "fmr=[0.1,0.01]"]
    code, output = faceage_command("benchmark", *VENDOR, *words, "out=run")
    assert code == 0, output
    assert "Counted as errors: 2 pairs" in output
    assert "missing: 2" in output
    assert "too few, or too often tied, for FMR 1%" in output
    run = Run(tmp_path / "run")
    table, results = run.table("pairs"), run.results
    assert results["counts"]["failed_pairs"] == 2
    assert not table["correct"][[0, 79]].any()
    assert results["accuracy"]["mean"] == pytest.approx(table["correct"].sum() / 80)
    assert pairs["path_a"][0] not in run.report.read_text()
    assert "RGB crops of 16 x 16 pixels, aligned by the eyes" in run.report.read_text()

    manifest = Manifest(cohort.root / "manifest.csv")
    embedded = embed(manifest, Vendor(), cache=cache.root, out=tmp_path / "embedded")
    templates = np.load(embedded.folder / "embeddings.npy")
    a, b = (pd.Index(cohort.images["path"]).get_indexer(pairs[f"path_{s}"][1:79]) for s in "ab")
    expected = Vendor().compare(templates[a], templates[b]).diagonal()
    np.testing.assert_array_equal(table["score"][1:79], expected)


def test_an_unfitted_matcher_is_scored_only_on_other_subjects(run, pairs):
    finished = run(pairs, Eigenfaces(components=5))
    table = finished.table("pairs")
    training = table["subject_a"][table["same"] & table["trained_on"]]
    assert len(training) == 12
    touched = table[["subject_a", "subject_b"]].isin(training.tolist()).any(axis=1)
    assert touched.equals(table["trained_on"]) and touched.equals(table["score"].isna())
    assert f"Left out: {touched.sum()} pairs" in str(finished)


def test_a_saved_matcher_knows_its_photographs_under_other_names(
    run, pairs, few_photos, cache, tmp_path
):
    saved = tmp_path / "saved"
    train(Manifest(few_photos), Eigenfaces(components=5), out=saved, cache=cache.root)
    finished = run(pairs.drop(columns=["subject_a", "subject_b"]), Eigenfaces(weights=saved))
    seen = pd.read_csv(few_photos, dtype=str)["subject"].tolist()
    expected = pairs[["subject_a", "subject_b"]].isin(seen).any(axis=1)
    assert finished.table("pairs")["trained_on"].equals(expected)
    assert "recognized only by a photograph" in str(finished)

    reopened = Run(finished.folder).result
    assert [caution.code for caution in reopened.cautions] == [
        "training_subjects",
        "unnamed_subjects",
    ]
    for name, value in vars(finished.result).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(reopened, name), value, check_exact=True)
        else:
            assert getattr(reopened, name) == value


def test_what_cannot_work_is_refused(run, pairs, tmp_path):
    with pytest.raises(FaceageError, match="does not say who"):
        run(pairs.drop(columns=["subject_a", "subject_b"]), Eigenfaces())
    with pytest.raises(FaceageError, match="reads images"):
        run(pairs, Embeddings(tmp_path))
    with pytest.raises(FaceageError, match=r"fmr is \[5\]. Input should be less than 1"):
        run(pairs, Vendor(), fmr=[5])
    with pytest.raises(FaceageError, match="images=FOLDER"):
        run(pairs, Vendor(), images=tmp_path)
