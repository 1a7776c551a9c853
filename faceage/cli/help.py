"""What the command line says about itself, and about a setting that it does not know."""

import re
import textwrap
from typing import Any

from faceage.cli.config import CONFIGS, suggestion

# What each command does, and an example.
COMMANDS = {
    "demo": ("Run the whole study on a synthetic cohort, offline", ""),
    "check": ("Validate a data set and print its statistics", "data.path=photos.csv protocol=msp"),
    "embed": ("Detect, crop and embed", "data.path=photos.csv out=embedded"),
    "train": ("Fit a matcher or the quality measure", "matcher=cnn data.path=photos.csv out=mine"),
    "evaluate": ("Go from dated photographs to the report", "data=manifest data.path=photos.csv"),
    "analyze": ("Go from score files to the report", "scores=genuine.csv impostors=impostor.csv"),
    "orb": (
        "Run the own-race-bias experiment (ORB, not OpenCV's keypoints)",
        "data.path=photos.csv",
    ),
    "benchmark": ("Measure ten-fold accuracy on a pair list", "pairs=pairs.txt images=lfw"),
    "compare": ("Make one report over several runs or a sweep", "runs=[runs/a,runs/b]"),
}
EXTRAS = {"ray": "ray", "submitit": "slurm", "optuna": "optuna"}  # by a word of the plugin's name


def overview() -> str:
    return "\n".join(
        [
            "usage: faceage COMMAND [-m] [key=value ...]\n",
            "Measure how face recognition decays as people age.\n",
            *(f"  {name:<11}{purpose}" for name, (purpose, _) in COMMANDS.items()),
            "\nfaceage COMMAND --help lists its settings. With -m, key=a,b runs a job for each "
            "value.",
        ]
    )


def command_help(command: str) -> str:
    from omegaconf import OmegaConf

    purpose, example = COMMANDS[command]
    groups = [f"  {group}={' | '.join(choices(group, command))}" for group in _groups(command)]
    settings = re.sub(r".*_target_.*\n", "", OmegaConf.to_yaml(_composed(command, [])))
    settings = settings.replace(
        "analysis: null", "analysis: null  # the first run's; the keys are evaluate's"
    )
    parts = [f"{purpose}.", f"Example:\n  faceage {command} {example}".rstrip()]
    parts += ["\n".join(["Choices:", *groups])] * bool(groups)
    heading = "Settings and their defaults. Set one as key=value or group.key=value; ??? is needed."
    return "\n\n".join([*parts, f"{heading}\n{textwrap.indent(settings.rstrip(), '  ')}"])


def choices(group: str, command: str = "") -> list[str]:
    """A group's configs. An experiment's first lines name the command that it is for."""
    files = sorted((CONFIGS / group).glob("*.yaml"))
    return [
        f.stem
        for f in files
        if group != "experiment" or f"faceage {command}" in f.read_text("utf-8")
    ]


def reworded(error: Exception, command: str, words: list[str]) -> str:
    """One of Hydra's errors, in the terms of this command."""
    message = str(error).partition("\nConfig search path")[0].strip()
    if unknown := re.match(r"Could not override '([^']+)'", message):
        key, settings = unknown[1], _setting_names(command, words)
        return (
            f"There is no setting {key}.{suggestion(key, settings)} See faceage {command} --help."
        )
    plugin = re.search(r"Could not find 'hydra/\w+/([a-z]+)", message)
    if plugin and (extra := EXTRAS.get(plugin[1])):
        return f'That needs the {extra} extra. In faceage\'s folder, run: pip install ".[{extra}]"'
    if choice := re.search(r"Could not find '(\w+)/([^'/]+)'", message):
        options = choices(choice[1], command)
        return (
            f"There is no {choice[1]}={choice[2]}.{suggestion(choice[2], options)} Choose from "
            f"{', '.join(options)}."
        )
    return message


def _composed(command: str, overrides: list[str]) -> Any:
    import hydra
    from hydra.core.global_hydra import GlobalHydra

    GlobalHydra.instance().clear()
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return hydra.compose(command, overrides)


def _setting_names(command: str, words: list[str]) -> list[str]:
    from omegaconf import OmegaConf

    def names(node: Any, prefix: str) -> list[str]:
        children = node.items() if isinstance(node, dict) else []
        return [
            n for key, child in children for n in [prefix + key, *names(child, f"{prefix}{key}.")]
        ]

    groups = _groups(command)
    chosen = [word.partition(",")[0] for word in words if word.partition("=")[0] in groups]
    return names(OmegaConf.to_container(_composed(command, chosen)), "") + groups


def _groups(command: str) -> list[str]:
    primary = (CONFIGS / f"{command}.yaml").read_text("utf-8")
    return re.findall(r"^  - (\w+):", primary, re.MULTILINE)
