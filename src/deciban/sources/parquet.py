"""Parquet files."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from deciban import limits
from deciban.errors import DecibanError, quoted
from deciban.sources.base import BATCH_CELLS, Kind
from deciban.sources.files.options import FileOptions
from deciban.sources.files.streams import Input
from deciban.sources.memory.frames import Typed
from deciban.threads import thread_count

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 16


class Parquet(Typed):
    def __init__(self, file: Input, options: FileOptions) -> None:
        self.place = file.name
        # Parquet is read from its end, so a pipe or a gzipped file must be taken in whole.
        direct = not file.once and not file.path.lower().endswith(".gz")
        self._path = file.path
        self._content = None if direct else file.whole(limits.UNPACKED_BYTES, "the data", last=True)
        with self._open() as parquet:
            schema, footer = parquet.schema_arrow, parquet.metadata
            size = sum(footer.row_group(n).total_byte_size for n in range(footer.num_row_groups))
        # pandas stores an index that has no name as a column, but it is not one of the data's.
        self.schema = pa.schema(f for f in schema if not f.name.startswith("__index_level_"))
        self.names()
        self.rows = footer.num_rows
        by_size = _BATCH_BYTES * footer.num_rows // max(size, 1)
        self._batch_rows = max(1, min(_BATCH_ROWS, by_size, BATCH_CELLS // max(len(schema), 1)))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            content = self._content
            with pa.OSFile(self._path) if content is None else pa.BufferReader(content) as file:
                yield pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DecibanError(
                f"Cannot read {self.place} as Parquet: {quoted(error, 200)}."
            ) from error

    def stored(self, kinds: Mapping[str, Kind]) -> Iterable[pa.RecordBatch]:
        with self._open() as parquet:
            for batch in parquet.iter_batches(self._batch_rows, use_threads=thread_count() > 1):
                yield batch.select(self.schema.names).replace_schema_metadata()
