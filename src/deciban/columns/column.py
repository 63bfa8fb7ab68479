"""A column as the plan fixes it, and its rule for turning values into keys."""

import datetime
import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np

ColumnType = Literal["number", "date", "category", "text", "headers", "tokens"]
TEXT_TYPES: tuple[ColumnType, ...] = ("text", "headers", "tokens")

MISSING = "\x02"
"""The key of a missing cell."""

_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_OTHER_WIDTH = re.compile("[\u3000\uff01-\uffee]+")
_REMEMBERED_KEYS = 10_000


def spelling(value: Any) -> str:
    """A typed value as text, such that `1`, `1.0` and `"1"` come out the same."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if is_missing(value):
        return MISSING
    if isinstance(value, float | np.floating | Decimal):
        is_whole = abs(float(value)) < 2**63 and value == int(value)
        return str(int(value)) if is_whole else str(value)
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_missing(value: Any) -> bool:
    """Whether a Python value is None, NaN, NaT or pandas's NA."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (value != value) is True
        or (isinstance(value, np.generic) and bool(value != value))
    )


def _usual_width(text: str) -> str:
    """Without full- and half-width forms. All of NFKC would also make "m²" and "m2" one."""
    usual = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFC", usual)


@dataclass(frozen=True)
class Column:
    """A column's name and type, which scoring never guesses again."""

    name: str
    type: ColumnType
    ignore_case: bool = False
    literal: bool = False
    """Whether "1.10" and "1.1", or "true" and "TRUE", are different values here."""
    spellings: dict[str, str] = field(default_factory=dict, compare=False)
    """How the training data wrote a key, where it wrote it differently."""

    def key(self, value: Any) -> str:
        """The text by which values of this column match."""
        if not isinstance(value, str):
            return self.key(spelling(value))
        known = self._keys
        key = known.get(value)
        if key is None:
            key = self._reduce(value)
            if len(known) < _REMEMBERED_KEYS:
                known[value] = key
        return key

    def shown(self, key: str) -> str:
        """A key in the user's own spelling."""
        return "missing" if key == MISSING else self.spellings.get(key, key)

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {}

    def _reduce(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text).replace("\0", "\1")
        if self.ignore_case:
            text = text if text.isascii() else _usual_width(text)
            text = text.strip().casefold() or MISSING
        if self.literal:
            return text
        if "." in text and _DECIMAL.fullmatch(text):
            return text.rstrip("0").rstrip(".")
        return text.lower() if len(text) < 6 and text.lower() in ("true", "false") else text
