"""Terms as data for `Model.summary`, and a row's factors as a student would write them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.columns.features.kinds import Columns, Feature, Label
from deciban.units import DECISIVE, in_decibans

Summary = dict[str, Any]

SHOWN_VALUES = 100
_SHOWN_CELLS = 100_000


def shown_values(classes: int) -> int:
    """Each value has a few numbers for every class."""
    return min(SHOWN_VALUES, max(_SHOWN_CELLS // classes, 10))


class View(NamedTuple):
    """What a description needs besides the counts."""

    columns: Columns
    classes: Mapping[str, Any]
    """Their labels, by key."""
    row_weight: float
    """The mean."""
    values: int | None
    """How many a table shows at most."""


class Remarks(NamedTuple):
    """What a family says of its columns."""

    family: str | None
    """None where it only adds to the columns' own terms."""
    notes: Mapping[str, str] = {}
    """By column."""
    warning: str | None = None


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


def described(
    feature: Feature,
    family: str,
    smoothing: dict[str, Any],
    weight: float,
    carried: float,
    **more: Any,
) -> Summary:
    """The keys that every term has. `carried` is its information before its weight."""
    return {
        "term": feature.name,
        "columns": list(feature.columns),
        "family": family,
        "smoothing": smoothing,
        "weight": weight,
        "evidence": weight * carried,
    } | more


def table_rows(
    values: Sequence[str], evidence: Floats, weight: float, **tables: Floats
) -> list[dict[str, Any]]:
    """One row a value, with a number per class from each classes × values table."""
    tables["decibans"] = in_decibans(evidence * weight if weight else np.zeros_like(evidence), 0)
    lists = {name: table.T.tolist() for name, table in tables.items()}
    return [
        {"value": value} | {name: rows[at] for name, rows in lists.items()}
        for at, value in enumerate(values)
    ]


def rows_in(row: dict[str, Any]) -> float:
    """Of a row of a term's table. A correction knows only how many tuning saw."""
    return sum(row["counts"]) if "counts" in row else row.get("rows", 1)


def worth_showing(rows: Floats, evidence: Floats, most: int | None) -> Integers:
    """The places of the commonest values and of the most telling, in their own order."""
    if most is None or len(rows) <= most:
        return np.arange(len(rows))
    decibans = in_decibans(evidence, 0).clip(-DECISIVE, DECISIVE)
    # Both ends, since with a rare class all the strongest values may speak for the same one.
    telling = decibans[0] if len(decibans) == 2 else np.ptp(decibans, axis=0)
    orders = [np.argsort(key, kind="stable")[:most] for key in (-rows, -telling, telling)]
    turns = np.stack(orders if len(decibans) == 2 else orders[:2], 1).ravel()
    return np.sort(list(dict.fromkeys(turns.tolist()))[:most])


def monotone_note(rises: str | None, view: View) -> Summary:
    return {} if rises is None else {"monotone": view.classes.get(rises, rises)}
