"""The table that `predict` writes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Floats, Integers
from deciban.errors import DecibanError, quoted
from deciban.features.rows import BatchRows
from deciban.scoring.decisions import Decider
from deciban.scoring.explanations import entries
from deciban.scoring.program import Program

_LEAST_MERIT = np.finfo(np.float64).min


def _picked(values: pa.Array, numbers: Integers) -> pa.Array:
    """Values by number, null for -1."""
    return values.take(buffers.from_numpy(numbers, numbers >= 0))


@dataclass(frozen=True)
class Predictions:
    decider: Decider
    keep: list[str]
    top: int | None
    reasons: int
    positive: int | None

    def batch(self, program: Program, rows: BatchRows, source: pa.RecordBatch) -> pa.RecordBatch:
        """`source` holds the same rows as they were given."""
        classes = program.classes
        probabilities, labels = program.probabilities(rows), classes.array
        chosen, merits = self.decider.decide(probabilities), probabilities
        if (self.top or self.reasons) and not probabilities.all():
            # Logarithms still rank the classes whose probabilities are rounded to 0.
            merits = program.probabilities(rows, logarithms=True).clip(_LEAST_MERIT)
        columns = [(name, source.column(name)) for name in self.keep]
        columns.append(("prediction", _picked(labels, chosen)))
        if classes.target.name in rows.cells:
            columns.append(("given", rows.cells[classes.target.name]))
        if self.top is None:
            for name, of_class in zip(classes.names, probabilities.T.copy(), strict=True):
                heading = f"p_{name}".encode(errors="replace").decode()
                columns.append((heading, buffers.from_numpy(of_class)))
        else:
            for rank, of_class in enumerate(_likeliest(merits, self.top).T, 1):
                columns.append((f"class_{rank}", _picked(labels, of_class)))
                shares = probabilities[np.arange(rows.size), of_class]
                columns.append((f"probability_{rank}", buffers.from_numpy(shares)))
        if self.reasons:
            columns += self._reasons(program, rows, merits, chosen)
        names = [name for name, _ in columns]
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise DecibanError(
                f"Cannot keep {quoted(twice)}: the output has a column of that name."
            )
        return pa.RecordBatch.from_arrays([cells for _, cells in columns], names)

    def _reasons(
        self, program: Program, rows: BatchRows, merits: Floats, chosen: Integers
    ) -> list[tuple[str, pa.Array]]:
        """What speaks most for the chosen or the positive class, against its strongest rival."""
        favoured = np.where(chosen < 0, merits.argmax(1), chosen)
        if self.positive is not None:
            favoured[:] = self.positive
        is_favoured = favoured[:, None] == np.arange(merits.shape[1])
        rival = np.where(is_favoured, -np.inf, merits).argmax(1)
        said = entries(program, rows)
        at = np.arange(len(said.row))
        with np.errstate(invalid="ignore"):
            support = said.decibans[at, favoured[said.row]] - said.decibans[at, rival[said.row]]
        speaks = np.flatnonzero((support > 1e-9) & (said.term > 0))
        said, support = said.take(speaks), support[speaks]
        picked, ranks = said.ranked(support, self.reasons)
        codes, worded = said.take(picked).labels()
        phrases = buffers.from_strings([reason.phrase for reason in worded])
        numbers = np.full((self.reasons, rows.size), -1)
        decibans = np.zeros(numbers.shape)
        numbers[ranks, said.row[picked]] = codes
        decibans[ranks, said.row[picked]] = support[picked]
        columns = []
        for rank, (of_rank, amounts) in enumerate(zip(numbers, decibans, strict=True), 1):
            columns.append((f"reason_{rank}", _picked(phrases, of_rank)))
            columns.append((f"decibans_{rank}", buffers.from_numpy(amounts, of_rank >= 0)))
        return columns


def _likeliest(merits: Floats, count: int) -> Integers:
    """Rows × `count` classes, best first, with ties in the classes' order."""
    if count > 16:
        return np.argsort(-merits, 1, kind="stable")[:, :count]
    left, best = merits.copy(), []
    for _ in range(min(count, left.shape[1])):
        best.append(left.argmax(1))
        left[np.arange(len(left)), best[-1]] = -np.inf
    return np.stack(best, 1)
