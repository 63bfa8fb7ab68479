"""A program as one SELECT."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from deciban.buffers import Floats
from deciban.columns.features.kinds import Number, Numbers
from deciban.errors import DecibanError, note, quoted
from deciban.export.dialects import RUN, SqlDialect, dialect_named
from deciban.export.exportable import LookupTable, telling_tables
from deciban.export.sql_inputs import SqlInputs
from deciban.export.steps import QuerySteps, Sql, joined, sql, total
from deciban.predict.decisions import TIE
from deciban.program.blocks import Block, Density, Elliptical, Linear, Lookup, Quadratic
from deciban.program.program import PRIOR, Program
from deciban.units import DECIBANS

# Not every engine has infinity, and PostgreSQL fails on overflow and underflow.
_RULED_OUT, _STILL_POSSIBLE = -1e300, -1e299
_FARTHEST, _NEAREST, _LEAST_EXPONENT = 1e149, 1e-100, -690.0
_SHORT_ARRAY, _MOST_LONG_ARRAYS = 2000, 50  # Each long one adds a join to the plan.

SqlTerm = tuple[str, list[Sql | None]]
"""A name, and each class's evidence unless that is always 0."""


def to_sql(
    program: Program, table: Any, dialect_name: str, keep: Collection[str], decibans: bool
) -> str:
    dialect, parts = dialect_named(dialect_name), _table_parts(table)
    writer, classes = _QueryWriter(program, dialect), program.classes
    outputs = [
        (name, writer.inputs.cell(name))
        for name in dict.fromkeys([keep] if isinstance(keep, str) else map(str, keep or ()))
    ]
    terms: list[SqlTerm] = [
        (PRIOR, [sql("{}", score) for score in _bounded(program.intercept[0])]),
        *writer.terms(),
    ]
    shares = writer.probabilities(terms := writer.merged(terms) if decibans else terms)
    outputs += [("prediction", writer.prediction(shares))]
    outputs += zip((f"p_{name}" for name in classes.names), shares, strict=True)
    for name, evidence in terms if decibans else ():
        headings = (f"{name}: {of_class}" for of_class in classes.names)
        outputs += zip(headings, writer.decibans(evidence), strict=True)
    if (twice := Counter(name for name, _ in outputs).most_common(1)[0])[1] > 1:
        raise DecibanError(
            f"The query would have two columns named {quoted(twice[0])}. Keep fewer."
        )
    query = writer.steps.query(parts, outputs)
    if dialect.translated_to is None:
        return query
    caution = (
        f"SQL for {dialect.translated_to} is not run by deciban's tests, unlike {', '.join(RUN)}."
    )
    note(f"{caution} Compare its answers with predict.")
    return f"/* {caution} */\n{query}"


def _table_parts(table: Any) -> list[str]:
    if isinstance(table, str):
        return table.split(".") if re.fullmatch(r"\w+(\.\w+){0,2}", table) else [table]
    if not (isinstance(table, Sequence) and table and all(isinstance(part, str) for part in table)):
        raise DecibanError(f"table is a name, or the parts of one, not {quoted(table)}.")
    return list(table)


def _bounded(evidence: Any) -> list[float]:
    return list(np.clip(evidence, _RULED_OUT, None).tolist())


class _QueryWriter:
    def __init__(self, program: Program, dialect: SqlDialect) -> None:
        self._program, self._dialect, self.steps = program, dialect, QuerySteps(dialect)
        self._tables = telling_tables(program)
        axes = [axis for table in self._tables for axis in table.axes]
        self.inputs = SqlInputs(self.steps, dialect, program.columns, axes)
        self._classes = range(len(program.log_prior))
        self._refusals: list[Sql] = []
        lengths = sorted(len(table.evidence) for table in self._tables for _ in self._classes[1:])
        self._long = max([_SHORT_ARRAY, *lengths[:-_MOST_LONG_ARRAYS]])

    def terms(self) -> Iterator[SqlTerm]:
        yield from map(self._lookup, self._tables)
        for block in self._program.blocks:
            if not isinstance(block, Lookup):
                yield from self._curves(block)

    def merged(self, terms: Sequence[SqlTerm]) -> list[SqlTerm]:
        """Those over the same columns as one, as in an explanation, with each value named."""
        names: dict[frozenset[str], str] = {}
        groups = defaultdict[str, list[list[Sql | None]]](list)
        for name, evidence in terms:
            groups[names.setdefault(frozenset(name.split(" & ")), name)].append(evidence)
        return [
            (name, [self._sum(of_class) for of_class in zip(*group, strict=True)])
            for name, group in groups.items()
        ]

    def probabilities(self, terms: Sequence[SqlTerm]) -> list[Sql]:
        named = self.steps.named
        scores = [self._sum([evidence[c] for _, evidence in terms]) for c in self._classes]
        best, prior = named(self._greatest(scores)), _bounded(self._program.log_prior)
        pattern = "CASE WHEN {0} < {1} THEN {2} WHEN {3} - {0} < {4} THEN 0 ELSE EXP({3} - {0}) END"
        odds = [
            named(sql(pattern, best, _STILL_POSSIBLE, math.exp(fallback), score, _LEAST_EXPONENT))
            for score, fallback in zip(scores, prior, strict=True)
        ]
        whole = total(odds)
        # Where the library raises an error, or the engine cannot read a number.
        if refusals := [*self._refusals, *self.inputs.misread.values()]:
            is_refused = joined("({})", " OR ", refusals)
            whole = sql("CASE WHEN {} THEN NULL ELSE {} END", is_refused, whole)
        return [named(of_class / named(whole)) for of_class in odds]

    def prediction(self, shares: list[Sql]) -> Sql:
        bar = self.steps.named(self._greatest(shares) - TIE)
        cases = [
            sql("WHEN {} >= {} THEN {}", share, bar, self._label(label))
            for share, label in zip(shares, self._program.classes.labels, strict=True)
        ]
        return sql("CASE {} END", joined("{}", " ", cases))

    def decibans(self, evidence: list[Sql | None]) -> list[Sql]:
        """Centred over the classes that are not ruled out. The others get NULL."""
        pattern = "CASE WHEN {0} > {1} THEN {0} END"
        known = [sql(pattern, score or 0.0, _STILL_POSSIBLE) for score in evidence]
        count = total([sql("CASE WHEN {} IS NULL THEN 0 ELSE 1 END", score) for score in known])
        whole = total([sql("COALESCE({}, 0)", score) for score in known])
        mean = self.steps.named(whole / sql("NULLIF({}, 0)", count))
        return [(score - mean) * DECIBANS for score in known]

    def _sum(self, parts: Sequence[Sql | None]) -> Sql:
        whole = total([part for part in parts if part is not None])
        return self.steps.named(sql("CAST({} AS {})", whole, self._dialect.double))

    def _greatest(self, values: Sequence[Sql]) -> Sql:
        return joined(self._dialect.greatest + "({})", ", ", values)

    def _label(self, label: Any) -> Sql | float | str:
        if isinstance(label, str):
            return self._dialect.string(label)
        return str(label).upper() if isinstance(label, int) else label

    def _lookup(self, table: LookupTable) -> SqlTerm:
        both = zip(map(self.inputs.code, table.axes), table.strides, strict=True)
        cell = self.steps.named(
            total([sql("{} * {}", code, str(by)) if by > 1 else code for code, by in both])
        )
        # Only differences count, so the first class needs no table, unless it is ever ruled out.
        first = table.evidence[:, :1]
        evidence = table.evidence - np.where(np.isfinite(first), first, 0)
        is_long = len(evidence) > self._long

        def picked(cells: Floats) -> Sql:
            pick = self._dialect.picked(_bounded(cells), cell.text, is_long=is_long)
            return Sql(f"COALESCE({pick}, 0)", cell.uses)

        return table.feature.name, [picked(cells) if cells.any() else None for cells in evidence.T]

    def _curves(self, block: Block) -> Iterator[SqlTerm]:
        features: Any = block.features
        numbers = list(map(self.inputs.finite, features))
        if isinstance(block, Quadratic):
            for at, (feature, x) in enumerate(zip(features, numbers, strict=True)):
                yield feature.name, [_parabola(block, c, at, x) for c in self._classes]
        elif isinstance(block, Linear):
            yield from self._lines(block, features, numbers)
        else:
            assert isinstance(block, Elliptical)
            yield from self._ellipses(block, Numbers(tuple(features)).name, numbers)

    def _lines(
        self, block: Linear, features: list[Number], numbers: list[Sql]
    ) -> Iterator[SqlTerm]:
        self._refusals += [sql("{} < 0", x) for x in numbers]
        lines = [[_line(block, c, at, x) for c in self._classes] for at, x in enumerate(numbers)]
        yield from zip((feature.name for feature in features), lines, strict=True)
        if zeros := block.zeros:
            orders = [
                self._sum([_line(zeros, c, at, x) for at, x in enumerate(numbers)])
                for c in self._classes
            ]
            bar = self.steps.named(self._greatest([*orders, sql("{}", 0.0)]) - 1e-9)
            pattern = "CASE WHEN {} < {} THEN {} ELSE 0 END"
            name = f"zero counts in {Numbers(tuple(features)).name}"
            yield name, [sql(pattern, order, bar, _RULED_OUT) for order in orders]

    def _ellipses(self, block: Elliptical, name: str, numbers: list[Sql]) -> Iterator[SqlTerm]:
        named = self.steps.named
        pattern = "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END"
        clipped = [
            named(sql(pattern, x, *ends))
            for x, ends in zip(numbers, block.bounds.T.tolist(), strict=True)
        ]
        gaps = [named(sql("CASE WHEN {} IS NULL THEN 1 ELSE 0 END", x)) for x in numbers]
        count = named(sql("{} - {}", len(gaps), total(gaps)))
        for density in (density for density in block.densities if density.weight):
            score = partial(self._density, density, clipped, gaps, count)
            yield name, [score(c, block.mean[c]) for c in self._classes]

    def _density(
        self, density: Density, numbers: list[Sql], gaps: list[Sql], count: Sql, c: int, mean: Any
    ) -> Sql:
        """The formula of `Elliptical`."""
        distances = [sql("COALESCE({}, 0)", x - at) for x, at in zip(numbers, mean, strict=True)]
        squares, logs = [], []
        for j, row in enumerate(density.whitening[c]):
            weights = [(k, w) for k, w in enumerate(row[: j + 1].tolist()) if w]
            miss = total([distances[k] * w for k, w in weights])
            doubts = [gaps[k] * (w * density.deviation[c, k]) ** 2 for k, w in weights if k < j]
            with_gaps = total([sql("{}", 1.0), *doubts])
            variance = self.steps.named(
                sql("CASE WHEN {} < {} THEN {} ELSE 1 END", count, len(gaps), with_gaps)
            )
            squares.append(
                sql("CASE WHEN {} = 0 THEN POWER({}, 2) / {} ELSE 0 END", gaps[j], miss, variance)
            )
            logs.append(sql("(1 - {}) * ({} - LN({}) / 2)", gaps[j], math.log(row[j]), variance))
        distance = total(squares)
        fall = distance / 2
        if density.freedom > 0:
            fall = sql("({0} + {1}) / 2 * LN(1 + {2} / {0})", density.freedom, count, distance)
        return self.steps.named((total(logs) - fall) * density.weight)


def _parabola(block: Quadratic, c: int, at: int, x: Sql) -> Sql | None:
    peak, scale = max(block.peak[c, at], _RULED_OUT), block.scale[c, at]
    if not scale:
        return sql("CASE WHEN {} IS NULL THEN 0 ELSE {} END", x, peak) if peak else None
    pattern = (
        "CASE WHEN {0} IS NULL THEN 0 WHEN ABS({1}) > {2} THEN {3} WHEN ABS({1}) < {4} THEN {5} "
        "ELSE {5} - POWER({1} * {6}, 2) END"
    )
    far, near = min(_FARTHEST / abs(float(scale)), 1e308), _NEAREST / abs(scale)
    return sql(pattern, x, x - block.centre[c, at], far, _RULED_OUT, near, peak, scale)


def _line(block: Linear, c: int, at: int, x: Sql) -> Sql | None:
    start, slope = 0.0 if block.intercept is None else block.intercept[c, at], block.slope[c, at]
    if not (start or slope):
        return None
    if block.threshold is None:
        return sql("COALESCE({} + {} * {}, 0)", start, x, slope)
    pattern = "CASE WHEN {0} > {1} THEN {2} WHEN {0} IS NULL THEN 0 ELSE {3} END"
    return sql(pattern, x, block.threshold, start + slope, start)
