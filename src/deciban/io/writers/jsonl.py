"""JSON Lines."""

from collections.abc import Iterable
from typing import IO

import pyarrow as pa

from deciban.io.schema.conversion import checked_names
from deciban.io.writers.cells import as_json, plain_values


def write(batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    for batch in batches:
        names = batch.schema.names
        checked_names(names, "The output")  # Of two keys alike, one would be lost.
        rows = zip(*map(plain_values, batch.columns), strict=True)
        lines = (as_json(dict(zip(names, row, strict=True))) + "\n" for row in rows)
        file.write("".join(lines).encode())
