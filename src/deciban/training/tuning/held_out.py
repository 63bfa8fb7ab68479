"""Picking the rows to score without their own counts, and scoring them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.columns.rows import BatchRows
from deciban.families.base import Request, by_folds
from deciban.families.leave_one_out import Float32s, HeldOutRows, bounded
from deciban.model.counts import Counts
from deciban.threads import in_order
from deciban.training.tuning import settings
from deciban.training.tuning.duplicates import DistinctRows
from deciban.training.tuning.sample import Sample, within_budget


@dataclass(frozen=True)
class HeldOut:
    """The rows of tuning's sample, each scored from counts that lack it.

    The scores are held out from the counts alone: a row's come from the counted terms without its
    whole fold, which is a fifth of these rows, with their copies and the rest of their units. With
    a group or a time those counts are the sample's, and otherwise those of all the data.

    They are not held out from the plan, whose terms, bins, smoothing, weights and offsets were
    chosen on these same rows. They leave out corrections and slopes, which are fitted to these
    scores afterwards, and a monotone term has the weight from before it made room for its own.
    So they are those of a weaker model than the finished one, wherever that has any corrections.

    Their prior is the classes' shares of `weights`. That is not the user's, nor even the data's
    where the sample is not all of it, since it then has more than its share of the rare classes.
    """

    rows: BatchRows
    """As many as `settings.MOST_SCORES` allows. A row that has copies is here once."""
    labels: Integers
    """Numbered as the classes of the counts are."""
    weights: Floats
    """Each row's part in a loss: its relative weight, less where the rows of a unit are alike, and
    0 where its class would leave the counts with it."""
    units: Integers
    """The number of each row's group or period, or else its own."""
    folds: Integers
    """The number of each row's fold."""
    _score: Callable[[], Floats]

    @classmethod
    def of(cls, counts: Counts, sample: Sample, picked: HeldOutRows) -> Self:
        score = partial(scores_by_folds, counts, sample, picked)
        units, folds = picked.unit_of_row, picked.fold_of_row(settings.SCORING_FOLDS)
        return cls(picked.rows, picked.labels, picked.sample_weight, units, folds, score)

    @cached_property
    def scores(self) -> Floats:
        """Rows × classes, in natural logarithms: their softmax is the probabilities.

        Unless corrections needed them, they are worked out on first use, which must come before
        the model learns or forgets a row.
        """
        return self._score()


def scores_by_folds(counts: Counts, sample: Sample, held_out: HeldOutRows) -> Floats:
    """Rows × classes, from the counts without each row's fold."""
    held_out = replace(held_out, tuning=held_out.tuning._replace(folds=settings.SCORING_FOLDS))
    families = counts.plan.families

    def evidence(at: int) -> Float32s:
        family = families[at]
        statistics = counts.statistics[at] if sample.units is None else sample.statistics(family)
        return bounded(by_folds([family], statistics, held_out)[0].T.copy())

    speaking = [at for at, family in enumerate(families) if any(family.weights)]
    offsets = np.array([counts.plan.offsets[key] for key in sample.keys])
    scores = np.tile(held_out.log_prior + offsets, (held_out.rows.size, 1))
    for of_family in in_order(evidence, speaking, settings.threads_for(scores.size)):
        scores += of_family.T
    scores.flags.writeable = False
    return scores


def hold_out(
    request: Request, sample: Sample, distinct: DistinctRows | None, sizes: Floats, whole: bool
) -> HeldOutRows:
    """Some distinct rows, or else whole units, against counts whose classes have these sizes."""
    codes, weights, classes = sample.labels
    most = settings.MOST_SCORES // classes if whole else _most_rows(sample)
    if distinct is None:
        rows, units = _whole_units(sample, most, whole)
        most_alike = settings.MOST_ALIKE if sample.plan.group else settings.MOST_ALIKE_IN_A_PERIOD
        alike = min(float(units[-1] / (len(units) - 1)), most_alike)
        removed, row_weight = weights, float(weights.mean()) * alike
    else:
        rows, removed = distinct.without_copies()
        # A row with many copies was likelier to be drawn, so it says less about the usual row.
        row_weight = float(np.average(removed, weights=weights / removed))
        rows = rows[within_budget(codes[rows], np.ones(len(rows)), most, classes)]
        units, alike = np.arange(len(rows) + 1), 1.0
    picked = sample if np.array_equal(rows, np.arange(sample.size)) else sample.take(rows)
    sample_weight = weights[rows] / weights[rows].mean() / alike
    tuning = settings.FAMILIES, request.alpha
    held_out = HeldOutRows(
        picked.rows, codes[rows], removed[rows], units, sample_weight, sizes, row_weight, *tuning
    )
    # Nothing can predict a row that takes its whole class with it.
    sample_weight *= held_out.of_own_class(held_out.sizes_left) > 0
    return held_out


def _whole_units(sample: Sample, most: int, whole: bool) -> tuple[Integers, Integers]:
    """About so many rows, unit by unit, and where among them each starts and the last ends."""
    _, firsts, which = np.unique(np.asarray(sample.units), True, True)
    if whole and sample.plan.time and sample.size <= most:
        firsts = np.arange(len(firsts))  # In order, so that runs of periods are stretches of time.
    rows = np.argsort(firsts[which], kind="stable")
    starts = np.append(np.flatnonzero(np.diff(firsts[which][rows], prepend=-1)), len(rows))
    units = starts[: max(int(starts.searchsorted(most)), settings.FEWEST_GROUPS) + 1]
    return rows[: units[-1]], units


def _most_rows(sample: Sample) -> int:
    """Enough to fit the weights, and few enough that their evidence is quick to go through."""
    classes, times = sample.labels.classes, 1 if sample.units is None else settings.MORE_FOR_UNITS
    enough = int(np.clip(settings.HELD_OUT_SCORES // classes, *settings.HELD_OUT_ROWS)) * times
    terms = len(sample.plan.columns) + settings.USUAL_JOINT_TERMS
    return max(min(enough, settings.MOST_EVIDENCE // (classes * terms)), settings.FEWEST_HELD_OUT)
