"""Rows that are dicts. Each may have keys of its own, and dicts inside it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.columns.column import Column
from deciban.errors import DecibanError, quoted
from deciban.io.memory import objects
from deciban.io.schema.conversion import check_width
from deciban.io.source import absence, is_message, written
from deciban.names import folded


def is_row(data: Any) -> bool:
    """Whether it is a dict of cells, and not one of columns."""
    for cell in data.values() if isinstance(data, Mapping) else ():
        if isinstance(cell, str | dict) or not hasattr(cell, "__iter__"):
            return True
    return False


def as_row(row: Any) -> Mapping[str, Any]:
    """A mail message's cells, or any mapping's own."""
    if isinstance(row, Mapping):
        return row
    if not is_message(row):
        raise DecibanError(f"predict_one needs a dict of column: value, not {quoted(row)}.")
    from deciban.io.mail.message import as_bytes, message_row

    return message_row(as_bytes(row))


def flattened(row: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The keys of inner dicts become columns such as "address.city"."""
    cells = {}
    for key, cell in row.items():
        name = f"{prefix}{key}".encode(errors="replace").decode()
        if isinstance(cell, dict):
            cells.update(flattened(cell, f"{name}."))
        else:
            cells[name] = cell
    return cells


class Respelling(dict[str, str]):
    """Gives each of a model's columns one name in all rows: that of the first row that has it."""

    def __init__(self, columns: Collection[str]) -> None:
        loose = Counter(map(folded, columns))
        self._loose = {name for name, times in loose.items() if times == 1}
        self._firsts: dict[str, str] = {}

    def __missing__(self, key: str) -> str:
        if (loose := folded(key)) not in self._loose:
            return key
        return self.setdefault(key, self._firsts.setdefault(loose, key))

    def applied(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        respelt = dict(zip(map(self.__getitem__, row), row.values(), strict=True))
        return respelt if len(respelt) == len(row) else row


def table_of_rows(rows: Sequence[Any], columns: Mapping[str, Column] | None = None) -> pa.Table:
    """`columns` are those of the model that is to read it, if there is one."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise DecibanError(f"Row {number:,} is {quoted(row)}, but every row must be a dict.")
    types = set(map(type, chain.from_iterable(row.values() for row in rows)))
    whole = {}
    if any(issubclass(kind, dict) for kind in types):
        if columns:  # Beside their answers, rows may keep an inner dict as it is.
            nested = {key for row in rows for key in row if isinstance(row[key], dict)}
            whole = {key: [row.get(key) for row in rows] for key in nested - columns.keys()}
        rows = list(map(flattened, rows))
    names = names_in(rows, "The list of rows")
    if columns and len(set(map(folded, names))) < len(names):
        rows = list(map(Respelling(columns).applied, rows))
        names = names_in(rows, "The list of rows")
    cells = {name: [row.get(name) for row in rows] for name in (*names, *whole)}
    cells |= {written(name): records for name, records in whole.items()}
    table = objects.table_of_columns(cells.items(), columns)
    absences = absences_in(rows, names) if min(map(len, rows)) < len(names) else {}
    fields = [*table.schema, *(pa.field(name, pa.bool_()) for name in absences)]
    return pa.Table.from_arrays([*table.columns, *absences.values()], schema=pa.schema(fields))


def names_in(rows: Iterable[Mapping[Any, Any]], place: str) -> list[Any]:
    """Every key of some rows, in order of appearance."""
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    check_width(len(names), place)
    return names


def absences_in(rows: Sequence[Collection[Any]], names: Iterable[Any]) -> dict[str, pa.Array]:
    """The column of flags for each of these names that some row lacks."""
    lacking = {name: np.array([name not in row for row in rows], bool) for name in names}
    return {
        absence(str(name)): buffers.from_numpy(flags)
        for name, flags in lacking.items()
        if flags.any()
    }
