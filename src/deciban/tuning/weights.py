"""Weights and offsets that give held-out evidence the least log loss, which also calibrates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Floats
from deciban.tuning.held_out import HeldOut, Singles

# The level that expected weights share is drawn to this, so that a few rows give a usable model.
_LEVEL, _LEVEL_PULL = 0.7, 4.0
_OFFSET_PULL = 1.0
_USUAL_CURVATURE = 0.1
_OPTIMISER = {"maxiter": 100, "ftol": 3e-4, "gtol": 0.02, "maxcor": 20}
_STRATIFIED = 2.0
_FEW_ROWS = 200


class Term(NamedTuple):
    """One weight's evidence, classes × rows, and what to expect of that weight."""

    evidence: Singles
    pull: float
    """How strongly the weight is drawn to its expected value."""
    expected: float
    """That value, as a multiple of a level that all terms share."""
    gain: float = 0.0
    """How much the term alone lowers the loss."""
    toll: float = 0.0
    """The loss that each unit of weight is charged, since luck may have had a part in the gain."""
    fixed: float | None = None


class Fit(NamedTuple):
    weights: Floats
    offsets: Floats
    residuals: Singles
    """Classes × rows: importance times (probability less truth)."""


def centred(evidence: Singles) -> Singles:
    """In place. Only the differences between classes matter."""
    evidence -= np.add.reduce(evidence) / len(evidence)
    return evidence


def fit(terms: Sequence[Term], held: HeldOut, start: Fit | None = None) -> Fit:
    """`start` may have fewer terms; the others start at 0."""
    from scipy.optimize import Bounds, minimize

    count, classes = len(terms), held.classes
    residuals = np.zeros((classes, held.rows.size), np.float32)
    evidence = _core.Evidence([t.evidence for t in terms], held.labels, held.importance, residuals)
    is_free = np.array([term.fixed is None for term in terms])
    fixed, pulls, expected, tolls = np.array(
        [(term.fixed or 0.0, term.pull, term.expected, term.toll) for term in terms]
    ).T
    pulls = pulls * is_free
    toward, base = pulls * expected, np.append(np.zeros(count), held.log_prior)
    firmness = (toward * expected).sum() + _LEVEL_PULL

    # In these units the loss curves about equally in every direction, so few steps are needed.
    spreads = [np.einsum("ci,ci->", term.evidence, term.evidence) / classes for term in terms]
    curvature = np.append(spreads, np.exp(held.log_prior) * held.rows.size) * _USUAL_CURVATURE
    scale = (curvature + 2 * np.append(pulls, [_OFFSET_PULL] * classes)).clip(1e-3) ** -0.5

    def objective(scaled: Floats) -> tuple[float, Floats]:
        point, gradient = scaled * scale, np.zeros(count + classes)
        loss = evidence.loss(point + base, gradient)
        weights, offsets = point[:count], point[count:]
        level = ((toward * weights).sum() + _LEVEL_PULL * _LEVEL) / firmness
        excess = weights - level * expected
        loss += (pulls * excess * excess + tolls * weights).sum()
        loss += _LEVEL_PULL * (level - _LEVEL) ** 2 + _OFFSET_PULL * (offsets * offsets).sum()
        gradient[:count] += 2 * pulls * excess + tolls
        gradient[count:] += 2 * _OFFSET_PULL * offsets
        return loss, gradient * scale

    first = np.zeros(count + classes)
    if start is None:
        first[:count] = expected * min(_LEVEL, 3 / max(expected.sum(), 1))
    else:
        first[: len(start.weights)], first[count:] = start.weights, start.offsets
    # Among a few rows, one that is left out often has a near twin of another class ("I love it",
    # "I hate it"). Its evidence then points the wrong way, though the column is sound.
    least = expected * max(1 / held.rows.size - 1 / _FEW_ROWS, 0)
    lower = np.append(np.where(is_free, least, fixed), [-np.inf] * classes)
    upper = np.append(np.where(is_free, np.inf, fixed), [np.inf] * classes)
    found = minimize(
        objective,
        first.clip(lower, upper) / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower / scale, upper / scale),
        options=_OPTIMISER,
    )
    point = found.x * scale
    return Fit(np.where(is_free, point[:count], fixed), point[count:], residuals)


def offsets_for(shares: Floats, terms: Sequence[Term], fitted: Fit, held: HeldOut) -> Floats:
    """The offsets for data with these shares of the classes, where the held-out rows' differ."""
    ratios = shares / np.exp(held.log_prior)
    if ratios.max() < _STRATIFIED * ratios[held.labels].min():
        return fitted.offsets
    total = np.tile(fitted.offsets[:, None], held.rows.size).astype(np.float32)
    for term, weight in zip(terms, fitted.weights.tolist(), strict=True):
        total += weight * term.evidence
    restored = replace(held, importance=held.importance * ratios[held.labels])
    return fitted.offsets + fit([Term(total, 0.0, 0.0, fixed=1.0)], restored).offsets
