"""What every source of rows offers, and what it may say about a column."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

import pyarrow as pa

Kind = Literal["number", "date", "raw"]

BATCH_ROWS = 1 << 17  # The most rows that a batch from a file holds.
BATCH_CELLS = 4 << 20  # And the most cells, where a few bytes can stand for very many.

# Keys of an Arrow field's metadata.
DECLARED = b"deciban.declared"  # The values that a header declares, as a JSON list.
COLUMN_WEIGHT = b"deciban.weight"  # An ARFF attribute's weight, as a decimal number.
UNTYPED = b"deciban.untyped"  # The format has no types: "1" may be a number. CSV, spreadsheets.
IGNORE_CASE = b"deciban.ignore_case"  # People typed it: case and outer spaces mean nothing.
ZONE = b"deciban.zone"  # The offset that typed dates were written with, such as b"+02:00".
CONTENT = b"deciban.content"  # b"text" for documents; b"headers" for lines of "name: value".

# The column in which a file's own row weights arrive. `names` does not list it.
ROW_WEIGHT = "deciban.row_weight"
FILE = "file"  # The column that says where a document or message stands, for those who ask.


class Source(ABC):
    """Rows that are read only when they are needed. `scan` and `labelled` return one.

    Give it wherever rows are asked for. Of its members, only `names` is public.

    >>> deciban.train(deciban.scan("examples/play-tennis.csv", delimiter=","), plain=True).classes
    ['no', 'yes']
    """

    schema: pa.Schema | None = None
    """The columns' types, where they are known before any row is read."""

    files: Sequence[str] = ()
    """The paths that it was opened from."""

    with_files: "Callable[[], Source] | None" = None
    """Opens it anew, with the column `FILE` where rows are files or messages."""

    once: bool = False
    """Whether `batches` can be called only once, as for a pipe or an iterator."""

    costly: bool = False
    """Whether rows take so long to make that `replayable` should keep them, as for mail."""

    fraction_read: float | None = None
    """How far the running call of `batches` has come, where that is known."""

    @abstractmethod
    def names(self) -> list[str]:
        """Return the columns' names, in order. Asking uses up no rows.

        >>> deciban.scan("examples/play-tennis.csv").names()
        ['outlook', 'temperature', 'humidity', 'wind', 'play']
        """

    @abstractmethod
    def batches(self, kinds: Mapping[str, Kind] | None = None) -> Iterator[pa.RecordBatch]:
        """Every row, in order, in batches of bounded size that share one schema.

        A column named in `kinds` is not guessed at. "number" arrives as numbers or booleans and
        "date" as timestamps or dates, or else the error names the cell. "raw" arrives as it is
        stored: from a format without types, as strings that are null where empty.
        """

    def retain(self) -> None:  # noqa: B027
        """Keep what is read from pipes, so that `once` turns false. `replayable` calls this."""


def libraries_of(data: object) -> set[str]:
    """Whose frame this is, also for a subclass, without importing anything."""
    return {kind.__module__.partition(".")[0] for kind in type(data).__mro__}


def is_message(data: object) -> bool:
    """Whether it is one mail message: bytes, or an `email` object."""
    return isinstance(data, bytes | bytearray) or "email" in libraries_of(data)


def time_zone_of(kind: pa.DataType, marks: Mapping[bytes, bytes] | None) -> str | None:
    """That of a column's type, or else the offset that its file wrote."""
    return getattr(kind, "tz", None) or (marks or {}).get(ZONE, b"").decode() or None
