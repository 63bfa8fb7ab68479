"""Parquet files."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from deciban.arrow import decoded


def _storable(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(decoded, batch.columns)), batch.schema.names)


def write(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> None:
    first = _storable(next(batches))
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(_storable(batch))
