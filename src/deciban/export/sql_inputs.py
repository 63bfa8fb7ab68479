"""From a table's cells to the numbers and codes that a program's blocks take, in SQL."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from deciban.columns.cells.values import MISSING, gap_amounts
from deciban.columns.column import Column
from deciban.columns.features.axes import Axis, Bins, Category
from deciban.columns.features.kinds import DATES, CalendarPart, Number
from deciban.export.calendar import clock_changes, part_of
from deciban.export.dialects import SqlDialect, literal
from deciban.export.exportable import keys_by_column, lower_cases, spellings
from deciban.export.steps import QuerySteps, Sql, sql

_LARGEST = 1.7976931348623e308
_SMALLEST = 1e-200  # PostgreSQL fails where a product would round to 0.


class SqlInputs:
    """NULL stands for no evidence."""

    def __init__(
        self,
        steps: QuerySteps,
        dialect: SqlDialect,
        columns: Mapping[str, Column],
        axes: Sequence[Axis],
    ) -> None:
        self._steps, self._dialect, self._columns = steps, dialect, columns
        # All the axes of a column share one search.
        self._edges: dict[Number, set[float]] = {}
        for axis in axes:
            if isinstance(axis, Bins):
                self._edges.setdefault(axis.unbounded, set()).update(axis.edges)
        self._keys = keys_by_column(axes)
        self.misread: dict[str, Sql] = {}
        self._codes: dict[Axis, Sql] = {}
        self._places: dict[Number | str, Sql] = {}

    def cell(self, name: str, pattern: str = "{0}") -> Sql:
        # Without the table's name, SQLite would take an unknown column for a string.
        return self._steps.named(Sql(pattern.format(f"t.{self._dialect.identifier(name)}")))

    def finite(self, number: Number) -> Sql:
        low, high = number.span or (-_LARGEST, _LARGEST)
        pattern = (
            "CASE WHEN {0} < {1} OR {0} > {2} THEN NULL WHEN ABS({0}) < {3} THEN 0 ELSE {0} END"
        )
        ends = map(self._dialect.threshold, (max(low, -_LARGEST), min(high, _LARGEST)))
        return self._steps.named(sql(pattern, self._number(number), *ends, _SMALLEST))

    def code(self, axis: Axis) -> Sql:
        if axis not in self._codes:
            code = self._bin(axis) if isinstance(axis, Bins) else self._category(axis)
            self._codes[axis] = self._steps.named(code)
        return self._codes[axis]

    def _number(self, number: Number) -> Sql:
        is_date = self._columns[number.column].type == "date"
        value = self.cell(number.column, self._dialect.seconds if is_date else self._dialect.number)
        if self._dialect.misread and not is_date:
            self.misread[number.column] = self.cell(number.column, self._dialect.misread)
        for mark in () if is_date else gap_amounts(self._columns[number.column].gaps):
            value = self._steps.named(sql("NULLIF({}, {})", value, self._dialect.threshold(mark)))
        if not isinstance(number, CalendarPart):
            return value

        def floor(fraction: Sql) -> Sql:
            return self._steps.named(sql("CAST(FLOOR({}) AS {})", fraction, self._dialect.double))

        seconds = floor(sql("CASE WHEN {0} > {1} AND {0} < {2} THEN {0} END", value, *DATES))
        lasts, offsets = clock_changes(number)
        clock = self._steps.named(seconds + self._search(seconds, lasts, [*map(literal, offsets)]))
        return self._steps.named(part_of(clock, number.part, floor))

    def _bin(self, axis: Bins) -> Sql:
        edges, value = sorted(self._edges[axis.unbounded]), self._number(axis.unbounded)
        if axis.unbounded not in self._places:
            search = self._search(value, edges, list(map(str, range(len(edges) + 1))))
            place = sql(
                "CASE WHEN {} IS NULL THEN {} ELSE {} END", value, str(len(edges) + 1), search
            )
            self._places[axis.unbounded] = self._steps.named(place)
        codes = [*(bisect_left(axis.edges, edge) for edge in edges), axis.size - 2, axis.size - 1]
        code = self._recoded(self._places[axis.unbounded], codes)
        if span := axis.number.span:
            ends = (self._dialect.threshold(max(min(end, _LARGEST), -_LARGEST)) for end in span)
            return sql(
                "CASE WHEN {0} < {1} OR {0} > {2} THEN NULL ELSE {3} END", value, *ends, code
            )
        return code

    def _category(self, axis: Category) -> Sql:
        name, column, dialect = axis.column, self._columns[axis.column], self._dialect
        every = list(dict.fromkeys([MISSING, *self._keys[name]]))
        if name not in self._places:
            places = {key: at for at, key in enumerate(every)}
            texts = {
                text: places[key]
                for spelt, key in spellings(column, every).items()
                for text in (sorted(lower_cases(spelt)) if column.ignore_case else [spelt])
                if key in places
            }
            cases = " ".join(f"WHEN {dialect.string(text)} THEN {at}" for text, at in texts.items())
            text = self.cell(
                name, f"LOWER(TRIM({dialect.text}))" if column.ignore_case else dialect.text
            )
            known = sql("CASE {} {} END", text, cases) if cases else Sql("NULL")
            self._places[name] = self._steps.named(
                sql("CASE WHEN {} IS NULL THEN 0 ELSE {} END", text, known)
            )
        codes = {key: at for at, key in enumerate(axis.keys or ())}
        return self._recoded(self._places[name], [codes.get(key, -1) for key in every])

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
            if math.isinf(edges[middle - 1]):
                edge = literal(math.copysign(_LARGEST, edges[middle - 1]))
            else:
                edge = self._dialect.threshold(edges[middle - 1])
            lower, upper = halved(first, middle), halved(middle, end)
            return f"CASE WHEN {value.text} <= {edge} THEN {lower} ELSE {upper} END"

        return Sql(halved(0, len(results)), value.uses)
