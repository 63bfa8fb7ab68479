"""CSV and TSV. The first lines show how the cells are set apart.

Arrow parses each block; one that holds anything odd is read again row by row.
"""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from deciban import arrow, buffers, limits
from deciban.columns.cells.arrays import distinct, without_gaps
from deciban.columns.cells.values import USUAL_GAPS
from deciban.errors import DecibanError, quoted
from deciban.io.csv import body, nulls, row_names
from deciban.io.csv.header import has_known_label
from deciban.io.csv.layout import HEAD_ROWS, find_layout, usual_width
from deciban.io.csv.row import Row
from deciban.io.csv.totals import Totals, columns_of
from deciban.io.csv.untyped import FileCells, UntypedFile
from deciban.io.files.blocks import Dialect, LineBlock, block_bytes, blocks, quoting
from deciban.io.files.options import DELIMITER_NAMES, FileOptions
from deciban.io.files.streams import Input, check_text, read_line
from deciban.io.schema import conversion
from deciban.io.source import BATCH_ROWS, GAPS, RAW, Kinds, advising
from deciban.names import folded, matched
from deciban.threads import MOST_FILE_THREADS, in_order

_DELIMITERS = "\t;,|"
_RARE_DELIMITERS = ":^~\x01 "
_ABSENT = "\x1f"
_EVEN = 0.9  # The share of rows that a delimiter must split alike, to be suggested.
_CONTROLS = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"%": b"%"}
_DELIMITERS_PER_CELL = 20
_MOST_SAMPLE_BYTES = 1 << 21
_SNIFFED_BYTES = 2000  # The sniffer's time grows with the square of this.
_SAMPLE_BYTES = 1 << 16
_HEAD_BYTES = 1 << 20
_DECLARED = re.compile(rb'(?i)"?sep=([\t !#-~])"?\1*\r?\n')  # As in "sep=;", meant for Excel.


class Delimited(UntypedFile[LineBlock]):
    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        self._sample, self._first, delimiter = _sample(file, options)
        usual = "\t" if options.format == "tsv" or file.suffix in (".tsv", ".tab") else ","
        self._dialect = _find_dialect(self._sample, options, delimiter, usual)
        if self._dialect.delimiter == ";":
            self.usual_decimal = "either"
        with advising(self):
            head = self._head()
            named = self._may_have_row_names(head)
            layout = find_layout(
                head, options, file.name, "line", self.note, self._used, may_have_row_names=named
            )
        self.lay_out(layout)
        self.lists = layout.lists
        self._strings = {str(index): pa.large_string() for index in range(layout.width)}
        above = layout.start - self._first
        self._bare_nulls = nulls.shown_by(self._sample, above, self._dialect, options)
        self._totals = Totals(layout, head, self._every_column, file.name, "line", self.note)

    def advice(self) -> str:
        return delimiter_advice(self._sample, self._dialect)

    def _may_have_row_names(self, head: list[Row]) -> bool:
        """Between commas, a cell more than the header has is as often a comma that lacks quotes."""
        if self._dialect.delimiter != "," or row_names.delimiter_of_r(self._sample):
            return True
        body = [row for row in head if row.filled() and not row.is_remark()][1:]
        is_long = bool(body) and len(body[0].cells) != len(head[0].cells)
        return is_long and not row_names.may_be_split(body, is_spaced=self._dialect.spaced)

    def _blocks(self, first: int, step: int = 0, *, last: bool = False) -> Iterator[LineBlock]:
        """From the line `first` on."""
        with self.file.text(self.options.encoding, last=last, skip=first - 1) as stream:
            yield from blocks(stream, self.place, first, self._dialect, step)

    def _used(self, places: Collection[int]) -> set[int]:
        """It takes a pass of its own, which is quick where every line ends in empty cells."""
        width = usual_width(_sample_rows(self._sample, self._dialect))
        are_at_end = set(places) == set(range(width - len(places), width))

        def used_in(block: LineBlock) -> set[int]:
            data = np.frombuffer(block.data, np.uint8)
            ends = np.flatnonzero(data == ord("\n"))
            ends -= data[ends - 1] == ord("\r")
            endings = (data.take(ends - back - 1, mode="clip") for back in range(len(places)))
            if are_at_end and all((byte == ord(self._dialect.delimiter)).all() for byte in endings):
                return set()
            rows = (row for row in _rows_of(block, self.place) if not row.is_remark())
            return {index for row in rows for index in places if row.cell(index)}

        return set().union(*in_order(used_in, self._blocks(self._first), MOST_FILE_THREADS))

    def _head(self) -> list[Row]:
        rows, empty, size = list[Row](), list[Row](), 0
        for block in self._blocks(self._first, _SAMPLE_BYTES):
            if not bytes(block.data).isspace():
                every = list(_rows_of(block, self.place))
                rows += (row for row in every if row.filled())
                empty += [row for row in every[-1:] if not row.filled()]
            size += len(block.data)
            if len(rows) >= (HEAD_ROWS if size < _HEAD_BYTES else HEAD_ROWS // 20):
                break
        return rows[:HEAD_ROWS] + empty[-1:]  # The last shows that a lone header has rows.

    def batches(self, kinds: Kinds | None = None) -> Iterator[pa.RecordBatch]:
        marks = self._marks_of_gaps if self._bare_nulls and not self.options.expected else {}
        for batch in super().batches(kinds):
            fields = [
                field.with_metadata({**field.metadata, GAPS: marks[field.name]})
                if field.name in marks and arrow.is_string(field.type)
                else field
                for field in (batch.schema if marks else ())
            ]
            yield pa.record_batch(batch.columns, schema=pa.schema(fields)) if marks else batch

    @cached_property
    def _marks_of_gaps(self) -> dict[str, str]:
        """By column, for a model to remember: the words that stand bare, and never in quotes."""
        words, columns = self._bare_nulls, self._layout.columns
        first = next(self.portions(last=False), None)
        if first is None or not nulls.has_bare(first.data, words, first.dialect):
            return {}
        bare = self._words_in(first, [""])
        rest = () if self.file.once else self.portions(last=False)  # A pipe is not kept for this.
        for block in chain([first], islice(rest, 1, None)):
            if any(bare) and nulls.has_quoted(block.data, words):
                quoted = self._words_in(block, words)
                bare = [mine - theirs for mine, theirs in zip(bare, quoted, strict=True)]
        return {name: json.dumps(sorted(bare[at])) for name, at in columns.items() if bare[at]}

    def _words_in(self, block: LineBlock, gaps: Sequence[str]) -> list[set[str]]:
        """Those for gaps that each place has, where it is not one of `gaps` without quotes."""
        arrays = self._parsed(block, gaps, if_quoted=False)
        if arrays is None:
            rows = list(_rows_of(block, self.place))
            rows = rows if gaps == [""] else self._emptied(rows, block)
            arrays = columns_of(rows, self._layout.width)
        return [set(self._bare_nulls).intersection(distinct(array)[1]) for array in arrays]

    def portions(self, *, last: bool) -> Iterator[LineBlock]:
        return self._blocks(self._layout.start, block_bytes(self._layout.width), last=last)

    def cells(self, portion: LineBlock, kinds: Kinds) -> FileCells:
        def place(row: int) -> str:
            return f"{self.place}, line {self._rows(portion)[: row + 1][-1].line:,}"

        check_text(portion.data, self.place, portion.line)
        layout, gaps = self._layout, body.null_cells(kinds)
        kept = {name: at for name, at in layout.columns.items() if kinds.get(name, RAW).is_kept}
        every = self._without_nulls(portion, gaps)
        if every is None or not self._is_plain(every, portion.last):
            rows = self._rows(portion)
            written = body.as_arrays(rows, layout._replace(columns=kept), kinds)
            return FileCells(
                body.as_arrays(self._emptied(rows, portion), layout, kinds), place, written
            )
        arrays, written = {name: every[at] for name, at in layout.columns.items()}, {}
        has_gaps = any(every[at].null_count for at in kept.values())
        if has_gaps and (self._bare_nulls or nulls.may_have_escaped(portion.data)):
            as_written = self._parsed(portion, gaps) or every
            written = {name: as_written[at] for name, at in kept.items()}
        return FileCells(arrays, place, written)

    def _without_nulls(self, block: LineBlock, gaps: Sequence[str]) -> list[pa.Array] | None:
        """As `_parsed`, and null too where the file has its writer's word for that."""
        every = self._parsed(block, [*gaps, nulls.ESCAPED, *self._bare_nulls])
        has_gaps = every and any(array.null_count for array in every)
        if has_gaps and nulls.has_quoted(block.data, self._bare_nulls):
            every = self._parsed(block, self._bare_nulls, if_quoted=False) or []
            return [without_gaps(array, [*gaps, nulls.ESCAPED]) for array in every]
        return every

    def _emptied(self, rows: list[Row], block: LineBlock) -> list[Row]:
        """The same for rows. Python's parser does not tell which cells were quoted."""
        if self._bare_nulls:
            text = nulls.escaped(bytes(block.data), self._bare_nulls, block.dialect)
            cells = dict(_split_rows(text, block.dialect, self.place, block.line))
            rows = [Row(line, cells[line] + old[len(cells[line]) :]) for line, old in rows]
        return [nulls.emptied(row) if nulls.ESCAPED in row.cells else row for row in rows]

    def _every_column(self) -> Iterator[list[pa.Array]]:
        """A pass of its own over all the rows, for `Totals`."""

        def columns(block: LineBlock) -> list[pa.Array]:
            check_text(block.data, self.place, block.line)
            every = self._parsed(block, [""])
            return every or columns_of(list(_rows_of(block, self.place)), self._layout.width)

        return in_order(columns, self.portions(last=False), MOST_FILE_THREADS)

    def _rows(self, block: LineBlock) -> list[Row]:
        rows, layout = list(_rows_of(block, self.place)), self._layout
        totals = self._totals.lines_among(rows, self._every_column, last=block.last)
        with advising(self):
            return body.data_rows(
                rows, layout, totals, self.place, "line", self.note, last=block.last
            )

    def _parsed(
        self, block: LineBlock, gaps: Sequence[str], *, if_quoted: bool = True
    ) -> list[pa.Array] | None:
        """A column of strings for each place in a row, unless the rows differ in length."""
        data = _parsable(block.data, block.dialect)
        delimiter, quote, spaced, escape, _ = block.dialect
        if spaced:
            data, mark = bytes(data), delimiter.encode()
            if quote and quote.encode() in data:
                return None  # Arrow takes a quote after a space for an ordinary character.
            while mark + b" " in data:
                data = data.replace(mark + b" " * 8, mark).replace(mark + b" ", mark)
        places = list(self._strings)
        reading = ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=places)
        parsing = ParseOptions(
            delimiter=delimiter,
            quote_char=quote or False,
            escape_char=escape or False,
            newlines_in_values=bool(quote or escape),
            ignore_empty_lines=len(places) > 1,
        )
        converting = ConvertOptions(
            check_utf8=False,
            column_types=self._strings,
            null_values=gaps,
            quoted_strings_can_be_null=if_quoted,
            strings_can_be_null=True,
        )
        try:
            table = read_csv(pa.BufferReader(pa.py_buffer(data)), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        return [arrow.whole(column) for column in table.columns]

    def _is_plain(self, every: list[pa.Array], last: bool) -> bool:
        """Whether `body.data_rows` would keep every row."""
        layout, count = self._layout, len(every[0])
        named = [every[index] for index in layout.columns.values()]
        unnamed = set(range(layout.width)).difference(layout.columns.values())
        if (
            self._totals.are_everywhere
            or not count
            or any(every[index].null_count < count for index in unnamed)
        ):
            return False
        if _has_empty_row(named) or (layout.header and _may_hold_row(named, layout.header)):
            return False
        final = Row(0, [array[-1].as_py() or "" for array in every] if last else [])
        return not (last and (final.filled() == [0] or self._totals.may_be_one(final)))


def _sample(file: Input, options: FileOptions) -> tuple[bytes, int, str | None]:
    """The first lines that count, the number of the first, and the delimiter if it is given."""
    name, first = file.name, (options.skip_rows or 0) + 1
    with file.text(options.encoding, skip=first - 1) as stream:
        line = read_line(stream, name, first)
        declared = match[1].decode() if (match := _DECLARED.fullmatch(line)) else None
        first += bool(declared)
        sample = (b"" if declared else line) + stream.read(_SAMPLE_BYTES)
        sample += read_line(stream, name, first + sample.count(b"\n"))
    if b"\0" in line:
        raise DecibanError(f"{name} is not UTF-8 text. Name its --encoding or its --format.")
    return sample, first, options.delimiter or declared


def lines_above_table(file: Input, options: FileOptions) -> int:
    """How many of the lines to be skipped come before one that is like the table's rows."""
    sample, first, delimiter = _sample(file, replace(options, skip_rows=None))
    rows = _sample_rows(sample, _find_dialect(sample, options, delimiter, ","))
    width = usual_width(rows)
    alike = (row for row in rows if len(row.cells) == width and 2 * len(row.filled()) > width)
    lines = [row.line + first - 2 for row in alike if not row.cells[0].startswith("#")]
    return min([options.skip_rows or 0, *lines[:1]])


def _has_empty_row(arrays: list[pa.Array]) -> bool:
    filled = (np.asarray(buffers.present(array)) for array in arrays)
    return all(array.null_count for array in arrays) and not reduce(np.logical_or, filled).all()


def _may_hold_row(arrays: list[pa.Array], cells: list[str]) -> bool:
    """Whether some row has these cells. The first is passed over: it may have a byte-order mark."""
    rows = np.arange(len(arrays[0]))
    for array, cell in zip(arrays[1:], cells[1:], strict=True):
        offsets, _ = arrow.string_parts(array)
        rows = rows[offsets[rows + 1] - offsets[rows] == len(cell.encode())]
    lasts = set(conversion.cells_at(arrays[-1], rows)) if len(cells) > 1 else ()
    return folded(cells[-1]) in map(folded, lasts)


def _rows_of(block: LineBlock, name: str) -> Iterator[Row]:
    """A block's rows with their lines. This is many times slower than Arrow."""
    check_text(block.data, name, block.line)
    return _split_rows(block.data, block.dialect, name, block.line)


def _parsable(text: bytes | memoryview, dialect: Dialect) -> bytes | memoryview:
    """Parsers drop every escape, also that of C:\\temp, and know nothing of Weka's \\n."""
    if not dialect.escape:
        return text
    escape = dialect.escape.encode()
    controls = _CONTROLS if dialect.quote == "'" else {}
    special = f"{dialect.escape}{dialect.delimiter}{dialect.quote}\"'".encode()

    def respelt(match: re.Match[bytes]) -> bytes:
        return match[0] if match[1] in special else escape + controls.get(match[1], match[0])

    return re.sub(b"(?s)" + re.escape(escape) + b"(.)", respelt, text)


def _split_rows(text: bytes | memoryview, dialect: Dialect, name: str, first: int) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))

    def checked(line: bytes) -> str:
        # Some may stand in quotes. The exact check needs a list of the cells, which costs memory.
        conversion.check_width(line.count(ord(dialect.delimiter)) // _DELIMITERS_PER_CELL, name)
        return line.decode(errors="replace")

    reader = csv.reader(
        map(checked, io.BytesIO(_parsable(text, dialect))),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        escapechar=dialect.escape or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=dialect.spaced,
    )
    line = first
    try:
        for cells in reader:
            yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error:
        raise DecibanError(
            f"{name}, line {line:,}: a carriage return stands inside the line. "
            "Remove it, or put quotes around its cell."
        ) from None


def _sample_rows(text: bytes, dialect: Dialect) -> list[Row]:
    rows, dialect = list[Row](), quoting(memoryview(text), dialect, BATCH_ROWS, False)[1]
    with suppress(DecibanError):  # With the wrong delimiter, quotes may go unnoticed.
        rows.extend(islice(_split_rows(text, dialect, "", 1), HEAD_ROWS))
    return [row for row in rows if row.filled()]


def _evenness(text: bytes, dialect: Dialect, delimiter: str) -> tuple[float, int]:
    """The share of rows that a delimiter splits into the usual number of cells, and that number."""
    is_there = ord(delimiter) in text and delimiter not in (dialect.quote, dialect.escape)
    rows = (
        _sample_rows(text, dialect._replace(delimiter=delimiter, spaced=True)) if is_there else []
    )
    width = usual_width(rows)
    return (sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0), width


def _delimiter(text: bytes, dialect: Dialect) -> str:
    if row_names.delimiter_of_r(text) == " ":
        return " "
    # Left to choose among all, the sniffer is misled by apostrophes and commas in sentences.
    shares = {mark: _evenness(text, dialect, mark)[0] for mark in _DELIMITERS}
    best = [mark for mark, share in shares.items() if share == max(shares.values()) > 0]
    if len(best) > 1:
        sniffer = csv.Sniffer()
        sniffer.preferred = best
        with suppress(csv.Error):
            lines = text[:_SNIFFED_BYTES].rpartition(b"\n")[0].decode(errors="replace")
            return sniffer.sniff(lines, "".join(best)).delimiter
    return best[0] if best else dialect.delimiter


def _is_one_column(rows: list[Row], options: FileOptions) -> bool:
    """Whether they are the texts alone that a model is to score, whose commas mean nothing."""
    expected = options.expected
    if not (rows and expected and expected.document_column and options.keeps_empty_rows):
        return False
    is_named = bool(matched(rows[0].cells, [expected.document_column]))
    if options.conventions.has_header:
        recurs = any(expected.document_column in row.cells for row in rows[1:])
        return len(rows[0].cells) == 1 and is_named and not recurs
    if len(options.conventions.order) != 2 or is_named:
        return False
    place = options.conventions.order.index(expected.target)
    has_label_gap = (len(row.cells) == 2 and row.cell(place) in USUAL_GAPS for row in rows)
    return not (any(has_known_label(options, row) for row in rows) or any(has_label_gap))


def _find_dialect(text: bytes, options: FileOptions, delimiter: str | None, usual: str) -> Dialect:
    """The dialect of a file that starts with `text`. `usual` is for one with a single column."""
    text = text[:_MOST_SAMPLE_BYTES]
    known_quote = options.conventions.quote if options.quote is None else options.quote
    quote = '"' if known_quote is None else known_quote
    escape = "" if options.escape == quote else options.escape
    dialect = Dialect(usual, quote, False, escape, may_be_single=known_quote is None)
    dialect = dialect._replace(delimiter=delimiter or _delimiter(text, dialect))
    if not delimiter and _is_one_column(_sample_rows(text, dialect), options):
        dialect = dialect._replace(delimiter=_ABSENT)
    if (mark := dialect.delimiter) in (quote, escape):
        raise DecibanError(f"{quoted(mark)} separates the cells, so it cannot quote them.")
    seconds = [row.cells[1] for row in _sample_rows(text, dialect) if row.cells[1:]]
    spaced = 2 * sum(cell.startswith(" ") for cell in seconds) > len(seconds)
    return dialect._replace(spaced=spaced or mark == " ")


def delimiter_advice(text: bytes, used: Dialect | None) -> str:
    """Names a delimiter that would split the lines better than the one `used`."""
    dialect, text = used or Dialect(",", '"'), text[:_MOST_SAMPLE_BYTES]
    share, width = _evenness(text, dialect, dialect.delimiter) if used else (0, 1)
    for mark in _DELIMITERS + _RARE_DELIMITERS * (share < _EVEN):
        other_share, other_width = _evenness(text, dialect, mark)
        if other_share >= max(share, _EVEN) and (other_share > share or other_width > width):
            name = {sign: name for name, sign in DELIMITER_NAMES.items()}.get(mark, quoted(mark))
            return f"Its lines split into {other_width:,} cells with --delimiter {name}."
    return ""
