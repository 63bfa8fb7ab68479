"""The tuned default: choose on a sample, count every row, weigh against those counts, correct."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from deciban.columns.column import RICH_TYPES
from deciban.columns.features.axes import Cross
from deciban.columns.features.kinds import OfColumn
from deciban.engines.base import Engine
from deciban.errors import DecibanError, quoted
from deciban.families import registry
from deciban.families.base import AnyFamily, Request
from deciban.families.leave_one_out import HeldOutRows
from deciban.model.counts import Counting, Counts
from deciban.model.plan import Plan
from deciban.model.row_reader import RowReader
from deciban.training.roles import TIME
from deciban.training.tuning import settings
from deciban.training.tuning.dates import in_periods, leaning_corrections
from deciban.training.tuning.duplicates import CountingRepeats, Repeats
from deciban.training.tuning.held_out import HeldOut, hold_out, scores_by_folds
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.selection import choose
from deciban.training.tuning.slopes import correct_by_slopes, open_to_slopes
from deciban.training.tuning.tables import correct_by_tables
from deciban.training.tuning.weights import Mix, candidate

_NO_EVIDENCE = (
    "No column helped to predict rows that were left out, so every row gets the same answer, "
    "also after learn. Train on more rows, or use --plain or plain=True."
)


def tune(engine: Engine, request: Request, sample: Sample) -> tuple[Counts, HeldOut | None]:
    """The counts of every row under a tuned plan and, given two classes, its held-out scores."""
    _refuse_extremes(sample, request.alpha)
    sample = in_periods(request, sample) if sample.plan.time else sample
    distinct = sample.distinct_rows()
    request = replace(request, sample=lambda: sample, tuning=settings.FAMILIES)
    views = registry.planned(request, *RICH_TYPES)
    # The rest of a unit would stay in the full counts, so units are tuned on the sample alone.
    is_final = sample.units is not None or (sample.is_whole and not views)
    plan, sources = sample.plan, list[OfColumn]()
    if is_final or any(column.type not in RICH_TYPES for column in plan.columns.values()):
        plan, sources = choose(request, sample, distinct, views if is_final else [])
    if not is_final:
        plan = replace(plan, families=plan.families + views)

    reader = RowReader(_settled_time(plan, sample.untimed), engine.names(), counting=True)
    if is_final or sample.is_whole:
        counts, repeats = engine.run(Counting(reader)).tidy(), distinct.in_sample
    else:
        counts, seen = engine.run(CountingRepeats(reader, distinct.hashes))
        counts, repeats = counts.tidy(), Repeats(*np.maximum(seen, distinct.in_sample))

    sample = sample.numbered(list(counts.places))
    pick = partial(hold_out, request, sample, distinct, repeats, counts.sizes, sample.class_rows)
    if not is_final:
        counts = counts.under(_weighed(request, counts, pick()))
    counts = _without_idle_families(counts)
    if len(sample.keys) < 2:
        return counts, None

    held_out = HeldOut.of(counts, sample, picked := pick(whole=True))
    if sample.size >= settings.FEWEST_CORRECTED:
        counts = _corrected(request, counts, sample, sources, picked, held_out)
    if not any(any(family.weights) for family in counts.plan.families):
        counts = counts.under(replace(counts.plan, warnings=[*counts.plan.warnings, _NO_EVIDENCE]))
    return counts, held_out


def _settled_time(plan: Plan, untimed: int) -> Plan:
    """The time stays among the columns only if a part of it is evidence."""
    if plan.time and untimed:
        warning = (
            f"Column {quoted(plan.time.name)} has no time for {untimed:,} of the rows. "
            "They are counted, and tuning takes them for one period."
        )
        plan = replace(plan, warnings=[*plan.warnings, warning])
    if not plan.time or any(plan.time.name in family.columns for family in plan.families):
        return plan
    columns = {name: column for name, column in plan.columns.items() if name != plan.time.name}
    return replace(plan, columns=columns, left_out=plan.left_out | {plan.time.name: TIME})


def _refuse_extremes(sample: Sample, alpha: float | None) -> None:
    """Held-out evidence is worked out in single precision."""
    weights, largest = sample.labels.weights, settings.LARGEST_SCALE
    scales = ("row weights", weights.mean()), ("row weights", weights.max()), ("alpha", alpha)
    for name, value in scales:
        if value and not 1 / largest <= value <= largest:
            raise DecibanError(
                f"Tuning needs {name} between {1 / largest:g} and {largest:g}, not {value:g}. "
                "Rescale, or train a plain model."
            )


def _weighed(request: Request, counts: Counts, held_out: HeldOutRows) -> Plan:
    both = zip(counts.plan.families, counts.statistics, strict=True)
    mix = Mix([candidate(request, *counted, held_out) for counted in both], held_out)
    return replace(counts.plan, families=mix.families(request), offsets=mix.offsets(counts.places))


def _without_idle_families(counts: Counts) -> Counts:
    """One without any weight would only fill the file, unless it is a column's first or a pair."""
    seen, families, statistics = set[str](), [], []
    for family, of_family in zip(counts.plan.families, counts.statistics, strict=True):
        is_pair = isinstance(family.features[0], Cross)
        if any(family.weights) or is_pair or not seen.issuperset(family.columns):
            families.append(family)
            statistics.append(of_family)
            seen.update(family.columns)
    return counts.under(replace(counts.plan, families=families), statistics)


def _corrected(
    request: Request,
    counts: Counts,
    sample: Sample,
    sources: Sequence[OfColumn],
    picked: HeldOutRows,
    held_out: HeldOut,
) -> Counts:
    """With the slopes, and then the tables over `sources`, that mend what the scores miss."""
    plan = counts.plan
    sources = [source for source in sources if source.column in plan.columns]
    free = [feature for feature in plan.features if feature.columns[0] in request.open_columns]
    wide = open_to_slopes(free, sample.rows, len(sample.keys)) if request.alpha is None else []
    if not (sources or wide):
        return counts
    if monotone := {source.column for source in sources} & request.monotone.keys():
        scores = scores_by_folds(counts.under(_leaving_room(plan, monotone)), sample, picked)
    else:
        scores = held_out.scores
    added: list[AnyFamily] = []
    for features in wide:
        slopes, scores = correct_by_slopes(features, picked, scores, sample.keys)
        added += slopes
    if sources and (tables := correct_by_tables(request, sample, sources, picked, scores)):
        added.append(registry.corrections(tables, sample.keys))
        gains = [(table.feature, table.gain) for table in tables]
        warnings = [*dict.fromkeys(plan.warnings + leaning_corrections(gains, scores, picked))]
        plan = _leaving_room(replace(plan, warnings=warnings), monotone & {*added[-1].columns})
    statistics = counts.statistics + [family.statistics() for family in added]
    return counts.under(replace(plan, families=plan.families + added), statistics)


def _leaving_room(plan: Plan, columns: Collection[str]) -> Plan:
    """A monotone column's tables can only add to its effect, never take from it where it is weak.

    So its own term leaves them part of that effect to put where it belongs.
    """
    families = [
        family.weighted([family.weights[0] * settings.MONOTONE_SHARE])
        if family.settings.rises is not None and family.columns[0] in columns
        else family
        for family in plan.families
    ]
    return replace(plan, families=families)
