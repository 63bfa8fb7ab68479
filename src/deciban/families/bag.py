"""Count columns as one bag of tokens: multinomial, Bernoulli or complement."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from deciban.buffers import Array, Floats
from deciban.columns.rows import Rows
from deciban.families.base import Request, View
from deciban.families.descriptions import CurveTerm, Step, TermSummary, ValueTable
from deciban.families.information import entropy_of, information, less_luck
from deciban.families.leave_one_out import Evidence, HeldOutRows, Tried
from deciban.families.likelihoods import LIKELIHOODS, Log
from deciban.families.linear import CountColumns, numbers_in
from deciban.families.statistics import Statistics


class Bag(CountColumns):
    """The columns form one bag: each is a token, and V is the number of columns."""

    @classmethod
    def plan(cls, name: str, columns: Sequence[str], request: Request) -> list[Self]:
        return [cls.over(name, columns, request)]

    def lines(self, present: Array, sums: Array, log: Log) -> tuple[Array, Array]:
        likelihood, alpha = LIKELIHOODS[self.name], self.settings.alpha
        tokens = sums.sum(-1, keepdims=True)
        slope = likelihood.present(sums, sums.sum(0), present, alpha, log)
        slope -= likelihood.per_token(tokens, tokens.sum(0), alpha, sums.shape[-1], log)
        return likelihood.absent(sums, present, alpha, log), slope

    def leave_one_out(self, statistics: Statistics, held_out: HeldOutRows) -> Tried[Self]:
        """At weight 1 a bag is overconfident, so its gain there says little."""
        (evidence,) = super().leave_one_out(statistics, held_out)[1]
        return self, [Evidence(evidence.scores, expected=1.0)]

    def describe(self, statistics: Statistics, sizes: Floats, view: View) -> Iterator[TermSummary]:
        (present, sums), block = statistics.tables.values(), self.compile(statistics, sizes)
        whole = present if self.threshold is not None else sums.sum(1, keepdims=True)
        rest, per_row = (whole - sums).clip(0), whole.sum(0).max() / sizes.sum()
        entropy, smoothing = entropy_of(sizes), {"alpha": self.settings.alpha}
        for at in range(len(self.features)):
            evidence = block.evidence(np.array([[0.0, 1.0]]), slice(at, at + 1))[0].T
            carried = information(np.stack([sums[:, at], rest[:, at]], 1)) * per_row
            carried = less_luck(min(carried, entropy), len(sizes) - 1, sizes, view.row_weight)
            curve = ValueTable.of(["0", "1"], evidence, 1.0)
            yield CurveTerm(*self._basics(at, smoothing, carried), total=sums[:, at], curve=curve)

    def steps(self, statistics: Statistics, sizes: Floats, row: Rows) -> Iterator[Step]:
        likelihood, (present, sums) = LIKELIHOODS[self.name], statistics.tables.values()
        tokens, alpha, values = sums.sum(1), self.settings.alpha, len(self.features)
        for at, x, label in numbers_in(self.features, row):
            if x or likelihood.counts_absence:
                totals = present[:, at] if likelihood.counts_absence else tokens
                column, counts = self.columns[at], sums[:, at]
                yield likelihood.step(column, label, counts, totals, alpha, values, x)
