"""What the families over discrete cells share: counting, smoothing and looking up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.families.base import Array, Counted, Labels, Prepared, Terms


def alone(columns: int) -> Integers:
    """The members of terms that are one column each."""
    return np.arange(columns).reshape(-1, 1)


def count_cells(
    codes: _core.Matrix, sizes: Integers, members: Integers, cells: int, labels: Labels
) -> Floats:
    """Classes × cells. The terms' cells lie side by side."""
    counts = np.zeros((labels.classes, cells + 1))
    _core.count_cells(codes, sizes, members, labels.codes, labels.weights, counts)
    return counts[:, :-1]


def aligned_table(cells: int, classes: int) -> Floats:
    """An empty table that starts on a cache line, so that a lookup touches the fewest lines."""
    room = np.empty(cells * classes + 8)
    first = -room.__array_interface__["data"][0] % 64 // 8
    return room[first : first + cells * classes].reshape(cells, classes)


def lookup_table(evidence: Floats) -> Floats:
    """Evidence as the kernel reads it: a row a cell, then one for no evidence."""
    classes, cells = evidence.shape
    # Aligning costs more than it saves on the few cells of a single row.
    table = aligned_table(cells + 1, classes) if cells > 500 else np.empty((cells + 1, classes))
    table[:-1], table[-1] = evidence.T, 0
    return table


def log_likelihood(counts: Array, totals: Array, pseudo: Any, values: Any) -> Array:
    """log (N_cv + α) / (N_c + α·V). Without smoothing, a class without rows is uniform."""
    whole = totals + pseudo * values
    if np.count_nonzero(whole) + np.count_nonzero(pseudo) == np.size(whole) + np.size(pseudo):
        return np.log((counts + pseudo) / whole)  # type: ignore[no-any-return]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.where(whole > 0, (counts + pseudo) / whole, 1 / np.maximum(values, 1)))  # type: ignore[no-any-return]


def backed_off(counts: Array, totals: Array, pseudo: Any, values: Any, backoff: float) -> Array:
    """`log_likelihood` once each class has `backoff` more rows, spread over values as all rows are.

    So a class of two rows does not rule out every value that it happens to lack.
    """
    if backoff:
        counts = counts + counts.sum(0) / totals.sum(0).clip(1e-30) * backoff
        totals = totals + backoff
    return log_likelihood(counts, totals, pseudo, values)


@dataclass(frozen=True)
class Smoothed(Terms[Counted, Prepared]):
    """Columns of cells, smoothed by `alpha` in every class or else by their `strengths`."""

    alpha: float | None
    strengths: list[float]
    """Per column, the rows that each cell starts with, shared out as the classes are."""
    backoff: float
    learns_missing: bool

    def pseudo_counts(self, sizes: Floats) -> Floats:
        """Classes × columns."""
        if self.alpha is not None:
            return np.full((len(sizes), len(self.columns)), self.alpha)
        return np.outer(sizes / sizes.sum(), self.strengths)

    def smoothing(self, at: int) -> dict[str, Any]:
        return {"strength": self.strengths[at]} if self.alpha is None else {"alpha": self.alpha}
