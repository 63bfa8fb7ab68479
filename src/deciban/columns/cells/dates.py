"""One date as people type it, or as a pattern describes it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from datetime import date as Day
from functools import cache, lru_cache

from deciban.columns.cells.numbers import AmbiguousError, UnreadableError, is_missing

DAY_FIRST, MONTH_FIRST = "day first", "month first"
_NAMES = "January February March April May June July August September October November December"
MONTHS = tuple(_NAMES.split())
EPOCH_YEAR = 1970  # What Java takes for a date without a year.

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MONTHS = {name[:n].lower(): month for month, name in enumerate(MONTHS, 1) for n in (3, 4, 9)}
_LONGEST = 60

# The patterns of Java's SimpleDateFormat, as ARFF files declare them.
_PART = re.compile(r"'[^']*'|([A-Za-z])\1*|.", re.DOTALL)
_COUNTED = "yMLdDHkhKmsSu"
_ZONE = r"[A-Za-z]{1,4}(?:[-+]\d\d?(?::?\d\d)?)?|[-+]\d\d(?::?\d\d)?"
_SPELT = dict.fromkeys("MLE", "[A-Za-z]+") | dict.fromkeys("zZX", _ZONE) | {"a": "[AaPp][Mm]"}
_JAVA_MONTHS = {name[:n].lower(): month for month, name in enumerate(MONTHS, 1) for n in (3, 9)}
# Hours east of UTC. A name that several countries use is left out, but for the American ones.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_ZONES |= {"EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9, "AKDT": -8, "PST": -8}
_ZONES |= {"PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_YEARS_BACK = 80  # A year of two digits lies in the century that began so long ago.


@cache
def _grammar() -> re.Pattern[str]:
    return re.compile(
        r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
        r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
        r"(?:\2|[,.]) ?(\d{1,4})"
        r"(?:(?:,? +|t)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
        r" ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?)?",
        re.ASCII,
    )


def microseconds(moment: Day) -> int:
    """Since 1970. A time without a zone is taken as UTC."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // _MICROSECOND


def _orders(first: str, mark: str, second: str, third: str) -> dict[str, tuple[str, str, str]]:
    """The year, month and day that three parts may be."""
    if first.isalpha():
        parts = third, first, second
    elif len(first) == 4:
        parts = first, second, third
    elif second.isalpha():
        parts = third, second, first
    elif mark == " " or (mark == "." and len(third) < 4 and len(first + second) < 4):
        return {}  # More likely a telephone number or a version.
    else:
        return {DAY_FIRST: (third, second, first), MONTH_FIRST: (third, first, second)}
    return {DAY_FIRST: parts, MONTH_FIRST: parts}


def _clock(match: re.Match[str]) -> timedelta:
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = match.groups("")[4:]
    hours, minutes, seconds = int(hour or 0), int(minute or 0), int(second or 0)
    if hours > (12 if half else 24) or minutes > 59 or seconds > 60:
        raise ValueError(match[0])
    if half:
        hours = hours % 12 + 12 * (half == "pm")
    zone = int(f"{sign}1") * (int(zone_hours or 0) * 60 + int(zone_minutes or 0))
    micros = int(fraction[:6].ljust(6, "0"))
    return timedelta(hours=hours, minutes=minutes - zone, seconds=seconds, microseconds=micros)


def readings(text: str) -> dict[str, int]:
    """A cell's microseconds under each order of day and month that makes it a date."""
    match = _grammar().fullmatch(text.strip().lower()) if len(text) < _LONGEST else None
    if not match:
        return {}
    by_style = {}
    for order, (year, month, day) in _orders(*match.groups()[:4]).items():
        if len(year) in (2, 4):
            with suppress(ValueError, OverflowError):
                century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
                start = datetime(century + int(year), _MONTHS.get(month) or int(month), int(day))
                by_style[order] = microseconds(start + _clock(match))
    return by_style


def zone_of(text: str) -> str | None:
    """The offset from UTC that a cell ends with, as "+02:00"."""
    match = _grammar().fullmatch(text.strip().lower()) if len(text) < _LONGEST else None
    sign, hours, minutes = match.groups("")[-3:] if match else ("", "", "")
    return f"{sign}{hours}:{minutes or '00'}" if sign and hours < "24" and minutes < "60" else None


def has_order(text: str) -> bool:
    """Whether a cell starts with two small numbers, either of which may be the day."""
    return bool(re.match(r"\s*\d\d?([-/.]) ?\d\d?\1", text))


def by_pattern(text: str, pattern: str) -> int | None:
    """A cell's microseconds under a pattern of strptime or, without any %, of Java, if it fits."""
    if "%" not in pattern:
        moment = by_java_pattern(text, pattern)
        return None if moment is None else microseconds(moment)
    if "%z" in pattern:
        text = re.sub(r"(?:UTC|GMT)(?=[-+])", "", text).replace("UTC", "Z").replace("GMT", "Z")
    try:
        return microseconds(datetime.strptime(text.strip(), pattern))
    except (ValueError, re.error):
        return None


def date(text: str, style: str | None) -> int | None:
    """A cell's microseconds, None if it is missing. `style` is an order or a pattern."""
    if is_missing(text):
        return None
    patterned = is_pattern(style)
    if style and patterned and (moment := by_pattern(text, style)) is not None:
        return moment
    if not (by_style := readings(text)):
        if re.fullmatch(r"[2-6]\d{4}(\.\d+)?", text):
            reason = "is not a date, but may be a spreadsheet's count of days"
            raise AmbiguousError(f"{reason}. Format the column as dates")
        raise UnreadableError(f"is not a date like {style}" if patterned else "is not a date")
    # A pattern's order also holds for cells that add a time of day to it.
    if (order := _order_of(style) if style and patterned else style) in by_style:
        return by_style[order]
    if style is None and DAY_FIRST in by_style and has_points(text):
        return by_style[DAY_FIRST]
    values = set(by_style.values())
    if style and (len(by_style) == 1 or len(values) > 1):
        expected = f"fit {style}" if patterned else f"have the {style}, as other dates there do"
        raise AmbiguousError(f"does not {expected}. Mend it, or use --date-format")
    if len(values) > 1:
        mark = "-" if "-" in text[:3] else "/"
        year = "%Y" if re.search(r"[-/]\d{4}", text[:11]) else "%y"
        raise AmbiguousError(
            "may have the day or the month first. "
            f"Use --date-format %d{mark}%m{mark}{year} or %m{mark}%d{mark}{year}"
        )
    return values.pop()


def date_as_usual(text: str, usual: str | None) -> int | None:
    """The `usual` style goes first, where it fits."""
    with suppress(AmbiguousError):
        return date(text, DAY_FIRST if usual == MONTH_FIRST and has_points(text) else usual)
    return date(text, None)


def has_points(text: str) -> bool:
    """Where dates have points, it is the custom that the day comes first."""
    return "." in text.strip()[:3]


def is_pattern(style: str | None) -> bool:
    return style not in (None, DAY_FIRST, MONTH_FIRST)


def _order_of(pattern: str) -> str | None:
    """The order of day and month in a pattern that ends its date with the year."""
    if re.match(r"%d.%m.%[Yy]", pattern):
        return DAY_FIRST
    return MONTH_FIRST if re.match(r"%m.%d.%[Yy]", pattern) else None


@lru_cache(maxsize=64)
def java_grammar(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    """A group for each run of letters, and those runs. A KeyError names an unknown letter."""
    parts, runs, matches = [], [], list(_PART.finditer(pattern))
    counted = [_is_counted(match[0]) for match in matches]
    for match, is_counted, abuts in zip(matches, counted, [*counted[1:], False], strict=True):
        run = match[0]
        if not match[1]:
            parts.append(re.escape(run[1:-1] or "'" if len(run) > 1 else run))
            continue
        digits = rf"\d{{{len(run)}}}" if abuts else r"\d{1,9}"
        parts.append(f" *({digits if is_counted else _SPELT[run[0]]})")
        runs.append(run)
    return re.compile("".join(parts), re.ASCII), runs


def _is_counted(run: str) -> bool:
    return run[0] in _COUNTED and not (run[0] in "ML" and len(run) > 2)


def by_java_pattern(
    text: str, pattern: str, century_start: int | None = None, default_year: int = EPOCH_YEAR
) -> datetime | None:
    """A year of two digits is `century_start` or later. None starts that century as Java does."""
    expression, runs = java_grammar(pattern)
    if not (match := expression.fullmatch(text.strip())):
        return None
    fields = dict(zip((run[0] for run in runs), match.groups(), strict=True))
    try:
        return _java_moment(fields, runs, century_start, default_year)
    except (KeyError, ValueError, OverflowError):
        return None


def _java_moment(
    fields: dict[str, str], runs: list[str], century_start: int | None, default_year: int
) -> datetime:
    def number(letter: str, usual: int, least: int, most: int) -> int:
        if letter in fields and not least <= (usual := int(fields[letter])) <= most:
            raise ValueError(letter)
        return usual

    named = fields.get("M") or fields.get("L", "1")
    hour = number("H", 0, 0, 23) + number("k", 0, 1, 24) % 24
    if "h" in fields or "K" in fields:
        is_afternoon = fields.get("a", "").lower() == "pm"
        hour = number("h", 0, 1, 12) % 12 + number("K", 0, 0, 11) + 12 * is_afternoon
    rest = hour, number("m", 0, 0, 59), number("s", 0, 0, 59), 1000 * number("S", 0, 0, 999)
    month, day = _JAVA_MONTHS.get(named.lower()) or int(named), number("d", 1, 1, 31)
    year = int(fields.get("y", default_year))
    if len(fields.get("y", "")) == 2 and ("y" in runs or "yy" in runs):
        now = datetime.now(UTC)
        usual_start = now.year - _YEARS_BACK, now.month, now.day
        first = (century_start, 1, 1) if century_start else usual_start
        year += first[0] // 100 * 100
        year += 100 * ((year, month, day) < first)
    zone = fields.get("z") or fields.get("Z") or fields.get("X", "")
    later = timedelta(number("D", 1, 1, 366) - 1) - _offset(zone)
    return datetime(year, month, day, *rest) + later


def _offset(zone: str) -> timedelta:
    name, sign, hours, minutes = re.findall(r"([A-Za-z]*)([-+]?)(\d\d?)?:?(\d\d)?", zone)[0]
    shift = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    return timedelta(hours=_ZONES[name.upper()]) + (-shift if sign == "-" else shift)
