"""Counting new rows apart from the model, and how the model scored them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from deciban.buffers import Floats
from deciban.families.statistics import places_of
from deciban.features.rows import OneRow, Rows
from deciban.model.counts import Counts, PartialCounts, count_rows
from deciban.model.labels import read_labels
from deciban.model.scorer import Scorer
from deciban.threads import in_order

LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Learned:
    """How a model scored some rows before it counted them.

    A row of a new class counts as a mistake, and is no part of the log loss. A figure that no
    row goes into is NaN. `Model.learn` returns one.

    >>> model = deciban.train("examples/play-tennis.csv", plain=True)
    >>> model.learn("examples/play-tennis.csv").rows
    14
    """

    rows: int
    """Those with a label and a weight above 0."""
    accuracy: float
    log_loss: float
    new_classes: list[str]
    """As the rows spelt them."""


def marks(counts: Counts, rows: Rows, probabilities: Floats) -> tuple[float, float, float]:
    """The weight of the rows that the model gets right, of those whose class it knows, and loss."""
    (codes, weights, _), keys, _ = read_labels(counts.plan, rows)
    if rows.size == 1 and keys:  # The same, where NumPy's overhead would be most of the work.
        shares, at = probabilities[0].tolist(), counts.places.get(keys[0], -1)
        weight = float(weights[0]) * (at >= 0)
        loss = -math.log(max(shares[at], LEAST_PROBABILITY))
        return weight * (shares.index(max(shares)) == at), weight, weight * loss
    true = places_of([*keys, None], counts.places)[codes]
    known = weights * (true >= 0)
    logs = np.log(np.maximum(probabilities[np.arange(rows.size), true], LEAST_PROBABILITY))
    return known[probabilities.argmax(1) == true].sum(), known.sum(), -(known * logs).sum()


def learned(
    counts: Counts, partial: PartialCounts, right: float, known: float, loss: float
) -> Learned:
    sizes = partial.sizes.tolist()
    keyed = zip(partial.keys, partial.names, sizes, strict=True)
    return Learned(
        partial.rows,
        float(right / sum(sizes)) if partial.rows else math.nan,
        float(loss / known) if known else math.nan,
        [name for key, name, size in keyed if size and key not in counts.places],
    )


def count_and_mark_row(
    counts: Counts, row: OneRow, scored: tuple[OneRow, Floats] | None
) -> tuple[PartialCounts, Learned]:
    """`scored` is the last row that these counts scored, whose work serves an equal one."""
    if scored and scored[0].values.items() <= row.values.items():
        row.known, probabilities = dict(scored[0].known), scored[1]
    else:
        probabilities = counts.compiler.program(row).probabilities(row)
    partial = count_rows(counts.plan, row, counts.classes)
    return partial, learned(counts, partial, *marks(counts, row, probabilities))


def count_and_mark(scorer: Scorer, chunks: Iterable[Rows]) -> tuple[PartialCounts, Learned]:
    plan = scorer.counts.plan
    new, totals = Counts(plan), np.zeros(3)

    def work(rows: Rows) -> tuple[PartialCounts, tuple[float, float, float]]:
        return count_rows(plan, rows), marks(scorer.counts, rows, scorer.probabilities(rows))

    for partial, marked in in_order(work, chunks):
        new.add(partial)
        totals += marked
    partial = new.partial()
    return partial, learned(scorer.counts, partial, *totals)
