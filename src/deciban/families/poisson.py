"""A count as a Poisson distribution per class."""

import math
from collections.abc import Iterator

import numpy as np

from deciban.buffers import Array, Floats
from deciban.columns.rows import Rows
from deciban.families.base import View
from deciban.families.descriptions import CurveTerm, Step, TermSummary, ValueTable, figure
from deciban.families.information import entropy_of, less_luck
from deciban.families.likelihoods import Log
from deciban.families.linear import CountColumns, numbers_in
from deciban.families.statistics import Statistics


class Poisson(CountColumns):
    """Each class's rate is drawn toward the pooled rate by `alpha` events."""

    def rates(self, present: Array, sums: Array) -> Array:
        rows, alpha = present.sum(0), self.settings.alpha
        pooled = np.where(rows > 0, (sums.sum(0) + alpha) / rows.clip(1e-300), 1.0)
        exposure = present + alpha / pooled.clip(1e-300)
        # Where the count never occurs, smoothing alone would favour the smaller classes.
        is_own = (present > 0) & (sums.sum(0) > 0)
        return np.where(is_own, (sums + alpha) / exposure.clip(1e-300), pooled)

    def lines(self, present: Array, sums: Array, log: Log) -> tuple[Array, Array]:
        rates = self.rates(present, sums)
        return -rates * log(np.exp(1.0)), log(rates)

    def describe(self, statistics: Statistics, sizes: Floats, view: View) -> Iterator[TermSummary]:
        rates = self.rates(**statistics.tables)
        entropy, smoothing = entropy_of(sizes), {"alpha": self.settings.alpha}
        unweighted = self.weighted([1.0] * len(self.weights)).compile(statistics, sizes)
        for at, weight in enumerate(self.weights):
            rate = rates[:, at]
            grid = np.unique(np.linspace(0, rate.max() + 3 * np.sqrt(rate.max()) + 1, 13).round())
            # A count's variance is its rate, which gives the information of a Gaussian channel.
            shares = sizes / sizes.sum()
            between = (shares * (rate - (shares * rate).sum()) ** 2).sum()
            carried = 5 * np.log10(1 + between / max((shares * rate).sum(), 1e-300))
            evidence = unweighted.evidence(grid[None], slice(at, at + 1))[0].T
            carried = less_luck(min(carried, entropy), len(sizes) - 1, sizes, view.row_weight)
            curve = ValueTable.of([f"{x:.0f}" for x in grid], evidence, weight)
            yield CurveTerm(*self._basics(at, smoothing, carried), rate=rate, curve=curve)

    def steps(self, statistics: Statistics, sizes: Floats, row: Rows) -> Iterator[Step]:
        rates = self.rates(**statistics.tables).T
        for at, x, label in numbers_in(self.features, row):
            rate = rates[at]
            formulas = [f"poisson({label.value}; rate {figure(of_class)})" for of_class in rate]
            logarithms = (x * np.log(rate) if x else 0) - rate - math.lgamma(min(x, 1e300) + 1)
            yield Step(self.columns[at], label, formulas.__getitem__, logarithms)
