"""Settings objects as plain data, for cache keys and for the record of a run."""

import dataclasses
import os
from collections.abc import Collection
from typing import Any

import numpy as np

from faceage.errors import require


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


def _class_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def require_choice(key: str, value: str, choices: Collection[str]) -> None:
    """Insist that a setting is one of its choices."""
    require(value in choices, f"{key} is {value!r}; choose from {', '.join(choices)}.")
