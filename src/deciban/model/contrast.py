"""One row's evidence for one class against its strongest rival."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deciban.columns.column import TEXT_TYPES
from deciban.columns.rows import Rows
from deciban.model import explaining
from deciban.model.decisions import Decider, class_number
from deciban.model.scoring import Scorer


class Reason(NamedTuple):
    term: str
    value: str
    phrase: str
    decibans: float
    is_word: bool


@dataclass(frozen=True)
class Contrast:
    """Classes are given by their numbers. A model of one class has no rival."""

    probabilities: list[float]
    ranking: list[int]
    """The predicted class, then the others from the likeliest down."""
    favoured: int
    rival: int | None
    prior: float
    reasons: list[Reason]
    """Strongest first."""

    @property
    def total(self) -> float:
        return self.prior + sum(reason.decibans for reason in self.reasons)

    def to_dict(self, classes: Sequence[Any], top: int | None) -> dict[str, Any]:
        shown = self.reasons[:top]
        return {
            "prediction": classes[self.ranking[0]],
            "classes": list(classes),
            "probabilities": self.probabilities,
            "class": classes[self.favoured],
            "against": None if self.rival is None else classes[self.rival],
            "decibans": self.total,
            "prior": self.prior,
            "reasons": [
                {"term": r.term, "value": r.value, "reason": r.phrase, "decibans": r.decibans}
                for r in shown
            ],
            "rest": sum((reason.decibans for reason in self.reasons[len(shown) :]), 0.0),
        }


def contrast(scorer: Scorer, row: Rows, positive: Any = None) -> Contrast:
    """For `positive`, or else for the predicted class."""
    probabilities = scorer.probabilities(row)
    predicted = int(Decider(scorer.counts, None, None).decide(probabilities)[0])
    # Logarithms still rank the classes whose probabilities are rounded to 0.
    order = np.argsort(-scorer.probabilities(row, logarithms=True)[0], kind="stable")
    ranking = list(dict.fromkeys([predicted, *order.tolist()]))
    favoured = predicted if positive is None else class_number(scorer.counts, positive)
    rival = next((c for c in ranking if c != favoured), None)

    prior, reasons = between(scorer, row, favoured, favoured if rival is None else rival)
    return Contrast(probabilities[0].tolist(), ranking, favoured, rival, prior, reasons)


def between(scorer: Scorer, row: Rows, favoured: int, rival: int) -> tuple[float, list[Reason]]:
    """The prior's decibans for one class against another, and the reasons, strongest first."""
    found, columns = explaining.entries(scorer, row), scorer.counts.plan.columns
    ours, theirs = found.decibans[:, [favoured, rival]].T
    prior, *amounts = np.subtract(ours, theirs, np.zeros(len(ours)), where=ours != theirs).tolist()
    reasons = []
    for at, decibans in enumerate(amounts, 1):
        term, value = found.terms[found.term[at]], found.values[found.value[at]]
        is_word = term in columns and columns[term].type in TEXT_TYPES
        phrase = explaining.phrase(scorer, term, value)
        reasons.append(Reason(term, value, phrase, decibans, is_word))
    reasons.sort(key=lambda reason: -abs(reason.decibans))
    return prior, reasons
