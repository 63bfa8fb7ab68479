"""The rows below a header in which Orange and other tools give each column's type and role."""

from collections.abc import Sequence
from typing import NamedTuple

_TYPES = dict.fromkeys(("c", "continuous", "numeric", "real", "double", "float"), "number")
_TYPES |= dict.fromkeys(("integer", "int", "number"), "number")
_TYPES |= dict.fromkeys(("d", "discrete", "nominal", "categorical", "binominal"), "raw")
_TYPES |= dict.fromkeys(("polynominal", "s", "string", "text", "boolean"), "raw")
_TYPES |= dict.fromkeys(("t", "time", "date"), "")  # These are left to their cells.
_ROLES = {"": "", "class": "target", "c": "target", "label": "target"}
_ROLES |= dict.fromkeys(("meta", "m", "ignore", "i", "id", "weight", "w"), "aside")


class Declared(NamedTuple):
    rows: int
    types: dict[int, str]
    """By place: "number" or "raw"."""
    roles: dict[int, str]
    """By place: "target" or "aside"."""


def declared(below: Sequence[Sequence[str]]) -> Declared:
    """From the cells of the rows below the header."""
    first, *rest = [[cell.strip().lower() for cell in cells] for cells in below] or [[]]
    roles = [
        cell.split(" ")[0] if "=" not in cell.split(" ")[0] else "" for cell in (rest or [["?"]])[0]
    ]
    has_roles = all(role in _ROLES for role in roles) and ("" in roles or "class" in roles)
    # Orange may list a column's values in place of its type. Letters may well be data.
    if len(first) < 2 or not all(cell in _TYPES or (has_roles and " " in cell) for cell in first):
        return Declared(0, {}, {})
    data = rest[has_roles:]
    if not has_roles and (
        not data
        or any(cell == row[at] for row in data for at, cell in enumerate(first[: len(row)]))
    ):
        return Declared(0, {}, {})
    if not has_roles and max(map(len, first)) == 1:
        return Declared(0, {}, {})
    types = {at: kind for at, cell in enumerate(first) if (kind := _TYPES.get(cell, "raw"))}
    return Declared(
        1 + has_roles,
        types,
        {at: _ROLES[role] for at, role in enumerate(roles) if has_roles and role},
    )
