"""Work on threads, with results in a fixed order so that their number changes nothing."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from deciban.errors import DecibanError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def thread_count(threads: int | None = None) -> int:
    """The threads to use: as asked, else as OMP_NUM_THREADS limits them, else one a core.

    joblib and Dask set that variable in their workers, to share the cores out among them.
    """
    if threads is not None:
        if not isinstance(threads, int) or threads < 1:
            raise DecibanError(f"threads must be a whole number of at least 1, not {threads!r}.")
        return threads
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdecimal() else cores


def in_order(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int | None = None
) -> Iterator[_Result]:
    """`map`, on threads that run only a little ahead. A single item starts none.

    The threads end with the call, so a process can fork at any other time.
    """
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2 or (workers := thread_count(threads)) == 1:
        yield from map(work, chain(first, rest))
        return
    pool = ThreadPoolExecutor(workers, thread_name_prefix="deciban")
    try:
        running: deque[Future[_Result]] = deque(pool.submit(work, item) for item in first)
        first.clear()
        for item in rest:
            running.append(pool.submit(work, item))
            if len(running) > workers + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
