"""Choosing terms and weights on a sample, against that sample's own counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.errors import quoted
from deciban.families.base import AnyFamily, Request
from deciban.families.leave_one_out import HeldOut
from deciban.features.column import NUMBER_TYPES
from deciban.planning.terms import planned
from deciban.planning.training_spec import TrainingSpec
from deciban.tuning import interactions, settings
from deciban.tuning.duplicates import DistinctRows
from deciban.tuning.held_out import hold_out
from deciban.tuning.leave_one_out import candidate, terms_of, with_weights
from deciban.tuning.sample import Sample
from deciban.tuning.weights import Term, fit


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
    families = [*planned(spec, request, "category"), *planned(spec, request, *NUMBER_TYPES), *views]
    candidates = [candidate(spec, family, sample.statistics(family), held) for family in families]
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
    return Choice(families, fitted.offsets, _giveaways(columns, held))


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
