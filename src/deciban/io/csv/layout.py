"""Where the table starts in a file that people typed, and what its columns are called."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from deciban.columns.cells import numbers
from deciban.columns.cells.values import USUAL_GAPS
from deciban.columns.column import NUMBER_TYPES
from deciban.errors import DecibanError, listed
from deciban.io.csv import legend
from deciban.io.csv.header import has_known_label, is_header, is_known_row
from deciban.io.csv.row import REMARKS, Note, Row, is_value, is_word
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import NoRowsError
from deciban.io.schema import conversion
from deciban.names import matched

HEAD_ROWS = 200  # How many rows `find_layout` needs to see.
_ROWS_FOR_TYPES = 30
_CELLS_FOR_TYPES = 10_000

Used = Callable[[Collection[int]], set[int]]
"""Which of some places have a value anywhere in the file."""


class Layout(NamedTuple):
    columns: dict[str, int]  # Each column's place in a row. Places that are left out are empty.
    width: int
    header: list[str] | None  # Each column's cell in the header, as written.
    start: int  # The first line of data.
    needed: int  # The cells that a row must have. Those that spill over a header may be absent.
    keeps_empty_rows: bool
    values: set[int]  # The places that mostly hold numbers or dates.
    declared: legend.Declared = legend.NOTHING


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells in a row that has more than a title or a comment does."""
    widths = Counter(len(row.cells) for row in rows if row.filled() and not row.is_remark())
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _value_columns(body: Sequence[Row], width: int) -> set[int]:
    """The columns that mostly hold numbers or dates."""
    places, rows = set(), body[: min(_ROWS_FOR_TYPES, 3 + _CELLS_FOR_TYPES // width)]
    for index in range(width):
        cells = (row.cell(index) for row in rows)
        kinds = [is_value(cell) for cell in cells if not numbers.is_missing(cell)]
        if kinds and 2 * sum(kinds) >= len(kinds):
            places.add(index)
    return places


def _is_title(row: Row, width: int, used: int) -> bool:
    """Whether a row is too bare to be the header of `used` columns."""
    filled = row.filled()
    if len(row.cells) != width and row.cells[0].startswith(REMARKS):
        return True
    if width == 1:
        return False
    if len(row.cells) == width and filled == list(range(1, width)):
        return False  # pandas gives its index no name.
    return 2 * len(filled) <= used or len(filled) == 1 < used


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


def _titles(rows: Sequence[Row], width: int, options: FileOptions) -> int:
    """How many rows are too bare to be the header."""
    if options.skip_rows is not None or options.header is False:
        return 0
    filled = Counter(len(row.filled()) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    for at, row in enumerate(rows[:-1]):
        may_be_data = len(row.cells) == width and not options.conventions.has_header
        is_title = _is_title(row, width, filled) or _stands_apart(rows[at:], width)
        if may_be_data or not is_title or is_known_row(row, rows[at:], options):
            return at
    return len(rows) - 1


def _as_the_model_has_them(
    header: Row, values: set[int], options: FileOptions
) -> tuple[set[int], FileOptions]:
    """The places of numbers and dates, and the marks for gaps there, where a model knows them."""
    columns = options.expected.columns if options.expected else {}
    known = {
        header.cells.index(cell): columns[name]
        for name, cell in matched(columns, header.cells).items()
    }
    typed = {at: column for at, column in known.items() if column.type in NUMBER_TYPES}
    gaps = {mark for column in typed.values() for mark in column.gaps}
    return values.difference(known).union(typed), replace(
        options, missing=[*options.missing, *gaps]
    )


def _either(row: Row, options: FileOptions, place: str) -> DecibanError:
    remedy = "Use --header or --no-header."
    if not options.conventions.has_header:
        remedy = f"If it is data, use --no-header, and if not, --skip-rows {row.line} --no-header."
    return DecibanError(f"{place} {row.line:,}: {row.shown()} may be a header or data. {remedy}")


def find_layout(
    head: Sequence[Row], options: FileOptions, name: str, unit: str, note: Note, used: Used
) -> Layout:
    """The layout that a file's first rows show. `unit` is what it numbers: lines or rows."""
    rows = [row for row in head if row.filled()]
    if not rows:
        below = f" below {unit} {options.skip_rows:,}" if options.skip_rows else ""
        raise NoRowsError(f"{name} is empty{below}.")
    place, width, keeps_empty = f"{name}, {unit}", usual_width(rows), options.keeps_empty_rows
    conversion.check_width(max(len(row.cells) for row in rows), name)
    count = _titles(rows, width, options)
    titles, (first, *body) = rows[:count], rows[count:]
    body = [row for row in body if width == 1 or not row.is_remark()]
    above, told = first, legend.NOTHING
    if options.header is not False and body:
        told = legend.declared_in(body, width)
    if told.rows:
        above = Row(body[0].line + told.rows - 1, [])
        body = [row for row in body if row.line > above.line]
        options = replace(options, header=True)
        note(f"took {unit} {above.line - told.rows + 1:,} for the columns' types.")
    values = _value_columns(body, width)
    has_header = is_header(first, body, values, options)
    are_comments = all(row.cells[0].startswith("#") and len(row.cells) != width for row in titles)
    if not has_header and options.conventions.has_header and not are_comments:
        raise DecibanError(
            f"{place} {titles[-1].line:,}: {titles[-1].shown()} is too short for a header, and "
            f"what follows looks like data. Use --skip-rows, --no-header or --delimiter."
        )
    if has_header is None:
        raise _either(first, options, place)
    if titles:
        note(f"left out {listed(row.cell(row.filled()[0]) for row in titles)} above the table.")
    if not has_header:
        if options.header is None and not options.conventions.order:
            note("the first row looks like data, so the columns are column_1, column_2, …")
        names = _lined_up(rows[count:], width, options, name, note, used)
        named = {column: index for index, column in enumerate(names)}
        start = (options.skip_rows or 0) + 1 if keeps_empty and not titles else first.line
        return Layout(named, width, None, start, len(named), keeps_empty, values)
    if options.header is None and not any(map(is_word, first.cells)) and not options.expected:
        note(f"took {first.shown()} for the header. If it is data, use --no-header.")
    if len(body) > 1 and not body[0].repeats(first):
        typed, options = _as_the_model_has_them(first, values, options)
        if legend.holds_units(body, typed, options):
            note(f"left out {unit} {body[0].line:,}, which seems to hold units.")
            above, *body = body
        elif options.skip_rows is None:
            legend.check_second_header(first, body[0], typed, options, place)
    if not (body or (keeps_empty and head[-1].line > first.line)):
        raise NoRowsError(f"{name} has a header but no rows. If that is data, use --no-header.")
    if len(first.cells) < width and any(len(first.cells) in row.filled() for row in body):
        width = len(first.cells)  # Those rows are then refused as too long.
    named = _named(first, body, width, name, used)
    header = [first.cells[at] if first.cell(at) else "" for at in named.values()]
    width = max(width, max(named.values()) + 1)
    after = above.line + 1 + sum(cell.count("\n") for cell in above.cells) * (unit == "line")
    start = after if keeps_empty else body[0].line
    return Layout(named, width, header, start, max(first.filled()) + 1, keeps_empty, values, told)


def _stands_apart(rows: Sequence[Row], width: int) -> bool:
    """Whether the first row is one of some details, such as "Date:,2024-01-31", above a header."""
    first = rows[0]
    if len(first.filled()) != 2 or width < 2:
        return False
    labelled = first.cell(0).endswith(":") or (width > 2 and is_value(first.cell(1)))
    wide = (row for row in rows[1:10] if len(row.filled()) > 2 - (width == 2))
    return labelled and any(all(is_word(row.cell(at)) for at in row.filled()) for row in wide)
