"""The command line and its configs."""

import inspect
import shlex
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
from omegaconf import OmegaConf

import faceage
from faceage.cli.config import CONFIGS, arguments
from faceage.cli.help import COMMANDS
from faceage.settings import describe
from tests.simulated import genuine_scores

CHOICES = [
    f"{path.parent.name}={path.stem}"
    for path in sorted(CONFIGS.glob("*/*.yaml"))
    if path.parent.name in ("data", "matcher", "protocol", "quality") and path.stem != "custom"
]


def built(command, overrides):
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        config = hydra.compose(command, overrides)
    for key in OmegaConf.missing_keys(config):
        OmegaConf.update(config, key, "given")
    return arguments(getattr(faceage, command), OmegaConf.to_container(config, resolve=True))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_the_defaults_of_its_function(command, faceage_command):
    assert f"faceage {command}" in faceage_command(command, "--help")[1]
    parameters = inspect.signature(getattr(faceage, command)).parameters
    for key, value in built(command, []).items():
        if parameters[key].default is not inspect.Parameter.empty:
            assert value == parameters[key].default, key


@pytest.mark.parametrize("choice", CHOICES)
def test_each_choice_builds_what_the_python_api_would(choice):
    group, name = choice.split("=")
    value = built("evaluate", [choice])[group]
    if group == "protocol":
        assert value == getattr(faceage, name.upper())
    elif group == "quality":
        assert value == faceage.Quality(name)
    elif type(value).__name__.lower() == name:
        needed = [key for key, item in describe(value).items() if item == "given"]
        assert value == type(value)(**{key: getattr(value, key) for key in needed})
    else:
        assert describe(value)["_target_"].startswith("faceage.")


@pytest.mark.parametrize(
    "path", sorted(CONFIGS.glob("experiment/*.yaml")), ids=lambda path: path.stem
)
def test_each_experiment_composes_under_its_own_command(path):
    if "sweeper: optuna" in path.read_text("utf-8"):
        pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    command = next(name for name in COMMANDS if f"faceage {name} " in path.read_text("utf-8"))
    assert built(command, [f"experiment={path.stem}"]).keys() >= built(command, []).keys()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evalute", "Did you mean evaluate?"),
        ("evaluate", "data.path is needed"),
        ("evaluate analysis.bootsrap=5", "Did you mean analysis.bootstrap?"),
        ("evaluate matcher=eigenfaces matcher.component=5", "Did you mean matcher.components?"),
        ("evaluate data=synthetic +analysis.bootsrap=5", "Did you mean bootstrap?"),
        ("evaluate matcher=facenat", "Did you mean facenet?"),
        ("evaluate data=synthetic seed=often", "seed must be of type int"),
        ("evaluate data=synthetic analysis.fmr=[1]", "0.1% is written 0.001"),
        ("evaluate data=synthetic analysis=3", "group of settings"),
        ("evaluate data=synthetic data.subjects=2 device=cuda:99", "no device cuda:99"),
        ("evaluate data=synthetic data.subjects=2 matcher.weights=none.pt", "is not a file"),
        ("evaluate data=synthetic data.subjects=1", "at least 2 subjects"),
        ("evaluate data=synthetic out=..", "already exists"),
        ("evaluate photos.csv", "key=value"),
        ("check data.path=nowhere.csv", "nowhere.csv is not a file"),
    ],
)
def test_a_users_fault_gets_a_message_and_no_traceback(faceage_command, words, message):
    code, output = faceage_command(*words.split())
    assert code == 1
    assert message in output
    assert "Traceback" not in output


def test_check_takes_any_path_and_leaves_no_files(faceage_command, few_photos, tmp_path):
    folder = few_photos.parent.rename(tmp_path / "Fotos für (2019)")
    next(folder.glob("*.jpg")).unlink()
    code, output = faceage_command("check", f"data.path={folder / 'manifest.csv'}")
    assert code == 0
    assert "Mean time span" in output
    assert "No such file in row" in output
    assert list(tmp_path.iterdir()) == [folder]


def test_a_formula_needs_no_quoting_for_hydra(faceage_command, tmp_path):
    genuine_scores(20).to_csv(tmp_path / "scores.csv", index=False)
    words = ["scores=scores.csv", "thresholds={0.001:0.4}", "analysis.bootstrap=0", "out=run"]
    assert faceage_command("analyze", *words, "analysis.models.curved=lapse + I(lapse**2)")[0] == 0
    assert len(faceage.Run(tmp_path / "run").results["models"]["curved"]["fixed"]) == 3


def test_text_that_looks_like_a_number_stays_as_typed(faceage_command, undrawn, tmp_path):
    genuine_scores(20).to_csv(tmp_path / "1e3", index=False)
    words = ["scores=1e3", "thresholds=[0.40]", "analysis.fmr=[1e-3]", "analysis.bootstrap=00"]
    code, output = faceage_command("analyze", *words, "name=3.10", "out=2027_01_02")
    assert (code, "0.1%, 3.10 rejects" in output) == (0, True)
    assert faceage_command("analyze", "-m", *words, "name=3.1,3.10,true", "out=007")[0] == 0
    assert (
        faceage_command("compare", "runs=[2027_01_02,007]", "names=[1.0,1.00,01,1]", "out=all")[0]
        == 0
    )
    swept, named = (
        faceage.Run(tmp_path / name).table("runs") for name in ("007/comparison", "all")
    )
    assert swept["run"].tolist() == ["name=3.1", "name=3.10", "name=true"]
    assert named["run"].tolist() == ["1.0", "1.00", "01", "1"]


OWN = """
import warnings
import faceage

class Own(faceage.ImageMatcher, faceage.VectorMatcher):
    crop = faceage.Crop(4, 4)

    def __init__(self, version: str, gain):
        warnings.warn(f"got {version!r} and {gain!r}")

    def extractor(self, device):
        return lambda crops: crops.reshape(len(crops), -1) + 1.0
"""


def test_a_users_matcher_gets_its_types_and_keeps_its_warnings(
    faceage_command, few_photos, tmp_path
):
    (tmp_path / "own_matcher.py").write_text(OWN)
    words = ["matcher=own_matcher.Own", "matcher.version=3.10", "matcher.gain=1e-3"]
    with pytest.warns(UserWarning, match="got '3.10' and 0.001"):
        faceage_command("embed", f"data.path={few_photos}", "faces.cropped=true", *words)


def test_a_comma_in_a_path_is_read_and_in_a_name_gets_advice_that_works(
    faceage_command, undrawn, tmp_path
):
    genuine_scores(20).to_csv(tmp_path / "Smith, J.csv", index=False)
    words = ["analyze", "scores=Smith, J.csv", "analysis.bootstrap=0"]
    advice = shlex.split(faceage_command(*words, "name=Acme, Inc")[1].rpartition("twice: ")[2])
    assert faceage_command(*words, *advice, "out=run")[0] == 0
    assert faceage.Run(tmp_path / "run").results["matcher"]["name"] == "Acme, Inc"
    assert "quote it" in faceage_command("check", "data.path=[Smith, J.csv]")[1]


def test_the_tests_are_collected_without_posix_signals():
    hide = (
        "import signal; del signal.SIGKILL; import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    )
    users = [
        f for f in Path(__file__).parent.rglob("test_*.py") if "SIGKILL" in f.read_text("utf-8")
    ]
    options = ["--collect-only", "-q", "-p", "no:cacheprovider"]
    subprocess.run([sys.executable, "-c", hide, *options, *users], check=True)
