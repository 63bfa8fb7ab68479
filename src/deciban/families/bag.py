"""Count columns that together form one bag of tokens."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from deciban.buffers import Floats
from deciban.columns.column import Column
from deciban.families import describing
from deciban.families.base import Array
from deciban.families.likelihoods import LIKELIHOODS
from deciban.families.linear import Linear, Lines
from deciban.families.logarithms import Log, order_of_zero
from deciban.families.tallies import Tally


@dataclass(frozen=True)
class Bag(Linear):
    """Each column is a token, and V is the number of columns."""

    @property
    def threshold(self) -> float | None:
        return 0.0 if LIKELIHOODS[self.family].counts_absence else None

    def lines(self, present: Array, sums: Array, log: Log) -> Lines:
        likelihood, alpha = LIKELIHOODS[self.family], self.alpha
        tokens = sums.sum(-1, keepdims=True)
        smoothing = np.broadcast_to(alpha, sums.shape[-1]).sum()
        slope = likelihood.present(sums, sums.sum(0), present, alpha, log)
        slope -= likelihood.denominator(tokens, tokens.sum(0), smoothing, log)
        if not smoothing:
            # A class without tokens has 0 / 0 for each. As α shrinks, that tends to 1 / V.
            empty = likelihood.denominator(tokens, tokens.sum(0), 0.0, order_of_zero)
            slope += empty * log(slope.shape[-1])
        return Lines(likelihood.absent(sums, present, alpha, log), slope)

    def describe(
        self, tally: Tally, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        present, sums = tally.tables.values()
        prepared = self.prepare(tally, sizes)
        whole = present if self.threshold is not None else sums.sum(1, keepdims=True)
        rest, per_row = (whole - sums).clip(0), whole.sum(0).max() / sizes.sum()
        entropy = describing.information(np.diag(sizes))
        for at, (name, weight) in enumerate(zip(self.columns, self.weights, strict=True)):
            evidence = self.evidence(prepared, at, np.array([0.0, 1.0])).T
            carried = describing.information(np.stack([sums[:, at], rest[:, at]], 1)) * per_row
            yield describing.described(
                [name],
                self.family,
                {"alpha": self.alpha},
                weight,
                float(min(carried, entropy)),
                total=sums[:, at].tolist(),
                curve=describing.table_rows(["0", "1"], evidence, 1.0),
            )
