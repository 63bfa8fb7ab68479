"""A program's every number as a table, from which a row can be worked out by hand."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Array, Floats
from deciban.columns.cells.values import MISSING
from deciban.columns.features.calendar import CalendarPart
from deciban.columns.features.kinds import Axis, Category, Columns, Number, Numbers
from deciban.export.exportable import check_keys, tables
from deciban.program.blocks import Block, Linear, Lookup, Quadratic
from deciban.program.densities import Elliptical, Projection
from deciban.program.program import PRIOR, Program
from deciban.units import DECIBANS, in_decibans

_OF_AN_AXIS = "column", "is", "value", "above", "up_to"
_NUMBERS = "part", "count", "above", "up_to"

Line = tuple[dict[str, Any], Array]
"""Its cells, and its number for each class."""


def scorecard(program: Program, sizes: Floats, counts: Sequence[Floats | None]) -> pa.RecordBatch:
    """`counts` has, for each block, the rows in each cell or with each number."""
    check_keys(program)
    prior = {"term": PRIOR, "kind": "add", "count": sizes.sum()}
    parts = [[(prior, in_decibans(program.intercept[0], 0))]]
    for block, of_block in zip(program.blocks, counts, strict=True):
        parts += (
            _lookups(block, of_block, program.columns)
            if isinstance(block, Lookup)
            else [list(_curves(block, of_block))]
        )
    lines = [
        ({"part": at} | cells, numbers)
        for at, part in enumerate(parts, 1)
        for cells, numbers in part
    ]
    names = ["part", "term", "kind", "label", "count"]
    used = {name for cells, _ in lines for name in cells}
    names += [
        f"{one}_{at}"
        for at in (1, 2, 3)
        if f"column_{at}" in used or at == 1
        for one in _OF_AN_AXIS
    ]
    arrays = [_array(name, [cells.get(name) for cells, _ in lines]) for name in names]
    numbers = np.array([np.broadcast_to(one, len(sizes)) for _, one in lines]) + 0.0
    arrays += map(buffers.from_numpy, numbers.T.copy())
    return pa.RecordBatch.from_arrays(
        arrays, names + [f"decibans_{name}" for name in program.classes.names]
    )


def _array(name: str, cells: list[Any]) -> pa.Array:
    if not name.startswith(_NUMBERS):
        return buffers.from_strings(cells)
    numbers = np.array(cells, np.float64)
    return buffers.from_numpy(numbers, np.isfinite(numbers))


def _lookups(block: Lookup, counts: Floats | None, columns: Columns) -> Iterator[list[Line]]:
    for table, first in zip(tables(block), block.grid.starts.tolist(), strict=False):
        axes = [_conditions(axis, at, columns) for at, axis in enumerate(table.axes, 1)]
        yield [
            (
                {key: value for _, cells in conditions for key, value in cells.items()}
                | {
                    "term": table.feature.name,
                    "kind": "add",
                    "label": " & ".join(label for label, _ in conditions),
                }
                | {"count": None if counts is None else counts[first + at]},
                decibans,
            )
            for at, (conditions, decibans) in enumerate(
                zip(product(*axes), in_decibans(table.evidence, 1), strict=True)
            )
        ]


def _conditions(axis: Axis, number: int, columns: Columns) -> list[tuple[str, dict[str, Any]]]:
    """For each code: its words, and the cells that say exactly which rows have it."""
    tests: list[dict[str, Any]]
    if isinstance(axis, Category):
        name, shown = axis.column, columns[axis.column].shown
        tests = [
            {"is": "gap"} if key == MISSING else {"is": "value", "value": shown(key)}
            for key in axis.keys or ()
        ]
    else:
        name, (low, high) = _name(axis.number), axis.number.span or (-math.inf, math.inf)
        low = math.nextafter(low, -math.inf)
        tests = [
            {"is": "between", "above": max(above, low), "up_to": min(up_to, high)}
            for above, up_to in zip((low, *axis.edges), (*axis.edges, high), strict=True)
        ] + [{"is": "gap"}]
    return [
        (
            axis.label(code, columns).phrase,
            {f"{key}_{number}": cell for key, cell in ({"column": name} | test).items()},
        )
        for code, test in enumerate(tests)
    ]


def _name(number: Number) -> str:
    return (
        f"{number.name} in {number.zone}"
        if isinstance(number, CalendarPart) and number.zone
        else number.name
    )


def _curves(block: Block, counts: Floats | None) -> Iterator[Line]:
    if isinstance(block, Projection):
        yield from _projection(block)
        return
    features: Any = block.features

    def lines(kind: str, table: Array, term: str | None = None) -> Iterator[Line]:
        for at, feature in enumerate(features):
            low, high = feature.span or (-math.inf, math.inf)
            cells = {"term": term or feature.name, "kind": kind, "column_1": _name(feature)}
            cells |= {"above_1": math.nextafter(low, -math.inf), "up_to_1": high}
            yield cells | {"count": None if counts is None else counts[at]}, table[..., at]

    if isinstance(block, Quadratic):
        yield from lines("peak", block.peak * DECIBANS)
        yield from lines("centre", block.centre)
        yield from lines("scale", block.scale * math.sqrt(DECIBANS))
    elif isinstance(block, Linear):
        for start, one, unit in (("", block, DECIBANS), ("zeros ", block.zeros, 1)):
            if one and one.intercept is not None:
                yield from lines(f"{start}constant", one.intercept * unit)
            if one:
                yield from lines(
                    start + ("per unit" if one.threshold is None else "if above 0"),
                    one.slope * unit,
                )
    else:
        assert isinstance(block, Elliptical)
        term = Numbers(tuple(features)).name
        for kind, table in (
            ("low", block.bounds[0]),
            ("high", block.bounds[1]),
            ("mean", block.mean),
        ):
            yield from lines(kind, table, term)
        for density in (one for one in block.densities if one.weight):
            yield {"term": term, "kind": "weight"}, np.array(density.weight * DECIBANS)
            yield {"term": term, "kind": "freedom"}, np.array(density.freedom)
            yield from lines("deviation", density.deviation, term)
            for j, k in zip(*np.tril_indices(len(features)), strict=True):
                pair = {"column_1": _name(features[j]), "column_2": _name(features[k])}
                yield {"term": term, "kind": "whitening"} | pair, density.whitening[:, j, k]


def _projection(block: Projection) -> Iterator[Line]:
    name, bounds = block.feature.name, block.feature.bounds
    yield {"term": name, "kind": "vector constant", "column_1": name}, block.intercept * DECIBANS
    rows: list[tuple[str, Any]] = [
        *zip(("low", "high"), bounds, strict=False),
        ("mean", block.centre),
        ("slope", block.slope * DECIBANS),
    ]
    for kind, table in rows:
        for at, numbers in enumerate(table):
            yield (
                {"term": name, "kind": kind, "column_1": name, "value_1": str(at + 1)},
                np.array(numbers),
            )
