"""The command line and its configs."""

import inspect

import hydra
import pytest
from omegaconf import OmegaConf

import faceage
from faceage.cli.help import COMMANDS
from faceage.config import CONFIGS, arguments
from faceage.settings import describe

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
    from tests.simulated import genuine_scores

    genuine_scores(20).to_csv(tmp_path / "scores.csv", index=False)
    words = ["scores=scores.csv", "thresholds={0.001:0.4}", "analysis.bootstrap=0", "out=run"]
    assert faceage_command("analyze", *words, "analysis.models.curved=lapse + I(lapse**2)")[0] == 0
    assert len(faceage.Run(tmp_path / "run").results["models"]["curved"]["fixed"]) == 3
