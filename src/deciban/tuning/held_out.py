"""Rows to score without their own counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from deciban import _core
from deciban.buffers import Flags, Floats, Integers
from deciban.columns.column import MISSING
from deciban.columns.rows import BatchRows
from deciban.columns.words import run_of_each
from deciban.tuning.copies import Repeats, Twins
from deciban.tuning.sample import Sample, within_budget

Singles = NDArray[np.float32]

_USUAL_SCORES = 150_000
_MOST_EVIDENCE = 40_000_000
_FEWEST_GROUPS = 20
_MOST_ALIKE = 10.0


@dataclass(frozen=True)
class HeldOut:
    """The rows from `units[u]` to `units[u + 1]` leave the counts together."""

    rows: BatchRows
    labels: Integers
    own: Floats
    """The weight that each row takes out of the counts: its own, and that of its copies."""
    units: Integers
    importance: Floats
    """Each row's part in the loss; 1 on average."""
    sizes: Floats
    """Each class's weight in the counts."""
    row_weight: float
    """What one independent row adds to the counts. Smoothing is measured in these."""

    @property
    def classes(self) -> int:
        return len(self.sizes)

    @cached_property
    def shares(self) -> Floats:
        return self.sizes / self.sizes.sum()  # type: ignore[no-any-return]

    @cached_property
    def sizes_left(self) -> Singles:
        return self.without_own(self.sizes[:, None], np.zeros(self.rows.size, np.int32))

    @cached_property
    def own_share(self) -> Singles:
        """The share of each row's class in what is left of the counts."""
        return self.of_own_class(self.sizes_left) / self.sizes_left.sum(0).clip(1e-30)  # type: ignore[no-any-return]

    @cached_property
    def log_prior(self) -> Floats:
        """That of these rows, in which rare classes may be commoner than in the data."""
        totals = np.bincount(self.labels, self.importance, self.classes) + 0.1
        return np.log(totals / totals.sum())  # type: ignore[no-any-return]

    @cached_property
    def unit_of_row(self) -> Integers:
        return run_of_each(self.units)

    def without_own(self, counts: Floats, codes: Integers, spread: Floats | None = None) -> Singles:
        """Classes × rows: the counts of each row's cell, less those of its unit."""
        left = np.empty((len(counts), len(codes)), np.float32)
        _core.held_out_cells(
            np.ascontiguousarray(counts), codes, self.labels, self.own, self.units, spread, left
        )
        return left

    def own_sums(self, amounts: Floats) -> Floats:
        """Classes × rows: the weighted sum of some amounts over each row's unit."""
        units = len(self.units) - 1
        cells = self.labels.astype(np.int64) * units + self.unit_of_row
        sums = np.bincount(cells, self.own * amounts, self.classes * units).reshape(-1, units)
        return sums if units == self.rows.size else sums[:, self.unit_of_row]  # type: ignore[return-value]

    def of_own_class(self, table: Singles) -> Singles:
        """From classes × rows, each row's entry for its label."""
        return table.take(self._own_places)

    def gain(self, own_class: NDArray[np.floating], every_class: NDArray[np.floating]) -> Floats:
        """How much better than the prior some shares predict the labels, over the last axis."""
        logs = np.log(np.maximum(own_class / every_class, 1e-12))
        return np.einsum("...i,i->...", logs, self.importance) + self.prior_loss  # type: ignore[no-any-return]

    def gain_of(self, evidence: Singles) -> float:
        """The same for one term's evidence, at weight 1."""
        scores = evidence + np.log(self.sizes_left.clip(1e-30))
        odds = np.exp((scores - scores.max(0)).clip(-60))
        return float(self.gain(self.of_own_class(odds), odds.sum(0)))

    @cached_property
    def prior_loss(self) -> float:
        return float(-(np.log(self.own_share.clip(1e-12)) * self.importance).sum())

    @cached_property
    def _own_places(self) -> Integers:
        return self.labels.astype(np.int64) * self.rows.size + np.arange(self.rows.size)


def hold_out(
    sample: Sample, twins: Twins, repeats: Repeats, sizes: Floats, class_rows: Floats
) -> HeldOut:
    """Some of a sample's rows, against counts that hold these repeats, sizes and rows."""
    codes, weights, classes = sample.labels
    # Enough to fit the weights, and few enough that their evidence is quick to go through.
    enough = min(max(_USUAL_SCORES // classes, 3000), 20_000)
    most = max(min(enough, _MOST_EVIDENCE // (classes * (len(sample.plan.columns) + 20))), 100)
    if sample.plan.group is None:
        is_copy = twins.are_copies(repeats.times, class_rows[codes[twins.firsts]])[twins.which]
        own = np.where(is_copy, repeats.weights[twins.which], weights)
        rows = np.flatnonzero(~is_copy | (twins.firsts[twins.which] == np.arange(sample.size)))
        # A row with many copies was likelier to be drawn, so it says less about the usual row.
        row_weight = float(np.average(own, weights=weights / own))
        rows = rows[within_budget(codes[rows], np.ones(len(rows)), most, classes)]
        units = np.arange(len(rows) + 1)
    else:
        own, (rows, units, per_group) = weights, _whole_groups(sample, most)
        # A group's rows may be all but copies. Those of a very large one cannot all be.
        per_group = min(per_group, _MOST_ALIKE)
        row_weight = float(weights.mean()) * per_group
    labels, importance = codes[rows], weights[rows] / weights[rows].mean()
    if sample.plan.group is not None:
        importance /= per_group
    picked = sample if np.array_equal(rows, np.arange(sample.size)) else sample.take(rows)
    held = HeldOut(picked.rows, labels, own[rows], units, importance, sizes, row_weight)
    importance *= _has_classmates(held)
    return held


def _has_classmates(held: HeldOut) -> Flags:
    """Nothing can predict a row that takes its whole class with it."""
    return held.of_own_class(held.sizes_left) > 0


def _whole_groups(sample: Sample, most: int) -> tuple[Integers, Integers, float]:
    """Rows in the order of their groups, where each group starts, and a group's mean size."""
    codes, keys = sample.rows.category(str(sample.plan.group))
    numbers = {key: at for at, key in enumerate(keys)}
    groups = np.array([-1 if key == MISSING else numbers[key] for key in keys])[codes]
    groups = np.where(groups < 0, len(keys) + np.arange(sample.size), groups)
    _, firsts, which = np.unique(groups, True, True)
    rows = np.argsort(firsts[which], kind="stable")
    starts = np.append(np.flatnonzero(np.diff(firsts[which][rows], prepend=-1)), len(rows))
    units = starts[: max(int(starts.searchsorted(most)), _FEWEST_GROUPS) + 1]
    return rows[: units[-1]], units, float(units[-1] / (len(units) - 1))
