"""Terms as data for `Model.summary`, and a row's factors as a student would write them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.features.kinds import Feature, Label
from deciban.units import DECIBANS, in_decibans

Summary = dict[str, Any]

SHOWN_VALUES = 100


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


def information(joint: Floats) -> float:
    """The mutual information, in decibans, of a classes × values table of counts."""
    total = joint.sum()
    if not total > 0:
        return 0.0
    classes, values = joint.nonzero()
    shares = joint[classes, values] / total
    expected = np.log(joint.sum(1)[classes] / total) + np.log(joint.sum(0)[values] / total)
    return max(0.0, float((shares * (np.log(shares.clip(1e-300)) - expected)).sum()) * DECIBANS)


def mean_gain(labels: Integers, scores: Floats, sizes: Floats) -> float:
    """The decibans by which some rows' evidence raises their own classes, on average."""
    usual = np.logaddexp.reduce(scores + np.log(sizes / sizes.sum()), 1)
    return max(0.0, float((scores[np.arange(len(labels)), labels] - usual).mean()) * DECIBANS)


def lift(table: Floats, rows: Floats, sizes: Floats) -> float:
    """The information of a cells × classes table of evidence, were it all that is known."""
    odds = np.exp(table - table.max(1, keepdims=True)) * sizes
    return information((odds * (rows / odds.sum(1))[:, None]).T)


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


def commonest(totals: Floats) -> Integers:
    """The places of the values worth showing, in their own order."""
    return np.sort(np.argsort(-totals, kind="stable")[:SHOWN_VALUES])
