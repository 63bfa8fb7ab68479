"""The marks that stand for a missing cell."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import _core, arrow, buffers
from deciban.columns.cells import arrays

USUAL = ("", "?")
"""In a column of words, "NA" and "None" are words."""


def is_gap(cell: Any, marks: tuple[str, ...]) -> bool:
    if isinstance(cell, str):
        return cell.strip(" \t\r\n") in marks
    return isinstance(cell, int | float | np.number) and cell in amounts(marks)


@lru_cache(maxsize=64)
def amounts(marks: tuple[str, ...]) -> tuple[float, ...]:
    """The marks that are numbers, such as -999, which also stand for -999.0."""
    numbers = []
    for mark in marks:
        with suppress(ValueError):
            numbers += [float(mark)] * bool(np.isfinite(float(mark)))
    return tuple(numbers)


def without_gaps(array: pa.Array, marks: Sequence[str]) -> pa.Array:
    """Null for each mark. It is the same array where there is none."""
    if not marks or array.null_count == len(array):
        return array
    if pa.types.is_dictionary(array.type):
        values = without_gaps(array.dictionary, marks)
        return array if values is array.dictionary else arrays.taken(values, arrays.indices(array))
    if arrow.is_string(array.type):
        _core.find_marks(arrays.strings(array), marks, is_mark := np.zeros(len(array), bool))
    elif arrow.is_number(array.type) and (numbers := amounts(tuple(marks))):
        cells = arrays.numbers(array)
        precision = cells.dtype if cells.dtype.kind == "f" else float
        is_mark = np.isin(cells, np.array(numbers, precision))
    else:
        return array
    return buffers.nulled(array, is_mark) if is_mark.any() else array
