"""Reading a one-shot source more than once."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from deciban.errors import DecibanError
from deciban.sources.base import Kind, Source
from deciban.sources.frames import Typed


class _Spooled(Typed):
    """A source's batches in a temporary file."""

    def __init__(self, source: Source, path: Path) -> None:
        self._path, self.rows = str(path), 0
        # Whole numbers must stay whole, since one of these columns may be the target.
        batches = source.batches(dict.fromkeys(source.names(), "raw"))
        first = next(batches, None)
        if first is None:
            raise DecibanError("There are no rows.")
        self.schema, self.rows = first.schema, first.num_rows
        with pa.OSFile(self._path, "w") as file, pa.ipc.new_stream(file, self.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)
                self.rows += batch.num_rows

    def stored(self, kinds: Mapping[str, Kind]) -> Iterable[pa.RecordBatch]:
        with pa.OSFile(self._path) as file:
            yield from pa.ipc.open_stream(file)


@contextmanager
def replayable(source: Source) -> Iterator[Source]:
    """Yield a source with the same rows that can be read many times."""
    source.retain()
    if not (source.once or source.costly):
        yield source
        return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="deciban-") as folder:
        try:
            spooled = _Spooled(source, Path(folder) / "rows.arrows")
        except OSError as error:
            raise DecibanError(f"Cannot keep the rows in {folder}: {error}.") from error
        yield spooled
