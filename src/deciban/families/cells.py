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


def lookup_table(evidence: Floats) -> Floats:
    """Evidence as the kernel reads it: a padded row a cell, then one for no evidence."""
    classes, cells = evidence.shape
    width = 2 if classes <= 2 else 4 if classes <= 4 else -(-classes // 8) * 8
    table = np.zeros((cells + 1, width))
    table[:-1, :classes] = evidence.T
    return table


def log_likelihood(counts: Array, totals: Array, pseudo: Any, values: Any) -> Array:
    """log (N_cv + α) / (N_c + α·V). Without smoothing, a class without rows is uniform."""
    whole = totals + pseudo * values
    if whole.all() and np.all(pseudo):
        return np.log((counts + pseudo) / whole)  # type: ignore[no-any-return]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.where(whole > 0, (counts + pseudo) / whole, 1 / np.maximum(values, 1)))


@dataclass(frozen=True)
class Smoothed(Terms[Counted, Prepared]):
    """Columns of cells, smoothed by `alpha` in every class or else by their `strengths`."""

    alpha: float | None
    strengths: list[float]
    """Per column, the rows that each cell starts with, shared out as the classes are."""
    learns_missing: bool

    def pseudo_counts(self, sizes: Floats) -> Floats:
        """Classes × columns."""
        if self.alpha is not None:
            return np.full((len(sizes), len(self.columns)), self.alpha)
        return np.outer(sizes / sizes.sum(), self.strengths)

    def smoothing(self, at: int) -> dict[str, Any]:
        return {"strength": self.strengths[at]} if self.alpha is None else {"alpha": self.alpha}
