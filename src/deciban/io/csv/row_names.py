"""The names that R and pandas write before each row, in a column that has no name itself."""

import re
from collections.abc import Sequence
from itertools import pairwise

from deciban.io.csv.row import Row

_SENTENCE_WORDS = 5
_LINES = 20
_QUOTED = rb'"[^"\n]*"'
_ALL_QUOTED = re.compile(
    rb"%b([ \t,;])%b(?:\1%b)*\1?\r?\n(?:%b|[-\d.]+|NA)\1" % ((_QUOTED,) * 4)
    + rb'|%b\r?\n"\d+"([ \t])\S' % _QUOTED
)
_COUNTED = re.compile(rb"[\w.]+([ \t])[\w.]+(?:\1[\w.]+)*+\r?\n1\1[^\n]*+\n2\1")
_WHOLE = re.compile(r"\W{0,2}\d+")
_DECIMALS = re.compile(r"\d\d\d?")
_FRACTION = re.compile(r"-?\d+[.,]\d+")


def delimiter_of_r(start: bytes) -> str | None:
    """That of a table which starts as `write.table` writes one. It may well be a space."""
    if match := _ALL_QUOTED.match(start):
        return (match[1] or match[2]).decode()
    if match := _COUNTED.match(start):
        header, *lines = filter(bytes.strip, start.split(b"\n", _LINES)[:-1])
        if {line.count(match[1]) for line in lines} == {header.count(match[1]) + 1}:
            return match[1].decode()
    return None


def are_row_names(body: Sequence[Row]) -> bool:
    """Whether each row starts with a short cell of its own."""
    cells = {row.cell(0) for row in body} - {""}
    if 2 * sum(_FRACTION.fullmatch(cell) is not None for cell in cells) > len(cells):
        return False
    return len(cells) == len(body) and all(len(cell.split()) < _SENTENCE_WORDS for cell in cells)


def lacks_their_cell(header: Row, body: Sequence[Row]) -> bool:
    """Whether every row has one cell more than the header, and starts with its name."""
    width = len(header.cells)
    if not body or any(len(row.cells) != width + 1 for row in body):
        return False
    named = len(header.filled())
    is_used = any(row.cell(named) for row in body)  # Else the rows only end in a delimiter.
    return is_used and header.filled() == list(range(named)) and are_row_names(body)


def may_be_split(body: Sequence[Row], *, is_spaced: bool) -> bool:
    """Whether the cell too many may be half of "Doe, Jane" or of "12,05", without its quotes."""
    if is_spaced or any(cell[:1] == " " for row in body for cell in row.cells):
        return True
    columns = list(zip(*(row.cells for row in body), strict=False))
    if columns[0] == tuple(map(str, range(1, len(body) + 1))):
        del columns[0]
    elif len(body) == 1:
        return True
    return any(
        all(map(_WHOLE.fullmatch, left))
        and all(map(_DECIMALS.fullmatch, right))
        and len(set(map(len, right))) == 1
        for left, right in pairwise(columns)
    )
