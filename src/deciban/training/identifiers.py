"""Telling the columns that only name or number their rows."""

import re
from collections.abc import Callable

import numpy as np

from deciban import arrow, buffers
from deciban.buffers import Integers, run_of_each
from deciban.columns.cells import arrays
from deciban.columns.cells.words import tokenise
from deciban.columns.column import ColumnType
from deciban.training.preview import FIRST_ROWS, Preview

_FEWEST_FOR_IDENTIFIER = 100
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|key|index|idx|no|nr|number|num|row|serial)\.?|row.?n.*|unnamed.*|column_1|#|^)$"
    r"|[a-z](I[dD]|No|Number)$|(?i:phone|(^|[^a-z])(mobile|tel|fax|ssn|card|account|passport)$)"
)
_TEXT_NAME = re.compile(r"(?i)text|message|body|subject|title|product|item|description")
_CODE = re.compile(
    r"(\S+ ){0,4}\S+@\S+\.\w+>?"  # An e-mail address, perhaps after a name.
    r"|[A-Z]{0,2}(?=(\D*\d){7})[-+./() \d]{7,32}((x|ext\.? ?)\d+)?"  # A phone, card or account.
    r"|[A-Z]{2}\d\d( [A-Z\d]{1,4}){3,8}"  # An IBAN.
)
_IN_NO_NAME = re.compile(r"[!?:;/@#$%&+=，。！？]")
_LONGEST = 100
_USUAL_SHAPE = 0.75
_FEWEST_SINGLES = 10  # Values that occur once. A tiny table has a few in any column.
_LEAST_SINGLES = 1 / 3  # Of the rows. With fewer, the common values are what the column is for.
_PLACEHOLDERS = 3
_OWN_SHARE, _STRICT_SHARE = 0.9, 0.99  # Values for each row, since some people occur twice.
_LONG_NUMBER, _SERIAL_NUMBER = 1e6, 1e9
_TIME_DIGITS = 10, 12, 13, 14, 16, 19  # Unix times, and such as 202401311230.
_MOST_NAMES = 20_000
_SURE = 4.0  # Standard errors.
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


def is_identifier(
    preview: Preview, column_type: ColumnType, is_whole: bool, target: Preview | None = None
) -> bool:
    """Whether its rows have values of their own, which can say nothing of another row."""
    if column_type == "number":
        if not (_IDENTIFIER_NAME.search(preview.name.strip()) or _has_serial_digits(preview)):
            return False
    elif column_type == "text":  # The words of a text can, so it must also look the part.
        if _TEXT_NAME.search(preview.name) or not _mostly(preview, _is_code, _is_name):
            return False
    elif column_type != "category":
        return False
    if not _is_varied(preview):
        return False
    gaps = preview.column("text").gaps
    codes, values = arrays.distinct(arrays.without_gaps(preview.first(len(preview.cells)), gaps))
    rows = np.bincount(codes + 1)[1:]
    # In the head of a long file, even a column with a million values seldom repeats one.
    if not _are_own(rows, _OWN_SHARE if is_whole else _STRICT_SHARE):
        return False
    if column_type == "number":
        numbers = np.array(values, float)
        numbers = numbers[np.isfinite(numbers)]
        is_sure = len(numbers) >= _FEWEST_FOR_IDENTIFIER and _are_own(rows, _STRICT_SHARE)
        is_long = 2 * np.count_nonzero(numbers >= _LONG_NUMBER) > len(numbers)
        return bool(is_sure or is_long) and not np.any(numbers % 1)
    if column_type == "category" or target is None or _mostly(preview, _is_code):
        return True
    singles = np.flatnonzero(np.append(rows, 0)[codes] == 1)
    singles = singles[:: 1 + len(singles) // _MOST_NAMES]
    labels = arrays.distinct(target.first(len(codes)))[0][singles]
    return not _tell_classes([values[code] for code in codes[singles]], labels)


def _has_serial_digits(preview: Preview) -> bool:
    """Whether its numbers are equally long, and longer than amounts are, as phone numbers are."""
    if not arrow.is_number(preview.kind):
        return False
    if (last := preview.cells[-1].as_py()) is not None and last < _SERIAL_NUMBER:
        return False
    numbers = arrays.numbers(arrow.whole(preview.cells[-FIRST_ROWS:])).astype(np.float64)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or numbers.min() < _SERIAL_NUMBER:
        return False
    least, most = f"{numbers.min():.0f}", f"{numbers.max():.0f}"
    return len(least) == len(most) and not (len(most) in _TIME_DIGITS and most < "21")


def _is_varied(preview: Preview) -> bool:
    """A quick look that rules out most columns. In a sorted file, one end may be a placeholder."""
    filled, values = preview.seen()
    if len(values) >= filled * _LEAST_SINGLES / 2:
        return True
    if len(values) > 1 or len(preview.cells) <= FIRST_ROWS:
        return False
    return len(arrays.distinct(arrow.decoded(preview.cells.chunks[-1][-100:]))[1]) > _FEWEST_SINGLES


def _are_own(rows: Integers, share: float) -> bool:
    """From the rows of each value. The few commonest may be placeholders, such as "none"."""
    if np.count_nonzero(rows == 1) < max(_FEWEST_SINGLES, _LEAST_SINGLES * rows.sum()):
        return False
    rest = np.sort(rows[rows > 0])[:-_PLACEHOLDERS]
    return bool(len(rest) >= share * rest.sum())


def _mostly(preview: Preview, *shapes: Callable[[str], bool]) -> bool:
    texts = [text[:_LONGEST].strip() for text in preview.seen()[1][:200]]
    fitting = sum(any(has_shape(text) for has_shape in shapes) for text in texts)
    return fitting > _USUAL_SHAPE * len(texts)


def _is_code(text: str) -> bool:
    return _CODE.fullmatch(text) is not None


def _is_name(text: str) -> bool:
    """As "Anna van der Berg" and "Berg, Dr. Anna" are. Some scripts have no spaces or capitals."""
    words = text.split()
    if not (2 <= len(words) <= 5 or 2 <= len(text) <= 4) or _IN_NO_NAME.search(text):
        return False
    return not (words[0][0].islower() or words[-1][0].islower())


def _tell_classes(texts: list[str], labels: Integers) -> bool:
    """Whether rows that share a word share their class more often than by chance.

    Only that tells the names of products or jobs from those of people.
    """
    words = tokenise(arrays.strings(buffers.from_strings(texts)))[0].once_each()
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return True  # The head of a file that is sorted by class cannot tell.
    shares, own = sizes / len(labels), labels[run_of_each(words.starts)]
    cells, times = np.unique(words.ids.astype(np.int64) * len(sizes) + own, return_counts=True)
    rows, chance = np.bincount(words.ids), (shares**2).sum()
    pairs, agreeing = rows * (rows - 1.0), np.bincount(cells // len(sizes), times * (times - 1.0))
    excess = agreeing - 2 * (rows - 1) * np.bincount(words.ids, shares[own]) + pairs * chance
    variance = 2 * (chance - 2 * (shares**3).sum() + chance**2) * (pairs / rows**2).sum()
    return bool((excess / rows).sum() > _SURE * np.sqrt(variance))
