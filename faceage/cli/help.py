"""What the command line says about a command's keys, and about those that Hydra refuses."""

import ast
import inspect
import json
import re
import shutil
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import docstring_parser
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from faceage.cli.config import Key, all_keys, choices, compose, groups, no_such_key
from faceage.cli.overrides import alternatives
from faceage.cli.terminal import fail, suggestion
from faceage.settings import describe

SHARED = "As in `evaluate`"  # how a docstring refers to the description of a shared key
HYDRA_KEYS = {  # which reach no Python function
    "experiment": "A named set of settings.",
    "launcher": "Where the jobs of -m run; by default here, one after another.",
}
EXTRAS = {"ray": "ray", "submitit": "slurm", "optuna": "optuna"}  # by a word of the plugin's name
KEY_COLUMNS = 36  # most keys fit, and a description gets over half of an 80-column terminal


def command_help(command: str, purpose: str, example: str, overrides: list[str]) -> str:
    """Every key of a command, with its value and its description, for the chosen groups."""
    config = compose(command, [alternatives(override)[0] for override in overrides])
    chosen = {group: config.hydra.runtime.choices[group] for group in groups(command)}
    rows, unset = [], set()
    for key in all_keys(command, config):
        group = key.name.rpartition(".")[0]
        if key.builder and key.value is None:
            unset.add(key.name)  # so its class's defaults are not what the command will use
        if key.name in chosen:
            setting = f"{key.name}={_spelled(chosen[key.name])}"
        elif key.builder:
            setting = key.name
        else:
            setting = f"{key.name}={'' if group in unset else _spelled(key.value)}"
        rows.append((key.name, setting, description(key)))
    rows += [(k, f"{k}={_spelled(chosen[k])}", HYDRA_KEYS[k]) for k in HYDRA_KEYS if k in chosen]

    lines = [f"{purpose}.\n", f"Example:\n  faceage {command} {example}".rstrip()]
    lines += ["\nSet a key as key=value. Each is shown with its default, or ??? if it needs one.\n"]
    for name, setting, text in rows:
        if name in chosen:
            text += f" Choices: {', '.join(choices(name, command))}."
        lines += _two_columns(f"  {setting}" if "." in name else setting, text.strip())
    if "matcher" in chosen:
        lines.append(f"\nFor another matcher's keys: faceage {command} matcher=NAME --help")
        lines.append("With -m, matchers.NAME.KEY=VALUE sets a key of one matcher only.")
    return "\n".join(lines)


def description(key: Key) -> str:
    """A key's entry in the docstring of its command or class, or nothing if it has none."""
    name = key.name.rpartition(".")[2]
    text = _described(key.owner).get(name, "")
    return _shared_entries().get(name, "") if text.startswith(SHARED) else text


@cache
def _described(owner: Callable) -> dict[str, str]:
    """A class inherits the entries of its bases."""
    entries: dict[str, str] = {}
    for source in reversed(getattr(owner, "__mro__", [owner])):
        entries |= _entries(inspect.getdoc(source))
    return entries | _entries(inspect.getdoc(owner.__init__))


@cache
def _shared_entries() -> dict[str, str]:
    """Read from the source of `evaluate`, which would take seconds to import for `analyze`."""
    module = ast.parse((Path(__file__).parents[1] / "commands/evaluate.py").read_bytes())
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    return _entries(ast.get_docstring(functions["evaluate"]))


def _entries(docstring: str | None) -> dict[str, str]:
    return {
        name.strip(): " ".join((entry.description or "").split())
        for entry in docstring_parser.parse(docstring or "").params
        for name in entry.arg_name.split(",")
    }


def _spelled(value: object) -> str:
    """A value as it would be typed."""
    return json.dumps(describe(value), separators=(",", ":"), ensure_ascii=False).replace('"', "")


def _two_columns(setting: str, text: str) -> list[str]:
    width = max(60, min(120, shutil.get_terminal_size((100, 0)).columns))  # to stay readable
    wrapped = textwrap.wrap(text.replace("`", ""), width - KEY_COLUMNS, break_on_hyphens=False)
    lines = [" " * KEY_COLUMNS + line for line in wrapped]
    if lines and len(setting) + 2 <= KEY_COLUMNS:
        return [setting.ljust(KEY_COLUMNS) + wrapped[0], *lines[1:]]
    return [setting, *lines]


@contextmanager
def hydra_errors_reworded(command: str) -> Iterator[None]:
    """End with one of Hydra's errors put in the terms of this command."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        fail(_reworded(str(error).partition("\nConfig search path")[0].strip(), command))


def _reworded(message: str, command: str) -> str:
    if unknown := re.match(r"Could not override '([^']+)'", message):
        return no_such_key(unknown[1], command, all_keys(command, compose(command, [])))
    plugin = re.search(r"Could not find 'hydra/\w+/([a-z]+)", message)
    if plugin and (extra := EXTRAS.get(plugin[1])):
        return f'That needs the {extra} extra. In faceage\'s folder, run: pip install ".[{extra}]"'
    if choice := re.search(r"Could not find '(\w+)/([^'/]+)'", message):
        options = choices(choice[1], command)
        return (
            f"There is no {choice[1]}={choice[2]}.{suggestion(choice[2], options)} Choose from "
            f"{', '.join(options)}."
        )
    return message
