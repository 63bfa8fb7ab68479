"""The one thread map. Results come in a fixed order, so the number of threads changes nothing."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import TypeVar

from deciban.errors import checked_whole

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

MOST_FILE_THREADS = 8
"""For reading and writing, where each holds a block of the file in memory."""

asked_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Every map inside the block, a reader's too, uses this many. None changes nothing."""
    count = asked_threads.get() if threads is None else checked_whole("threads", threads, 1)
    before = asked_threads.set(count)
    try:
        yield
    finally:
        asked_threads.reset(before)


def thread_count() -> int:
    """As asked, else as OMP_NUM_THREADS limits them, else one a core.

    joblib and Dask set that variable in their workers, to share the cores out among them.
    """
    if threads := asked_threads.get():
        return threads
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdecimal() else cores


def grouped(
    items: Iterable[_Item], size_of: Callable[[_Item], int], most_items: int, full_size: int
) -> Iterator[list[_Item]]:
    """Runs of items. Each ends with `most_items`, or once their sizes reach `full_size`."""
    group, size = [], 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= full_size or len(group) == most_items:
            yield group
            group, size = [], 0
    if group:
        yield group


def in_order(
    work: Callable[[_Item], _Result], items: Iterable[_Item], most: int = 1024
) -> Iterator[_Result]:
    """`map`, on up to `most` threads that run only a little ahead. A single item starts none.

    The threads end with the call, so a process can fork at any other time.
    """
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2 or (workers := min(thread_count(), most)) == 1:
        yield from map(work, chain(first, rest))
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, thread_name_prefix="deciban")
    try:
        running = deque(pool.submit(work, item) for item in first)
        first.clear()
        for item in rest:
            running.append(pool.submit(work, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
