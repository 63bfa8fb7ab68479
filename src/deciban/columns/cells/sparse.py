"""Many columns of numbers that are mostly 0, as one Arrow column of (index, value) lists."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Floats, Integers


def packed(starts: Integers, indices: Integers, values: Floats) -> pa.Array:
    """From the arrays of a CSR matrix."""
    parts = buffers.from_numpy(indices.astype(np.int32, copy=False)), buffers.from_numpy(values)
    cells = pa.StructArray.from_arrays(parts, ["index", "value"])
    return pa.LargeListArray.from_arrays(buffers.from_numpy(starts.astype(np.int64)), cells)


class Stored(NamedTuple):
    """The cells of a matrix that are not 0, in the order of their rows. NaN is a gap."""

    row: Integers
    column: Integers
    value: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, array: pa.Array, columns: int) -> "Stored":
        indices, values = map(buffers.values, array.flatten().flatten())
        rows = buffers.run_of_each(buffers.values(array.offsets)) if len(array) else indices
        return cls(rows, indices, values, (len(array), columns))

    def among(self, columns: Integers) -> "Stored":
        """Those of some columns, which are numbered anew."""
        places = np.full(self.shape[1], -1, np.int32)
        places[columns] = np.arange(len(columns))
        kept = (column := places[self.column]) >= 0
        return Stored(self.row[kept], column[kept], self.value[kept], (self.shape[0], len(columns)))

    def dense(self) -> Floats:
        cells = np.zeros(self.shape)
        cells[self.row, self.column] = self.value
        return cells

    def by_class(self, codes: Integers, classes: int, amounts: Floats) -> Floats:
        """Classes × columns: the sums of an amount for each cell. `codes` are the rows' classes."""
        places = codes[self.row].astype(np.int64) * self.shape[1] + self.column
        sums = np.bincount(places, amounts, classes * self.shape[1])
        return sums.astype(np.float64, copy=False).reshape(classes, -1)


class ByColumn:
    """Gives one column at a time, at the cost of its own cells and rows."""

    def __init__(self, stored: Stored) -> None:
        self.stored = stored

    def __getitem__(self, column: int) -> Floats:
        order, starts = self._sorted
        cells, places = np.zeros(self.stored.shape[0]), order[starts[column] : starts[column + 1]]
        cells[self.stored.row[places]] = self.stored.value[places]
        return cells

    @cached_property
    def _sorted(self) -> tuple[Integers, list[int]]:
        sizes = np.bincount(self.stored.column, minlength=self.stored.shape[1])
        return np.argsort(self.stored.column, kind="stable"), [0, *sizes.cumsum().tolist()]
