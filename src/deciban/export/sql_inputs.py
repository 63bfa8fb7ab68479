"""The first steps of a query: from a table's cells to numbers and codes."""

import math
import string
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from deciban.columns.cells.clocks import is_named
from deciban.columns.cells.values import MISSING, gap_amounts, to_seconds
from deciban.columns.column import MOMENT, Column
from deciban.columns.features.axes import Axis, Bins, Category
from deciban.columns.features.kinds import DATES, CalendarPart, Columns, Number
from deciban.export.calendar import clock_changes, converts, part_of, refuse_written_clock
from deciban.export.dialects import literal
from deciban.export.exportable import (
    Unknown,
    keys_by_column,
    spellings,
)
from deciban.export.steps import QuerySteps, Sql, sql

_NULL_OUTSIDE = "CASE WHEN {0} < {1} OR {0} > {2} THEN NULL"
_IF_NULL = "CASE WHEN {} IS NULL THEN {} ELSE {} END"
_SMALLEST = 1e-200  # PostgreSQL fails where a product would round to 0.
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class SqlInputs:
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
