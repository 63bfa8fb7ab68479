"""From a family and its counts to held-out evidence, and from fitted weights back to the family."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deciban.columns.features.kinds import Cross, Feature, Numbers
from deciban.columns.features.tokens import Tokens
from deciban.columns.features.vectors import Vector
from deciban.families.base import AnyFamily, has_one_feature
from deciban.families.leave_one_out import Evidence, HeldOutRows
from deciban.families.statistics import Statistics
from deciban.training.spec import TrainingSpec
from deciban.training.tuning import settings
from deciban.training.tuning.weights import Term, centred


class Candidate(NamedTuple):
    """A family with its smoothing chosen, and a term for each weight that is to be fitted."""

    family: AnyFamily
    terms: list[Term]

    @property
    def is_by_column(self) -> bool:
        return not self.family.shares_weight and not isinstance(
            self.family.features[0], Cross | Numbers | Tokens | Vector
        )

    @property
    def features(self) -> list[Feature]:
        """Each term's. One that several columns share stands for them by the first's."""
        features = self.family.features
        return list(
            features if len(features) == len(self.terms) else features[:1] * len(self.terms)
        )

    def select(self, kept: Sequence[int]) -> "Candidate":
        return Candidate(self.family.select(kept), [self.terms[at] for at in kept])


def candidate(
    spec: TrainingSpec, family: AnyFamily, statistics: Statistics, held_out: HeldOutRows
) -> Candidate:
    if not family.shares_weight:
        family, evidence = family.leave_one_out(statistics, held_out)
        features = family.features * (len(evidence) // len(family.features))
        return Candidate(
            family,
            [
                _term(term_evidence, held_out)._replace(
                    fixed=None
                    if isinstance(feature, Cross)
                    else spec.weights.get(feature.columns[0])
                )
                for feature, term_evidence in zip(features, evidence, strict=True)
            ],
        )
    # One term for the columns whose weight is to be tuned, and one for any whose weight is fixed.
    free = [float(name not in spec.weights) for name in family.columns]
    terms = [_term(family.weighted(free).leave_one_out(statistics, held_out)[1][0], held_out)]
    if not all(free):
        fixed = family.weighted([spec.weights.get(name, 0.0) for name in family.columns])
        terms.append(
            Term(fixed.leave_one_out(statistics, held_out)[1][0].scores, 0.0, 0.0, fixed=1.0)
        )
    return Candidate(family, terms)


def _term(evidence: Evidence, held_out: HeldOutRows) -> Term:
    scores, gain, expected = centred(evidence.scores), evidence.gain, evidence.expected
    if gain is None:
        margin = (
            held_out.of_own_class(scores).mean() * held_out.classes / max(held_out.classes - 1, 1)
        )
        l1 = max(float(margin), 0.0) * settings.WRONG_ROWS if expected else 0.0
        return Term(scores, settings.OTHER_L2, expected, l1=l1)
    bar = math.log((held_out.sample_weight.sum() + 1) / settings.LUCK_ROWS)
    trust = round((1 + math.tanh((gain - bar) / 2)) / 2, settings.TRUST_DIGITS)
    if trust == 1:
        return Term(scores, settings.COLUMN_L2, trust, gain)
    usual = np.einsum("ci,c->i", scores, np.exp(held_out.log_prior).astype(np.float32))
    slopes = (held_out.of_own_class(scores) - usual) * held_out.sample_weight
    return Term(scores, settings.COLUMN_L2, trust, gain, (1 - trust) * math.sqrt((slopes**2).sum()))


def terms_of(candidates: Sequence[Candidate], held_out: HeldOutRows) -> list[Term]:
    """Every weight's term. Among very many columns, some gain by luck; those get no weight."""
    terms = [(term, one.is_by_column) for one in candidates for term in one.terms]
    width = sum(is_column for _, is_column in terms)
    is_wide = width >= max(
        settings.WIDE_COLUMNS, held_out.sample_weight.sum() / settings.WIDE_ROWS_PER_COLUMN
    )
    return [
        term._replace(fixed=0.0)
        if is_wide and is_column and term.fixed is None and term.gain < math.log(width)
        else term
        for term, is_column in terms
    ]


def with_weights(
    spec: TrainingSpec, candidates: Sequence[Candidate], weights: Sequence[float]
) -> list[AnyFamily]:
    """The families with their fitted weights, and without the idle terms of a shared feature."""
    families, rest = [], iter(weights)
    for family, terms in candidates:
        of_family = [float(next(rest)) for _ in terms]
        if family.shares_weight:
            of_family = [spec.weights.get(name, of_family[0]) for name in family.columns]
        family = family.weighted(of_family)
        if has_one_feature(family):
            family = family.select([at for at, weight in enumerate(of_family) if weight] or [0])
        families.append(family)
    return families
