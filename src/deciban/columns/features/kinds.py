"""Features: plain data that says how cells become numbers or codes, and how those read."""

import datetime
import math
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct, structs

from deciban import _core
from deciban.buffers import Array
from deciban.columns.cells.values import MISSING
from deciban.columns.column import NUMBER_TYPES, Column, ColumnType
from deciban.columns.rows import Rows

Columns = Mapping[str, Column]

BUCKET = "\x03"
"""Starts the key of a hash bucket."""

_EPOCH = datetime.datetime(1970, 1, 1)
_GROUPED = 10_000  # Smaller numbers, such as years, read better without a comma.
DAY = 86_400
DATES = -6e10, 2.5e11
"""The seconds within which Python has dates."""


class Label(NamedTuple):
    """A value in the user's own terms: alone, as "31 to 38", and as a phrase, "age 31 to 38"."""

    value: str
    phrase: str


class Feature(Struct, frozen=True, dict=True, cache_hash=True):
    @property
    def sources(self) -> "tuple[OfColumn, ...]":
        """The features of single columns that it is made from."""
        raise NotImplementedError

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(source.column for source in self.sources)

    @cached_property
    def name(self) -> str:
        return " & ".join(source.name for source in self.sources)

    def label(self, value: Any, columns: Columns) -> Label:
        raise NotImplementedError

    def fits(self, columns: Columns) -> bool:
        """Whether these columns are of the types that it reads."""
        raise NotImplementedError

    def _is(self, value: str, link: str = " = ") -> Label:
        return Label(value, self.name + link + value)


class OfColumn(Feature, frozen=True):
    column: str

    reads: ClassVar[tuple[ColumnType, ...]]

    def fits(self, columns: Columns) -> bool:
        return columns[self.column].type in self.reads

    @property
    def sources(self) -> "tuple[OfColumn, ...]":
        return (self,)

    @cached_property
    def name(self) -> str:
        return self.column


class Number(OfColumn, frozen=True):
    """A number as it is, or a date in seconds since 1970."""

    is_date: bool = False
    span: tuple[float, float] | None = None
    """A value outside it gives no evidence."""

    reads = NUMBER_TYPES

    @property
    def limits(self) -> tuple[int, int] | None:
        """The least and greatest value, where it has only a few whole ones."""
        return None

    @property
    def convert(self) -> Callable[[Any], Any] | None:
        """From one row's value to what the kernels take, unless that is the value itself."""
        return self._within if self.span else None

    def read(self, rows: Rows) -> Array:
        return self._within(rows.number(self.column)) if self.span else rows.number(self.column)

    def _within(self, values: Any) -> Any:
        low, high = self.span or (-math.inf, math.inf)
        return np.where((low <= values) & (values <= high), values, np.nan)[()]

    def shown(self, value: float, digits: int = 6) -> str:
        if not math.isfinite(value):
            return "missing" if math.isnan(value) else str(value)
        if self.is_date and DATES[0] < value < DATES[1]:
            moment = _EPOCH + datetime.timedelta(seconds=round(value))
            return moment.isoformat(" ").removesuffix(" 00:00:00")
        if 10**digits <= abs(value) + 0.5 < 1e15:
            return f"{value:,.0f}" if abs(value) >= _GROUPED else f"{value:.0f}"
        return f"{value:{',' if abs(value) >= _GROUPED else ''}.{digits}g}"

    def label(self, value: float, columns: Columns) -> Label:
        if math.isnan(value):
            return self._is("missing", " ")
        if self.span and not self.span[0] <= value <= self.span[1]:
            return self._is(f"{self.shown(value)} (not among the dates of training)")
        if value % 1 and abs(value) < 1e7 and float(np.float32(value)) == value:
            value = float(str(np.float32(value)))  # Widened, 0.1 would read 0.100000001.
        return self._is(self.shown(value, 12))


class Numbers(Feature, frozen=True):
    """Several numbers at once."""

    numbers: tuple[Number, ...]

    @property
    def sources(self) -> tuple[OfColumn, ...]:
        return self.numbers

    @cached_property
    def name(self) -> str:
        names = self.columns
        return (
            ", ".join(names)
            if len(names) < 5
            else f"{', '.join(names[:3])} and {len(names) - 3} more"
        )

    def fits(self, columns: Columns) -> bool:
        is_distinct = len(set(self.columns)) == len(self.numbers) > 0
        return is_distinct and all(number.fits(columns) for number in self.numbers)


def bucket_of(key: str, buckets: int) -> str:
    if key.startswith((BUCKET, MISSING)):
        return key
    return f"{BUCKET}{zlib.crc32(key.encode(errors='replace')) % buckets}"


class _Codes(dict[str, int]):
    buckets: int

    def __missing__(self, key: str) -> int:
        return self.get(bucket_of(key, self.buckets), -1) if self.buckets else -1


class Category(OfColumn, frozen=True):
    """A code for each key, and -1 for any other. Without keys, it has those of the rows at hand."""

    keys: tuple[str, ...] | None = None
    buckets: int = 0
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


class Bins(Feature, frozen=True):
    """A number's bin, which holds its upper edge. The last code is that of a missing cell."""

    number: Number
    edges: tuple[float, ...]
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


class Cross(Feature, frozen=True):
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
