"""A row's own values, as its reasons show them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from deciban.buffers import Integers
from deciban.columns.cells.values import MISSING
from deciban.columns.features.axes import Bins, Category
from deciban.columns.features.kinds import Columns, Feature, Label, Number, OfColumn
from deciban.columns.rows import OneRow, Rows


def first_alike(rows: Rows, sources: Sequence[OfColumn]) -> Integers:
    """For each row, the first that has the same values, so that those are worded once."""
    firsts = np.zeros(rows.size, np.int32)
    for at, source in enumerate(sources):
        if (more := rows.known.get(key := ("first alike", source.column, source.name))) is None:
            rows.known[key] = more = _firsts(_cells(rows, source))
        firsts = _firsts(firsts.astype(np.int64) * rows.size + more) if at else more
    return firsts


def own_label(rows: Rows, feature: Feature, row: int) -> Label:
    """Each column's value, and the bin too where the user asked for bins."""
    if len(feature.columns) > 1:
        labels = [value_label(rows, source, row) for source in feature.sources]
        return Label(*map(" & ".join, zip(*labels, strict=True)))
    label = value_label(rows, feature.sources[0], row)
    if not (isinstance(feature, Bins) and feature.is_named):
        return label
    if np.isnan(number := feature.number.read(rows)[row]):
        return label
    shown = feature.label(bisect_left(feature.edges, number), rows.columns).value
    return label if shown == label.value else Label(*(f"{part} ({shown})" for part in label))


def value_label(rows: Rows, source: OfColumn, row: int) -> Label:
    if isinstance(rows, OneRow):  # Its values are at hand, without any array.
        cell = rows.values[source.column]
        if isinstance(source, Number) and cell is not None and not source.span and source.convert:
            cell = float(source.convert(cell))
        return _label(source, cell, rows.columns)
    if (known := rows.known.get(key := ("labels", source.column, source.name))) is None:
        cells = _cells(rows, source).tolist()
        if isinstance(source, Category):
            cells = list(map([*rows.category(source.column).keys, None].__getitem__, cells))
        rows.known[key] = known = cells, dict[Any, Label]()
    cells, labels = known
    if (label := labels.get(cell := cells[row])) is None:
        labels[cell] = label = _label(source, cell, rows.columns)
    return label


def _label(source: OfColumn, cell: Any, columns: Columns) -> Label:
    if isinstance(source, Number):
        return source.label(math.nan if cell is None else float(cell), columns)
    if isinstance(source, Category):
        return source.label(MISSING if cell is None else cell, columns)
    return Label(source.column, source.column)


def _cells(rows: Rows, source: OfColumn) -> np.ndarray:
    if isinstance(source, Number):
        return rows.number(source.column) if source.span else source.read(rows)
    is_category = isinstance(source, Category)
    return rows.category(source.column).codes if is_category else np.zeros(rows.size)


def _firsts(cells: np.ndarray) -> Integers:
    _, firsts, which = np.unique(cells, True, True)
    return firsts.astype(np.int32)[which]
