"""What held-out scores miss, counted in the cells of a table, and the step that would mend it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deciban import _core
from deciban.buffers import Array, Floats, Integers
from deciban.families.leave_one_out import Float32s
from deciban.training.tuning import settings

Cells = NDArray[np.uint16]


class TableCells(NamedTuple):
    """The cells of a table. After them comes one for the rows that have none."""

    cells: Cells
    """Each row's."""
    shape: Sequence[int]
    gaps: Sequence[Float32s]
    """For each axis, from each place to the one before, as shares of it; none if unordered."""
    signs: Sequence[int] = ()
    """For each axis: 1 where a table may only rise along it, and -1 where it may only fall."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rows(self) -> Integers:
        """How many each cell has."""
        return np.bincount(self.cells, minlength=self.size + 1)[:-1]

    def in_order(self, table: Float32s, weights: Array | None = None) -> Float32s:
        """In place, a table that keeps to the signs: with weights, about the nearest one."""
        from scipy.optimize import isotonic_regression

        for axis in np.flatnonzero(self.signs).tolist() if weights is not None else ():
            runs = self._runs(table, axis)
            apart = np.arange(runs[..., 0].size).reshape(runs[..., :1].shape) * (np.ptp(runs) + 1.0)
            along = self._runs(weights, axis).ravel()
            fit = isotonic_regression((runs + apart).ravel(), weights=along)
            runs[:] = fit.x.reshape(runs.shape) - apart
        for axis in np.flatnonzero(self.signs).tolist():  # Rounding or a later axis may undo it.
            self._runs(table, axis)[:] = np.maximum.accumulate(self._runs(table, axis), -1)
        return table

    def _runs(self, table: Any, axis: int) -> Array:
        """A view whose last axis must rise. The cell of a gap is not in it."""
        runs = np.moveaxis(table[:-1].reshape(self.shape), axis, -1)[..., :-1]
        return runs[..., :: self.signs[axis]]


class NewtonStep(NamedTuple):
    table: Float32s
    """Cells × free scores."""
    slope: float
    """How fast the loss of rows falls as they take the step that other rows ask for."""
    curvature: float
    noise: float

    @property
    def size(self) -> float:
        """The share of it that is worth taking."""
        return min(1.0, self.slope / self.curvature) if self.slope > 0 else 0.0

    @property
    def gain(self) -> float:
        return self.size * (self.slope - self.size * self.curvature / 2)

    @property
    def score(self) -> float:
        return self.slope / self.noise


class Residuals:
    """Rows from `folds[f]` to `folds[f + 1]` cannot vouch for each other. In a single fold, each
    row stands alone."""

    def __init__(self, scores: Floats, labels: Integers, weights: Floats, folds: Integers) -> None:
        """`scores` are rows × classes."""
        self.classes, self._folds = scores.shape[1], folds
        self._labels, self._weights = labels.astype(np.int32), weights.astype(np.float32)
        self.free = 1 if self.classes == 2 else self.classes
        logs = scores[:, 1:] - scores[:, :1] if self.free == 1 else scores - scores.max(1)[:, None]
        self._odds = np.exp(logs.clip(-60, 60), dtype=np.float32, order="C")
        self._parts = np.zeros((len(labels), _core.residual_width(self.free)), np.float32)
        self.shift(np.zeros(len(labels), np.uint16), np.zeros((1, self.free), np.float32))

    @property
    def values(self) -> Float32s:
        """Rows × free scores: the weight times (truth less probability)."""
        return self._parts[:, : self.free]

    def by_class(self, table: Array) -> Array:
        return table * [-0.5, 0.5] if self.free == 1 else table - table.mean(1, keepdims=True)

    def shift(self, cells: Cells, table: Float32s) -> None:
        factors = np.exp(table)
        _core.shift_residuals(self._odds, self._labels, self._weights, cells, factors, self._parts)

    def best_step(
        self, layout: TableCells, values: Float32s, start: int, reaches: Sequence[float]
    ) -> tuple[int, NewtonStep]:
        """From `values`. Also the place of its reach, moved from `start` while that gains."""
        sums = np.empty((len(self._folds) - 1, layout.size + 1, self._parts.shape[1]), np.float32)
        _core.count_residuals(self._parts, layout.cells, self._folds, sums)
        at, best = start, self._step(sums, layout, values, reaches[start])
        for way in (1, -1) if any(map(len, layout.gaps)) else ():
            while (way == 1 or at <= start) and 0 <= at + way < len(reaches):
                step = self._step(sums, layout, values, reaches[at + way])
                if (step.gain, step.score) <= (best.gain, best.score):
                    break
                at, best = at + way, step
        return at, best

    def _step(
        self, sums: Float32s, layout: TableCells, values: Float32s, reach: float
    ) -> NewtonStep:
        def solved(of_cells: Float32s) -> tuple[Float32s, list[float]]:
            table = np.empty((layout.size + 1, self.free), np.float32)
            how = layout.shape, layout.gaps, reach, settings.CORRECTION_DAMPING
            return table, _core.residual_step(of_cells, *how, table)

        whole = sums[0] if len(sums) == 1 else np.add.reduce(sums)
        table, (agreement, with_itself, curvature, noise) = solved(whole)
        slope = agreement - with_itself
        if len(sums) > 1:
            slopes = [
                float(np.einsum("kc,kc->", solved(whole - fold)[0], fold[:, : self.free]))
                for fold in sums
            ]
            # What agrees within folds and not across them makes luck go that much further.
            noise *= max(1.0, (agreement - (slope := sum(slopes))) / (with_itself + 1e-30))
        if any(layout.signs):  # Only what keeps the table in order is taken, and so judged.
            g, h, q = whole[:, :3].T
            wished = table.clip(-settings.LONGEST_STEP, settings.LONGEST_STEP)
            allowed = layout.in_order(values + wished, h + h.mean() / 10 + 1e-20) - values
            # Half of all luck points the allowed way, even where what is real does not.
            kept = float((g * allowed[:, 0]).sum())
            slope = min(slope * kept / max(agreement, 1e-30), kept - (agreement - slope) / 2)
            table, squares = allowed, allowed[:, 0] ** 2
            curvature, noise = float((h * squares).sum()), float((q * squares).sum())
        return NewtonStep(table, slope, curvature + 1e-30, math.sqrt(2 * noise) + 1e-30)
