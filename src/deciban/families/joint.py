"""Terms over two or three columns at once, which say what the columns say only together."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta

from deciban.buffers import Array, Floats, Integers
from deciban.columns.features.axes import Axis, Cross, Grid
from deciban.families.base import Amount, Settings, View
from deciban.families.descriptions import TableTerm, TermSummary, ValueTable, worth_showing
from deciban.families.gridded import CellCounts, CellEvidence, Gridded
from deciban.families.information import held_out_information
from deciban.families.leave_one_out import Evidence, Float32s, HeldOutRows, Tried
from deciban.families.statistics import Part


class JointSettings(Settings, frozen=True):
    strength: Annotated[float, Meta(gt=0, le=1e120)]
    overlap: Amount

    def alone(self, counts: Array, shares: Array) -> Array:
        """log P(c | cell) / P(c) for the cells of one axis."""
        return np.log((counts / shares + self.strength) / (np.add.reduce(counts) + self.strength))

    def together(self, counts: Array, separate: Array, order: Any, shares: Array) -> Array:
        """log P(c | joint cell) / P(c), less most of `separate`, the sum of the axes' own evidence.

        The estimate starts from `strength` rows at the geometric mean of the axes' estimates.
        """
        guess = np.exp(separate * (1 / order))
        guess *= self.strength / np.add.reduce(guess * shares)
        guess += counts / shares
        guess /= np.add.reduce(counts) + self.strength
        return np.log(guess, out=guess) - self.overlap * separate


class JointCounts(CellCounts):
    """Keeps each term's sums along its axes up to date, which would cost a row far more anew."""

    def __init__(self, family: "Joint") -> None:
        super().__init__(family.grid)
        self._margin_of, self.margins = family.margin_of, np.empty(0)
        self.summed: Floats | None = None
        """The margins hold for as long as this is the table of cells."""

    def add(self, part: Part) -> None:
        super().add(part)
        if "touched" in part and self.summed is self.tables["cells"]:
            self.margins[:, self._margin_of[:, part["touched"]]] += part["cells"][:, None]
            self.margins[:, -1] = 0
        else:
            self.summed = None


class Joint(Gridded[Cross, JointSettings]):
    settings_type, feature_type, reads = JointSettings, Cross, ()

    def statistics(self) -> JointCounts:
        return JointCounts(self)

    def evidence(self, statistics: CellCounts, sizes: Floats, for_all: bool) -> CellEvidence:
        assert isinstance(statistics, JointCounts)
        if for_all or statistics.summed is not statistics.tables["cells"]:
            sums = [margin for _, _, of_term in self._tables(statistics) for margin in of_term]
            statistics.margins = np.hstack([*sums, np.zeros((len(sizes), 1))])
            statistics.summed = statistics.tables["cells"]
        margins, settings = statistics.margins, self.settings
        shares = (sizes / np.add.reduce(sizes))[:, None]
        every: Any = (settings.alone(margins, shares), margins.any(0)) if for_all else None

        def of(cells: Integers) -> Array:
            places = self.margin_of.take(cells, 1)
            if every:
                alone, is_seen = every[0].take(places, 1), every[1][places]
            else:
                sums = margins.take(places, 1)
                alone, is_seen = settings.alone(sums, shares[..., None]), sums.any(0)
            counts = statistics.tables["cells"].take(cells, 1)
            order = self._orders[self.term_of[cells]]
            evidence = settings.together(counts, np.add.reduce(alone, 1), order, shares)
            return evidence * (np.add.reduce(is_seen) == order)

        return of

    def leave_one_out(self, statistics: CellCounts, held_out: HeldOutRows) -> Tried[Self]:
        sizes = held_out.sizes_left
        shares = (sizes + 1e-3 * held_out.row_weight) / sizes.sum(0).clip(1e-30)

        def left(counts: Floats, codes: Integers) -> Float32s:
            return np.maximum(held_out.without_own(counts, codes), 0)

        axes = Grid(list(dict.fromkeys(axis for cross in self.features for axis in cross.axes)))
        axis_codes = dict(zip(axes.features, axes.codes(axes.cells(held_out.rows)), strict=True))
        every = self.grid.codes(self.grid.cells(held_out.rows))
        alone: dict[Axis, tuple[Array, Any]] = {}
        evidence = []
        for (cross, counts, margins), codes in zip(self._tables(statistics), every, strict=True):
            for axis, sums in zip(cross.axes, margins, strict=True):
                if axis not in alone:
                    on_axis = left(sums, axis_codes[axis])
                    alone[axis] = self.settings.alone(on_axis, shares), on_axis.any(0)
            separate, is_seen = alone[cross.axes[0]]
            for axis in cross.axes[1:]:
                separate, is_seen = separate + alone[axis][0], is_seen & alone[axis][1]
            scores = self.settings.together(left(counts, codes), separate, len(cross.axes), shares)
            evidence.append(Evidence(scores if is_seen.all() else scores * is_seen))
        return self, evidence

    def describe(self, statistics: CellCounts, sizes: Floats, view: View) -> Iterator[TermSummary]:
        def told(counts: Floats) -> float:
            return held_out_information(counts.reshape(len(sizes), -1), view.row_weight)

        evidence_of = self.evidence(statistics, sizes, True)
        for at, (cross, counts, margins) in enumerate(self._tables(statistics)):
            shown = np.flatnonzero(counts.any(0))
            evidence = evidence_of(shown + self.grid.starts[at])
            picked = worth_showing(counts[:, shown].sum(0), evidence, view.values)
            shown, evidence = shown[picked], evidence[:, picked]
            values = [cross.label(code, view.columns).value for code in shown.tolist()]
            whole, cube = told(counts), counts.reshape(-1, *cross.shape)
            needed = [max(whole - told(cube.sum(axis + 1)), 1e-12) for axis in range(len(margins))]
            carried = max(whole - max(map(told, margins)), 1e-3 * whole)
            yield TableTerm(
                *self._basics(at, {"strength": self.settings.strength}, carried),
                shares=[part / sum(needed) for part in needed],
                table=ValueTable.of(values, evidence, self.weights[at], counts[:, shown]),
            )

    @cached_property
    def margin_of(self) -> Integers:
        """3 × cells: where each cell's margins stand. A pair's third is the last, which is zero."""
        places, first = np.full((3, self.grid.total), -1, np.int32), 0
        for at, cross in enumerate(self.features):
            for axis, codes in enumerate(np.indices(cross.shape, np.int32)):
                places[axis, self.cells_of(at)] = first + codes.ravel()
                first += cross.shape[axis]
        return places

    def _tables(self, statistics: CellCounts) -> Iterator[tuple[Cross, Floats, list[Floats]]]:
        """Each term, its counts, and for each of its axes those summed over the others."""
        for cross, counts in zip(self.features, self.by_term(statistics), strict=True):
            table, axes = counts.reshape(-1, *cross.shape), range(1, len(cross.axes) + 1)
            others = [tuple(other for other in axes if other != axis) for axis in axes]
            yield cross, counts, list(map(table.sum, others))

    @cached_property
    def _orders(self) -> Floats:
        return np.array([len(cross.axes) for cross in self.features], np.float64)
