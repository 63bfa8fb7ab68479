"""Choosing terms and weights on a sample, against that sample's own counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.errors import quoted
from deciban.families import registry
from deciban.families.base import AnyFamily, Request
from deciban.families.leave_one_out import HeldOut
from deciban.features.column import NUMBER_TYPES
from deciban.planning.terms import planned
from deciban.planning.training_spec import TrainingSpec
from deciban.tuning import interactions, settings
from deciban.tuning.duplicates import DistinctRows
from deciban.tuning.held_out import hold_out
from deciban.tuning.leave_one_out import Candidate, candidate, terms_of, with_weights
from deciban.tuning.sample import Sample
from deciban.tuning.weights import Term, fit, offsets_for


class Choice(NamedTuple):
    families: list[AnyFamily]
    offsets: Floats
    warnings: list[str]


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

    numbers, undecided = planned(spec, request, *NUMBER_TYPES)
    candidates = list(map(tried, [*planned(spec, request, "category")[0], *numbers, *views]))
    if undecided:
        candidates += _best_of(list(map(tried, registry.contenders(undecided, request))))
    terms = terms_of(candidates, held)
    fitted, rest = fit(terms, held), iter(terms)
    features = (
        one.family.features[at] if one.is_by_column else None
        for one in candidates
        for at in range(len(one.terms))
    )
    columns = {
        feature.columns[0]: term for feature, term in zip(features, rest, strict=True) if feature
    }
    joint = None
    if spec.options.pairs and held.classes > 1:
        # A column whose weight is fixed, by the user or at 0, must not speak through other terms.
        names = [name for name, term in columns.items() if term.fixed is None]
        names.sort(key=lambda name: -columns[name].gain)
        if joint := interactions.search(spec, request, sample, names, held, fitted.residuals):
            candidates.append(joint)
            terms += joint.terms
            fitted = fit(terms, held, fitted)
    families = with_weights(spec, candidates, fitted.weights.tolist())
    if joint:
        kept = np.flatnonzero(families[-1].weights).tolist()
        families[-1:] = [families[-1].select(kept)] if kept else []
    return Choice(
        families, offsets_for(sample.shares_in_data, terms, fitted, held), _giveaways(columns, held)
    )


def _best_of(contenders: Sequence[Candidate]) -> list[Candidate]:
    """Each feature goes to the first family, unless a later one clearly predicts better."""
    best: dict[str, tuple[float, int]] = {}
    for rank, (family, terms) in enumerate(contenders):
        for name, term in zip(family.columns, terms, strict=True):
            if name not in best or term.gain > max(best[name][0] + settings.RIVAL_MARGIN, 0):
                best[name] = term.gain, rank
    won = [
        [at for at, name in enumerate(one.family.columns) if best[name][1] == rank]
        for rank, one in enumerate(contenders)
    ]
    return [one.select(kept) for one, kept in zip(contenders, won, strict=True) if kept]


def _giveaways(columns: dict[str, Term], held: HeldOut) -> list[str]:
    if held.sample_weight.sum() < settings.FEWEST_FOR_GIVEAWAY or held.classes < 2:
        return []
    bar = settings.GIVEAWAY * held.prior_loss - settings.FEWEST_FOR_GIVEAWAY / 3
    return [
        f"Column {quoted(name)} all but gives the label away. If it will not be known when you "
        "predict, leave it out with --ignore or ignore=."
        for name, term in columns.items()
        if term.gain > bar > held.prior_loss / 2
    ]
