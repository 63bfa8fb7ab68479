"""Priors, and choosing a class by its probability, its costs and a least confidence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.columns.column import Column
from deciban.errors import DecibanError, listed, quoted, unknown
from deciban.model.counts import Counts
from deciban.model.options import Prior, checked_amount

Costs = Mapping[Any, Mapping[Any, float]] | Sequence[Sequence[float]]
Confidence = float | Mapping[Any, float]

_PRIORS = ("empirical", "laplace", "uniform")
_SLACK = 0.011  # Thirds are typed as 0.33.
_TIE = 1e-12


def class_number(counts: Counts, label: Any) -> int:
    key = counts.plan.target.key(label)
    if key not in counts.places:
        raise unknown("class", label, counts.names)
    return counts.places[key]


def stored_prior(prior: Prior, target: Column) -> str | dict[str, float]:
    """A prior with its classes as keys."""
    if not isinstance(prior, Mapping):
        if not isinstance(prior, str) or prior not in _PRIORS:
            raise unknown("prior", prior, _PRIORS)
        return prior
    shares = {
        target.key(label): checked_amount(f"The prior of {quoted(label)}", share, 1)
        for label, share in prior.items()
    }
    if sum(shares.values()) > 1 + _SLACK:
        raise DecibanError(f"The prior adds up to {sum(shares.values()):g}, not to 1.")
    return shares


def check_prior(prior: Prior, counts: Counts) -> None:
    """Classes that a prior leaves out share what it leaves over, so there must be some."""
    if isinstance(prior, Mapping):
        named = {class_number(counts, label) for label in prior}
        others = [name for at, name in enumerate(counts.names) if at not in named]
        if others and sum(prior.values()) > 1 - 1e-9:
            raise DecibanError(f"The prior leaves nothing for {listed(others)}.")
        if not others and sum(prior.values()) < 1 - _SLACK:
            raise DecibanError(f"The prior adds up to {sum(prior.values()):g}, not to 1.")


def log_prior(counts: Counts, given: Prior | None) -> Floats:
    """By the prior given, or else by the model's own."""
    prior, sizes = counts.plan.prior, counts.sizes
    if given is not None:
        prior = stored_prior(given, counts.plan.target)
        check_prior(given, counts)
    if isinstance(prior, str):
        shares = sizes if prior == "empirical" else sizes * (prior == "laplace") + 1
        return np.log(shares / np.add.reduce(shares))  # type: ignore[no-any-return]
    shares = np.array([prior.get(key, np.nan) for key in counts.places])
    others, spare = np.isnan(shares), 1 - sum(prior.values())
    # A class learned after the prior was set, with nothing left for it, takes its share of rows.
    shares[others] = sizes[others] * (
        spare / sizes[others].sum() if spare > 1e-9 and others.any() else 1 / sizes.sum()
    )
    shares = shares if shares.any() else sizes
    with np.errstate(divide="ignore"):
        return np.log(shares / shares.sum())  # type: ignore[no-any-return]


class Decider:
    def __init__(self, counts: Counts, costs: Costs | None, least: Confidence | None) -> None:
        self._costs = None if costs is None else _cost_matrix(counts, costs)
        self._least = None if least is None else _least_confidences(counts, least)

    def decide(self, probabilities: Floats) -> Integers:
        """Each row's class, or -1 for none. Ties, also but for rounding, go to the first."""
        merit = probabilities
        if self._costs is not None:
            merit = -np.einsum("rt,tp->rp", probabilities, self._costs)
        chosen: Integers = (merit >= merit.max(1, keepdims=True) - _TIE).argmax(1)
        if self._least is not None:
            chosen[probabilities[np.arange(len(chosen)), chosen] < self._least[chosen]] = -1
        return chosen


def _cost_matrix(counts: Counts, costs: Costs) -> Floats:
    """True × predicted, scaled to at most 1. What a dict leaves out costs 1, or 0 if right."""
    classes = len(counts.names)
    try:
        if isinstance(costs, Mapping):
            matrix: Floats = 1 - np.eye(classes)
            for true, row in costs.items():
                for predicted, cost in row.items():
                    matrix[class_number(counts, true), class_number(counts, predicted)] = cost
        else:
            matrix = np.array(costs, np.float64)
    except DecibanError:
        raise
    except (AttributeError, TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (classes, classes) or not np.isfinite(matrix).all():
        raise DecibanError(
            "costs must hold finite numbers as {true: {predicted: cost}}, "
            f"or as a {classes} × {classes} matrix in the order of the classes."
        )
    return matrix / (abs(matrix).max() or 1)


def _least_confidences(counts: Counts, least: Confidence) -> Floats:
    if not isinstance(least, Mapping):
        return np.full(len(counts.names), checked_amount("min_confidence", least, 1))
    found = np.zeros(len(counts.names))
    for label, share in least.items():
        found[class_number(counts, label)] = checked_amount("min_confidence", share, 1)
    return found
