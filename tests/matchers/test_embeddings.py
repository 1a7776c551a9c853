"""Vectors from a file, or from Python."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file

import faceage
from faceage.cli.sweep import job_key
from faceage.matchers import embeddings
from faceage.storage.keys import content_digest, file_digest

V = np.random.default_rng(0).normal(size=(6, 12)).astype(np.float32)
PATHS = np.array([f"{who}/{number}.jpg" for who in ("ada", "bé", "007") for number in (1, 2)])
MANIFEST = pd.DataFrame({"path": PATHS, "subject": [p[:-6] for p in PATHS], "age": [20, 30] * 3})
ORDER = [3, 0, 5, 1, 4, 2]
S, P = V[ORDER], PATHS[ORDER]  # shuffled alike
WIDE, LISTS = pd.DataFrame(S).add_prefix("e"), pd.DataFrame({"file": P, "x": list(S)})
BOXES = np.arange(24.0).reshape(6, 4)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, manifest=MANIFEST, **settings):
    return faceage.Embeddings(source, **settings).read(manifest)[0]


FILES = {
    "nested.npy": lambda f: np.save(f, V[:, None]),
    "pooled.npy": lambda f: np.save(f, V[..., None, None].astype(float)),
    "alone.npz": lambda f: np.savez(f, V),
    "named.npz": lambda f: np.savez(f, a=S, boxes=BOXES, names=P, labels=[0] * 6, model="r50"),
    "usual.npz": lambda f: np.savez_compressed(f, feats=S, logits=-S, paths=P),
    "by_path.npz": lambda f: np.savez(f, **dict(zip(P, S, strict=True))),
    "subjects.npz": lambda f: np.savez(f, x=V, y=MANIFEST["subject"].to_numpy(str)),
    "alone.pt": lambda f: torch.save(torch.tensor(V, requires_grad=True), f),
    "list.pt": lambda f: torch.save(list(torch.tensor(V[:, None])), f),
    "named.pth": lambda f: torch.save({"e": torch.tensor(S), "paths": P.tolist(), "epoch": 3}, f),
    "by_path.pt": lambda f: torch.save(dict(zip(P.tolist(), torch.tensor(S), strict=True)), f),
    "by_path.safetensors": lambda f: save_file(dict(zip(P.tolist(), S, strict=True)), f),
    "bare.csv": lambda f: np.savetxt(f, V, delimiter=","),
    "bare.txt": lambda f: np.savetxt(f, V),
    "pandas.csv": lambda f: pd.DataFrame(V).to_csv(f),
    "counted.csv": lambda f: pd.DataFrame(V).to_csv(f, index=False),
    "indexed.csv": lambda f: pd.DataFrame(S, P).to_csv(f),
    "headless.tsv": lambda f: pd.DataFrame(S, P).to_csv(f, sep="\t", header=False),
    "commas.csv": lambda f: WIDE.assign(path=P).to_csv(f, sep=";", decimal=",", index=False),
    "extras.csv": lambda f: WIDE.assign(age=30.5, x1=1.5, x2=9.5, image=P).to_csv(f, index=False),
    "subjects.csv": lambda f: pd.DataFrame(V).assign(subject=MANIFEST["subject"]).to_csv(f),
    "lists.csv": lambda f: LISTS.assign(x=S.tolist()).to_csv(f),
    "printed.csv": lambda f: LISTS.to_csv(f, index=False),
    "wide.parquet": lambda f: WIDE.set_index(P).to_parquet(f),
    "lists.parquet": lambda f: LISTS.to_parquet(f),
}


@pytest.mark.parametrize("name", FILES)
def test_each_form_of_file_gives_the_manifests_vectors(name):
    FILES[name](name)
    np.testing.assert_allclose(read(name), V, atol=1e-7)


@pytest.mark.parametrize(
    "given",
    [
        V,
        V.tolist(),
        torch.tensor(V),
        pd.DataFrame(V),
        pd.DataFrame(S, P),
        LISTS,
        pd.Series(list(S), P),
        dict(zip(map(Path, P), S[:, None], strict=True)),
    ],
    ids=lambda given: type(given).__name__,
)
def test_each_form_in_python_gives_them_too(given):
    np.testing.assert_array_equal(read(given), V)


@pytest.mark.parametrize(
    "spelled",
    [
        lambda path: f"/home/me/{path}",
        lambda path: "C:\\faces\\" + path.replace("/", "\\"),
        lambda path: "./" + path.replace("é", "e\u0301"),
        lambda path: path.removesuffix(".jpg"),
        lambda path: f"aligned/{path[:-4]}.png",
    ],
)
@pytest.mark.parametrize("folder", ["", "raw/"])
def test_a_path_is_found_however_it_is_written(spelled, folder):
    given = dict(zip(map(spelled, P), S, strict=True))
    np.testing.assert_array_equal(read(given, MANIFEST.assign(path=folder + PATHS)), V)


def test_other_images_and_exact_repeats_are_passed_over():
    given = {"v": np.vstack([-V[:1], S, S[:1]]), "p": ["cy/1.jpg", *P, P[0]]}
    np.testing.assert_array_equal(read(given), V)


def test_an_empty_vector_is_a_failure():
    Path("v.csv").write_text("1.5,2.5\n,\n3.5,4.5\n")
    for given in ("v.csv", [[1.5, 2.5], None, [3.5, 4.5]]):
        np.testing.assert_array_equal(read(given, MANIFEST[:3])[:, 0], [1.5, np.nan, 3.5])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (V.T, "Transpose it"),
        (V[:5], "each of the manifest's 6 rows"),
        (np.ones((6, 2, 12)), "one vector for each image"),
        (V[:, 0], "holds no vectors"),
        ([*V[:5], V[5, :3]], "row 6: it is not one vector of 12"),
        ({"a": V, "b": V}, "could be any of a, b"),
        ({"v": V, "paths": P[:5]}, "6 vectors, and 5 rows of paths"),
        ({"v": S, "p": [f"{n}.png" for n in "uvwxyz"]}, "neither the manifest's paths"),
        ({"v": S, "labels": [1, 0, 2, 0, 2, 1]}, "nor its subjects in order"),
        (pd.DataFrame(V).iloc[ORDER], "names its rows in index"),
        (pd.DataFrame(np.c_[[7, 7, 8, 8, 9, 9], V]), "names its rows in unnamed column"),
        ({"v": S, "p": [path[-5:] for path in P]}, "fits several vectors"),
        ({"1.jpg": V[0], "2.jpg": V[1]}, "different paths fit one vector"),
        ({"v": S[1:], "p": P[1:]}, r"row 3 \('bé/2.jpg'\), the path has no vector"),
        (WIDE.mask(S[2, 3] == WIDE), "row 2: part of the vector"),
        (LISTS.assign(x="[0.1 ... 0.2]"), "cut short"),
    ],
)
def test_what_is_ambiguous_or_faulty_is_named(given, message):
    with pytest.raises(faceage.FaceageError, match=message):
        read(given)


def test_a_subjects_number_is_not_taken_for_a_files_name():
    manifest = MANIFEST.assign(path=[f"{n}.jpg" for n in range(6)], subject=list("001122"))
    np.testing.assert_array_equal(read({"v": V, "y": [0, 0, 1, 1, 2, 2]}, manifest), V)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("v.npy", lambda f: np.save(f, [Touches()] * 6), "could run code"),
        ("v.npz", lambda f: np.savez(f, v=V, paths=[Touches()] * 6), "could run code"),
        ("v.pt", lambda f: torch.save({"v": Touches()}, f), "could run code"),
        ("v.pkl", lambda f: Path(f).write_bytes(pickle.dumps(Touches())), "must end in one of"),
        ("v.npz", lambda f: Path(f).write_bytes(pickle.dumps(Touches())), "not a whole .npz"),
        ("v.parquet", lambda f: Path(f).write_text("1,2"), "not a whole .parquet"),
        ("v.csv", lambda f: Path(f).write_text("1.5,2.5\n0.5,x\n2.5,1.5\n"), "row 2: part of"),
        ("v.csv", lambda f: Path(f).write_text(""), "not a whole .csv"),
    ],
)
def test_a_faulty_file_is_named_and_runs_no_code(name, write, message):
    write(name)
    with pytest.raises(faceage.FaceageError, match=message):
        read(name)
    assert not Path("ran").exists()


def test_an_array_counts_by_its_content_as_it_was_passed():
    array = V.copy()
    first = faceage.Embeddings(array)
    array[0, 0] += 1
    matchers = [first, faceage.Embeddings(V), faceage.Embeddings(array)]
    matchers.append(faceage.Embeddings({"vectors": V, "paths": P}))
    for key in (content_digest, lambda m: job_key("embed", {"matcher": m}), lambda m: m.card()):
        keys = list(map(key, matchers))
        assert keys[0] == keys[1] and len(set(keys)) == 3
    run = faceage.embed(faceage.Frame(MANIFEST), pickle.loads(pickle.dumps(first)), out="run")
    reopened = faceage.Run(run.folder)
    np.testing.assert_array_equal(reopened.result.embeddings, V)
    assert reopened.config["matcher"]["path"]["sha256"] == reopened.config["weights_sha256"]


def test_the_file_is_hashed_once_for_each_reading(tmp_path, monkeypatch):
    hashed, file = [], tmp_path / "vectors.npy"
    monkeypatch.setattr(embeddings, "file_digest", lambda f: hashed.append(f) or file_digest(f))
    matcher = embeddings.Embeddings(file)
    for value in (1, 2):
        np.save(file, np.full((6, 4), value))
        matcher.read(MANIFEST)
        assert matcher.card().weights_sha256 == matcher.card().weights_sha256 == file_digest(file)
    assert len(hashed) == 2
