from collections.abc import Sequence
from enum import Enum
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Any: TypeAlias = NDArray[Any]
_Floats: TypeAlias = NDArray[np.float64]
_Pairs: TypeAlias = tuple[_Any, _Any, _Any]

NEGATIVE: int
INFINITE: int
MISSING: int
BEYOND: int
REPEATED: int
ROUNDING: float

class Matrix:
    @overload
    def __init__(self, whole: _Any, /) -> None: ...
    @overload
    def __init__(self, columns: Sequence[_Any], /) -> None: ...

def count_moments(cells: Matrix, labels: _Any, weights: _Floats, out: _Floats, /) -> int: ...
def count_sums(
    cells: Matrix, labels: _Any, weights: _Floats, out: _Floats, threshold: float | None, /
) -> int: ...
def add_parabolas(
    cells: Matrix, peak: _Floats, centre: _Floats, scale: _Floats, scores: _Floats, /
) -> int: ...
def add_lines(
    cells: Matrix,
    intercept: _Floats | None,
    slope: _Floats,
    scores: _Floats,
    threshold: float | None,
    /,
) -> int: ...
def find_bins(cells: Matrix, edges: _Floats, starts: _Any, codes: _Any, /) -> None: ...
def count_cells(
    codes: Matrix, sizes: _Any, members: _Any, labels: _Any, weights: _Floats, counts: _Floats, /
) -> int: ...
def add_cells(
    codes: Matrix, sizes: _Any, members: _Any, table: _Floats, scores: _Floats, /
) -> int: ...
def agreement_in_cells(
    codes: Matrix, sizes: _Any, members: _Any, residuals: _Any, damping: float, out: _Floats, /
) -> None: ...
def held_out_cells(
    counts: _Floats,
    codes: _Any,
    labels: _Any,
    weights: _Floats,
    units: _Any,
    spread: _Floats | None,
    out: _Any,
    /,
) -> None: ...
def normalise(scores: _Floats, fallback: _Floats, logarithms: bool, /) -> None: ...

class Reading(Enum):
    VALUE = 0
    ABOVE = 1
    SQUARE = 2
    GAP = 3

class Sparse:
    def __init__(self, starts: _Any, indices: _Any, values: _Any, columns: int, /) -> None: ...

def count_sparse(
    cells: Sparse,
    labels: _Any,
    weights: _Floats,
    first: int,
    end: int,
    out: _Floats,
    reading: Reading,
    threshold: float,
    /,
) -> int: ...
def add_sparse(
    cells: Sparse, table: _Floats, scores: _Floats, reading: Reading, threshold: float, /
) -> int: ...

class Evidence:
    def __init__(
        self, terms: Sequence[_Any], labels: _Any, importance: _Floats, residuals: _Any, /
    ) -> None: ...
    def loss(self, point: _Floats, gradient: _Floats, /) -> float: ...

class Strings:
    def __init__(
        self, size: int, index: _Any, width: int, data: Sequence[_Any], valid: _Any | None, /
    ) -> None: ...

def distinct(strings: Strings, /) -> tuple[_Any, bytes]: ...
def distinct_words(words: bytes, /) -> tuple[_Any, bytes]: ...
def hash_words(words: bytes, /) -> NDArray[np.uint64]: ...
def tokenise(
    strings: Strings, tagged: bool, with_spans: bool, /
) -> tuple[bytes, bytes, _Any, _Any, _Any]: ...
def word_grams(
    words: bytes, starts: _Any, ids: _Any, length: int, /
) -> tuple[bytes, _Any, _Any]: ...
def character_grams(words: bytes, shortest: int, longest: int, /) -> tuple[bytes, _Any, _Any]: ...
def once_each(starts: _Any, ids: _Any, distinct: int, /) -> tuple[_Any, _Any]: ...

class TokenCounts:
    def add(self, words: bytes, starts: _Any, classes: _Any, counts: _Floats, /) -> _Any: ...
    def rearrange(self, places: _Any, /) -> None: ...
    def gather(self, words: bytes, /) -> _Pairs: ...
    def contents(self) -> tuple[bytes, _Pairs]: ...

def count_tokens(
    starts: _Any, ids: _Any, distinct: int, labels: _Any, weights: _Floats, /
) -> _Pairs: ...
def add_tokens(
    starts: _Any,
    ids: _Any,
    cuts: _Any,
    classes: _Any,
    values: _Any,
    scores: _Floats,
    known: _Floats,
    /,
) -> None: ...
def held_out_tokens(
    starts: _Any,
    ids: _Any,
    labels: _Any,
    weights: _Floats,
    units: _Any,
    cuts: _Any,
    classes: _Any,
    counts: _Floats,
    /,
) -> _Pairs: ...
def whole_rows(data: _Any, mark: int, spaced: bool, most: int, /) -> tuple[int, int, int, int]: ...
def plain_numbers(cells: Strings, mark: int, out: _Floats, /) -> int: ...
def arff_tokens(line: bytes, most: int, /) -> list[tuple[bytes, bool]] | None: ...

class ArffParser:
    def __init__(self, letters: str, declared: Sequence[Sequence[str]], /) -> None: ...
    def parse(self, data: _Any, /) -> tuple[Any, Any, Any, tuple[str, int, bytes] | None]: ...
