"""The one rule for clocks. A date's value is what its column's clock shows, counted from 1970.

A column with a named zone converts zoned times to it. Otherwise the written clock counts, and a
time without a zone is local. Zones are spelt as Arrow has them: "Europe/Oslo" is a name, and
"+05:30" only an offset, which says nothing of summer time.
"""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache, lru_cache

import numpy as np

from deciban.buffers import Array
from deciban.errors import DecibanError, quoted

DAY = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DATES = -6e10, 2.5e11
"""The seconds within which Python has dates."""
NO_OFFSET = "+00:00"

_EPOCH_DAY = EPOCH.toordinal()
_UTC_NAMES = "UTC", "Etc/UTC", "GMT", "Etc/GMT", NO_OFFSET
_ERA = 512 * DAY  # A zone's changes are looked up, and remembered, for so long at a time.
_MOST_ERAS = 50


def is_named(zone: str | None) -> bool:
    return bool(zone) and str(zone)[0] not in "+-"


def is_utc(zone: str | None) -> bool:
    return zone is None or zone in _UTC_NAMES


@cache
def time_zone(name: str) -> tzinfo:
    if is_utc(name):
        return UTC
    from zoneinfo import ZoneInfo

    try:
        return (name[0] in "+-" and datetime.strptime(name, "%z").tzinfo) or ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise DecibanError(f"There is no time zone {quoted(name)}.") from None


def written_zone(moments: Iterable[date]) -> str | None:
    """The greatest offset that any of them has."""
    zoned = (moment for moment in moments if isinstance(moment, datetime) and moment.tzinfo)
    if not (written := {moment.utcoffset() or timedelta() for moment in zoned}):
        return None
    minutes = int(max(sorted(written), key=abs).total_seconds()) // 60
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def microseconds(moment: date, zone: str | None = None) -> int:
    """On the clock of a column."""
    seconds = (moment.toordinal() - _EPOCH_DAY) * DAY
    if not isinstance(moment, datetime):
        return seconds * 10**6
    seconds += moment.hour * 3600 + moment.minute * 60 + moment.second
    if moment.tzinfo and is_named(zone) and (written := moment.utcoffset()) is not None:
        seconds -= int(written.total_seconds())
        seconds += offset(zone, seconds)
    return seconds * 10**6 + moment.microsecond


def offset(zone: str | None, seconds: float) -> int:
    """How far a zone's clock is ahead at a Unix time."""
    if is_utc(zone):
        return 0
    # Windows counts no seconds before 1970.
    moment = EPOCH + timedelta(seconds=float(min(max(seconds, DATES[0]), DATES[1]) // 1))
    ahead = moment.astimezone(time_zone(zone)).utcoffset()
    return int(ahead.total_seconds()) if ahead else 0


def offsets(zone: str, seconds: Array, *, are_local: bool = False) -> Array:
    """The same for many whole seconds, which may be those of the zone's own clock."""
    first, last = (int(seconds.min()), int(seconds.max())) if seconds.size else (0, 0)
    eras: Iterable[int] = eras_between(first, last)
    if last - first > _MOST_ERAS * _ERA:  # Such as the year 9999 for "never".
        eras = np.unique(seconds.clip(int(DATES[0]), int(DATES[1])) // _ERA).tolist()
    lasts, ahead = changes(zone, eras, are_local=are_local)
    if (place := bisect_left(lasts, first)) == bisect_left(lasts, last):
        return np.broadcast_to(ahead[place], seconds.shape)
    return np.array(ahead)[np.searchsorted(np.array(lasts, np.int64), seconds)]


def eras_between(first: int, last: int) -> range:
    return range(first // _ERA, last // _ERA + 1)


def changes(zone: str, eras: Iterable[int], *, are_local: bool) -> tuple[list[int], list[int]]:
    """The last second before each change of a zone's offset, and the offsets around those."""
    lasts, ahead = list[int](), list[int]()
    for era in eras:
        for last, later in _changes_in(zone, era):
            if not ahead:
                ahead.append(later)
            elif later != ahead[-1] and (not lasts or last > lasts[-1]):
                lasts.append(last)
                ahead.append(later)
    if are_local:  # An hour that comes twice, or never, has the earlier offset.
        lasts = [last + max(ahead[at : at + 2]) for at, last in enumerate(lasts)]
    return lasts, ahead


@lru_cache(maxsize=4096)
def _changes_in(zone: str, era: int) -> list[tuple[int, int]]:
    """Each offset, after the last second before it. A day's margin serves local seconds."""
    start = era * _ERA - DAY
    found = [(start, offset(zone, start))]
    for day in range(start, start + _ERA + 2 * DAY, DAY) if is_named(zone) else ():
        if (later := offset(zone, day + DAY)) != (earlier := found[-1][1]):
            seconds = range(day, day + DAY + 1)
            unchanged = bisect_left(seconds, True, key=lambda at: offset(zone, at) != earlier)
            found.append((day + unchanged - 1, later))
    return found
