"""Adapt the words that a user types to Hydra's grammar."""

import os
import re
from contextlib import suppress

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from hydra.utils import get_object

from faceage.cli.config import CONFIGS, has_plain_type
from faceage.errors import FaceageError, require

SWEEP_FLAGS = ("-m", "--multirun")
HYDRA_FLAGS = ("--multirun", "--cfg", "--resolve", "--package", "--info", "--config-dir")
OWN_KEYS = ("analysis.models.", "data.columns.", "matchers.")  # the user names the keys under these


def is_sweep(words: list[str]) -> bool:
    return any(word in SWEEP_FLAGS for word in words)


def parsed(word: str) -> Override:
    return OverridesParser.create().parse_overrides([word])[0]


def quoted(value: object) -> str:
    return QuotedString(str(value), Quote.single).with_quotes()


def typed_keys(word: str) -> list[str]:
    """The keys that a word sets: `a.b=1` sets `a.b`, and `a={b:1}` sets `a` and `a.b`."""
    override = parsed(word)
    value = override.value()
    inner = [f"{override.key_or_group}.{key}" for key in value] if isinstance(value, dict) else []
    return [override.key_or_group, *inner]


def for_hydra(words: list[str], command: str = "") -> list[str]:
    """Quote each value that Hydra would refuse or respell, such as a formula or the name 3.10."""
    adapted, words = [], _with_own_matcher(words)
    undeclared = (*OWN_KEYS, "analysis.") if command == "compare" else OWN_KEYS
    for before, word in zip(["", *words], words, strict=False):
        key, equals, value = word.partition("=")
        require(
            not key.startswith("--") or key in HYDRA_FLAGS,
            f"Settings are written key=value with no dashes, as in {key.lstrip('-')}=VALUE.",
        )
        if word.startswith(("-", "~")) or (before.startswith("-") and not equals):
            adapted.append(word)
            continue
        require(
            equals,
            f"Settings are written key=value, and {word!r} has no key. Quote a value with spaces.",
        )
        prefix = "++" if key.startswith(undeclared) else ""
        adapted.append(f"{prefix}{key}={_as_typed(key, value, words)}")
    return adapted


def _as_typed(key: str, value: str, words: list[str]) -> str:
    """The value in a form that Hydra hands on unchanged."""
    try:
        sweeps = parsed(f"{key}={value}").is_sweep_override()
    except HydraException:
        return quoted(value)
    if sweeps and os.path.exists(os.path.expanduser(value)):  # noqa: PTH110, PTH111 (any text may be here)
        return quoted(value)
    if sweeps and not is_sweep(words):
        advice = f"{key}={value} has several values. Add -m to run a job for each"
        if (CONFIGS / key).is_dir():
            raise FaceageError(f"{advice}.")
        raise FaceageError(
            f"{advice}, or write a list as {key}=[{value}]. If the comma is part of a name or a "
            f"path, quote it twice: \"{key}='{value}'\""
        )
    if re.search(r"""[(){}'"\\]""", value) or not _is_converted_later(key.lstrip("+"), words):
        return value
    return re.sub(r"[^,\[\]]+", lambda item: _spelling_kept(item[0]), value)


def _spelling_kept(item: str) -> str:
    """Hydra reads 3.10 as 3.1, and 2027_01 as 202701. Quoted, the setting's type decides."""
    if not (text := item.strip()):
        return item
    value = parsed(f"key={text}").value()
    return quoted(text) if isinstance(value, int | float) and str(value) != text else item


def _is_converted_later(key: str, words: list[str]) -> bool:
    """Whether the setting has a type, by which text that stands for a number becomes one."""
    if key.startswith("hydra.") or key == "thresholds":
        return False
    own_classes = [word.partition("=")[2] for word in words if "matcher._target_=" in word]
    if own_classes and key.startswith("matcher.") and key != "matcher._target_":
        with suppress(ImportError, ValueError):  # which is reported when the class is built
            return has_plain_type(get_object(own_classes[-1]), key.removeprefix("matcher."))
    return True


def _with_own_matcher(words: list[str]) -> list[str]:
    """Let `matcher=MODULE.CLASS` name a user's class, whose settings no YAML file declares."""
    named = [word for word in words if re.fullmatch(r"matcher=\w+(\.\w+)+", word)]
    if not named:
        return words
    rest = [re.sub(r"^matcher\.", "++matcher.", word) for word in words if word not in named]
    return [*rest, "matcher=custom", named[-1].replace("=", "._target_=")]
