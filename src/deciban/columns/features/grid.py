"""The cells of several discrete features, numbered one feature after another."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from deciban import _core
from deciban.buffers import Integers
from deciban.columns.features.axes import Axis, Bins, Cross
from deciban.columns.rows import Inputs, Rows


def grid_kernel(
    sizes: Sequence[int],
    members: Sequence[Sequence[int]] | None = None,
    bins: Sequence[_core.Bins | None] | None = None,
) -> _core.Grid:
    """By default each axis is a term of its own, and its values are its codes."""
    terms = [[axis] for axis in range(len(sizes))] if members is None else members
    return _core.Grid(
        sizes, bins or [None] * len(sizes), [(*axes_of_term, -1, -1)[:3] for axes_of_term in terms]
    )


class Grid:
    """The cell `total`, after all the others, is that of a row that a feature has no code for.

    `sizes` are for categories that take their keys from the rows at hand.
    """

    def __init__(self, features: Sequence[Axis | Cross], sizes: Sequence[int] = ()) -> None:
        axes: dict[Axis, int] = {}
        members = [
            [axes.setdefault(axis, len(axes)) for axis in axes_of_term]
            for axes_of_term in (one.axes if isinstance(one, Cross) else [one] for one in features)
        ]
        sizes = sizes or [axis.size for axis in axes]
        bins = [axis.kernel if isinstance(axis, Bins) else None for axis in axes]
        self.features, self.kernel = features, grid_kernel(sizes, members, bins)
        self.inputs = Inputs([axis.unbounded if isinstance(axis, Bins) else axis for axis in axes])
        starts = [
            0,
            *accumulate(
                math.prod(sizes[axis] for axis in axes_of_term) for axes_of_term in members
            ),
        ]
        self.starts, self.total = np.array(starts, np.int32), starts[-1]

    @property
    def sizes(self) -> Integers:
        return self.starts[1:] - self.starts[:-1]

    def cells(self, rows: Rows) -> Integers:
        """Features × rows."""
        cells = np.empty((len(self.features), rows.size), np.int32)
        self.kernel.find(rows.matrix(self.inputs), cells)
        return cells

    def codes(self, cells: Integers) -> Integers:
        """Those cells as each feature's own codes."""
        codes: Integers = cells - self.starts[:-1, None]
        codes[cells == self.total] = -1
        return codes

    def touched(self, rows: Rows) -> Integers:
        """The cells that some rows fall in, each once."""
        if self not in rows.known:
            cells = self.cells(rows).ravel() if rows.size == 1 else np.unique(self.cells(rows))
            rows.known[self] = cells[cells < self.total].astype(np.intp)
        touched: Integers = rows.known[self]
        return touched
