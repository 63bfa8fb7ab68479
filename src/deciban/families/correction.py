"""Corrections in the cells of one, two or three columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import structs

from deciban.buffers import Array, Floats
from deciban.families.base import require
from deciban.families.descriptions import SHOWN_VALUES, Summary, described, lift, table_rows
from deciban.families.fixed_tables import Fixed, NoCounts, TableSettings, packed, stored, unpacked
from deciban.features.column import Column
from deciban.features.grid import Grid
from deciban.features.kinds import Axis, Bins, Category, Columns, Cross
from deciban.scoring.blocks import Lookup

_SHOWN_BINS = {2: 6, 3: 4}


class CorrectionSettings(TableSettings, frozen=True):
    rows: list[bytes]
    """How many of tuning's rows each cell had, as far as 16 bits go."""


class Correction(Fixed[Axis | Cross, CorrectionSettings]):
    settings_type, feature_type = CorrectionSettings, (Category, Bins, Cross)

    @classmethod
    def of(
        cls, name: str, terms: Sequence[tuple[Axis | Cross, Array, Array]], classes: Sequence[str]
    ) -> Self:
        """From each term's feature, its cells × classes, and the rows in each cell."""
        features, tables, rows = zip(*terms, strict=True)
        settings = CorrectionSettings(tuple(classes), [*map(stored, tables)], [*map(packed, rows)])
        return cls(name, features, (1.0,) * len(features), settings)

    def block(self, classes: Sequence[str]) -> Lookup:
        return Lookup.of(self._grid, *self._tables(classes))

    def describe(self, statistics: NoCounts, sizes: Floats, columns: Columns) -> Iterator[Summary]:
        terms = zip(
            self.features, self._tables(statistics.classes), self.settings.rows, strict=True
        )
        for feature, table, content in terms:
            rows = unpacked(content, len(table)).clip(0) * 1.0
            term = described(feature, self.name, {}, 1.0, lift(table, rows, sizes))
            shown = np.arange(len(rows))
            if isinstance(feature, Cross):
                feature, table, rows = _coarser(feature, table, rows)
                telling = np.argsort(-np.sqrt(rows) * np.ptp(table, axis=1), kind="stable")
                shown = np.sort(telling[rows[telling] > 0][:SHOWN_VALUES])
            values = [feature.label(code, columns).value for code in shown.tolist()]
            lines = table_rows(values, table[shown].T, 1.0)
            for line, count in zip(lines, rows[shown].tolist(), strict=True):
                line["rows"] = count
            if isinstance(feature, Bins):
                term["edges"] = list(feature.edges)
                term["shown_edges"] = list(map(list, zip(*feature.bounds, strict=True)))
            yield term | {"corrects": True, "table": lines}

    def validate(self, columns: Mapping[str, Column]) -> None:
        super().validate(columns)
        require(all(one.keys for one in self.features if isinstance(one, Category)))
        for content, cells in zip(self.settings.rows, self._grid.sizes.tolist(), strict=True):
            unpacked(content, cells)

    def _tables(self, classes: Sequence[str]) -> Iterator[Floats]:
        for at, cells in enumerate(self._grid.sizes.tolist()):
            yield self.settings.table(at, cells, classes) * self.weights[at]

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self.features)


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
