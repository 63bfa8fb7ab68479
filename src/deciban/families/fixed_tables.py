"""Tables that tuning works out once. They belong to the plan, and count nothing."""

import zlib
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from deciban.buffers import Array, Floats
from deciban.columns.rows import Rows
from deciban.families.base import Family, FeatureT, Settings, SettingsT, require
from deciban.families.descriptions import (
    Remarks,
)
from deciban.families.statistics import Labels, Part, Statistics, places_of
from deciban.program.blocks import Block

NAME = "correction"

_UNIT = 2.0**-8
_MOST_NUMBERS = 1 << 24  # Bounds what a model file can unpack to.


def packed(numbers: Array) -> bytes:
    """As whole numbers of 16 bits."""
    return zlib.compress(np.rint(numbers).clip(-32767, 32767).astype("<i2").tobytes(), 1)


def unpacked(content: bytes, *shape: int) -> Array:
    require(0 < (size := int(np.prod(shape))) <= _MOST_NUMBERS)
    try:
        numbers = zlib.decompressobj().decompress(content, 2 * size + 2)
    except zlib.error as error:
        raise ValueError(error) from None
    return np.frombuffer(numbers, "<i2").reshape(shape)


def stored(evidence: Array) -> bytes:
    return packed(evidence / _UNIT)


class TableSettings(Settings, frozen=True):
    classes: tuple[str, ...]
    tables: list[bytes]
    """Each term's, with a column for each of those classes."""

    def table(self, term: int, rows: int, classes: Sequence[str]) -> Floats:
        """For the classes of a model. One that tuning never saw has no correction."""
        table = unpacked(self.tables[term], rows, len(self.classes))
        places = places_of(classes, {key: at for at, key in enumerate(self.classes)})
        return table.take(places, 1) * np.where(places < 0, 0, _UNIT)


class NoCounts(Statistics):
    compiled: tuple[object, Sequence[str], Block] | None = None

    def __init__(self, rows: Sequence[Floats] = ()) -> None:
        super().__init__()
        self._rows = rows

    def rows_behind(self) -> Floats | None:
        """Those that tuning saw."""
        return np.concatenate(self._rows) if self._rows else None


class Fixed(Family[FeatureT, SettingsT, NoCounts]):
    reads = ()

    @abstractmethod
    def block(self, classes: Sequence[str]) -> Block: ...

    def statistics(self) -> NoCounts:
        return NoCounts()

    def count(self, rows: Rows, labels: Labels) -> Part:
        return {}

    def compile(self, statistics: NoCounts, sizes: Floats, rows: Rows | None = None) -> Block:
        """The block outlasts `learn`, unless that brings a class."""
        known = statistics.compiled
        if not known or known[0] is not self or known[1] is not statistics.classes:
            statistics.compiled = known = self, statistics.classes, self.block(statistics.classes)
        return known[2]

    def outline(self, statistics: NoCounts, plain: bool) -> Remarks:
        return Remarks(None)
