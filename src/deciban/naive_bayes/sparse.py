"""Counting and scoring the stored cells of a CSR matrix."""

import math
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import scipy.sparse

from deciban import _core
from deciban._core import Transform
from deciban.buffers import Array, Floats
from deciban.errors import DecibanError
from deciban.families.statistics import Labels
from deciban.naive_bayes.chunks import over_chunks
from deciban.program.blocks import Linear, rule_out
from deciban.threads import thread_count


class RepeatedCells(Exception):
    """A row stores a column twice, and the formula needs their sum. See `SparseRows.summed`."""


class SparseRows:
    """The arrays of a CSR matrix. Unlike SciPy's, a slice of its rows copies nothing."""

    def __init__(self, starts: Array, indices: Array, values: Array, shape: tuple[int, int]):
        if len(starts) != shape[0] + 1:
            raise DecibanError("The sparse matrix is malformed: its indptr does not fit its rows.")
        self.starts, self.indices, self.values, self.shape = starts, indices, values, shape
        self.core = _core.Sparse(starts, indices, values, shape[1])

    def __getitem__(self, rows: slice) -> "SparseRows":
        starts = self.starts[rows.start : rows.stop + 1]
        return SparseRows(starts, self.indices, self.values, (len(starts) - 1, self.shape[1]))

    def checked(self) -> Any:
        """As a SciPy matrix, whose indices are safe for SciPy's loops."""
        stored = slice(self.starts[0], self.starts[-1])
        arrays = self.values[stored], self.indices[stored], self.starts - self.starts[0]
        matrix = scipy.sparse.csr_array(arrays, self.shape)
        matrix.check_format()
        return matrix

    def summed(self) -> "SparseRows":
        """A copy that stores each cell once."""
        matrix = self.checked().copy()
        matrix.sum_duplicates()
        return SparseRows(matrix.indptr, matrix.indices, matrix.data, self.shape)


def count(
    cells: SparseRows, labels: Labels, transform: Transform, threshold: float = 0.0, parts: int = 1
) -> tuple[Floats, int]:
    """Parts × classes × columns, and the kernel's flags. Four parts are moments, one is sums."""
    sums = np.zeros((parts, labels.classes, cells.shape[1]))

    def count_classes(some_classes: slice) -> int:
        return _core.count_sparse(
            cells.core,
            labels.codes,
            labels.weights,
            some_classes.start,
            some_classes.stop,
            sums,
            transform,
            threshold,
        )

    # Each chunk looks through all the labels for its own rows, so there are only a few. They
    # share no counts, so here their size can follow the threads and still change nothing.
    cost = len(cells.values) / labels.classes
    at_least = math.ceil(labels.classes / (2 * thread_count()))
    flaws = reduce(or_, over_chunks(count_classes, labels.classes, cost + 1, at_least))
    return sums, _unless_repeated(flaws)


def count_present(cells: SparseRows, labels: Labels, sizes: Floats, flaws: int) -> Floats:
    """Each class's weight less that of its NaN cells: one column for all, where there are none."""
    if not flaws & _core.MISSING:
        return sizes[:, None]
    return (sizes[:, None] - count(cells, labels, Transform.GAP)[0][0]).clip(0)


def add(
    cells: SparseRows, table: Floats, scores: Floats, transform: Transform, threshold: float = 0.0
) -> int:
    """Add the stored cells' readings times `table`, which is classes × columns in Fortran order."""
    return _unless_repeated(_core.add_sparse(cells.core, table.T, scores, transform, threshold))


def add_lines(cells: SparseRows, lines: Linear, scores: Floats) -> int:
    """Add the evidence of a row of zeros, and how far each row's is from that."""
    if lines.zeros:
        add_lines(cells, lines.zeros, order := np.zeros_like(scores))
        rule_out(scores, order)
    if lines.intercept is not None:
        scores += lines.at_zero
    transform, threshold = (
        Transform.VALUE if lines.threshold is None else Transform.ABOVE,
        lines.threshold,
    )
    flaws = add(cells, lines.slope, scores, transform, threshold or 0.0)
    if flaws & _core.MISSING and lines.intercept is not None:
        gaps = np.zeros_like(scores)
        add(cells, lines.intercept, gaps, Transform.GAP)
        scores -= gaps
    return flaws


def _unless_repeated(flaws: int) -> int:
    if flaws & _core.REPEATED:
        raise RepeatedCells
    return flaws
