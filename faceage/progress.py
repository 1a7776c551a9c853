"""Progress on the terminal, and the time that each stage takes."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextmanager
def working(
    task: str, total: float | None = None, *, quiet: bool = False
) -> Iterator[Callable[[float], None]]:
    """Show a bar on standard error, and yield the function that advances it."""
    console = Console(stderr=True, force_jupyter=False, quiet=quiet)
    if not sys.stderr.isatty():
        yield _log_lines(console, task, total)
        return
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        identifier = bar.add_task(task, total=total)
        yield lambda amount: bar.advance(identifier, amount)


def _log_lines(console: Console, task: str, total: float | None) -> Callable[[float], None]:
    """A log file cannot redraw a bar, so it gets a line every half minute."""
    done, due = 0.0, time.monotonic() + 30
    console.out(f"{task}...", highlight=False)

    def advance(amount: float) -> None:
        nonlocal done, due
        done += amount
        if total and time.monotonic() > due:
            console.out(f"{task}: {done / total:.0%}", highlight=False)
            due = time.monotonic() + 30

    return advance
