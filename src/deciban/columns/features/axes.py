"""Features that give each row a code: categories, bins, and their combinations."""

import math
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, structs

from deciban import _core
from deciban.buffers import Array
from deciban.columns.cells.values import MISSING
from deciban.columns.features.calendar import CalendarPart
from deciban.columns.features.kinds import DAY, Columns, Feature, Finite, Label, Number, OfColumn
from deciban.columns.rows import Rows

BUCKET = "\x03"
"""Starts the key of a hash bucket."""


def bucket_of(key: str, buckets: int) -> str:
    if key.startswith((BUCKET, MISSING)):
        return key
    return f"{BUCKET}{zlib.crc32(key.encode(errors='replace')) % buckets}"


class _Codes(dict[str, int]):
    buckets: int

    def __missing__(self, key: str) -> int:
        return self.get(bucket_of(key, self.buckets), -1) if self.buckets else -1


class Category(OfColumn, frozen=True, tag="category"):
    """A code for each key, and -1 for any other. Without keys, it has those of the rows at hand."""

    keys: tuple[str, ...] | None = None
    buckets: Annotated[int, Meta(ge=0)] = 0
    """If not 0, the keys are those of so many hash buckets."""

    reads = ("category",)

    @property
    def size(self) -> int:
        return 1 if self.keys is None else len(self.keys)

    @cached_property
    def convert(self) -> Callable[[Any], Any]:
        if self.keys is None:
            return ().count  # 0, whatever the key, and without a call into Python.
        codes = _Codes(zip(self.keys, range(self.size), strict=True))
        codes.buckets = self.buckets
        return codes.__getitem__

    def read(self, rows: Rows) -> Array:
        codes, keys = rows.category(self.column)
        if self.keys is None:
            return codes
        return np.array([*map(self.convert, keys), -1], np.int32).take(codes)

    def label(self, value: int | str, columns: Columns) -> Label:
        """Of a code or a key."""
        key = value if isinstance(value, str) else (self.keys or ())[value]
        return self._is(columns[self.column].shown(key), " " if key == MISSING else " = ")


class Bins(Feature, frozen=True, tag="bins"):
    """A number's bin, which holds its upper edge. The last code is that of a missing cell."""

    number: Number | CalendarPart
    edges: tuple[Finite, ...]
    whole: bool = False
    """Whether the values are integers, so that a bin reads "31 to 38"."""
    is_named: bool = False
    """Whether the user asked for bins, and so wants to see them in a reason."""

    @property
    def sources(self) -> tuple[OfColumn, ...]:
        return (self.number,)

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def fits(self, columns: Columns) -> bool:
        return self.number.fits(columns) and list(self.edges) == sorted(self.edges)

    @property
    def kernel(self) -> _core.Bins:
        return _core.Bins(self.edges, self.number.span or (-math.inf, math.inf))

    @property
    def unbounded(self) -> Number:
        """What the kernel takes. It applies the span itself, to tell those values from gaps."""
        return structs.replace(self.number, span=None)

    def label(self, value: int, columns: Columns) -> Label:
        return self._labels[value]

    @cached_property
    def bounds(self) -> tuple[list[str], list[str]]:
        """For each edge as it is shown: where the bin below ends, and where the next starts."""
        edges = np.floor(self.edges) if self.whole else np.array(self.edges)
        ends = [edges, edges + self.whole]
        if self.number.is_date and np.diff(self.edges).min(initial=np.inf) >= DAY:
            ends = [end - end % DAY for end in ends]
        tops, bottoms = (list(map(self.number.shown, end.tolist())) for end in ends)
        return tops, bottoms

    @cached_property
    def _labels(self) -> list[Label]:
        tops, bottoms = self.bounds
        if limits := self.number.limits:
            bottoms, tops = (
                [self.number.shown(limits[0]), *bottoms],
                [*tops, self.number.shown(limits[1])],
            )
        inner = [
            self._is(top) if self.whole and bottom == top else self._is(f"{bottom} to {top}", " ")
            for bottom, top in zip(bottoms, tops if limits else tops[1:], strict=False)
        ]
        if not limits:
            outer = [f"up to {tops[0]}", f"over {tops[-1]}"] if tops else ["any value"]
            first, *last = (self._is(value, " ") for value in outer)
            inner = [first, *inner, *last]
        return [*inner, self._is("missing", " ")]


Axis = Category | Bins


class Cross(Feature, frozen=True, tag="cross"):
    """A code for each combination of two or three axes, or -1 where one of them has none."""

    axes: tuple[Axis, ...]

    @cached_property
    def sources(self) -> tuple[OfColumn, ...]:
        return tuple(source for axis in self.axes for source in axis.sources)

    def fits(self, columns: Columns) -> bool:
        has_keys = all(isinstance(axis, Bins) or axis.keys for axis in self.axes)
        return len(self.axes) in (2, 3) and has_keys and all(a.fits(columns) for a in self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    def label(self, value: int, columns: Columns) -> Label:
        labels: list[Label] = []
        for axis, size in zip(self.axes[::-1], self.shape[::-1], strict=True):
            value, code = divmod(value, size)
            labels.insert(0, axis.label(code, columns))
        return Label(*map(" & ".join, zip(*labels, strict=True)))
