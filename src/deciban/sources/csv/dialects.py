"""How the cells of delimited text are set apart."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from deciban import limits
from deciban.errors import DecibanError
from deciban.sources.csv.layout import HEAD_ROWS, Row, usual_width
from deciban.sources.files.blocks import Dialect, Lines
from deciban.sources.files.streams import check_text
from deciban.sources.schema import conversion

_DELIMITERS = "\t;,|"
_DELIMITERS_PER_CELL = 20
_MOST_SAMPLE_BYTES = 1 << 21
_SNIFFED_BYTES = 2000  # The sniffer's time grows with the square of this.


def rows_of(block: Lines, name: str) -> Iterator[Row]:
    """A block's rows with their lines. This is many times slower than Arrow."""
    check_text(block.data, name, block.line)
    return _rows(block.data, block.dialect, name, block.line)


def _rows(text: bytes | memoryview, dialect: Dialect, name: str, first: int) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))

    def checked(line: bytes) -> str:
        # Some may stand in quotes. The exact check needs a list of the cells, which costs memory.
        conversion.check_width(line.count(ord(dialect.delimiter)) // _DELIMITERS_PER_CELL, name)
        return line.decode(errors="replace")

    reader = csv.reader(
        map(checked, io.BytesIO(text)),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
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


def _sample(text: bytes, dialect: Dialect) -> list[Row]:
    rows: list[Row] = []
    with suppress(DecibanError):  # With the wrong delimiter, quotes may go unnoticed.
        rows.extend(islice(_rows(text, dialect, "", 1), HEAD_ROWS))
    return [row for row in rows if row.filled()]


def _evenness(text: bytes, delimiter: str) -> float:
    """The share of rows that a delimiter splits into the usual number of cells, if several."""
    rows = _sample(text, Dialect(delimiter, True, True)) if ord(delimiter) in text else []
    width = usual_width(rows)
    return sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0


def _delimiter(text: bytes, usual: str) -> str:
    # Left to choose among all, the sniffer is misled by apostrophes and commas in sentences.
    shares = {mark: _evenness(text, mark) for mark in _DELIMITERS}
    best = [mark for mark, share in shares.items() if share == max(shares.values()) > 0]
    if len(best) > 1:
        sniffer = csv.Sniffer()
        sniffer.preferred = best
        with suppress(csv.Error):
            lines = text[:_SNIFFED_BYTES].rpartition(b"\n")[0].decode(errors="replace")
            return sniffer.sniff(lines, "".join(best)).delimiter
    return best[0] if best else usual


def declared_delimiter(line: bytes) -> str | None:
    """The delimiter in a first line such as "sep=;", which is meant for Excel."""
    match = re.fullmatch(rb'(?i)"?sep=([\t !#-~])"?\1*\r?\n', line)
    return match[1].decode() if match else None


def find_dialect(text: bytes, delimiter: str | None, usual: str) -> Dialect:
    """The dialect of a file that starts with `text`. `usual` is for one with a single column."""
    text = text[:_MOST_SAMPLE_BYTES]
    delimiter = delimiter or _delimiter(text, usual)
    seconds = [row.cells[1] for row in _sample(text, Dialect(delimiter, True)) if row.cells[1:]]
    spaced = 2 * sum(cell.startswith(" ") for cell in seconds) > len(seconds)
    return Dialect(delimiter, True, spaced or delimiter == " ")
