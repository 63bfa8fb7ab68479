"""Running jobs over a source in this process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from deciban.engines.base import Engine, Head, Job, Result, first_rows
from deciban.io.memory.frames import replayable
from deciban.io.schema.conversion import conformed
from deciban.io.source import Kind, Source


class Local(Engine):
    """The first job goes on from where `head` stopped, so that a pipe is read only once."""

    source: Source

    def __init__(self, source: Source) -> None:
        self.source = source
        self._begun: tuple[list[pa.RecordBatch], Iterator[pa.RecordBatch]] | None = None

    def names(self) -> list[str]:
        return self.source.names()

    def head(self, kinds: Mapping[str, Kind]) -> Head:
        rest = self.source.batches(kinds)
        head, used = first_rows(rest)
        self._begun = used, rest
        return head

    def run(self, job: Job[Result]) -> Result:
        return job.run(self.batches(job.kinds), 0)

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pa.RecordBatch]:
        begun, self._begun = self._begun, None
        if begun is None or (self.source.is_sparse and not self.source.once):  # The head is dense.
            return self.source.batches(kinds)
        return conformed(_resumed(*begun), kinds)

    @contextmanager
    def replayable(self) -> Iterator["Local"]:
        with replayable(self.source) as source:
            yield Local(source)


def _resumed(
    used: list[pa.RecordBatch], rest: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    while used:
        yield used.pop(0)  # Frees the head as it goes.
    yield from rest
