"""Telling the columns that only name or number their rows."""

import re

import numpy as np

from deciban import arrow
from deciban.columns.cells import arrays
from deciban.columns.column import ColumnType
from deciban.training.preview import FIRST_ROWS, Preview

_FEWEST_FOR_IDENTIFIER = 100
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|key|index|idx|no|nr|number|num|row|serial)\.?|row.?n.*|unnamed.*|column_1|#|^)$"
    r"|[a-z](I[dD]|No|Number)$"
)
_FEWEST_FOR_COUNTER = 10  # Under such a name.
_IN_STEP = 0.9  # The share of a counter's steps that are 1. Rows may have been deleted.


def is_counter(preview: Preview) -> bool:
    """Whether it goes 1, 2, 3 and so on."""
    if not arrow.is_number(preview.kind) or len(preview.cells) < _FEWEST_FOR_COUNTER:
        return False
    # Without such a name, a short run may be one of years, say.
    first = preview.cells[0].as_py()
    fewest = 30 if first == 1 else _FEWEST_FOR_IDENTIFIER if first == 0 else 1000
    if len(preview.cells) < fewest and not _IDENTIFIER_NAME.search(preview.name.strip()):
        return False

    def counts(rows: int) -> bool:
        steps = np.diff(numbers := arrays.numbers(preview.first(rows)).astype(np.float64))
        is_in_step = (steps >= 1).all() and (steps == 1).mean() >= _IN_STEP
        return bool(is_in_step and not numbers[0] % 1)

    looks = _FEWEST_FOR_IDENTIFIER, len(preview.cells)
    return bool(preview.cells[0] != preview.cells[1]) and all(map(counts, looks))


def is_identifier(preview: Preview, column_type: ColumnType, is_whole: bool) -> bool:
    """Whether nearly every row has a value of its own."""
    if len(preview.cells) < _FEWEST_FOR_IDENTIFIER:
        return False
    is_named = column_type == "number" and _IDENTIFIER_NAME.search(preview.name.strip())
    if column_type != "category" and not is_named:
        return False
    # In the head of a long file, even a column with a million values seldom repeats one.
    for rows, share in ((FIRST_ROWS, 0.99), (len(preview.cells), 0.99 if is_whole else 0.9999)):
        filled, values = preview.seen(rows)
        if filled < _FEWEST_FOR_IDENTIFIER or len(values) < share * filled:
            return False
    return column_type == "category" or not np.any(np.array(values, float) % 1)
