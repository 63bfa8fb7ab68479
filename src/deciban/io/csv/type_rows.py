"""The rows below a header in which Orange and other tools give each column's type and role."""

from collections.abc import Sequence
from typing import NamedTuple

from deciban.columns.cells import numbers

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


NOTHING = Declared(0, {}, {})


def declared(below: Sequence[Sequence[str]]) -> Declared:
    """From the cells of the rows below the header, of which there is at least one."""
    first, *rest = [[cell.strip().lower() for cell in cells] for cells in below]
    words = [cell.partition(" ")[0] for cell in (rest[0] if rest else ["?"])]
    roles = ["" if "=" in word else word for word in words]
    has_roles = all(role in _ROLES for role in roles) and ("" in roles or "class" in roles)
    is_orange, data = has_roles and "class" in roles, rest[has_roles:]
    # Orange may list a column's values in place of its type.
    if len(first) < 2 or not all(cell in _TYPES or (is_orange and " " in cell) for cell in first):
        return NOTHING
    types = {at: kind for at, cell in enumerate(first) if (kind := _TYPES.get(cell, "raw"))}
    if not is_orange:
        are_letters = max(map(len, first)) == 1 and not (has_roles and "c" in first)
        if not data or are_letters:  # Letters may well be data.
            return NOTHING
        for row in data:
            for at, cell in enumerate(row[: len(first)]):
                is_number = numbers.is_missing(cell) or numbers.readings(cell)
                if cell == first[at] or (types.get(at) == "number" and not is_number):
                    return NOTHING
    by_place = {at: _ROLES[role] for at, role in enumerate(roles) if has_roles and role}
    return Declared(1 + has_roles, types, by_place)
