"""CSV and TSV.

Arrow's compute functions take long to load, so the usual columns get by without them.
"""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from deciban import buffers
from deciban.arrow import decoded, is_string, string_parts
from deciban.io.writers.cells import as_text, plain_values
from deciban.threads import MOST_FILE_THREADS, in_order

_FORMULA = r"^(?:[\t\r]|[\s\p{Z}]*[-+=@－＋＝＠])"
# Signed numbers, and labels that are nothing but signs, give a spreadsheet nothing to run.
_HARMLESS = r"^ *(?:[-+]+|[-+][0-9]*[.,]?[0-9]+\.?(?:[eE][-+]?[0-9]+)?%?) *$"
_MAY_START_FORMULA = np.ones(256, bool)
_MAY_START_FORMULA[ord("!") : 0x7F] = False
_MAY_START_FORMULA[list(b"-+=@")] = True
# Spreadsheets may split at any of these, whichever is the file's delimiter.
_NEED_QUOTES = (b",", b";", b"\t", b'"', b"\n", b"\r")


def write(
    batches: Iterator[pa.RecordBatch],
    file: IO[bytes],
    delimiter: str,
    *,
    raw: bool,
    is_live: bool = False,
) -> None:
    first = next(batches)
    if not first.num_columns:
        return
    names = [buffers.from_strings([name]) for name in first.schema.names]
    file.write(_lines(names, delimiter, raw))
    lines = partial(_lines, delimiter=delimiter, raw=raw)
    columns = (batch.columns for batch in chain([first], batches))
    for text in map(lines, columns) if is_live else in_order(lines, columns, MOST_FILE_THREADS):
        file.write(text)


def _lines(arrays: list[pa.Array], delimiter: str, raw: bool) -> pa.Buffer:
    arrays = [_writable(array, raw) for array in arrays]
    quote = any(map(_needs_quotes, arrays))
    if len(arrays) == 1:  # An empty cell would be a blank line, which readers skip.
        cells = decoded(arrays[0]).cast(pa.large_string()).to_pylist()
        if not all(cells):
            arrays, quote = [buffers.from_strings([cell or "" for cell in cells])], True
    options = csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if quote else "none"
    )
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.RecordBatch.from_arrays(arrays, [""] * len(arrays)), sink, options)
    return sink.getvalue()


def _writable(array: pa.Array, raw: bool) -> pa.Array:
    kind = array.type
    if pa.types.is_dictionary(kind):
        # A dictionary longer than the batch would be looked through again for every batch.
        if len(array.dictionary) <= max(len(array), 1000):
            return pa.DictionaryArray.from_arrays(array.indices, _writable(array.dictionary, raw))
        return _writable(decoded(array), raw)
    lacks_zone = sys.platform == "win32" and getattr(kind, "tz", None)  # Arrow knows none there.
    if (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)) and not lacks_zone:
        return array
    if not is_string(kind):
        array = buffers.from_strings([as_text(value) for value in plain_values(array)])
    return decoded(array) if raw else _without_formulas(decoded(array))


def _needs_quotes(array: pa.Array) -> bool:
    array = array.dictionary if pa.types.is_dictionary(array.type) else array
    if not is_string(array.type):
        return False
    offsets, data = string_parts(array)
    text = data[offsets[0] : offsets[-1]].tobytes()
    return any(mark in text for mark in _NEED_QUOTES)


def _without_formulas(array: pa.Array) -> pa.Array:
    """The strings, with an apostrophe before each that a spreadsheet would run."""
    offsets, data = string_parts(array)
    if not _MAY_START_FORMULA[data[offsets[:-1][np.diff(offsets) > 0]]].any():
        return array
    import pyarrow.compute as pc

    runs = pc.and_not(*(pc.match_substring_regex(array, p) for p in (_FORMULA, _HARMLESS)))
    return pc.if_else(runs, pc.binary_replace_slice(array, 0, 0, "'"), array)
