"""Terms over two or three columns at once, which say what the columns say only together."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.columns.column import Column
from deciban.columns.rows import Rows
from deciban.families import cells, describing
from deciban.families.base import Array, Labels, Reasons, Terms
from deciban.families.binned import Bins
from deciban.families.tallies import Part, Tally

Axis = dict[str, Any]
"""A column on coarse cells: its `column`, with `edges` and `whole`, or with `keys`."""


class Axes:
    """Codes for axes. A category without a cell of its own has code -1."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = axes
        numeric = [axis for axis in axes if "edges" in axis]
        self._bins = Bins([axis["column"] for axis in numeric], [axis["edges"] for axis in numeric])
        self._places = [{key: at for at, key in enumerate(axis.get("keys", ()))} for axis in axes]
        self.sizes = np.array(
            [len(axis["edges"]) + 2 if "edges" in axis else len(axis["keys"]) for axis in axes]
        )

    def codes(self, rows: Rows) -> list[Integers]:
        binned, found = iter(self._bins.codes(rows)), []
        for axis, places in zip(self.axes, self._places, strict=True):
            if "edges" in axis:
                found.append(next(binned))
            else:
                codes, keys = rows.category(axis["column"])
                cell_of = np.array([*(places.get(key, -1) for key in keys), -1], np.int32)
                found.append(cell_of.take(codes))
        return found

    def shown(self, at: int, columns: Mapping[str, Column]) -> list[str]:
        axis = self.axes[at]
        column = columns[axis["column"]]
        if "edges" in axis:
            return describing.shown_bins(axis["edges"], column, axis["whole"])
        return [column.shown(key) for key in axis["keys"]]


def padded_members(members: Sequence[Sequence[int]]) -> Integers:
    """Terms × 3, as the kernels take them."""
    return np.array([[*own, -1, -1][:3] for own in members], np.int64).reshape(-1, 3)


def axis_evidence(counts: Array, shares: Array, strength: float) -> Array:
    """log P(c | cell) / P(c) for one column's coarse cells."""
    return np.log((counts / shares + strength) / (counts.sum(0) + strength))  # type: ignore[no-any-return]


def joint_evidence(
    counts: Array, separate: Array, order: int, shares: Array, strength: float, overlap: float
) -> Array:
    """log P(c | joint cell) / P(c), less most of `separate`, the sum of the axes' own evidence.

    The estimate starts from `strength` rows at the geometric mean of the axes' estimates.
    """
    guess = np.exp(separate * (1 / order))
    guess *= strength / (guess * shares).sum(0)
    guess += counts / shares
    guess /= counts.sum(0) + strength
    return np.log(guess, out=guess) - overlap * separate


@dataclass(frozen=True)
class Joint(Terms[Tally, Floats]):
    axes: list[Axis]
    members: list[list[int]]
    strength: float
    overlap: float

    def tally(self) -> Tally:
        return Tally(cells=int(self._starts[-1]))

    def count(self, rows: Rows, labels: Labels) -> Part:
        codes, total = _core.Matrix(self.coder.codes(rows)), int(self._starts[-1])
        return {"cells": cells.count_cells(codes, self.coder.sizes, self._members, total, labels)}

    def by_term(self, tally: Tally) -> list[Floats]:
        """Each term's counts, with the class first and then an axis a column."""
        parts = np.split(tally.tables["cells"], self._starts[1:-1], axis=1)
        return [
            part.reshape(-1, *self.coder.sizes[own])
            for part, own in zip(parts, self.members, strict=True)
        ]

    def prepare(self, tally: Tally, sizes: Floats) -> Floats:
        tables = [self._evidence(counts, sizes) for counts in self.by_term(tally)]
        weights = np.repeat(self.weights, np.diff(self._starts))
        return cells.lookup_table(np.concatenate(tables, axis=1) * weights)

    def score(self, prepared: Floats, rows: Rows, scores: Floats) -> None:
        codes = _core.Matrix(self.coder.codes(rows))
        _core.add_cells(codes, self.coder.sizes, self._members, prepared, scores)

    def explain(self, prepared: Floats, rows: Rows) -> Iterator[Reasons]:
        axis_codes = self.coder.codes(rows)
        for at, own in enumerate(self.members):
            codes = joint_codes([axis_codes[axis] for axis in own], self.coder.sizes[own])
            values = [*self._shown(own, rows.columns), "other"]
            evidence = prepared.take(np.where(codes < 0, -1, codes + self._starts[at]), 0)
            yield Reasons(" & ".join(self._names(own)), values, codes % len(values), evidence)

    def describe(
        self, tally: Tally, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        for own, weight, counts in zip(
            self.members, self.weights, self.by_term(tally), strict=True
        ):
            flat, values = counts.reshape(len(counts), -1), self._shown(own, columns)
            alone = max(
                describing.information(margin(counts, k).reshape(len(counts), -1))
                for k in range(len(own))
            )
            shown = describing.commonest(flat.sum(0))
            shown = shown[flat[:, shown].any(0)]
            evidence = self._evidence(counts, sizes)[:, shown]
            yield describing.described(
                self._names(own),
                self.family,
                {"strength": self.strength},
                weight,
                max(0.0, describing.information(flat) - alone),
                table=describing.table_rows(
                    [values[k] for k in shown], evidence, weight, counts=flat[:, shown]
                ),
            )

    def _evidence(self, counts: Floats, sizes: Floats) -> Floats:
        order = counts.ndim - 1
        shares = (sizes / sizes.sum()).reshape(-1, *[1] * order)
        margins = [margin(counts, axis) for axis in range(order)]
        separate: Any = sum(axis_evidence(own, shares, self.strength) for own in margins)
        evidence = joint_evidence(counts, separate, order, shares, self.strength, self.overlap)
        for own in margins:
            evidence *= own.any(0)
        return evidence.reshape(len(counts), -1)

    def _names(self, own: list[int]) -> list[str]:
        return [self.axes[axis]["column"] for axis in own]

    def _shown(self, own: list[int], columns: Mapping[str, Column]) -> list[str]:
        values = self.coder.shown(own[0], columns)
        for axis in own[1:]:
            names = self.coder.shown(axis, columns)
            values = [f"{first} & {last}" for first in values for last in names]
        return values

    @cached_property
    def coder(self) -> Axes:
        return Axes(self.axes)

    @cached_property
    def _members(self) -> Integers:
        return padded_members(self.members)

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum([0] + [math.prod(self.coder.sizes[own].tolist()) for own in self.members])


def joint_codes(codes: Sequence[Integers], sizes: Integers) -> Integers:
    """Each row's joint cell, or -1 where it has none on some axis."""
    cell = unknown = codes[0]
    for own, size in zip(codes[1:], sizes[1:].tolist(), strict=True):
        cell, unknown = cell * size + own, unknown | own
    return np.where(unknown < 0, np.int32(-1), cell)


def margin(counts: Floats, axis: int) -> Floats:
    others = tuple(k for k in range(1, counts.ndim) if k != axis + 1)
    return counts.sum(others, keepdims=True)  # type: ignore[no-any-return]
