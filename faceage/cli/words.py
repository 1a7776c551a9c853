"""Adapt the words that a user types to Hydra's grammar."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from faceage.config import CONFIGS
from faceage.errors import require

SWEEP_FLAGS = ("-m", "--multirun")
HYDRA_FLAGS = ("--multirun", "--cfg", "--resolve", "--package", "--info", "--config-dir")
OWN_KEYS = ("analysis.models.", "data.columns.", "matchers.")  # the user names the keys under these


def is_sweep(words: list[str]) -> bool:
    return any(word in SWEEP_FLAGS for word in words)


def parsed(word: str) -> Override:
    return OverridesParser.create().parse_overrides([word])[0]


def quoted(value: object) -> str:
    return QuotedString(str(value), Quote.single).with_quotes()


def for_hydra(words: list[str], command: str = "") -> list[str]:
    """Quote each value that Hydra would refuse, such as a formula or an accented path."""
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
        try:
            sweeps = parsed(word).is_sweep_override()
        except HydraException:
            sweeps, value = False, quoted(value)
        require(
            is_sweep(words) or not sweeps,
            f"{word} has several values. Add -m to run a job for each"
            + ("." if (CONFIGS / key).is_dir() else f", or write a list as {key}=[{value}]."),
        )
        adapted.append(f"{'++' * key.startswith(undeclared)}{key}={value}")
    return adapted


def _with_own_matcher(words: list[str]) -> list[str]:
    """Let `matcher=MODULE.CLASS` name a user's class, whose settings no YAML file declares."""
    named = [word for word in words if re.fullmatch(r"matcher=\w+(\.\w+)+", word)]
    if not named:
        return words
    rest = [re.sub(r"^matcher\.", "++matcher.", word) for word in words if word not in named]
    return [*rest, "matcher=custom", named[-1].replace("=", "._target_=")]
