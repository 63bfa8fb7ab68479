"""The rows below a header that are not data: gaps, comments, the header again, totals."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from deciban import buffers
from deciban.columns.cells import numbers
from deciban.errors import DecibanError, quoted
from deciban.io.csv.layout import Layout, Note, Row
from deciban.io.source import Kind

MISSING = ("", " ", "  ", "?", " ?", "? ", " ? ")  # `USUAL_GAPS`, as a parser can match them.

_TOTAL = re.compile(
    r"(?i)(?:(?:grand |overall )?(?:total(?:s|e|es|t)?|totaal|sum|summe|somme|suma|soma|gesamt"
    r"|итого|всего|合計|合计|总计|합계)|(?P<common>average|mean))[^a-z]{0,20}"
)
_FOOTNOTE = re.compile(r"[#*©(]|[^:]{1,30}: |(?i:generated|exported|printed|end of) |\d+ rows")
_MOST_FOOTER_ROWS = 20


def null_cells(kinds: Mapping[str, Kind]) -> tuple[str, ...]:
    return MISSING[:1] if any(kind.is_kept for kind in kinds.values()) else MISSING


def as_arrays(
    rows: Sequence[Row], layout: Layout, kinds: Mapping[str, Kind]
) -> dict[str, pa.Array]:
    missing = frozenset(null_cells(kinds))
    arrays = {}
    for name, index in layout.columns.items():
        cells = [None if (cell := row.cells[index]) in missing else cell for row in rows]
        arrays[name] = buffers.from_strings(cells)
    return arrays


def _words_and_figures(row: Row) -> tuple[list[int], list[int]]:
    filled = [index for index in row.filled() if not numbers.is_missing(row.cells[index])]
    figures = [index for index in filled if numbers.readings(row.cells[index])]
    return sorted(set(filled) - set(figures)), figures


def may_be_footer(row: Row) -> bool:
    """Whether a last row deserves the closer look that `data_rows` takes."""
    words, figures = _words_and_figures(row)
    if len(words) > 1:
        return False
    named = bool(words and _TOTAL.fullmatch(row.cell(words[0])))
    return named or len(words) + len(figures) < len(row.cells)


def _adds_up(cell: str, above: Iterable[str]) -> bool:
    for mark, total in numbers.readings(cell).items():
        parts = [part for text in above if (part := numbers.readings(text).get(mark))]
        if len(parts) > 2 and math.isclose(sum(parts), total, rel_tol=1e-6):
            return True
    return False


def _has_gaps(row: Row, above: Sequence[Row]) -> bool:
    """Whether a row leaves out a cell that most of those just above it have."""
    near = [other for other in above[-_MOST_FOOTER_ROWS:] if other.filled()]
    counts = Counter(index for other in near for index in other.filled())
    return any(2 * count > len(near) and not row.cell(index) for index, count in counts.items())


def _is_total(row: Row, above: Sequence[Row], layout: Layout) -> bool:
    words, figures = _words_and_figures(row)
    if len(words) > 1 or (words and any(r.cell(words[0]) == row.cell(words[0]) for r in above)):
        return False
    gaps = _has_gaps(row, above)
    sums = (_adds_up(row.cells[index], [other.cell(index) for other in above]) for index in figures)
    if not (words and (name := _TOTAL.fullmatch(row.cell(words[0])))):
        return gaps and len(figures) > 1 and all(sums)
    if gaps:
        return bool(figures) or len(layout.columns) > 2
    return not name["common"] and (len(figures) > 1 or any(sums))


def _is_footnote(row: Row, above: Sequence[Row], layout: Layout) -> bool:
    """Whether a row is a lone remark, and not a row of which only the first cell is known."""
    if row.filled() != [0] or not (len(row.cells) < layout.width or len(layout.columns) > 2):
        return False
    if not _has_gaps(row, above):
        return False
    apart = not above[-1].filled() and all(other.filled() for other in above[-4:-2])
    return bool(_FOOTNOTE.match(row.cell(0))) or (apart and not numbers.readings(row.cell(0)))


def _without_footer(rows: list[Row], layout: Layout, unit: str, note: Note) -> list[Row]:
    for _ in range(_MOST_FOOTER_ROWS):
        while rows and not rows[-1].filled():
            rows.pop()
        if len(rows) < 2:
            break
        *above, last = rows
        is_total = _is_total(last, above, layout)
        if not (is_total or _is_footnote(last, above, layout)):
            break
        what = "hold totals" if is_total else "be a footnote"
        note(f"left out {unit} {last.line:,}, {last.shown()}, which seems to {what}.")
        rows = above
    return rows


def data_rows(
    rows: Iterable[Row], layout: Layout, name: str, unit: str, note: Note, *, last: bool
) -> list[Row]:
    """The rows that are data, each with a cell for every column. `last` says that the file ends."""
    places = list(layout.columns.values())
    needed, named = places[-1] + 1, set(places)
    fewest = min(needed, layout.needed)
    kept, rows = [], list(rows)
    # Empty rows at the end are a spreadsheet's padding, unless they are all there is to a table.
    is_padded = layout.width > 1 and any(map(Row.filled, rows))
    if last and rows and (is_padded or rows[-1].filled() or not layout.keeps_empty_rows):
        rows = _without_footer(rows, layout, unit, note)
    for row in rows:
        cells = row.cells
        if not any(map(str.strip, cells)):
            if layout.keeps_empty_rows and (len(cells) > 1 or layout.width == 1):
                kept.append(Row(row.line, [""] * needed))
                if layout.width > 1:
                    note("rows in which every cell is empty get an answer too.")
            elif len(cells) > 1 or layout.width == 1:
                note("left out rows in which every cell is empty.")
        elif row.is_remark() and (layout.width > 1 or cells[0] == "```"):
            note(f"left out comments, which start with {quoted(cells[0][0])}.")
        elif len(cells) < fewest or (len(cells) > len(places) and set(row.filled()) - named):
            raise _ragged(row, layout, f"{name}, {unit} {row.line:,}")
        elif _repeats_header(row, layout):
            note("left out rows that repeat the header.")
        else:
            kept.append(row if len(cells) >= needed else Row(row.line, cells + [""] * needed))
    return kept


def _repeats_header(row: Row, layout: Layout) -> bool:
    # One word, or numbers such as 0, 1, 2, may well be data too.
    if not layout.header or len(layout.header) < 2:
        return False
    pairs = zip(layout.columns.values(), layout.header, strict=True)
    same = all(row.cell(index).lstrip("\ufeff") == cell for index, cell in pairs)
    return same and not all(map(numbers.readings, layout.header))


def _ragged(row: Row, layout: Layout, place: str) -> DecibanError:
    count, wanted = len(row.cells), layout.width
    remedy = "Add the missing ones" if count < wanted else "Quote cells that hold the delimiter"
    return DecibanError(
        f"{place} has {count:,} {'cell' if count == 1 else 'cells'}, but the table has {wanted:,} "
        f"columns. {remedy}, or see --delimiter and --skip-rows."
    )
