"""Turn the words of the command line into overrides in Hydra's grammar."""

import os
import re
from functools import partial
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from faceage.cli.config import CONFIGS, imported, is_group, keys, types_of
from faceage.errors import FaceageError, require

SWEEP_FLAGS = ("-m", "--multirun")
HYDRA_FLAGS = ("--multirun", "--cfg", "--resolve", "--package", "--info", "--config-dir")
TEXT = (str, Path, list[str], list[Path], dict[str, str])


def for_hydra(words: list[str]) -> list[str]:
    """Quote each value that Hydra would refuse or respell, such as a formula or the name 3.10."""
    overrides, words = [], _with_own_matcher(words)
    for before, word in zip(["", *words], words, strict=False):
        key, equals, value = word.partition("=")
        require(
            not key.startswith("--") or key in HYDRA_FLAGS,
            f"Settings are written key=value with no dashes, as in {key.lstrip('-')}=VALUE.",
        )
        if word.startswith(("-", "~")) or (before.startswith("-") and not equals):
            overrides.append(word)
            continue
        require(
            equals,
            f"Settings are written key=value, and {word!r} has no key. Quote a value with spaces.",
        )
        if not (key.lstrip("+").startswith("hydra") or is_group(key.lstrip("+"))):
            key = key.lstrip("+")  # none of our keys needs it, and Hydra refuses it on some
        overrides.append(f"{key}={_as_typed(key, value, words)}")
    return overrides


def is_sweep(words: list[str]) -> bool:
    """Whether the words ask for a job for each value."""
    return any(word in SWEEP_FLAGS for word in words)


def parsed(override: str) -> Override:
    """An override as Hydra reads it."""
    return OverridesParser.create().parse_overrides([override])[0]


def quoted(value: object) -> str:
    """A value as text that Hydra takes literally."""
    return QuotedString(str(value), Quote.single).with_quotes()


def alternatives(override: str) -> list[str]:
    """An override for each value that it sweeps, or itself alone. An interval gives its start."""
    if "=" not in override or override.startswith("-"):
        return [override]
    key, read = override.partition("=")[0], parsed(override)
    if read.is_interval_sweep():
        return [f"{key}={read.value().start}"]  # type: ignore[union-attr]
    if read.is_sweep_override():
        return [f"{key}={value}" for value in read.sweep_string_iterator()]
    return [override]


def is_path(text: str) -> bool:
    """Whether text names a file or a folder. Unlike pathlib's calls, these raise for no text."""
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _as_typed(key: str, value: str, words: list[str]) -> str:
    """The value in a form that Hydra hands on unchanged."""
    try:
        sweeps = parsed(f"{key}={value}").is_sweep_override()
    except HydraException:
        return quoted(value)
    if sweeps and is_path(value):
        return quoted(value)
    if sweeps and not is_sweep(words):
        advice = f"{key}={value} has several values. Add -m to run a job for each"
        if is_group(key):
            raise FaceageError(f"{advice}.")
        raise FaceageError(
            f"{advice}, or write a list as {key}=[{value}]. If the comma is part of a name or a "
            f"path, quote it twice: \"{key}='{value}'\""
        )
    if re.search(r"""[(){}'"\\]""", value) or not _may_be_quoted(key, words):
        return value
    return re.sub(r"[^,\[\]]+", lambda item: _spelling_kept(item[0]), value)


def _spelling_kept(item: str) -> str:
    """Hydra reads 3.10 as 3.1, and 2027_01 as 202701. Quoted, the setting's type decides."""
    if not (text := item.strip()):
        return item
    value = parsed(f"key={text}").value()
    if isinstance(value, bool) or (isinstance(value, int | float) and str(value) != text):
        return quoted(text)
    return item


def _may_be_quoted(key: str, words: list[str]) -> bool:
    """Our keys all have a type to convert text to. A user's class gets text only if it asks."""
    if not key.startswith("matcher."):
        return not key.lstrip("+").startswith("hydra.")
    target = _matcher_class(words)
    if re.fullmatch(r"faceage\.\w+", target):
        return True
    if not target:
        return False
    annotations = {
        own.name: own.annotation
        for own in keys(partial(imported(target, "matcher")), prefix="matcher.")
    }
    return all(kind in TEXT for kind in types_of(annotations.get(key)))


def _matcher_class(words: list[str]) -> str:
    """The `_target_` of the first matcher named, or '' if its YAML is in a folder of the user's."""
    typed = {key.lstrip("+"): value for key, _, value in (word.partition("=") for word in words)}
    if "matcher._target_" in typed:
        return typed["matcher._target_"].partition(",")[0]
    file = CONFIGS / "matcher" / f"{typed.get('matcher', 'facenet').partition(',')[0]}.yaml"
    return yaml.safe_load(file.read_bytes()).get("_target_", "") if file.is_file() else ""


def _with_own_matcher(words: list[str]) -> list[str]:
    """Let `matcher=MODULE.CLASS` name a user's class."""
    named = [word for word in words if re.fullmatch(r"matcher=\w+(\.\w+)+", word)]
    if not named:
        return words
    others = [word for word in words if word not in named]
    return [*others, "matcher=custom", named[-1].replace("=", "._target_=")]
