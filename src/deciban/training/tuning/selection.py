"""Choosing terms and weights on a sample, against that sample's own counts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deciban.columns.column import NUMBER_TYPES
from deciban.columns.features.axes import Bins, Cross
from deciban.columns.features.kinds import Number, OfColumn
from deciban.errors import DecibanError, quoted
from deciban.families import registry
from deciban.families.base import AnyFamily, Request
from deciban.families.leave_one_out import HeldOutRows
from deciban.model.plan import Plan
from deciban.training.tuning import dates, interactions, settings
from deciban.training.tuning.duplicates import DistinctRows
from deciban.training.tuning.held_out import hold_out
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.weights import Candidate, Mix, Term, candidate, terms_of


def choose(
    request: Request, sample: Sample, distinct: DistinctRows, views: Sequence[AnyFamily]
) -> tuple[Plan, list[OfColumn]]:
    """A plan, and what corrections may build on: the columns that are open, strongest first."""
    class_rows = sample.labels._replace(weights=np.ones(sample.size)).sizes()
    held_out = hold_out(request, sample, distinct, distinct.in_sample, sample.sizes, class_rows)

    def tried(family: AnyFamily) -> Candidate:
        return candidate(request, family, sample.statistics(family), held_out)

    families = registry.planned(request, "category") + registry.planned(request, *NUMBER_TYPES)
    families += views
    candidates = list(map(tried, families))
    features = [(feature, each.is_by_column) for each in candidates for feature in each.features]
    both = zip(features, terms_of(candidates, held_out), strict=True)
    singles = {feature.sources[0]: term for (feature, is_column), term in both if is_column}
    warnings = _giveaways(singles, held_out)
    if parts := list(dates.calendar_parts(request, sample)):
        calendar = tried(registry.calendar(parts, request))
        singles |= zip(parts, calendar.terms, strict=True)
        if earning := [at for at, term in enumerate(calendar.terms) if dates.earns(term, held_out)]:
            candidates.append(calendar.select(earning))
    if not candidates:
        raise DecibanError("There is no column to learn from besides the target and the time.")
    mix = Mix(candidates, held_out)
    # A column whose weight is fixed, by the user or at 0, must not speak through others.
    sources = [source for source, term in singles.items() if term.fixed is None]
    sources.sort(key=lambda source: -singles[source].gain)
    _join(request, sample, sources, mix)
    if not sample.plan.time:
        warnings += dates.leaning(mix)
    weighted, first = mix.families(request), len(families)
    added = filter(None, (_without_idle_terms(request, family) for family in weighted[first:]))
    chosen = [*weighted[:first], *added] or weighted
    left_open = [source for source in sources if source.column in request.open_columns]
    plan = replace(sample.plan, families=chosen, offsets=mix.offsets(sample.keys))
    return replace(plan, warnings=plan.warnings + warnings), left_open


def _join(request: Request, sample: Sample, sources: Sequence[OfColumn], mix: Mix) -> None:
    """Add the counted terms over several columns: the user's own, or else those that earn it."""
    held_out = mix.held_out
    every_bins = (feature for feature in mix.features if isinstance(feature, Bins))
    named_bins = {bins.number: bins for bins in every_bins if bins.is_named}
    if request.pairs is not None or held_out.classes < 2:
        mix.add(interactions.named(request, sample, held_out, named_bins))
        return
    # Only a fixed table can be kept in order, so a monotone column joins nothing that is counted.
    sources = [source for source in sources if source.column not in request.monotone]
    numbers = [name for name in _measures(sources, sample) if name in request.open_columns]
    if len(numbers) > 1:
        family = registry.together(numbers, request)
        family, terms = candidate(request, family, sample.statistics(family), held_out)
        unasked = Candidate(family, [term._replace(expected=0.0) for term in terms])
        # By more than luck, and by enough to pay for it.
        mix.add(unasked, mix.fitted.loss - max(1, settings.COVARIANCE_WORTH * mix.fitted.loss))
    if held_out.independent_rows < settings.JOINT_ROWS or sample.units is not None:
        mix.add(interactions.search(request, sample, sources, mix, named_bins))


def _without_idle_terms(request: Request, family: AnyFamily) -> AnyFamily | None:
    """The pairs that the user named stay, also without weight."""
    if request.pairs and isinstance(family.features[0], Cross):
        return family
    kept = np.flatnonzero(family.weights).tolist()
    return family.select(kept) if kept else None


def _measures(sources: Sequence[OfColumn], sample: Sample) -> list[str]:
    """The columns of numbers that have more than two values."""
    return [
        source.column
        for source in sources
        if type(source) is Number and not source.is_date
        if np.count_nonzero(np.diff(sample.sorted_values(source).values)) > 1
    ]


def _giveaways(columns: dict[OfColumn, Term], held_out: HeldOutRows) -> list[str]:
    if held_out.sample_weight.sum() < settings.FEWEST_FOR_GIVEAWAY or held_out.classes < 2:
        return []
    bar = settings.GIVEAWAY * held_out.prior_loss - settings.GIVEAWAY_SLACK
    return [
        f"Column {quoted(source.column)} all but gives the label away. If it will not be known "
        "when you predict, leave it out with --ignore or ignore=."
        for source, term in columns.items()
        if term.gain > bar > held_out.prior_loss / 2
    ]
