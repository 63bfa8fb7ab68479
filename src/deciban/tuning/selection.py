"""Choosing terms and weights on a sample, against that sample's own counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.errors import DecibanError, quoted
from deciban.families import registry
from deciban.families.base import AnyFamily, Request
from deciban.families.leave_one_out import HeldOut
from deciban.features.column import NUMBER_TYPES
from deciban.features.kinds import Bins, Cross, Number, OfColumn
from deciban.planning.terms import planned
from deciban.planning.training_spec import TrainingSpec
from deciban.tuning import dates, interactions, settings
from deciban.tuning.duplicates import DistinctRows
from deciban.tuning.held_out import hold_out
from deciban.tuning.leave_one_out import Candidate, candidate, terms_of, with_weights
from deciban.tuning.sample import Sample
from deciban.tuning.weights import Fit, Term, fit


class Choice(NamedTuple):
    families: list[AnyFamily]
    offsets: Floats
    warnings: list[str]
    open_sources: Sequence[OfColumn] = ()
    """Those whose form the user has left to tuning, strongest first."""


def choose(
    spec: TrainingSpec,
    request: Request,
    sample: Sample,
    distinct: DistinctRows,
    views: Sequence[AnyFamily],
) -> Choice:
    class_rows = sample.labels._replace(weights=np.ones(sample.size)).sizes()
    held = hold_out(spec, sample, distinct, distinct.in_sample, sample.sizes, class_rows)

    def tried(family: AnyFamily) -> Candidate:
        return candidate(spec, family, sample.statistics(family), held)

    families = [*planned(spec, request, "category"), *planned(spec, request, *NUMBER_TYPES), *views]
    candidates = list(map(tried, families))
    singles = {
        feature.sources[0]: term
        for (feature, is_column), term in zip(
            ((feature, one.is_by_column) for one in candidates for feature in one.features),
            terms_of(candidates, held),
            strict=True,
        )
        if is_column
    }
    warnings = _giveaways(singles, held)
    if parts := list(dates.calendar_parts(spec, request, sample)):
        calendar = tried(registry.calendar(parts, request))
        singles |= zip(parts, calendar.terms, strict=True)
        if earning := [at for at, term in enumerate(calendar.terms) if dates.earns(term, held)]:
            candidates.append(calendar.select(earning))
    if not candidates:
        raise DecibanError("There is no column to learn from besides the target and the time.")
    fitted = fit(terms := terms_of(candidates, held), held)
    # A column whose weight is fixed, by the user or at 0, must not speak through others.
    sources = [source for source, term in singles.items() if term.fixed is None]
    sources.sort(key=lambda source: -singles[source].gain)
    left_open = [one for one in sources if spec.leaves_form_open(one.column)]
    # Only a fixed table can be kept in order, so a monotone column joins nothing that is counted.
    sources = [one for one in sources if one.column not in spec.monotone]
    own_bins = {
        bins.number: bins
        for one in candidates
        for bins in one.features
        if isinstance(bins, Bins) and bins.is_named
    }
    if spec.pairs and (joint := interactions.named(spec, request, sample, held, own_bins)):
        candidates.append(joint)
        fitted = fit(terms := terms + joint.terms, held, fitted)
    if spec.pairs is None and held.classes > 1:
        if len(numbers := _measures([one for one in left_open if one in sources], sample)) > 1:
            family, more = tried(registry.together(numbers, request))
            more = [term._replace(expected=0.0) for term in more]
            if (wider := fit(terms + more, held, fitted)).loss < _bar_for(fitted):
                candidates.append(Candidate(family, more))
                fitted, terms = wider, terms + more
        counts_pay = held.independent_rows < settings.JOINT_ROWS or sample.units is not None
        if counts_pay and (
            joint := interactions.search(spec, sample, sources, held, fitted.residuals, own_bins)
        ):
            candidates.append(joint)
            fitted = fit(terms := terms + joint.terms, held, fitted)
    if not spec.plan.time:
        warnings += dates.leaning(
            [feature for one in candidates for feature in one.features], terms, fitted, held
        )
    weighted = with_weights(spec, candidates, fitted.weights.tolist())
    # Calendar parts, covariances and joint terms that got no weight are dropped, unless named.
    added = [
        (
            chosen_family,
            [
                at
                for at, weight in enumerate(chosen_family.weights)
                if weight or _is_named(spec, chosen_family)
            ],
        )
        for chosen_family in weighted[len(families) :]
    ]
    chosen = weighted[: len(families)] + [family.select(kept) for family, kept in added if kept]
    return Choice(chosen or weighted, fitted.offsets, warnings, left_open)


def _is_named(spec: TrainingSpec, family: AnyFamily) -> bool:
    return bool(spec.pairs) and isinstance(family.features[0], Cross)


def _measures(sources: Sequence[OfColumn], sample: Sample) -> list[str]:
    """The columns of numbers that have more than two values."""
    return [
        source.column
        for source in sources
        if type(source) is Number and not source.is_date
        if np.count_nonzero(np.diff(sample.sorted_values(source).values)) > 1
    ]


def _bar_for(fitted: Fit) -> float:
    """The loss that a covariance must get under: by more than luck, and enough to pay for it."""
    return fitted.loss - max(1, settings.COVARIANCE_WORTH * fitted.loss)


def _giveaways(columns: dict[OfColumn, Term], held: HeldOut) -> list[str]:
    if held.sample_weight.sum() < settings.FEWEST_FOR_GIVEAWAY or held.classes < 2:
        return []
    bar = settings.GIVEAWAY * held.prior_loss - settings.GIVEAWAY_SLACK
    return [
        f"Column {quoted(source.column)} all but gives the label away. If it will not be known "
        "when you predict, leave it out with --ignore or ignore=."
        for source, term in columns.items()
        if term.gain > bar > held.prior_loss / 2
    ]
