"""A column as the plan fixes it, and its rule for turning cells into values."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from deciban.cells import vectors
from deciban.cells.values import MISSING, is_missing, spelling, to_number, to_seconds
from deciban.errors import RowError, quoted

ColumnType = Literal["number", "date", "category", "text", "headers", "tokens", "vector"]
TEXT_TYPES: tuple[ColumnType, ...] = ("text", "headers", "tokens")
RICH_TYPES: tuple[ColumnType, ...] = (*TEXT_TYPES, "vector")
"""Those whose cell holds many values, so that two rows are hardly equal by chance."""
NUMBER_TYPES: tuple[ColumnType, ...] = ("number", "date")

_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_OTHER_WIDTH = re.compile("[\u3000\uff01-\uffee]+")
_REMEMBERED_KEYS = 10_000


def _to_text(cell: Any) -> str | tuple[str, ...] | None:
    """A text, or ready-made tokens."""
    if isinstance(cell, list | tuple | np.ndarray):
        return tuple(spelling(token).replace("\0", "\1") for token in cell if token is not None)
    return None if is_missing(cell) else spelling(cell)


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
    length: int = 0
    """Of a vector."""

    @property
    def reader(self) -> tuple[Callable[[Any], Any], Any, dict[str, str] | None]:
        """The way from a cell to its value, a number, key or text, as `_core.read_row` takes it."""
        if self.type == "date":
            return partial(to_seconds, self.name), None, None
        if self.type == "number":
            return partial(to_number, self.name), float, None
        if self.type == "vector":
            return self._vector, None, None
        return (self.key, str, self._keys) if self.type == "category" else (_to_text, str, None)

    def key(self, cell: Any) -> str:
        """The text by which values of this column match."""
        text, known = cell if type(cell) is str else spelling(cell), self._keys
        key = known.get(text)
        if key is None:
            key = self._reduce(text)
            if len(known) < _REMEMBERED_KEYS:
                known[text] = key
        return key

    def shown(self, key: str) -> str:
        """A key in the user's own spelling."""
        return "missing" if key == MISSING else self.spellings.get(key, key)

    def _vector(self, cell: Any) -> bytes:
        """As bytes, which unlike an array can be compared with the last row's."""
        try:
            return vectors.of_cell(cell, self.length).tobytes()
        except vectors.NotAVector as error:
            raise RowError.at(0, f" of column {quoted(self.name)} {error.args[1]}") from None

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {}

    def _reduce(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # As the counts store a lone surrogate.
        text = unicodedata.normalize("NFC", text).replace("\0", "\1")
        if self.ignore_case:
            text = text if text.isascii() else _usual_width(text)
            text = text.strip().casefold() or MISSING
        if self.literal:
            return text
        if "." in text and _DECIMAL.fullmatch(text):
            return text.rstrip("0").rstrip(".")
        return text.lower() if len(text) < 6 and text.lower() in ("true", "false") else text
