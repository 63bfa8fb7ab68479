"""What a column of typed cells holds: numbers, dates or words, and how they are written."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deciban import arrow
from deciban.buffers import Array
from deciban.cells import dates, numbers
from deciban.errors import quoted
from deciban.sources.base import Kind
from deciban.sources.schema import conversion

_SAMPLE = 2000  # The most cells of a batch that Python looks at.
_FIRST_CELLS = 20
_EXACT_DIGITS = 15
_STRAY_SHARE = 0.1
_VALUES_PER_STRAY = 5


@dataclass
class Clues:
    """What the cells of a column have shown so far."""

    kind: Kind | None = None
    style: str | None = None  # The decimal mark, or the order of day and month.
    zone: str | None = None  # The offset from UTC of the first dates, if they have one.
    doubtful: bool = False  # Whether some cell reads differently in another style.
    remark: str | None = None  # What the user should hear of the column.

    def gather(self, array: pa.Array, date_format: str | None) -> None:
        if self.kind is None:
            self._guess(array, date_format)
        if self.kind in ("number", "date") and self.style is None:
            self._find_style(array)

    def _guess(self, array: pa.Array, date_format: str | None) -> None:
        values, others = conversion.plain_numbers(array, ".")
        bare = ~np.isnan(values)
        if date_format and _fits_pattern(array, date_format):
            self.kind = "date"
        elif bare.any() and _has_codes(array, bare):
            self.kind = "raw"
        elif bare.any() and not others:
            self.kind = "number"
        else:
            rows = conversion.filled_rows(array)
            cells = Counter(conversion.cells_at(array, _spread(rows)))
            if all(map(numbers.is_missing, cells)):  # The few that say more must not be missed.
                cells = Counter(conversion.cells_at(array, rows))
            self._weigh({text: n for text, n in cells.items() if not numbers.is_missing(text)})

    def _weigh(self, cells: dict[str, int]) -> None:
        """A few strays do not make numbers into words: they are refused when they are read."""
        if not cells:
            return
        total = sum(cells.values())
        for kind, readings in _READINGS.items():
            strays = [text for text in cells if not readings(text)]
            count = sum(cells[text] for text in strays)
            distinct = len(cells) - len(strays)
            varied = distinct >= _VALUES_PER_STRAY * len(strays)
            rare = count <= _STRAY_SHARE * total or (count == 1 and distinct > 1)
            if distinct and (rare or varied):
                self.kind, self.remark = kind, None
                return
            if 2 * count <= total:
                self.remark = f"is read as words, because it has cells such as {quoted(strays[0])}"
        self.kind = "raw"

    def _find_style(self, array: pa.Array) -> None:
        rows = conversion.filled_rows(array, np.isnan(conversion.plain_numbers(array, "either")[0]))
        first = conversion.cells_at(array, rows[:_FIRST_CELLS])
        if self.kind == "date":
            self.zone = self.zone or next(filter(None, map(dates.zone_of, first)), None)
        if self.kind == "date" and not any(map(dates.has_order, first)):
            return
        self.doubtful |= self.kind == "date"
        # One telling cell is enough, and it is usually among the first.
        for part in (rows[:_FIRST_CELLS], rows[_FIRST_CELLS:]):
            for text in dict.fromkeys(conversion.cells_at(array, part)):
                by_style = _READINGS[self.kind or "number"](text)
                if len(by_style) == 1:
                    self.style = next(iter(by_style))
                    if self.style == dates.DAY_FIRST and not re.search(r"\d{4}", text):
                        self.remark = (
                            f"has dates such as {quoted(text)}, which are read with the year "
                            "last. If it comes first, use --date-format"
                        )
                    return
                self.doubtful |= len(set(by_style.values())) > 1


_READINGS: dict[Kind, numbers.Readings] = {"number": numbers.readings, "date": dates.readings}


def _spread(rows: Array) -> Array:
    return rows[:: len(rows) // _SAMPLE + 1]


def _fits_pattern(array: pa.Array, pattern: str) -> bool:
    cells = set(conversion.cells_at(array, _spread(conversion.filled_rows(array))))
    fits = [dates.by_pattern(text, pattern) for text in cells if not numbers.is_missing(text)]
    return bool(fits) and fits.count(None) <= _STRAY_SHARE * len(fits)


def _has_codes(array: pa.Array, bare: Array) -> bool:
    """Whether some cell is digits that a number would not keep: "01", or too many of them."""
    offsets, data = arrow.string_parts(array)
    rows, lengths = np.flatnonzero(bare), np.diff(offsets)[bare]
    starts = offsets[rows]
    second = data[starts + (lengths > 1)]
    padded = (data[starts] == ord("0")) & (lengths > 1) & (second - ord("0") < 10)
    suspects = rows[padded | (lengths > _EXACT_DIGITS)]
    return any(map(str.isdigit, conversion.cells_at(array, _spread(suspects))))
