"""pandas' periods, which Arrow and Parquet hold as counts from 1970."""

import re

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.columns.cells import arrays

_FREQUENCY = re.compile(rb'"freq": ?"(Q|M|D|Y|A|W|h|min|s)(?:-([A-Z]{3}))?"')
_WEEK_ENDS = b"SUN", b"MON", b"TUE", b"WED", b"THU", b"FRI", b"SAT"
_UNITS = {b"A": "Y", b"min": "m"}


def frequency(field: pa.Field) -> re.Match[bytes] | None:
    """Unless pandas is loaded, Arrow leaves the type among the field's metadata."""
    if getattr(kind := field.type, "extension_name", None) == "pandas.period":
        return _FREQUENCY.search(kind.__arrow_ext_serialize__())
    if (marks := field.metadata) and marks.get(b"ARROW:extension:name") == b"pandas.period":
        return _FREQUENCY.search(marks.get(b"ARROW:extension:metadata", b""))
    return None


def spelt(array: pa.Array, frequency: re.Match[bytes]) -> pa.Array:
    """As pandas writes them."""
    codes, counts = arrays.distinct(getattr(array, "storage", array))
    texts = [_spelling(count, *frequency.groups(b"")) for count in counts]
    cells = arrays.taken(buffers.from_strings(texts), codes)
    return cells.cast(pa.large_string())


def _spelling(count: int, unit: bytes, anchor: bytes) -> str:
    if unit == b"Q":
        return f"{1970 + count // 4}Q{count % 4 + 1}"
    if unit == b"W":
        last = np.datetime64(7 * count - 4 + _WEEK_ENDS.index(anchor or b"SUN"), "D")
        return f"{last - 6}/{last}"
    moment = np.array(count).astype(f"M8[{_UNITS.get(unit, unit.decode())}]")
    return str(moment).replace("T", " ") + ":00" * (unit == b"h")
