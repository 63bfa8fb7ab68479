"""Parquet files."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from deciban import limits
from deciban.errors import DecibanError, quoted
from deciban.io.files.options import FileOptions
from deciban.io.files.streams import Input
from deciban.io.memory.frames import Typed, without_index
from deciban.io.source import BATCH_CELLS, Kind
from deciban.stores import REQUEST_BYTES, StorePath
from deciban.threads import thread_count

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 16


class Parquet(Typed):
    def __init__(self, file: Input, options: FileOptions) -> None:
        self.place, self._path, self._content = file.name, file.path, None
        # Parquet is read from its end, so a pipe or a packed file must be taken in whole.
        if not file.is_plain_file:
            self._content = file.whole(limits.UNPACKED_BYTES, "the data")
        with self._open() as parquet:
            schema, footer = parquet.schema_arrow, parquet.metadata
            size = sum(footer.row_group(n).total_byte_size for n in range(footer.num_row_groups))
        self.schema = without_index(schema)
        self.names()
        self.rows = footer.num_rows
        by_size = _BATCH_BYTES * footer.num_rows // max(size, 1)
        self._batch_rows = max(1, min(_BATCH_ROWS, by_size, BATCH_CELLS // max(len(schema), 1)))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            step = 1 << 16
            if self._content is not None:
                file = pa.BufferReader(self._content)
            elif isinstance(self._path, StorePath):
                file, step = self._path.open_for_arrow(), REQUEST_BYTES
            else:
                file = pa.OSFile(self._path)
            with file:
                # Spark's timestamps, read as nanoseconds, would wrap around after 2262.
                yield pq.ParquetFile(
                    file, pre_buffer=False, buffer_size=step, coerce_int96_timestamp_unit="us"
                )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            message = f"Cannot read {self.place} as Parquet: {quoted(error, 200)}."
            raise DecibanError(message) from error

    def stored(self, kinds: Mapping[str, Kind]) -> Iterable[pa.RecordBatch]:
        schema = self.schema.remove_metadata()
        with self._open() as parquet:
            for batch in parquet.iter_batches(self._batch_rows, use_threads=thread_count() > 1):
                yield pa.RecordBatch.from_arrays(batch.select(schema.names).columns, schema=schema)
