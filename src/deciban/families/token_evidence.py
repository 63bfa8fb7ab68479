"""The likelihoods of a text's tokens from sparse counts: a value for each counted pair, and one
for all the rest of a class."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from deciban import _core
from deciban._core import Documents
from deciban.buffers import Array, Floats, Integers
from deciban.columns.cells.words import unpacked
from deciban.csr import Csr
from deciban.families.leave_one_out import Float32s, HeldOutRows
from deciban.families.likelihoods import LIKELIHOODS, Log, order_of_zero
from deciban.families.smoothing import log_likelihood
from deciban.families.statistics import WordCounts

_PAIRS_AT_ONCE = 1 << 17
_LEAST_ALPHA = 1e-6  # Keeps held-out evidence finite in float32.


def seen(
    name: str, alpha: float, counts: Csr, sizes: Array, log: Log, totals: Array | None = None
) -> Array:
    """What each counted (token, class) pair adds to the evidence of a token not in that class.

    `totals` may hand over each pair's token's count over all classes.
    """
    likelihood, rows = LIKELIHOODS[name], None
    if likelihood.needs_totals and totals is None:
        totals = counts.totals().repeat(np.diff(counts.indptr))
    if likelihood.counts_absence:
        rows = sizes.astype(counts.data.dtype)[counts.indices]
    values: Array = likelihood.present(counts.data, totals, rows, alpha, log)
    values -= likelihood.present(0.0, totals, rows, alpha, log)
    return values


def unseen(name: str, alpha: float, tokens: Array, distinct: int, sizes: Array, log: Log) -> Array:
    """The evidence of a known token in each class that lacks it. The class is the last axis."""
    likelihood, distinct = LIKELIHOODS[name], max(distinct, 1)
    everyone = tokens.sum(-1, keepdims=True) if likelihood.needs_totals else None
    below = likelihood.denominator(tokens, everyone, alpha * distinct, log)
    if not alpha:  # A class without tokens gives each 1 / V, as in a bag of count columns.
        below -= likelihood.denominator(tokens, everyone, 0.0, order_of_zero) * log(distinct)
    return likelihood.present(0.0, 1.0, sizes, alpha, log) - below


def absent(alpha: float, statistics: WordCounts, sizes: Floats, log: Log) -> Array:
    """The Bernoulli evidence of a text in which every token is absent."""
    likelihood = LIKELIHOODS["bernoulli"]
    _, classes, counts = statistics.contents()[1].arrays
    never = likelihood.absent(0.0, sizes, alpha, log)
    sometimes = likelihood.absent(counts, sizes[classes], alpha, log) - never[classes]
    return never * statistics.store.distinct + np.bincount(classes, sometimes, len(sizes))


def all_but(present: Collection[str], alpha: float, statistics: WordCounts, sizes: Floats) -> Array:
    """The same, as one textbook factor for the tokens that are not `present`."""
    words, counts = statistics.contents()
    is_absent = np.array([word not in present for word in unpacked(words)])
    picked = is_absent.repeat(np.diff(counts.indptr))
    classes = counts.indices[picked]
    lacking = (sizes[classes] - counts.data[picked]).clip(0)
    sometimes = np.bincount(classes, log_likelihood(lacking, sizes[classes], alpha, 2), len(sizes))
    never = is_absent.sum() - np.bincount(classes, minlength=len(sizes))
    return never * log_likelihood(sizes, sizes, alpha, 2) + sometimes


def held_out(
    terms: Sequence[tuple[str, float]],
    damping: float,
    documents: Documents,
    votes: Floats,
    statistics: WordCounts,
    held_out: HeldOutRows,
) -> Float32s:
    """Terms × classes × rows, for terms given by their likelihood and alpha."""
    own_tokens = held_out.own_sums(np.diff(documents.starts) * votes)
    tokens = (statistics.tables["tokens"] - own_tokens).clip(0).T
    distinct = statistics.store.distinct
    evidence = np.empty((len(terms), held_out.classes, held_out.rows.size), np.float32)
    counted = statistics.gather(documents.words)
    for units in _batches_of_units(documents, counted, held_out):
        rows, edges = slice(units[0], units[-1]), documents.starts[units[0] : units[-1] + 1]
        ids, starts = documents.ids[edges[0] : edges[-1]], edges - edges[0]
        own_rows = held_out.labels[rows], held_out.removed[rows] * votes[rows], units - units[0]
        cells, classes, left, totals, known = _core.held_out_tokens(
            starts, ids, *own_rows, *counted.arrays
        )
        counts, known = Csr(cells, classes, left), known[:, None]
        for table, (name, alpha) in zip(evidence, terms, strict=True):
            alpha = max(alpha, _LEAST_ALPHA * held_out.row_weight)
            sums = np.zeros((len(known), held_out.classes))
            values = seen(name, alpha, counts, held_out.sizes, np.log, totals)
            _core.add_cells(cells, classes, values, sums)
            sums += known * unseen(name, alpha, tokens[rows], distinct, held_out.sizes, np.log)
            table.T[rows] = (sums - sums.mean(1, keepdims=True)) * (1 + known) ** -damping
    return evidence


def _batches_of_units(
    documents: Documents, counted: Csr, held_out: HeldOutRows
) -> Iterator[Integers]:
    """Some units at a time, since each token of each row has a count for each of its classes."""
    starts, ids = documents.starts, documents.ids
    before = np.append(0, np.diff(counted.indptr)[ids].cumsum())[starts[held_out.units[:-1]]]
    firsts = np.unique(before // _PAIRS_AT_ONCE, return_index=True)[1]
    for first, end in pairwise([*firsts, len(before)]):
        yield held_out.units[first : end + 1]
