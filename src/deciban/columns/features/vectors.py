"""A column of equally long lists of numbers."""

from functools import cached_property

import numpy as np

from deciban.buffers import Floats
from deciban.columns.features.kinds import Columns, Finite, Label, OfColumn
from deciban.columns.rows import Rows


class Vector(OfColumn, frozen=True, tag="vector"):
    length: int
    bounds: tuple[tuple[Finite, ...], ...] = ()
    """The lows and the highs that its numbers are clipped to, if any."""

    reads = ("vector",)

    def fits(self, columns: Columns) -> bool:
        is_bounded = [*map(len, self.bounds)] in ([], [self.length] * 2)
        return (
            is_bounded and super().fits(columns) and columns[self.column].length == self.length > 0
        )

    def read(self, rows: Rows) -> Floats:
        """Rows × length. A vector that lacks any of its numbers is a gap, which is all NaN."""
        vectors = rows.vectors(self.column)
        return vectors.clip(*self._bounds) if self.bounds else vectors

    @cached_property
    def _bounds(self) -> Floats:
        return np.array(self.bounds)

    def label(self, value: int, columns: Columns) -> Label:
        """Of 1 for a vector, and 0 for a gap."""
        return Label("as a whole", self.name) if value else self._is("missing", " ")
