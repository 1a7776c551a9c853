"""Turn a composed config into the objects that a command takes.

The schema of each config node is the signature of what it builds, so a key that is misspelled or
of the wrong type fails here, before any slow work, and a new matcher needs no schema of its own.
"""

import dataclasses
import inspect
import types
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_type_hints

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from faceage.errors import FaceageError, require

_HERE = Path(__file__).parents[1]
CONFIGS = _HERE / "configs" if (_HERE / "configs").is_dir() else _HERE.parent / "configs"

_SCALARS: tuple[type, ...] = (bool, int, float, str, Path)
_PLAIN: list[Any] = [*_SCALARS]
_PLAIN += [types.GenericAlias(list, kind) for kind in _SCALARS]
_PLAIN += [types.GenericAlias(dict, (str, kind)) for kind in _SCALARS]
_CHECKED = [*_PLAIN, *(kind | None for kind in _PLAIN)]


def suggestion(word: str, choices: Any) -> str:
    """' Did you mean X?', if one of the choices is close."""
    close = get_close_matches(word, list(choices), 1)
    return f" Did you mean {close[0]}?" if close else ""


def arguments(target: Callable, node: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The node's values as arguments for a function or class: checked, converted and built."""
    parameters = inspect.signature(target).parameters
    hints = _hints(target)
    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for key, value in node.items():
        require(
            open_ended or key in parameters,
            f"There is no setting {prefix}{key}.{suggestion(key, parameters)}",
        )
        require(value != "???", f"{prefix}{key} is needed. Add {prefix}{key}=... to the command.")
    for key, parameter in parameters.items():
        optional = parameter.default is not parameter.empty or parameter.kind in (
            parameter.VAR_KEYWORD,
            parameter.VAR_POSITIONAL,
        )
        require(
            optional or key in node,
            f"{prefix}{key} is needed. Add {prefix}{key}=... to the command.",
        )
    return {
        key: _value(
            hints.get(key, Any),
            _defaults(target, key) | value if isinstance(value, dict) else value,
            prefix + key,
        )
        for key, value in node.items()
    }


def has_plain_type(target: Callable, key: str) -> bool:
    """Whether a parameter is declared as a number, text or a path, or a list or dict of them."""
    return _hints(target).get(key) in _CHECKED


def _hints(target: Callable) -> dict[str, Any]:
    return get_type_hints(
        inspect.getattr_static(target, "__init__") if inspect.isclass(target) else target
    )


def _defaults(target: Callable, key: str) -> dict[str, Any]:
    """The settings of a parameter's own default, which fill in a group that is given in part."""
    parameter = inspect.signature(target).parameters.get(key)
    default: Any = parameter.default if parameter else None
    for field in dataclasses.fields(target) if dataclasses.is_dataclass(target) else ():
        if field.name == key and callable(field.default_factory):
            default = field.default_factory()
    return dataclasses.asdict(default) if hasattr(default, "__dataclass_fields__") else {}


def _value(hint: Any, value: Any, key: str) -> Any:
    if isinstance(value, dict) and "_target_" in value:
        from hydra.utils import get_object

        settings = dict(value)
        require(value["_target_"] != "???", f"Name the class, as in {key}=MODULE.CLASS.")
        try:
            target = get_object(settings.pop("_target_"))
        except (ImportError, ValueError) as error:
            raise FaceageError(f"{key}._target_ cannot be imported: {error}") from error
        return target(**arguments(target, settings, f"{key}."))
    kinds = get_args(hint) if isinstance(hint, types.UnionType) else (hint,)
    for kind in kinds:
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            if isinstance(value, dict):
                return kind(**arguments(kind, value, f"{key}."))
            require(
                len(kinds) > 1, f"{key} is a group of settings. Set one, as in {key}.NAME=VALUE."
            )
    return _typed(hint, value, key) if hint in _CHECKED else value


def _typed(hint: Any, value: Any, key: str) -> Any:
    """Convert with OmegaConf's rules for a dataclass field of this type."""
    if hint in (Path, Path | None) and isinstance(value, int | float):
        value = str(value)
    if getattr(hint, "__origin__", None) is list and not isinstance(value, list):
        value = [value]
    schema = OmegaConf.structured(dataclasses.make_dataclass("Schema", [("value", hint)]))
    try:
        typed: Any = OmegaConf.to_object(OmegaConf.merge(schema, {"value": value}))
    except (OmegaConfBaseException, TypeError) as error:
        expected = hint.__name__ if isinstance(hint, type) else hint
        message = f"{key} must be of type {expected}, and is {value!r}."
        if isinstance(value, list) and hint in (str, Path, str | None, Path | None):
            message += f" If it has a comma or brackets, quote it twice: \"{key}='VALUE'\""
        raise FaceageError(message) from error
    return typed.value
