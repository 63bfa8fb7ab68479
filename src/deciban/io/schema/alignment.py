"""Making batches from different files or tables share one schema."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from deciban import arrow, buffers
from deciban.errors import DecibanError, quoted
from deciban.io.schema import conversion
from deciban.io.source import DECLARED, MIXED, ROW_WEIGHT, absence, is_hidden, written


def common_field(fields: Sequence[pa.Field]) -> pa.Field:
    """A field, named as the first, that can hold the values of all: text if nothing else can."""
    first = fields[0]
    try:
        schemas = [pa.schema([(first.name, field.type)]) for field in fields]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        dated = all(arrow.is_date(field.type) for field in fields)
        kind = conversion.TIMESTAMP if dated else pa.large_string()
    if pa.types.is_dictionary(kind):  # Together they may have more values than each can number.
        kind = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    metadata = dict(first.metadata or {})
    if arrow.is_string(kind) and any(MIXED in (field.metadata or ()) for field in fields):
        metadata[MIXED] = b"1"
    declared = [(field.metadata or {}).get(DECLARED) for field in fields]
    if all(declared):
        values = dict.fromkeys(value for text in declared if text for value in json.loads(text))
        metadata[DECLARED] = json.dumps(list(values)).encode()
    else:
        metadata.pop(DECLARED, None)
    return pa.field(first.name, kind, metadata=metadata or None)


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The columns of all the schemas, each with a type that holds its values in all.

    Those that some of them lack get their `absence`.
    """
    by_name: dict[str, list[pa.Field]] = {}
    for schema in schemas:
        for field in schema:
            by_name.setdefault(field.name, []).append(field)
    for name in [name for name, fields in by_name.items() if len(fields) < len(schemas)]:
        if not is_hidden(name):
            by_name.setdefault(absence(name), [pa.field(absence(name), pa.bool_())])
    return pa.schema(common_field(fields) for fields in by_name.values())


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    if arrow.is_blank(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_dictionary(kind) and getattr(array.type, "value_type", None) == kind.value_type:
        return array.cast(kind)
    array = arrow.decoded(array)
    if pa.types.is_dictionary(kind):
        return array.cast(kind.value_type).dictionary_encode().cast(kind)
    if pa.types.is_floating(kind) and arrow.is_string(array.type):
        return conversion.to_numbers(array).cast(kind)
    return array.cast(kind, safe=not pa.types.is_floating(kind))


def aligned(batch: pa.RecordBatch, schema: pa.Schema, place: str) -> pa.RecordBatch:
    """A batch with the order and types of `schema`, and missing cells for columns that it lacks."""
    by_name = dict(zip(batch.schema.names, batch.columns, strict=True))
    if ROW_WEIGHT not in by_name and ROW_WEIGHT in schema.names:
        by_name[ROW_WEIGHT] = buffers.from_numpy(np.ones(batch.num_rows))
    for name in [name for name in schema.names if not is_hidden(name)]:
        if schema.get_field_index(absence(name)) >= 0 and absence(name) not in by_name:
            flags = np.full(batch.num_rows, name not in by_name)
            by_name[absence(name)] = buffers.from_numpy(flags)
        if name in by_name:
            by_name.setdefault(written(name), by_name[name])
    arrays = []
    for field in schema:
        array = by_name[field.name] if field.name in by_name else pa.nulls(batch.num_rows)
        try:
            arrays.append(_cast(array, field.type))
        except (pa.ArrowException, conversion.CellError):
            raise DecibanError(
                f"{place} has values of type {array.type} in column {quoted(field.name)}, "
                f"which is {field.type} elsewhere. Give the column one type."
            ) from None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
