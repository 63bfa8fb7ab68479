"""Counting new rows apart from the model, and how the model scored them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from deciban.buffers import Floats
from deciban.columns.rows import Rows
from deciban.engines.threads import in_order
from deciban.model.counts import Counts, Piece, count_rows
from deciban.model.labels import read_labels
from deciban.model.scoring import Scorer

LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Learned:
    """How a model scored some rows before it counted them.

    A row of a new class counts as a mistake, and is no part of the log loss. A figure that no
    row goes into is NaN.
    """

    rows: int
    accuracy: float
    log_loss: float
    new_classes: list[str]


def marks(counts: Counts, rows: Rows, probabilities: Floats) -> tuple[float, float, float]:
    """The weight of the rows that the model gets right, of those whose class it knows, and loss."""
    (codes, weights, _), keys, _ = read_labels(counts.plan, rows)
    if rows.size == 1 and keys:  # The same, where NumPy's overhead would be most of the work.
        shares, at = probabilities[0].tolist(), counts.places.get(keys[0], -1)
        weight = float(weights[0]) * (at >= 0)
        loss = -math.log(max(shares[at], LEAST_PROBABILITY))
        return weight * (shares.index(max(shares)) == at), weight, weight * loss
    true = np.array([*(counts.places.get(key, -1) for key in keys), -1])[codes]
    known = weights * (true >= 0)
    logs = np.log(np.maximum(probabilities[np.arange(rows.size), true], LEAST_PROBABILITY))
    return known[probabilities.argmax(1) == true].sum(), known.sum(), -(known * logs).sum()


def learned(counts: Counts, piece: Piece, right: float, known: float, loss: float) -> Learned:
    sizes = piece.sizes.tolist()
    keyed = zip(piece.keys, piece.names, sizes, strict=True)
    return Learned(
        piece.rows,
        float(right / sum(sizes)) if piece.rows else math.nan,
        float(loss / known) if known else math.nan,
        [name for key, name, size in keyed if size and key not in counts.places],
    )


def count_and_mark(
    scorer: Scorer, chunks: Iterable[Rows], threads: int | None
) -> tuple[Piece, Learned]:
    plan = scorer.counts.plan
    new, totals = Counts(plan), np.zeros(3)

    def work(rows: Rows) -> tuple[Piece, tuple[float, float, float]]:
        return count_rows(plan, rows), marks(scorer.counts, rows, scorer.probabilities(rows))

    for piece, own in in_order(work, chunks, threads):
        new.add(piece)
        totals += own
    piece = new.piece()
    return piece, learned(scorer.counts, piece, *totals)
