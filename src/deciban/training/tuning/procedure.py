"""The tuned default: choose on a sample, count every row, weigh against those counts, correct."""

from dataclasses import replace
from functools import partial

import numpy as np

from deciban.columns.column import RICH_TYPES
from deciban.columns.features.kinds import Cross
from deciban.engines.base import Engine
from deciban.errors import DecibanError, quoted
from deciban.families.leave_one_out import HeldOutRows
from deciban.model.counts import Counting, Counts
from deciban.model.plan import Plan
from deciban.model.row_reader import RowReader
from deciban.training.constraints import check_monotone
from deciban.training.spec import TIME, TrainingSpec
from deciban.training.terms import planned, request_for
from deciban.training.tuning import settings
from deciban.training.tuning.candidates import candidate, terms_of, with_weights
from deciban.training.tuning.corrections import add_corrections
from deciban.training.tuning.dates import in_periods
from deciban.training.tuning.duplicates import CountingRepeats, DistinctRows, Repeats
from deciban.training.tuning.holding_out import hold_out
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.sampling import draw
from deciban.training.tuning.selection import Choice, choose
from deciban.training.tuning.weights import fit

_NO_EVIDENCE = (
    "No column helped to predict rows that were left out, so every row gets the same answer, "
    "also after learn. Train on more rows, or use --plain or plain=True."
)


def tuned_counts(engine: Engine, spec: TrainingSpec) -> Counts:
    sample = draw(engine, spec)
    _refuse_extremes(sample, spec.options.alpha)
    check_monotone(spec.monotone, sample.keys, spec.plan)
    sample = in_periods(spec, sample) if spec.plan.time else sample
    distinct = DistinctRows(sample)
    request = request_for(engine, spec, lambda: sample, settings.FAMILIES)
    views = planned(spec, request, *RICH_TYPES)
    # The rest of a unit would stay in the full counts, so units are tuned on the sample alone.
    has_columns = any(column.type not in RICH_TYPES for column in spec.plan.columns.values())
    is_final = sample.units is not None or (sample.is_whole and not views)
    if is_final:
        choice = choose(spec, request, sample, distinct, views)
    elif has_columns:
        choice = choose(spec, request, sample, distinct, [])
        choice = choice._replace(families=choice.families + views)
    else:
        choice = Choice(views, np.zeros(0), [])

    plan = replace(
        spec.plan, families=choice.families, warnings=spec.plan.warnings + choice.warnings
    )
    plan = _settled_time(plan, sample.untimed)
    reader = RowReader(plan, engine.names(), counting=True)
    if is_final or sample.is_whole:
        counts, repeats = engine.run(Counting(reader)).tidy(), distinct.in_sample
    else:
        counts, seen = engine.run(CountingRepeats(reader, distinct.hashes))
        counts, repeats = counts.tidy(), Repeats(*np.maximum(seen, distinct.in_sample))
    sources = [source for source in choice.open_sources if source.column in plan.columns]
    keys, sample = sample.keys, sample.numbered(list(counts.places))
    holding = spec, sample, distinct, repeats, counts.sizes, sample.class_rows
    if not is_final:
        keys, choice = sample.keys, _weigh(spec, counts, hold_out(*holding))
    offsets = dict(zip(keys, choice.offsets.tolist(), strict=True))
    counts.adopt(replace(plan, families=choice.families, offsets=offsets))
    _drop_idle_families(counts)
    if len(offsets) > 1 and sample.size >= settings.FEWEST_CORRECTED:
        add_corrections(spec, counts, sample, sources, partial(hold_out, *holding))
    if len(offsets) > 1 and not any(any(family.weights) for family in counts.plan.families):
        counts.adopt(replace(counts.plan, warnings=[*counts.plan.warnings, _NO_EVIDENCE]))
    return counts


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
    for name, value in (
        ("row weights", weights.mean()),
        ("row weights", weights.max()),
        ("alpha", alpha),
    ):
        if value and not 1 / largest <= value <= largest:
            raise DecibanError(
                f"Tuning needs {name} between {1 / largest:g} and {largest:g}, not {value:g}. "
                "Rescale, or train a plain model."
            )


def _weigh(spec: TrainingSpec, counts: Counts, held_out: HeldOutRows) -> Choice:
    both = zip(counts.plan.families, counts.statistics, strict=True)
    candidates = [candidate(spec, family, statistics, held_out) for family, statistics in both]
    fitted = fit(terms_of(candidates, held_out), held_out)
    families = with_weights(spec, candidates, fitted.weights.tolist())
    return Choice(families, fitted.offsets, [])


def _drop_idle_families(counts: Counts) -> None:
    """One without any weight would only fill the file, unless it is a column's first or a pair."""
    seen, kept = set[str](), []
    for at, family in enumerate(counts.plan.families):
        if (
            any(family.weights)
            or isinstance(family.features[0], Cross)
            or not seen.issuperset(family.columns)
        ):
            kept.append(at)
            seen.update(family.columns)
    counts.statistics = [counts.statistics[at] for at in kept]
    counts.adopt(replace(counts.plan, families=[counts.plan.families[at] for at in kept]))
