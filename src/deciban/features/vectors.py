"""A column of equally long lists of numbers."""

from deciban.buffers import Floats
from deciban.features.kinds import Columns, Label, OfColumn
from deciban.features.rows import Rows


class Vector(OfColumn, frozen=True):
    length: int

    reads = ("vector",)

    def fits(self, columns: Columns) -> bool:
        return super().fits(columns) and columns[self.column].length == self.length > 0

    def read(self, rows: Rows) -> Floats:
        """Rows × length. A vector that lacks any of its numbers is a gap, which is all NaN."""
        return rows.vectors(self.column)

    def label(self, value: int, columns: Columns) -> Label:
        """Of 1 for a vector, and 0 for a gap."""
        return Label("as a whole", self.name) if value else self._is("missing", " ")
