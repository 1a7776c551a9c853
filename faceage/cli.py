"""The `faceage` command: `faceage COMMAND key=value ...`, composed by Hydra."""

import os
import re
import shutil
import sys
import textwrap
import time
import warnings
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from faceage import __version__
from faceage.config import CONFIGS, arguments, suggestion
from faceage.errors import FaceageError

# What each command does, and an example.
COMMANDS = {
    "demo": ("Run the whole study on a synthetic cohort, offline", ""),
    "check": ("Validate a data set and print its statistics", "data.path=photos.csv protocol=msp"),
    "embed": ("Detect, crop and embed", "data.path=photos.csv out=embedded"),
    "train": (
        "Fit a matcher or the quality measure",
        "matcher=eigenfaces data.path=photos.csv out=mine",
    ),
    "evaluate": ("Go from dated photographs to the report", "data=manifest data.path=photos.csv"),
    "orb": ("Run the own-race-bias experiment and its controls", "data.path=photos.csv"),
    "benchmark": ("Measure ten-fold accuracy on a pair list", "pairs=pairs.txt images=lfw"),
    "analyze": ("Go from score files to the report", "scores=genuine.csv impostors=impostor.csv"),
}


def main() -> None:
    command, *words = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help", "help"):
        print(_overview())
    elif command == "--version":
        print(f"faceage {__version__}")
    elif command not in COMMANDS:
        _fail(
            f"There is no command {command!r}.{suggestion(command, COMMANDS)} See faceage --help."
        )
    elif {"-h", "--help"} & set(words):
        print(_help(command))
    else:
        _run(command, words)


def _run(command: str, words: list[str]) -> None:
    import hydra
    from hydra.errors import HydraException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    OmegaConf.register_new_resolver("sweep_folder", _sweep_folder, use_cache=True, replace=True)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors come here to be worded
    sys.argv[1:] = sorted(map(_quoted, words), key=lambda word: word not in ("-m", "--multirun"))
    try:
        hydra.main(str(CONFIGS), command, version_base="1.3")(lambda c: _job(command, c))()
    except KeyboardInterrupt:
        _fail("Interrupted. Finished work is cached, so the same command goes on from here.", 130)
    except (HydraException, OmegaConfBaseException) as error:
        _fail(_reworded(error, command))
    except (FaceageError, OSError) as error:
        _fail(str(error))


def _job(command: str, config: Any) -> None:
    from hydra.core.hydra_config import HydraConfig
    from hydra.types import RunMode
    from omegaconf import OmegaConf

    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    node: Any = OmegaConf.to_container(config, resolve=True)
    if (hydra := HydraConfig.get()).mode is RunMode.MULTIRUN and "out" in node:
        node["out"] = hydra.runtime.output_dir
    function = getattr(import_module(f"faceage.commands.{command}"), command)
    print(_wrapped(str(function(**arguments(function, node)))))


def _sweep_folder(out: object, command: str) -> str:
    return str(out or f"runs/{command}-{time.strftime('%Y-%m-%d-%H%M%S')}")


def _quoted(word: str) -> str:
    """Quote a value that Hydra's grammar would refuse, such as a formula or an accented path."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import Quote, QuotedString
    from hydra.errors import HydraException

    key, equals, value = word.partition("=")
    if word.startswith(("-", "~")):
        return word
    if not equals and not {"--cfg", "--info", "--package"} & set(sys.argv):
        _fail(
            f"Settings are written key=value, and {word!r} has no key. Quote a value with spaces."
        )
    if key.startswith("analysis.models."):  # the user names these keys
        key = f"++{key}"
    try:
        OverridesParser.create().parse_overrides([word])
    except HydraException:
        value = QuotedString(value, Quote.single).with_quotes()
    return f"{key}={value}"


def _reworded(error: Exception, command: str) -> str:
    message = str(error).partition("\nConfig search path")[0].strip()
    if unknown := re.match(r"Could not override '([^']+)'", message):
        key, settings = unknown[1], _setting_names(command)
        return (
            f"There is no setting {key}.{suggestion(key, settings)} See faceage {command} --help."
        )
    if choice := re.search(r"Could not find '(\w+)/([^']+)'", message):
        options = _choices()[choice[1]]
        return (
            f"There is no {choice[1]}={choice[2]}.{suggestion(choice[2], options)} Choose from "
            f"{', '.join(options)}."
        )
    return message


def _choices() -> dict[str, list[str]]:
    groups = sorted(folder for folder in CONFIGS.iterdir() if folder.is_dir())
    return {group.name: sorted(file.stem for file in group.glob("*.yaml")) for group in groups}


def _defaults(command: str, overrides: list[str]) -> Any:
    import hydra

    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return hydra.compose(command, overrides)


def _setting_names(command: str) -> list[str]:
    from hydra.core.global_hydra import GlobalHydra
    from omegaconf import OmegaConf

    def names(node: Any, prefix: str) -> list[str]:
        children = node.items() if isinstance(node, dict) else []
        return [
            n for key, child in children for n in [prefix + key, *names(child, f"{prefix}{key}.")]
        ]

    GlobalHydra.instance().clear()
    chosen = [
        word
        for word in sys.argv[1:]
        if word.partition("=")[0] in _groups(command) and "," not in word
    ]
    return names(OmegaConf.to_container(_defaults(command, chosen)), "")


def _groups(command: str) -> list[str]:
    primary = (CONFIGS / f"{command}.yaml").read_text("utf-8")
    return re.findall(r"^  - (\w+):", primary, re.MULTILINE)


def _overview() -> str:
    lines = [f"  {name:<10}{purpose}" for name, (purpose, _) in COMMANDS.items()]
    usage = (
        "usage: faceage COMMAND [key=value ...]\n\nMeasure how face recognition decays as people "
        "age.\n"
    )
    return "\n".join([usage, *lines, "", "faceage COMMAND --help lists its settings."])


def _help(command: str) -> str:
    from omegaconf import OmegaConf

    purpose, example = COMMANDS[command]
    groups = [f"  {group}={' | '.join(_choices()[group])}" for group in _groups(command)]
    settings = re.sub(r".*_target_.*\n", "", OmegaConf.to_yaml(_defaults(command, [])))
    parts = [f"{purpose}.", f"Example:\n  faceage {command} {example}".rstrip()]
    parts += ["\n".join(["Choices:", *groups])] * bool(groups)
    heading = "Settings and their defaults. Set one as key=value or group.key=value; ??? is needed."
    return "\n\n".join([*parts, f"{heading}\n{textwrap.indent(settings.rstrip(), '  ')}"])


def _wrapped(text: str) -> str:
    """Wrap for a terminal, but never inside a path."""
    if not sys.stdout.isatty():
        return text
    width = min(100, shutil.get_terminal_size().columns)
    fill = partial(textwrap.fill, width=width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(fill, text.splitlines()))


def _fail(message: str, code: int = 1) -> NoReturn:
    print(f"faceage: {message}", file=sys.stderr)
    sys.exit(code)
