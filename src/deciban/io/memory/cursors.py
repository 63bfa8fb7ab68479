"""The rows of a query that the caller has run: a DB-API cursor, or a result of SQLAlchemy's."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from deciban.errors import DecibanError
from deciban.io.schema import conversion

_CELLS = 1 << 18  # At a time. As Python's objects they take ten times the room.


def is_cursor(data: Any) -> bool:
    kind = type(data)
    return hasattr(kind, "fetchmany") and (hasattr(kind, "description") or hasattr(kind, "keys"))


def columns_of(cursor: Any) -> Iterator[dict[str, Sequence[Any]]]:
    """Its rows, some at a time, as dicts of columns. There is at least one of those."""
    if hasattr(type(cursor), "description"):
        names = [str(column[0]) for column in cursor.description or ()]
    else:
        names = list(map(str, cursor.keys())) if getattr(cursor, "returns_rows", True) else []
    if not names:
        raise DecibanError("The cursor has no rows to give. Execute a query on it first.")
    conversion.checked_names(names, "The query")
    size = _CELLS // len(names) + 1
    if not (rows := cursor.fetchmany(size)):
        yield dict.fromkeys(names, ())
    while rows:
        cells = [row.values() for row in rows] if isinstance(rows[0], Mapping) else rows
        yield dict(zip(names, map(_without_decimals, zip(*cells, strict=True)), strict=True))
        rows = cursor.fetchmany(size)


def _without_decimals(cells: Sequence[Any]) -> Sequence[Any]:
    """Arrow would give each batch of them a type that is just wide enough for its own."""
    if not isinstance(next((cell for cell in cells if cell is not None), None), Decimal):
        return cells
    is_whole = all(cell is None or str(cell).lstrip("-").isdigit() for cell in cells)
    return [None if cell is None else int(cell) if is_whole else float(cell) for cell in cells]
