"""Run independent pieces of work in threads, with a core for each."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def in_threads(
    function: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Generator[Outcome, None, None]:
    """As `map`, but the threads work ahead, by so few items that memory stays bounded."""
    running: deque[Future[Outcome]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 3 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def one_core_each() -> Iterator[None]:
    """Keep numpy's matrix products to their calling thread, for the block."""
    # Once glibc has seen a block this large freed, it keeps the threads' memory between tasks.
    # Otherwise they take it from the system again and again, which costs up to a sixth more time.
    np.empty(31 << 20, np.uint8)
    with _blas().limit(limits=1):
        yield


def on_all_cores(function: Callable[[Item], Outcome], items: list[Item]) -> list[Outcome]:
    """Map a function of numpy's over the items, with as many threads as its products would use.

    That is faster than sharing each product among the cores, and much faster if they are busy.
    """
    cores = max((library["num_threads"] for library in _blas().info()), default=os.cpu_count() or 1)
    if min(cores, len(items)) < 2:
        return list(map(function, items))
    with one_core_each():
        return list(in_threads(function, items, cores))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
