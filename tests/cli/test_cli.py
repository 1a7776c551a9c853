"""The command line and its configs."""

import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import faceage
from faceage.cli import COMMANDS
from faceage.cli.config import CONFIGS, all_keys, arguments, compose
from faceage.cli.help import description
from faceage.cli.overrides import for_hydra
from tests.simulated import genuine_scores

CHOICES = [
    f"{path.parent.name}={path.stem}"
    for path in sorted(CONFIGS.glob("*/*.yaml"))
    if path.parent.name in ("data", "matcher", "protocol", "quality") and path.stem != "custom"
]


def keys_of(command, words):
    return all_keys(command, compose(command, words))


def built(command, words):
    """A command's arguments, with `given` for each key that needs a value."""
    words = for_hydra(words)
    needed = [f"{key.name}=given" for key in keys_of(command, words) if key.value == "???"]
    return arguments(command, compose(command, [*words, *needed]))


def undescribed(keys):
    return [key.name for key in keys if not description(key)]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_describes_every_key_and_has_the_defaults_of_its_function(command):
    assert not undescribed(keys_of(command, []))
    parameters = inspect.signature(getattr(faceage, command)).parameters
    # Given scores=, these take no data set, which is how their functions stand by default.
    given = built(command, ["scores=s"] if command in ("check", "remedies") else [])
    if command == "remedies":  # in Python it has no default matcher, as evaluate has none
        assert given.pop("matcher") == faceage.FaceNet()
    for key, value in given.items():
        if key != "scores" and parameters[key].default is not inspect.Parameter.empty:
            assert value == parameters[key].default, key


@pytest.mark.parametrize("choice", CHOICES)
def test_each_choice_describes_every_key_and_builds_what_the_python_api_would(choice):
    group, name = choice.split("=")
    keys = keys_of("evaluate", [choice])
    assert not undescribed(keys)
    value = built("evaluate", [choice]).get(group, faceage.ADULTS)
    if group == "protocol":
        assert value == getattr(faceage, name.upper())
    elif group == "quality":
        assert value == faceage.Quality(name)
    else:
        needed = [key.name.split(".") for key in keys if key.value == "???"]
        public = getattr(faceage, type(value).__name__)
        assert value == public(**{key: "given" for part, key in needed if part == group})


@pytest.mark.parametrize(
    ("words", "shown", "absent"),
    [
        ("evaluate", r"matcher\.weights=vggface2 +\w", "matcher.margin"),
        ("evaluate matcher=cnn", r"matcher\.margin\.scale=30\.0 +\w", "vggface2  "),
        ("evaluate protocol=msp seed=3", r"(?s)protocol\.min_images=4 .*seed=3 ", "As in"),
        ("train -m experiment=sweep_margins seed=1,2", "matcher=cnn ", "deb_msp"),
        ("analyze", r"(?s)scores=\?\?\? +\w.*seed=0 +\w", "As in"),
        ("compare", r"analysis\.bootstrap= +\w", "bootstrap=1000"),
    ],
)
def test_help_shows_the_keys_of_what_is_chosen(faceage_command, words, shown, absent):
    code, output = faceage_command(*words.split(), "--help")
    assert code == 0
    assert f"faceage {words.split()[0]}" in output
    assert re.search(shown, output)
    assert absent not in output


def test_the_list_of_commands_loads_no_library():
    program = "import sys, faceage.cli; faceage.cli.main(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program, "--help"], text=True)
    assert set(COMMANDS) <= set(output.split())
    assert not {"hydra", "numpy", "pydantic", "torch"} & set(output.split())


@pytest.mark.parametrize("plus", ["", "+", "++"])
def test_a_key_needs_no_plus_and_takes_one(plus):
    words = ["seed=3", "trainer.devices=2", "matchers.eigenfaces.crop.width=50", "analysis.fmr=0.1"]
    given = built("evaluate", ["matcher=eigenfaces", *(plus + word for word in words)])
    assert (given["seed"], given["trainer"].devices, given["analysis"].fmr) == (3, 2, [0.1])
    assert given["matcher"].crop == faceage.Crop(50, 110, "eyes")


@pytest.mark.parametrize("command", ["evaluate", "compare"])
def test_only_the_typed_keys_reach_a_class(command):
    assert list(built(command, ["analysis.bootstrap=1000"])["analysis"].given()) == ["bootstrap"]


@pytest.mark.parametrize(
    "path", sorted(CONFIGS.glob("experiment/*.yaml")), ids=lambda path: path.stem
)
def test_each_experiment_composes_under_its_own_command(path):
    if "sweeper: optuna" in path.read_text("utf-8"):
        pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    command = next(name for name in COMMANDS if f"faceage {name} " in path.read_text("utf-8"))
    assert built(command, [f"experiment={path.stem}"])["data"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evalute", "Did you mean evaluate?"),
        ("evaluate", "data.path is needed"),
        ("evaluate analysis.bootsrap=5", "Did you mean analysis.bootstrap?"),
        ("evaluate matcher=eigenfaces matcher.component=5", "Did you mean matcher.components?"),
        ("evaluate data=synthetic +analysis.bootsrap=5", "Did you mean analysis.bootstrap?"),
        ("evaluate matcher=facenat", "Did you mean facenet?"),
        ("evaluate data=synthetic seed=often", "seed is 'often'. Input should be a valid integer"),
        ("evaluate data=synthetic seed=-1", "seed is -1."),
        ("evaluate sed=1", "Did you mean seed?"),
        ("evaluate bootstrap=5", "Did you mean analysis.bootstrap?"),
        ("evaluate data=synthetic matcher.crop.width=wide", "matcher.crop.width is 'wide'."),
        ("train data=synthetic matcher.weights=mine", "Choose the matcher first"),
        ("embed matcher=custom", "matcher=MODULE.CLASS"),
        ("evaluate data=synthetic analysis.fmr=[1]", "0.1% is written 0.001"),
        ("evaluate data=synthetic analysis=3", "group of settings"),
        pytest.param(
            "evaluate data=synthetic data.subjects=2 device=cuda:99",
            "no device cuda:99",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "evaluate data=synthetic data.subjects=2 matcher.weights=none.pt",
            "is not a file",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "evaluate data=synthetic data.subjects=1", "at least 2 subjects", marks=pytest.mark.slow
        ),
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


@pytest.mark.slow
def test_check_takes_any_path_and_leaves_no_files(faceage_command, few_photos, tmp_path):
    folder = few_photos.parent.rename(tmp_path / "Fotos für (2019)")
    next(folder.glob("*.jpg")).unlink()
    code, output = faceage_command("check", f"data.path={folder / 'manifest.csv'}")
    assert code == 0
    assert "Mean time span" in output
    assert "No such file in row" in output
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.slow
def test_a_formula_needs_no_quoting_for_hydra(faceage_command, undrawn, tmp_path):
    genuine_scores(20).to_csv(tmp_path / "scores.csv", index=False)
    words = ["scores=scores.csv", "thresholds={0.001:0.4}", "analysis.bootstrap=0", "out=run"]
    assert faceage_command("analyze", *words, "analysis.models.curved=lapse + I(lapse**2)")[0] == 0
    assert len(faceage.Run(tmp_path / "run").results["models"]["curved"]["fixed"]) == 3


@pytest.mark.slow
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


OWN = '''
import warnings
import faceage

class Own(faceage.ImageMatcher, faceage.VectorMatcher):
    """A matcher.

    Args:
        version: Of the vendor's library.
    """

    crop = faceage.Crop(4, 4)

    def __init__(self, version: str, gain):
        warnings.warn(f"got {version!r} and {gain!r}")

    def extractor(self, device):
        return lambda crops: crops.reshape(len(crops), -1) + 1.0
'''


@pytest.mark.slow
def test_a_users_matcher_gets_its_types_and_keeps_its_warnings(
    faceage_command, few_photos, tmp_path
):
    (tmp_path / "own_matcher.py").write_text(OWN)
    words = ["matcher=own_matcher.Own", "matcher.version=3.10", "matcher.gain=1e-3"]
    with pytest.warns(UserWarning, match="got '3.10' and 0.001"):
        faceage_command("embed", f"data.path={few_photos}", "faces.cropped=true", *words)


def test_a_flag_of_a_matcher_in_a_users_yaml_is_not_made_text():
    assert for_hydra(["matcher=mine", "matcher.flip=false"])[1].endswith("flip=false")
    assert for_hydra(["matcher=cnn", "matcher.weights=3.10"])[1].endswith("='3.10'")


def test_help_shows_the_keys_of_a_users_matcher(faceage_command, tmp_path):
    (tmp_path / "own_matcher.py").write_text(OWN)
    output = faceage_command("embed", "matcher=own_matcher.Own", "--help")[1]
    assert re.search(r"matcher.version=\?\?\? +Of the vendor's library.\n  matcher.gain=", output)


@pytest.mark.slow
def test_a_comma_in_a_path_is_read_and_in_a_name_gets_advice_that_works(
    faceage_command, undrawn, tmp_path
):
    genuine_scores(20).to_csv(tmp_path / "Smith, J.csv", index=False)
    words = ["analyze", "scores=Smith, J.csv", "analysis.bootstrap=0"]
    advice = shlex.split(faceage_command(*words, "name=Acme, Inc")[1].rpartition("twice: ")[2])
    assert faceage_command(*words, *advice, "out=run")[0] == 0
    assert faceage.Run(tmp_path / "run").results["matcher"]["name"] == "Acme, Inc"
    assert "quote it" in faceage_command("check", "data.path=[Smith, J.csv]")[1]


@pytest.mark.slow
def test_the_tests_are_collected_without_posix_signals():
    hide = (
        "import signal; del signal.SIGKILL; import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    )
    users = [
        f for f in Path(__file__).parents[1].rglob("test_*.py") if "SIGKILL" in f.read_text("utf-8")
    ]
    options = ["--collect-only", "-q", "-m", "", "-p", "no:cacheprovider"]
    subprocess.run([sys.executable, "-c", hide, *options, *users], check=True)
