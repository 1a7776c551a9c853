"""What every cache key is made of: digests of files, settings, code and libraries' versions."""

import dataclasses
import hashlib
import json
import os
import pickle
import platform
import re
import sys
import uuid
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from faceage.settings import describe


def file_digest(path: Path) -> str:
    """The hex digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def settings_digest(*settings: object) -> str:
    """The hex digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def unique_key() -> str:
    """For what cannot be identified: a key that no later run will hit."""
    return uuid.uuid4().hex


def content_digest(value: object, *, folders: bool = True) -> str:
    """The digest of settings, and of the content of every file and folder that they name.

    An object that is no dataclass counts by its pickle. If it has none, or a file cannot be read,
    the digest is a `unique_key`. With `folders` false, a folder counts only by its name.
    """

    def expanded(value: object) -> object:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return [type(value).__qualname__, expanded(fields)]
        if isinstance(value, dict):
            return {"items": expanded(list(value.items()))}
        if isinstance(value, list | tuple):
            return [expanded(item) for item in value]
        if isinstance(value, str | Path):
            return [str(value), _digests_at(value, folders)]
        if value is None or isinstance(value, int | float):
            return value
        return [describe(value), hashlib.sha256(pickle.dumps(value)).hexdigest()]

    try:
        return settings_digest(expanded(value))
    except (OSError, pickle.PicklingError, AttributeError, TypeError, ValueError, RuntimeError):
        return unique_key()


def _digests_at(name: str | Path, folders: bool) -> object:
    """The digest of the file, or of each file in the folder, if there is one by this name."""
    # Any text comes here, and unlike pathlib, os.path does not raise on what cannot be a path.
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if os.path.isfile(path):  # noqa: PTH113
        return file_digest(path)
    if not (folders and name and os.path.isdir(path)):  # noqa: PTH112
        return None
    if Path.cwd().is_relative_to(path.resolve()):  # such as "/": too large, and runs write in it
        return unique_key()
    return {f.relative_to(path).as_posix(): file_digest(f) for f in path.rglob("*") if f.is_file()}


PACKAGE = Path(__file__).parents[1]
# Those that take part in making a face's position, a template or a trained matcher. Some are
# published under several names.
EXTRACTION_LIBRARIES = (
    "torch",
    "torchvision",
    "lightning",
    "facenet-pytorch",
    "safetensors",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "pillow",
    "pillow-heif",
    "pillow-simd",
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python-headless",
    "opencv-contrib-python",
    "onnx",
    "onnxruntime",
    "onnxruntime-gpu",
    "dlib",
    "dlib-bin",
)
# Those that read tables, analyze scores or write the report.
OTHER_LIBRARIES = (
    "pyarrow",
    "chardet",
    "openpyxl",
    "python-calamine",
    "formulaic",
    "matplotlib",
    "jinja2",
)
LIBRARIES = EXTRACTION_LIBRARIES + OTHER_LIBRARIES


@cache
def source_digest() -> str:
    """The digest of faceage's own code, page template and packaged weights."""
    patterns = ("*.py", "*.html", "*.json", "*.safetensors")
    files = sorted(file for pattern in patterns for file in PACKAGE.rglob(pattern))
    return settings_digest({f.relative_to(PACKAGE).as_posix(): file_digest(f) for f in files})


@cache  # a library that is upgraded under a running process is not the one that it runs
def versions(libraries: tuple[str, ...]) -> dict[str, str]:
    """The versions of Python and of those libraries that are installed, and faceage's digest."""
    installed = {"python": platform.python_version(), "faceage_source": source_digest()}
    for name in libraries:
        with suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)
    return installed


def is_builtin(cls: type) -> bool:
    """Whether `versions`, which is in every cache key, accounts for this class's code."""
    return cls.__module__.partition(".")[0] in {"faceage", *sys.stdlib_module_names}


def code_digest(cls: type) -> str | None:
    """The digest of the code behind a user's class, or None if some has no source file."""
    return modules_digest(sorted({base.__module__ for base in cls.__mro__ if not is_builtin(base)}))


def modules_digest(modules: list[str]) -> str | None:
    """The digest of these imported modules' code, or None if some has no source file."""
    files = [Path(getattr(sys.modules.get(name), "__file__", None) or "") for name in modules]
    if not all(file.is_file() for file in files):
        return None
    return settings_digest(*map(_module_digests, modules, files))


def _module_digests(module: str, file: Path) -> dict[str, object]:
    """Of a module's package and the modules beside it that it imports, and packages' versions."""
    file = file.absolute()
    depth = module.count(".") + (file.stem == "__init__")
    root = file.parents[min(depth, len(file.parents) - 1)]
    digests: dict[str, object] = {}
    pending = [file, *_module_files(root, module.partition(".")[0])]
    while pending:
        source = pending.pop()
        if (key := source.relative_to(root).as_posix()) in digests:
            continue
        digests[key] = file_digest(source)
        for name in _imported_names(source) - {"faceage"}:
            if distributions := _distributions().get(name):
                digests[name] = sorted(map(metadata.version, distributions))
            if not distributions or root.name not in ("site-packages", "dist-packages"):
                pending += _module_files(root, name)
    return digests


def _imported_names(source: Path) -> set[str]:
    """Top-level names, also of imports in functions. Comments may add some, which does no harm."""
    if source.suffix != ".py":
        return set()
    text = source.read_text("utf-8", "replace").replace("\\\n", " ")
    statements = re.findall(r"\bfrom[ \t]+([\w.]+)[ \t]+import\b|\bimport[ \t]+(?=(.+))", text)
    return set(re.findall(r",\s*(\w+)", "".join(f",{one}{several}" for one, several in statements)))


def _module_files(root: Path, name: str) -> list[Path]:
    patterns = [f"{name}.py", f"{name}.*so", f"{name}.*pyd", f"{name}/**/*.py"]
    return [file for pattern in patterns for file in root.glob(pattern)]


_distributions = cache(metadata.packages_distributions)
