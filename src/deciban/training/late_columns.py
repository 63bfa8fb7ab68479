"""Finding the first values of columns that are empty in the head."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.columns.cells import arrays, gaps
from deciban.io.source import Kind

_ENOUGH = 2000


@dataclass(frozen=True)
class FirstValues:
    """The job of gathering them. It stops as soon as each column has some."""

    kinds: Mapping[str, Kind]
    names: list[str]

    def run(self, batches: Iterable[pa.RecordBatch], part: int) -> dict[str, pa.Array]:
        values: dict[str, pa.Array] = {}
        for batch in batches:
            for name in set(self.names).difference(values):
                cells = gaps.without_gaps(batch.column(name), gaps.USUAL)
                if cells.null_count < len(cells):
                    present = buffers.present(cells)
                    rows = np.arange(len(cells)) if present is None else np.flatnonzero(present)
                    values[name] = arrays.taken(cells, rows[:_ENOUGH])
            if len(values) == len(self.names):
                break
        return values

    def combine(
        self, first: dict[str, pa.Array], second: dict[str, pa.Array]
    ) -> dict[str, pa.Array]:
        return second | first
