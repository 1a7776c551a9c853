"""Run one composed config."""

import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from faceage.cli.help import choices
from faceage.cli.terminal import fail, show
from faceage.config import arguments, suggestion
from faceage.errors import FaceageError, require


def run_alone(command: str, config: Any) -> None:
    function = prepare(command)
    try:
        show(function(**arguments(function, settings_of(config))))
    except (FaceageError, OSError) as error:  # Hydra would put its own preamble before it
        fail(str(error))


def prepare(command: str) -> Callable[..., Any]:
    """The command's function, in a process made ready for it."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    if str(Path.cwd()) not in sys.path:  # a user's own matcher may lie in the working folder
        sys.path.append(str(Path.cwd()))
    return getattr(import_module(f"faceage.commands.{command}"), command)


def settings_of(config: Any) -> dict[str, Any]:
    """The config as plain data, with `matchers.NAME.KEY` applied if NAME is this job's matcher."""
    node: Any = OmegaConf.to_container(config, resolve=True)
    by_matcher, known = node.pop("matchers", {}), choices("matcher")
    for name in by_matcher:
        require(name in known, f"matchers.{name} names no matcher.{suggestion(name, known)}")
    if own := by_matcher.get(HydraConfig.get().runtime.choices.get("matcher")):
        node["matcher"] = OmegaConf.to_container(OmegaConf.merge(node["matcher"], own))
    return node


def gpus_per_job(device: str) -> int:
    """What a launcher should lease: one GPU, unless the job will run on the CPU."""
    from faceage.devices.settings import resolve_device

    return int((resolve_device(device) if device == "auto" else device).startswith("cuda"))
