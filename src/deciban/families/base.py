"""The protocol that every family follows.

Tables are class-major, classes × cells. Scores are rows × classes, in natural logarithms.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from deciban.buffers import Floats, Integers
from deciban.columns.column import Column
from deciban.columns.rows import Rows
from deciban.families.tallies import Part, Tally

DECIBANS = 10 / math.log(10)
"""Decibans in one natural unit."""

_DECISIVE = 1e300  # Sums of larger evidence overflow.

Prepared = TypeVar("Prepared")
Counted = TypeVar("Counted", bound=Tally)
Array = NDArray[Any]


class Labels(NamedTuple):
    """Each row's class and weight. A row that does not count has weight 0."""

    codes: Integers
    weights: Floats
    classes: int

    def sizes(self) -> Floats:
        """Each class's weight."""
        return np.bincount(self.codes, self.weights, self.classes)  # type: ignore[return-value]


class Reasons(NamedTuple):
    """What one term says. Entry i has the value `values[codes[i]]` and belongs to `rows[i]`."""

    term: str
    values: list[str]
    codes: Integers
    evidence: Floats
    """Entries × classes, with the term's weight applied."""
    rows: Integers | None = None
    """None where there is one entry a row."""


@dataclass(frozen=True)
class Terms(ABC, Generic[Counted, Prepared]):
    """The terms of one family. Fields are the plan, and are saved as JSON; counts live apart."""

    family: str
    columns: list[str]
    weights: list[float]

    @abstractmethod
    def tally(self) -> Counted:
        """Counts of no rows."""

    @abstractmethod
    def count(self, rows: Rows, labels: Labels) -> Part:
        """The counts of some rows, for `Tally.add`."""

    @abstractmethod
    def prepare(self, tally: Counted, sizes: Floats) -> Prepared:
        """What scoring needs from the counts, given each class's total weight."""

    @abstractmethod
    def score(self, prepared: Prepared, rows: Rows, scores: Floats) -> None:
        """Add the weighted evidence to `scores`."""

    @abstractmethod
    def explain(self, prepared: Prepared, rows: Rows) -> Iterator[Reasons]:
        """The parts of what `score` adds, up to a constant in each row."""

    @abstractmethod
    def describe(
        self, tally: Counted, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        """Each term as data for `Model.summary`."""

    def unfamiliar(self, prepared: Prepared, rows: Rows) -> Iterator[tuple[str, float]]:
        """Per column, the share of its present cells that are unlike anything counted."""
        return iter(())

    def __getstate__(self) -> dict[str, Any]:
        """Only the plan goes to a cluster's workers; not all that is cached can be pickled."""
        return {one.name: getattr(self, one.name) for one in fields(self)}


def weighted(evidence: Array, weights: Any) -> Array:
    """Evidence times weights. At weight 0 a term says nothing, even where it rules a class out."""
    return np.where(weights == 0, 0.0, evidence) * weights  # type: ignore[no-any-return]


def in_decibans(evidence: Array, axis: int) -> Array:
    """Evidence in decibans, centred over the classes that it does not rule out."""
    possible = abs(evidence) < _DECISIVE
    if possible.all():
        return (evidence - evidence.mean(axis, keepdims=True)) * DECIBANS  # type: ignore[no-any-return]
    total = np.where(possible, evidence, 0).sum(axis, keepdims=True)
    with np.errstate(over="ignore"):
        return (evidence - total / possible.sum(axis, keepdims=True).clip(1)) * DECIBANS  # type: ignore[no-any-return]
