"""A row's own values, as its reasons show them."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from deciban.buffers import Integers
from deciban.cells.values import MISSING
from deciban.features.kinds import Bins, Category, Feature, Label, Number, OfColumn
from deciban.features.rows import Rows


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
    if (
        isinstance(feature, Bins)
        and feature.is_named
        and not np.isnan(x := feature.number.read(rows)[row])
    ):
        shown = feature.label(bisect_left(feature.edges, x), rows.columns).value
        return label if shown == label.value else Label(*(f"{part} ({shown})" for part in label))
    return label


def value_label(rows: Rows, source: OfColumn, row: int) -> Label:
    if (label := rows.known.get(key := ("label", source.column, source.name, row))) is None:
        if isinstance(source, Number):
            label = source.label(float(_cells(rows, source)[row]), rows.columns)
        elif isinstance(source, Category):
            codes, keys = rows.category(source.column)
            label = source.label(keys[codes[row]] if codes[row] >= 0 else MISSING, rows.columns)
        else:
            label = Label(source.column, source.column)
        rows.known[key] = label
    return label


def _cells(rows: Rows, source: OfColumn) -> np.ndarray:
    if isinstance(source, Number):
        return rows.number(source.column) if source.span else source.read(rows)
    return (
        rows.category(source.column).codes if isinstance(source, Category) else np.zeros(rows.size)
    )


def _firsts(cells: np.ndarray) -> Integers:
    _, firsts, which = np.unique(cells, True, True)
    return firsts.astype(np.int32)[which]
