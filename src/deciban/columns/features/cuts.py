"""Where to cut a numeric column into bins. Values are finite and sorted; weights are positive."""

import math
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats, Integers

_MDL_CELLS = 20_000_000


class Sorted(NamedTuple):
    """A sample's values of one feature, with their weights and classes."""

    values: Floats
    weights: Floats
    labels: Integers

    @property
    def is_whole(self) -> bool:
        return bool((self.values == np.floor(self.values)).all())


def _between(values: Floats, after: Integers) -> list[float]:
    """Edges halfway between each value named and the next."""
    lower, upper = values[after], values[after + 1]
    middle = lower / 2 + upper / 2
    return list(np.where(middle < upper, middle, lower).tolist())


def _steps(values: Floats) -> Integers:
    return np.flatnonzero(values[1:] > values[:-1])


def quantile_cuts(values: Floats, weights: Floats, bins: int, tails: bool = False) -> list[float]:
    """Bins of about equal weight. `tails` adds cuts at shares 2⁻⁷ to 2⁻¹¹ from each end."""
    steps = _steps(values)
    if len(steps) < bins:
        return _between(values, steps)
    below = weights.cumsum()[steps] / weights.sum()
    # A value that fills many bins alone should not use up the cuts of all the others.
    capped = np.minimum(np.diff(below, prepend=0, append=1), 1 / bins).cumsum()
    picked = _nearest(capped[:-1] / capped[-1], np.arange(1, bins) / bins)
    if tails:
        far = 2.0 ** -np.arange(7, 11.5, 0.5)
        far = far[far * len(values) >= 8]
        picked = np.append(picked, _nearest(below, np.concatenate([far, 1 - far])))
    return _between(values, steps[np.unique(picked)])


def _nearest(ascending: Floats, wanted: Floats) -> Integers:
    return ((ascending[1:] + ascending[:-1]) / 2).searchsorted(wanted)


def fences(ordered: Floats) -> tuple[Floats, Floats]:
    """Along the first axis: the range without its ends, and as much again on either side.

    Where that is a single value, only the rare ones tell anything, and there is no fence.
    """
    far = min(len(ordered) // 100 + 1, len(ordered) // 10)
    low, high = ordered[far].clip(-1e99, 1e99), ordered[-1 - far].clip(-1e99, 1e99)
    room = np.where(high > low, high - low, 1e99)
    return low - room, high + room


def width_cuts(values: Floats, bins: int) -> list[float]:
    """Bins of equal width."""
    if not len(values) or values[0] == values[-1]:
        return []
    shares = np.arange(1, bins) / bins
    return list(np.unique(values[0] * (1 - shares) + values[-1] * shares).tolist())


def mdl_cuts(values: Floats, weights: Floats, labels: Integers) -> list[float]:
    """Supervised cuts, each kept only if it shortens the description (Fayyad and Irani 1993)."""
    steps = _steps(values)
    if not len(steps):
        return []
    classes = int(labels.max()) + 1
    steps = steps[:: 1 + len(steps) * classes // _MDL_CELLS]
    counts = np.zeros((len(steps) + 2, classes))
    np.add.at(counts, (steps.searchsorted(np.arange(len(values))) + 1, labels), weights)
    before = counts.cumsum(0)
    cuts, ranges = [], [(0, len(steps) + 1)]
    while ranges:
        first, end = ranges.pop()
        if (cut := _worthwhile_cut(before[first : end + 1] - before[first])) is not None:
            cuts.append(first + cut - 1)
            ranges += [(first, first + cut), (first + cut, end)]
    return _between(values, steps[sorted(cuts)])


def _bits(counts: Floats) -> Floats:
    """The entropy of each row of counts, times its total."""
    totals = counts.sum(-1, keepdims=True).clip(1e-300)
    return -(counts * np.log2((counts / totals).clip(1e-300))).sum(-1)


def _worthwhile_cut(before: Floats) -> int | None:
    whole, lefts = before[-1], before[1:-1]
    if not len(lefts):
        return None
    remaining = _bits(lefts) + _bits(whole - lefts)
    best = int(remaining.argmin())
    cost = math.log2(max(whole.sum() - 1, 1)) + math.log2(3 ** int((whole > 0).sum()) - 2)
    for sign, side in ((-1, whole), (1, lefts[best]), (1, whole - lefts[best])):
        cost += sign * (side > 0).sum() * _bits(side) / max(side.sum(), 1e-300)
    gain = _bits(whole) - remaining[best]
    return best + 1 if gain > max(cost, 1e-9) else None
