"""From the words of the command line to help, one job or a sweep."""

import atexit
import gc
import os
import sys
from pathlib import Path

from faceage import __version__
from faceage.cli.config import CONFIGS, suggestion
from faceage.cli.help import COMMANDS, command_help, overview, reworded
from faceage.cli.terminal import fail, faults_as_messages, show


def dispatch(arguments: list[str]) -> None:
    command, *words = arguments or ["--help"]
    if command in ("-h", "--help", "help"):
        print(overview())
    elif command == "--version":
        print(f"faceage {__version__}")
    elif command not in COMMANDS:
        fail(f"There is no command {command!r}.{suggestion(command, COMMANDS)} See faceage --help.")
    elif {"-h", "--help"} & set(words):
        print(command_help(command))
    else:
        with faults_as_messages():
            _run(command, words)


def _run(command: str, words: list[str]) -> None:
    import hydra
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    from faceage.cli.job import run_alone
    from faceage.cli.launchers import register_leases
    from faceage.cli.words import for_hydra, is_sweep

    # The libraries make a million lasting objects, and searching them for garbage costs a second.
    gc.set_threshold(50_000, 10, 100)
    atexit.register(gc.freeze)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors come here to be worded
    if str(Path.cwd()) not in sys.path:  # a user's own matcher may lie in the working folder
        sys.path.append(str(Path.cwd()))
    register_leases()
    launch = hydra.main(str(CONFIGS), command, version_base="1.3")
    try:
        words = for_hydra(words, command)
        if not is_sweep(words):
            sys.argv[1:] = words
            launch(lambda config: run_alone(command, config))()
            return

        from faceage.cli.sweep import Sweep

        sweep = Sweep.plan(command, words)
        with sweep.claimed():
            try:
                for number, overrides in enumerate(sweep.launches()):
                    sys.argv[1:] = ["--multirun", *overrides]
                    launch(sweep.task(number))()
            except Exception:
                if sweep.records():  # the launcher lost a job, and the rest stand
                    show(sweep.conclude(lost=True))
                raise
            show(sweep.conclude())
        sweep.require_success()
    except (HydraException, OmegaConfBaseException) as error:
        fail(reworded(error, command, words))
