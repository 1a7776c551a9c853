"""Nobody whom a matcher was trained on gets into its study, and no saved setting is overruled."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import faceage

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]
RELEASED = Path(__file__).parents[1] / "formats/1"
QUICK = faceage.Analysis(bootstrap=0, fmr=[0.01])


@pytest.fixture
def options(cache):
    return {"faces": faceage.Faces(cropped=True), "cache": cache.root}


@pytest.fixture
def folders(cohort, tmp_path, monkeypatch):
    """`a/train.csv` has four subjects. `b/study.csv` has other photographs of them and six more."""
    monkeypatch.chdir(tmp_path)
    rows = pd.read_csv(cohort.root / "manifest.csv")
    rows["path"] = [str(cohort.root / path) for path in rows["path"]]
    number, visit = pd.factorize(rows["subject"])[0], rows.groupby("subject").cumcount()
    for name, chosen in {
        "a/train.csv": (number < 4) & (visit < 2),
        "b/study.csv": (number < 10) & (visit >= 2),
        "b/overlap.csv": (number < 10) & ((visit >= 2) | (number == 0)),
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        rows[chosen].to_csv(name, index=False)


@pytest.fixture
def studied(folders, options):
    """Train on `a`, and give the number of subjects in a study of `b`."""

    def run(manifest="b/study.csv", trained_as=None, population=None, **settings):
        if not Path("model").exists():
            data = faceage.Manifest("a/train.csv", trained_as)
            faceage.train(data, faceage.Eigenfaces(components=3), out="model", **options)
        data, matcher = faceage.Manifest(manifest, population), faceage.Eigenfaces(Path("model"))
        study = faceage.evaluate(data, matcher, analysis=QUICK, **options, **settings)
        return study.results["counts"]["subjects"]

    return run


@pytest.mark.parametrize("trained_as", [None, "ours"])
def test_shared_ids_stop_the_run_until_it_is_told(studied, trained_as):
    with pytest.raises(faceage.FaceageError, match=r"4 of these subject IDs.*training_ids=same"):
        studied(trained_as=trained_as)
    assert (studied(training_ids="same"), studied(training_ids="different")) == (6, 10)


def test_a_named_population_tells_it(studied):
    assert (studied(trained_as="ours", population="ours"), studied(population="theirs")) == (6, 10)


def test_one_shared_photograph_shows_that_the_ids_are_shared(studied):
    assert studied("b/overlap.csv") == 6
    assert studied("b/overlap.csv", training_ids="different") == 9


def test_a_released_matcher_asks_too(studied):
    studied(training_ids="same")
    record = json.loads(Path("model/model.json").read_bytes())
    released = json.loads((RELEASED / "eigenfaces/model.json").read_bytes())
    Path("model/model.json").write_text(json.dumps({key: record[key] for key in released}))
    assert yaml.safe_load(Path("model/config.yaml").read_bytes())["data"]["path"] == "a/train.csv"
    with pytest.raises(faceage.FaceageError, match="4 of these subject IDs"):
        studied()
    assert studied(training_ids="same") == 6


def test_embeddings_carry_their_training_subjects_wherever_they_go(folders, options):
    data, matcher = faceage.Manifest("b/study.csv"), faceage.Eigenfaces(components=3)
    embedded = faceage.embed(data, matcher, **options)
    shutil.copy(embedded.folder / "embeddings.npy", "moved.npy")
    direct = faceage.evaluate(data, matcher, analysis=QUICK, **options).table("genuine")
    moved = faceage.evaluate(data, faceage.Embeddings("moved.npy"), analysis=QUICK)
    assert moved.results["counts"]["subjects"] == 7
    np.testing.assert_allclose(moved.table("genuine")["score"], direct["score"], atol=1e-6)


def test_released_embeddings_leave_out_their_training_subjects(cache, tmp_path):
    images = faceage.Run(RELEASED / "embed").table("images")
    data = faceage.Frame(images[["path", "subject", "age"]])
    matcher = faceage.Embeddings(RELEASED / "embed/embeddings.npy")
    run = faceage.evaluate(data, matcher, analysis=QUICK, out=tmp_path / "run")
    assert set(run.table("genuine")["subject"]) == set(images["subject"][~images["trained_on"]])


@pytest.mark.parametrize(
    ("word", "refusal"),
    [
        ("matcher.components=7", "matcher.components=3, not 7"),
        ("matcher.components=50", "matcher.components=3, not 50"),
        ("matchers.eigenfaces.crop.width=100", "matcher.crop.width=10, not 100"),
        ("matcher.components=3", None),
        ("matcher.metric=cosine", None),
    ],
)
def test_saved_settings_overrule_no_typed_one(faceage_command, few_photos, word, refusal):
    words = ["matcher=eigenfaces", f"matcher.weights={RELEASED / 'eigenfaces'}", word]
    code, output = faceage_command(
        "embed", f"data.path={few_photos}", "faces.cropped=true", "training_ids=same", *words
    )
    assert code == (1 if refusal else 0)
    assert (refusal or "Embedded 12") in output


def test_a_passed_setting_is_not_overruled_either(cache):
    with pytest.raises(faceage.FaceageError, match=r"margin\.name=cosface, not arcface"):
        faceage.CNN(RELEASED / "cnn", margin=faceage.Margin("arcface")).prepared(cache, "cpu")
