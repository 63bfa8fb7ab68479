"""Arrow columns as values that JSON and spreadsheets can hold."""

import json
import math
from datetime import date, time
from typing import Any

import pyarrow as pa

from deciban.arrow import decoded
from deciban.errors import DecibanError


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        # Neither JSON nor a spreadsheet has a number for these.
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def plain_values(array: pa.Array) -> list[Any]:
    """None, booleans, finite numbers, strings (dates in ISO 8601), and lists and dicts of them."""
    array = decoded(array)
    if pa.types.is_timestamp(array.type):
        # Python's dates end at microseconds, and for finer ones Arrow would load pandas.
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    try:
        return [_plain(value) for value in array.to_pylist()]
    except OverflowError:  # Python's dates end with the year 9999.
        if not pa.types.is_temporal(array.type):
            raise DecibanError(
                "A date after the year 9999 can be written only to Parquet."
            ) from None
        return [text and text.replace(" ", "T") for text in array.cast(pa.string()).to_pylist()]


as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def as_text(value: Any) -> str | None:
    """A plain value in one cell: lists and dicts as JSON."""
    return value if value is None or isinstance(value, str) else as_json(value)
