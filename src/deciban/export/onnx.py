"""A program as an ONNX graph. A node costs a row about a microsecond, so few do much each."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from operator import add
from typing import Any

import numpy as np

from deciban.columns.cells.values import MISSING, gap_amounts
from deciban.columns.features.axes import Axis, Bins
from deciban.columns.features.kinds import DATES, CalendarPart, Number
from deciban.errors import DecibanError, listed
from deciban.export.calendar import clock_changes, part_of
from deciban.export.exportable import LookupTable, keys_by_column, spellings, telling_tables
from deciban.export.graph import Graph, Tensor
from deciban.export.searches import NO_CODE, Search, of_bins, of_keys, searched
from deciban.predict.decisions import TIE
from deciban.program.blocks import Block, Elliptical, Linear, Lookup, Projection, Quadratic
from deciban.program.program import Program

_OUTPUTS = "prediction", "probabilities"
_MOST_CELLS = 1 << 24  # Their numbers are worked out in single precision.
_MOST_NUMBERS = 200_000_000  # A file holds 2 GiB.


def to_onnx(program: Program) -> bytes:
    if taken := [name for name in program.columns if name in ("", *_OUTPUTS)]:
        raise DecibanError(f"No input can be named {listed(taken)}. Rename it, and train again.")
    writer, labels = _GraphWriter(program), program.classes.labels
    graph, scores = writer.graph, writer.scores()
    shares = graph.op("Softmax", scores, axis=1, name="probabilities")
    # Ties, also but for rounding, go to the first.
    chosen = graph.op("ArgMax", shares - np.linspace(0, TIE, len(labels)), axis=1, keepdims=0)
    array = np.array(labels, object if isinstance(labels[0], str) else None)
    graph.op("Gather", array, chosen, name="prediction")
    outputs = [("prediction", array.dtype.type), ("probabilities", np.float64, len(labels))]
    return graph.model(outputs, {"classes": json.dumps(labels)})


class _GraphWriter:
    def __init__(self, program: Program) -> None:
        self._program, self.graph, self._inputs = program, Graph(program.columns), {}
        for name, column in program.columns.items():
            dtype = object if column.type == "category" else np.float64
            x = self.graph.input(name, dtype, *[column.length] * bool(column.length))
            for marker in gap_amounts(column.gaps) if column.type == "number" else ():
                x = x.op("Equal", marker).choose(math.nan, x)
            self._inputs[name] = x
        self._refusals: list[Tensor] = []

    def scores(self) -> Tensor:
        """Rows × classes."""
        program, tables = self._program, telling_tables(self._program)
        parts = [self._curves(block) for block in program.blocks if not isinstance(block, Lookup)]
        can_rule_out = bool(parts) or not all(np.isfinite(table.evidence).all() for table in tables)
        parts += [self._lookups(tables) if tables else self._zeros() + program.intercept]
        scores: Tensor = reduce(add, parts)
        if can_rule_out:
            scores = scores.op("IsNaN").choose(-math.inf, scores)
            is_hopeless = scores.op("ReduceMax", axes=[1]).is_finite().op("Not")
            scores = is_hopeless.choose(program.log_prior, scores)
        return reduce(add, self._refusals, scores)

    def _zeros(self) -> Tensor:
        """Rows × 1, for a model without any evidence."""
        rows = next(iter(self._inputs.values())).op("Shape", end=1)
        return self.graph.op("Expand", 0.0, rows).with_axis(1)

    def _stacked(self, columns: Sequence[Tensor], count: int) -> Tensor:
        """Rows × `count`, from that many columns, some of them perhaps end to end already."""
        joined = self.graph.op("Concat", *columns, axis=0)
        return joined.op("Reshape", np.array([count, -1])).op("Transpose")

    def _number(self, number: Number) -> Tensor:
        x = self._inputs[number.column]
        if isinstance(number, CalendarPart):
            clock = ((x > DATES[0]) & (x < DATES[1])).choose(x, math.nan).op("Floor")
            if number.zone:
                search = Search(0, *clock_changes(number), 0.0, {0: 1.0})
                offsets = searched(clock.with_axis(1), [search], [0.0])
                clock += offsets.sum(1).cast(np.float64)
            return part_of(clock, number.part, lambda fraction: fraction.op("Floor"))
        if number.span:
            low, high = map(float, number.span)
            return ((x < low) | (x > high)).choose(math.nan, x)
        return x

    def _lookups(self, tables: list[LookupTable]) -> Tensor:
        """One node finds the cell of every table, and one gathers those rows, and the intercept."""
        intercept, evidence = self._program.intercept, [table.evidence for table in tables]
        whole = np.concatenate([np.zeros_like(intercept), intercept, *evidence])
        if len(whole) > _MOST_CELLS or whole.size > _MOST_NUMBERS:
            raise DecibanError(
                "The model is too large for ONNX. Group its categories, or use deciban serve."
            )
        strides = defaultdict[Axis, dict[int, float]](dict)
        for at, table in enumerate(tables, 1):
            for axis, stride in zip(table.axes, table.strides, strict=True):
                strides[axis][at] = stride
        numbers = list(dict.fromkeys(axis.unbounded for axis in strides if isinstance(axis, Bins)))
        spelt = self._spellings(keys_by_column(strides))
        places = {source: at for at, source in enumerate([*numbers, *spelt])}
        ids = {text: at for at, text in enumerate(dict.fromkeys(chain(*spelt.values())))}
        searches = []
        for axis, factors in strides.items():
            if isinstance(axis, Bins):
                search = Search(places[axis.unbounded], *of_bins(axis), axis.size - 1.0, factors)
            else:
                edges, codes = of_keys(axis, spelt[axis.column], ids)
                search = Search(places[axis.column], edges, codes, NO_CODE, factors)
            searches.append(search)
        columns = list(map(self._number, numbers))
        if spelt:
            numbered = self.graph.op("Concat", *(self._inputs[name] for name in spelt), axis=0).op(
                "LabelEncoder",
                default_int64=-1,
                keys_strings=[text.encode(errors="replace") for text in ids],
                values_int64s=[*ids.values()],
            )
            columns.append(numbered.cast(np.float64))
        starts = np.cumsum([1, 1, *map(len, evidence[:-1])]).tolist()
        cells = searched(self._stacked(columns, len(places)), searches, starts)
        return self.graph.op("Gather", whole, cells.op("Relu").cast(np.int64)).sum(1)

    def _spellings(self, keys: dict[str, list[str]]) -> dict[str, dict[str, str]]:
        """By column, the key of each text."""
        if emptied := [name for name in keys if "" in keys[name]]:
            raise DecibanError(
                f"In ONNX an empty string is a gap, but it is a value of {listed(emptied)}. "
                "Make those cells missing, or give them a name, and train again."
            )
        columns = self._program.columns
        return {name: spellings(columns[name], keys[name]) | {"": MISSING} for name in keys}

    def _curves(self, block: Block) -> Tensor:
        if isinstance(block, Projection):
            return _projection(block, self._inputs[block.feature.column])
        features: Any = block.features
        x = self._stacked(list(map(self._number, features)), len(features))
        is_there = x.is_finite()
        if isinstance(block, Quadratic):
            distances = (x.with_axis(1) - block.centre) * block.scale
            parabolas = self.graph.op("Sub", block.peak, distances * distances)
            return is_there.with_axis(1).choose(parabolas, 0.0).sum(2)
        if isinstance(block, Elliptical):
            return self._ellipses(block, x, is_there)
        assert isinstance(block, Linear)
        return self._lines(block, is_there.choose(x, 0.0), is_there.cast(np.float64))

    def _lines(self, block: Linear, x: Tensor, present: Tensor) -> Tensor:
        # Where the library raises an error for a negative count, the probabilities are NaN.
        self._refusals.append((x < 0.0).choose(math.nan, 0.0).sum(1, keep=True))
        if block.threshold is not None:
            x = (x > float(block.threshold)).cast(np.float64) * present

        def lines(of: Linear) -> Tensor:
            slopes = x @ of.slope.T
            return slopes if of.intercept is None else slopes + present @ of.intercept.T

        if block.zeros is None:
            return lines(block)
        order = lines(block.zeros)
        bar = order.op("ReduceMax", axes=[1]).op("Max", 0.0) - 1e-9
        return (order < bar).choose(-math.inf, lines(block))

    def _ellipses(self, block: Elliptical, x: Tensor, is_there: Tensor) -> Tensor:
        """The formula of `Elliptical`, on classes × rows × numbers."""
        present, parts = is_there.cast(np.float64), []
        distances = is_there.choose(_clipped(x, block.bounds) - block.mean[:, None], 0.0)
        densities = (density for density in block.densities if density.weight)
        for deviation, whitening, freedom, weight in densities:
            doubts = (np.tril(whitening, -1) * deviation[:, None]) ** 2
            misses = distances @ np.tril(whitening).mT
            variances = self.graph.op("Sub", 1.0, present) @ doubts.mT + 1.0
            fall = (misses * misses / variances * present).sum(2)
            peaks = np.log(whitening.diagonal(0, 1, 2))[:, None]
            logs = ((variances.op("Log") * -0.5 + peaks) * present).sum(2)
            if freedom > 0:
                fall = (fall / freedom + 1.0).op("Log") * (present.sum(1) + freedom)
            parts.append(((logs - fall * 0.5) * weight).op("Transpose"))
        return reduce(add, parts or [self._zeros()])


def _projection(block: Projection, x: Tensor) -> Tensor:
    is_whole = (x * 0.0).sum(1, keep=True).is_finite()
    scores = (_clipped(x, block.feature.bounds) - block.centre) @ block.slope + block.intercept
    is_usual = (scores * 0.0).sum(1, keep=True).is_finite()
    return (is_whole & is_usual).choose(scores, 0.0)


def _clipped(x: Tensor, bounds: Any) -> Tensor:
    return x.op("Max", np.array(bounds[0])).op("Min", np.array(bounds[1])) if len(bounds) else x
