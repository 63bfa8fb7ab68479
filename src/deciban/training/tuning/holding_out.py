"""Picking the rows to score without their own counts, and what leaves with each."""

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.families.leave_one_out import HeldOutRows
from deciban.training.spec import TrainingSpec
from deciban.training.tuning import settings
from deciban.training.tuning.duplicates import DistinctRows, Repeats
from deciban.training.tuning.sample import Sample, within_budget


def hold_out(
    spec: TrainingSpec,
    sample: Sample,
    distinct: DistinctRows,
    repeats: Repeats,
    sizes: Floats,
    class_rows: Floats,
    *,
    whole: bool = False,
) -> HeldOutRows:
    """Some of a sample's rows, against counts that hold these repeats, sizes and rows."""
    if sample.units is not None:
        return hold_out_units(spec, sample, whole=whole)
    codes, weights, classes = sample.labels
    is_copy = distinct.are_copies(repeats.times, class_rows[codes[distinct.firsts]])[distinct.which]
    removed = np.where(is_copy, repeats.weights[distinct.which], weights)
    rows = np.flatnonzero(~is_copy | (distinct.firsts[distinct.which] == np.arange(sample.size)))
    # A row with many copies was likelier to be drawn, so it says less about the usual row.
    row_weight = float(np.average(removed, weights=weights / removed))
    most = _most_scored(sample) if whole else _most_rows(sample, 1)
    rows = rows[within_budget(codes[rows], np.ones(len(rows)), most, classes)]
    return _held_out(spec, sample, rows, np.arange(len(rows) + 1), removed, sizes, row_weight)


def hold_out_units(spec: TrainingSpec, sample: Sample, *, whole: bool = False) -> HeldOutRows:
    """Whole groups or periods, against the sample's own counts."""
    _, firsts, which = np.unique(np.asarray(sample.units), True, True)
    if whole and sample.plan.time and sample.size <= _most_scored(sample):
        firsts = np.arange(len(firsts))  # In order, so that runs of periods are stretches of time.
    rows, weights = np.argsort(firsts[which], kind="stable"), sample.labels.weights
    starts = np.append(np.flatnonzero(np.diff(firsts[which][rows], prepend=-1)), len(rows))
    most = _most_scored(sample) if whole else _most_rows(sample, settings.MORE_FOR_UNITS)
    units = starts[: max(int(starts.searchsorted(most)), settings.FEWEST_GROUPS) + 1]
    most_alike = settings.MOST_ALIKE if sample.plan.group else settings.MOST_ALIKE_IN_A_PERIOD
    alike = min(float(units[-1] / (len(units) - 1)), most_alike)
    return _held_out(
        spec,
        sample,
        rows[: units[-1]],
        units,
        weights,
        sample.sizes,
        float(weights.mean()) * alike,
        alike,
    )


def _most_scored(sample: Sample) -> int:
    return settings.MOST_SCORES // sample.labels.classes


def _most_rows(sample: Sample, times: int) -> int:
    """Enough to fit the weights, and few enough that their evidence is quick to go through."""
    classes = sample.labels.classes
    enough = int(np.clip(settings.HELD_OUT_SCORES // classes, *settings.HELD_OUT_ROWS)) * times
    terms = len(sample.plan.columns) + settings.USUAL_JOINT_TERMS
    return max(min(enough, settings.MOST_EVIDENCE // (classes * terms)), settings.FEWEST_HELD_OUT)


def _held_out(
    spec: TrainingSpec,
    sample: Sample,
    rows: Integers,
    units: Integers,
    removed: Floats,
    sizes: Floats,
    row_weight: float,
    alike: float = 1.0,
) -> HeldOutRows:
    picked = sample if np.array_equal(rows, np.arange(sample.size)) else sample.take(rows)
    labels, weights, _ = picked.labels
    sample_weight = weights / weights.mean() / alike
    tuning = settings.FAMILIES, spec.options.alpha
    held_out = HeldOutRows(
        picked.rows, labels, removed[rows], units, sample_weight, sizes, row_weight, *tuning
    )
    # Nothing can predict a row that takes its whole class with it.
    sample_weight *= held_out.of_own_class(held_out.sizes_left) > 0
    return held_out
