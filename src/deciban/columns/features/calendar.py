"""The hour, weekday, day and month of a date, on the clock of its column's time zone."""

import datetime
import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from deciban.buffers import Array
from deciban.columns.cells.dates import EPOCH, MONTHS
from deciban.columns.features.kinds import DATES, DAY, Columns, Number
from deciban.columns.rows import Rows
from deciban.errors import DecibanError, quoted

Part = Literal["hour", "weekday", "day", "month"]


class Cycle(NamedTuple):
    first: int
    last: int
    days: int
    """How long it takes to come round."""
    names: tuple[str, ...] = ()


_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
CYCLES: dict[Part, Cycle] = {
    "hour": Cycle(0, 23, 1),
    "weekday": Cycle(1, 7, 7, tuple(_WEEKDAYS.split())),
    "day": Cycle(1, 31, 30),
    "month": Cycle(1, 12, 365, MONTHS),
}


@cache
def time_zone(name: str) -> datetime.tzinfo:
    """From a name as Arrow has them: "Europe/Oslo" or "+05:30"."""
    from zoneinfo import ZoneInfo

    try:
        return (name[0] in "+-" and datetime.datetime.strptime(name, "%z").tzinfo) or ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise DecibanError(f"There is no time zone {quoted(name)}.") from None


class CalendarPart(Number, frozen=True, tag="calendar"):
    part: Part = "hour"
    zone: str | None = None
    """None for UTC, and for dates that have no zone."""

    def fits(self, columns: Columns) -> bool:
        return columns[self.column].type == "date" and bool(not self.zone or time_zone(self.zone))

    @cached_property
    def name(self) -> str:
        return f"{self.column}: {self.part}"

    @property
    def limits(self) -> tuple[int, int]:
        return CYCLES[self.part][:2]

    @property
    def convert(self) -> Callable[[Any], Any]:
        return self._of_one

    def read(self, rows: Rows) -> Array:
        return rows.remembered(self, lambda: self._of_many(rows))

    def shown(self, value: float, digits: int = 6) -> str:
        names = CYCLES[self.part].names
        return names[int(value) - 1] if 1 <= value <= len(names) else Number.shown(self, value)

    def days(self, rows: Rows) -> Array:
        """Since 1970, on this clock."""
        is_date, clock = self._clock(rows)
        return np.where(is_date, clock // DAY, np.nan)

    def _of_one(self, seconds: float) -> float:
        if not DATES[0] < seconds < DATES[1]:
            return math.nan
        return float(self._of_clock(np.int64(seconds // 1 + self.offset(seconds))))

    def _of_many(self, rows: Rows) -> Array:
        key = "clock", self.column, self.zone
        is_date, clock = rows.remembered(key, lambda: self._clock(rows))
        return np.where(is_date, self._of_clock(clock), np.nan)

    def _of_clock(self, clock: Any) -> Any:
        """From whole seconds since 1970 on the local clock: one number or an array."""
        days = clock // DAY
        if self.part in ("hour", "weekday"):
            return clock // 3600 - 24 * days if self.part == "hour" else (days + 3) % 7 + 1
        months = days.astype("M8[D]").astype("M8[M]")
        if self.part == "month":
            return months.astype(np.int64) % 12 + 1
        return days - months.astype("M8[D]").astype(np.int64) + 1

    def _clock(self, rows: Rows) -> tuple[Array, Array]:
        seconds = rows.number(self.column)
        is_date = (DATES[0] < seconds) & (seconds < DATES[1])
        clock = np.floor(np.where(is_date, seconds, 0)).astype(np.int64)
        if self.zone:  # Only on the days when the clocks change does each row need asking about.
            days, which = np.unique(clock // DAY * DAY, return_inverse=True)
            early, late = (
                np.array([self.offset(day + end) for day in days.tolist()], np.int64)
                for end in (0, DAY)
            )
            offsets, changing = early[which], np.flatnonzero((early != late)[which])
            offsets[changing] = list(map(self.offset, clock[changing].tolist()))
            clock += offsets
        return is_date, clock

    def offset(self, seconds: float) -> int:
        if not self.zone:
            return 0
        # Windows counts no seconds before 1970.
        moment = EPOCH + datetime.timedelta(seconds=float(seconds // 1))
        offset = moment.astimezone(time_zone(self.zone)).utcoffset()
        return int(offset.total_seconds()) if offset else 0
