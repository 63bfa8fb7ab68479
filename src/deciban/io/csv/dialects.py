"""How the cells of delimited text are set apart."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from deciban import limits
from deciban.columns.cells.values import USUAL_GAPS
from deciban.errors import DecibanError, quoted
from deciban.io.csv.layout import HEAD_ROWS, Row, has_known_label, usual_width
from deciban.io.files.blocks import Dialect, LineBlock, dialect_of
from deciban.io.files.options import DELIMITER_NAMES, FileOptions
from deciban.io.files.streams import check_text
from deciban.io.schema import conversion
from deciban.names import matched

_DELIMITERS = "\t;,|"
_RARE_DELIMITERS = ":^~\x01 "
_ABSENT = "\x1f"
_EVEN = 0.9  # The share of rows that a delimiter must split alike, to be suggested.
_CONTROLS = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"%": b"%"}
_DELIMITERS_PER_CELL = 20
_MOST_SAMPLE_BYTES = 1 << 21
_SNIFFED_BYTES = 2000  # The sniffer's time grows with the square of this.


def rows_of(block: LineBlock, name: str) -> Iterator[Row]:
    """A block's rows with their lines. This is many times slower than Arrow."""
    check_text(block.data, name, block.line)
    return _rows(block.data, block.dialect, name, block.line)


def parsable(text: bytes | memoryview, dialect: Dialect) -> bytes | memoryview:
    """Parsers drop every escape, also that of C:\\temp, and know nothing of Weka's \\n."""
    if not dialect.escape:
        return text
    escape = dialect.escape.encode()
    controls = _CONTROLS if dialect.quote == "'" else {}
    special = f"{dialect.escape}{dialect.delimiter}{dialect.quote}\"'".encode()

    def respelt(match: re.Match[bytes]) -> bytes:
        if match[1] in special:
            return match[0]
        return escape + controls.get(match[1], match[0])

    return re.sub(b"(?s)" + re.escape(escape) + b"(.)", respelt, text)


def _rows(text: bytes | memoryview, dialect: Dialect, name: str, first: int) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))

    def checked(line: bytes) -> str:
        # Some may stand in quotes. The exact check needs a list of the cells, which costs memory.
        conversion.check_width(line.count(ord(dialect.delimiter)) // _DELIMITERS_PER_CELL, name)
        return line.decode(errors="replace")

    reader = csv.reader(
        map(checked, io.BytesIO(parsable(text, dialect))),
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


def sample_rows(text: bytes, dialect: Dialect) -> list[Row]:
    rows, dialect = list[Row](), dialect_of(text, dialect)
    with suppress(DecibanError):  # With the wrong delimiter, quotes may go unnoticed.
        rows.extend(islice(_rows(text, dialect, "", 1), HEAD_ROWS))
    return [row for row in rows if row.filled()]


def _evenness(text: bytes, dialect: Dialect, delimiter: str) -> tuple[float, int]:
    """The share of rows that a delimiter splits into the usual number of cells, and that number."""
    is_there = ord(delimiter) in text and delimiter not in (dialect.quote, dialect.escape)
    rows = sample_rows(text, dialect._replace(delimiter=delimiter, spaced=True)) if is_there else []
    width = usual_width(rows)
    return (sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0), width


def _delimiter(text: bytes, dialect: Dialect) -> str:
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


def declared_delimiter(line: bytes) -> str | None:
    """The delimiter in a first line such as "sep=;", which is meant for Excel."""
    match = re.fullmatch(rb'(?i)"?sep=([\t !#-~])"?\1*\r?\n', line)
    return match[1].decode() if match else None


def _is_one_column(rows: list[Row], options: FileOptions) -> bool:
    """Whether they are the texts alone that a model is to score, whose commas mean nothing."""
    expected = options.expected
    if not (rows and expected and expected.document_column and options.keeps_empty_rows):
        return False
    if options.conventions.has_header:
        return (
            len(rows[0].cells) == 1
            and bool(matched(rows[0].cells, [expected.document_column]))
            and not any(expected.document_column in row.cells for row in rows[1:])
        )
    is_named = matched(rows[0].cells, [expected.document_column])
    if len(options.conventions.order) != 2 or is_named:
        return False
    place = options.conventions.order.index(expected.target)
    return not any(
        has_known_label(options, row) or (len(row.cells) == 2 and row.cell(place) in USUAL_GAPS)
        for row in rows
    )


def find_dialect(text: bytes, options: FileOptions, delimiter: str | None, usual: str) -> Dialect:
    """The dialect of a file that starts with `text`. `usual` is for one with a single column."""
    text = text[:_MOST_SAMPLE_BYTES]
    known_quote = options.conventions.quote if options.quote is None else options.quote
    quote = '"' if known_quote is None else known_quote
    escape = "" if options.escape == quote else options.escape
    dialect = Dialect(usual, quote, False, escape, may_be_single=known_quote is None)
    dialect = dialect._replace(delimiter=delimiter or _delimiter(text, dialect))
    if not delimiter and _is_one_column(sample_rows(text, dialect), options):
        dialect = dialect._replace(delimiter=_ABSENT)
    if dialect.delimiter in (quote, escape):
        raise DecibanError(
            f"{quoted(dialect.delimiter)} separates the cells, so it cannot quote them."
        )
    seconds = [row.cells[1] for row in sample_rows(text, dialect) if row.cells[1:]]
    spaced = 2 * sum(cell.startswith(" ") for cell in seconds) > len(seconds)
    return dialect._replace(spaced=spaced or dialect.delimiter == " ")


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
