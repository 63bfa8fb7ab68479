"""The most confident mistakes, each explained by the model that made it."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Integers
from deciban.evaluation.scoreboard import Scored
from deciban.families.statistics import places_of
from deciban.model.labels import typed_labels
from deciban.predict.highlights import highlighted_texts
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
        truth = places_of(outcome.names, outcome.predictor.counts.classes.places)[outcome.codes]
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
    predictor, chosen = outcome.predictor, outcome.chosen[at]
    plan, classes = predictor.counts.plan, predictor.counts.classes.labels
    probabilities = outcome.probabilities[at]
    row = outcome.chunk.reader.chunk(outcome.chunk.batch.slice(outcome.rows[at], 1))
    if truth >= 0:
        given, rival = classes[truth], truth
    else:
        key, name = list(outcome.names.items())[outcome.codes[at]]
        (given,) = typed_labels(plan.label_type, [key], [name])
        rival = int(np.where(np.arange(len(classes)) == chosen, -1, probabilities).argmax())

    prior, every = (answers := predictor.answer(row)).evidence_between(chosen, rival)
    reasons = [(label.phrase, decibans) for _, label, decibans in every if decibans]
    if rest := [decibans for _, decibans in reasons[_REASONS:]]:
        reasons[_REASONS:] = [(f"{len(rest):,} more", sum(rest))]
    reasons.append((PRIOR, prior))
    texts = highlighted_texts(answers, every, ("text", "headers"), _CHARACTERS)
    texts = dict(islice(texts.items(), _TEXTS))
    return Mistake(
        number, given, classes[chosen], float(probabilities[chosen]), classes[rival], reasons, texts
    )
