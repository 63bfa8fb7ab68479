"""Calendar parts as arithmetic, which is the same in every engine and needs none of its zones."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import Any

from deciban.columns.features.kinds import DAY, CalendarPart

_YEARS = -2_208_988_800, 4_133_980_800  # From 1900 to the end of 2100.


@cache
def clock_changes(part: CalendarPart) -> tuple[list[float], list[float]]:
    """The last second before each change of the zone's offset, and the offsets around those."""
    lasts, offsets = [], [part.offset(_YEARS[0])]
    for day in range(*_YEARS, DAY) if part.zone else ():
        if (later := part.offset(day + DAY)) != offsets[-1]:
            seconds = range(day, day + DAY + 1)
            unchanged = bisect_left(seconds, True, key=lambda at: part.offset(at) != offsets[-1])
            lasts.append(day + unchanged - 1.0)
            offsets.append(later)
    return lasts, list(map(float, offsets))


def part_of(clock: Any, part: str, floor: Callable[[Any], Any]) -> Any:
    """From whole seconds since 1970 on the local clock. Its values need only + − × ÷ by numbers."""

    def remainder(whole: Any, divisor: int) -> Any:
        return whole - floor(whole / divisor) * divisor

    if part == "hour":
        return remainder(floor(clock / 3600), 24)
    days = floor(clock / DAY)
    if part == "weekday":
        return remainder(days + 3, 7) + 1
    # Counted from 1 March of the year 0, a leap day ends its year, and a leap century its era.
    of_era = floor(remainder(days + 719_468, 146_097))
    century = floor((of_era * 4 + 3) / 146_097)
    of_century = floor(of_era - century * 36_524)
    of_year = floor(of_century - floor(floor((of_century * 4 + 3) / 1461) * 1461 / 4))
    from_march = floor((of_year * 5 + 2) / 153)
    if part == "month":
        return remainder(from_march + 2, 12) + 1
    return of_year - floor((from_march * 153 + 2) / 5) + 1
