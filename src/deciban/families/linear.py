"""The families over count columns, whose evidence is a straight line in each count."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from deciban import _core
from deciban.buffers import Array, Floats
from deciban.columns.features.kinds import Label, Number
from deciban.columns.rows import Rows
from deciban.csr import Csr, counts_above
from deciban.families.base import Amount, Family, Request, Settings, View
from deciban.families.baselines import Baseline, Profile, Profiler
from deciban.families.descriptions import CurveTerm, Step, TermSummary, ValueTable, figure
from deciban.families.information import entropy_of, information, less_luck
from deciban.families.leave_one_out import Evidence, HeldOutRows, Tried
from deciban.families.likelihoods import LIKELIHOODS, Log, logs_for
from deciban.families.statistics import Labels, Part, Statistics, count_present
from deciban.program.blocks import Linear, refuse_negative


def count_sums(
    cells: _core.Matrix, columns: int, labels: Labels, threshold: float | None
) -> tuple[Part, int]:
    """Each class's weight and sum, and the kernel's flags. A threshold makes cells 0 or 1."""
    sums = np.empty((2, labels.classes, columns))
    flaws = _core.count_sums(cells, labels.codes, labels.weights, sums, threshold)
    return {"present": sums[0], "sums": sums[1]}, flaws


def count_sparse_sums(
    cells: Csr, labels: Labels, sizes: Floats, threshold: float | None, threads: int = 1
) -> tuple[Part, int]:
    """The same, from the cells that are not 0. `present` may have one column for all."""
    sums = np.zeros((1, labels.classes, cells.width))
    flaws = cells.count(labels.codes, labels.weights, sums, *counts_above(threshold), threads)
    return {"present": count_present(cells, labels, sizes, flaws, threads), "sums": sums[0]}, flaws


def numbers_in(features: tuple[Number, ...], row: Rows) -> Iterator[tuple[int, float, Label]]:
    """The place, number and label of each feature that has one."""
    for at, feature in enumerate(features):
        if math.isfinite(x := float(feature.read(row)[0])):
            yield at, x, feature.label(x, row.columns)


class CountSettings(Settings, frozen=True):
    alpha: Amount


class CountColumns(Family[Number, CountSettings, Statistics]):
    """A family whose statistics are each class's weight and sum per column."""

    settings_type = CountSettings

    @abstractmethod
    def lines(self, present: Array, sums: Array, log: Log) -> tuple[Array, Array]:
        """The intercept and slope of the log likelihood."""

    @classmethod
    def over(cls, name: str, columns: Sequence[str], request: Request) -> Self:
        settings = CountSettings(request.textbook_alpha)
        return cls(name, tuple(map(request.number, columns)), request.weights_of(columns), settings)

    @property
    def threshold(self) -> float | None:
        return 0.0 if self.name == "bernoulli" else None

    def statistics(self) -> Statistics:
        return Statistics(present=len(self.features), sums=len(self.features))

    def count(self, rows: Rows, labels: Labels) -> Part:
        if (stored := rows.stored(self.inputs)) is not None:
            part, flaws = count_sparse_sums(stored, labels, labels.sizes(), self.threshold)
            part["present"] = np.broadcast_to(part["present"], part["sums"].shape).copy()
        else:
            cells = rows.matrix(self.inputs)
            part, flaws = count_sums(cells, len(self.features), labels, self.threshold)
        refuse_negative(rows, self.inputs, flaws)
        return part

    def compile(self, statistics: Statistics, sizes: Floats, rows: Rows | None = None) -> Linear:
        block, weights = None, self._weights
        for log in logs_for(self.settings.alpha)[::-1]:
            intercept, slope = self.lines(**statistics.tables, log=log)
            block = Linear(self.inputs, intercept * weights, slope * weights, self.threshold, block)
        assert block is not None
        return block

    def baselines(self, statistics: Statistics, sizes: Floats, rows: int) -> list[Baseline]:
        present, sums = (table.sum(0) for table in statistics.tables.values())
        missing, means = (1 - present / sizes.sum()).clip(0), sums / present.clip(1e-300)
        baselines = []
        for feature, gaps, mean in zip(self.features, missing, means, strict=True):
            usual = Baseline(feature, gaps, mean=mean, variance=math.inf)
            if self.threshold is None:
                baselines.append(usual._replace(size=mean, size_share=mean / (1 + mean)))
            else:  # Any count is as good as 1.
                baselines.append(usual._replace(high=1.0, unseen=1.0))
        return baselines

    def profiler(self, statistics: Statistics, sizes: Floats) -> Profiler:
        block = self.compile(statistics, sizes)

        def profiles(part: Part) -> list[Profile]:
            evidence = part["present"].sum(0) * block.intercept + part["sums"].sum(0) * block.slope
            return list(map(Profile, evidence.T))

        return profiles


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
