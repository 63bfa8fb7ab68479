"""A model as plain data: classes, an intercept and a list of blocks."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from deciban import _core, buffers
from deciban.buffers import Floats
from deciban.errors import unknown
from deciban.features.column import Column
from deciban.features.grid import Grid
from deciban.features.rows import Rows
from deciban.scoring.blocks import Block, Lookup


class Classes(Struct, frozen=True, dict=True):
    target: Column
    places: Mapping[str, int]
    """Each class's number, by its key."""
    names: Sequence[str]
    """As the data spelt them."""
    labels: list[Any]
    """In the target's own type."""

    @cached_property
    def array(self) -> pa.Array:
        """The labels, for Arrow."""
        if isinstance(self.labels[0], str):
            return buffers.from_strings(self.labels)
        return buffers.from_numpy(np.array(self.labels))

    def number(self, label: Any) -> int:
        if (key := self.target.key(label)) not in self.places:
            raise unknown("class", label, self.names)
        return self.places[key]


class Program(Struct, frozen=True, eq=False):
    classes: Classes
    columns: Mapping[str, Column]
    log_prior: Floats
    """The answer for a row that rules out every class."""
    intercept: Floats
    blocks: Sequence[Block]

    def probabilities(self, rows: Rows, logarithms: bool = False) -> Floats:
        """Rows × classes."""
        scores = self.intercept[None].repeat(rows.size, 0)
        if rows.size:
            for block in self.blocks:
                block.add(rows, scores)
            _core.normalise(scores, self.log_prior, logarithms)
        return scores


def flattened(blocks: Iterable[Block]) -> list[Block]:
    """Neighbouring lookups as one, which adds the same numbers in the same order in one call."""
    flat: list[Block] = []
    for _, run in groupby(blocks, lambda block: isinstance(block, Lookup)):
        alike = list(run)
        lookups = [block for block in alike if isinstance(block, Lookup)]
        if len(lookups) > 1:
            grid = Grid([feature for block in lookups for feature in block.grid.features])
            alike = [Lookup.of(grid, *(block.table[:-1] for block in lookups))]
        flat += alike
    return flat
