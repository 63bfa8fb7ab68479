"""A row's factors, as a student would write them."""

from collections.abc import Callable
from typing import NamedTuple

from deciban.buffers import Floats
from deciban.columns.features.kinds import Label


class Step(NamedTuple):
    """One factor of a plain model. `formula` takes a class's number."""

    column: str
    label: Label
    formula: Callable[[int], str]
    logarithms: Floats

    def to_the(self, power: float) -> "Step":
        if power == 1:
            return self
        return self._replace(
            formula=lambda c: f"({self.formula(c)})^{figure(power)}",
            logarithms=self.logarithms * power,
        )


def figure(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def fraction(count: float, total: float, alpha: float, values: float) -> str:
    """(count + α) / (total + α·values), with the numbers put in."""
    if alpha:
        return f"({figure(count)} + {figure(alpha)})/({figure(total)} + {figure(alpha * values)})"
    return f"{figure(count)}/{figure(total)}" if total else f"1/{figure(values)}"
