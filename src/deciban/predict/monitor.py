"""Telling the user, once, what is amiss with a stream of rows."""

import numpy as np

from deciban.buffers import Floats
from deciban.errors import DecibanError, note
from deciban.model.counts import Counts
from deciban.model.row_reader import Chunk, absence_note


class Monitor:
    def __init__(self, counts: Counts, strict: bool) -> None:
        self._counts, self._strict = counts, strict
        self._rows, self._sums = 0, np.zeros(1)
        self._told: set[str] = set()
        self._never_there = set(counts.plan.columns)

    def add(self, chunk: Chunk, observed: Floats | None) -> None:
        """`observed` is from the model's input checks, unless the rows are too few for those."""
        if not self._rows:
            self._told.update(chunk.reader.absent)
        if untold := [name for name in chunk.absent if name not in self._told]:
            note(absence_note(untold))
            self._told.update(untold)
        self._never_there &= {name for name in chunk.absent if chunk.lacks_wholly(name)}
        if observed is not None:
            self._rows, self._sums = self._rows + chunk.size, self._sums + observed

    def finish(self) -> None:
        """Tell of the columns that look broken: as a note, or if strict as an error."""
        checks = self._counts.input_checks if self._rows else None
        if checks and (complaint := checks.complaint(self._sums, self._rows, self._never_there)):
            if self._strict:
                raise DecibanError(complaint)
            note(complaint)
