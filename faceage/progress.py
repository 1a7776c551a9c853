"""Progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def working(
    task: str, total: float | None = None, *, quiet: bool = False
) -> Iterator[Callable[[float], object]]:
    """Show a bar, or with no `total` just the task. Yield the function that advances it."""
    terminal = sys.stderr.isatty()
    if not (total or terminal or quiet):  # tqdm would write the line again when it ends
        print(f"{task}...", file=sys.stderr, flush=True)
        quiet = True
    with tqdm(
        desc=task,
        total=total,
        bar_format=None if total else "{desc}...",
        disable=quiet,
        leave=not terminal,
        mininterval=0.25 if terminal else 30,  # seconds. A log file keeps every redraw.
        miniters=1,
    ) as bar:
        yield bar.update
