"""Classes of settings: checking their values, and turning them into plain data."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ParamSpec, TypeVar, dataclass_transform, get_type_hints

import numpy as np
import pydantic
from pydantic import Field

from faceage.errors import FaceageError

T = TypeVar("T")
P = ParamSpec("P")
Seed = Annotated[int, Field(ge=0)]
Rate = Annotated[float, Field(gt=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
CHECKS = pydantic.ConfigDict(coerce_numbers_to_str=True, arbitrary_types_allowed=True)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def settings(key: str, **options: bool) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass whose values pydantic checks against its annotations.

    `key` is the class's place on the command line, such as `matcher.margin`, for the messages. The
    `Args` of the class's docstring are the descriptions that `--help` shows. `options` go to
    `dataclass`.
    """

    def decorate(cls: type[T]) -> type[T]:
        own_checks = getattr(cls, "__post_init__", None)

        def check(self: T) -> None:
            for name, annotation in _annotations(cls).items():  # type: ignore[arg-type]
                value = checked(getattr(self, name), annotation, f"{key}.{name}")
                object.__setattr__(self, name, value)
            if own_checks:
                own_checks(self)

        cls.__post_init__ = check  # type: ignore[attr-defined]
        return dataclasses.dataclass(frozen=True, **options)(cls)

    return decorate


def checks_arguments(command: Callable[P, T]) -> Callable[P, T]:
    """Have a command check the numbers and text in its optional arguments, as settings do."""
    parameters = inspect.signature(command).parameters
    optional = {name: p.annotation for name, p in parameters.items() if p.default is not p.empty}

    @functools.wraps(command)
    def checking(*args: P.args, **kwargs: P.kwargs) -> T:
        for name, value in kwargs.items():
            if name in optional and isinstance(value, str | int | float):
                kwargs[name] = checked(value, optional[name], name)
        return command(*args, **kwargs)

    return checking


def checked(value: object, annotation: Any, key: str) -> Any:
    """The value converted to its annotated type, or an error under the setting's `key`."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    try:
        return _validator(annotation).validate_python((value,))[0]
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        message, bounds = f"{key} is {value!r}. {problem['msg']}.", problem.get("ctx", {})
        if 1 in (bounds.get("lt"), bounds.get("le")):
            message += " 0.1% is written 0.001."
        raise FaceageError(message) from None


@functools.cache
def _validator(annotation: Any) -> pydantic.TypeAdapter:
    # pydantic takes no config for a dataclass by itself, hence the tuple.
    return pydantic.TypeAdapter(tuple[annotation], config=CHECKS)


@functools.cache
def _annotations(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def describe(value: object) -> Any:
    """A dataclass as nested dicts that name its class, in the form that the configs have."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"_target_": _class_name(value), **describe(fields)}
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return {"_target_": _class_name(value)}


def flattened(nested: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """The values of nested dicts, under dotted keys such as `crop.width`."""
    flat: dict[str, object] = {}
    for name, value in nested.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _class_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"
