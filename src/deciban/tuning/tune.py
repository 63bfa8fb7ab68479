"""The tuned default: choose on a sample, count every row, and weigh against those counts."""

from dataclasses import replace

import numpy as np

from deciban.columns.column import TEXT_TYPES
from deciban.engines.base import Engine
from deciban.errors import DecibanError
from deciban.families.text import TextView
from deciban.model.counts import Counting, Counts
from deciban.model.drafting import Draft
from deciban.model.reading import Reading
from deciban.model.vocabulary import with_limited_vocabulary
from deciban.tuning import texts
from deciban.tuning.choosing import Choice, choose
from deciban.tuning.copies import CountingRepeats, Repeats, Twins
from deciban.tuning.held_out import hold_out
from deciban.tuning.sample import Sample
from deciban.tuning.sampling import draw
from deciban.tuning.weighing import evidence_of, weighable, weighted
from deciban.tuning.weights import fit, offsets_for

_EXTREME = 1e20
_NO_EVIDENCE = (
    "No column helped to predict rows that were left out, so every row gets the same answer, "
    "also after learn. Train on more rows, or use --plain or plain=True."
)


def tuned_counts(engine: Engine, draft: Draft) -> Counts:
    sample = draw(engine, draft)
    _refuse_extremes(sample, draft.options.alpha)
    twins = Twins(sample)
    named = [view for name in draft.named(*TEXT_TYPES) for view in texts.views(draft, sample, name)]
    views = with_limited_vocabulary(engine, draft, named)
    # The rest of a group would stay in the full counts, so groups are tuned on the sample alone.
    is_final = not views if sample.is_whole else draft.plan.group is not None
    if is_final:
        choice = choose(draft, sample, twins, views)
    elif draft.named("number", "date", "category"):
        choice = choose(draft, sample, twins, [])
        choice = choice._replace(terms=choice.terms + views)
    else:
        choice = Choice(views, np.zeros(0), [])

    plan = replace(draft.plan, terms=choice.terms, warnings=draft.plan.warnings + choice.warnings)
    reading = Reading(plan, engine.names(), counting=True)
    if is_final or sample.is_whole:
        counts, repeats = engine.run(Counting(reading)).tidy(), twins.in_sample
    else:
        counts, found = engine.run(CountingRepeats(reading, twins.hashes))
        counts, repeats = counts.tidy(), Repeats(*np.maximum(found, twins.in_sample))
    if not is_final:
        sample = sample.numbered(list(counts.places))
        choice = _weigh(draft, counts, sample, twins, repeats)
    offsets = dict(zip(sample.keys, choice.offsets.tolist(), strict=True))
    if len(offsets) > 1 and not any(any(terms.weights) for terms in choice.terms):
        plan = replace(plan, warnings=[*plan.warnings, _NO_EVIDENCE])
    counts.adopt(replace(plan, terms=choice.terms, offsets=offsets))
    _drop_idle_views(counts)
    return counts


def _refuse_extremes(sample: Sample, alpha: float | None) -> None:
    """Held-out evidence is worked out in single precision."""
    weights = sample.labels.weights
    for name, value in (
        ("row weights", weights.mean()),
        ("row weights", weights.max()),
        ("alpha", alpha),
    ):
        if value and not 1 / _EXTREME <= value <= _EXTREME:
            raise DecibanError(
                f"Tuning needs {name} between {1 / _EXTREME:g} and {_EXTREME:g}, not {value:g}. "
                "Rescale, or train a plain model."
            )


def _weigh(draft: Draft, counts: Counts, sample: Sample, twins: Twins, repeats: Repeats) -> Choice:
    held = hold_out(sample, twins, repeats, counts.sizes, sample.class_rows)
    both = zip(counts.plan.terms, counts.tallies, strict=True)
    parts = [weighable(draft, terms, tally, held) for terms, tally in both]
    evidence = evidence_of(parts, held)
    fitted = fit(evidence, held)
    offsets = offsets_for(held.shares, evidence, fitted, held)
    return Choice(weighted(draft, parts, fitted.weights.tolist()), offsets, [])


def _drop_idle_views(counts: Counts) -> None:
    """A view without weight would only fill the file. A column keeps its first."""
    seen, kept = set(), []
    for at, terms in enumerate(counts.plan.terms):
        if not isinstance(terms, TextView) or any(terms.weights) or terms.columns[0] not in seen:
            kept.append(at)
            seen.update(terms.columns)
    counts.tallies = [counts.tallies[at] for at in kept]
    counts.adopt(replace(counts.plan, terms=[counts.plan.terms[at] for at in kept]))
