"""Work cut into chunks by its size alone, so that the number of threads changes no result."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import joblib
import numpy as np

from deciban import _core
from deciban.buffers import Array
from deciban.families.statistics import Labels, Part, Statistics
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


def count_by_chunks(
    count: Callable[[_core.Matrix, int, Labels], tuple[Part, int]],
    cells: Array,
    labels: Labels,
    statistics: Statistics,
) -> tuple[Part, int]:
    """The sum of `count` over chunks of rows, made in an empty `statistics`, and the flags."""

    def count_rows(rows: slice) -> tuple[Part, int]:
        some_labels = Labels(labels.codes[rows], labels.weights[rows], labels.classes)
        return count(_core.Matrix(cells[rows]), cells.shape[1], some_labels)

    # A chunk's table must stay small beside the cells that it counts.
    table = labels.classes * sum(table.shape[1] for table in statistics.tables.values())
    at_least = 32 * table // cells.shape[1]
    parts = iter(over_chunks(count_rows, len(cells), cells.shape[1] / 2, at_least))
    statistics.tables, flaws = next(parts)
    with np.errstate(over="ignore", invalid="ignore"):
        for part, met in parts:
            statistics.add(part)
            flaws |= met
    return statistics.tables, flaws
