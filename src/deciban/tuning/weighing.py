"""From terms and their counts to held-out evidence, and from fitted weights back to terms."""

import math
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from deciban.families.bag import Bag
from deciban.families.binned import Binned
from deciban.families.categorical import Categorical
from deciban.families.gaussian import Gaussian
from deciban.families.joint import Joint
from deciban.families.registry import AnyTerms
from deciban.families.text import TextView
from deciban.model.drafting import Draft
from deciban.tuning import columns, joints, texts
from deciban.tuning.held_out import HeldOut
from deciban.tuning.weights import Term

_WIDE = 100


class Weighable(NamedTuple):
    """Terms with their smoothing chosen, and the evidence of each weight that is to be fitted."""

    terms: AnyTerms
    evidence: list[Term]

    @property
    def is_by_column(self) -> bool:
        return isinstance(self.terms, Categorical | Binned | Gaussian)

    def only(self, names: Collection[str]) -> "Weighable":
        kept = [at for at, name in enumerate(self.terms.columns) if name in names]
        lists: dict[str, Any] = {
            one.name: [getattr(self.terms, one.name)[at] for at in kept]
            for one in fields(self.terms)
            if isinstance(getattr(self.terms, one.name), list)
        }
        return Weighable(replace(self.terms, **lists), [self.evidence[at] for at in kept])


def weighable(draft: Draft, terms: AnyTerms, tally: Any, held: HeldOut) -> Weighable:
    if isinstance(terms, Joint):
        return Weighable(terms, joints.joint_terms(terms, tally, held))
    if isinstance(terms, Categorical):
        tuned, evidence = columns.categorical(terms, tally, held)
    elif isinstance(terms, Binned):
        tuned, evidence = columns.bins(terms, tally, held)
    elif isinstance(terms, Gaussian):
        tuned, evidence = columns.gaussian(terms, tally, held)
    elif isinstance(terms, TextView):
        tuned, evidence = texts.view_terms(terms, tally, held, draft.options.alpha)
        return Weighable(
            tuned, [t._replace(fixed=draft.weights.get(terms.columns[0])) for t in evidence]
        )
    else:
        return Weighable(terms, _sharing_a_weight(draft, terms, tally, held))
    fixed = map(draft.weights.get, terms.columns)
    return Weighable(tuned, [t._replace(fixed=own) for t, own in zip(evidence, fixed, strict=True)])


def _sharing_a_weight(draft: Draft, terms: AnyTerms, tally: Any, held: HeldOut) -> list[Term]:
    """Count columns: the evidence of those with a weight to tune, then of any with a fixed one."""
    free = [float(name not in draft.weights) for name in terms.columns]
    evidence = columns.by_folds(replace(terms, weights=free), tally, held)
    found = [columns.column_term(evidence, held.gain_of(evidence), held)]
    if isinstance(terms, Bag):  # At weight 1 a bag is overconfident, so its gain says little.
        found = [found[0]._replace(expected=0.5)]
    if not all(free):
        fixed = [draft.weights.get(name, 0.0) for name in terms.columns]
        evidence = columns.by_folds(replace(terms, weights=fixed), tally, held)
        found.append(Term(evidence, 0.0, 0.0, fixed=1.0))
    return found


def evidence_of(parts: Sequence[Weighable], held: HeldOut) -> list[Term]:
    """Every weight's evidence. Among very many columns, some gain by luck; those get no weight."""
    found = [(term, part.is_by_column) for part in parts for term in part.evidence]
    width = sum(is_column for _, is_column in found)
    least = math.log(width) if width >= max(_WIDE, held.importance.sum() / 4) else -math.inf
    return [
        term._replace(fixed=0.0) if is_column and term.fixed is None and term.gain < least else term
        for term, is_column in found
    ]


def weighted(draft: Draft, parts: Sequence[Weighable], weights: Sequence[float]) -> list[AnyTerms]:
    """The terms with their fitted weights, one for each part."""
    found: list[AnyTerms] = []
    rest = iter(weights)
    for part in parts:
        terms, own = part.terms, [float(next(rest)) for _ in part.evidence]
        if isinstance(terms, TextView):
            found.append(texts.weighted_view(terms, own))
        elif part.is_by_column or isinstance(terms, Joint):
            found.append(replace(terms, weights=own))
        else:
            found.append(
                replace(terms, weights=[draft.weights.get(n, own[0]) for n in terms.columns])
            )
    return found
