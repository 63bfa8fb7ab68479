"""What tuning does with dates: their calendar parts, and leaving out whole periods of time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.columns.features.calendar import CYCLES, CalendarPart
from deciban.columns.features.kinds import DAY, Axis, Feature, Number
from deciban.errors import DecibanError, note, quoted
from deciban.families import registry
from deciban.families.base import Request
from deciban.families.leave_one_out import HeldOutRows
from deciban.training.spec import TrainingSpec
from deciban.training.tuning import settings
from deciban.training.tuning.candidates import candidate
from deciban.training.tuning.holding_out import hold_out_units
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.weights import Fit, Term, loss_at


def calendar_parts(spec: TrainingSpec, request: Request, sample: Sample) -> Iterator[CalendarPart]:
    """Those that vary, and may hold from one cycle to the next, of the dates left to tuning."""
    for name in sorted(
        sample.spans.keys() - spec.families.keys() - spec.weights.keys() - spec.monotone.keys()
    ):
        first, last = sample.spans[name]
        since = np.nan_to_num(sample.rows.number(name) - first, False, -1, -1, -1)
        for part, cycle in CYCLES.items():
            feature = CalendarPart(name, part=part, zone=spec.zones.get(name))
            values, length = feature.read(sample.rows), cycle.days * DAY
            if last - first > length and np.fmin.reduce(values) < np.fmax.reduce(values):
                by_cycle = replace(sample, units=(cycles := (since // length).astype(np.int64)))
                is_often = len(np.unique(cycles)) > settings.MANY_CYCLES
                if is_often or _recurs(spec, request, by_cycle, feature):
                    yield feature


def _recurs(spec: TrainingSpec, request: Request, sample: Sample, part: CalendarPart) -> bool:
    """Whether it predicts a whole cycle, which is the sample's unit, from the others."""
    family, held_out = registry.calendar([part], request), hold_out_units(spec, sample)
    return earns(candidate(spec, family, sample.statistics(family), held_out).terms[0], held_out)


def earns(term: Term, held_out: HeldOutRows) -> bool:
    return term.gain > math.log(held_out.rows.size) * settings.CALENDAR_BAR


def names_a_date(axes: Sequence[Axis]) -> bool:
    """The day of the month with another part all but names a date, and would memorise it."""
    parts = [source for axis in axes for source in axis.sources if isinstance(source, CalendarPart)]
    return any(
        one.part == "day" and one.column == other.column
        for one in parts
        for other in parts
        if one is not other
    )


def in_periods(spec: TrainingSpec, sample: Sample) -> Sample:
    """The sample with consecutive periods of equal size as its units.

    Rows of one moment share a period, and so do all the rows that have no time. Given enough days,
    so do those of one day, since much that is measured daily would otherwise name its day.
    """
    assert sample.plan.time
    times = sample.rows.number(name := sample.plan.time.name)
    if sample.plan.time.type == "date":
        days = CalendarPart(name, zone=spec.zones.get(name)).days(sample.rows)
        times = days if len(np.unique(days)) > settings.FEWEST_PERIODS else times
    ordered = np.sort(times[np.isfinite(times)])
    if not len(ordered):
        raise DecibanError(f"No labelled row has a time in column {quoted(name)}.")
    count = min(
        settings.PERIODS, max(len(ordered) // settings.FEWEST_IN_A_PERIOD, settings.FEWEST_PERIODS)
    )
    edges = ordered[len(ordered) * np.arange(1, count) // count]
    periods = np.where(np.isfinite(times), edges.searchsorted(times, "right"), count)
    if not np.ptp(periods):
        note(f"All rows have the same time in column {quoted(name)}, so it cannot guide tuning.")
        return sample
    return (
        replace(sample, units=periods) if sample.units is None else _apart(sample, periods, count)
    )


def _apart(sample: Sample, periods: Integers, count: int) -> Sample:
    """Each group keeps only its rows of one period, so that it leaves whole when that does.

    Where that leaves too few rows, every so many periods are taken as one.
    """
    _, firsts, which = np.unique(np.asarray(sample.units), True, True)
    enough = min(sample.size // 2, settings.HELD_OUT_ROWS[0])
    is_home = periods == periods[firsts][which]
    while is_home.sum() < enough and count > settings.FEWEST_PERIODS:
        periods = periods % (count := count // 2)
        is_home = periods == periods[firsts][which]
    codes, weights, classes = sample.labels
    is_home[np.unique(codes, True)[1][np.bincount(codes, is_home, classes) == 0]] = True
    # The rows that stay stand for their whole group.
    weights = weights * (np.bincount(which) / np.bincount(which, is_home))[which]
    whole = replace(sample, labels=sample.labels._replace(weights=weights), units=periods)
    return whole.take(np.flatnonzero(is_home))


def leaning(
    features: Sequence[Feature], terms: Sequence[Term], fitted: Fit, held_out: HeldOutRows
) -> list[str]:
    """A warning for each column whose raw dates the model would clearly miss in later rows.

    Each term comes with its feature.
    """
    dates = list(map(_raw_dates, features))
    usual = loss_at(terms, fitted.weights, fitted.offsets, held_out) if any(dates) else 0.0
    warnings = []
    for name in sorted(set().union(*dates)):
        is_raw = [name in columns for columns in dates]
        missed = (
            loss_at(terms, np.where(is_raw, 0, fitted.weights), fitted.offsets, held_out) - usual
        )
        warnings += _warning(name, missed, usual, held_out)
    return warnings


def leaning_corrections(
    gains: Sequence[tuple[Feature, float]], scores: Floats, held_out: HeldOutRows
) -> list[str]:
    """The same from each correction's gain over some scores, rows × classes."""
    by_column: dict[str, float] = defaultdict(float)
    for feature, gain in gains:
        for name in _raw_dates(feature):
            by_column[name] += gain * held_out.sample_weight.sum()
    usual = held_out.losses(scores).sum() if by_column else 0.0
    return [
        one
        for name in sorted(by_column)
        for one in _warning(name, by_column[name], usual, held_out)
    ]


def _raw_dates(feature: Feature) -> set[str]:
    return {one.column for one in feature.sources if isinstance(one, Number) and one.is_date}


def _warning(name: str, missed: float, usual: float, held_out: HeldOutRows) -> list[str]:
    if missed <= max(math.log(held_out.rows.size), settings.LEANING * usual):
        return []
    return [
        f"The model leans on the dates in column {quoted(name)} themselves, which say "
        "nothing of later rows, so random folds flatter it. To predict the future, name "
        "the column with --time or time=."
    ]
