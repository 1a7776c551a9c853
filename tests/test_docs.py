"""Every command in the manual builds, and is run here or where noted; every link resolves."""

import re
import shlex
import shutil
import socket
import sys
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from faceage.cli.config import _values, arguments, compose
from faceage.cli.overrides import SWEEP_FLAGS, alternatives, for_hydra
from scripts import orb_planted, results
from tests import simulated

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A word of each command that is not run here, and the script or test that runs it or its like.
ELSEWHERE = {
    "demo": "tests/test_install.py::test_the_demo_runs_from_the_wheel",
    "matcher=onnx": "tests/matchers/test_onnx.py::test_exported_facenet_gives_the_same_scores",
    "experiment=finetune_facenet": "scripts/finetune_fgnet.py",
    "experiment=finetune_mobilefacenet": "tests/matchers/test_cnn.py"
    "::test_mobilefacenet_is_fine_tuned_from_espressifs_file",
    "experiment=search_cnn": "tests/cli/test_sweep.py"
    "::test_optuna_searches_on_the_validation_figure",
    "launcher=ray": "tests/cli/test_sweep.py::test_a_launcher_gives_the_serial_numbers",
    "train trainer.devices=2": "tests/commands/test_train.py::test_two_processes_train_one_model",
    "embed trainer.devices=2": "tests/extraction/test_processes.py"
    "::test_two_processes_embed_each_image_once_and_as_one_does",
}
# Likewise for those that nothing can run, and why.
NOWHERE = {
    "launcher=slurm": "It needs a Slurm cluster.",
    "trainer.num_nodes=2": "It needs two machines.",
    "matcher=adaface": "It downloads weights; tests/matchers/test_adaface.py mocks the hub.",
}

ESPDL = "weights/human_face_feat_mbf_s8_v1.espdl"
SMALL_ORB = "matchers.orb.components=3 matchers.orb.router={exemplars:5,components:3}"
QUICK = {  # what is added to a command that has these words
    "evaluate": "analysis.bootstrap=0",
    "evaluate -m": "analysis.identification=false quality=none",
    "analyze": "analysis.bootstrap=0",
    "compare": "analysis.bootstrap=20",
    "remedies": "analysis.fmr=[0.01]",
    "data=synthetic": "data.subjects=40",
    "evaluate data=synthetic": f"{SMALL_ORB} matchers.cnn.training.epochs=1 "
    "matchers.eigenfaces.components=10",
    "matcher=my_matcher.Zipper": "data.subjects=6",  # it compares one pair at a time
    "matcher=orb": SMALL_ORB,
    "train matcher=cnn": "matcher.training.epochs=1",
    "experiment=sweep_margins": "matcher.training.epochs=1",
    "orb": "orb.draws=2 orb.test_subjects=4 orb.training_subjects=6 orb.components=4 "
    "orb.router.exemplars=5 orb.router.components=3",
    "evaluate data=fgnet": "data.path=FGNET",
}


class Command(NamedTuple):
    page: str
    words: tuple[str, ...]

    def __str__(self):
        return f"{self.page}: {' '.join(self.words)}"

    def has(self, words):
        return set(words.split()) <= set(self.words)

    def notes(self, table):
        return [note for words, note in table.items() if self.has(words)]


def commands_in(text):
    """The words after each `faceage` in a fenced or indented block, also after srun or &&."""
    code = [block for language, block in FENCED.findall(text) if language in ("", "sh")]
    code += re.findall(r"\n\n((?: {4}.*\n)+)", FENCED.sub("", text))
    for line in re.split(r"\n|&&", "\n".join(code).replace("\\\n", " ")):
        if found := re.match(r"\s*(?:(?:srun|torchrun|\w+=\S+) .*?)?faceage (.*)", line):
            yield tuple(shlex.split(found[1], comments=True))


def python_in(page):
    blocks = FENCED.findall((ROOT / page).read_text("utf-8"))
    return "\n".join(block for language, block in blocks if language == "python")


COMMANDS = [
    Command(page.name, words) for page in PAGES for words in commands_in(page.read_text("utf-8"))
]
SCRIPTED = {tuple(line.split()) for line in results.COMMANDS.values()}
HERE = [c for c in COMMANDS if not (c.words in SCRIPTED or c.notes(ELSEWHERE | NOWHERE))]


def write_photos(cohort, folder):
    """Manifests, pair lists and an FG-NET of drawn faces, under the names that the manual uses."""
    rows = pd.read_csv(cohort.root / "manifest.csv")
    number, visit = pd.factorize(rows["subject"])[0], rows.groupby("subject").cumcount()
    age = (pd.to_datetime(rows["date"]) - pd.to_datetime(rows["birth_date"])).dt.days // 365
    rows["path"] = [str(cohort.root / path) for path in rows["path"]]
    rows["race"] = rows["race"].map(
        dict(zip(rows["race"].unique(), ["Black", "White"], strict=True))
    )
    for name in ("lfw_groups", "FGNET/images", *(f"lfw/P{n}" for n in range(20))):
        (folder / name).mkdir(parents=True)
    few = (number < 20) & (visit < 3)  # FaceNet reads only these
    rows[visit < 3].to_csv(folder / "lfw_groups/manifest.csv", index=False)
    rows[few].to_csv(folder / "photos.csv", index=False)
    rows[few].to_csv(folder / "study.csv", index=False)
    rows[(number >= 20) & (visit < 2)].to_csv(folder / "faces.csv", index=False)
    for path, n, k, years in zip(rows["path"][few], number[few], visit[few], age[few], strict=True):
        shutil.copy(path, folder / f"lfw/P{n}/P{n}_{k + 1:04d}.jpg")
        shutil.copy(path, folder / f"FGNET/images/{n + 1:03d}A{years:02d}.JPG")
    lines = [f"P{n}\t1\t2\nP{n}\t1\tP{n + 10}\t2\n" for n in range(10)]
    (folder / "pairs.txt").write_text("10\t1\n" + "".join(lines))
    pairs = [
        (f"../lfw/P{n}/P{n}_0001.jpg", f"../lfw/P{m}/P{m}_0002.jpg", int(n == m))
        for n in range(10)
        for m in (n, n + 10)
    ]
    pd.DataFrame(pairs, columns=["path_a", "path_b", "same"]).to_csv(
        folder / "lfw_groups/pairs.csv", index=False
    )
    return rows[few]


@pytest.fixture(scope="module")
def stand_ins(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    photos, genuine = write_photos(cohort, folder), simulated.genuine_scores(30)
    for name in ("genuine.csv", "export.csv"):
        genuine.to_csv(folder / name, index=False)
    pd.DataFrame({"score": [n / 40_000 for n in range(20_000)]}).to_csv(
        folder / "impostors.csv", index=False
    )
    photos = photos.rename(columns={"path": "File", "subject": "Person ID"})
    genuine = genuine.rename(columns={"subject": "PersonID", "score": "Similarity"})
    for page, table in {"data.md": photos, "scores.md": genuine}.items():
        (folder / page).mkdir()
        table.to_excel(folder / page / "export.xlsx", index=False)
    (folder / "my_matcher.py").write_text(python_in("docs/matchers.md"))
    orb_planted.write(folder / "planted")
    return folder


@pytest.fixture(autouse=True)
def offline_and_undrawn(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It would download."))
    monkeypatch.setattr("faceage.page.blocks._save", lambda *_: b"")
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.fixture
def run(faceage_command, stand_ins, cache, monkeypatch, request):
    """Run a command in its page's folder, after whatever makes the files that it names."""

    def link(name, target):
        if not Path(name).exists():
            Path(name).symlink_to(target)

    def checked(*words):
        code, output = faceage_command(*words)
        assert code == 0, output
        return output

    def run(command):
        (stand_ins / command.page).mkdir(exist_ok=True)
        monkeypatch.chdir(stand_ins / command.page)
        for item in stand_ins.iterdir():
            link(item.name, item)
        name, *words = command.words
        named = {word.partition("=")[2] for word in words if not word.startswith("out=")}
        for earlier in HERE[: HERE.index(command)]:
            made = [value for value in named if earlier.has(f"out={value}")]
            if earlier.page == command.page and made and not Path(made[0]).exists():
                run(earlier)
        if command.has("runs=[first,second]"):
            for out, threshold in {"first": 0.4, "second": 0.5}.items():
                given = [f"thresholds={{0.001:{threshold}}}", "analysis.bootstrap=0", f"out={out}"]
                checked("analyze", "scores=genuine.csv", *given)
        if command.has("matcher=dlib"):
            if not (find_spec("dlib") and (models := find_spec("face_recognition_models"))):
                pytest.skip("dlib or its models are not installed")
            link("dlib-models", Path(models.origin).parent / "models")
        if command.has("matcher=mobilefacenet"):
            link("mbf.espdl", request.getfixturevalue("real_data") / ESPDL)
            words.append("matcher.weights=mbf.espdl")
        uses_facenet = name in ("evaluate", "benchmark", "remedies")
        if uses_facenet and not any(w.startswith(("matcher=", "scores=")) for w in words):
            link("casia.pt", request.getfixturevalue("real_weights"))
            words.append("matcher.weights=casia.pt")
        if name not in ("analyze", "compare"):
            words.append(f"cache={cache.root}")
        return checked(name, *words, *" ".join(command.notes(QUICK)).split())

    return run


def test_commands_are_found_wherever_the_manual_puts_them():
    text = (
        "faceage is prose.\n\n```sh\npip install . && faceage demo  # why\nsrun --nodes=2 \\\n"
        '    faceage embed "a=b c"\n```\n\n    faceage orb \\\n        seed=1\n'
    )
    assert list(commands_in(text)) == [("demo",), ("embed", "a=b c"), ("orb", "seed=1")]


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS, ids=str)
def test_each_command_builds_its_arguments(command, monkeypatch):
    name, *words = command.words
    plugins = {"launcher=ray": "ray_launcher", "launcher=slurm": "submitit_launcher"}
    for plugin in command.notes(plugins | {"experiment=search_cnn": "optuna_sweeper"}):
        pytest.importorskip(f"hydra_plugins.hydra_{plugin}")
    module = type(sys)("my_matcher")
    monkeypatch.setitem(sys.modules, "my_matcher", module)
    exec(python_in("docs/matchers.md"), vars(module))
    axes = [alternatives(word) for word in for_hydra(words) if word not in SWEEP_FLAGS]
    for job in product(*axes):
        composed = compose(name, list(job))
        assert arguments(name, composed).keys() == _values(composed).keys()


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("command", HERE, ids=str)
def test_each_command_runs(command, run):
    assert run(command).strip()


def test_the_other_commands_are_accounted_for():
    assert {c.words for c in COMMANDS if c.page == "results.md"} == SCRIPTED
    for words in ELSEWHERE | NOWHERE:
        assert any(command.has(words) for command in COMMANDS), f"No command has {words}."
    for runner in ELSEWHERE.values():
        file, _, test = runner.partition("::")
        assert f"def {test or 'main'}(" in (ROOT / file).read_text("utf-8")


@pytest.mark.slow
def test_the_python_example_runs(user_cache, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(python_in("docs/python.md"), names)
    assert 0 < names["women"].results["counts"]["genuine"] < len(names["scores"])
    assert names["saved"].report.exists()
    assert names["lenient"].fmr == 5e-4


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_resolves(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
