"""Numbers as bins: `binned`, and `kernel`, whose counts are smoothed across neighbouring bins."""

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
from deciban.families.base import Labels, Reasons, weighted
from deciban.families.tallies import Part, Tally

WIDTH_UNIT = 1 / 64
"""Kernel widths are in these shares of a column's rows, so a crowded bin lies far from the next."""


class Bins:
    """Codes for several columns. A bin holds its upper edge; the last code is a missing cell."""

    def __init__(self, columns: Sequence[str], edges: Sequence[Sequence[float]]) -> None:
        self.columns = columns
        self.sizes = np.array([len(own) + 2 for own in edges], np.int64)
        self._edges = np.array([edge for own in edges for edge in own], np.float64)
        self._starts = np.concatenate([[0], np.cumsum(self.sizes - 2)])

    def codes(self, rows: Rows) -> Integers:
        """Columns × rows."""
        codes = np.empty((len(self.columns), rows.size), np.int32)
        if self.columns:
            _core.find_bins(rows.numbers(self.columns), self._edges, self._starts, codes)
            codes[[at for at, name in enumerate(self.columns) if name not in rows.cells]] = -1
        return codes


def spread(totals: Floats, width: float) -> Floats:
    """How much a row in one cell counts in each other. The missing cell has no neighbours."""
    matrix = np.eye(len(totals))
    present = totals[:-1]
    if width > 0 and present.sum() > 0:
        ranks = (present.cumsum() - present / 2) / (present.sum() * width * WIDTH_UNIT)
        nearness = np.exp(np.maximum(-0.5 * (ranks[:, None] - ranks) ** 2, -50))
        matrix[:-1, :-1] = nearness
    return matrix


def smoothed(counts: Floats, matrix: Floats) -> Floats:
    """The product, without BLAS, whose threads can change the last digits."""
    return np.einsum("ca,ab->cb", counts, matrix)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Binned(cells.Smoothed[Tally, Floats]):
    edges: list[list[float]]
    widths: list[float]
    ranges: list[list[float]]
    """Per column, the least and greatest value that planning saw."""
    whole: list[bool]
    """Per column, whether those were all integers, so that a bin reads "31 to 38"."""

    def tally(self) -> Tally:
        return Tally(cells=int(self.bins.sizes.sum()))

    def count(self, rows: Rows, labels: Labels) -> Part:
        codes, sizes = _core.Matrix(self.bins.codes(rows).T), self.bins.sizes
        return {"cells": cells.count_cells(codes, sizes, self._members, int(sizes.sum()), labels)}

    def by_column(self, tally: Tally) -> list[Floats]:
        return np.split(tally.tables["cells"], self.bins.sizes.cumsum()[:-1], axis=1)

    def prepare(self, tally: Tally, sizes: Floats) -> Floats:
        evidence = np.concatenate(self._evidence(tally, sizes), axis=1)
        return cells.lookup_table(weighted(evidence, np.repeat(self.weights, self.bins.sizes)))

    def score(self, prepared: Floats, rows: Rows, scores: Floats) -> None:
        codes = _core.Matrix(self.bins.codes(rows).T)
        _core.add_cells(codes, self.bins.sizes, self._members, prepared, scores)

    def explain(self, prepared: Floats, rows: Rows) -> Iterator[Reasons]:
        starts = self.bins.sizes.cumsum() - self.bins.sizes
        for at, (name, codes) in enumerate(zip(self.columns, self.bins.codes(rows), strict=True)):
            values = describing.shown_bins(self.edges[at], rows.columns[name], self.whole[at])
            evidence = prepared[np.where(codes < 0, -1, codes + starts[at])]
            yield Reasons(name, values, codes % len(values), evidence)

    def unfamiliar(self, prepared: Floats, rows: Rows) -> Iterator[tuple[str, float]]:
        for name, limits in zip(self.columns, self.ranges, strict=True):
            values = rows.number(name)
            values = values[~np.isnan(values)]
            if len(values) and limits:
                yield name, ((values < limits[0]) | (values > limits[1])).mean()

    def describe(
        self, tally: Tally, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        tables = zip(self.by_column(tally), self._evidence(tally, sizes), strict=True)
        for at, (counts, evidence) in enumerate(tables):
            name, weight = self.columns[at], self.weights[at]
            values = describing.shown_bins(self.edges[at], columns[name], self.whole[at])
            shown = self._values(counts)
            counts, evidence = counts[:, :shown], evidence[:, :shown]
            width = {"width": self.widths[at]} if self.family == "kernel" else {}
            yield describing.described(
                [name],
                self.family,
                self.smoothing(at) | width,
                weight,
                describing.information(np.exp(evidence) * sizes[:, None]),
                edges=self.edges[at],
                values=shown,
                present=counts.sum(1).tolist(),
                table=describing.table_rows(
                    values[:shown], evidence, weight, counts=counts, probabilities=np.exp(evidence)
                ),
            )

    def _values(self, counts: Floats) -> int:
        """V: the bins, and the missing cell if it is evidence and has been counted."""
        return int(counts.shape[1] - (not (self.learns_missing and counts[:, -1].any())))

    def _evidence(self, tally: Tally, sizes: Floats) -> list[Floats]:
        pseudo, found = self.pseudo_counts(sizes), []
        for at, counts in enumerate(self.by_column(tally)):
            values = self._values(counts)
            smooth = smoothed(counts, spread(counts.sum(0), self.widths[at]))[:, :values]
            totals = counts[:, :values].sum(1, keepdims=True)
            evidence = np.zeros_like(counts)
            evidence[:, :values] = cells.backed_off(
                smooth, totals, pseudo[:, at, None], values, self.backoff
            )
            found.append(evidence)
        return found

    @cached_property
    def bins(self) -> Bins:
        return Bins(self.columns, self.edges)

    @cached_property
    def _members(self) -> Integers:
        return cells.alone(len(self.columns))
