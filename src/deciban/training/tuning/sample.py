"""The rows on which choices are made."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Flags, Floats, Integers
from deciban.columns.features.cuts import Sorted
from deciban.columns.features.kinds import Number
from deciban.columns.rows import SHUFFLED, BatchRows
from deciban.errors import DecibanError
from deciban.families.base import AnyFamily
from deciban.families.statistics import Labels, Statistics
from deciban.model.plan import Plan
from deciban.training.tuning import settings


def within_budget(labels: Integers, costs: Floats, budget: float, classes: int) -> Flags:
    """The first rows up to a budget, and as many more as give each class a fair part of it."""
    if costs.sum() <= budget:
        return np.ones(len(labels), bool)
    order = np.argsort(labels.astype(np.uint16), kind="stable")  # Narrow keys sort by radix.
    spent = costs[order].cumsum() - costs[order]
    in_class = np.empty(len(labels))
    in_class[order] = spent - spent[labels[order].searchsorted(labels[order])]
    return (costs.cumsum() - costs < budget) | (
        in_class < budget * settings.RARE_CLASS_SHARE // classes
    )


def _finite_in_order(values: Floats) -> Integers:
    order = np.argsort(values)
    return order[np.isfinite(values[order])]


def _is_even(weights: Floats) -> bool:
    return bool(weights.min() == weights.max())


@dataclass(frozen=True)
class Sample:
    """Labelled rows in random order, with more than their share of the rare classes."""

    plan: Plan
    cells: dict[str, pa.Array]
    labels: Labels
    keys: list[str]
    class_rows: Floats
    """How many rows each class has in all the data."""
    spans: dict[str, tuple[float, float]]
    """The first and last date of each column in all the data."""
    units: Integers | None = None
    """Rows with the same number leave the counts together: a group, or a period."""
    untimed: int = 0
    """How many rows in all the data have no time."""

    @cached_property
    def rows(self) -> BatchRows:
        return BatchRows(self.plan.readable, self.cells, self.size, SHUFFLED)

    @property
    def size(self) -> int:
        return len(self.labels.codes)

    @property
    def is_whole(self) -> bool:
        return bool(self.size == self.class_rows.sum())

    @cached_property
    def sizes(self) -> Floats:
        """Each class's weight in the sample."""
        return self.labels.sizes()

    def statistics(self, family: AnyFamily) -> Statistics:
        statistics: Statistics = family.statistics()
        statistics.grow(self.labels.classes)
        statistics.classes = tuple(self.keys)
        statistics.add(family.count(self.rows, self.labels))
        return statistics

    def take(self, rows: Integers) -> "Sample":
        picked = buffers.from_numpy(rows)
        codes, weights, classes = self.labels
        return replace(
            self,
            cells={name: cells.take(picked) for name, cells in self.cells.items()},
            labels=Labels(codes[rows], weights[rows], classes),
            units=None if self.units is None else self.units[rows],
        )

    def numbered(self, keys: list[str]) -> "Sample":
        """With its classes in another order."""
        if sorted(keys) != self.keys:
            raise DecibanError("The data changed while it was being read. Train again.")
        if keys == self.keys:
            return self
        order = np.searchsorted(np.array(self.keys, object), np.array(keys, object))
        labels = self.labels._replace(codes=order.argsort().astype(np.int32)[self.labels.codes])
        return replace(self, labels=labels, keys=keys, class_rows=self.class_rows[order])

    def sorted_values(self, number: Number, *, as_in_data: bool = True) -> Sorted:
        """With `as_in_data`, weights undo the extra share of the rare classes."""

        def in_order() -> tuple[Integers, Floats, Integers]:
            order = _finite_in_order(values := number.read(self.rows))
            return order, values[order], self.labels.codes[order]

        order, values, codes = self.rows.remembered(("order", number), in_order)
        weights = self._restored_weights if as_in_data else self.labels.weights
        return Sorted(values, weights[: len(order)] if _is_even(weights) else weights[order], codes)

    @cached_property
    def _restored_weights(self) -> Floats:
        codes, weights, classes = self.labels
        return weights * (self.class_rows / np.bincount(codes, None, classes).clip(1))[codes]
