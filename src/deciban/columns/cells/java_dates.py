"""Dates by a pattern of Java's SimpleDateFormat, as ARFF files declare them."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

MONTHS = "january february march april may june july august september october november december"
EPOCH_YEAR = 1970  # What Java takes for a date without a year.

_PART = re.compile(r"'[^']*'|([A-Za-z])\1*|.", re.DOTALL)
_COUNTED = "yMLdDHkhKmsSu"
_ZONE = r"[A-Za-z]{1,4}(?:[-+]\d\d?(?::?\d\d)?)?|[-+]\d\d(?::?\d\d)?"
_SPELT = dict.fromkeys("MLE", "[A-Za-z]+") | dict.fromkeys("zZX", _ZONE) | {"a": "[AaPp][Mm]"}
_MONTHS = {name[:n]: month for month, name in enumerate(MONTHS.split(), 1) for n in (3, 9)}
# Hours east of UTC. A name that several countries use is left out, but for the American ones.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_ZONES |= {"EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9, "AKDT": -8, "PST": -8}
_ZONES |= {"PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_YEARS_BACK = 80  # A year of two digits lies in the century that began so long ago.


@lru_cache(maxsize=64)
def grammar(pattern: str) -> tuple[re.Pattern[str], list[str]]:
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


def parsed(
    text: str, pattern: str, century_start: int | None = None, default_year: int = EPOCH_YEAR
) -> datetime | None:
    """A year of two digits is `century_start` or later. None starts that century as Java does."""
    expression, runs = grammar(pattern)
    if not (match := expression.fullmatch(text.strip())):
        return None
    fields = dict(zip((run[0] for run in runs), match.groups(), strict=True))
    try:
        return _moment(fields, runs, century_start, default_year)
    except (KeyError, ValueError, OverflowError):
        return None


def _moment(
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
    month, day = _MONTHS.get(named.lower()) or int(named), number("d", 1, 1, 31)
    year = int(fields.get("y", default_year))
    if len(fields.get("y", "")) == 2 and ("y" in runs or "yy" in runs):
        now = datetime.now(UTC)
        first = (
            (century_start, 1, 1) if century_start else (now.year - _YEARS_BACK, now.month, now.day)
        )
        year += first[0] // 100 * 100
        year += 100 * ((year, month, day) < first)
    zone = fields.get("z") or fields.get("Z") or fields.get("X", "")
    later = timedelta(number("D", 1, 1, 366) - 1) - _offset(zone)
    return datetime(year, month, day, *rest) + later


def _offset(zone: str) -> timedelta:
    name, sign, hours, minutes = re.findall(r"([A-Za-z]*)([-+]?)(\d\d?)?:?(\d\d)?", zone)[0]
    shift = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    return timedelta(hours=_ZONES[name.upper()]) + (-shift if sign == "-" else shift)
