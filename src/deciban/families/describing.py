"""Values and terms in the user's own words."""

import datetime
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from deciban.buffers import Floats, Integers
from deciban.columns.column import Column
from deciban.columns.rows import Rows
from deciban.families.base import DECIBANS, in_decibans, weighted

SHOWN_VALUES = 100
SHOWN_WORDS = 20
_EPOCH = datetime.datetime(1970, 1, 1)
_LATEST = 2.5e11


def shown_number(value: float, column: Column, digits: int = 6) -> str:
    if not np.isfinite(value):
        return "missing" if np.isnan(value) else str(value)
    if column.type == "date" and -6e10 < value < _LATEST:
        moment = _EPOCH + datetime.timedelta(seconds=round(value))
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"


def shown_numbers(rows: Rows, name: str) -> tuple[list[str], Integers]:
    values, codes = np.unique(rows.number(name).astype(np.float64), return_inverse=True)
    column = rows.columns[name]
    return [shown_number(value, column, 10) for value in values.tolist()], codes


def shown_bins(edges: Sequence[float], column: Column, whole: bool) -> list[str]:
    """A name for each bin and for the missing cell. `whole` says that values are integers."""
    if not edges:
        return ["any value", "missing"]

    def show(value: float) -> str:
        if column.type == "date" and np.diff(edges).min(initial=np.inf) >= 86_400:
            value -= value % 86_400
        return shown_number(value, column)

    tops = [show(np.floor(edge) if whole else edge) for edge in edges]
    bottoms = [show(np.floor(edge) + 1 if whole else edge) for edge in edges]
    inner = [
        top if whole and bottom == top else f"{bottom} to {top}"
        for (bottom, _), (_, top) in pairwise(zip(bottoms, tops, strict=True))
    ]
    return [f"up to {tops[0]}", *inner, f"over {tops[-1]}", "missing"]


def information(joint: Floats) -> float:
    """The mutual information, in decibans, of a classes × values table of counts."""
    total = joint.sum()
    if not total > 0:
        return 0.0
    classes, values = joint.nonzero()
    shares = joint[classes, values] / total
    expected = np.log(joint.sum(1)[classes] / total) + np.log(joint.sum(0)[values] / total)
    return max(0.0, float((shares * (np.log(shares.clip(1e-300)) - expected)).sum()) * DECIBANS)


def described(
    columns: list[str],
    family: str,
    smoothing: dict[str, Any],
    weight: float,
    carried: float,
    **more: Any,
) -> dict[str, Any]:
    """The keys that every term has. `carried` is its information before its weight."""
    return {
        "term": " & ".join(columns),
        "columns": columns,
        "family": family,
        "smoothing": smoothing,
        "weight": weight,
        "evidence": weight * carried,
    } | more


def table_rows(
    values: Sequence[str], evidence: Floats, weight: float, **tables: Floats
) -> list[dict[str, Any]]:
    """One row a value, with a number per class from each classes × values table."""
    tables["decibans"] = in_decibans(weighted(evidence, weight), 0)
    lists = {name: table.T.tolist() for name, table in tables.items()}
    return [
        {"value": value} | {name: rows[at] for name, rows in lists.items()}
        for at, value in enumerate(values)
    ]


def commonest(totals: Floats) -> Integers:
    """The places of the values worth showing, in their own order."""
    return np.sort(np.argsort(-totals, kind="stable")[:SHOWN_VALUES])
