"""What every export needs: the check that a program can be carried, and its columns' axes."""

import re
import string
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.columns.cells.values import MISSING
from deciban.columns.column import TEXT_TYPES, Column
from deciban.columns.features.kinds import Axis, Category, Cross
from deciban.errors import DecibanError, listed
from deciban.program.blocks import Lookup
from deciban.program.program import Program

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y"), True) | dict.fromkeys(
    ("false", "f", "no", "n"), False
)
_TIMESTAMP, _MINUTE = re.compile(r"\d{4}-\d\d-\d\d[Tt]"), re.compile(r"\d\d:\d\d")
_NUMBER = re.compile(r"-?[\d.]+")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Table(NamedTuple):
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
        return [int(np.prod(sizes[at + 1 :])) for at in range(len(sizes))]


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise DecibanError(
            f'This export needs {name}. Install the extra: pip install ".[export]" in the clone.'
        ) from None


def check_columns(columns: Sequence[Column], *, takes_vectors: bool) -> None:
    if texts := [column.name for column in columns if column.type in TEXT_TYPES]:
        raise DecibanError(
            f"Text cannot be exported, since only deciban splits it into the same words: "
            f"{listed(texts)}. Use deciban serve, or train without it, with --ignore."
        )
    if not takes_vectors and (vectors := [one.name for one in columns if one.type == "vector"]):
        raise DecibanError(
            f"Vectors cannot be scored in SQL: {listed(vectors)}. Export to .onnx, use deciban "
            "serve, or train without them, with --ignore."
        )


def check_keys(program: Program) -> None:
    sources = (
        source for block in program.blocks for one in block.features for source in one.sources
    )
    if hashed := [one.column for one in sources if isinstance(one, Category) and one.buckets]:
        raise DecibanError(
            f"Hashed categories cannot be exported: {listed(dict.fromkeys(hashed))}. Group the "
            "values into fewer, leave the column out with --ignore, or use deciban serve."
        )


def tables(block: Lookup) -> Iterator[Table]:
    for feature, first, end in zip(
        block.grid.features, block.grid.starts, block.grid.starts[1:], strict=False
    ):
        yield Table(feature, block.table[first:end])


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
            texts = (
                one + zone
                for one in (moment, moment.replace(" ", "T"))
                for zone in ("", "+00", "+00:00", "Z")
            )
            guessed |= dict.fromkeys(texts, key)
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
