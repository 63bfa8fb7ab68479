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

from deciban.columns.cells.gaps import amounts
from deciban.columns.cells.values import MISSING
from deciban.columns.features.calendar import CalendarPart
from deciban.columns.features.kinds import DATES, Axis, Bins, Category, Number
from deciban.errors import DecibanError, listed
from deciban.export.calendar import clock_changes, part_of
from deciban.export.exportable import Table, check_keys, spellings, tables
from deciban.export.graph import Graph, Tensor
from deciban.export.searches import NO_CODE, Search, of_bins, of_keys, searched
from deciban.predict.decisions import TIE
from deciban.program.blocks import Block, Linear, Lookup, Quadratic
from deciban.program.densities import Elliptical, Projection
from deciban.program.program import Program

_OUTPUTS = "prediction", "probabilities"
_MOST_CELLS = 1 << 24  # Their numbers are worked out in single precision.
_MOST_NUMBERS = 200_000_000  # A file holds 2 GiB.


def to_onnx(program: Program) -> bytes:
    check_keys(program)
    if taken := [name for name in program.columns if name in ("", *_OUTPUTS)]:
        raise DecibanError(f"No input can be named {listed(taken)}. Rename it, and train again.")
    writer, labels = _Writer(program), program.classes.labels
    graph, scores = writer.graph, writer.scores()
    shares = graph.op("Softmax", scores, axis=1, name="probabilities")
    # Ties, also but for rounding, go to the first.
    chosen = graph.op("ArgMax", shares - np.linspace(0, TIE, len(labels)), axis=1, keepdims=0)
    array = np.array(labels, object if isinstance(labels[0], str) else None)
    graph.op("Gather", array, chosen, name="prediction")
    outputs = [("prediction", array.dtype.type), ("probabilities", np.float64, len(labels))]
    return graph.model(outputs, {"classes": json.dumps(labels)})


class _Writer:
    def __init__(self, program: Program) -> None:
        self._program, self.graph, self._inputs = program, Graph(program.columns), {}
        for name, column in program.columns.items():
            dtype = object if column.type == "category" else np.float64
            self._inputs[name] = self.graph.input(
                name, dtype, *[column.length] * bool(column.length)
            )
            for mark in amounts(column.gaps) if column.type == "number" else ():
                x = self._inputs[name]
                self._inputs[name] = self.graph.op(
                    "Where", self.graph.op("Equal", x, mark), math.nan, x
                )
        self._refusals: list[Tensor] = []

    def scores(self) -> Tensor:
        """Rows × classes."""
        op, program = self.graph.op, self._program
        lookups = [
            one
            for block in program.blocks
            if isinstance(block, Lookup)
            for one in tables(block)
            if one.evidence.any()
        ]
        parts = [self._curves(block) for block in program.blocks if not isinstance(block, Lookup)]
        can_rule_out = bool(parts) or not all(np.isfinite(one.evidence).all() for one in lookups)
        parts += [self._lookups(lookups) if lookups else self._zeros() + program.intercept]
        scores: Tensor = reduce(add, parts)
        if can_rule_out:
            scores = op("Where", op("IsNaN", scores), -math.inf, scores)
            scores = op("Where", self._is_hopeless(scores), program.log_prior, scores)
        return reduce(add, self._refusals, scores)

    def _is_hopeless(self, scores: Tensor) -> Tensor:
        return self.graph.op("Not", self._is_finite(self.graph.op("ReduceMax", scores, axes=[1])))

    def _is_finite(self, x: Tensor) -> Tensor:
        return self.graph.op("Less", self.graph.op("Abs", x), math.inf)

    def _zeros(self) -> Tensor:
        """Rows × 1, for a model without any evidence."""
        rows = self.graph.op("Shape", next(iter(self._inputs.values())), end=1)
        return self.graph.op("Expand", 0.0, rows).with_axis(1)

    def _stacked(self, columns: Sequence[Tensor], count: int) -> Tensor:
        """Rows × `count`, from that many columns, some of them perhaps end to end already."""
        op = self.graph.op
        return op("Transpose", op("Reshape", op("Concat", *columns, axis=0), np.array([count, -1])))

    def _number(self, number: Number) -> Tensor:
        op, x = self.graph.op, self._inputs[number.column]
        if isinstance(number, CalendarPart):
            clock = op(
                "Floor",
                op(
                    "Where",
                    op("And", op("Greater", x, DATES[0]), op("Less", x, DATES[1])),
                    x,
                    math.nan,
                ),
            )
            if number.zone:
                search = Search(0, *clock_changes(number), 0.0, {0: 1.0})
                offsets = searched(clock.with_axis(1), [search], [0.0])
                clock += offsets.sum(1).cast(np.float64)
            return part_of(clock, number.part, lambda fraction: op("Floor", fraction))
        if number.span:
            is_outside = op(
                "Or", op("Less", x, float(number.span[0])), op("Greater", x, float(number.span[1]))
            )
            return op("Where", is_outside, math.nan, x)
        return x

    def _lookups(self, lookups: list[Table]) -> Tensor:
        """One node finds the cell of every table, and one gathers those rows, and the intercept."""
        op, intercept = self.graph.op, self._program.intercept
        table = np.concatenate(
            [np.zeros_like(intercept), intercept, *(one.evidence for one in lookups)]
        )
        if len(table) > _MOST_CELLS or table.size > _MOST_NUMBERS:
            raise DecibanError(
                "The model is too large for ONNX. Group its categories, or use deciban serve."
            )
        strides = defaultdict[Axis, dict[int, float]](dict)
        for at, one in enumerate(lookups, 1):
            for axis, stride in zip(one.axes, one.strides, strict=True):
                strides[axis][at] = stride
        bins = [axis for axis in strides if isinstance(axis, Bins)]
        categories = [axis for axis in strides if isinstance(axis, Category)]
        numbers = list(dict.fromkeys(axis.unbounded for axis in bins))
        spelt = self._spellings(categories)
        places = {one: at for at, one in enumerate([*numbers, *spelt])}
        ids = {text: at for at, text in enumerate(dict.fromkeys(chain(*spelt.values())))}
        searches = [
            Search(places[axis.unbounded], *of_bins(axis), axis.size - 1.0, strides[axis])
            for axis in bins
        ]
        searches += [
            Search(
                places[axis.column], *of_keys(axis, spelt[axis.column], ids), NO_CODE, strides[axis]
            )
            for axis in categories
        ]
        columns = list(map(self._number, numbers))
        if spelt:
            texts = op("Concat", *(self._inputs[name] for name in spelt), axis=0)
            known: dict[str, Any] = {
                "keys_strings": [text.encode(errors="replace") for text in ids],
                "values_int64s": [*ids.values()],
            }
            columns.append(op("LabelEncoder", texts, default_int64=-1, **known).cast(np.float64))
        starts = np.cumsum([1, 1, *(len(one.evidence) for one in lookups[:-1])]).tolist()
        cells = searched(self._stacked(columns, len(places)), searches, starts)
        return op("Gather", table, op("Relu", cells).cast(np.int64)).sum(1)

    def _spellings(self, axes: Sequence[Category]) -> dict[str, dict[str, str]]:
        """By column, the key of each text."""
        keys = defaultdict[str, dict[str, None]](dict)
        for axis in axes:
            keys[axis.column].update(dict.fromkeys(axis.keys or ()))
        if emptied := [name for name in keys if "" in keys[name]]:
            raise DecibanError(
                f"In ONNX an empty string is a gap, but it is a value of {listed(emptied)}. "
                "Make those cells missing, or give them a name, and train again."
            )
        columns = self._program.columns
        return {name: spellings(columns[name], [*keys[name]]) | {"": MISSING} for name in keys}

    def _curves(self, block: Block) -> Tensor:
        op = self.graph.op
        if isinstance(block, Projection):
            x = self._inputs[block.feature.column]
            is_whole = self._is_finite((x * 0.0).sum(1, keep=True))
            scores = (
                self._clipped(x, block.feature.bounds) - block.centre
            ) @ block.slope + block.intercept
            is_usual = self._is_finite((scores * 0.0).sum(1, keep=True))
            return op("Where", op("And", is_whole, is_usual), scores, 0.0)
        features: Any = block.features
        x = self._stacked(list(map(self._number, features)), len(features))
        is_there = self._is_finite(x)
        if isinstance(block, Quadratic):
            distances = (x.with_axis(1) - block.centre) * block.scale
            return op(
                "Where", is_there.with_axis(1), op("Sub", block.peak, distances * distances), 0.0
            ).sum(2)
        present = is_there.cast(np.float64)
        if isinstance(block, Elliptical):
            return self._ellipses(block, x, is_there, present)
        assert isinstance(block, Linear)
        x = op("Where", is_there, x, 0.0)
        # Where the library raises an error for a negative count, the probabilities are NaN.
        self._refusals.append(op("Where", op("Less", x, 0.0), math.nan, 0.0).sum(1, keep=True))
        x = (
            x
            if block.threshold is None
            else op("Greater", x, float(block.threshold)).cast(np.float64) * present
        )

        def lines(of: Linear) -> Tensor:
            return (
                x @ of.slope.T
                if of.intercept is None
                else x @ of.slope.T + present @ of.intercept.T
            )

        if block.zeros is None:
            return lines(block)
        bar = op("Max", op("ReduceMax", order := lines(block.zeros), axes=[1]), 0.0) - 1e-9
        return op("Where", op("Less", order, bar), -math.inf, lines(block))

    def _ellipses(self, block: Elliptical, x: Tensor, is_there: Tensor, present: Tensor) -> Tensor:
        """The formula of `Elliptical`, on classes × rows × numbers."""
        op, parts = self.graph.op, []
        distances = op("Where", is_there, self._clipped(x, block.bounds) - block.mean[:, None], 0.0)
        for deviation, whitening, freedom, weight in (one for one in block.densities if one.weight):
            lower = np.tril(whitening)
            doubts = (np.tril(whitening, -1) * deviation[:, None]) ** 2
            misses, variances = distances @ lower.mT, op("Sub", 1.0, present) @ doubts.mT + 1.0
            squares = (misses * misses / variances * present).sum(2)
            peaks = np.log(whitening.diagonal(0, 1, 2))[:, None]
            logs = ((op("Log", variances) * -0.5 + peaks) * present).sum(2)
            fall = (
                op("Log", squares / freedom + 1.0) * (present.sum(1) + freedom)
                if freedom > 0
                else squares
            )
            parts.append(op("Transpose", (logs - fall * 0.5) * weight))
        return reduce(add, parts or [self._zeros()])

    def _clipped(self, x: Tensor, bounds: Any) -> Tensor:
        if not len(bounds):
            return x
        return self.graph.op(
            "Min", self.graph.op("Max", x, np.array(bounds[0])), np.array(bounds[1])
        )
