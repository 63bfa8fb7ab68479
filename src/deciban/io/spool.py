"""Reading a one-shot source more than once."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from deciban.errors import DecibanError
from deciban.io.memory.frames import Pieces, Typed
from deciban.io.schema.alignment import aligned, common_schema
from deciban.io.source import RAW, Kind, Source


class _Spooled(Typed):
    """A source's batches in a temporary file, with types that fit the last as well as the first."""

    def __init__(self, source: Source, path: Path) -> None:
        self._path, self.rows, self.files = str(path), 0, source.files
        # Whole numbers must stay whole, since one of these columns may be the target.
        raw: dict[str, Kind] = dict.fromkeys(source.names(), RAW)
        batches = source.unaligned() if isinstance(source, Pieces) else source.batches(raw)
        schemas = []
        with pa.OSFile(self._path, "w") as file:
            for schema, run in groupby(batches, lambda batch: batch.schema):
                schemas.append(schema)
                with pa.ipc.new_stream(file, schema) as writer:
                    for batch in run:
                        writer.write_batch(batch)
                        self.rows += batch.num_rows
        if not schemas:
            raise DecibanError("There are no rows.")
        self.schema = common_schema(schemas)

    def stored(self, kinds: Mapping[str, Kind]) -> Iterable[pa.RecordBatch]:
        with pa.OSFile(self._path) as file:
            while file.tell() < file.size():
                for batch in pa.ipc.open_stream(file):
                    yield aligned(batch, self.schema, "A later table")


@contextmanager
def replayable(source: Source) -> Iterator[Source]:
    """Yield a source with the same rows that can be read many times."""
    source.retain()
    if not (source.once or source.costly):
        yield source
        return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="deciban-", ignore_cleanup_errors=True) as folder:
        try:
            spooled = _Spooled(source, Path(folder) / "rows.arrows")
        except OSError as error:
            raise DecibanError(f"Cannot keep the rows in {folder}: {error}.") from error
        yield spooled
