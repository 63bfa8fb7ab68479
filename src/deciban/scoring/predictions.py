"""The table that `predict` writes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Flags, Floats, Integers
from deciban.errors import DecibanError, quoted
from deciban.features.rows import BatchRows
from deciban.scoring.decisions import Decider
from deciban.scoring.entries import entries
from deciban.scoring.gathering import Gathering
from deciban.scoring.program import Classes, Program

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
    gathering: Gathering | None = None

    def batch(self, program: Program, rows: BatchRows, source: pa.RecordBatch) -> pa.RecordBatch:
        """`source` holds the same rows as they were given."""
        probabilities = merits = program.probabilities(rows)
        if (self.top or self.reasons) and not probabilities.all():
            # Logarithms still rank the classes whose probabilities are rounded to 0.
            merits = program.probabilities(rows, logarithms=True).clip(_LEAST_MERIT)
        chosen = self.decider.decide(probabilities)
        columns = self._answers(program.classes, probabilities, merits, chosen, rows, source)
        return _batch(
            columns + (self._reasons(program, rows, merits, chosen) if self.reasons else [])
        )

    def of(
        self, classes: Classes, probabilities: Floats, rows: BatchRows, source: pa.RecordBatch
    ) -> pa.RecordBatch:
        """From probabilities that are known already. A row of zeros gets empty cells."""
        has_answer = probabilities.sum(1) > 0
        chosen = np.where(has_answer, self.decider.decide(probabilities), -1)
        return _batch(
            self._answers(classes, probabilities, probabilities, chosen, rows, source, has_answer)
        )

    def _answers(
        self,
        classes: Classes,
        probabilities: Floats,
        merits: Floats,
        chosen: Integers,
        rows: BatchRows,
        source: pa.RecordBatch,
        has_answer: Flags | None = None,
    ) -> list[tuple[str, pa.Array]]:
        labels = classes.array
        columns = [(name, source.column(name)) for name in self.keep]
        columns.append(("prediction", _picked(labels, chosen)))
        if classes.target.name in rows.cells:
            columns.append(("given", rows.cells[classes.target.name]))
        if self.top is None:
            for name, of_class in zip(classes.names, probabilities.T.copy(), strict=True):
                heading = f"p_{name}".encode(errors="replace").decode()
                columns.append((heading, buffers.from_numpy(of_class, has_answer)))
        else:
            for rank, of_class in enumerate(_likeliest(merits, self.top).T, 1):
                columns.append((f"class_{rank}", _picked(labels, of_class)))
                shares = probabilities[np.arange(rows.size), of_class]
                columns.append((f"probability_{rank}", buffers.from_numpy(shares)))
        return columns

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
        said = self.gathering.of(said, rows) if self.gathering else said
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


def _batch(columns: list[tuple[str, pa.Array]]) -> pa.RecordBatch:
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise DecibanError(f"Cannot keep {quoted(twice)}: the output has a column of that name.")
    return pa.RecordBatch.from_arrays([cells for _, cells in columns], names)


def _likeliest(merits: Floats, count: int) -> Integers:
    """Rows × `count` classes, best first, with ties in the classes' order."""
    if count > 16:
        return np.argsort(-merits, 1, kind="stable")[:, :count]
    left, best = merits.copy(), []
    for _ in range(min(count, left.shape[1])):
        best.append(left.argmax(1))
        left[np.arange(len(left)), best[-1]] = -np.inf
    return np.stack(best, 1)
