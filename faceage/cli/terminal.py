"""Print a result or a fault."""

import shutil
import signal
import sys
import textwrap
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from types import FrameType
from typing import NoReturn

from faceage.errors import FaceageError


def show(result: object) -> None:
    """Print, wrapped for a terminal but never inside a path."""
    text = str(result)
    if sys.stdout.isatty():
        width = min(100, shutil.get_terminal_size().columns)
        fill = partial(textwrap.fill, width=width, break_long_words=False, break_on_hyphens=False)
        text = "\n".join(line if "   " in line else fill(line) for line in text.splitlines())
    print(text, flush=True)


def fail(message: str, code: int = 1) -> NoReturn:
    """Print a fault, and exit."""
    print(f"faceage: {message}", file=sys.stderr)
    sys.exit(code)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """' Did you mean X?', if one of the choices is close."""
    close = get_close_matches(word, list(choices), 1)
    return f" Did you mean {close[0]}?" if close else ""


@contextmanager
def faults_as_messages() -> Iterator[None]:
    """End with a message, and no traceback, for a fault of the input or of the machine."""
    try:
        yield
    except (FaceageError, OSError) as error:
        fail(str(error))
    except MemoryError as error:
        fail(f"There is not enough memory for this run. {error}".strip())


@contextmanager
def ctrl_c_as_interrupt() -> Iterator[None]:
    """After Ctrl-C, raise `KeyboardInterrupt`, even if a loading library raised something else."""
    before, interrupts = signal.getsignal(signal.SIGINT), []
    if not callable(before) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        interrupts.append(number)
        before(number, frame)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if interrupts:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, before)
