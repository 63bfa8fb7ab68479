"""Counts as a Poisson distribution per class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deciban.buffers import Floats
from deciban.columns.column import Column
from deciban.families import describing
from deciban.families.base import Array
from deciban.families.linear import Linear, Lines
from deciban.families.logarithms import Log
from deciban.families.tallies import Tally


@dataclass(frozen=True)
class Poisson(Linear):
    """Each class's rate is drawn toward the pooled rate by `alpha` events."""

    def rates(self, present: Array, sums: Array) -> Array:
        rows = present.sum(0)
        pooled = np.where(rows > 0, (sums.sum(0) + self.alpha) / rows.clip(1e-300), 1.0)
        exposure = present + self.alpha / pooled.clip(1e-300)
        # Where the count never occurs, smoothing alone would favour the smaller classes.
        is_own = (present > 0) & (sums.sum(0) > 0)
        return np.where(is_own, (sums + self.alpha) / exposure.clip(1e-300), pooled)

    def lines(self, present: Array, sums: Array, log: Log) -> Lines:
        rates = self.rates(present, sums)
        return Lines(-rates * log(np.exp(1.0)), log(rates))

    def describe(
        self, tally: Tally, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        rates = self.rates(**tally.tables)
        unweighted = replace(self, weights=[1.0] * len(self.weights)).prepare(tally, sizes)
        for at, (name, weight) in enumerate(zip(self.columns, self.weights, strict=True)):
            rate = rates[:, at]
            grid = np.unique(np.linspace(0, rate.max() + 3 * np.sqrt(rate.max()) + 1, 13).round())
            # A count's variance is its rate, which gives the information of a Gaussian channel.
            shares = sizes / sizes.sum()
            between = (shares * (rate - (shares * rate).sum()) ** 2).sum()
            carried = 5 * np.log10(1 + between / max((shares * rate).sum(), 1e-300))
            evidence = self.evidence(unweighted, at, grid).T
            yield describing.described(
                [name],
                self.family,
                {"alpha": self.alpha},
                weight,
                float(min(carried, describing.information(np.diag(sizes)))),
                rate=rate.tolist(),
                curve=describing.table_rows([f"{x:.0f}" for x in grid], evidence, weight),
            )
