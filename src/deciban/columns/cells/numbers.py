"""One number as people type it."""

import math
import re
from typing import Literal

# The decimal mark. Where none is known, a cell is read if it allows one reading only; "point
# first" also reads 1.234 with a point, which a file with semicolons gives no reason to assume.
Decimal = Literal[".", ",", "point first", "either"]

_MARKERS = {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "nat", "null", "none"}
_MARKERS |= {"<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₽₩₺₪]|USD|EUR|GBP|CHF)"
_DRESSED = re.compile(
    rf"([-+]?)(?:{_CURRENCY}\s?([-+]?))?([.,]?\d(?:[\d.,' ]*[\d.])?)([eE][-+]?\d+)?"
    rf"\s?(?:(%)|{_CURRENCY})?",
    re.ASCII,
)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ])(?:\d{2,3}\2)*\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ])(?:\d{3}\2)*\d{3})(?:,(\d*))?"),
}
_TYPOGRAPHY = str.maketrans("−–’\xa0\u202f\u2009", "--'   ")
_TYPOGRAPHY |= {ord("！") + n: ord("!") + n for n in range(94)}  # Full-width forms.
_LONGEST = 400
# Times of day and durations, as spreadsheets, Python, pandas and ISO 8601 write them.
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?"
)
_PERIOD = re.compile(r"p(?=.*\d)(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d+)?)s)?)?")
_TRUTHS = {"true": 1.0, "false": 0.0}


class UnreadableError(ValueError):
    """A cell is not what its column holds. The text goes on from the quoted cell."""


class AmbiguousError(UnreadableError):
    """A cell can be read in two ways. The text names the option that settles it."""


def is_missing(text: str) -> bool:
    """Whether a cell among numbers or dates says that there is no value."""
    return text.strip()[:20].lower() in _MARKERS


def readings(text: str) -> dict[str, float]:
    """The value of a cell under each decimal mark that gives it one."""
    if len(text) > _LONGEST:
        return {}
    text = text.strip().translate(_TYPOGRAPHY)
    if text.lower().lstrip("+-") in ("inf", "infinity") and text[1] not in "+-":
        return dict.fromkeys(_DIGITS, float(text))
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = "-" + text[1:-1]
    if not (match := _DRESSED.fullmatch(text)):
        return {}
    sign, inner_sign, digits, exponent, percent = match.groups("")
    by_style = {}
    for mark, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(digits):
            whole, group, fraction = parts.groups("")
            power = int(exponent[1:] or 0) - 2 * bool(percent)
            plain = f"{sign or inner_sign}{whole.replace(group, '')}.{fraction}e{power}"
            by_style[mark] = float(plain)
    return by_style


def seconds(text: str) -> float | None:
    """Of a time of day or a duration, such as 10:30."""
    text = text.strip().lower()
    if len(text) > _LONGEST or not (match := _CLOCK.fullmatch(text) or _PERIOD.fullmatch(text)):
        return None
    days, hours, minutes, rest = (float(part or 0) for part in match.groups()[:4])
    if half := match.groups("")[4:] and match[5]:
        hours = hours % 12 + 12 * (half == "p")
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def number(text: str, decimal: Decimal, usual: str | None = None) -> float:
    """The value of a cell, NaN if it is missing. The `usual` mark goes first, where it fits."""
    if is_missing(text):
        return math.nan
    if not (by_style := readings(text)):
        if (value := _TRUTHS.get(text.strip().lower(), seconds(text))) is None:
            raise UnreadableError("is not a number")
        return value
    for mark in (usual, decimal):
        if mark in by_style:
            return by_style[mark]
    if decimal in _DIGITS:
        raise AmbiguousError(
            f"is not a number with the decimal mark {decimal!r}. Mend it, or use --decimal"
        )
    if len(set(by_style.values())) > 1 and (decimal == "either" or "," in text):
        raise AmbiguousError(
            f"may be {by_style['.']:g} or {by_style[',']:g}. Name the decimal mark with --decimal"
        )
    return next(iter(by_style.values()))
