"""The table that `predict` writes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Floats, Integers
from deciban.errors import DecibanError, quoted
from deciban.model import explaining
from deciban.model.decisions import Decider
from deciban.model.reading import Chunk
from deciban.model.scoring import Scorer

_LEAST_MERIT = np.finfo(np.float64).min


def label_array(classes: Sequence[Any]) -> pa.Array:
    if isinstance(classes[0], str):
        return buffers.from_strings(classes)
    return buffers.from_numpy(np.array(classes))


def _picked(values: pa.Array, numbers: Integers) -> pa.Array:
    """Values by number, null for -1."""
    return values.take(buffers.from_numpy(numbers, numbers >= 0))


@dataclass(frozen=True)
class Predictions:
    scorer: Scorer
    decider: Decider
    keep: list[str]
    top: int | None
    reasons: int
    positive: int | None

    def batch(self, rows: Chunk) -> pa.RecordBatch:
        counts = self.scorer.counts
        probabilities, labels = self.scorer.probabilities(rows), label_array(counts.classes)
        chosen, merits = self.decider.decide(probabilities), probabilities
        if (self.top or self.reasons) and not probabilities.all():
            # Logarithms still rank the classes whose probabilities are rounded to 0.
            merits = self.scorer.probabilities(rows, logarithms=True).clip(_LEAST_MERIT)
        columns = [(name, rows.batch.column(name)) for name in self.keep]
        columns.append(("prediction", _picked(labels, chosen)))
        if counts.plan.target.name in rows.cells:
            columns.append(("given", rows.cells[counts.plan.target.name]))
        if self.top is None:
            for name, own in zip(counts.names, probabilities.T.copy(), strict=True):
                heading = f"p_{name}".encode(errors="replace").decode()
                columns.append((heading, buffers.from_numpy(own)))
        else:
            for rank, own in enumerate(_likeliest(merits, self.top).T, 1):
                columns.append((f"class_{rank}", _picked(labels, own)))
                shares = probabilities[np.arange(rows.size), own]
                columns.append((f"probability_{rank}", buffers.from_numpy(shares)))
        if self.reasons:
            columns += self._reasons(rows, merits, chosen)
        names = [name for name, _ in columns]
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise DecibanError(
                f"Cannot keep {quoted(twice)}: the output has a column of that name."
            )
        return pa.RecordBatch.from_arrays([cells for _, cells in columns], names)

    def _reasons(self, rows: Chunk, merits: Floats, chosen: Integers) -> list[tuple[str, pa.Array]]:
        """What speaks most for the chosen or the positive class, against its strongest rival."""
        favoured = np.where(chosen < 0, merits.argmax(1), chosen)
        if self.positive is not None:
            favoured[:] = self.positive
        is_favoured = favoured[:, None] == np.arange(merits.shape[1])
        rival = np.where(is_favoured, -np.inf, merits).argmax(1)
        found = explaining.entries(self.scorer, rows)
        at = np.arange(len(found.row))
        with np.errstate(invalid="ignore"):
            support = found.decibans[at, favoured[found.row]] - found.decibans[at, rival[found.row]]
        speaks = np.flatnonzero((support > 1e-9) & ~explaining.is_prior(found))
        found, support = found.take(speaks), support[speaks]
        picked, ranks = found.ranked(support, self.reasons)
        width = len(found.values)
        pairs, codes = np.unique(
            found.term[picked].astype(np.int64) * width + found.value[picked], return_inverse=True
        )
        phrases = buffers.from_strings(
            [
                explaining.phrase(self.scorer, found.terms[k // width], found.values[k % width])
                for k in pairs.tolist()
            ]
        )
        numbers = np.full((self.reasons, rows.size), -1)
        decibans = np.zeros(numbers.shape)
        numbers[ranks, found.row[picked]] = codes
        decibans[ranks, found.row[picked]] = support[picked]
        columns = []
        for rank, (own, amounts) in enumerate(zip(numbers, decibans, strict=True), 1):
            columns.append((f"reason_{rank}", _picked(phrases, own)))
            columns.append((f"decibans_{rank}", buffers.from_numpy(amounts, own >= 0)))
        return columns


def _likeliest(merits: Floats, count: int) -> Integers:
    """Rows × `count` classes, best first, with ties in the classes' order."""
    if count > 16:
        return np.argsort(-merits, 1, kind="stable")[:, :count]
    left, found = merits.copy(), []
    for _ in range(min(count, left.shape[1])):
        found.append(left.argmax(1))
        left[np.arange(len(left)), found[-1]] = -np.inf
    return np.stack(found, 1)
