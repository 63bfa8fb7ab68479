"""Where the table starts in a file that people typed, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from deciban.columns.cells import dates, numbers
from deciban.columns.cells.values import USUAL_GAPS
from deciban.errors import DecibanError, listed, quoted
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import NoRowsError
from deciban.io.schema import conversion
from deciban.names import folded, matched

HEAD_ROWS = 200  # How many rows `find_layout` needs to see.
_ROWS_FOR_TYPES = 30
_CELLS_FOR_TYPES = 10_000
_SENTENCE_WORDS = 5
_REMARKS = ("#", "```")
_TYPES = dict.fromkeys(("c", "continuous", "numeric", "real", "double", "float"), "number")
_TYPES |= dict.fromkeys(("integer", "int", "number"), "number")
_TYPES |= dict.fromkeys(("d", "discrete", "nominal", "categorical", "binominal"), "raw")
_TYPES |= dict.fromkeys(("polynominal", "s", "string", "text", "boolean"), "raw")
_TYPES |= dict.fromkeys(("t", "time", "date"), "")  # These are left to their cells.
_ROLES = {"": "", "class": "target", "c": "target", "label": "target"}
_ROLES |= dict.fromkeys(("meta", "m", "ignore", "i", "id", "weight", "w"), "aside")

Note = Callable[[str], None]
Used = Callable[[Collection[int]], set[int]]
"""Which of some places have a value anywhere in the file."""


class Row(NamedTuple):
    line: int  # Where it starts in the file, from 1.
    cells: list[str]

    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell.strip()]

    def cell(self, index: int) -> str:
        return self.cells[index].strip() if index < len(self.cells) else ""

    def is_remark(self) -> bool:
        """Whether it is a comment, or a fence around a table that was copied from Markdown."""
        return len(self.cells) == 1 and self.cells[0].startswith(_REMARKS)

    def shown(self) -> str:
        return quoted(" ".join(self.cell(index) for index in self.filled()[:10]), 40)


class Declared(NamedTuple):
    """The rows below a header in which Orange and other tools give types and roles."""

    rows: int
    types: dict[int, str]
    """By place: "number" or "raw"."""
    roles: dict[int, str]
    """By place: "target" or "aside"."""


_NOTHING = Declared(0, {}, {})


class Layout(NamedTuple):
    columns: dict[str, int]  # Each column's place in a row. Places that are left out are empty.
    width: int
    header: list[str] | None  # Each column's cell in the header.
    start: int  # The first line of data.
    needed: int  # The cells that a row must have. Those that spill over a header may be absent.
    keeps_empty_rows: bool
    declared: Declared = _NOTHING


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells in a row that has more than a title or a comment does."""
    widths = Counter(len(row.cells) for row in rows if row.filled() and not row.is_remark())
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _is_value(text: str) -> bool:
    return text.isdecimal() or bool(numbers.readings(text) or dates.readings(text))


def _is_word(text: str) -> bool:
    return not numbers.is_missing(text) and not _is_value(text)


def _value_columns(body: Sequence[Row], width: int) -> set[int]:
    """The columns that mostly hold numbers or dates."""
    places, rows = set(), body[: min(_ROWS_FOR_TYPES, 3 + _CELLS_FOR_TYPES // width)]
    for index in range(width):
        cells = (row.cell(index) for row in rows)
        kinds = [_is_value(cell) for cell in cells if not numbers.is_missing(cell)]
        if kinds and 2 * sum(kinds) >= len(kinds):
            places.add(index)
    return places


def _is_title(row: Row, width: int, used: int) -> bool:
    """Whether a row is too bare to be the header of `used` columns."""
    filled = row.filled()
    if len(row.cells) != width and row.cells[0].startswith(_REMARKS):
        return True
    if width == 1:
        return False
    if len(row.cells) == width and filled == list(range(1, width)):
        return False  # pandas gives its index no name.
    return 2 * len(filled) <= used or len(filled) == 1 < used


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether the numbers among some cells go 0, 1, 2 or 2023, 2024, as names of columns do."""
    values = [cell.strip() for cell in cells if _is_value(cell)]
    if len(values) < 2 or not all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in values):
        return False
    start = int(values[0])
    rising = all(int(high) - int(low) == 1 for low, high in pairwise(values))
    return rising and (len(values) > 3 or start == 0 or 1900 <= start <= 2100)


def has_known_label(options: FileOptions, row: Row) -> bool:
    """Whether one of the model's classes stands where training had its labels."""
    order, expected = options.conventions.order, options.expected
    if not expected or expected.target not in order:
        return False
    return folded(row.cell(order.index(expected.target))) in map(folded, expected.classes)


def _is_header(
    row: Row, body: Sequence[Row], values: set[int], options: FileOptions
) -> bool | None:
    """Whether a row names the columns below it, or None if the signs disagree."""
    if options.header is not None:
        return options.header
    had_none = not options.conventions.has_header
    recurs_whole = any(other.cells == row.cells for other in body)
    body = [other for other in body if other.cells != row.cells]
    known = options.expected.columns if options.expected else {}
    if known and 2 * len(matched(row.cells, known)) > min(len(row.filled()), len(known)):
        return True
    if not body:
        return not (had_none or any(map(_is_value, row.cells)))
    words = sum(_is_word(row.cell(index)) for index in values)
    figures = sum(_is_value(row.cell(index)) for index in values)
    others = [index for index in row.filled() if index not in values]
    recurring = novel = sentences = 0
    for index in others:
        cell, below = row.cell(index), [other.cell(index) for other in body]
        prose = 2 * sum(text.count(" ") >= 2 for text in below) > len(below)
        recurs = cell in below
        recurring += recurs
        is_long = len(cell.split(None, _SENTENCE_WORDS)) >= _SENTENCE_WORDS
        sentences += prose and is_long and not cell.endswith("?")
        novel += not recurs and (" " not in cell if prose else 3 * len(set(below)) <= len(below))
    if had_none:  # Only a plain header goes against the training files.
        are_labelled = all(has_known_label(options, other) for other in body)
        if are_labelled and not (has_known_label(options, row) or figures or recurring):
            return True
        if words or figures:
            return words > figures
        return novel == len(others) > 1 and not recurs_whole
    if words:
        return None if recurring and figures > words else True
    if figures:
        if not recurring and _counts_up(row.cells):
            return True if novel or figures > 3 else None
        return None if novel and not recurring else False
    if recurring and (sentences or 2 * recurring > len(others)):
        return False
    return None if recurring and not novel and 2 * recurring == len(others) else True


def _holds_units(row: Row, values: set[int]) -> bool:
    """Whether a row has something like "kg" above numbers, and nothing else."""
    filled = row.filled()
    units = [row.cell(index) for index in filled if index in values]
    bare = all(index in values or row.cell(index) == "-" for index in filled)
    marks = all(unit == "-" or _is_word(unit) for unit in units)
    return bare and marks and bool(units) and len(row.cells) > 1


def _check_second_header(first: Row, second: Row, values: set[int], place: str) -> None:
    cells = [second.cell(index) for index in values]
    if sum(map(_is_word, cells)) > 1 and not any(map(_is_value, cells)):
        raise DecibanError(
            f"{place} {first.line:,} and the next both look like headers. If the lower one names "
            f"the columns, use --skip-rows {second.line - 1}; if it holds units, remove it."
        )


def _declared(below: Sequence[Sequence[str]]) -> Declared:
    """From the cells of the rows below the header, of which there is at least one."""
    first, *rest = [[cell.strip().lower() for cell in cells] for cells in below]
    words = [cell.partition(" ")[0] for cell in (rest[0] if rest else ["?"])]
    roles = ["" if "=" in word else word for word in words]
    has_roles = all(role in _ROLES for role in roles) and ("" in roles or "class" in roles)
    is_orange, data = has_roles and "class" in roles, rest[has_roles:]
    # Orange may list a column's values in place of its type.
    if len(first) < 2 or not all(cell in _TYPES or (is_orange and " " in cell) for cell in first):
        return _NOTHING
    types = {at: kind for at, cell in enumerate(first) if (kind := _TYPES.get(cell, "raw"))}
    if not is_orange:
        are_letters = max(map(len, first)) == 1 and not (has_roles and "c" in first)
        if not data or are_letters:  # Letters may well be data.
            return _NOTHING
        for row in data:
            for at, cell in enumerate(row[: len(first)]):
                is_number = numbers.is_missing(cell) or numbers.readings(cell)
                if cell == first[at] or (types.get(at) == "number" and not is_number):
                    return _NOTHING
    by_place = {at: _ROLES[role] for at, role in enumerate(roles) if has_roles and role}
    return Declared(1 + has_roles, types, by_place)


def _named(header: Row, body: Sequence[Row], width: int, place: str, used: Used) -> dict[str, int]:
    """The columns, without those that have neither a name nor a value."""
    blank = set(range(width)).difference(*map(Row.filled, (header, *body)))
    unused = blank and blank - used(blank)
    kept = sorted({*range(width), *header.filled()} - unused)
    names = [header.cell(index) or f"column_{index + 1}" for index in kept]
    conversion.checked_names(names, place)
    return dict(zip(names, kept, strict=True))


def _lined_up(
    rows: Sequence[Row], width: int, options: FileOptions, name: str, note: Note, used: Used
) -> list[str]:
    """Columns without a header take the names that their places had in training."""
    count = min(max(row.filled()[-1] for row in rows) + 1, width)
    if count < width:
        count = max({count - 1, *used(range(count, width))}) + 1
    numbered = [f"column_{index + 1}" for index in range(count)]
    order, expected = options.conventions.order, options.expected
    if not (expected and expected.target in order):
        return numbered
    unlabelled = [column for column in order if column != expected.target]
    by_count = {len(order): list(order), len(unlabelled): unlabelled}
    is_last = order[-1] == expected.target
    if count == len(unlabelled) < width and not is_last:  # The last cells may be empty.
        place = order.index(expected.target)
        filled = (row for row in rows if row.cell(place) not in USUAL_GAPS)
        names = list(order) if all(has_known_label(options, row) for row in filled) else unlabelled
    elif count in by_count or width in by_count:
        names = by_count[count if count in by_count else width]
    elif is_last and not options.conventions.has_header:
        counts = f"it has {count:,} columns, and training had {len(order):,}"
        note(f"{counts}. They are matched from the left.")
        return numbered
    else:
        raise DecibanError(
            f"{name} has no header and {count:,} columns, but training had {len(order):,}, "
            f"or {len(unlabelled):,} without the label. Give it those, or a header that names "
            f"the ones that it has: {listed(order)}."
        )
    if options.conventions.has_header:
        shown = listed(names)
        note(f"it has no header, so its columns are taken in the order of training: {shown}.")
    return names


def find_layout(
    head: Sequence[Row], options: FileOptions, name: str, unit: str, note: Note, used: Used
) -> Layout:
    """The layout that a file's first rows show. `unit` is what it numbers: lines or rows."""
    rows = [row for row in head if row.filled()]
    if not rows:
        below = f" below {unit} {options.skip_rows:,}" if options.skip_rows else ""
        raise NoRowsError(f"{name} is empty{below}.")
    place, width = f"{name}, {unit}", usual_width(rows)
    conversion.check_width(max(len(row.cells) for row in rows), name)
    titles, keeps_empty = [], options.keeps_empty_rows
    if options.skip_rows is None and options.header is not False:
        filled = Counter(len(row.filled()) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
        while len(rows) > 1 and (_is_title(rows[0], width, filled) or _stands_apart(rows, width)):
            if not options.conventions.has_header and len(rows[0].cells) == width:
                break
            titles.append(rows.pop(0))
    first, *body = rows
    body = [row for row in body if width == 1 or not row.is_remark()]
    above, told = first, _NOTHING
    if options.header is not False and body:
        # A row of roles may be empty, and so not among these.
        gap = [[""] * width] * (len(body) > 1 and body[1].line > body[0].line + 1)
        told = _declared([body[0].cells, *gap, *(row.cells for row in body[1:_ROWS_FOR_TYPES])])
    if told.rows:
        above = Row(body[0].line + told.rows - 1, [])
        body = [row for row in body if row.line > above.line]
        options = replace(options, header=True)
        note(f"took {unit} {above.line - told.rows + 1:,} for the columns' types.")
    values = _value_columns(body, width)
    has_header = _is_header(first, body, values, options)
    are_comments = all(row.cells[0].startswith("#") for row in titles)
    if not has_header and options.conventions.has_header and not are_comments:
        raise DecibanError(
            f"{place} {titles[-1].line:,}: {titles[-1].shown()} is too short for a header, and "
            f"what follows looks like data. Use --skip-rows, --no-header or --delimiter."
        )
    if has_header is None:
        raise DecibanError(
            f"{place} {first.line:,}: {first.shown()} may be a header or data. "
            "Use --header or --no-header."
        )
    if titles:
        note(f"left out {listed(row.cell(row.filled()[0]) for row in titles)} above the table.")
    if not has_header:
        if options.header is None and not options.conventions.order:
            note("the first row looks like data, so the columns are column_1, column_2, …")
        names = _lined_up(rows, width, options, name, note, used)
        named = {column: index for index, column in enumerate(names)}
        start = (options.skip_rows or 0) + 1 if keeps_empty and not titles else first.line
        return Layout(named, width, None, start, len(named), keeps_empty)
    if options.header is None and not any(map(_is_word, first.cells)) and not options.expected:
        note(f"took {first.shown()} for the header. If it is data, use --no-header.")
    if len(body) > 1 and body[0].cells != first.cells:
        if _holds_units(body[0], values):
            note(f"left out {unit} {body[0].line:,}, which seems to hold units.")
            above, *body = body
        elif options.skip_rows is None:
            _check_second_header(first, body[0], values, place)
    if not (body or (keeps_empty and head[-1].line > first.line)):
        raise NoRowsError(f"{name} has a header but no rows. If that is data, use --no-header.")
    if len(first.cells) < width and any(len(first.cells) in row.filled() for row in body):
        width = len(first.cells)  # Those rows are then refused as too long.
    named = _named(first, body, width, name, used)
    header = [first.cell(index) for index in named.values()]
    width = max(width, max(named.values()) + 1)
    after = above.line + 1 + sum(cell.count("\n") for cell in above.cells) * (unit == "line")
    start = after if keeps_empty else body[0].line
    return Layout(named, width, header, start, max(first.filled()) + 1, keeps_empty, told)


def _stands_apart(rows: Sequence[Row], width: int) -> bool:
    """Whether the first row is one of some details, such as "Date:,2024-01-31", above a header."""
    first = rows[0]
    if len(first.filled()) != 2 or width < 2:
        return False
    labelled = first.cell(0).endswith(":") or (width > 2 and _is_value(first.cell(1)))
    wide = (row for row in rows[1:10] if len(row.filled()) > 2 - (width == 2))
    return labelled and any(all(_is_word(row.cell(at)) for at in row.filled()) for row in wide)
