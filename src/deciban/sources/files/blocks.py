"""Text cut into blocks of whole rows, for threads to parse side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deciban import _core, limits
from deciban.errors import DecibanError
from deciban.sources.base import BATCH_ROWS
from deciban.sources.files.streams import Stream, too_large

BLOCK_BYTES = 4 << 20
_BYTES_PER_COLUMN = 4096
MOST_THREADS = 8  # Each holds a block in memory.


class Dialect(NamedTuple):
    delimiter: str = ","
    quoted: bool = False  # Whether double quotes enclose cells.
    spaced: bool = False  # Whether spaces follow each delimiter.


LINES = Dialect()


class Lines(NamedTuple):
    data: memoryview
    line: int  # The number of its first line in the file.
    lines: int
    dialect: Dialect
    last: bool


def block_bytes(width: int) -> int:
    """Each column of each block has a fixed cost, so a wide table needs larger blocks."""
    return min(max(BLOCK_BYTES, width * _BYTES_PER_COLUMN), 8 * BLOCK_BYTES)


def blocks(
    stream: Stream,
    name: str,
    line: int = 1,
    dialect: Dialect = LINES,
    step: int = 0,
    rows: int = BATCH_ROWS,
) -> Iterator[Lines]:
    """Cut the rest of a stream, which starts on `line`. The cuts depend on its content alone."""
    rest, ended = memoryview(b""), False
    while not ended:
        rest, ended = _refill(stream, rest, step or BLOCK_BYTES)
        # The last block has some rows in it, since totals and footnotes are looked for there.
        held = 0 if ended else BLOCK_BYTES // 256
        while len(rest) > held:
            data = rest[: min(len(rest) - held, limits.ROW_BYTES)]
            size, lines, dialect = _cut(data, dialect, rows, ended, name, line)
            if not size:
                break
            yield Lines(rest[:size], line, lines, dialect, ended and size == len(rest))
            rest, line = rest[size:], line + lines
        if len(rest) - held >= limits.ROW_BYTES:
            what = "the row (is a quote left open?)" if dialect.quoted else "the line"
            raise too_large(f"{name}, line {line:,}", what, limits.ROW_BYTES)
    if rest:
        raise _open_quote(name, line)


def _refill(stream: Stream, rest: memoryview, step: int) -> tuple[memoryview, bool]:
    wanted = max(step, len(rest) // 2)
    buffer = np.empty(len(rest) + wanted + 1, np.uint8).data
    buffer[: len(rest)] = rest
    size = len(rest) + stream.readinto(buffer[len(rest) : -1])
    ended = size < len(rest) + wanted
    if ended and size and buffer[size - 1] != ord("\n"):
        buffer[size] = ord("\n")
        size += 1
    return buffer[:size], ended


def _cut(
    data: memoryview, dialect: Dialect, most: int, ended: bool, name: str, line: int
) -> tuple[int, int, Dialect]:
    """The bytes and lines of the whole rows that `data` starts with, and their dialect."""
    mark = ord(dialect.delimiter) if dialect.quoted else 0
    cells = np.frombuffer(data, np.uint8)
    size, rows, lines, runaway = _core.whole_rows(cells, mark, dialect.spaced, most)
    if dialect.quoted and dialect.delimiter == "\t":
        # Many tab-separated files know no quoting: in them a quote is a character like any other.
        endless = not size and len(data) >= BLOCK_BYTES // 2
        unclosed = rows < most and size < len(data) and (ended or endless)
        if runaway >= 0 or ((unclosed or rows < lines) and _same_tabs(data)):
            return _cut(data, dialect._replace(quoted=False), most, ended, name, line)
    if runaway >= 0:
        raise _open_quote(name, line + runaway)
    return size, lines, dialect


def _same_tabs(data: memoryview) -> bool:
    counts = {line.count(b"\t") for line in bytes(data).split(b"\n")[:-1] if line.strip()}
    return len(counts) == 1 and counts != {0}


def _open_quote(name: str, line: int) -> DecibanError:
    return DecibanError(
        f"{name}, line {line:,}: a quote opens a cell and is not closed at its end. "
        'Close it, and write a quote inside a quoted cell as "".'
    )
