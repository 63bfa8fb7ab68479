"""The names that R and pandas write before each row, in a column that has no name itself."""

import re
from collections.abc import Sequence

from deciban.io.csv.row import Row

_SENTENCE_WORDS = 5
_QUOTED = rb'"[^"\n]*"'
_ALL_QUOTED = re.compile(
    rb"%b([ \t,;])%b(?:\1%b)*\r?\n(?:%b|[-\d.]+|NA)\1" % ((_QUOTED,) * 4)
    + rb"|%b\r?\n%b([ \t])\S" % (_QUOTED, _QUOTED)
)
_COUNTED = re.compile(rb"([^\n]+)\n(1([ \t])[^\n]*)\n2\3")
_CENTS = re.compile(r"0\d\d?")


def delimiter_of_r(start: bytes) -> str | None:
    """That of a table which starts as `write.table` writes one. It may well be a space."""
    if match := _ALL_QUOTED.match(start):
        return (match[1] or match[2]).decode()
    if (match := _COUNTED.match(start)) and match[1].count(match[3]) + 1 == match[2].count(
        match[3]
    ):
        lines = start.split(b"\n", 20)[1:-1]
        if len({line.count(match[3]) for line in lines if line.strip()}) == 1:
            return match[3].decode()
    return None


def are_row_names(body: Sequence[Row]) -> bool:
    """Whether each row starts with a short cell of its own."""
    cells = {row.cell(0) for row in body} - {""}
    return len(cells) == len(body) and all(len(cell.split()) < _SENTENCE_WORDS for cell in cells)


def lacks_their_cell(header: Row, body: Sequence[Row]) -> bool:
    """Whether every row has one cell more than the header, and starts with its name."""
    width = len(header.cells)
    if not body or any(len(row.cells) != width + 1 for row in body):
        return False
    is_used = any(row.cell(width) for row in body)  # Else the rows only end in a delimiter.
    return is_used and len(header.filled()) == width and are_row_names(body)


def may_be_split(body: Sequence[Row], *, is_spaced: bool) -> bool:
    """Whether the cell too many may be half of "Doe, Jane" or of "12,05", without its quotes."""
    cells = [cell for row in body for cell in row.cells[1:]]
    is_alone = len(body) == 1 and not body[0].cell(0).isdecimal()
    return is_spaced or is_alone or any(cell[:1] == " " or _CENTS.fullmatch(cell) for cell in cells)
