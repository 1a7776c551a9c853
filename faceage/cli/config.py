"""Compose a config with Hydra, and turn it into the arguments of a command.

A config holds the choices of groups and the keys that were given. Every key, with its type and
its default, comes from the signature of the command or of a class, so the YAML declares none.
"""

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from inspect import Parameter
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    NamedTuple,
    TypedDict,
    Union,
    cast,
    get_args,
    get_origin,
)

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import MISSING, DictConfig, OmegaConf

import faceage
from faceage.cli.launchers import ray_gpus, slurm_gpus
from faceage.cli.terminal import suggestion
from faceage.errors import FaceageError, require
from faceage.settings import checked, flattened

if TYPE_CHECKING:
    from faceage.datasets.dataset import Source
    from faceage.devices import Devices
    from faceage.matchers.contract import Matcher

_PACKAGE = Path(faceage.__file__).parent
# A wheel has them in the package, and a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_Values = dict[str, Any]  # a config, or a part of one, as plain data


class Arguments(TypedDict, total=False):
    """A command's keyword arguments. Of them, the command line itself reads or sets only these."""

    data: "Source"
    matcher: "Matcher"
    trainer: "Devices"
    hold_out: bool
    cache: str | Path | None
    out: str | Path | None


class Key(NamedTuple):
    """A parameter of a command or of a class, as the command line sees it."""

    name: str  # in full, as `matcher.crop.width`
    owner: Callable | None  # the command or class that takes it, or None for a misspelled key
    annotation: Any
    value: Any  # as given, or else the default, or else MISSING
    builder: partial | None  # for a group of settings, its class with this parameter's defaults


def function_of(command: str) -> Callable[..., Any]:
    """The Python function that a command calls."""
    return getattr(faceage, command)


def is_group(key: str) -> bool:
    """Whether a key chooses among files of `configs/`, as `matcher` does."""
    return "." not in key and (CONFIGS / key).is_dir()


def search_working_folder() -> None:
    """Let a user's own matcher be imported from the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def launch(command: str, overrides: list[str], task: Callable[[DictConfig], object]) -> None:
    """Have Hydra call `task` with the config of each job."""
    _register(command)
    sys.argv[1:] = overrides
    hydra.main(str(CONFIGS), command, version_base="1.3")(task)()


def compose(command: str, overrides: list[str]) -> DictConfig:
    """The config of one job, with Hydra's own part, without running anything."""
    _register(command)
    parts = pairwise(part for word in overrides for part in word.split("=", 1))
    folders = [str(Path(name).resolve()) for flag, name in parts if flag in ("--config-dir", "-cd")]
    settings = [word for word in overrides if "=" in word and not word.startswith("-")]
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return hydra.compose(command, [f"hydra.searchpath={folders}", *settings], True)


def _register(command: str) -> None:
    """Store the command's parameters as the config `keys`, which `configs/base.yaml` includes.

    A group of settings is an empty node that is open to any key, so that none needs Hydra's `+`.
    """
    top_level: _Values = {}
    for key in keys(partial(function_of(command))):
        if key.name == "trainer":  # in full, since the launchers read ${trainer.devices}
            top_level[key.name] = dataclasses.asdict(key.value)
        elif key.builder or is_group(key.name):
            top_level[key.name] = {}
        else:
            top_level[key.name] = key.value
    if "matcher" in top_level:
        top_level["matchers"] = {}
    node = OmegaConf.create(top_level)
    for name, value in top_level.items():
        if isinstance(value, dict):
            OmegaConf.set_struct(node[name], False)
    ConfigStore.instance().store("keys", node)
    for resolver in (ray_gpus, slurm_gpus):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)


def _values(config: DictConfig) -> _Values:
    """A config as plain data, with `matchers.NAME.KEY` applied if NAME is the chosen matcher."""
    in_job = "hydra" not in config  # only there can interpolations be resolved
    chosen = (HydraConfig.get() if in_job else config.hydra).runtime.choices.get("matcher")
    given: Any = OmegaConf.to_container(config, resolve=in_job)
    given.pop("hydra", None)
    data = given.get("data", {})
    if given.get("scores") and data.get("_target_") == "faceage.Manifest" and "path" not in data:
        del data["_target_"]  # beside scores, `data` only says how to read them
    by_matcher, matchers = given.pop("matchers", {}), choices("matcher")
    for name in by_matcher:
        require(name in matchers, f"matchers.{name} names no matcher.{suggestion(name, matchers)}")
    if own := by_matcher.get(chosen):
        given["matcher"] = OmegaConf.to_container(OmegaConf.merge(given["matcher"], own))
    return {name: value for name, value in given.items() if value not in ({}, MISSING)}


def choices(group: str, command: str = "") -> list[str]:
    """The names of a group's files. An experiment's first lines name the command that it is for."""
    files = sorted((CONFIGS / group).glob("*.yaml"))
    if group == "experiment":
        files = [file for file in files if f"faceage {command}" in file.read_text("utf-8")]
    return [file.stem for file in files]


def arguments(command: str, config: DictConfig) -> Arguments:
    """A config's values as the command's arguments: checked, converted and built."""
    all_keys(command, config)  # so that a misspelled key is reported before a missing one
    return cast(Arguments, _arguments(partial(function_of(command)), _values(config)))


def job_arguments(command: str, config: DictConfig) -> Arguments:
    """The same, refusing a typed key that contradicts saved weights, even at its default value."""
    built = arguments(command, config)
    matcher: Any = built.get("matcher")
    if hasattr(matcher, "require_agreement") and matcher.weights and command != "train":
        matcher.require_agreement(_typed_for_matcher())  # train refuses any weights
    return built


def all_keys(command: str, config: DictConfig) -> list[Key]:
    """Every key of a command with these choices, each group before its own. Refuses any other."""

    def under(target: partial, part: _Values, prefix: str) -> Iterator[Key]:
        for key in keys(target, part, prefix):
            yield key
            if key.builder:
                inner = key.value if isinstance(key.value, dict) else {}
                yield from under(key.builder, inner, f"{key.name}.")

    listed = list(under(partial(function_of(command)), _values(config), ""))
    for key in listed:
        if not key.owner:
            raise FaceageError(no_such_key(key.name, command, listed))
    return listed


def no_such_key(name: str, command: str, listed: list[Key]) -> str:
    """The message for a key that a command lacks."""
    known = [key.name for key in listed if key.owner]
    if any(key.startswith(f"{name}.") for key in known):
        return (
            f"faceage {command} has no choices for {name}. Set its keys one by one, as in "
            f"{name}.NAME=VALUE. See faceage {command} --help."
        )
    close = suggestion(name, [*known, *groups(command)])
    return f"There is no setting {name}.{close} See faceage {command} --help."


def groups(command: str) -> list[str]:
    """The groups that a command's YAML file offers a choice from."""
    defaults = OmegaConf.load(CONFIGS / f"{command}.yaml").defaults
    return [group for entry in defaults if not isinstance(entry, str) for group in entry]


def keys(target: partial, given: Mapping[str, object] = {}, prefix: str = "") -> Iterator[Key]:
    """The keys of one command or class, and then any others that were given."""
    owner = target.func
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    defaults = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    defaults |= target.keywords
    others = {name: value for name, value in given.items() if name != "_target_"}
    takes_others = False
    for name, parameter in inspect.signature(owner, eval_str=True).parameters.items():
        takes_others |= parameter.kind is Parameter.VAR_KEYWORD
        if parameter.kind in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL):
            continue
        annotation = Any if parameter.annotation is Parameter.empty else parameter.annotation
        default = defaults.get(name, parameter.default)
        value = others.pop(name, MISSING if default is Parameter.empty else default)
        builder = _builder(prefix + name, annotation, default, value)
        yield Key(prefix + name, owner, annotation, value, builder)
    for name, value in others.items():
        builder = _builder(prefix + name, Any, None, value)
        yield Key(prefix + name, owner if takes_others else None, Any, value, builder)


def types_of(annotation: Any) -> list[Any]:
    """The types that an annotation allows, other than None."""
    if get_origin(annotation) is Annotated:
        return types_of(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for option in get_args(annotation) for kind in types_of(option)]
    return [] if annotation is NoneType else [annotation]


def imported(path: str, key: str) -> Callable:
    """The class that the `_target_` of a key names."""
    require(path != MISSING, f"Name the class, as in {key}=MODULE.CLASS.")
    try:
        return hydra.utils.get_object(path)
    except (ImportError, ValueError) as error:
        raise FaceageError(f"{key}._target_ cannot be imported: {error}") from error


def _builder(key: str, annotation: Any, default: Any, value: Any) -> partial | None:
    if isinstance(value, dict) and "_target_" in value:
        return partial(imported(value["_target_"], key))
    kind = next(filter(dataclasses.is_dataclass, types_of(annotation)), None)
    if not isinstance(kind, type):
        return None
    if not isinstance(default, kind):
        return partial(kind)
    # A group that is given in part keeps the rest of this default, such as a matcher's own crop.
    usual = {key.name: key.value for key in keys(partial(type(default)))}
    own = {name: getattr(default, name) for name in usual}
    return partial(type(default), **{name: own[name] for name in own if own[name] != usual[name]})


def _arguments(target: partial, given: _Values, prefix: str = "") -> _Values:
    built = {}
    for key in keys(target, given, prefix):
        name = key.name.removeprefix(prefix)
        if isinstance(key.value, str) and key.value == MISSING:
            raise FaceageError(f"{key.name} is needed. Add {key.name}=... to the command.")
        if name in given:
            built[name] = _argument(key)
    return built


def _argument(key: Key) -> object:
    name, value, kinds = key.name, key.value, types_of(key.annotation)
    if key.builder and isinstance(value, dict):
        return _built(key.builder, _arguments(key.builder, value, f"{name}."), name)
    if value is None or key.annotation is Any:
        return checked(value, key.annotation, name)
    require(not is_group(name), f"Choose the {name} first, as in {name}=NAME.")
    require(
        not key.builder or len(kinds) > 1,
        f"{name} is a group of settings. Set one, as in {name}.NAME=VALUE.",
    )
    takes_list = [get_origin(kind) in (list, Sequence) for kind in kinds]
    require(
        not (isinstance(value, list) and {str, Path} & set(kinds) and not any(takes_list)),
        f"{name} is the list {value}, and must be text. If it has a comma or brackets, quote it "
        f"twice: \"{name}='VALUE'\"",
    )
    if not isinstance(value, list) and all(takes_list):
        value = [value]
    if isinstance(value, int | float) and kinds == [Path]:
        value = str(value)
    return checked(value, key.annotation, name)


def _built(builder: partial, values: _Values, name: str) -> object:
    """A group of settings. Its class does not know its place, so its messages are given it here.

    `Routing` speaks of `router.exemplars`, for which one types `orb.router.exemplars`.
    """
    try:
        return builder(**values)
    except FaceageError as error:
        own_keys = rf"(?<![\w./=])(?:\w+\.)*{name.rpartition('.')[2]}\.(?=[a-z])"
        message = re.sub(own_keys, f"{name}.", str(error)) if "." in name else str(error)
        raise FaceageError(message) from error


def _typed_for_matcher() -> list[str]:
    """The matcher's keys that this job's command line sets, and not those that a YAML lists."""
    job = HydraConfig.get()
    overrides = OverridesParser.create().parse_overrides(list(job.overrides.task))
    typed = flattened({override.key_or_group: override.value() for override in overrides})
    prefixes = ("matcher.", f"matchers.{job.runtime.choices['matcher']}.")
    return [key.removeprefix(p) for key in typed for p in prefixes if key.startswith(p)]
