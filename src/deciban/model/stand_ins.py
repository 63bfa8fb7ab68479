"""A plan's remedy for the rows that lack a column."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from deciban.families.base import AnyFamily
from deciban.program.blocks import Lookup
from deciban.program.stand_ins import StandInBlock

LARGEST_FACTOR = 1000.0


@dataclass(frozen=True)
class StandIn:
    """Tuning gives a column's near-copy little weight, so without the first it would be blind."""

    lacking: dict[str, bool]
    """The columns whose place it takes, and whether a gap counts as lacking each."""
    gain: float
    """The nats a row by which it lowered the loss of rows without those."""
    factors: tuple[float, ...]
    """For the weights of each family of the plan."""
    offsets: dict[str, float]
    """By class key, in natural logarithms."""
    tables: AnyFamily | None
    """Corrections, each over one other column."""

    def block(self, classes: Collection[str]) -> StandInBlock:
        offsets, tables = np.array([self.offsets.get(key, 0.0) for key in classes]), None
        if self.tables:
            no_counts = self.tables.statistics()
            no_counts.classes = tuple(classes)
            tables = self.tables.compile(no_counts, np.ones(len(classes)))
        assert tables is None or isinstance(tables, Lookup)
        factors = np.array(self.factors)
        return StandInBlock(tuple(self.lacking), self.gain, factors, offsets, tables)
