"""Weights and offsets that give held-out evidence the least log loss, which also calibrates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Floats
from deciban.families.leave_one_out import Float32s, HeldOutRows
from deciban.training.tuning import settings


class Term(NamedTuple):
    """One weight's evidence, classes × rows, and what to expect of that weight."""

    evidence: Float32s
    l2: float
    """How strongly the weight is drawn to its expected value."""
    expected: float
    """That value, as a multiple of a level that all terms share."""
    gain: float = 0.0
    """How much the term alone lowers the loss."""
    l1: float = 0.0
    """The loss that each unit of weight is charged, since luck may have had a part in the gain."""
    fixed: float | None = None


class Fit(NamedTuple):
    weights: Floats
    offsets: Floats
    residuals: Float32s
    """Classes × rows: sample_weight times (probability less truth)."""
    loss: float
    """With the penalties."""


def centred(evidence: Float32s) -> Float32s:
    """In place. Only the differences between classes matter."""
    evidence -= np.add.reduce(evidence) / len(evidence)
    return evidence


def fit(terms: Sequence[Term], held_out: HeldOutRows, start: Fit | None = None) -> Fit:
    """`start` may have fewer terms; the others start at 0."""
    from scipy.optimize import Bounds, minimize

    count, classes = len(terms), held_out.classes
    residuals = np.zeros((classes, held_out.rows.size), np.float32)
    evidence = _core.Evidence(
        [t.evidence for t in terms], held_out.labels, held_out.sample_weight, residuals
    )
    is_free = np.array([term.fixed is None for term in terms])
    fixed, l2, expected, l1 = np.array(
        [(term.fixed or 0.0, term.l2, term.expected, term.l1) for term in terms]
    ).T
    trusted = _trusted_rows(held_out)
    l2 = l2 * is_free * (held_out.rows.size / trusted)
    toward, base = l2 * expected, np.append(np.zeros(count), held_out.log_prior)
    firmness = (toward * expected).sum() + settings.LEVEL_L2

    # In these units the loss curves about equally in every direction, so few steps are needed.
    spreads = [np.einsum("ci,ci->", term.evidence, term.evidence) / classes for term in terms]
    curvature = (
        np.append(spreads, np.exp(held_out.log_prior) * held_out.rows.size)
        * settings.USUAL_CURVATURE
    )
    scale = (curvature + 2 * np.append(l2, [settings.OFFSET_L2] * classes)).clip(1e-3) ** -0.5

    def objective(scaled: Floats) -> tuple[float, Floats]:
        point, gradient = scaled * scale, np.zeros(count + classes)
        loss = evidence.loss(point + base, gradient)
        weights, offsets = point[:count], point[count:]
        level = ((toward * weights).sum() + settings.LEVEL_L2 * settings.LEVEL) / firmness
        excess = weights - level * expected
        loss += (l2 * excess * excess + l1 * weights).sum()
        loss += (
            settings.LEVEL_L2 * (level - settings.LEVEL) ** 2
            + settings.OFFSET_L2 * (offsets * offsets).sum()
        )
        gradient[:count] += 2 * l2 * excess + l1
        gradient[count:] += 2 * settings.OFFSET_L2 * offsets
        return loss, gradient * scale

    first = np.zeros(count + classes)
    if start is None:
        first[:count] = expected * settings.LEVEL
    else:
        first[: len(start.weights)], first[count:] = start.weights, start.offsets
    least = expected * max(1 / trusted - 1 / settings.FLOOR_ROWS, 0)
    lower = np.append(np.where(is_free, least, fixed), [-np.inf] * classes)
    upper = np.append(np.where(is_free, np.inf, fixed), [np.inf] * classes)
    optimum = minimize(
        objective,
        first.clip(lower, upper) / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower / scale, upper / scale),
        options=settings.OPTIMISER,
    )
    point = optimum.x * scale
    return Fit(np.where(is_free, point[:count], fixed), point[count:], residuals, optimum.fun)


def _trusted_rows(held_out: HeldOutRows) -> float:
    """All, unless nearly all are of one class: those cannot tell one term from another."""
    rows = np.bincount(held_out.labels)
    others = held_out.rows.size - rows.max()
    return float(min(held_out.rows.size, settings.ROWS_PER_RARE_PAIR * (others**2 + 1)))


def loss_at(
    terms: Sequence[Term], weights: Floats, offsets: Floats, held_out: HeldOutRows
) -> float:
    """The summed log loss of the held-out rows."""
    residuals, point = (
        np.zeros_like(terms[0].evidence),
        np.append(weights, offsets + held_out.log_prior),
    )
    evidence = _core.Evidence(
        [term.evidence for term in terms], held_out.labels, held_out.sample_weight, residuals
    )
    return evidence.loss(point, np.zeros(len(point)))
