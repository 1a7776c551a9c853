"""Run one composed config."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from faceage.cli.config import arguments, suggestion
from faceage.cli.help import choices
from faceage.cli.terminal import ctrl_c_as_interrupt, faults_as_messages, show
from faceage.cli.words import typed_keys
from faceage.errors import require


def run_alone(command: str, config: Any) -> None:
    # Hydra would put its own preamble before an error.
    with faults_as_messages(), ctrl_c_as_interrupt():
        function = prepare(command)
        show(function(**built(function, settings_of(config))))


def prepare(command: str) -> Callable[..., Any]:
    """The command's function, in a process made ready for it."""
    if str(Path.cwd()) not in sys.path:  # for a user's own matcher, in a launcher's process too
        sys.path.append(str(Path.cwd()))
    return getattr(import_module(f"faceage.commands.{command}"), command)


def built(function: Callable[..., Any], node: dict[str, Any]) -> dict[str, Any]:
    """The function's arguments. No setting that the user typed may contradict saved weights."""
    settings = arguments(function, node)
    matcher = settings.get("matcher")
    is_saved = matcher is not None and hasattr(matcher, "require_agreement") and matcher.weights
    if is_saved and matcher and function.__name__ != "train":  # which refuses weights altogether
        hydra = HydraConfig.get()
        prefixes = ["matcher.", f"matchers.{hydra.runtime.choices['matcher']}."]
        keys = [key for word in hydra.overrides.task for key in typed_keys(word)]
        matcher.require_agreement(
            [k.removeprefix(p) for k in keys for p in prefixes if k.startswith(p)]
        )
    return settings


def settings_of(config: Any) -> dict[str, Any]:
    """The config as plain data, with `matchers.NAME.KEY` applied if NAME is this job's matcher."""
    node: Any = OmegaConf.to_container(config, resolve=True)
    by_matcher, known = node.pop("matchers", {}), choices("matcher")
    for name in by_matcher:
        require(name in known, f"matchers.{name} names no matcher.{suggestion(name, known)}")
    if own := by_matcher.get(HydraConfig.get().runtime.choices.get("matcher")):
        node["matcher"] = OmegaConf.to_container(OmegaConf.merge(node["matcher"], own))
    return node
