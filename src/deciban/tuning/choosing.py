"""Choosing terms and weights on a sample, against that sample's own counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.errors import quoted
from deciban.families.gaussian import Gaussian
from deciban.families.joint import Joint
from deciban.families.registry import AnyTerms
from deciban.families.tallies import Tally
from deciban.model import textbook
from deciban.model.drafting import Draft
from deciban.tuning import joints
from deciban.tuning.copies import Twins
from deciban.tuning.held_out import HeldOut, hold_out
from deciban.tuning.knobs import K
from deciban.tuning.sample import Sample
from deciban.tuning.weighing import Weighable, evidence_of, weighable, weighted
from deciban.tuning.weights import fit

_MOST_EVIDENCE = 40_000_000
_LARGEST_GAUSSIAN = 1e100
_GIVEAWAY = 0.94
_FEWEST_FOR_GIVEAWAY = 30


class Choice(NamedTuple):
    terms: list[AnyTerms]
    offsets: Floats
    warnings: list[str]


def rows_to_hold_out(sample: Sample) -> int:
    """Enough to fit the weights, and few enough that their evidence is quick to go through."""
    classes, columns = sample.labels.classes, len(sample.plan.columns)
    enough = np.clip(K.cells // classes, K.fewest, K.rows)
    return int(max(min(enough, _MOST_EVIDENCE // (classes * (columns + 20))), 100))


def choose(draft: Draft, sample: Sample, twins: Twins, views: Sequence[AnyTerms]) -> Choice:
    class_rows = np.bincount(sample.labels.codes, minlength=sample.labels.classes) * 1.0
    held = hold_out(
        sample, twins, twins.in_sample, sample.sizes, class_rows, rows_to_hold_out(sample)
    )

    def tried(terms: AnyTerms) -> Weighable:
        return weighable(draft, terms, _tally(terms, sample), held)

    parts = [tried(terms) for terms in [*_named_terms(draft, sample), *views]]
    if free := [n for n in draft.named("number", "date") if n not in draft.families]:
        kernel = tried(textbook.binned(draft, "kernel", free, sample.sorted_values))
        bell = [at for at, name in enumerate(free) if _may_be_gaussian(sample, name)]
        bells = (
            [tried(Gaussian("gaussian", [free[at] for at in bell], [1.0] * len(bell)))]
            if bell
            else []
        )
        parts += _better_of(kernel, bells, bell)
    evidence = evidence_of(parts, held)
    fitted = fit(evidence, held)
    names = _strongest(draft, parts, [term.fixed for term in evidence])
    if draft.options.pairs and len(names) > 1 and held.classes > 1:
        search, found = joints.Search(sample, names, held), []
        for _ in range(K.rounds):
            if not (more := search.more(fitted, K.joints // K.rounds)):
                break
            found += more
            fitted = fit(evidence + found, held, fitted)
        parts.append(Weighable(search.joint, found))
    terms = weighted(draft, parts, fitted.weights.tolist())
    if isinstance(terms[-1], Joint):
        terms[-1:] = joints.weighted_joint(terms[-1], terms[-1].weights)
    return Choice(terms, fitted.offsets, _giveaways(parts, held))


def _tally(terms: AnyTerms, sample: Sample) -> Tally:
    tally: Tally = terms.tally()
    tally.grow(sample.labels.classes)
    tally.add(terms.count(sample.rows, sample.labels))
    return tally


def _named_terms(draft: Draft, sample: Sample) -> list[AnyTerms]:
    """The terms whose family is not in question."""
    found: list[AnyTerms] = [textbook.categorical(draft)] if draft.named("category") else []
    for family, names in textbook.numbers_by_family(draft, None).items():
        if family in ("binned", "kernel"):
            found.append(textbook.binned(draft, family, names, sample.sorted_values))
        elif family == "poisson":  # Apart, so that each has its own weight.
            found += [textbook.parametric(draft, family, [name]) for name in names]
        elif family is not None:
            found.append(textbook.parametric(draft, family, names))
    return found


def _may_be_gaussian(sample: Sample, name: str) -> bool:
    values = sample.rows.number(name)
    values = values[~np.isnan(values)]
    return bool(
        len(values)
        and abs(values).max() < _LARGEST_GAUSSIAN
        and len(np.unique(values[:200])) > min(len(values) / 4, 12)
    )


def _better_of(kernel: Weighable, bells: list[Weighable], places: list[int]) -> list[Weighable]:
    """Each number as a kernel or as a Gaussian, whichever predicts better alone."""
    wins = [
        at
        for bell in bells
        for at, term in enumerate(bell.evidence)
        if term.gain > max(kernel.evidence[places[at]].gain + K.gauss_margin, 0)
    ]
    rest = sorted(set(range(len(kernel.evidence))) - {places[at] for at in wins})
    return [
        part for part in [kernel.only(rest), *(bell.only(wins) for bell in bells)] if part.evidence
    ]


def _gains(parts: Sequence[Weighable]) -> dict[str, float]:
    return {
        name: term.gain
        for part in parts
        if part.is_by_column
        for name, term in zip(part.terms.columns, part.evidence, strict=True)
    }


def _strongest(
    draft: Draft, parts: Sequence[Weighable], fixed: Sequence[float | None]
) -> list[str]:
    """The columns that may join others: none whose weight the user has fixed, or that is dropped."""
    rest, names = iter(fixed), []
    for part in parts:
        is_free = [next(rest) is None for _ in part.evidence]
        if part.is_by_column:
            names += [name for name, free in zip(part.terms.columns, is_free, strict=True) if free]
    return sorted(names, key=_gains(parts).__getitem__, reverse=True)


def _giveaways(parts: Sequence[Weighable], held: HeldOut) -> list[str]:
    if held.importance.sum() < _FEWEST_FOR_GIVEAWAY or held.classes < 2:
        return []
    return [
        f"Column {quoted(name)} all but gives the label away. If it will not be known when you "
        "predict, leave it out with --ignore or ignore=."
        for name, gain in _gains(parts).items()
        if gain > _GIVEAWAY * held.prior_loss
    ]
