"""Weights and offsets that give held-out evidence the least log loss, which also calibrates."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Floats
from deciban.tuning.held_out import HeldOut, Singles
from deciban.tuning.knobs import K

_OFFSET_PULL = 1.0


class Term(NamedTuple):
    """One weight's evidence, classes × rows, and what to expect of that weight."""

    evidence: Singles
    pull: float
    """How strongly the weight is drawn to its expected value."""
    expected: float
    """That value, as a multiple of a level that all terms share."""
    gain: float = 0.0
    fixed: float | None = None


class Fit(NamedTuple):
    weights: Floats
    offsets: Floats
    residuals: Singles
    """Classes × rows: importance times (probability less truth)."""


def centred(evidence: Singles) -> Singles:
    """In place. Only the differences between classes matter."""
    evidence -= evidence.mean(0)
    return evidence


def fit(terms: Sequence[Term], held: HeldOut, start: Fit | None = None) -> Fit:
    """`start` may have fewer terms; the others start at 0."""
    from scipy.optimize import minimize

    count, classes = len(terms), held.classes
    residuals = np.zeros((classes, held.rows.size), np.float32)
    evidence = _core.Evidence([t.evidence for t in terms], held.labels, held.importance, residuals)
    is_free = np.array([term.fixed is None for term in terms])
    fixed = np.array([term.fixed or 0.0 for term in terms])
    pulls = np.array([term.pull for term in terms]) * is_free
    expected = np.array([term.expected for term in terms])
    toward = pulls * expected
    base = np.concatenate([np.zeros(count), held.log_prior])

    # In these units the loss curves about equally in every direction, so few steps are needed.
    curvatures = [np.einsum("ci,ci->", t.evidence, t.evidence) * K.curve / classes for t in terms]
    class_rows = np.exp(held.log_prior) * held.importance.sum()
    scale = np.concatenate([np.add(curvatures, 2 * pulls), class_rows * K.curve + 2 * _OFFSET_PULL])
    scale = scale.clip(1e-3) ** -0.5

    def objective(scaled: Floats) -> tuple[float, Floats]:
        point, gradient = scaled * scale, np.zeros(count + classes)
        loss = evidence.loss(point + base, 0, held.rows.size, gradient)
        weights, offsets = point[:count], point[count:]
        level = ((toward * weights).sum() + K.level_pull * K.level) / (
            (toward * expected).sum() + K.level_pull
        )
        excess = weights - level * expected
        loss += (pulls * excess * excess).sum() + K.level_pull * (level - K.level) ** 2
        gradient[:count] += 2 * pulls * excess
        gradient[count:] += 2 * _OFFSET_PULL * offsets
        return loss + _OFFSET_PULL * (offsets * offsets).sum(), gradient * scale

    point = np.zeros(count + classes)
    if start is None:
        point[:count] = expected * min(K.level, 3 / max(expected.sum(), 1))
    else:
        point[: len(start.weights)], point[count:] = start.weights, start.offsets
    point[:count] = np.where(is_free, point[:count], fixed)
    lower = np.concatenate([fixed, np.full(classes, -np.inf)])
    upper = np.concatenate([np.where(is_free, np.inf, fixed), np.full(classes, np.inf)])
    found = minimize(
        objective,
        point / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(lower / scale, upper / scale, strict=True)),
        options={"maxiter": K.steps, "ftol": K.ftol, "gtol": K.gtol, "maxcor": 20},
    )
    K.evals += found.nfev
    point = found.x * scale
    return Fit(np.where(is_free, point[:count], fixed), point[count:], residuals)
