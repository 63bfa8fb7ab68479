"""CSV and TSV. Arrow parses each block; one that holds anything odd is read again row by row."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from deciban import arrow, buffers
from deciban.errors import DecibanError
from deciban.io.csv import body, dialects
from deciban.io.csv.layout import HEAD_ROWS, Row, find_layout, is_remark, usual_width
from deciban.io.csv.untyped import FileCells, UntypedFile
from deciban.io.files.blocks import LineBlock, block_bytes, blocks
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import Input, check_text, read_line, skip_lines
from deciban.io.schema import conversion
from deciban.io.source import Kinds, advising
from deciban.threads import MOST_FILE_THREADS, in_order

_SAMPLE_BYTES = 1 << 16
_HEAD_BYTES = 1 << 20


class Delimited(UntypedFile[LineBlock]):
    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        self._sample, self._first, delimiter = _sample(file, options)
        usual = "\t" if options.format == "tsv" or file.suffix in (".tsv", ".tab") else ","
        self._dialect = dialects.find_dialect(self._sample, options, delimiter, usual)
        if self._dialect.delimiter == ";":
            self.usual_decimal = "either"
        with advising(self):
            layout = find_layout(self._head(), options, file.name, "line", self.note, self._used)
        self.lay_out(layout)
        self._places = [str(index) for index in range(self._layout.width)]
        self._strings = dict.fromkeys(self._places, pa.large_string())

    def advice(self) -> str:
        return dialects.delimiter_advice(self._sample, self._dialect)

    def _blocks(self, first: int, step: int = 0, *, last: bool = False) -> Iterator[LineBlock]:
        """From the line `first` on."""
        with self.file.text(self.options.encoding, last=last) as stream:
            skip_lines(stream, self.file.name, first - 1)
            yield from blocks(stream, self.file.name, first, self._dialect, step)

    def _used(self, places: Collection[int]) -> set[int]:
        """It takes a pass of its own, which is quick where every line ends in empty cells."""
        width = usual_width(dialects.sample_rows(self._sample, self._dialect))
        are_at_end = set(places) == set(range(width - len(places), width))

        def used_in(block: LineBlock) -> set[int]:
            data = np.frombuffer(block.data, np.uint8)
            ends = np.flatnonzero(data == ord("\n"))
            ends -= data[ends - 1] == ord("\r")
            endings = (data.take(ends - back - 1, mode="clip") for back in range(len(places)))
            if are_at_end and all((byte == ord(self._dialect.delimiter)).all() for byte in endings):
                return set()
            rows = (row for row in dialects.rows_of(block, self.file.name) if not is_remark(row))
            return {index for row in rows for index in places if row.cell(index)}

        return set().union(*in_order(used_in, self._blocks(self._first), MOST_FILE_THREADS))

    def _head(self) -> list[Row]:
        rows, empty, size = list[Row](), list[Row](), 0
        for block in self._blocks(self._first, _SAMPLE_BYTES):
            if not bytes(block.data).isspace():
                every = list(dialects.rows_of(block, self.file.name))
                rows += (row for row in every if row.filled())
                empty += [row for row in every[-1:] if not row.filled()]
            size += len(block.data)
            if len(rows) >= (HEAD_ROWS if size < _HEAD_BYTES else HEAD_ROWS // 20):
                break
        return rows[:HEAD_ROWS] + empty[-1:]  # The last shows that a lone header has rows.

    def portions(self, *, last: bool) -> Iterator[LineBlock]:
        return self._blocks(self._layout.start, block_bytes(self._layout.width), last=last)

    def cells(self, portion: LineBlock, kinds: Kinds) -> FileCells:
        def place(row: int) -> str:
            lines = [row_read.line for row_read in islice(self._rows(portion), row + 1)]
            return f"{self.file.name}, line {lines[-1]:,}"

        check_text(portion.data, self.file.name, portion.line)
        every = self._parsed(portion, kinds)
        if every is None or not self._is_plain(every, portion.last):
            return FileCells(body.as_arrays(self._rows(portion), self._layout, kinds), place)
        return FileCells({name: every[at] for name, at in self._layout.columns.items()}, place)

    def _rows(self, block: LineBlock) -> list[Row]:
        name = self.file.name
        rows = dialects.rows_of(block, name)
        with advising(self):
            return body.data_rows(rows, self._layout, name, "line", self.note, last=block.last)

    def _parsed(self, block: LineBlock, kinds: Kinds) -> list[pa.Array] | None:
        """A column of strings for each place in a row, unless the rows differ in length."""
        data = dialects.parsable(block.data, block.dialect)
        delimiter, quote, spaced, escape, _ = block.dialect
        if spaced:
            data, mark = bytes(data), delimiter.encode()
            if quote and quote.encode() in data:
                return None  # Arrow takes a quote after a space for an ordinary character.
            while mark + b" " in data:
                data = data.replace(mark + b" " * 8, mark).replace(mark + b" ", mark)
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(data)),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self._places
                ),
                arrow_csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=quote or False,
                    escape_char=escape or False,
                    newlines_in_values=bool(quote or escape),
                    ignore_empty_lines=self._layout.width > 1,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=self._strings,
                    null_values=body.null_cells(kinds),
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [arrow.whole(column) for column in table.columns]

    def _is_plain(self, every: list[pa.Array], last: bool) -> bool:
        """Whether `body.data_rows` would keep every row."""
        layout, count = self._layout, len(every[0])
        named = [every[index] for index in layout.columns.values()]
        unnamed = set(range(layout.width)).difference(layout.columns.values())
        if not count or any(every[index].null_count < count for index in unnamed):
            return False
        if _has_empty_row(named) or (layout.header and _may_hold_row(named, layout.header)):
            return False
        final = Row(0, [array[-1].as_py() or "" for array in named]) if last else None
        return not (final and body.may_be_footer(final))


def _sample(file: Input, options: FileOptions) -> tuple[bytes, int, str | None]:
    """The first lines that count, the number of the first, and the delimiter if it is given."""
    name, first = file.name, (options.skip_rows or 0) + 1
    with file.text(options.encoding) as stream:
        skip_lines(stream, name, first - 1)
        line = read_line(stream, name, first)
        declared = dialects.declared_delimiter(line)
        first += bool(declared)
        sample = (b"" if declared else line) + stream.read(_SAMPLE_BYTES)
        sample += read_line(stream, name, first + sample.count(b"\n"))
    if b"\0" in line:
        raise DecibanError(f"{name} is not UTF-8 text. Name its --encoding or its --format.")
    return sample, first, options.delimiter or declared


def lines_above_table(file: Input, options: FileOptions) -> int:
    """How many of the lines to be skipped come before one that is like the table's rows."""
    sample, first, delimiter = _sample(file, replace(options, skip_rows=None))
    rows = dialects.sample_rows(sample, dialects.find_dialect(sample, options, delimiter, ","))
    width = usual_width(rows)
    alike = (row for row in rows if len(row.cells) == width and 2 * len(row.filled()) > width)
    lines = [row.line + first - 2 for row in alike if not row.cells[0].startswith("#")]
    return min([options.skip_rows or 0, *lines[:1]])


def _has_empty_row(arrays: list[pa.Array]) -> bool:
    if not all(array.null_count for array in arrays):
        return False
    filled = np.zeros(len(arrays[0]), bool)
    for array in arrays:
        filled |= np.asarray(buffers.present(array))
    return not filled.all()


def _may_hold_row(arrays: list[pa.Array], cells: list[str]) -> bool:
    """Whether some row has these cells. The first is passed over: it may have a byte-order mark."""
    rows = np.arange(len(arrays[0]))
    for array, cell in zip(arrays[1:], cells[1:], strict=True):
        offsets, _ = arrow.string_parts(array)
        rows = rows[offsets[rows + 1] - offsets[rows] == len(cell.encode())]
    return len(cells) > 1 and cells[-1] in conversion.cells_at(arrays[-1], rows)
