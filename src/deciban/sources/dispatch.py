"""From what a user hands over to a source."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from deciban import buffers
from deciban.errors import DecibanError, quoted
from deciban.names import matched
from deciban.sources import paths
from deciban.sources.base import FILE, ROW_WEIGHT, Source, is_message
from deciban.sources.concat import WithConstants
from deciban.sources.files.options import FileOptions
from deciban.sources.memory import objects
from deciban.sources.memory.frames import in_memory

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
    """Open files without reading their rows. Each option settles what is otherwise worked out.

    Args:
        path: A file, a folder, a glob or a list of them; "-" is standard input.
        format: csv, tsv, arff, jsonl, parquet, xlsx, txt, mbox or eml.
        delimiter: The character between cells.
        skip_rows: How many lines stand above the header.
        header: Whether the first row names the columns. If not, they are column_1, column_2, ...
        decimal: "." or ",".
        date_format: A strptime pattern, such as "%d/%m/%Y".
        encoding: That of text that is not UTF-8.
        sheet: A workbook's sheet, by name or counted from 1.
        keep_case: Keep values apart that differ only in case or outer spaces.

    Returns:
        A source, to give wherever rows are asked for.

    >>> deciban.scan("examples/play-tennis.csv", header=False).names()[0]
    'column_1'
    """
    options = FileOptions(
        format, delimiter, skip_rows, header, decimal, date_format, encoding, sheet, keep_case
    )
    source = _opened(files := _expanded(path), options)
    if "-" not in files:
        source.with_files = partial(_opened, files, replace(options, names_files=True))
    return source


def _opened(files: list[str], options: FileOptions) -> Source:
    source = paths.joined(paths.tables(files, options))
    source.files = files
    return source


def offering(source: Source, keep: Collection[str]) -> Source:
    """The source with the column of files, if that is to be kept and is not one of its own."""
    is_wanted = matched([FILE], [keep] if isinstance(keep, str) else list(map(str, keep)))
    if is_wanted and source.with_files and not matched([FILE], source.names()):
        return source.with_files()
    return source


def read(path: Paths, **file_options: Any) -> pa.Table:
    """Read files whole.

    Args:
        path, file_options: As for `scan`.

    Returns:
        All the rows as one Arrow table.

    >>> deciban.read("examples/play-tennis.csv").shape
    (14, 5)
    """
    table = pa.Table.from_batches(list(scan(path, **file_options).batches()))
    if ROW_WEIGHT in table.column_names:
        chunks = table[ROW_WEIGHT].chunks
        if all((buffers.values(chunk) == 1).all() for chunk in chunks):
            return table.drop_columns([ROW_WEIGHT])
    return table


def labelled(classes: Mapping[Any, Any], **file_options: Any) -> Source:
    """Open files whose rows take their label from where they are kept.

    Args:
        classes: {label: a path or a list of them}. A path is a text file with a document a line, a
            folder with a document a file, an mbox, a Maildir, a message, "-" or a table. Messages
            may also be bytes or `email` objects.
        file_options: As for `scan`.

    Returns:
        A source whose last column is `label`.

    >>> deciban.labelled({name: f"examples/mail/{name}.mbox" for name in ("ham", "spam")}).names()
    ['subject', 'headers', 'body', 'label']
    """
    if not classes:
        raise DecibanError('Name a path for each class, as in {"ham": "ham.mbox", ...}.')
    options, labels = FileOptions(**file_options), objects.from_list(classes)
    named, files = list[paths.Named](), []
    for number, path in enumerate(classes.values()):
        if messages := _messages(path):
            place = f"The messages of {quoted(labels[number].as_py())}"
            named.append(
                (place, WithConstants(messages, {"label": labels[number : number + 1]}, place))
            )
            continue
        named += paths.of_class(of_class := _expanded(path), labels[number : number + 1], options)
        files += of_class
    source = paths.joined(named)
    source.files = files
    return source


def as_source(data: Any) -> Source:
    """Anything that holds rows, as a source."""
    if isinstance(data, Source):
        return data
    listed = isinstance(data, list | tuple) and data and all(map(_is_path, data))
    return scan(data) if listed or _is_path(data) else _messages(data) or in_memory(data)


def with_label(source: Source, name: str, label: Any) -> Source:
    return WithConstants(source, {name: objects.from_list([label])}, "The data")


def _messages(data: Any) -> Source | None:
    given = data if isinstance(data, list | tuple) else [data]
    if not given or not all(map(is_message, given)):
        return None
    from deciban.sources.documents import Messages

    return Messages(given)


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _expanded(path: Paths) -> list[str]:
    given = [path] if isinstance(path, str | os.PathLike) else path
    if not isinstance(given, Sequence) or not given or not all(map(_is_path, given)):
        raise DecibanError("Give a path, a glob or a list of them.")
    return [named for each in given for named in paths.matches(os.fspath(each))]
