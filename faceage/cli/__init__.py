"""The `faceage` command: `faceage COMMAND key=value ...`, composed by Hydra."""

import atexit
import gc
import os
import sys

from faceage import __version__
from faceage.cli.help import COMMANDS, command_help, overview, reworded
from faceage.cli.terminal import fail, show
from faceage.config import CONFIGS, suggestion
from faceage.errors import FaceageError


def main() -> None:
    command, *words = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help", "help"):
        print(overview())
    elif command == "--version":
        print(f"faceage {__version__}")
    elif command not in COMMANDS:
        fail(f"There is no command {command!r}.{suggestion(command, COMMANDS)} See faceage --help.")
    elif {"-h", "--help"} & set(words):
        print(command_help(command))
    else:
        _run(command, words)


def _run(command: str, words: list[str]) -> None:
    import hydra
    from hydra.errors import HydraException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    from faceage.cli.job import gpus_per_job, run_alone
    from faceage.cli.sweep import Sweep
    from faceage.cli.words import for_hydra, is_sweep

    # The libraries make a million lasting objects, and searching them for garbage costs a second.
    gc.set_threshold(50_000, 10, 100)
    atexit.register(gc.freeze)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors come here to be worded
    OmegaConf.register_new_resolver("gpus_per_job", gpus_per_job, replace=True)
    launch = hydra.main(str(CONFIGS), command, version_base="1.3")
    try:
        words = for_hydra(words, command)
        if is_sweep(words):
            sweep = Sweep.plan(command, words)
            sys.argv[1:] = ["--multirun", *sweep.overrides()]
            try:
                launch(lambda config: sweep.run_job(config))()
            except Exception:
                if not sweep.records():  # otherwise the launcher lost a job, and the rest stand
                    raise
                show(sweep.conclude(lost=True))
                raise
            show(sweep.conclude())
            sweep.require_success()
        else:
            sys.argv[1:] = words
            launch(lambda config: run_alone(command, config))()
    except KeyboardInterrupt:
        fail("Interrupted. Finished work is cached, so the same command goes on from here.", 130)
    except (HydraException, OmegaConfBaseException) as error:
        fail(reworded(error, command, words))
    except (FaceageError, OSError) as error:
        fail(str(error))
