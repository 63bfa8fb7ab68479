"""ARFF files. The extension parses the data section."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import _core, arrow, buffers
from deciban.columns.cells import dates
from deciban.columns.cells.arrays import from_csr
from deciban.columns.cells.numbers import UnreadableError
from deciban.errors import DecibanError, listed, quoted
from deciban.io.arff.header import ISO_PATTERN, Attribute, read_header
from deciban.io.files.blocks import LineBlock, blocks
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import FileSource, Input, decode, not_text
from deciban.io.schema import conversion
from deciban.io.source import BATCH_CELLS, BATCH_ROWS, RAW, ROW_WEIGHT, SPARSE, Kind
from deciban.threads import MOST_FILE_THREADS, in_order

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


_SPARSE_ROW = re.compile(rb"(?:\s|%[^\n]*+)*+\{")
_FEWEST_ROWS = 512  # Each column of each batch has a fixed cost.


class Arff(FileSource):
    def __init__(self, file: Input, options: FileOptions) -> None:
        super().__init__(file, options)
        with file.text(options.encoding) as stream:
            self._attributes, _ = read_header(stream, file.name)
            self.is_sparse = bool(_SPARSE_ROW.match(stream.read(1 << 16)))
        kept = [each for each in self._attributes if each.type != "relational"]
        fields = [*(each.field() for each in kept), pa.field(ROW_WEIGHT, pa.float64())]
        self.schema: pa.Schema = pa.schema(fields)
        self._names = conversion.checked_names(self.schema.names, file.name)
        self._places = np.cumsum([each.type != "relational" for each in self._attributes]) - 1
        if left_out := [each.name for each in self._attributes if each.type == "relational"]:
            self.note(f"left out {listed(left_out)}: relational attributes are not supported.")

    def names(self) -> list[str]:
        return list(self._names)

    def batches(self, kinds: Mapping[str, Kind] | None = None) -> Iterator[pa.RecordBatch]:
        attributes = self._attributes
        letters = "".join(self._letter(each, kinds or {}) for each in attributes)
        parser = _core.ArffParser(letters, [each.values for each in attributes])
        dense = [each for each, letter in zip(attributes, letters, strict=True) if letter != "z"]
        dictionaries = {values: _dictionary(values) for values in {each.values for each in dense}}
        fields = [each.field() for each in dense if each.type != "relational"]
        fields.append(self.schema.field(ROW_WEIGHT))
        fewest = 1 if "n" in letters else _FEWEST_ROWS
        rows = min(BATCH_ROWS, max(BATCH_CELLS // max(len(dense), 1), fewest))
        parse = partial(self._parse, parser, dense, dictionaries, pa.schema(fields), kinds)
        empty = True
        with self.file.text(self.options.encoding, last=True) as stream:
            _, line = read_header(stream, self.file.name)
            pieces = blocks(stream, self.file.name, line, rows=rows)
            for batch in in_order(parse, pieces, MOST_FILE_THREADS):
                self.fraction_read = self.file.fraction_read()
                if batch.num_rows:
                    empty = False
                    yield batch
        if empty:
            yield conversion.conform(arrow.empty_batch(self.schema), kinds)

    def _letter(self, attribute: Attribute, kinds: Mapping[str, Kind]) -> str:
        may_stay_sparse = self.is_sparse and kinds.get(attribute.name, RAW).may_stay_sparse
        return "z" if may_stay_sparse and attribute.type == "numeric" else _LETTERS[attribute.type]

    def _parse(
        self,
        parser: _core.ArffParser,
        dense: Sequence[Attribute],
        dictionaries: Mapping[tuple[str, ...], pa.Array],
        schema: pa.Schema,
        kinds: Mapping[str, Kind] | None,
        block: LineBlock,
    ) -> pa.RecordBatch:
        parts, weights, lines, fault = parser.parse(np.frombuffer(block.data, np.uint8))
        if fault:
            raise self._error(block.line + lines, *fault)

        def refusal(row: int, fault: str) -> DecibanError:
            return DecibanError(f"{self.file.name}, line {block.line + lines[row]:,}{fault}")

        arrays, (starts, indices, values) = [], parts.pop()
        for attribute, part in zip(dense, parts, strict=True):
            try:
                if attribute.type != "relational":
                    arrays.append(self._array(attribute, dictionaries[attribute.values], *part))
            except conversion.CellError as error:
                remedy = "Mend it, or write ? for a missing one"
                raise refusal(error.row, error.fault(attribute.name, remedy)) from None
            except pa.ArrowInvalid:
                decode(block.data, self.file.name, block.line)
                raise not_text(self.file.name) from None
        arrays.append(buffers.from_numpy(weights))
        batch = pa.RecordBatch.from_arrays(arrays, schema=schema)
        if len(dense) < len(self._attributes):
            batch = batch.append_column(SPARSE, from_csr(starts, self._places[indices], values))
        return conversion.conform(batch, kinds, refusal)

    def _array(
        self, attribute: Attribute, dictionary: pa.Array, cells: Any, *text: Any
    ) -> pa.Array:
        if attribute.type == "numeric":
            return conversion.with_nulls(cells)
        valid = cells >= 0
        if attribute.type == "nominal":
            codes = buffers.from_numpy(np.maximum(cells, 0), None if valid.all() else valid)
            return pa.DictionaryArray.from_arrays(codes, dictionary, safe=False)
        parts = [pa.py_buffer(part) for part in (np.packbits(valid, bitorder="little"), *text)]
        strings = pa.Array.from_buffers(pa.large_string(), len(cells), parts)
        strings.validate(full=True)
        if attribute.type == "string":
            return strings
        iso = attribute.pattern in (ISO_PATTERN, "yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss")
        return conversion.read_dates(strings, partial(self._date, attribute.pattern), iso=iso)

    def _date(self, pattern: str, text: str) -> int:
        if not text:  # A sparse row may leave it out.
            return 0
        conventions = self.options.conventions
        moment = dates.by_java_pattern(
            text, pattern, conventions.century_start, conventions.default_year
        )
        if moment is None:
            raise UnreadableError(f"does not fit the pattern {quoted(pattern)}")
        return dates.microseconds(moment)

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
