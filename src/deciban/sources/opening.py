"""From what a user hands over to a source."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from deciban import buffers
from deciban.errors import DecibanError
from deciban.sources import objects, paths
from deciban.sources.base import ROW_WEIGHT, Source
from deciban.sources.frames import in_memory
from deciban.sources.options import FileOptions

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def scan(
    path: Paths,
    *,
    format: str | None = None,
    delimiter: str | None = None,
    skip_rows: int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    keep_case: bool = False,
) -> Source:
    """A lazy source of the rows in a file, a folder, a glob or a list of them.

    "-" is standard input. Each option settles something that is otherwise worked out:

    format: csv, tsv, arff, jsonl, parquet, xlsx, txt, mbox or eml.
    delimiter: the character between cells.
    skip_rows: how many lines stand above the header.
    header: whether the first row names the columns. If not, they are column_1, column_2, ...
    decimal: "." or ",".
    date_format: a strptime pattern, such as "%d/%m/%Y".
    encoding: of text that is not UTF-8.
    sheet: a workbook's sheet, by name or counted from 1.
    keep_case: keep values apart that differ only in case or outer spaces.
    """
    options = FileOptions(
        format, delimiter, skip_rows, header, decimal, date_format, encoding, sheet, keep_case
    )
    return paths.joined(paths.tables(_expanded(path), options))


def read(path: Paths, **file_options: Any) -> pa.Table:
    """All the rows as one Arrow table. The options are those of `scan`."""
    table = pa.Table.from_batches(list(scan(path, **file_options).batches()))
    if ROW_WEIGHT in table.column_names:
        chunks = table[ROW_WEIGHT].chunks
        if all((buffers.values(chunk) == 1).all() for chunk in chunks):
            return table.drop_columns([ROW_WEIGHT])
    return table


def labelled(classes: Mapping[Any, Paths], **file_options: Any) -> Source:
    """A source with a path, or a list of them, for each class; the last column is `label`.

    A path is a text file with a document a line, a folder with a document a file, an mbox, a
    Maildir, a message, "-" for standard input, or a table. The options are those of `scan`.
    """
    if not classes:
        raise DecibanError('Name a path for each class, as in {"ham": "ham.mbox", ...}.')
    options, labels = FileOptions(**file_options), objects.from_list(classes)
    found = []
    for number, path in enumerate(classes.values()):
        found += paths.of_class(_expanded(path), labels[number : number + 1], options)
    return paths.joined(found)


def as_source(data: Any) -> Source:
    """Anything that holds rows, as a source."""
    if isinstance(data, Source):
        return data
    listed = isinstance(data, list | tuple) and data and all(map(_is_path, data))
    return scan(data) if listed or _is_path(data) else in_memory(data)


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _expanded(path: Paths) -> list[str]:
    given = [path] if isinstance(path, str | os.PathLike) else path
    if not isinstance(given, Sequence) or not given or not all(map(_is_path, given)):
        raise DecibanError("Give a path, a glob or a list of them.")
    return [found for each in given for found in paths.matches(os.fspath(each))]
