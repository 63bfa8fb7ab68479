"""Count columns that together form one bag of tokens."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from deciban.buffers import Array, Floats
from deciban.columns.rows import Rows
from deciban.families.descriptions import (
    CurveTerm,
    TermSummary,
    ValueTable,
    View,
)
from deciban.families.information import entropy_of, information, less_luck
from deciban.families.leave_one_out import Evidence, HeldOutRows
from deciban.families.likelihoods import LIKELIHOODS, Log, order_of_zero
from deciban.families.linear import CountColumns, numbers_in
from deciban.families.statistics import Statistics
from deciban.families.steps import Step


class Bag(CountColumns):
    """Each column is a token, and V is the number of columns."""

    @property
    def threshold(self) -> float | None:
        return 0.0 if LIKELIHOODS[self.name].counts_absence else None

    def lines(self, present: Array, sums: Array, log: Log) -> tuple[Array, Array]:
        likelihood, alpha = LIKELIHOODS[self.name], self.settings.alpha
        tokens = sums.sum(-1, keepdims=True)
        smoothing = alpha * sums.shape[-1]
        slope = likelihood.present(sums, sums.sum(0), present, alpha, log)
        slope -= likelihood.denominator(tokens, tokens.sum(0), smoothing, log)
        if not smoothing:
            # A class without tokens has 0 / 0 for each. As α shrinks, that tends to 1 / V.
            empty = likelihood.denominator(tokens, tokens.sum(0), 0.0, order_of_zero)
            slope += empty * log(slope.shape[-1])
        return likelihood.absent(sums, present, alpha, log), slope

    def leave_one_out(
        self, statistics: Statistics, held_out: HeldOutRows
    ) -> tuple[Self, list[Evidence]]:
        """At weight 1 a bag is overconfident, so its gain there says little."""
        (evidence,) = super().leave_one_out(statistics, held_out)[1]
        return self, [Evidence(evidence.scores, expected=1.0)]

    def describe(self, statistics: Statistics, sizes: Floats, view: View) -> Iterator[TermSummary]:
        (present, sums), block = statistics.tables.values(), self.compile(statistics, sizes)
        whole = present if self.threshold is not None else sums.sum(1, keepdims=True)
        rest, per_row = (whole - sums).clip(0), whole.sum(0).max() / sizes.sum()
        entropy, smoothing = entropy_of(sizes), {"alpha": self.settings.alpha}
        for at, (feature, weight) in enumerate(zip(self.features, self.weights, strict=True)):
            evidence = block.evidence(np.array([[0.0, 1.0]]), slice(at, at + 1))[0].T
            carried = information(np.stack([sums[:, at], rest[:, at]], 1)) * per_row
            carried = less_luck(min(carried, entropy), len(sizes) - 1, sizes, view.row_weight)
            curve = ValueTable.of(["0", "1"], evidence, 1.0)
            yield CurveTerm(
                feature,
                self.name,
                smoothing,
                weight,
                weight * carried,
                total=sums[:, at],
                curve=curve,
            )

    def steps(self, statistics: Statistics, sizes: Floats, row: Rows) -> Iterator[Step]:
        likelihood, (present, sums) = LIKELIHOODS[self.name], statistics.tables.values()
        tokens, alpha = sums.sum(1), self.settings.alpha
        for at, x, label in numbers_in(self.features, row):
            if x or likelihood.counts_absence:
                totals = present[:, at] if likelihood.counts_absence else tokens
                yield likelihood.step(
                    self.columns[at], label, sums[:, at], totals, alpha, len(self.features), x
                )
