"""A message that advises a key is followed, and the command then gives the right result."""

import errno
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import faceage
from faceage.cli.config import compose
from faceage.datasets.dataset import Status
from faceage.faces.decode import face_record
from scripts.orb_planted import write
from tests.matchers.samples.facenet import random_network
from tests.matchers.samples.onnx import tiny_model

pytestmark = pytest.mark.usefixtures("undrawn")
SUBJECTS = np.repeat(np.arange(20), 3)
PATHS = [f"{subject:02d}{'abc'[row % 3]}.png" for row, subject in enumerate(SUBJECTS)]
VECTORS = np.random.default_rng(0).normal(size=(20, 16))[SUBJECTS].astype(np.float32)
VECTORS += np.random.default_rng(1).normal(0, 0.1, VECTORS.shape)
MANIFEST = pd.DataFrame(
    {
        "path": PATHS,
        "subject": SUBJECTS,
        "age": [20, 25, 30] * 20,
        "race": np.array(list("A" * 9 + "B" * 9 + "CC"))[SUBJECTS],
        "Face Quality": np.arange(60.0),
    }
)
PAIRS = pd.DataFrame({"one": PATHS[::3] * 2, "other": PATHS[1::3] + PATHS[4::3] + PATHS[1:2]})
PAIRS["kin"] = [1] * 20 + [0] * 20


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Twenty subjects, each a pattern of its own, as photographs, vectors and pairs."""
    folder = tmp_path_factory.mktemp("inputs")
    (photos := folder / "my photos").mkdir()
    for path, vector in zip(PATHS, VECTORS, strict=True):
        gray = (128 + 40 * vector).clip(0, 255).astype(np.uint8).reshape(4, 4)
        Image.fromarray(gray).resize((24, 32)).save(photos / path)
    MANIFEST.to_csv(photos / "m.csv", index=False)
    MANIFEST.to_csv(folder / "Smith, J.csv", index=False)
    np.save(folder / "v.npy", VECTORS)
    np.savez(folder / "two.npz", a=VECTORS, b=-VECTORS)
    np.savez(folder / "numbered.npz", x=VECTORS, ids=np.arange(100, 160))
    np.savez(folder / "objects.npz", x=VECTORS, paths=np.array(list(map(Path, PATHS))))
    np.savez(folder / "partial.npz", x=VECTORS[:0:-1], paths=PATHS[:0:-1])
    PAIRS.to_csv(folder / "own.csv", index=False)
    PAIRS.to_csv(folder / "pairs.txt", sep=" ", header=False, index=False)
    return folder


@pytest.fixture
def command(faceage_command, inputs, tmp_path):
    for path in inputs.iterdir():
        (tmp_path / path.name).symlink_to(path)
    return faceage_command


class Advice(NamedTuple):
    """A command that gets advice, and what is right once the advice is followed.

    Each word of `follow` must be in the message. `KEY` takes its value from there too, `KEY=VALUE`
    gives a value where the message leaves it to the user, and `-KEY` leaves the key out.
    """

    words: str
    follow: str
    is_right: Callable[[faceage.Run], object]


def followed(words, follow, message):
    """The words, changed as the message says."""
    for step in shlex.split(follow):
        key = step.lstrip("-").partition("=")[0]
        assert re.search(rf"(?<![\w.]){re.escape(key)}(?!\.?\w)", message), message
        replaced = (f"{key}=", f"{key}.") if step.startswith("-") else f"{key}="
        words = [word for word in words if not word.startswith(replaced)]
        if step == key:
            *_, last = re.finditer(rf"""(["']){key}=.*?\1|(?<![\w.]){key}=\S+""", message)
            words += shlex.split(last[0].rstrip(".,"))
        elif not step.startswith("-"):
            words.append(step)
    return words


def follow(command, advice, code=1):
    words = shlex.split(advice.words)
    words += [] if "out=" in advice.words else ["out=first" if code == 0 else "out=run"]
    stopped, message = command(*words)
    assert stopped == code, message
    words = [word.replace("out=first", "out=run") for word in words]
    finished, output = command(*followed(words, advice.follow, message))
    assert finished == 0, output
    assert advice.is_right(faceage.Run("run"))


def table(*rows):
    return pytest.mark.parametrize("advice", [Advice(*row) for row in rows], ids=lambda a: a.follow)


def has_the_vectors(run):
    return np.array_equal(run.result.embeddings, VECTORS)


def lacks_only_the_first(run):
    found = run.result.embeddings
    return np.isnan(found[0]).all() and np.array_equal(found[1:], VECTORS[1:])


def tells_subjects_apart(run):
    """Each image's nearest template is of its own subject."""
    directions = run.result.embeddings / np.linalg.norm(run.result.embeddings, axis=1)[:, None]
    return (SUBJECTS[(directions @ directions.T - 2 * np.eye(60)).argmax(1)] == SUBJECTS).all()


def judges_every_pair_rightly(run):
    pairs = run.table("pairs")
    return pairs["same"].tolist() == PAIRS["kin"].tolist() and pairs["correct"].all()


def is_trained(subjects=20):
    return lambda run: (
        run.results["counts"]["subjects"] == subjects
        and all(np.isfinite(array).all() for array in run.result.matcher.arrays.values())
    )


def has_groups(groups):
    return lambda run: "".join(run.result.groups["group"]) == groups


def lacks_caution(code):
    return lambda run: code not in run.results["caution_codes"]


DATA = "'data.path=my photos/m.csv'"
GIVEN = f"embed {DATA} matcher=embeddings"
PHOTOS = f"{DATA} faces.cropped=true device=cpu"


@table(
    (GIVEN, "matcher.path=v.npy", has_the_vectors),
    (f"{GIVEN} matcher.path=two.npz", "matcher.array", has_the_vectors),
    (f"{GIVEN} matcher.path=numbered.npz", "matcher.in_order", has_the_vectors),
    (f"{GIVEN} matcher.path=partial.npz", "matcher.absent", lacks_only_the_first),
)
def test_advice_on_embeddings(command, advice):
    follow(command, advice)


def test_advice_on_embeddings_that_hold_objects(command):
    message = command(*shlex.split(GIVEN), "matcher.path=objects.npz")[1]
    names = {"numpy": np, "FILE": "plain.npz", "vectors": VECTORS, "paths": list(map(Path, PATHS))}
    exec(re.search(r"numpy.savez\(.*\)", message)[0], names)
    assert command(*shlex.split(GIVEN), "matcher.path=plain.npz", "out=run")[0] == 0
    assert has_the_vectors(faceage.Run("run"))


GIVEN += " matcher.path=v.npy"
GRAY = f"embed {PHOTOS} matcher=tests.test_advice.Gray"
TORCH = f"embed {PHOTOS} matcher=torch matcher.module=tests.test_advice.Pixels"
TORCH += " matcher.crop.width=4 matcher.crop.height=4"
PIXELS = f"{TORCH} matcher.output=pixels"


@pytest.mark.slow
@table(
    (f"{GIVEN} trainer.devices=2", "-trainer.devices", has_the_vectors),
    (f"{GIVEN} quality=rqs", "quality", has_the_vectors),
    (f"{GIVEN} quality=geometry", "quality", has_the_vectors),
    (
        f"{GIVEN} quality=column",
        "'quality.column=Face Quality'",
        lambda run: run.table("images")["quality"].tolist() == list(range(60)),
    ),
    (f"{GIVEN} 'out=my photos'", "out=run", has_the_vectors),
    (f"{GIVEN} out=v.npy/run", "out=run", has_the_vectors),
    (f"{GIVEN} matcher.arrray=vectors", "-matcher.arrray matcher.array=vectors", has_the_vectors),
    (f"embed {DATA} matcher=embedings matcher.path=v.npy", "matcher=embeddings", has_the_vectors),
    (
        "embed 'data.path=[Smith, J.csv]' matcher=embeddings matcher.path=v.npy",
        "\"data.path='Smith, J.csv'\"",
        has_the_vectors,
    ),
    (
        f"{GIVEN.replace('embed ', 'evaluate ')} report.faces=true analysis.bootstrap=0",
        "-report.faces",
        lambda run: run.results["counts"]["genuine"] == 40,
    ),
    (
        f"embed {PHOTOS} matcher=custom",
        "matcher=tests.test_advice.Gray",
        tells_subjects_apart,
    ),
    (f"{GRAY} faces.eyes=manifest", "-faces.eyes", tells_subjects_apart),
    (f"{TORCH} matcher.mean=127.5 matcher.std=128", "matcher.output=pixels", tells_subjects_apart),
    (f"{PIXELS} matcher.mean=0.5 matcher.std=128", "matcher.std=0.5", tells_subjects_apart),
    (
        f"{PIXELS} matcher.channels=gray matcher.mean=[127,127,127] matcher.std=128",
        "matcher.mean=127",
        tells_subjects_apart,
    ),
    (
        f"{PIXELS.replace('embed ', 'evaluate ')} matcher.mean=1e6 matcher.std=128 "
        "matcher.precision=float32 analysis.bootstrap=0",
        "matcher.mean matcher.std",
        lambda run: run.result.eer == 0,
    ),
    (
        f"{PIXELS} matcher.channels=gray matcher.arguments.colors=3",
        "matcher.channels=rgb",
        tells_subjects_apart,
    ),
)
def test_advice_on_the_command_line(command, advice):
    follow(command, advice)


class Pixels(torch.nn.Module):
    def __init__(self, colors=-1):
        super().__init__()
        self.colors = colors

    def forward(self, pixels):
        return {"pixels": pixels.reshape(len(pixels), self.colors, 16), "mean": pixels.mean()}


class Gray(faceage.ImageMatcher, faceage.VectorMatcher):
    crop = faceage.Crop(4, 4)

    def extractor(self, device):
        return lambda crops: crops[..., 0].reshape(len(crops), -1) - 128.0


BENCHMARK = "benchmark matcher=tests.test_advice.Gray faces.cropped=true device=cpu"
LISTED = f"{BENCHMARK} pairs=pairs.txt 'images=my photos'"
OWN = f"{BENCHMARK} pairs=own.csv 'images=my photos' data.columns.path_b=other"


@pytest.mark.slow
@table(
    (f"{BENCHMARK} pairs=pairs.txt", "images", judges_every_pair_rightly),
    (f"{OWN} data.columns.same=kin", "data.columns.path_a=one", judges_every_pair_rightly),
    (f"{OWN} data.columns.path_a=one", "data.columns.same=kin", judges_every_pair_rightly),
    (f"{LISTED} aligned=true", "-aligned", judges_every_pair_rightly),
)
def test_advice_on_a_benchmark(command, advice):
    follow(command, advice)


@pytest.mark.slow
def test_advice_on_crops_that_are_not_aligned(command, monkeypatch):
    whole = face_record(Status.OK)
    monkeypatch.setattr(
        "faceage.faces.detect.Detector.__call__", lambda _, photos: [whole] * len(photos)
    )
    words = LISTED.replace("faces.cropped=true", "aligned=true")
    follow(command, Advice(words, "aligned", judges_every_pair_rightly))


@pytest.mark.slow
def test_advice_on_a_trained_matcher(command):
    other = MANIFEST.assign(path=[f"my photos/{path}" for path in PATHS])[:12]
    other.to_csv("other.csv", index=False)
    words = "data.path=other.csv faces.cropped=true matcher=eigenfaces matcher.components=3"
    code, output = command("train", *words.split(), "out=model")
    use = shlex.split(output.partition("Use it with ")[2].splitlines()[0])
    assert (code, use) == (0, ["matcher=eigenfaces", "matcher.weights=model"])

    def leaves_out_four(run):
        return run.result.embeddings.shape[1] == 3 and run.table("images")["trained_on"].sum() == 12

    def leaves_out_their_pairs(run):
        return run.table("pairs")["trained_on"].sum() == 4 + 5

    for number, advice in enumerate(
        [
            (f"embed {PHOTOS} matcher.weights=model", "matcher", leaves_out_four),
            (f"embed {PHOTOS} matcher=adaface matcher.weights=model", "matcher", leaves_out_four),
            (
                f"embed {PHOTOS} {shlex.join(use)} matcher.components=7",
                "-matcher.components",
                leaves_out_four,
            ),
            (f"train {words} matcher.weights=model", "-matcher.weights", is_trained(4)),
            (
                LISTED.replace("tests.test_advice.Gray", "eigenfaces"),
                "matcher.weights=model",
                leaves_out_their_pairs,
            ),
        ]
    ):
        follow(command, Advice(*advice))
        Path("run").rename(f"run {number}")


ONNX = f"embed {PHOTOS} matcher=onnx matcher.weights=m.onnx"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "words", "keys"),
    [
        ({}, "matcher.crop.width=96", "matcher.crop.width matcher.crop.height"),
        ({"last": True}, "matcher.crop.height=64", "matcher.crop.width matcher.crop.height"),
        ({"extra": True}, "", "matcher.output=embedding"),
        ({"dtype": np.uint8}, "", "matcher.mean matcher.std"),
        ({"scales": True}, "matcher.std=128", "matcher.mean matcher.std"),
        ({}, "matcher.channels=gray", "matcher.channels"),
        ({}, "matcher.mean=[127,128]", "matcher.mean=127.5"),
    ],
)
def test_advice_on_an_onnx_model(command, model, words, keys):
    tiny_model(Path("m.onnx"), **model)
    follow(command, Advice(f"{ONNX} {words}", keys, tells_subjects_apart))


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["hf://owner/model/m.onnx", "models"])
def test_advice_on_weights_that_cannot_be_had(command, monkeypatch, weights):
    def offline(*_, **__):
        raise FileNotFoundError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    Path("models").mkdir()
    tiny_model(Path("models/m.onnx"))
    words = ONNX.replace("m.onnx", weights)
    follow(command, Advice(words, "matcher.weights=models/m.onnx", tells_subjects_apart))


@pytest.mark.slow
def test_advice_on_a_full_disk(command, monkeypatch):
    def full_here(file, save=np.savez, **arrays):
        if "user-cache" in file.parts:
            raise OSError(errno.ENOSPC, "full")
        save(file, **arrays)

    monkeypatch.setattr(np, "savez", full_here)
    words = f"embed {PHOTOS} matcher=tests.test_advice.Gray"
    follow(command, Advice(words, "cache=elsewhere", tells_subjects_apart))


@pytest.mark.slow
def test_advice_on_a_download_of_fgnet_that_fails(command, monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr("pooch.retrieve", offline)
    Path("FGNET/images").mkdir(parents=True)
    for row, path in enumerate(PATHS):
        Image.open(f"my photos/{path}").save(f"FGNET/images/{row // 3:03d}A{20 + row % 3}.JPG")
    words = GRAY.replace(DATA, "data=fgnet")
    follow(command, Advice(words, "data.path=FGNET", tells_subjects_apart))


@pytest.mark.slow
def test_advice_on_images_that_are_faces_already(command):
    for copy in range(2):  # a run is stopped only from a hundred images
        for path in PATHS:
            Path(f"{copy}{path}").write_bytes(Path("my photos", path).read_bytes() + bytes(copy))
    twice = [MANIFEST.assign(path=str(copy) + MANIFEST["path"]) for copy in range(2)]
    pd.concat(twice).to_csv("twice.csv", index=False)
    words = "embed data.path=twice.csv matcher=tests.test_advice.Gray device=cpu"
    follow(command, Advice(words, "faces.cropped", lambda run: run.result.counts["images"] == 120))


def test_advice_on_a_list_of_faults(command):
    MANIFEST.assign(path="my photos/" + MANIFEST["path"].replace("00b.png", "gone.png")).to_csv(
        "gone.csv", index=False
    )
    words = ["check", "data.path=gone.csv", "faults=own.csv"]
    assert command(*followed(words, "faults=new.csv", command(*words)[1]))[0] == 0
    assert pd.read_csv("new.csv")["path"].tolist() == ["my photos/gone.png"]
    pd.testing.assert_frame_equal(pd.read_csv("own.csv"), PAIRS)

    PAIRS.assign(subject=PAIRS["one"], score=np.linspace(0.5, 0.9, 40))[
        ["subject", "score"]
    ].to_csv("s.csv", index=False)
    words = ["check", "scores=s.csv", "faults=other.csv"]
    assert re.search(
        r"Genuine scores +40", command(*followed(words, "-faults", command(*words)[1]))[1]
    )


@pytest.mark.slow
def test_advice_on_a_trained_quality_measure(command, cohort):
    data = [f"data.path={cohort.root / 'manifest.csv'}", "faces.cropped=true", "device=cpu"]
    trained = command("train", *data, "quality=rqs", "train_share=0.2", "out=ranker")[1]
    words = shlex.split(GRAY)
    as_matcher = [*words[:-1], "matcher=facenet", "matcher.weights=ranker", "out=run"]
    misused = command(*as_matcher)[1]
    assert command(*words, "quality=rqs", "out=packaged")[0] == 0
    for out, step, message in [
        ("a", "quality quality.weights", trained),
        ("b", "quality quality.weights=ranker", misused),
    ]:
        assert command(*followed([*words, f"out={out}"], step, message))[0] == 0
    first, second, packaged = (
        faceage.Run(o).table("images")["quality"] for o in ("a", "b", "packaged")
    )
    assert first.notna().all() and first.equals(second) and not first.equals(packaged)


@pytest.mark.slow
def test_advice_on_a_run_that_holds_no_faces(command):
    assert command(*shlex.split(orb({})), "out=first")[0] == 0
    page = Path("first/report.html").read_text()
    key = re.search(r"report.faces=\w+", page)[0]
    assert command(*shlex.split(orb({})), key, "out=run")[0] == 0
    assert "mean face and first eigenfaces" in Path("run/report.html").read_text()


@pytest.mark.slow
def test_advice_on_too_many_scores_to_export(command, monkeypatch):
    monkeypatch.setattr("faceage.aging.photographs.MOST_EXPORTED", 100)
    words = f"{GIVEN.replace('embed ', 'evaluate ')} report.bob=true analysis.bootstrap=0"
    follow(command, Advice(words, "-report.bob", lambda run: run.result.eer == 0))


@pytest.mark.slow
def test_advice_on_a_gpu_that_fails_its_trial(command, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("faceage.devices.trial_failure", lambda _: "no kernel")
    words = f"embed {DATA} faces.cropped=true matcher=tests.test_advice.Gray device=cuda"
    follow(command, Advice(words, "device", tells_subjects_apart))


TRAIN = f"train {PHOTOS} matcher.training.epochs=0.3 matcher.training.batch_size=8"
CNN = f"{TRAIN} matcher=cnn matcher.crop={{width:16,height:16}}"
SET = "matcher.training."
PCA = f"train {PHOTOS} matcher=orb matcher.crop.width=8 matcher.crop.height=8"
SMALL = f"{PCA} matcher.components=3 matcher.router.components=2 matcher.router.neighbors=1"
TWO = f"{SMALL} matcher.groups=[A,B]"


@pytest.mark.slow
@table(
    (f"train {PHOTOS}", "matcher=eigenfaces", is_trained()),
    (f"train {PHOTOS} matcher=eigenfaces train_share=0.2", "matcher.components=3", is_trained(4)),
    (f"train {PHOTOS} matcher.components=3", "matcher=eigenfaces", is_trained()),
    (f"{CNN} {SET}precision=float16", f"{SET}precision", is_trained()),
    (f"{CNN} train_share=0.15", f"{SET}validation_share", is_trained(3)),
    (f"{CNN.replace('size=8', 'size=1')}", f"{SET}batch_size=2", is_trained()),
    (f"{CNN} {SET}optimizer=sgd {SET}learning_rate=1e30", f"{SET}learning_rate=1e-3", is_trained()),
    (f"{CNN} matcher.backbone.layers=[head]", "matcher.backbone.layers", is_trained()),
    (f"{CNN} {SET}age_weight=1 data.columns.unused=age", f"-{SET}age_weight", is_trained()),
    (f"{CNN} {SET}loggers=[Diary]", f"{SET}loggers=[CSVLogger]", is_trained()),
    (SMALL, "matcher.groups=[A,B]", is_trained(18)),
    (SMALL, "matcher.router.exemplars=6", is_trained()),
    (f"{TWO} train_share=0.4", "train_share=1", is_trained(18)),
    (f"{TWO} matcher.max_training_images=9", "matcher.max_training_images=99", is_trained(18)),
    (TWO.replace("components=3", "components=40"), "matcher.components=3", is_trained(18)),
    (f"{TWO} matcher.router.exemplars=1", "matcher.router.exemplars=5", is_trained(18)),
    (f"{SMALL} matcher.groups=[A,Z]", "matcher.groups=[A,B]", is_trained(18)),
)
def test_advice_on_training(command, advice):
    follow(command, advice)


@pytest.mark.slow
def test_advice_on_fine_tuning(command):
    torch.save(random_network().state_dict(), "w.pt")
    words = shlex.split(f"{TRAIN} matcher=facenet out=run train_share=0.1")
    words += [f"{SET}validation_share=0", f"{SET}precision=float32"]
    message = command("train", *shlex.split(PHOTOS), "matcher=facenet")[1]
    words = followed(words, "matcher matcher.backbone.pretrained=w.pt", message)
    words = followed(words, "matcher.backbone.name", command(*words)[1])
    words += ["matcher.backbone.layers=[last]", "matcher.crop={width:16,height:16}"]
    words = followed(words, "-matcher.crop", command(*words)[1])
    message = command(*words)[1]
    assert "last_linear" in message
    assert command(*followed(words, "matcher.backbone.layers=[last_linear]", message))[0] == 0
    before, after = torch.load("w.pt"), faceage.Run("run").result.matcher.arrays
    changed = [key for key in after if not np.array_equal(before[key], after[key])]
    assert changed == ["last_linear.weight"]


DESIGN = {"groups": "[A,B]", "test_subjects": 3, "training_subjects": 5, "components": 3, "rank": 1}
DESIGN |= {"draws": 2, "crop.width": 8, "crop.height": 8}
DESIGN |= {"router.exemplars": 3, "router.components": 2, "router.neighbors": 1}


def orb(changes):
    return f"orb {PHOTOS} " + " ".join(f"orb.{k}={v}" for k, v in (DESIGN | changes).items())


@pytest.mark.slow
@table(
    (orb({"groups": "null"}), "orb.groups=[A,B]", has_groups("AB")),
    (orb({"training_subjects": 8}), "orb.training_subjects=5", has_groups("AB")),
    (orb({"gender": "female"}), "-orb.gender", has_groups("AB")),
    (
        orb({"enroll_age": "[20,35]"}) + " data.columns.unused=age",
        "-orb.enroll_age",
        has_groups("AB"),
    ),
    (orb({"rank": 3}), "orb.rank=2", has_groups("AB")),
    (orb({"components": 5}), "orb.components=4", has_groups("AB")),
    (orb({"router.exemplars": 6}), "orb.router.exemplars=5", has_groups("AB")),
    (orb({"router.neighbors": 4}), "orb.router.neighbors=3", has_groups("AB")),
    (orb({"router.components": 6}), "orb.router.exemplars=4", has_groups("AB")),
    (orb({"crop.margin": 2}), "orb.crop.align", has_groups("AB")),
    (orb({"enroll_age": "[35,20]"}), "orb.enroll_age=[20,35]", has_groups("AB")),
)
def test_advice_on_the_own_race_experiment(command, advice):
    follow(command, advice)


@pytest.mark.slow
def test_advice_on_subjects_who_train_every_draw(command):
    rows = MANIFEST.assign(path=[f"my photos/{path}" for path in PATHS]).drop([1, 2])
    rows.to_csv("m.csv", index=False)
    words = orb({"training_subjects": 6}).replace("my photos/", "")
    follow(command, Advice(words, "orb.training_subjects=5", lacks_caution("fixed_trainers")), 0)


@pytest.mark.slow
def test_advice_on_a_search_that_is_too_easy(command):
    words = f"orb data.path={write(Path('planted'))} faces.cropped=true device=cpu orb.draws=2"
    words += " orb.crop.width=8 orb.crop.height=8 orb.test_subjects=10 orb.rank=9"
    follow(command, Advice(words, "orb.rank=1", lacks_caution("ceiling")), 0)


@pytest.mark.slow
def test_advice_on_exporting_the_own_race_matchers_scores(command):
    advice = command("orb", *shlex.split(PHOTOS), "report.bob=true")[1].rpartition("Use faceage ")[
        2
    ]
    sizes = [word for word in shlex.split(TWO) if word.startswith("matcher.")]
    words = [
        *advice.strip(".\n").split(),
        *shlex.split(PHOTOS),
        *sizes,
        "matcher.router.exemplars=3",
    ]
    words += ["train_share=0.5", "report.bob=true", "analysis.bootstrap=0", "out=run"]
    code, output = command(*words)
    assert code == 0, output
    (exported,) = Path("run").rglob("*bob*")
    scores = pd.read_csv(exported)
    genuine = scores["probe_subject_id"] == scores["bio_ref_subject_id"]
    assert genuine.sum() == faceage.Run("run").results["counts"]["genuine"] > 0


@pytest.mark.slow
def test_advice_on_several_values(command):
    words = [*shlex.split(GIVEN), "seed=1,2", "out=my photos"]
    assert "Add -m" in command(*words)[1]
    assert command(*followed([*words, "-m"], "out=run", command(*words, "-m")[1]))[0] == 0
    runs = [faceage.Run(file.parent) for file in sorted(Path("run").glob("*/results.json"))]
    assert [(run.config["seed"], has_the_vectors(run)) for run in runs] == [(1, True), (2, True)]


@pytest.mark.slow
def test_advice_on_a_launchers_gpus(command):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    words = ["launcher=slurm", "device=cuda:1"]
    words = followed(words, "device", command(*shlex.split(GIVEN), "-m", *words)[1])
    assert compose("embed", words).hydra.launcher.gpus_per_node == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "filled", "key", "value"),
    [
        ("--seed=3", {"VALUE": "3"}, "seed", 3),
        ("loader=2", {"NAME": "workers", "VALUE": "2"}, "loader", {"workers": 2}),
    ],
)
def test_advice_on_how_to_write_a_key(command, wrong, filled, key, value):
    words = [*shlex.split(GIVEN), "out=run"]
    advice = command(*words, wrong)[1].rpartition("as in ")[2].strip().rstrip(".")
    assert command(*words, re.sub("[A-Z]+", lambda word: filled[word[0]], advice))[0] == 0
    found = faceage.Run("run").config[key]
    assert found == (found | value if isinstance(value, dict) else value)
