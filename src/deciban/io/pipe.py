"""Lines of a pipe, as rows, as soon as they come."""

import codecs
import os
import queue
import re
import threading
from collections.abc import Iterator, Mapping
from functools import partial

import pyarrow as pa

from deciban import buffers, limits
from deciban.errors import DecibanError
from deciban.io.documents import text_of
from deciban.io.files.blocks import BLOCK_BYTES, LINES, LineBlock
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import Stream, not_text, too_large
from deciban.io.schema import conversion
from deciban.io.schema.alignment import common_schema
from deciban.io.source import Kind

NAME = "standard input"

_BLANK = re.compile(rb"\n(?=[ \t\r]*\n)|\A[ \t\r]*(?=\n)")
_READ = 1 << 16
_MOST_LINES_IN_PYTHON = 256  # Arrow is much faster, and may take a half of a larger block.


def first_line(stream: Stream) -> bytes:
    """Up to the end of the first line that is not blank, and whatever came with it."""
    start = b""
    while b"\n" not in start.lstrip() and len(start) < _READ and (more := stream.read1(_READ)):
        start += more
    return start


def blocks(start: bytes, stream: Stream, options: FileOptions) -> Iterator[LineBlock]:
    """All the whole lines that have come, whenever there is one."""
    held, line = bytearray(), 1
    for chunk, is_last in _arrivals(start, stream, options.encoding):
        held += chunk if chunk or not held else b"\n"
        end = held.rfind(b"\n", -len(chunk) - 1) + 1
        if len(held) > limits.ROW_BYTES and not 0 <= held.find(b"\n") <= limits.ROW_BYTES:
            raise too_large(f"{NAME}, line {line:,}", "the line", limits.ROW_BYTES)
        if end:
            data = bytes(held[:end]).removeprefix(codecs.BOM_UTF8 if line == 1 else b"")
            del held[:end]
            yield LineBlock(memoryview(data), line, count := data.count(b"\n"), LINES, is_last)
            line += count


def halves(block: LineBlock) -> tuple[LineBlock, LineBlock]:
    """Of a block of two lines or more."""
    data = bytes(block.data)
    cut = data.rfind(b"\n", 0, len(data) // 2) + 1 or data.index(b"\n") + 1
    lines = data.count(b"\n", 0, cut)
    later = block._replace(
        data=block.data[cut:], line=block.line + lines, lines=block.lines - lines
    )
    return block._replace(data=block.data[:cut], lines=lines), later


def _arrivals(start: bytes, stream: Stream, encoding: str | None) -> Iterator[tuple[bytes, bool]]:
    """A thread reads on during the work, so a fast writer gets large blocks. The last is empty."""
    arrived: queue.Queue[bytes | Exception] = queue.Queue(BLOCK_BYTES // _READ)

    def chunks() -> Iterator[bytes]:
        yield start
        # Python cannot end while a thread waits inside the buffered stream.
        yield from iter(partial(os.read, stream.fileno(), _READ), b"")

    def read_on() -> None:
        try:
            texts = (text.encode() for text in codecs.iterdecode(chunks(), encoding or "utf-8"))
            for chunk in filter(None, texts if encoding else chunks()):
                arrived.put(chunk)
            arrived.put(b"")
        except (OSError, UnicodeError) as error:
            arrived.put(error if isinstance(error, OSError) else not_text(NAME, encoding))

    threading.Thread(target=read_on, daemon=True).start()
    while True:
        parts = [arrived.get(), *(arrived.get() for _ in range(arrived.qsize()))]
        if data := b"".join(part for part in parts if isinstance(part, bytes)):
            yield data, False
        if isinstance(parts[-1], Exception):
            raise parts[-1]
        if not parts[-1]:
            yield b"", True
            return


class TextLines:
    """Each line is a document, an empty one too, since its writer waits for the answer."""

    def __init__(self, column: str, options: FileOptions) -> None:
        self._column, self._above = column, (options.skip_rows or 0) + bool(options.header)

    def batch(self, block: LineBlock) -> pa.RecordBatch | None:
        lines = text_of(block.data, NAME, block.line).split("\n")[:-1]
        texts = [line.strip() for line in lines[max(0, self._above + 1 - block.line) :]]
        return pa.RecordBatch.from_arrays([buffers.from_strings(texts)], [self._column])

    def accept(self, batch: pa.RecordBatch) -> None:
        pass


class JsonLines:
    """A key is an absent column until a line has it, and from then on a gap where one lacks it."""

    def __init__(self) -> None:
        self._schema = pa.schema([])

    def batch(self, block: LineBlock) -> pa.RecordBatch | None:
        """None where the block must be cut, so that a new key counts from its own line on."""
        from deciban.io import jsonl  # Arrow's parser takes time to load.

        arrays = jsonl.parsed(block, self._schema, NAME) if self._schema.names else None
        # Arrow would take two objects on a line for two rows.
        if arrays and len(arrays[0]) == block.lines - len(_BLANK.findall(block.data)):
            return pa.RecordBatch.from_arrays(arrays, schema=self._schema)
        if block.lines > _MOST_LINES_IN_PYTHON:
            return None
        rows = [row for _, row in jsonl.objects_in(block, NAME)]
        names = list(dict.fromkeys([*self._schema.names, *(rows[0] if rows else ())]))
        if not set(names).issuperset(name for row in rows for name in row):
            return None
        conversion.check_width(len(names), NAME)
        columns = [jsonl.column_of([row.get(name) for row in rows]) for name in names]
        return pa.RecordBatch.from_arrays(columns, names)

    def accept(self, batch: pa.RecordBatch) -> None:
        """Take note of a batch that was sound."""
        if batch.schema != self._schema:
            self._schema = common_schema([self._schema, batch.schema])


def conformed(
    batch: pa.RecordBatch, kinds: Mapping[str, Kind], options: FileOptions, line: int
) -> pa.RecordBatch:
    """Each cell is read alone, since the later lines that might show a style have yet to come."""
    return conversion.conform(
        batch,
        options.applied(kinds),
        lambda row, fault: DecibanError(f"{NAME}, line {line + row:,}{fault}"),
        alone=True,
    )
