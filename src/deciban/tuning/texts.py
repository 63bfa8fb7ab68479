"""The views of a text column, and their held-out evidence under several smoothings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from deciban import _core
from deciban.buffers import Floats
from deciban.columns import arrays
from deciban.columns.words import Documents
from deciban.families.tallies import Pairs, WordTally
from deciban.families.text import TextView, seen_values, sum_tokens, unseen_values
from deciban.model import textbook
from deciban.model.drafting import Draft
from deciban.tuning.columns import by_folds
from deciban.tuning.held_out import HeldOut, Singles
from deciban.tuning.sample import Sample
from deciban.tuning.weights import Term, centred

_SHORT_TEXT = 600  # Characters. Longer texts gain too little from their character n-grams.
_GLANCE = 500
_CHARACTERS = (1, 5)
_ALPHAS = (0.02, 0.2, 2.0)
_LEAST_ALPHA = 1e-6
_PAIRS_AT_ONCE = 1 << 19
_DAMPING = 0.55
_PULL = 2.0


def views(draft: Draft, sample: Sample, name: str) -> list[TextView]:
    text, column_type = textbook.text_options(draft, name), draft.plan.columns[name].type
    if name in draft.weights:  # A fixed weight is that of the textbook term.
        return textbook.text_views(draft, name)
    if text.word_ngrams is None:
        text = replace(text, word_ngrams=1 if column_type == "tokens" else 2)
    is_open = text.character_ngrams is None and column_type == "text"
    if is_open and _mean_length(sample, name) < _SHORT_TEXT:
        text = replace(text, character_ngrams=_CHARACTERS)
    text = replace(text, presence=text.presence is not False)
    found = textbook.text_views(draft, name, text)
    if text.family == "bernoulli":
        return found
    likelihoods: list[str] = [text.family] if text.family else ["multinomial", "complement"]
    likelihoods = likelihoods[: 1 if sample.labels.classes <= 2 else 2]  # With two, they are equal.
    first = sample.take(np.arange(min(sample.size, _GLANCE))).rows
    return [
        replace(
            view,
            likelihoods=likelihoods,
            damping=_DAMPING,
            usual_length=1 + float(np.diff(view.tokens(first).starts).mean()),
        )
        for view in found
    ]


def _mean_length(sample: Sample, name: str) -> float:
    cells = sample.cells[name].slice(0, _GLANCE)
    codes, values = arrays.distinct(cells)
    lengths = np.array([len(str(value)) for value in values])[codes[codes >= 0]] if values else [0]
    return float(np.mean(lengths))


def view_terms(
    view: TextView, tally: WordTally, held: HeldOut, alpha: float | None
) -> tuple[TextView, list[Term]]:
    """A term for each likelihood and smoothing. Their weights shape how much a count matters."""
    if not view.damping:
        view = replace(view, weights=[1.0])
        return view, [_term(centred(by_folds(view, tally, held)), 0.3, held)]
    documents = view.tokens(held.rows)
    votes, counted = view.votes(documents), tally.gather(documents.words)
    tokens = (tally.tables["tokens"] - held.own_sums(np.diff(documents.starts) * votes)).clip(0).T
    alphas = [own * held.row_weight for own in _ALPHAS] if alpha is None else [alpha]
    settings = [(family, own) for family in dict.fromkeys(view.likelihoods) for own in alphas]
    evidence = np.empty((len(settings), held.classes, held.rows.size), np.float32)
    for rows, each, pairs in _held_out_pairs(documents, counted, votes, held):
        for table, (family, own) in zip(evidence, settings, strict=True):
            own = max(own, _LEAST_ALPHA * held.row_weight)
            values = seen_values(family, own, pairs, held.sizes, np.log)
            sums, known = sum_tokens(each, pairs, values, held.classes)
            unseen = unseen_values(family, own, tokens[rows], tally.distinct, held.sizes, np.log)
            sums += known * unseen
            table.T[rows] = (sums - sums.mean(1, keepdims=True)) * (1 + known) ** -view.damping
    found = [_term(table, 1 / len(settings), held) for table in evidence]
    likelihoods, alphas = map(list, zip(*settings, strict=True))
    return replace(view, likelihoods=likelihoods, alphas=alphas, weights=[1.0] * len(found)), found


def _held_out_pairs(
    documents: Documents, counted: Pairs, votes: Floats, held: HeldOut
) -> Iterator[tuple[slice, Documents, Pairs]]:
    """Some units at a time, since each token of each row has a count for each of its classes."""
    _, starts, ids = documents
    before = np.append(0, np.diff(counted.cuts)[ids].cumsum())[starts[held.units[:-1]]]
    firsts = np.unique(before // max(_PAIRS_AT_ONCE, len(counted.counts)), return_index=True)[1]
    for first, end in pairwise([*firsts, len(before)]):
        units = held.units[first : end + 1]
        rows, edges = slice(units[0], units[-1]), starts[units[0] : units[-1] + 1]
        some, edges = ids[edges[0] : edges[-1]], edges - edges[0]
        own_rows = held.labels[rows], held.own[rows] * votes[rows], units - units[0]
        pairs = Pairs(*_core.held_out_tokens(edges, some, *own_rows, *counted))
        yield rows, Documents(b"", edges, np.arange(len(some), dtype=np.int32)), pairs


def _term(evidence: Singles, expected: float, held: HeldOut) -> Term:
    """Text often gets every held-out row right, which would drive its weights without bound.

    So the fit is charged as if half of one more usual row had the wrong label.
    """
    margin = held.of_own_class(evidence).mean() * held.classes / max(held.classes - 1, 1)
    return Term(evidence, _PULL, expected, toll=max(float(margin), 0.0) / 2)


def weighted_view(view: TextView, weights: list[float]) -> TextView:
    """Without the terms that got no weight, but for one."""
    kept = [at for at, weight in enumerate(weights) if weight > 0] or [0]
    return replace(
        view,
        likelihoods=[view.likelihoods[at] for at in kept],
        alphas=[view.alphas[at] for at in kept],
        weights=[weights[at] for at in kept],
    )
