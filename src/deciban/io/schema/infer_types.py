"""What a column of typed cells holds: numbers, dates or words, and how they are written."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import arrow
from deciban.buffers import Array
from deciban.columns.cells import dates, numbers
from deciban.errors import quoted
from deciban.io.schema import conversion

_SAMPLE = 2000  # The most cells of a batch that Python looks at.
_FIRST_CELLS = 20
_EXACT_DIGITS = 15
_STRAY_SHARE = 0.1
_VALUES_PER_STRAY = 5
_CODE_SHARE = 0.02  # Fewer cells such as "07" are slips of typing.
_SHORTEST_CODE = 4
_TIME_SLOTS = 48  # So few times of day do as well as categories.


@dataclass
class Clues:
    """What the cells of a column have shown so far."""

    kind: str | None = None
    style: str | None = None  # The decimal mark, or the order of day and month.
    zone: str | None = None  # The offset from UTC of the first dates, if they have one.
    doubtful: bool = False  # Whether some cell reads differently in another style.
    remark: str | None = None  # What the user should hear of the column.

    def gather(self, array: pa.Array, date_format: str | None, usual: str | None) -> None:
        if self.kind is None:
            self._guess(array, date_format)
        if self.kind in ("number", "date") and self.style is None:
            had_pattern = self.kind == "date" and dates.is_pattern(usual)
            if had_pattern and _fits_pattern(array, usual or ""):
                self.style = usual
            else:
                self._find_style(array)
            if self.kind == "date" and dates.MONTH_FIRST in (usual, self.style):
                first = conversion.cells_at(array, conversion.filled_rows(array)[:_FIRST_CELLS])
                if any(map(dates.has_points, first)):
                    self.style = "%m.%d.%Y" if self.style == dates.MONTH_FIRST else dates.DAY_FIRST

    def _guess(self, array: pa.Array, date_format: str | None) -> None:
        values, others = conversion.plain_numbers(array, ".")
        bare = ~np.isnan(values)
        if date_format and _fits_pattern(array, date_format):
            self.kind = "date"
        elif bare.any() and self._has_codes(array, bare):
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
        total, remark = sum(cells.values()), self.remark
        has_times = len(cells) > _TIME_SLOTS and any(":" in text for text in cells)
        for kind, readings in [*conversion.READINGS.items(), *[("number", _is_time)] * has_times]:
            strays = [text for text in cells if not readings(text)]
            count = sum(cells[text] for text in strays)
            distinct = len(cells) - len(strays)
            varied = distinct >= _VALUES_PER_STRAY * len(strays)
            rare = count <= _STRAY_SHARE * total or (count == 1 and distinct > 1)
            if distinct and (rare or varied):
                self.kind, self.remark = kind, remark
                return
            if 2 * count <= total:
                self.remark = f"is read as words, because it has cells such as {quoted(strays[0])}"
        self.kind = "raw"

    def _find_style(self, array: pa.Array) -> None:
        if self.kind == "date" and not self.zone:
            first = conversion.cells_at(array, conversion.filled_rows(array)[:_FIRST_CELLS])
            self.zone = next(filter(None, map(dates.zone_of, first)), None)
        for text, by_style in conversion.telling_cells(array, self.kind or "number"):
            self.doubtful |= self.kind == "date" or len(set(by_style.values())) > 1
            if len(by_style) == 1:
                self.style = next(iter(by_style))
                if self.style == dates.DAY_FIRST and not re.search(r"\d{4}", text):
                    self.remark = (
                        f"has dates such as {quoted(text)}, which are read with the year "
                        "last. If it comes first, use --date-format"
                    )
                return

    def _has_codes(self, array: pa.Array, bare: Array) -> bool:
        """Whether its cells are digits that a number would not keep: "01", or too many of them."""
        offsets, data = arrow.string_parts(array)
        rows, lengths = np.flatnonzero(bare), np.diff(offsets)[bare]
        starts = offsets[rows]
        second = data[starts + (lengths > 1)]
        padded = (data[starts] == ord("0")) & (lengths > 1) & (second - ord("0") < 10)
        suspects = rows[padded | (lengths > _EXACT_DIGITS)]
        looked_at = conversion.cells_at(array, _spread(suspects))
        if not (codes := list(filter(str.isdigit, looked_at))):
            return False
        share = len(codes) / len(looked_at) * len(suspects) / len(rows)
        are_codes = share > _CODE_SHARE or _SHORTEST_CODE <= lengths.min() == lengths.max()
        if not are_codes:
            self.remark = f"is read as numbers, {quoted(codes[0])} too. For codes, use --family"
        elif share <= _STRAY_SHARE:
            self.remark = (
                f"is read as codes, because of {quoted(codes[0])}. For numbers, use --family"
            )
        return bool(are_codes)


def _is_time(text: str) -> Any:
    return numbers.seconds(text) is not None


def _spread(rows: Array) -> Array:
    return rows[:: len(rows) // _SAMPLE + 1]


def _fits_pattern(array: pa.Array, pattern: str) -> bool:
    cells = set(conversion.cells_at(array, _spread(conversion.filled_rows(array))))
    fits = [dates.by_pattern(text, pattern) for text in cells if not numbers.is_missing(text)]
    return bool(fits) and fits.count(None) <= _STRAY_SHARE * len(fits)
