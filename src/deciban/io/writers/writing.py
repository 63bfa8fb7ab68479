"""Writing rows in the format that a path names. CSV and workbooks have modules of their own."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from deciban.arrow import decoded, empty_batch
from deciban.atomic import replacing
from deciban.errors import DecibanError, quoted
from deciban.io.files.destination import check_destination
from deciban.io.schema.conversion import checked_names
from deciban.io.writers import cells, delimited

_TEXT_FORMATS = (".csv", ".tsv", ".jsonl")
_ENDINGS = (*_TEXT_FORMATS, ".parquet", ".xlsx", *(f"{name}.gz" for name in _TEXT_FORMATS))
_PIECE_CELLS = 1 << 19
_GZIP_LEVEL = 3  # Digits hardly pack better at the slow levels.


def _ending(path: str | os.PathLike[str]) -> str:
    for ending in _ENDINGS:
        if Path(path).name.lower().endswith(ending):
            return ending
    raise DecibanError(
        f"Cannot tell which format to write from the name {quoted(path, 200)}. "
        "End it in .csv, .tsv or .jsonl (each may have .gz added), .parquet or .xlsx."
    )


def check_output(path: str | os.PathLike[str] | None, inputs: Iterable[str] = ()) -> None:
    """As `check_destination`, for `write_batches`, which also takes standard output."""
    if path is not None and path != "-":
        _ending(path)
        check_destination(path, inputs)


def write_batches(
    batches: Iterable[pa.RecordBatch],
    path: str | os.PathLike[str] | None,
    *,
    raw: bool = False,
    as_json: bool = False,
    is_live: bool = False,
) -> None:
    """Stream rows to a file in the format that its name gives, or to standard output, as CSV or
    JSON Lines.

    In CSV and TSV files an apostrophe goes before text that a spreadsheet would run as a
    formula, unless `raw` is set. On any error an existing file stays as it was. With `is_live`,
    each batch is printed before the next is asked for.
    """
    check_output(path)
    pieces = _pieces(batches)
    # Input that fails at once must not leave a header in a pipe.
    pieces = chain([next(pieces)], pieces)
    if path is None or path == "-":
        sys.stdout.flush()
        if as_json:
            _write_jsonl(_flushed(pieces), sys.stdout.buffer)
        else:
            delimited.write(_flushed(pieces), sys.stdout.buffer, ",", raw=True, is_live=is_live)
        return
    ending = _ending(path)
    with replacing(path) as draft, draft.open("wb") as plain, _packed(plain, ending) as file:
        match ending.removesuffix(".gz"):
            case ".parquet":
                _write_parquet(pieces, file)
            case ".xlsx":
                from deciban.io.writers import workbook

                workbook.write(pieces, file, os.fspath(path))
            case ".jsonl":
                _write_jsonl(pieces, file)
            case name:
                delimited.write(pieces, file, "\t" if name == ".tsv" else ",", raw=raw)


def _write_jsonl(batches: Iterable[pa.RecordBatch], file: Any) -> None:
    for batch in batches:
        names = batch.schema.names
        checked_names(names, "The output")  # Of two keys alike, one would be lost.
        rows = zip(*map(cells.plain_values, batch.columns), strict=True)
        lines = (cells.as_json(dict(zip(names, row, strict=True))) + "\n" for row in rows)
        file.write("".join(lines).encode())


def _write_parquet(batches: Iterator[pa.RecordBatch], file: Any) -> None:
    from pyarrow.parquet import ParquetWriter

    plain = (pa.record_batch([*map(decoded, rows.columns)], rows.schema.names) for rows in batches)
    first = next(plain)
    with ParquetWriter(file, first.schema) as writer:
        for batch in chain([first], plain):
            writer.write_batch(batch)


def _flushed(pieces: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The next rows may be long in coming, and their writer may be waiting for these answers."""
    for piece in pieces:
        yield piece
        sys.stdout.buffer.flush()


def _packed(file: Any, ending: str) -> Any:
    if not ending.endswith(".gz"):
        return nullcontext(file)
    import gzip

    return gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)


def _pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows in batches of bounded size; always at least one, which gives the columns."""
    schema, any_rows = getattr(batches, "schema", pa.schema([])), False
    for batch in batches:
        schema, step = batch.schema, max(1, _PIECE_CELLS // max(1, batch.num_columns))
        for start in range(0, batch.num_rows, step):
            any_rows = True
            yield batch.slice(start, step)
    if not any_rows:
        yield empty_batch(schema)
