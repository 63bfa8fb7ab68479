"""Some rows, read by the plan's columns: an Arrow batch, or one row of Python values."""

import datetime
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deciban import _core, arrow, buffers
from deciban.buffers import Flags, Integers
from deciban.columns import arrays
from deciban.columns.column import MISSING, Column, is_missing, spelling
from deciban.columns.dates import microseconds, parse_date
from deciban.columns.numbers import parse_number
from deciban.columns.words import Documents, packed, refined, tokenise
from deciban.errors import DecibanError, quoted

_T = TypeVar("_T")

SHUFFLED = -1
"""`Rows.first` for rows that are not in the order of their source."""


class Categories(NamedTuple):
    """Each row's code, and the key of each code. Two codes may share a key."""

    codes: Integers
    keys: list[str]


class Rows(ABC):
    """A column that the rows lack reads as NaN, as code -1 and as empty text."""

    def __init__(
        self, columns: Mapping[str, Column], cells: Mapping[str, Any], size: int, first: int = 0
    ) -> None:
        self.columns, self.cells, self.size = columns, cells, size
        self.first = first
        """How many rows of the source come before these."""
        self._known: dict[Hashable, Any] = {}

    @abstractmethod
    def number(self, name: str) -> NDArray[Any]: ...

    @abstractmethod
    def category(self, name: str) -> Categories: ...

    @abstractmethod
    def distinct(self, name: str) -> tuple[Integers, list[Any]]:
        """Each row's code, -1 where it is null, and the values as they were given."""

    @abstractmethod
    def present(self, name: str) -> Flags: ...

    @abstractmethod
    def _tokens(self, name: str) -> Documents: ...

    def numbers(self, names: Sequence[str]) -> _core.Matrix:
        return _core.Matrix([self.number(name) for name in names])

    def categories(self, names: Sequence[str]) -> tuple[_core.Matrix, list[list[str]]]:
        found = [self.category(name) for name in names]
        return _core.Matrix([one.codes for one in found]), [one.keys for one in found]

    def words(
        self, name: str, stop_words: Sequence[str] = (), stem: str | None = None
    ) -> Documents:
        return self.remembered(
            ("words", name, tuple(stop_words), stem),
            lambda: refined(self._tokens(name), stop_words, stem),
        )

    def remembered(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """Do once the work that several terms share."""
        if key not in self._known:
            self._known[key] = compute()
        found: _T = self._known[key]
        return found

    def refusal(
        self, names: Sequence[str], is_bad: Callable[[NDArray[Any]], Any], remedy: str
    ) -> DecibanError:
        """The error that names the first bad number in these columns."""
        for name in names:
            for row in np.flatnonzero(is_bad(self.number(name)))[:1]:
                place = f"Row {self.first + row + 1:,} of column {quoted(name)}"
                place = f"Column {quoted(name)}" if self.first == SHUFFLED else place
                return DecibanError(f"{place} holds {self.number(name)[row]:g}. {remedy}")
        return DecibanError(remedy)


class BatchRows(Rows):
    """Cells are Arrow arrays."""

    def number(self, name: str) -> NDArray[Any]:
        return self.remembered(("number", name), lambda: arrays.numbers(self._array(name)))

    def category(self, name: str) -> Categories:
        return self.remembered(("category", name), lambda: self._category(name))

    def present(self, name: str) -> Flags:
        array = self._array(name)
        if array.null_count in (0, self.size):
            return np.full(self.size, not array.null_count)
        return np.asarray(buffers.present(array))

    def distinct(self, name: str) -> tuple[Integers, list[Any]]:
        return self.remembered(("distinct", name), lambda: arrays.distinct(self._array(name)))

    def _category(self, name: str) -> Categories:
        codes, values = self.distinct(name)
        keys = list(map(self.columns[name].key, values))
        if name in self.cells and self.size and codes.min() < 0:
            return Categories(np.where(codes < 0, np.int32(len(keys)), codes), [*keys, MISSING])
        return Categories(codes, keys)

    def _tokens(self, name: str) -> Documents:
        array, column = self._array(name), self.columns[name]
        if arrow.is_list(array.type):
            return arrays.token_lists(array)
        return tokenise(arrays.strings(array), tagged=column.type == "headers")[0]

    def _array(self, name: str) -> pa.Array:
        return self.cells[name] if name in self.cells else pa.nulls(self.size)


_FIRST_CODE, _NO_CODE = np.zeros(1, np.int32), np.full(1, -1, np.int32)
_EPOCH = datetime.date(1970, 1, 1)


class OneRow(Rows):
    """Cells are Python values. Building Arrow arrays would cost more than all the rest."""

    def number(self, name: str) -> NDArray[Any]:
        return np.array([self._value(name)])

    def numbers(self, names: Sequence[str]) -> _core.Matrix:
        return self.remembered(
            ("numbers", *names), lambda: _core.Matrix(np.array([list(map(self._value, names))]))
        )

    def resume(self, earlier: "OneRow", names: Collection[str]) -> bool:
        """Take over the work done on a row, if these columns hold the very same fixed values."""
        for name in names:
            value = self.cells.get(name, self)
            if value is not earlier.cells.get(name, self) or isinstance(value, list | np.ndarray):
                return False
        self._known = dict(earlier._known)
        return True

    def category(self, name: str) -> Categories:
        (keys,) = self._keys([name])
        return Categories(_FIRST_CODE if keys else _NO_CODE, keys)

    def categories(self, names: Sequence[str]) -> tuple[_core.Matrix, list[list[str]]]:
        return _core.Matrix(np.zeros((1, len(names)), np.int32)), self._keys(names)

    def present(self, name: str) -> Flags:
        return np.array([not is_missing(self.cells.get(name))])

    def distinct(self, name: str) -> tuple[Integers, list[Any]]:
        return (_FIRST_CODE, [self.cells[name]]) if name in self.cells else (_NO_CODE, [])

    def _keys(self, names: Sequence[str]) -> list[list[str]]:
        cells, columns = self.cells, self.columns
        return [[columns[name].key(cells[name])] if name in cells else [] for name in names]

    def _value(self, name: str) -> float:
        value = self.cells.get(name)
        if type(value) is float:
            return value
        if isinstance(value, str):
            is_date = self.columns[name].type == "date"
            return (parse_date if is_date else parse_number)(value, name)
        if is_missing(value):
            return math.nan
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.char}8[us]").item()
        if isinstance(value, datetime.time):
            value = datetime.datetime.combine(_EPOCH, value)
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if isinstance(value, datetime.date):
            return microseconds(datetime.datetime.fromisoformat(value.isoformat())) / 10**6
        try:
            return float(value)  # type: ignore[arg-type]
        except (TypeError, OverflowError):
            raise DecibanError(
                f"Column {quoted(name)} needs a number, not {quoted(value)}."
            ) from None

    def _tokens(self, name: str) -> Documents:
        value = self.cells.get(name)
        if isinstance(value, list | tuple | np.ndarray):
            tokens = [spelling(token).replace("\0", "\1") for token in value if token is not None]
            ids, words = _core.distinct_words(packed(tokens))
            return Documents(words, np.array([0, len(ids)]), ids)
        return tokenise(one_string(spelling(value)), tagged=self.columns[name].type == "headers")[0]


def one_string(text: str) -> _core.Strings:
    """A single text for the kernels."""
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    return _core.Strings(1, np.array([0, len(data)], np.int64).view(np.uint8), 8, [data], None)
