"""Corrections in the cells of one, two or three columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec import structs

from deciban.buffers import Floats
from deciban.columns.column import Column
from deciban.columns.features.axes import Axis, Bins, Category, Cross, Grid
from deciban.families.base import Amount, require
from deciban.families.descriptions import (
    CorrectionTerm,
    TermSummary,
    ValueTable,
    View,
    worth_showing,
)
from deciban.families.fixed_tables import Fixed, NoCounts, TableSettings, unpacked
from deciban.program.blocks import Lookup
from deciban.units import DECIBANS

_SHOWN_BINS = {2: 6, 3: 4}


class CorrectionSettings(TableSettings, frozen=True):
    rows: list[bytes]
    """How many of tuning's rows each cell had, as far as 16 bits go."""
    gains: list[Amount]
    """The nats a row by which each lowered the held-out loss."""


class Correction(Fixed[Axis | Cross, CorrectionSettings]):
    settings_type, feature_type = CorrectionSettings, (Category, Bins, Cross)

    def block(self, classes: Sequence[str]) -> Lookup:
        return Lookup.of(self._grid, *self._tables(classes))

    def statistics(self) -> NoCounts:
        return NoCounts(self._rows)

    def describe(self, statistics: NoCounts, sizes: Floats, view: View) -> Iterator[TermSummary]:
        tables = self._tables(statistics.classes)
        terms = zip(self.features, tables, self._rows, self.settings.gains, strict=True)
        for feature, table, rows, gain in terms:
            shares, shown = None, np.arange(len(rows))
            if isinstance(feature, Cross):
                shares = _shares(table.reshape(*feature.shape, -1), rows.reshape(feature.shape))
                if view.values is not None:
                    feature, table, rows = _coarser(feature, table, rows)
                    shown = np.flatnonzero(rows)
                    shown = shown[worth_showing(rows[shown], table[shown].T, view.values)]
            values = [feature.label(code, view.columns).value for code in shown.tolist()]
            lines = structs.replace(ValueTable.of(values, table[shown].T, 1.0), rows=rows[shown])
            yield CorrectionTerm(
                feature, self.name, {}, 1.0, gain * DECIBANS, shares=shares, table=lines
            )

    def validate(self, columns: Mapping[str, Column]) -> None:
        super().validate(columns)
        require(all(feature.keys for feature in self.features if isinstance(feature, Category)))
        require(self._rows)  # Raises unless each unpacks to its term's cells.

    def _tables(self, classes: Sequence[str]) -> Iterator[Floats]:
        for at, cells in enumerate(self._grid.sizes.tolist()):
            yield self.settings.table(at, cells, classes) * self.weights[at]

    @cached_property
    def _rows(self) -> list[Floats]:
        cells = self._grid.sizes.tolist()
        return [rows.clip(0) * 1.0 for rows in map(unpacked, self.settings.rows, cells)]

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self.features)


def _shares(table: Floats, rows: Floats) -> list[float]:
    """For each axis, in proportion to how much the table varies along it."""
    weights, spreads = rows[..., None] + 1e-9, []
    for axis in range(rows.ndim):
        mean = (table * weights).sum(axis, keepdims=True) / weights.sum(axis, keepdims=True)
        spreads.append(float((weights * (table - mean) ** 2).sum()) + 1e-30)
    return [spread / sum(spreads) for spread in spreads]


def _coarser(cross: Cross, table: Floats, rows: Floats) -> tuple[Cross, Floats, Floats]:
    """The same over a few wide bins that a person can read, each with the mean of its rows."""
    sums, axes = np.c_[table * rows[:, None], rows].reshape(*cross.shape, -1), list(cross.axes)
    for at, axis in enumerate(cross.axes):
        if isinstance(axis, Bins):
            step = math.ceil((axis.size - 1) / _SHOWN_BINS[len(axes)])
            sums = np.add.reduceat(sums, [*range(0, axis.size - 1, step), axis.size - 1], at)
            axes[at] = structs.replace(axis, edges=axis.edges[step - 1 :: step])
    sums = sums.reshape(-1, sums.shape[-1])
    return Cross(tuple(axes)), sums[:, :-1] / sums[:, -1:].clip(1), sums[:, -1]
