"""The blocks of numbers that vary together: some columns, or one column of vectors."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.columns.features.kinds import Feature, Label, Vector
from deciban.columns.rows import Rows
from deciban.program.blocks import Block, Contributions, Curves

_DRAWS = 512
_DRAWN_SCORES = 1 << 17


def normal_draws(sizes: Floats, width: int) -> tuple[Integers, Floats]:
    """Classes in proportion to their sizes, and the same standard normal numbers every time."""
    count = min(_DRAWS, _DRAWN_SCORES // len(sizes))
    labels = (sizes.cumsum() / sizes.sum()).searchsorted((np.arange(count) + 0.5) / count)
    return labels, np.random.default_rng(0).standard_normal((count, width))


class Density(NamedTuple):
    """For each class, a Gaussian; or with `freedom` above 0, Student's t."""

    deviation: Floats
    """Classes × numbers."""
    whitening: Floats
    """Classes × numbers × numbers: the inverse of the covariance's Cholesky factor."""
    freedom: float
    weight: float


class Elliptical(Curves, frozen=True):
    """Each number's log density given those before it, which add up to the density of them all.

    With z = clip(x) − mean, 0 for a gap, number j misses by m = Σₖ whitening[j, k] · z[k], and has
    the variance v = 1 + Σ (whitening[j, k] · deviation[k])² over the gaps k. A class's evidence is
    Σ log(whitening[j, j] / √v) − fall(Σ m² / v), over the n numbers that are there, where fall(q)
    is q / 2 or (freedom + n) / 2 · log(1 + q / freedom).
    """

    bounds: Floats
    """The lows, and the highs."""
    mean: Floats
    densities: Sequence[Density]

    def add(self, rows: Rows, scores: Floats) -> None:
        numbers = rows.matrix(self.inputs)
        for kernel in self._kernels:
            kernel.add(numbers, scores)

    def draws(self, density: Density, sizes: Floats) -> tuple[Integers, Floats]:
        """The classes of some rows that a density would make, and each number's evidence."""
        labels, numbers = normal_draws(sizes, self.mean.shape[1])
        for j in range(numbers.shape[1]):
            row = density.whitening[labels, j]
            numbers[:, j] = (numbers[:, j] - (row[:, :j] * numbers[:, :j]).sum(1)) / row[:, j]
        shares = np.zeros((numbers.shape[1], len(labels), len(sizes)))
        kernel = _core.Density(self.bounds, self.mean, *density)
        kernel.share(_core.Matrix(numbers + self.mean[labels]), shares)
        return labels, shares

    def _explained(self, rows: Rows, numbers: Floats) -> Floats:
        shares, matrix = np.zeros((*numbers.shape, len(self.mean))), _core.Matrix(numbers.T)
        for kernel in self._kernels:
            kernel.share(matrix, shares)
        return shares

    @cached_property
    def _kernels(self) -> list[_core.Density]:
        return [_core.Density(self.bounds, self.mean, *one) for one in self.densities if one.weight]


class Projection(Block, frozen=True):
    """intercept + (vector − centre) · slope, and nothing for a gap."""

    feature: Vector
    centre: Floats
    slope: Floats
    """Numbers × classes."""
    intercept: Floats

    @property
    def features(self) -> Sequence[Feature]:
        return [self.feature]

    def add(self, rows: Rows, scores: Floats) -> None:
        scores += self.scores(self.feature.read(rows))

    def scores(self, vectors: Floats) -> Floats:
        scores = self.intercept[None].repeat(len(vectors), 0)
        _core.add_product(vectors - self.centre, self.slope, scores)
        scores[~np.isfinite(scores).all(1)] = 0
        return scores

    def explain(self, rows: Rows) -> Contributions:
        vectors = self.feature.read(rows)
        codes = np.isfinite(vectors[None, :, 0]).astype(np.int32)

        def label(term: int, code: int) -> Label:
            return self.feature.label(code, rows.columns)

        return self._one_each(codes, self.scores(vectors), label)
