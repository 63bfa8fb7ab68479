"""The views of a text column, and their held-out evidence under several smoothings."""

from dataclasses import replace

import numpy as np

from deciban import _core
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
    (_, starts, ids), votes = documents, view.votes(documents)
    counted = tally.gather(documents.words)
    own_rows = held.labels, held.own * votes, held.units
    pairs = Pairs(*_core.held_out_tokens(starts, ids, *own_rows, *counted))
    each = Documents(b"", starts, np.arange(len(ids), dtype=np.int32))
    tokens = (tally.tables["tokens"] - held.own_sums(np.diff(starts) * votes)).clip(0).T
    alphas = [own * held.row_weight for own in _ALPHAS] if alpha is None else [alpha]
    settings = [(family, own) for family in dict.fromkeys(view.likelihoods) for own in alphas]
    found = []
    for family, own in settings:
        own = max(own, _LEAST_ALPHA * held.row_weight)
        values = seen_values(family, own, pairs, held.sizes, np.log)
        sums, known = sum_tokens(each, pairs, values, held.classes)
        sums += known * unseen_values(family, own, tokens, tally.distinct, held.sizes, np.log)
        evidence = (sums - sums.mean(1, keepdims=True)) * (1 + known) ** -view.damping
        found.append(_term(evidence.T.astype(np.float32, order="C"), 1 / len(settings), held))
    likelihoods, alphas = map(list, zip(*settings, strict=True))
    return replace(view, likelihoods=likelihoods, alphas=alphas, weights=[1.0] * len(found)), found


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
