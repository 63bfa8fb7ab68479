"""A program as one SELECT."""

import math
import re
import string
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from deciban.buffers import Floats
from deciban.columns.cells.clocks import is_named
from deciban.columns.cells.values import MISSING, gap_amounts, to_seconds
from deciban.columns.column import MOMENT, Column
from deciban.columns.features.axes import Axis, Bins, Category
from deciban.columns.features.kinds import DATES, CalendarPart, Columns, Number, Numbers
from deciban.errors import DecibanError, quoted
from deciban.export.calendar import clock_changes, converts, part_of, refuse_written_clock
from deciban.export.dialects import dialect_named, literal
from deciban.export.exportable import (
    ExportedStandIn,
    LookupTable,
    Unknown,
    exportable_program,
    exported_stand_ins,
    keys_by_column,
    spellings,
    telling_tables,
)
from deciban.export.steps import QuerySteps, Sql, joined, sql, total
from deciban.predict.decisions import TIE
from deciban.predict.predictor import Predictor
from deciban.program.blocks import Block, Density, Elliptical, Linear, Lookup, Quadratic
from deciban.program.program import PRIOR, Program
from deciban.program.stand_ins import rivals
from deciban.units import DECIBANS

# Not every engine has infinity, and PostgreSQL fails on overflow and underflow.
_RULED_OUT, _STILL_POSSIBLE = -1e301, -1e299
_FARTHEST, _NEAREST, _LEAST_EXPONENT = 1e149, 1e-100, -690.0
_SHORT_ARRAY, _MOST_LONG_ARRAYS = 2000, 50  # Each long one adds a join to the plan.

_NULL_OUTSIDE = "CASE WHEN {0} < {1} OR {0} > {2} THEN NULL"
_IF_NULL = "CASE WHEN {} IS NULL THEN {} ELSE {} END"
_ONLY_IF = "CASE WHEN {} THEN {} ELSE 0 END"
_SMALLEST = 1e-200  # PostgreSQL fails where a product would round to 0.
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

SqlTerm = tuple[str, list[Sql | None]]
"""A name, and each class's evidence unless that is always 0."""


def to_sql(
    predictor: Predictor,
    table: Any = "data",
    dialect: str = "duckdb",
    keep: Collection[str] = (),
    decibans: bool = False,
) -> str:
    program = exportable_program(predictor, takes_vectors=False)
    steps, parts = QuerySteps(dialect_named(dialect)), _table_parts(table)
    writer, classes = _QueryWriter(program, exported_stand_ins(predictor), steps), program.classes
    kept = dict.fromkeys([keep] if isinstance(keep, str) else map(str, keep or ()))
    outputs = [(name, writer.inputs.cell(name)) for name in kept]
    terms = list(writer.merged_terms() if decibans else writer.terms())
    shares = writer.probabilities(terms)
    outputs += [("prediction", writer.prediction(shares))]
    outputs += zip((f"p_{name}" for name in classes.names), shares, strict=True)
    for name, evidence in terms if decibans else ():
        headings = (f"{name}: {of_class}" for of_class in classes.names)
        outputs += zip(headings, writer.decibans(evidence), strict=True)
    name, times = Counter(name for name, _ in outputs).most_common(1)[0]
    if times > 1:
        raise DecibanError(f"The query would have two columns named {quoted(name)}. Keep fewer.")
    return steps.query(parts, outputs)


def _table_parts(table: Any) -> list[str]:
    if isinstance(table, str):
        return table.split(".") if re.fullmatch(r"\w+(\.\w+){0,2}", table) else [table]
    if not (isinstance(table, Sequence) and table and all(isinstance(part, str) for part in table)):
        raise DecibanError(f"table is a name, or the parts of one, not {quoted(table)}.")
    return list(table)


def _bounded(evidence: Any) -> list[float]:
    return list(np.clip(evidence, _RULED_OUT, None).tolist())


class _Inputs:
    """From a table's cells to the numbers and codes that blocks take. NULL is no evidence."""

    def __init__(self, steps: QuerySteps, columns: Columns, axes: Sequence[Axis]) -> None:
        self._named, self._dialect, self._columns = steps.named, steps.dialect, columns
        # All the axes of a column share one search.
        self._edges: dict[Number, set[float]] = {}
        for axis in axes:
            if isinstance(axis, Bins):
                self._edges.setdefault(axis.unbounded, set()).update(axis.edges)
        self._keys = keys_by_column(axes)
        self.misread: dict[str, Sql] = {}
        self._places: dict[Number | str, Sql] = {}

    def cell(self, name: str, pattern: str = "{0}") -> Sql:
        # Without the table's name, SQLite would take an unknown column for a string.
        return self._named(Sql(pattern.format(f"t.{self._dialect.identifier(name)}")))

    def finite(self, number: Number) -> Sql:
        ends = map(self._dialect.threshold, number.span or (-math.inf, math.inf))
        pattern = _NULL_OUTSIDE + " WHEN ABS({0}) < {3} THEN 0 ELSE {0} END"
        return self._named(sql(pattern, self._number(number), *ends, _SMALLEST))

    def code(self, axis: Axis) -> Sql:
        return self._named(self.unnamed_code(axis))

    def unnamed_code(self, axis: Axis) -> Sql:
        return self._bin(axis) if isinstance(axis, Bins) else self._category(axis)

    def lacks(self, need: Axis) -> Sql:
        """From one of the `needs` of a stand-in. It is never NULL."""
        if isinstance(need, Bins):
            return sql("{} IS NULL", self._number(need.number))
        return sql("{} IS NULL" if isinstance(need, Unknown) else "{} IS NOT NULL", self.code(need))

    def _number(self, number: Number) -> Sql:
        column = self._columns[number.column]
        if column.type == "date":
            return self._date(number, self._clock(column))
        value = self.cell(column.name, self._dialect.number)
        if self._dialect.misread:
            self.misread[column.name] = self.cell(column.name, self._dialect.misread)
        for mark in gap_amounts(column.gaps):
            value = self._named(sql("NULLIF({}, {})", value, self._dialect.threshold(mark)))
        return value

    def _clock(self, column: Column) -> Sql:
        """A date's seconds on the clock of its column."""
        name, dialect, keeps_offsets = column.name, self._dialect, self._dialect.name == "sqlite"
        if not keeps_offsets:
            refuse_written_clock(column, dialect.translated_to or dialect.name)
        if dialect.written and not is_named(column.zone) and (keeps_offsets or not column.zone):
            return self.cell(name, dialect.seconds.format(dialect.written))
        seconds = self.cell(name, dialect.seconds)
        if not column.zone and dialect.is_zoned:
            self.misread[name] = self.cell(name, f"({dialect.is_zoned} AND {{0}} IS NOT NULL)")
        if not converts(column):
            return seconds
        offset = self._offset(seconds, str(column.zone))
        if dialect.is_zoned:
            offset = sql(
                "CASE WHEN {} THEN {} ELSE 0 END", self.cell(name, dialect.is_zoned), offset
            )
        return self._named(seconds + offset)

    def _offset(self, seconds: Sql, zone: str, *, are_local: bool = False) -> Sql:
        lasts, offsets = clock_changes(zone, are_local=are_local)
        return self._search(self._floor(seconds), lasts, [*map(literal, offsets)])

    def _floor(self, fraction: Sql) -> Sql:
        return self._named(sql("CAST(FLOOR({}) AS {})", fraction, self._dialect.double))

    def _date(self, number: Number, clock: Sql) -> Sql:
        if number.zone:
            return self._named(clock - self._offset(clock, number.zone, are_local=True))
        if not isinstance(number, CalendarPart):
            return clock
        seconds = self._floor(sql("CASE WHEN {0} > {1} AND {0} < {2} THEN {0} END", clock, *DATES))
        return self._named(part_of(seconds, number.part, self._floor))

    def _bin(self, axis: Bins) -> Sql:
        edges, value = sorted(self._edges[axis.unbounded]), self._number(axis.unbounded)
        if axis.unbounded not in self._places:
            search = self._search(value, edges, list(map(str, range(len(edges) + 1))))
            place = sql(_IF_NULL, value, str(len(edges) + 1), search)
            self._places[axis.unbounded] = self._named(place)
        codes = [*(bisect_left(axis.edges, edge) for edge in edges), axis.size - 2, axis.size - 1]
        code = self._recoded(self._places[axis.unbounded], codes)
        if span := axis.number.span:
            ends = map(self._dialect.threshold, span)
            return sql(_NULL_OUTSIDE + " ELSE {3} END", value, *ends, code)
        return code

    def _category(self, axis: Category) -> Sql:
        name, column = axis.column, self._columns[axis.column]
        every = list(dict.fromkeys([MISSING, *self._keys[name]]))
        if name not in self._places:
            places = {key: at for at, key in enumerate(every)}
            value, known = (self._moments if converts(column) else self._texts)(column, places)
            cases = " ".join(f"WHEN {written} THEN {at}" for written, at in known.items())
            place = sql("CASE {} {} END", value, cases) if cases else Sql("NULL")
            self._places[name] = self._named(sql(_IF_NULL, value, "0", place))
        codes = {key: at for at, key in enumerate(axis.keys or ())}
        return self._recoded(self._places[name], [codes.get(key, -1) for key in every])

    def _texts(self, column: Column, places: Mapping[str, int]) -> tuple[Sql, dict[str, int]]:
        """A category as text, and the place of each literal that it may equal."""
        dialect, known = self._dialect, dict[str, int]()
        refuse_written_clock(column, dialect.translated_to or dialect.name)
        for spelt, key in spellings(column, list(places)).items():
            is_folded = column.ignore_case and key.casefold() not in column.cased
            for text in sorted(_lower_cases(spelt)) if is_folded else [spelt]:
                known |= {dialect.string(text): places[key]} if key in places else {}
        if not column.ignore_case:
            return self.cell(column.name, dialect.text), known
        lower = self.cell(column.name, f"LOWER(TRIM({dialect.text}))")
        if not (cased := [key for key in places if key.casefold() in column.cased]):
            return lower, known
        lowered = sorted({dialect.string(text) for key in cased for text in _lower_cases(key)})
        trimmed = self.cell(column.name, f"TRIM({dialect.text})")
        pattern = "CASE WHEN {0} IN ({1}) THEN {2} ELSE {0} END"
        return self._named(sql(pattern, lower, ", ".join(lowered), trimmed)), known

    def _moments(self, column: Column, places: Mapping[str, int]) -> tuple[Sql, dict[str, int]]:
        """The same for the moments of a named zone, which engines write in that of the session."""
        keys = (key for key in places if MOMENT.match(f"{key}T00:"))
        known = {self._dialect.threshold(to_seconds(column.name, key)): places[key] for key in keys}
        return self._clock(column), known

    def _recoded(self, place: Sql, codes: list[int]) -> Sql:
        if codes == list(range(len(codes))):
            return place
        code = self._dialect.picked(codes, place.text, whole=True)
        return Sql(f"NULLIF({code}, -1)" if -1 in codes else code, place.uses)

    def _search(self, value: Sql, edges: Sequence[float], results: Sequence[str]) -> Sql:
        """The result before the first edge that the value does not pass."""

        def halved(first: int, end: int) -> str:
            if end - first == 1:
                return results[first]
            middle = (first + end) // 2
            edge = self._dialect.threshold(edges[middle - 1])
            lower, upper = halved(first, middle), halved(middle, end)
            return f"CASE WHEN {value.text} <= {edge} THEN {lower} ELSE {upper} END"

        return Sql(halved(0, len(results)), value.uses)


def _lower_cases(text: str) -> set[str]:
    """What LOWER(TRIM(…)) makes of it, in engines that fold all letters or only those of ASCII."""
    text = text.strip(" ")
    return {text.lower(), text.replace("İ", "i").lower(), text.translate(_ASCII_LOWER)}


class _QueryWriter:
    def __init__(
        self, program: Program, stand_ins: list[ExportedStandIn], steps: QuerySteps
    ) -> None:
        self._program, self._dialect, self._named = program, steps.dialect, steps.named
        self._tables = telling_tables(program)
        tables = self._tables + [table for stand_in in stand_ins for table in stand_in.tables]
        axes = [axis for table in tables for axis in table.axes]
        self.inputs = _Inputs(
            steps, program.columns, axes + [need for s in stand_ins for need in s.needs]
        )
        fits = [joined("({})", " AND ", [*map(self.inputs.lacks, s.needs)]) for s in stand_ins]
        self._stand_ins = [
            (s, joined("({})", " AND ", [fit, *(sql("NOT ({})", fits[at]) for at in earlier)]))
            for s, fit, earlier in zip(
                stand_ins, fits, rivals([s.block for s in stand_ins]), strict=True
            )
        ]
        """Each with the condition of the rows that need it."""
        self._classes = range(len(program.log_prior))
        self._refusals: list[Sql] = []
        lengths = sorted(len(table.evidence) for table in self._tables for _ in self._classes[1:])
        self._long = max([_SHORT_ARRAY, *lengths[:-_MOST_LONG_ARRAYS]])

    def terms(self) -> Iterator[SqlTerm]:
        prior = [sql("{}", score) for score in _bounded(self._program.intercept[0])]
        if self._stand_ins:
            offsets = np.array([stand_in.block.offsets for stand_in, _ in self._stand_ins]).T
            prior = [score + self._mean(each) for score, each in zip(prior, offsets, strict=True)]
        yield PRIOR, [*prior]
        for table in self._tables:
            yield self._weighed(self._lookup(table, self._cell(table)), table.part)
        for at, block in enumerate(self._program.parts):
            if not isinstance(block, Lookup):
                yield from (self._weighed(term, at) for term in self._curves(block))
        # The codes of a stand-in's tables have no names, so that no other rows pay for them.
        for stand_in, is_needed in self._stand_ins:
            for table in stand_in.tables:
                name, evidence = self._lookup(table, self.inputs.unnamed_code(table.axes[0]))
                yield name, [score and sql(_ONLY_IF, is_needed, score) for score in evidence]

    def merged_terms(self) -> Iterator[SqlTerm]:
        """Those over the same columns as one, as in an explanation, with each value named."""
        names: dict[frozenset[str], str] = {}
        groups = defaultdict[str, list[list[Sql | None]]](list)
        for name, evidence in self.terms():
            groups[names.setdefault(frozenset(name.split(" & ")), name)].append(evidence)
        for name, group in groups.items():
            yield name, [self._sum(of_class) for of_class in zip(*group, strict=True)]

    def probabilities(self, terms: Sequence[SqlTerm]) -> list[Sql]:
        scores = [self._sum([evidence[c] for _, evidence in terms]) for c in self._classes]
        best, prior = self._named(self._greatest(scores)), _bounded(self._program.log_prior)
        pattern = "CASE WHEN {0} < {1} THEN {2} WHEN {3} - {0} < {4} THEN 0 ELSE EXP({3} - {0}) END"
        odds = []
        for score, fallback in zip(scores, map(math.exp, prior), strict=True):
            relative = sql(pattern, best, _STILL_POSSIBLE, fallback, score, _LEAST_EXPONENT)
            odds.append(self._named(relative))
        whole = total(odds)
        # Where the library raises an error, or the engine cannot read a number.
        if refusals := [*self._refusals, *self.inputs.misread.values()]:
            is_refused = joined("({})", " OR ", refusals)
            whole = sql("CASE WHEN {} THEN NULL ELSE {} END", is_refused, whole)
        return [self._named(of_class / self._named(whole)) for of_class in odds]

    def prediction(self, shares: list[Sql]) -> Sql:
        bar = self._named(self._greatest(shares) - TIE)
        cases = []
        for share, label in zip(shares, self._program.classes.labels, strict=True):
            value = str(label).upper() if isinstance(label, int) else label
            written = self._dialect.string(label) if isinstance(label, str) else value
            cases.append(sql("WHEN {} >= {} THEN {}", share, bar, written))
        return sql("CASE {} END", joined("{}", " ", cases))

    def decibans(self, evidence: list[Sql | None]) -> list[Sql]:
        """Centred over the classes that are not ruled out. The others get NULL."""
        pattern = "CASE WHEN {0} > {1} THEN {0} END"
        known = [sql(pattern, score or 0.0, _STILL_POSSIBLE) for score in evidence]
        count = total([sql("CASE WHEN {} IS NULL THEN 0 ELSE 1 END", score) for score in known])
        whole = total([sql("COALESCE({}, 0)", score) for score in known])
        mean = self._named(whole / sql("NULLIF({}, 0)", count))
        return [(score - mean) * DECIBANS for score in known]

    def _sum(self, parts: Sequence[Sql | None]) -> Sql:
        whole = total([part for part in parts if part is not None])
        return self._named(sql("CAST({} AS {})", whole, self._dialect.double))

    def _greatest(self, values: Sequence[Sql]) -> Sql:
        return joined(self._dialect.greatest + "({})", ", ", values)

    def _mean(self, numbers: Floats) -> Sql:
        """Of a number for each stand-in, over those that a row needs, by their gains; or else 0."""
        gains = [
            self._named(sql(_ONLY_IF, is_needed, s.block.gain)) for s, is_needed in self._stand_ins
        ]
        whole = self._named(total(gains))
        summed = total([gain * x for gain, x in zip(gains, numbers.tolist(), strict=True) if x])
        return sql(_ONLY_IF, sql("{} > 0", whole), summed / whole)

    def _weighed(self, term: SqlTerm, part: int | None) -> SqlTerm:
        """Times the factor that the stand-ins give its part of the program."""
        changes = np.array([stand_in.block.factors[part] - 1 for stand_in, _ in self._stand_ins])
        if not changes.any():
            return term
        factor = self._named(self._mean(changes) + 1.0)
        return term[0], [score and sql("({}) * {}", score, factor) for score in term[1]]

    def _cell(self, table: LookupTable) -> Sql:
        both = zip(map(self.inputs.code, table.axes), table.strides, strict=True)
        offsets = [sql("{} * {}", code, str(by)) if by > 1 else code for code, by in both]
        return self._named(total(offsets))

    def _lookup(self, table: LookupTable, cell: Sql) -> SqlTerm:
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
        numbers, name = list(map(self.inputs.finite, features)), Numbers(tuple(features)).name
        if isinstance(block, Elliptical):
            yield from self._ellipses(block, name, numbers)
            return
        curve: Any = _parabola if isinstance(block, Quadratic) else _line
        for at, (feature, x) in enumerate(zip(features, numbers, strict=True)):
            yield feature.name, [curve(block, c, at, x) for c in self._classes]
        if isinstance(block, Linear):
            self._refusals += [sql("{} < 0", x) for x in numbers]
            if block.zeros:
                yield f"zero counts in {name}", self._ruled_out(block.zeros, numbers)

    def _ruled_out(self, zeros: Linear, numbers: list[Sql]) -> list[Sql | None]:
        lines = ([_line(zeros, c, at, x) for at, x in enumerate(numbers)] for c in self._classes)
        orders = list(map(self._sum, lines))
        bar = self._named(self._greatest([*orders, sql("{}", 0.0)]) - 1e-9)
        pattern = "CASE WHEN {} < {} THEN {} ELSE 0 END"
        return [sql(pattern, order, bar, _RULED_OUT) for order in orders]

    def _ellipses(self, block: Elliptical, name: str, numbers: list[Sql]) -> Iterator[SqlTerm]:
        pattern = "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END"
        bounded = zip(numbers, *block.bounds.tolist(), strict=True)
        clipped = [self._named(sql(pattern, x, low, high)) for x, low, high in bounded]
        gaps = [self._named(sql("CASE WHEN {} IS NULL THEN 1 ELSE 0 END", x)) for x in numbers]
        count = self._named(sql("{} - {}", len(gaps), total(gaps)))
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
            variance = sql("CASE WHEN {} < {} THEN {} ELSE 1 END", count, len(gaps), with_gaps)
            variance = self._named(variance)
            pattern = "CASE WHEN {} = 0 THEN POWER({}, 2) / {} ELSE 0 END"
            squares.append(sql(pattern, gaps[j], miss, variance))
            logs.append(sql("(1 - {}) * ({} - LN({}) / 2)", gaps[j], math.log(row[j]), variance))
        distance = total(squares)
        fall = distance / 2
        if density.freedom > 0:
            fall = sql("({0} + {1}) / 2 * LN(1 + {2} / {0})", density.freedom, count, distance)
        return self._named((total(logs) - fall) * density.weight)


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
