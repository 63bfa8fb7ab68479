"""Choosing terms and weights on a sample, against that sample's own counts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.columns.column import NUMBER_TYPES
from deciban.columns.features.kinds import Bins, Cross, Feature, Number, OfColumn
from deciban.errors import DecibanError, quoted
from deciban.families import registry
from deciban.families.base import AnyFamily, Request
from deciban.families.leave_one_out import HeldOutRows
from deciban.training.spec import TrainingSpec
from deciban.training.terms import planned
from deciban.training.tuning import dates, interactions, settings
from deciban.training.tuning.candidates import Candidate, candidate, terms_of, with_weights
from deciban.training.tuning.duplicates import DistinctRows
from deciban.training.tuning.holding_out import hold_out
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.weights import Term, fit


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
    held_out = hold_out(spec, sample, distinct, distinct.in_sample, sample.sizes, class_rows)

    def tried(family: AnyFamily) -> Candidate:
        return candidate(spec, family, sample.statistics(family), held_out)

    families = [*planned(spec, request, "category"), *planned(spec, request, *NUMBER_TYPES), *views]
    candidates = list(map(tried, families))
    singles = {
        feature.sources[0]: term
        for (feature, is_column), term in zip(
            ((feature, one.is_by_column) for one in candidates for feature in one.features),
            terms_of(candidates, held_out),
            strict=True,
        )
        if is_column
    }
    warnings = _giveaways(singles, held_out)
    if parts := list(dates.calendar_parts(spec, request, sample)):
        calendar = tried(registry.calendar(parts, request))
        singles |= zip(parts, calendar.terms, strict=True)
        if earning := [at for at, term in enumerate(calendar.terms) if dates.earns(term, held_out)]:
            candidates.append(calendar.select(earning))
    if not candidates:
        raise DecibanError("There is no column to learn from besides the target and the time.")
    mix = _Mix(candidates, held_out)
    # A column whose weight is fixed, by the user or at 0, must not speak through others.
    sources = [source for source, term in singles.items() if term.fixed is None]
    sources.sort(key=lambda source: -singles[source].gain)
    _join(spec, request, sample, sources, mix)
    if not spec.plan.time:
        warnings += dates.leaning(mix.features, mix.terms, mix.fitted, held_out)
    weighted = with_weights(spec, mix.candidates, mix.fitted.weights.tolist())
    added = filter(None, (_without_idle_terms(spec, one) for one in weighted[len(families) :]))
    chosen = [*weighted[: len(families)], *added] or weighted
    left_open = [source for source in sources if spec.leaves_form_open(source.column)]
    return Choice(chosen, mix.fitted.offsets, warnings, left_open)


class _Mix:
    """Some candidates, and the weights that fit them together."""

    def __init__(self, candidates: list[Candidate], held_out: HeldOutRows) -> None:
        self.candidates, self.held_out, self.terms = (
            candidates,
            held_out,
            terms_of(candidates, held_out),
        )
        self.fitted = fit(self.terms, held_out)

    @property
    def features(self) -> list[Feature]:
        return [feature for one in self.candidates for feature in one.features]

    def add(self, more: Candidate | None, bar: float = math.inf) -> None:
        """Unless the loss stays over the bar."""
        if more and (wider := fit(self.terms + more.terms, self.held_out, self.fitted)).loss < bar:
            self.candidates.append(more)
            self.terms, self.fitted = self.terms + more.terms, wider


def _join(
    spec: TrainingSpec, request: Request, sample: Sample, sources: Sequence[OfColumn], mix: _Mix
) -> None:
    """Add the counted terms over several columns: the user's own, or else those that earn it."""
    held_out = mix.held_out
    own_bins = {one.number: one for one in mix.features if isinstance(one, Bins) and one.is_named}
    if spec.pairs is not None or held_out.classes < 2:
        mix.add(interactions.named(spec, request, sample, held_out, own_bins))
        return
    # Only a fixed table can be kept in order, so a monotone column joins nothing that is counted.
    sources = [source for source in sources if source.column not in spec.monotone]
    numbers = [name for name in _measures(sources, sample) if spec.leaves_form_open(name)]
    if len(numbers) > 1:
        family = registry.together(numbers, request)
        family, terms = candidate(spec, family, sample.statistics(family), held_out)
        unasked = Candidate(family, [term._replace(expected=0.0) for term in terms])
        # By more than luck, and by enough to pay for it.
        mix.add(unasked, mix.fitted.loss - max(1, settings.COVARIANCE_WORTH * mix.fitted.loss))
    if held_out.independent_rows < settings.JOINT_ROWS or sample.units is not None:
        mix.add(
            interactions.search(spec, sample, sources, held_out, mix.fitted.residuals, own_bins)
        )


def _without_idle_terms(spec: TrainingSpec, family: AnyFamily) -> AnyFamily | None:
    """The pairs that the user named stay, also without weight."""
    if spec.pairs and isinstance(family.features[0], Cross):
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
