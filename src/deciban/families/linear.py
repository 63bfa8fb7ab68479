"""What the families over count columns share: evidence that is a straight line in the count."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Floats
from deciban.columns.rows import Rows
from deciban.families import describing
from deciban.families.base import Array, Labels, Reasons, Terms
from deciban.families.logarithms import Log, is_ruled_out, logs_for, rule_out
from deciban.families.tallies import Part, Tally

_NEGATIVE = "Counts cannot be negative; mend the cell, or choose another family for the column."


class Lines(NamedTuple):
    """Evidence is intercept + slope · x. An intercept of None is 0."""

    intercept: Any
    slope: Floats


def count_sums(
    cells: _core.Matrix, columns: int, labels: Labels, threshold: float | None
) -> tuple[Part, int]:
    """Each class's weight and sum, and the kernel's flags. A threshold makes cells 0 or 1."""
    sums = np.empty((2, labels.classes, columns))
    flaws = _core.count_sums(cells, labels.codes, labels.weights, sums, threshold)
    return {"present": sums[0], "sums": sums[1]}, flaws


def add_lines(
    cells: _core.Matrix, lines: list[Lines], threshold: float | None, scores: Floats
) -> int:
    """Add the first lines' evidence. A second set counts zero factors; see `logarithms`."""
    for zeros in lines[1:]:
        order = np.zeros_like(scores)
        _core.add_lines(cells, *zeros, order, threshold)
        rule_out(scores, order)
    return _core.add_lines(cells, *lines[0], scores, threshold)


@dataclass(frozen=True)
class Linear(Terms[Tally, list[Lines]]):
    """A family whose counts are each class's weight and sum per column."""

    alpha: float = 1.0

    @abstractmethod
    def lines(self, present: Array, sums: Array, log: Log) -> Lines:
        """The likelihood, from tables whose first axis is the class and last the column."""

    @property
    def threshold(self) -> float | None:
        return None

    def tally(self) -> Tally:
        return Tally(present=len(self.columns), sums=len(self.columns))

    def count(self, rows: Rows, labels: Labels) -> Part:
        cells = rows.numbers(self.columns)
        part, flaws = count_sums(cells, len(self.columns), labels, self.threshold)
        self._check(rows, flaws)
        return part

    def prepare(self, tally: Tally, sizes: Floats) -> list[Lines]:
        weights = np.array(self.weights)
        found = (self.lines(**tally.tables, log=log) for log in logs_for(self.alpha))
        return [Lines(intercept * weights, slope * weights) for intercept, slope in found]

    def score(self, prepared: list[Lines], rows: Rows, scores: Floats) -> None:
        self._check(rows, add_lines(rows.numbers(self.columns), prepared, self.threshold, scores))

    def explain(self, prepared: list[Lines], rows: Rows) -> Iterator[Reasons]:
        whole = np.zeros((rows.size, len(prepared[0].slope)))
        self._check(
            rows, add_lines(rows.numbers(self.columns), prepared[-1:], self.threshold, whole)
        )
        for at, name in enumerate(self.columns):
            evidence, *zeros = (self.evidence([one], at, rows.number(name)) for one in prepared)
            for order in zeros:
                rule_out(evidence, order, is_ruled_out(whole))
            yield Reasons(name, *describing.shown_numbers(rows, name), evidence)

    def evidence(self, prepared: list[Lines], at: int, values: Array) -> Floats:
        """One column's evidence for some values."""
        evidence = np.zeros((len(values), len(prepared[0].slope)))
        lines = [Lines(*(table[:, at : at + 1].copy() for table in one)) for one in prepared]
        add_lines(_core.Matrix([values]), lines, self.threshold, evidence)
        return evidence

    def _check(self, rows: Rows, flaws: int) -> None:
        if flaws & _core.NEGATIVE:
            raise rows.refusal(self.columns, lambda x: x < 0, _NEGATIVE)
