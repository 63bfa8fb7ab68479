"""Work cut into chunks by its size alone, so that the number of threads changes no result."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import joblib

from deciban.threads import in_order, thread_count

_Result = TypeVar("_Result")

CELLS = 1 << 20
"""The work in one chunk, in cells read: about a millisecond, or several times a thread's start."""


_cores = cache(joblib.cpu_count)  # It reads the container's limits from files.


def most_threads() -> int:
    return min(thread_count(), _cores())


def over_chunks(
    work: Callable[[slice], _Result], items: int, cost: float, unit: int = 1
) -> Iterable[_Result]:
    """`work` on consecutive slices of the items, each of which costs as much as `cost` cells.

    The slices are whole multiples of `unit` items, but for the last.
    """
    step = math.ceil(CELLS / cost / unit) * unit
    if items <= step:
        return [work(slice(0, items))]
    chunks = [slice(first, min(first + step, items)) for first in range(0, items, step)]
    return in_order(work, chunks, _cores())


def for_chunks(work: Callable[[slice], None], items: int, cost: float, unit: int = 1) -> None:
    """`over_chunks`, for work that fills its own part of a shared result."""
    for _ in over_chunks(work, items, cost, unit):
        pass
