"""Print a result or a fault."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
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
    print(f"faceage: {message}", file=sys.stderr)
    sys.exit(code)


@contextmanager
def faults_as_messages() -> Iterator[None]:
    """End with a message, and no traceback, for a fault of the input or of the machine."""
    try:
        yield
    except (FaceageError, OSError) as error:
        fail(str(error))
    except MemoryError as error:
        fail(f"There is not enough memory for this run. {error}".strip())
