"""The `faceage` command: `faceage COMMAND key=value ...`, composed by Hydra."""

import io
import sys

from faceage.cli.terminal import ctrl_c_as_interrupt, fail


def main() -> None:
    """Run the command in `sys.argv`. Libraries are imported in here, where Ctrl-C is handled."""
    for stream in (sys.stdout, sys.stderr):
        # Windows writes redirected output in a code page that lacks most letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with ctrl_c_as_interrupt():
            from faceage.cli.dispatch import dispatch

            dispatch(sys.argv[1:])
    except KeyboardInterrupt:
        fail("Interrupted. Finished work is cached, so the same command goes on from here.", 130)
