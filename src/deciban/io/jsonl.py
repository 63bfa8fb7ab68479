"""JSON Lines, and an array of objects.

Arrow parses a block if it has the keys and types seen so far, and Python if not.
"""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json as arrow_json

from deciban import arrow, limits
from deciban.errors import DecibanError, quoted
from deciban.io.csv.untyped import FileCells, Kinds, UntypedFile
from deciban.io.files.blocks import LineBlock, blocks
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import Input, NoRowsError, Stream, check_text, decode, read_all
from deciban.io.memory import objects
from deciban.io.schema import conversion
from deciban.io.schema.alignment import aligned, common_field
from deciban.io.source import BATCH_CELLS, BATCH_ROWS, NUMBER
from deciban.threads import MOST_FILE_THREADS, in_order

_NULL_ROW = re.compile(rb"^[ \t]*null", re.MULTILINE)
_HEAD_ROWS = 100
# An array, an object over several lines, or one that wraps the rows.
_WHOLE = re.compile(
    rb'\s*+(?:\[|\{[ \r]*\n|\{\s*"(?:data|rows|records|instances)":\s*\[\s*\{[^\n]*+\s*\Z)'
)


class JsonLines(UntypedFile[LineBlock]):
    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options, typed=True)
        self._lines, self._unit = None, "line"
        with file.text(options.encoding) as stream:
            if _WHOLE.match(stream.peek(1 << 16)):
                text = read_all(
                    stream, file.name, "an array, unlike JSON Lines,", limits.UNPACKED_BYTES
                )
                self._lines, self._unit = _as_lines(decode(text, file.name, 1), file.name), "object"

    def _text(self, last: bool = False) -> AbstractContextManager[Stream]:
        if self._lines is None:
            return self.file.text(self.options.encoding, last=last)
        return nullcontext(io.BufferedReader(io.BytesIO(self._lines)))

    @cached_property
    def _schema(self) -> pa.Schema:
        """Any row may bring a new key or a first fraction, so this takes a pass of its own."""
        name, fields = self.file.name, dict[str, pa.Field]()
        schema = pa.schema([])

        def unforeseen(block: LineBlock) -> LineBlock | None:
            return None if parsed(block, schema, self.file.name) is not None else block

        def surprises() -> Iterator[LineBlock]:
            with self._text() as stream:
                yield from islice(blocks(stream, name, rows=_HEAD_ROWS), 1)
            with self._text() as stream:
                yield from filter(
                    None, in_order(unforeseen, blocks(stream, name), MOST_FILE_THREADS)
                )

        for block in surprises():
            values: dict[str, list[Any]] = {}
            for _, row in objects_in(block, self.file.name):
                for key, value in row.items():
                    values.setdefault(key, []).append(value)
            for key, cells in values.items():
                field = pa.field(key, column_of(cells).type)
                fields[key] = common_field([fields.get(key, field), field])
            conversion.check_width(len(fields), name)
            schema = pa.schema(fields.values())
        if not fields:
            raise NoRowsError(f"{name} is empty.")
        return schema

    def names(self) -> list[str]:
        return conversion.checked_names(self._schema.names, self.file.name)

    def portions(self, *, last: bool) -> Iterator[LineBlock]:
        rows = min(BATCH_ROWS, BATCH_CELLS // len(self._schema))
        with self._text(last) as stream:
            yield from blocks(stream, self.file.name, rows=rows)

    def cells(self, portion: LineBlock, kinds: Kinds) -> FileCells:
        def place(row: int) -> str:
            lines = [line for line, _ in islice(objects_in(portion, self.file.name), row + 1)]
            return f"{self.file.name}, {self._unit} {lines[-1]:,}"

        schema, kept = self._schema, {}
        arrays = parsed(portion, schema, self.file.name)
        if arrays is None:
            rows = [row for _, row in objects_in(portion, self.file.name)]
            columns = []
            for field in schema:
                cells = [row.get(field.name) for row in rows]
                if (
                    arrow.is_string(field.type)
                    and (kind := kinds.get(field.name, NUMBER)).type == "number"
                ):
                    if kind.is_kept:
                        kept[field.name] = objects.strings(cells)
                    cells = [
                        objects.without_mark(one) if type(one) is float else one for one in cells
                    ]
                columns.append(column_of(cells, field.type))
            batch = pa.RecordBatch.from_arrays(columns, schema.names)
            arrays = aligned(batch, schema, self.file.name).columns
        return FileCells(dict(zip(schema.names, arrays, strict=True)), place, kept)


def _as_lines(text: str, name: str) -> bytes:
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DecibanError(
            f"{name} is neither JSON Lines nor one whole array or object: {error}."
        ) from None
    if isinstance(rows, dict):
        inner = next(iter(rows.values())) if len(rows) == 1 else None
        rows = inner if isinstance(inner, list) and inner and isinstance(inner[0], dict) else [rows]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise DecibanError(
                f"{name}, item {number:,}: {quoted(row)} is not an object. "
                'Write each row with the names of its columns, as in {"age": 31}.'
            )
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parsed(block: LineBlock, schema: pa.Schema, name: str) -> list[pa.Array] | None:
    check_text(block.data, name, block.line)
    if len(schema) * block.lines > BATCH_CELLS:  # Short rows can stand for very many cells.
        return None
    try:
        table = arrow_json.read_json(
            pa.BufferReader(pa.py_buffer(block.data)),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    if all(column.null_count for column in table.columns) and _NULL_ROW.search(block.data):
        return None  # Older versions of Arrow take it for a row of gaps.
    return [arrow.whole(column) for column in table.columns]


def objects_in(block: LineBlock, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = decode(block.data, name, block.line).split("\n")
    for number, line in enumerate(lines, block.line):
        if not line.strip() or line.startswith("```"):  # A fence, as in Markdown.
            continue
        try:
            row = json.loads(line.lstrip("\ufeff"))
            if isinstance(row, dict):
                yield number, dict(_flat(row))
                continue
            reason = "it is not an object"
        except json.JSONDecodeError as error:
            reason = f"{error.msg.lower().removesuffix(' at')} at character {error.colno:,}"
        except (RecursionError, ValueError):
            reason = "it is nested too deeply, or has a number that is too long"
        if line.lstrip().startswith("["):
            reason = "it holds an array"
        raise DecibanError(
            f"{name}, line {number:,} is not a row of JSON Lines: {reason}. "
            'Write one whole object, such as {"age": 31}, on each line.'
        )


def _flat(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The keys of inner objects become columns such as "address.city"."""
    for key, value in row.items():
        name = prefix + key.encode(errors="replace").decode()
        if isinstance(value, dict):
            yield from _flat(value, f"{name}.")
        else:
            yield name, value


def column_of(cells: list[Any], kind: pa.DataType | None = None) -> pa.Array:
    """Values of one type keep it, and so do lists of strings or of numbers. The rest is text."""
    types = set(map(type, cells)) - {type(None)}
    items = {type(item) for cell in cells for item in cell or ()} if types == {list} else {dict}
    is_list = items <= {str} or items <= {int, float, type(None)}
    keeps = is_list or types <= {int, float} or types == {bool}
    as_text = not keeps or (kind is not None and arrow.is_string(kind))
    if as_text and (kind is not None or not types <= {str, int, float}):
        return objects.strings(cells)
    return objects.from_list(cells)
