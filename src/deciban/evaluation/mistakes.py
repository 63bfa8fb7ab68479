"""The most confident mistakes, each explained by the model that made it."""

from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Integers
from deciban.evaluation.scoreboard import Scored
from deciban.families.statistics import places_of
from deciban.model.labels import typed_labels
from deciban.predict.contrast import between
from deciban.predict.highlights import highlighted
from deciban.program.program import PRIOR

_MISTAKES = 12
_REASONS = 6
_TEXTS = 3
_CHARACTERS = 700


class Mistake(NamedTuple):
    """Decibans speak for `predicted` against `rival`, and add up to the log of their odds."""

    row: int
    """Counted from 1."""
    given: Any
    predicted: Any
    probability: float
    rival: Any
    """The given class, or the runner-up where the model does not know that."""
    reasons: list[tuple[str, float]]
    texts: dict[str, list[tuple[str, float]]]


class Mistakes:
    def __init__(self) -> None:
        self._ranked: list[tuple[tuple[float, float, int], Mistake]] = []

    @property
    def worst(self) -> list[Mistake]:
        return [mistake for _, mistake in self._ranked]

    def add(self, outcome: Scored, numbers: Integers) -> None:
        """`numbers` holds the place in the source of each row of the chunk."""
        truth = places_of(outcome.names, outcome.predictor.classes.places)[outcome.codes]
        wrong = np.flatnonzero(truth != outcome.chosen)
        # Where the predicted class has reached 1, the given one still tells rows apart.
        keys = (
            -outcome.probabilities[wrong, outcome.chosen[wrong]],
            outcome.probabilities[wrong, truth[wrong]] * (truth[wrong] >= 0),
            numbers[outcome.rows[wrong]],
        )
        for at in np.lexsort(keys[::-1])[:_MISTAKES]:
            key = float(keys[0][at]), float(keys[1][at]), int(keys[2][at])
            if len(self._ranked) == _MISTAKES and key > self._ranked[-1][0]:
                break
            self._ranked.append((key, _explained(outcome, wrong[at], truth[wrong[at]], key[2] + 1)))
            self._ranked = sorted(self._ranked, key=lambda entry: entry[0])[:_MISTAKES]


def _explained(outcome: Scored, at: int, truth: int, number: int) -> Mistake:
    predictor, chosen, probabilities = (
        outcome.predictor,
        outcome.chosen[at],
        outcome.probabilities[at],
    )
    plan, classes = predictor.counts.plan, predictor.classes.labels
    row = outcome.chunk.reader.chunk(outcome.chunk.batch.slice(outcome.rows[at], 1))
    if truth >= 0:
        given, rival = classes[truth], truth
    else:
        key, name = list(outcome.names.items())[outcome.codes[at]]
        (given,) = typed_labels(plan.label_type, [key], [name])
        rival = int(np.where(np.arange(len(classes)) == chosen, -1, probabilities).argmax())

    prior, said = between(program := predictor.program(row), row, chosen, rival)
    reasons = [(reason.phrase, reason.decibans) for reason in said[:_REASONS] if reason.decibans]
    if rest := [reason.decibans for reason in said[_REASONS:] if reason.decibans]:
        reasons.append((f"{len(rest):,} more", sum(rest)))
    reasons.append((PRIOR, prior))

    texts: dict[str, list[tuple[str, float]]] = {}
    for name, column in plan.columns.items():
        if column.type in ("text", "headers") and name in row.cells and len(texts) < _TEXTS:
            text = row.cells[name][0].as_py()
            if isinstance(text, str) and text.strip():
                evidence = {reason.value: reason.decibans for reason in said if reason.term == name}
                texts[name] = highlighted(program, name, text[:_CHARACTERS], evidence)
                texts[name] += [("…", 0.0)] * (len(text) > _CHARACTERS)
    return Mistake(
        number, given, classes[chosen], float(probabilities[chosen]), classes[rival], reasons, texts
    )
