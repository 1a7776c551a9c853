"""The `faceage` command: `faceage COMMAND key=value ...`, composed by Hydra."""

import io
import signal
import sys


def main() -> None:
    """Run the command in `sys.argv`. All else is imported in here, where Ctrl-C is handled."""
    for stream in (sys.stdout, sys.stderr):
        # Windows writes redirected output in a code page that lacks most letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    interrupts: list[object] = []

    def interrupt(number: int, frame: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    if before is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        from faceage.cli.dispatch import dispatch

        dispatch(sys.argv[1:])
    except BaseException as error:
        # A library that is interrupted while it loads may raise an error of another type.
        if not interrupts and not isinstance(error, KeyboardInterrupt):
            raise
        message = "Interrupted. Finished work is cached, so the same command goes on from here."
        print(f"faceage: {message}", file=sys.stderr)
        sys.exit(130)
    finally:
        if before is signal.default_int_handler:
            signal.signal(signal.SIGINT, before)
