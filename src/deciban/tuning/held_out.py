"""Picking the rows to score without their removed counts, and what leaves with each."""

import numpy as np

from deciban.buffers import Flags, Floats, Integers
from deciban.cells.values import MISSING
from deciban.families.leave_one_out import HeldOut
from deciban.planning.training_spec import TrainingSpec
from deciban.tuning import settings
from deciban.tuning.duplicates import DistinctRows, Repeats
from deciban.tuning.sample import Sample, within_budget


def hold_out(
    spec: TrainingSpec,
    sample: Sample,
    distinct: DistinctRows,
    repeats: Repeats,
    sizes: Floats,
    class_rows: Floats,
) -> HeldOut:
    """Some of a sample's rows, against counts that hold these repeats, sizes and rows."""
    codes, weights, classes = sample.labels
    # Enough to fit the weights, and few enough that their evidence is quick to go through.
    enough = int(np.clip(settings.HELD_OUT_SCORES // classes, *settings.HELD_OUT_ROWS))
    terms = len(sample.plan.columns) + settings.MOST_JOINT_TERMS // 3
    most = max(min(enough, settings.MOST_EVIDENCE // (classes * terms)), settings.FEWEST_HELD_OUT)
    if sample.plan.group is None:
        is_copy = distinct.are_copies(repeats.times, class_rows[codes[distinct.firsts]])[
            distinct.which
        ]
        removed = np.where(is_copy, repeats.weights[distinct.which], weights)
        rows = np.flatnonzero(
            ~is_copy | (distinct.firsts[distinct.which] == np.arange(sample.size))
        )
        # A row with many copies was likelier to be drawn, so it says less about the usual row.
        row_weight = float(np.average(removed, weights=weights / removed))
        rows = rows[within_budget(codes[rows], np.ones(len(rows)), most, classes)]
        units = np.arange(len(rows) + 1)
    else:
        removed, (rows, units, per_group) = weights, _whole_groups(sample, most)
        # A group's rows may be all but copies. Those of a very large one cannot all be.
        per_group = min(per_group, settings.MOST_ALIKE)
        row_weight = float(weights.mean()) * per_group
    labels, sample_weight = codes[rows], weights[rows] / weights[rows].mean()
    if sample.plan.group is not None:
        sample_weight /= per_group
    picked = sample if np.array_equal(rows, np.arange(sample.size)) else sample.take(rows)
    held = HeldOut(
        picked.rows,
        labels,
        removed[rows],
        units,
        sample_weight,
        sizes,
        row_weight,
        settings.FAMILIES,
        spec.options.alpha,
    )
    sample_weight *= _has_classmates(held)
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
    units = starts[: max(int(starts.searchsorted(most)), settings.FEWEST_GROUPS) + 1]
    return rows[: units[-1]], units, float(units[-1] / (len(units) - 1))
