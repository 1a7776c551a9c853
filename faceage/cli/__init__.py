"""The `faceage` command: `faceage COMMAND key=value ...`, composed by Hydra.

Libraries are imported inside the functions, so that `faceage --help` is instant and Ctrl-C is
handled while they load.
"""

import atexit
import gc
import io
import logging
import os
import sys
from typing import TYPE_CHECKING

from faceage import __version__
from faceage.cli.terminal import ctrl_c_as_interrupt, fail, faults_as_messages, show, suggestion

if TYPE_CHECKING:
    from omegaconf import DictConfig

# What each command does, and an example.
COMMANDS = {
    "demo": ("Run the whole study on a synthetic cohort, offline", ""),
    "check": ("Validate a data set or a score file", "data.path=photos.csv protocol=msp"),
    "embed": ("Detect, crop and embed", "data.path=photos.csv out=embedded"),
    "train": (
        "Fit a matcher, age adapter or quality measure",
        "matcher=cnn data.path=photos.csv out=mine",
    ),
    "evaluate": ("Go from dated photographs to the report", "data=manifest data.path=photos.csv"),
    "analyze": ("Go from score files to the report", "scores=genuine.csv impostors=impostor.csv"),
    "remedies": ("Rank ways to buy the years back", "data=manifest data.path=photos.csv"),
    "orb": ("Run the own-race-bias experiment (not OpenCV's ORB)", "data.path=photos.csv"),
    "benchmark": ("Measure ten-fold accuracy on a pair list", "pairs=pairs.txt images=lfw"),
    "compare": ("Make one report over several runs or a sweep", "runs=[runs/a,runs/b]"),
}
USAGE = """usage: faceage COMMAND [-m] [key=value ...]

Measure how face recognition decays as people age.

{commands}

faceage COMMAND --help lists its settings. With -m, key=a,b runs a job for each value."""
HELP_FLAGS = ("-h", "--help")


def main() -> None:
    """Run the command in `sys.argv`."""
    for stream in (sys.stdout, sys.stderr):
        # Windows writes redirected output in a code page that lacks most letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    command, *argv = sys.argv[1:] or ["--help"]
    if command in (*HELP_FLAGS, "help"):
        commands = [f"  {name:<11}{purpose}" for name, (purpose, _) in COMMANDS.items()]
        print(USAGE.format(commands="\n".join(commands)))
    elif command == "--version":
        print(f"faceage {__version__}")
    elif command not in COMMANDS:
        fail(f"There is no command {command!r}.{suggestion(command, COMMANDS)} See faceage --help.")
    else:
        try:
            with ctrl_c_as_interrupt(), faults_as_messages():
                _run(command, argv)
        except KeyboardInterrupt:
            message = "Interrupted. Finished work is cached, so the same command goes on from here."
            fail(message, 130)  # the shell's code for Ctrl-C


def _run(command: str, argv: list[str]) -> None:
    """Show a command's help, or run it once or as a sweep."""
    # The libraries make a million lasting objects, and searching them for garbage costs a second.
    gc.set_threshold(50_000, 10, 100)
    atexit.register(gc.freeze)
    from faceage.cli import config
    from faceage.cli.help import command_help, hydra_errors_reworded
    from faceage.cli.overrides import for_hydra, is_sweep

    def run_once(composed: "DictConfig") -> None:
        with faults_as_messages(), ctrl_c_as_interrupt():  # before Hydra adds its own preamble
            arguments = config.job_arguments(command, composed)
            show(config.function_of(command)(**arguments))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that its errors are raised, and can be reworded
    logging.getLogger("hydra.utils").disabled = True  # it logs what it then raises
    config.search_working_folder()
    with hydra_errors_reworded(command):
        overrides = for_hydra([word for word in argv if word not in HELP_FLAGS])
        if set(HELP_FLAGS) & set(argv):
            print(command_help(command, *COMMANDS[command], overrides))
        elif is_sweep(overrides):
            from faceage.cli.sweep import Sweep

            Sweep.plan(command, overrides).run()
        else:
            config.launch(command, overrides, run_once)
