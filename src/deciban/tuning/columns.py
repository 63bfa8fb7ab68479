"""Held-out evidence of single columns, at the smoothing that predicts best."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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
from deciban.tuning.knobs import K
from deciban.tuning.weights import Term, centred

_FOLDS = 10
_WORST = -50.0  # Evidence against a class counts no further; with alpha=0 it can be infinite.


def column_term(evidence: Singles, gain: float, held: HeldOut) -> Term:
    """A column that predicts no better than the prior is expected to have no weight.

    On very few rows that test means little, and every column gets the benefit of the doubt.
    """
    is_real = 1 / (1 + math.exp(min(K.doubt - gain, 50)))
    doubt = 1 / (1 + (held.importance.sum() / K.small) ** 2)
    return Term(centred(evidence), K.pull, max(is_real, doubt), gain)


def _bounded(evidence: Any) -> Singles:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(evidence - evidence.max(0)).clip(_WORST).astype(np.float32)  # type: ignore[no-any-return]


def _best_strength(left: Singles, held: HeldOut) -> tuple[float, float]:
    """The gain and strength of the best smoothing, from the held-out counts of each row's cell."""
    strengths = np.array(K.strengths)[:, None] * held.row_weight
    own_class = held.of_own_class(left) + strengths * held.own_share
    gains = held.gain(own_class, left.sum(0) + strengths)
    return float(gains.max()), float(strengths[gains.argmax(), 0])


def _cell_evidence(
    left: Singles, is_known: Any, values: int, strength: float, alpha: float | None, held: HeldOut
) -> Singles:
    pseudo = (held.shares[:, None] * strength if alpha is None else np.array(alpha)).astype(
        np.float32
    )
    evidence = cells.log_likelihood(left, held.sizes_left, pseudo, np.float32(values))
    if alpha == 0:
        evidence = _bounded(evidence)
    evidence *= is_known
    return evidence


def categorical(
    terms: Categorical, tally: CategoryTally, held: HeldOut
) -> tuple[AnyTerms, list[Term]]:
    strengths, found = [], []
    for at, name in enumerate(terms.columns):
        codes, keys = held.rows.category(name)
        words = [f"{at}:{key}" for key in keys]
        places = {word: place for place, word in enumerate(words)}
        if len(places) < len(words):
            codes = np.array([places[word] for word in words], np.int32)[codes]
        left = held.without_own(tally.gather(packed(words)).dense(held.classes), codes)
        gain, strength = _best_strength(left, held)
        evidence = _cell_evidence(left, left.any(0), tally.values[at], strength, terms.alpha, held)
        strengths.append(strength)
        found.append(column_term(evidence, gain, held))
    return replace(terms, strengths=strengths), found


def bins(terms: Binned, tally: Tally, held: HeldOut) -> tuple[AnyTerms, list[Term]]:
    strengths, widths, found = [], [], []
    for counts, codes in zip(terms.by_column(tally), terms.bins.codes(held.rows), strict=True):
        is_kernel = terms.family == "kernel" and counts.shape[1] > 3
        gain, strength, width, left = _best_width(
            counts, codes, K.widths if is_kernel else [0.0], held
        )
        values = counts.shape[1] - (not counts[:, -1].any())
        is_known = (codes < counts.shape[1] - 1) | left.any(0)
        evidence = _cell_evidence(left, is_known, values, strength, terms.alpha, held)
        strengths.append(strength)
        widths.append(float(width))
        found.append(column_term(evidence, gain, held))
    return replace(terms, strengths=strengths, widths=widths), found


def _best_width(
    counts: Floats, codes: Integers, widths: Sequence[float], held: HeldOut
) -> tuple[float, float, float, Singles]:
    tried, totals = [], counts.sum(0)
    for width in widths:
        spread = binned.spread(totals, width)
        left = held.without_own(binned.smoothed(counts, spread), codes, spread)
        tried.append((*_best_strength(left, held), width, left))
    return max(tried, key=lambda one: one[0])


def gaussian(terms: Gaussian, tally: Moments, held: HeldOut) -> tuple[AnyTerms, list[Term]]:
    terms, found = replace(terms, pooling=K.pooling * held.row_weight), []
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
        with np.errstate(over="ignore"):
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
        sizes = (held.sizes - np.bincount(*labels)).clip(0)
        terms.score(terms.prepare(rest, sizes), held.rows, scores)
        evidence[:, folds == fold] = scores[folds == fold].T
        rest.add(part)
    return _bounded(evidence)
