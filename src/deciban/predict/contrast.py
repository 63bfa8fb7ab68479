"""One row's evidence for one class against its strongest rival."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deciban.columns.features.tokens import Tokens
from deciban.columns.rows import Rows
from deciban.predict.decisions import Decider
from deciban.predict.entries import entries
from deciban.predict.gathering import Gathering
from deciban.program.program import Program


class Argument(NamedTuple):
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
    reasons: list[Argument]
    """Strongest first."""
    is_undecided: bool = False

    @property
    def total(self) -> float:
        return self.prior + sum(reason.decibans for reason in self.reasons)

    def to_dict(self, classes: Sequence[Any], top: int | None) -> dict[str, Any]:
        shown = self.reasons[:top]
        return {
            "prediction": None if self.is_undecided else classes[self.ranking[0]],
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


def contrast(
    program: Program, row: Rows, positive: Any = None, gathering: Gathering | None = None
) -> Contrast:
    """For `positive`, or else for the predicted class."""
    probabilities = program.probabilities(row)
    predicted = max(int(Decider(program.classes).decide(probabilities)[0]), 0)
    # Logarithms still rank the classes whose probabilities are rounded to 0.
    order = np.argsort(-program.probabilities(row, logarithms=True)[0], kind="stable")
    ranking = list(dict.fromkeys([predicted, *order.tolist()]))
    favoured = predicted if positive is None else program.classes.number(positive)
    rival = next((c for c in ranking if c != favoured), None)

    prior, reasons = between(
        program, row, favoured, favoured if rival is None else rival, gathering
    )
    shares, is_undecided = probabilities[0].tolist(), program.classes.is_undecided
    return Contrast(shares, ranking, favoured, rival, prior, reasons, is_undecided)


def between(
    program: Program, row: Rows, favoured: int, rival: int, gathering: Gathering | None = None
) -> tuple[float, list[Argument]]:
    """The prior's decibans for one class against another, and the reasons, strongest first."""
    said = entries(program, row)
    said = gathering.of(said, row) if gathering else said
    ours, theirs = said.decibans[:, [favoured, rival]].T
    amounts = np.subtract(ours, theirs, np.zeros(len(ours)), where=ours != theirs).tolist()
    reasons = []
    for term, code, decibans in zip(said.term.tolist(), said.code.tolist(), amounts, strict=True):
        if feature := said.terms.features[term]:
            is_word = isinstance(feature, Tokens)
            reasons.append(Argument(feature.name, *said.label(term, code), decibans, is_word))
    reasons.sort(key=lambda reason: -abs(reason.decibans))
    return amounts[0], reasons
