"""What is stored and then damaged or outdated gives a message, or is computed again."""

import json
import shutil
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faceage
from faceage.cli.sweep import job_key
from faceage.storage import keys as versions
from faceage.storage.atomic import is_sealed
from faceage.storage.cache import Cache
from faceage.training.loop import WholeCheckpoints
from tests import simulated

pytestmark = pytest.mark.usefixtures("undrawn")
RELEASED = Path(__file__).parents[1] / "formats/1"
STUDY_FILES = ["results.json", "config.yaml", "genuine.parquet", "impostors.npz"]


def flip(file, place=0.5, bit=0):
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= 1 << bit
    file.write_bytes(content)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    scores = simulated.genuine_scores(12)[["subject", "lapse_years", "score"]]
    impostors = pd.DataFrame({"score": np.linspace(0, 0.55, 300)})
    quick = faceage.Analysis(fmr=[0.01], bootstrap=0)
    out = tmp_path_factory.mktemp("study") / "run"
    return faceage.analyze(scores, impostors=impostors, analysis=quick, out=out).folder


@pytest.mark.parametrize("name", STUDY_FILES)
@pytest.mark.parametrize("content", [None, b"", b"{}", b"[]", b'{"format": 1}', "half"])
@pytest.mark.parametrize("released", [False, True])
def test_a_damaged_run_gives_a_message(study, tmp_path, name, content, released):
    whole = RELEASED / "analyze" if released else study
    file = shutil.copytree(whole, tmp_path / "run") / name
    if content is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:200] if content == "half" else content)
    with pytest.raises(faceage.FaceageError, match=r"damaged|not a|has no table"):
        faceage.compare([tmp_path / "run", whole], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_changed_number_is_noticed_and_changed_line_ends_are_not(study, tmp_path):
    file = shutil.copytree(study, tmp_path / "run") / "results.json"
    file.write_bytes(file.read_bytes().replace(b"\r", b"").replace(b"\n", b"\r\n"))
    assert faceage.Run(file.parent).results == faceage.Run(study).results
    file.write_bytes(file.read_bytes().replace(b'"threshold": 0.5', b'"threshold": 0.4'))
    with pytest.raises(faceage.FaceageError, match="damaged"):
        faceage.compare([file.parent, study], out=tmp_path / "out")


@pytest.fixture(scope="module")
def model(cohort, cache, tmp_path_factory):
    matcher = faceage.Eigenfaces(components=3, crop=faceage.Crop(10, 11))
    options = {"faces": faceage.Faces(cropped=True), "cache": cache.root, "train_share": 0.1}
    out = tmp_path_factory.mktemp("model") / "run"
    return faceage.train(faceage.Synthetic(40), matcher, out=out, **options).folder


@settings(max_examples=150)
@given(
    name=st.sampled_from(["model.json", "weights.safetensors"]),
    place=st.floats(0, 1, exclude_max=True),
    bit=st.integers(0, 7),
)
def test_a_flipped_bit_never_changes_a_saved_matcher(
    model, cache, tmp_path_factory, name, place, bit
):
    copy = shutil.copytree(model, tmp_path_factory.mktemp("copy") / "model")
    flip(copy / name, place, bit)
    try:
        record = faceage.Eigenfaces(copy).prepared(cache, "cpu").record
    except faceage.FaceageError:
        return
    assert record == faceage.Eigenfaces(model).record


@pytest.mark.parametrize("key", ["settings", "subjects", "normalization", "sha256"])
def test_a_released_matcher_that_lacks_a_part_gives_a_message(key, cache, tmp_path):
    file = shutil.copytree(RELEASED / "cnn", tmp_path / "cnn") / "model.json"
    record = json.loads(file.read_bytes())
    del record[key]
    file.write_text(json.dumps(record))
    with pytest.raises(faceage.FaceageError, match=f"damaged: it has no '{key}'"):
        faceage.CNN(file.parent).prepared(cache, "cpu")


@pytest.mark.slow
def test_a_cache_with_every_file_damaged_gives_the_same_templates(tmp_path):
    def embed(out):
        data, matcher = faceage.Synthetic(6), faceage.Eigenfaces(components=3)
        options = {"faces": faceage.Faces(cropped=True), "cache": tmp_path / "cache"}
        return np.load(faceage.embed(data, matcher, out=out, **options).folder / "embeddings.npy")

    first = embed(tmp_path / "first")
    files = [f for f in (tmp_path / "cache").rglob("*.*") if f.stat().st_size]
    assert {f.suffix for f in files} >= {".jpg", ".npy", ".npz", ".safetensors"}
    for file in files:
        if file.name != "checksums.json":
            flip(file)
    np.testing.assert_array_equal(embed(tmp_path / "second"), first)


def test_a_damaged_checkpoint_is_not_resumed(tmp_path):
    import torch

    WholeCheckpoints().save_checkpoint({"weights": torch.ones(1000)}, file := tmp_path / "last")
    assert is_sealed(file)
    assert WholeCheckpoints().load_checkpoint(file)["weights"].sum() == 1000
    flip(file)
    assert not is_sealed(file)


@pytest.fixture
def keys(tmp_path):
    """A cache key and a sweep job's key, as a new process would make them."""

    def forget():
        versions.source_digest.cache_clear()
        versions.versions.cache_clear()

    def both():
        forget()
        return Cache(tmp_path).entry("templates", "settings"), job_key("analyze", {"seed": 0})

    yield both
    forget()


def test_keys_follow_the_code(keys, tmp_path, monkeypatch):
    before = keys()
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(versions.PACKAGE, tmp_path / "faceage", ignore=ignore)
    monkeypatch.setattr(versions, "PACKAGE", package)
    assert keys() == before
    with (package / "faces/crop.py").open("a") as file:
        file.write("TEMPLATES['eyes'] += 0.01\n")
    assert set(keys()).isdisjoint(before)


@pytest.mark.parametrize(
    ("library", "in_templates"), [("torch", True), ("pillow", True), ("formulaic", False)]
)
def test_keys_follow_the_libraries(keys, monkeypatch, library, in_templates):
    before, version = keys(), metadata.version
    monkeypatch.setattr(metadata, "version", lambda n: "99" if n == library else version(n))
    template, job = keys()
    assert (template != before[0], job != before[1]) == (in_templates, True)


def test_every_dependency_is_in_the_keys_or_computes_nothing():
    import re
    import tomllib

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = [*project["dependencies"], *extras["onnx"], *extras["dlib"]]
    plumbing = {"filelock", "huggingface-hub", "hydra-core", "platformdirs", "pooch", "pyyaml"}
    plumbing |= {"docstring-parser", "lazy-loader", "pydantic", "threadpoolctl", "tqdm"}
    assert {re.match(r"[\w-]+", line)[0] for line in needed} - plumbing <= set(versions.LIBRARIES)


@pytest.mark.parametrize("named", ["model/weights.safetensors", "model"])
def test_a_jobs_key_follows_the_files_that_its_matcher_names(tmp_path, named):
    (file := tmp_path / "model/weights.safetensors").parent.mkdir()
    job, job_keys = {"matcher": faceage.AdaFace(tmp_path / named)}, []
    for content in ("one", "one", "two"):
        file.write_text(content)
        job_keys.append(job_key("embed", job))
    assert job_keys[0] == job_keys[1] != job_keys[2]
