"""ARFF files. The extension parses the data section."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import _core, arrow, buffers
from deciban.cells import dates
from deciban.cells.numbers import UnreadableError
from deciban.errors import DecibanError, listed, quoted
from deciban.sources.arff.header import ISO_PATTERN, Attribute, read_header, strptime_pattern
from deciban.sources.base import BATCH_CELLS, BATCH_ROWS, ROW_WEIGHT, Kind
from deciban.sources.files.blocks import MOST_THREADS, Lines, blocks
from deciban.sources.files.options import FileOptions
from deciban.sources.files.streams import FileSource, Input, decode, not_text
from deciban.sources.schema import conversion
from deciban.threads import in_order

_LETTERS = {"numeric": "n", "nominal": "c", "string": "s", "date": "s", "relational": "-"}
_FAULTS = {
    "quote": "a quote is not closed",
    "brace": "a brace is not closed",
    "short": "the row has no value for {column}. Write ? for a missing one",
    "long": "{token} is one value more than the header declares. Quote values that hold spaces",
    "index": "{token} is not the index of a later attribute. Indices start at 0 and must rise",
    "weight": "the row's weight {token} is not a number of 0 or more",
    "number": "{token} in column {column} is not a number. Write ? for a missing one",
    "nominal": "{token} is not declared for {column}. Add it to the header, which has {values}",
}


class Arff(FileSource):
    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        with file.text(options.encoding) as stream:
            self._attributes, _ = read_header(stream, file.name)
        kept = [each for each in self._attributes if each.type != "relational"]
        fields = [*(each.field() for each in kept), pa.field(ROW_WEIGHT, pa.float64())]
        self.schema: pa.Schema = pa.schema(fields)
        self._names = conversion.checked_names(self.schema.names, file.name)
        if left_out := [each.name for each in self._attributes if each.type == "relational"]:
            self.note(f"left out {listed(left_out)}: relational attributes are not supported.")

    def names(self) -> list[str]:
        return list(self._names)

    def batches(self, kinds: Mapping[str, Kind] | None = None) -> Iterator[pa.RecordBatch]:
        letters = "".join(_LETTERS[each.type] for each in self._attributes)
        parser = _core.ArffParser(letters, [each.values for each in self._attributes])
        declared = [_dictionary(each.values) if each.values else None for each in self._attributes]
        rows = max(1, min(BATCH_ROWS, BATCH_CELLS // len(letters)))
        empty = True
        with self.file.text(self.options.encoding, last=True) as stream:
            _, line = read_header(stream, self.file.name)
            pieces = blocks(stream, self.file.name, line, rows=rows)
            for batch in in_order(
                partial(self._parse, parser, declared, kinds), pieces, MOST_THREADS
            ):
                self.fraction_read = self.file.fraction_read()
                if batch.num_rows:
                    empty = False
                    yield batch
        if empty:
            yield conversion.conform(arrow.empty_batch(self.schema), kinds)

    def _parse(
        self,
        parser: _core.ArffParser,
        declared: list[pa.Array | None],
        kinds: Mapping[str, Kind] | None,
        block: Lines,
    ) -> pa.RecordBatch:
        parts, weights, lines, fault = parser.parse(np.frombuffer(block.data, np.uint8))
        if fault:
            raise self._error(block.line + lines, *fault)

        def refusal(row: int, fault: str) -> DecibanError:
            return DecibanError(f"{self.file.name}, line {block.line + lines[row]:,}{fault}")

        arrays = []
        for attribute, dictionary, part in zip(self._attributes, declared, parts, strict=True):
            try:
                if attribute.type != "relational":
                    arrays.append(_array(attribute, dictionary, *part))
            except conversion.CellError as error:
                remedy = "Mend it, or write ? for a missing one"
                raise refusal(error.row, error.fault(attribute.name, remedy)) from None
            except pa.ArrowInvalid:
                decode(block.data, self.file.name, block.line)
                raise not_text(self.file.name) from None
        arrays.append(buffers.from_numpy(weights))
        return conversion.conform(
            pa.RecordBatch.from_arrays(arrays, schema=self.schema), kinds, refusal
        )

    def _error(self, line: int, kind: str, column: int, token: bytes) -> DecibanError:
        attribute = self._attributes[column]
        message = _FAULTS[kind].format(
            column=quoted(attribute.name),
            token=quoted(decode(token, self.file.name, line)),
            values=listed(attribute.values, 5) or "none",
        )
        return DecibanError(f"{self.file.name}, line {line:,}: {message}.")


def _dictionary(values: tuple[str, ...]) -> pa.Array:
    offsets, data = arrow.string_parts(buffers.from_strings(values))
    parts = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(values), parts)


def _array(attribute: Attribute, dictionary: pa.Array | None, cells: Any, *text: Any) -> pa.Array:
    if attribute.type == "numeric":
        return conversion.with_nulls(cells)
    valid = cells >= 0
    if attribute.type == "nominal":
        codes = buffers.from_numpy(np.maximum(cells, 0), None if valid.all() else valid)
        values = _dictionary(()) if dictionary is None else dictionary
        return pa.DictionaryArray.from_arrays(codes, values, safe=False)
    parts = [pa.py_buffer(part) for part in (np.packbits(valid, bitorder="little"), *text)]
    strings = pa.Array.from_buffers(pa.large_string(), len(cells), parts)
    strings.validate(full=True)
    if attribute.type == "string":
        return strings
    iso = attribute.pattern in (ISO_PATTERN, "yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss")
    read = partial(_date, attribute.pattern, strptime_pattern(attribute.pattern))
    return conversion.read_dates(strings, read, iso=iso)


def _date(java: str, pattern: str, text: str) -> int:
    moment = dates.by_pattern(text, pattern) if text else 0  # A sparse row may leave it out.
    if moment is None:
        raise UnreadableError(f"does not fit the pattern {quoted(java)}")
    return moment
