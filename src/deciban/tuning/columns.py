"""Held-out evidence of single columns, at the smoothing that predicts best."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.columns.words import packed
from deciban.families import binned, cells
from deciban.families.base import Labels
from deciban.families.binned import Binned
from deciban.families.categorical import Categorical, CategoryTally
from deciban.families.gaussian import Gaussian, Moments
from deciban.families.registry import AnyTerms
from deciban.families.tallies import Tally
from deciban.tuning.held_out import HeldOut, Singles
from deciban.tuning.weights import Term, centred

# These three are in rows.
_STRENGTHS = np.array([[0.5], [2.0], [8.0]])
_BACKOFF = 0.7
_POOLING = 20.0
_VARIANCE_FLOOR = 1e-3
# Each kernel width, and the gain that it must show over the widest: narrow ones also fit luck.
_WIDTHS = {12.0: 0.0, 4.0: 1.7, 1.5: 3.5, 0.0: 7.0}
_PULL = 3.0
_FEW_ROWS = 80
_FOLDS = 10
_WORST = -50.0  # Evidence against a class counts no further; with alpha=0 it can be infinite.


class Trial(NamedTuple):
    gain: float
    strength: float
    left: Singles
    """Classes × rows: the held-out counts of each row's cell."""


def column_term(evidence: Singles, gain: float, held: HeldOut) -> Term:
    """A column that predicts no better than luck allows is expected to have no weight.

    The bar rises with the rows, as in the Bayesian information criterion. On very few rows no test
    means much, and every column gets the benefit of the doubt.
    """
    rows, evidence = held.importance.sum() + 1, centred(evidence)
    is_real = 1 / (1 + math.exp(min(math.log(rows / 400) - gain, 50)))
    trust = max(is_real, 1 / (1 + (rows / _FEW_ROWS) ** 2))
    if trust > 0.999:
        return Term(evidence, _PULL, 1.0, gain)
    usual = np.einsum("ci,c->i", evidence, np.exp(held.log_prior).astype(np.float32))
    slopes = (held.of_own_class(evidence) - usual) * held.importance
    return Term(evidence, _PULL, trust, gain, (1 - trust) * math.sqrt((slopes * slopes).sum()))


def categorical(
    terms: Categorical, tally: CategoryTally, held: HeldOut
) -> tuple[AnyTerms, list[Term]]:
    terms = replace(terms, backoff=_BACKOFF * held.row_weight if terms.alpha is None else 0.0)
    strengths, found = [], []
    for at, name in enumerate(terms.columns):
        codes, keys = held.rows.category(name)
        words = [f"{at}:{key}" for key in keys]
        places = {word: place for place, word in enumerate(words)}
        if len(places) < len(words):
            codes = np.array([places[word] for word in words], np.int32)[codes]
        counts = tally.gather(packed(words)).dense(held.classes)
        best = _best_strength(held.without_own(counts, codes), held)
        strengths.append(best.strength)
        found.append(_cell_term(terms, best, best.left.any(0), tally.values[at], held))
    return replace(terms, strengths=strengths), found


def bins(terms: Binned, tally: Tally, held: HeldOut) -> tuple[AnyTerms, list[Term]]:
    terms = replace(terms, backoff=_BACKOFF * held.row_weight if terms.alpha is None else 0.0)
    strengths, widths, found = [], [], []
    for counts, codes in zip(terms.by_column(tally), terms.bins.codes(held.rows), strict=True):
        missing = counts.shape[1] - 1
        tried = _WIDTHS if terms.family == "kernel" and missing > 2 else {0.0: 0.0}
        trials = {width: _at_width(counts, codes, width, tried[width], held) for width in tried}
        width = max(trials, key=lambda width: trials[width].gain)
        best, values = trials[width], missing + bool(counts[:, missing].any())
        strengths.append(best.strength)
        widths.append(width)
        found.append(_cell_term(terms, best, (codes < missing) | best.left.any(0), values, held))
    return replace(terms, strengths=strengths, widths=widths), found


def gaussian(terms: Gaussian, tally: Moments, held: HeldOut) -> tuple[AnyTerms, list[Term]]:
    floor = max(_VARIANCE_FLOOR, held.rows.size**-2.0)  # A class of one row has no spread to go by.
    terms, found = replace(terms, floor=floor, pooling=_POOLING * held.row_weight), []
    for at, name in enumerate(terms.columns):
        present, mean, squares = (table[:, at, None] for table in tally.tables.values())
        values = held.rows.number(name)
        has_value = np.isfinite(values)
        distance = np.where(has_value, values - mean[held.labels, 0], 0)
        left = present - held.own_sums(has_value * 1.0)
        has_rows = left > 1e-9 * present
        shift = -held.own_sums(distance) / np.where(has_rows, left, np.inf)
        squares = (squares - held.own_sums(distance**2) - left * shift**2).clip(0)
        mean, variance, varies = terms.normals(left * has_rows, mean + shift, squares * has_rows)
        with np.errstate(over="ignore", invalid="ignore"):
            evidence = _bounded(-0.5 * (np.log(variance) + (values - mean) ** 2 / variance))
        evidence *= has_value & varies
        found.append(column_term(evidence, held.gain_of(evidence), held))
    return terms, found


def by_folds(terms: AnyTerms, tally: Tally, held: HeldOut) -> Singles:
    """The summed evidence of any terms, with a tenth of the rows left out at a time."""
    rest, evidence = terms.tally(), np.zeros((held.classes, held.rows.size))
    rest.grow(held.classes)
    rest.add(tally.part())
    folds = held.unit_of_row % _FOLDS
    for fold in np.unique(folds):
        labels = Labels(held.labels, held.own * (folds == fold), held.classes)
        part, scores = terms.count(held.rows, labels), np.zeros(evidence.shape[::-1])
        rest.removal(part)()
        sizes = (held.sizes - labels.sizes()).clip(0)
        terms.score(terms.prepare(rest, sizes), held.rows, scores)
        evidence[:, folds == fold] = scores[folds == fold].T
        rest.add(part)
    return _bounded(evidence)


def _at_width(counts: Floats, codes: Integers, width: float, bar: float, held: HeldOut) -> Trial:
    spread = binned.spread(counts.sum(0), width) if width else None
    smooth = counts if spread is None else binned.smoothed(counts, spread)
    best = _best_strength(held.without_own(smooth, codes, spread), held)
    return best._replace(gain=best.gain - bar)


def _best_strength(left: Singles, held: HeldOut) -> Trial:
    strengths = (_STRENGTHS * held.row_weight).astype(np.float32)
    own_class = held.of_own_class(left) + strengths * held.own_share
    gains = held.gain(own_class, np.add.reduce(left) + strengths)
    return Trial(float(gains.max()), float(strengths[gains.argmax(), 0]), left)


def _cell_term(
    terms: Categorical | Binned, best: Trial, is_known: Any, values: int, held: HeldOut
) -> Term:
    pseudo = held.shares[:, None] * best.strength if terms.alpha is None else np.array(terms.alpha)
    evidence = cells.backed_off(
        best.left, held.sizes_left, pseudo.astype(np.float32), np.float32(values), terms.backoff
    )
    evidence = _bounded(evidence) if terms.alpha == 0 else evidence
    evidence *= is_known
    return column_term(evidence, best.gain, held)


def _bounded(evidence: Any) -> Singles:
    with np.errstate(invalid="ignore"):
        bounded: Singles = np.maximum(evidence - evidence.max(0), _WORST).astype(np.float32)
    bounded[np.isnan(bounded)] = 0
    return bounded
