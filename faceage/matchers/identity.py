"""Tell one version of a user's matcher from another, so that the cache never confuses them."""

import ast
import dataclasses
import hashlib
import pickle
import sys
import uuid
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from faceage.settings import describe
from faceage.storage.keys import file_digest, settings_digest


def is_builtin(kind: type) -> bool:
    """Whether faceage's own digest, which is in every cache key, accounts for this class."""
    return kind.__module__.partition(".")[0] in {"faceage", *sys.stdlib_module_names}


def code_digest(kind: type) -> str | None:
    """Of the files of a class and its bases, and of what they import. None if one has no file."""
    found: dict[str, str] = {}
    for base in kind.__mro__:
        if not is_builtin(base):
            file = Path(getattr(sys.modules.get(base.__module__), "__file__", None) or "")
            if not file.is_file():
                return None
            parents = file.absolute().parents
            depth = base.__module__.count(".") + (file.stem == "__init__")
            root = parents[min(depth, len(parents) - 1)]
            _read_file(file.absolute(), root, found)
            _read_import(base.__module__.partition(".")[0], root, found)
    return settings_digest(found)


def _read_file(file: Path, root: Path, found: dict[str, str]) -> None:
    if (key := file.relative_to(root).as_posix()) in found:
        return
    found[key] = file_digest(file)
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # a compiled module, or a file that nothing imports
        return
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
    for name in {name.partition(".")[0] for name in names} - {"faceage"}:
        if name in _installed():
            found[name] = " ".join(map(metadata.version, sorted(_installed()[name])))
        if name not in _installed() or root.name not in ("site-packages", "dist-packages"):
            _read_import(name, root, found)


def _read_import(name: str, root: Path, found: dict[str, str]) -> None:
    """The module or package of this name beside the user's own, if there is one."""
    compiled = [*root.glob(f"{name}.*so"), *root.glob(f"{name}.*pyd")]
    for file in [*root.glob(f"{name}.py"), *compiled, *(root / name).rglob("*.py")]:
        _read_file(file, root, found)


_installed = cache(metadata.packages_distributions)


def content(value: object) -> Any:
    """A setting as plain data, with files and objects by their content."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [type(value).__qualname__, content(fields)]
    if isinstance(value, dict):
        return [[content(key), content(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(content, value))
    if isinstance(value, str | Path):
        return [str(value), _stored(value)]
    if value is None or isinstance(value, int | float):
        return value
    try:
        return [describe(value), hashlib.sha256(pickle.dumps(value)).hexdigest()]
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RuntimeError):
        return unrepeatable()


def _stored(name: str | Path) -> object:
    """A file's digest, or the sizes and dates of a folder's files, if the name is that of one."""
    try:
        path = Path(name).expanduser()
        if path.is_file():
            return file_digest(path)
        files = sorted(path.rglob("*")) if name != "" and path.is_dir() else []
        return [[str(f), f.stat().st_size, f.stat().st_mtime_ns] for f in files if f.is_file()]
    except (OSError, ValueError, RuntimeError):  # text that cannot be a path
        return None


def is_plain(value: object) -> bool:
    """Whether an attribute is a setting, and not something loaded, such as an SDK's handle."""
    whole = dataclasses.is_dataclass(value) or isinstance(value, np.ndarray)
    return whole or "_target_" not in repr(describe(value))


def unrepeatable() -> str:
    """For what cannot be identified: a key that no later run will hit."""
    return uuid.uuid4().hex
