"""Independent pieces of numeric work on a few threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from claimcast.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread of a fit holds a feature matrix of its own.
_MOST_THREADS = 4
_THREAD_NAME = "claimcast-numbers"


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """So that sums round alike on any number of cores. It is a decorator too."""
    with threadpool_limits(1, "blas"):
        yield


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """Results in order."""
    return list(on_cores(work, items, description, ahead=len(items)))


def on_cores(
    work: Callable[[Item], Result], items: Sequence[Item], description: str, ahead: int = 0
) -> Iterator[Result]:
    """The same, one result at a time. Work that is already on such a thread stays on it."""
    if threading.current_thread().name.startswith(_THREAD_NAME):
        yield from map(work, items)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with one_blas_thread():
        yield from on_threads(work, items, description, min(_MOST_THREADS, cores or 1), ahead)


def on_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    threads: int,
    ahead: int = 0,
) -> Iterator[Result]:
    """Besides those being worked on, at most `ahead` results wait to be taken."""
    pool, window = ThreadPoolExecutor(threads, _THREAD_NAME), threads + ahead
    try:
        pending = deque(pool.submit(work, item) for item in items[:window])
        for at in track(range(window, window + len(items)), description):
            result = pending.popleft().result()
            pending.extend(pool.submit(work, item) for item in items[at : at + 1])
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
