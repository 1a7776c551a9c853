"""Recognize a sweep's finished job by all that went into it."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from faceage.extraction.extractor import Extractor
from faceage.matchers.contract import ImageMatcher
from faceage.matchers.onnx import Onnx
from faceage.matchers.onnx_model import model_digest
from faceage.settings import describe
from faceage.storage.cache import Cache
from faceage.storage.digests import file_digest, settings_digest
from faceage.storage.versions import LIBRARIES, versions

RESUMED = ("evaluate", "train", "embed", "orb", "analyze")  # all their inputs are known beforehand


def stamp(command: str, settings: dict[str, Any]) -> str:
    """A digest of a job's settings and of every file that it reads, so that no skip is stale."""
    if command not in RESUMED:
        return uuid.uuid4().hex[:10]
    described = describe({k: v for k, v in settings.items() if k not in ("out", "cache", "loader")})
    files = [file for text in _strings(described) if os.path.isfile(file := _path(text))]  # noqa: PTH113 (any text may be here)
    for key in ("matcher", "quality"):
        for text in _strings(described.get(key)):
            if text and os.path.isdir(folder := _path(text)):  # noqa: PTH112
                files += sorted(file for file in folder.rglob("*") if file.is_file())
    inputs: list[object] = [*map(file_digest, files)]
    if isinstance(matcher := settings.get("matcher"), ImageMatcher):
        inputs.append(matcher.identity())
    if isinstance(matcher, Onnx) and _path(matcher.weights).is_file():
        inputs.append(model_digest(_path(matcher.weights)))  # its tensors may be in other files
    if hasattr(settings.get("data"), "load"):
        cache = Cache.at(settings["cache"])
        images = Extractor(settings["data"].load(cache), cache).images
        inputs.append(images.drop(columns="file").to_csv())
    return settings_digest(versions(LIBRARIES), command, described, inputs)[:10]


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (which never raises)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value
