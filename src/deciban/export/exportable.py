"""What the exports share: the tables of a program, and the ways that its keys are spelt."""

import math
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any, NamedTuple

from deciban.buffers import Floats
from deciban.columns.cells.values import MISSING
from deciban.columns.column import Column
from deciban.columns.features.axes import Axis, Category, Cross
from deciban.errors import DecibanError
from deciban.program.blocks import Lookup
from deciban.program.program import Program

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y"), True) | dict.fromkeys(
    ("false", "f", "no", "n"), False
)
_TIMESTAMP, _MINUTE = re.compile(r"\d{4}-\d\d-\d\d[Tt]"), re.compile(r"\d\d:\d\d")
_NUMBER = re.compile(r"-?[\d.]+")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class LookupTable(NamedTuple):
    feature: Axis | Cross
    evidence: Floats
    """Cells × classes."""

    @property
    def axes(self) -> Sequence[Axis]:
        return self.feature.axes if isinstance(self.feature, Cross) else [self.feature]

    @property
    def strides(self) -> list[int]:
        """A cell is the sum of its axes' codes times these."""
        sizes = [axis.size for axis in self.axes]
        return [math.prod(sizes[at + 1 :]) for at in range(len(sizes))]


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise DecibanError(
            f'This export needs {name}. Install the extra: pip install ".[export]" in the clone.'
        ) from None


def tables_of(block: Lookup) -> Iterator[LookupTable]:
    for feature, (first, end) in zip(block.grid.features, pairwise(block.grid.starts), strict=True):
        yield LookupTable(feature, block.table[first:end])


def telling_tables(program: Program) -> list[LookupTable]:
    """Those that hold any evidence."""
    lookups = (block for block in program.blocks if isinstance(block, Lookup))
    return [table for block in lookups for table in tables_of(block) if table.evidence.any()]


def keys_by_column(axes: Iterable[Axis]) -> dict[str, list[str]]:
    """Each key that any axis has, once, so that a column's text is looked up only once."""
    keys: dict[str, dict[str, None]] = {}
    for axis in axes:
        if isinstance(axis, Category):
            keys.setdefault(axis.column, {}).update(dict.fromkeys(axis.keys or ()))
    return {name: list(of_column) for name, of_column in keys.items()}


def spellings(column: Column, keys: Sequence[str]) -> dict[str, str]:
    """The key of each likely way to store a value, since no engine has our rules for that."""
    known, guessed = {mark: column.key(mark) for mark in ("", *column.gaps)}, {}
    if column.ignore_case:
        guessed["?"] = MISSING
    values = [key for key in keys if key != MISSING]
    is_boolean = all(key.lower() in _TRUTHS for key in values)
    for key in values:
        shown = column.spellings.get(key, key)
        padded = (f"{key}{'.' * ('.' not in key)}{'0' * zeros}" for zeros in range(1, 5))
        for text in (key, shown, key.upper(), key.title(), key.capitalize(), *padded):
            if column.key(text) == key:
                known[text] = key
        # What an engine prints, once it has taken the column for one of its own types.
        if is_boolean:
            truth = _TRUTHS[key.lower()]
            guessed |= dict.fromkeys((str(truth).lower(), str(int(truth))), key)
        elif column.holds_moments:
            moment = f"{key[:10]} {key[11:] or '00:00:00'}"
            for text in moment, moment.replace(" ", "T"):
                guessed |= {text + zone: key for zone in ("", "+00", "+00:00", "Z")}
        elif _TIMESTAMP.match(key):
            guessed[f"{key[:10]} {key[11:]}".replace("+00:00", "+00")] = key
        elif _MINUTE.fullmatch(key):
            guessed[f"{key}:00"] = key
        elif _NUMBER.fullmatch(key):
            guessed |= dict.fromkeys(("nan", "NaN"), MISSING)
    return guessed | column.padded | known


def lower_cases(text: str) -> set[str]:
    """What LOWER(TRIM(…)) makes of it, in engines that fold all letters or only those of ASCII."""
    text = text.strip(" ")
    return {text.lower(), text.replace("İ", "i").lower(), text.translate(_ASCII_LOWER)}
