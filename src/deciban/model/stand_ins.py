"""A plan's remedy for the rows that lack a column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.families.base import AnyFamily
from deciban.program.blocks import Lookup
from deciban.program.stand_ins import StandInBlock

LARGEST_FACTOR = 1000.0


class StandIn(NamedTuple):
    """Tuning gives a column's near-copy little weight, so without the first it would be blind."""

    serves_gaps: bool
    """Whether a gap counts as lacking the column."""
    gain: float
    """The nats a row by which it lowered the loss of rows without the column."""
    factors: tuple[float, ...]
    """For the weights of each family of the plan."""
    offsets: dict[str, float]
    """By class key, in natural logarithms."""
    tables: AnyFamily | None
    """Corrections, each over one other column."""

    @property
    def columns(self) -> list[str]:
        """Those of its tables."""
        return list(self.tables.columns) if self.tables else []

    def block(self, classes: Sequence[str]) -> StandInBlock:
        offsets = np.array([self.offsets.get(key, 0.0) for key in classes])
        tables = None
        if self.tables:
            no_counts = self.tables.statistics()
            no_counts.classes = classes
            tables = self.tables.compile(no_counts, np.ones(len(classes)))
        assert tables is None or isinstance(tables, Lookup)
        return StandInBlock(self.gain, np.array(self.factors), offsets, tables)
