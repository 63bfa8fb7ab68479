"""Choosing terms and weights on a sample, against that sample's own counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.errors import quoted
from deciban.families.gaussian import Gaussian
from deciban.families.joint import Joint
from deciban.families.registry import AnyTerms
from deciban.model import textbook
from deciban.model.drafting import Draft
from deciban.tuning import joints
from deciban.tuning.copies import Twins
from deciban.tuning.held_out import HeldOut, hold_out
from deciban.tuning.sample import Sample
from deciban.tuning.weighing import Weighable, evidence_of, weighable, weighted
from deciban.tuning.weights import Term, fit, offsets_for

_LARGEST_GAUSSIAN = 1e100
_FEWEST_FOR_GAUSSIAN = 50  # With fewer values, one that lies far out does too much harm.
_GIVEAWAY = 0.94
_FEWEST_FOR_GIVEAWAY = 30


class Choice(NamedTuple):
    terms: list[AnyTerms]
    offsets: Floats
    warnings: list[str]


def choose(draft: Draft, sample: Sample, twins: Twins, views: Sequence[AnyTerms]) -> Choice:
    class_rows = sample.labels._replace(weights=np.ones(sample.size)).sizes()
    held = hold_out(sample, twins, twins.in_sample, sample.sizes, class_rows)

    def tried(terms: AnyTerms) -> Weighable:
        return weighable(draft, terms, sample.tally(terms), held)

    parts = [tried(terms) for terms in [*_named_terms(draft, sample), *views]]
    if free := [name for name in draft.named("number", "date") if name not in draft.families]:
        kernel = tried(textbook.binned(draft, "kernel", free, sample.sorted_values))
        if smooth := [name for name in free if _may_be_gaussian(sample, name)]:
            parts += _better_of(kernel, tried(Gaussian("gaussian", smooth, [1.0] * len(smooth))))
        else:
            parts.append(kernel)
    evidence = evidence_of(parts, held)
    columns = _by_column(parts, evidence)
    fitted = fit(evidence, held)
    if draft.options.pairs and held.classes > 1:
        # A column whose weight is fixed, by the user or at 0, must not speak through other terms.
        names = [name for name, term in columns.items() if term.fixed is None]
        names.sort(key=lambda name: -columns[name].gain)
        joint, found = joints.search(sample, names, held, fitted.residuals)
        if found:
            evidence += found
            fitted = fit(evidence, held, fitted)
            parts.append(Weighable(joint, found))
    terms = weighted(draft, parts, fitted.weights.tolist())
    if isinstance(terms[-1], Joint):
        terms[-1:] = joints.without_idle_terms(terms[-1])
    offsets = offsets_for(sample.shares_in_data, evidence, fitted, held)
    return Choice(terms, offsets, _giveaways(columns, held))


def _named_terms(draft: Draft, sample: Sample) -> list[AnyTerms]:
    """The terms whose family is not in question."""
    found: list[AnyTerms] = [textbook.categorical(draft)] if draft.named("category") else []
    for family, names in textbook.numbers_by_family(draft, None).items():
        if family in ("binned", "kernel"):
            found.append(textbook.binned(draft, family, names, sample.sorted_values))
        elif family == "poisson":  # Apart, so that each has its own weight.
            found += [textbook.parametric(draft, family, [name]) for name in names]
        else:
            found.append(textbook.parametric(draft, family, names))
    return found


def _may_be_gaussian(sample: Sample, name: str) -> bool:
    """Not a column in which a few values fill most rows."""
    values = sample.rows.number(name)
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_FOR_GAUSSIAN or abs(values).max() > _LARGEST_GAUSSIAN:
        return False
    times = np.unique(values[:200], return_counts=True)[1]
    return bool(len(times) > 16 and times.max() < times.sum() / 4)


def _better_of(kernel: Weighable, bell: Weighable) -> list[Weighable]:
    """Each number as a kernel, or as a Gaussian where that clearly predicts better."""
    gains = dict(zip(kernel.terms.columns, (term.gain for term in kernel.evidence), strict=True))
    both = zip(bell.terms.columns, bell.evidence, strict=True)
    wins = {name for name, term in both if term.gain > max(gains[name] + 1, 0)}
    return [part for part in (kernel.only(gains.keys() - wins), bell.only(wins)) if part.evidence]


def _by_column(parts: Sequence[Weighable], evidence: Sequence[Term]) -> dict[str, Term]:
    rest = iter(evidence)
    found: dict[str, Term] = {}
    for part in parts:
        own = [next(rest) for _ in part.evidence]
        if part.is_by_column:
            found |= dict(zip(part.terms.columns, own, strict=True))
    return found


def _giveaways(columns: dict[str, Term], held: HeldOut) -> list[str]:
    if held.importance.sum() < _FEWEST_FOR_GIVEAWAY or held.classes < 2:
        return []
    return [
        f"Column {quoted(name)} all but gives the label away. If it will not be known when you "
        "predict, leave it out with --ignore or ignore=."
        for name, term in columns.items()
        if term.gain > _GIVEAWAY * held.prior_loss - _FEWEST_FOR_GIVEAWAY / 3 > held.prior_loss / 2
    ]
