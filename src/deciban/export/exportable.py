"""What every export needs: the check that a program can be carried, and its columns' axes."""

import string
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from deciban.buffers import Floats
from deciban.cells.values import MISSING
from deciban.errors import DecibanError, listed
from deciban.features.column import TEXT_TYPES, Column
from deciban.features.kinds import Axis, Category, Cross
from deciban.scoring.blocks import Lookup
from deciban.scoring.program import Program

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
    known, guessed = {"": column.key("")}, {}
    for key in filter(MISSING.__ne__, keys):
        shown = column.spellings.get(key, key)
        for text in (key, shown, key.upper(), key.title(), key.capitalize(), f"{key}.0"):
            if column.key(text) == key:
                known[text] = key
        if key in ("true", "false"):  # As SQLite and MySQL store them.
            guessed[str(int(key == "true"))] = key
        elif key[10:11] in ("T", "t") and key[:4].isdigit():  # A timestamp, as SQL prints it.
            guessed[f"{key[:10]} {key[11:]}"] = key
    return guessed | known


def lower_cases(text: str) -> set[str]:
    """What LOWER(TRIM(…)) makes of it, in engines that fold all letters or only those of ASCII."""
    return {text.strip(" ").lower(), text.strip(" ").translate(_ASCII_LOWER)}
