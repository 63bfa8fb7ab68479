"""What training asks of whatever holds the rows: this process, Dask or Spark."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Protocol, TypeVar

import pyarrow as pa

from deciban.io.source import Kind, Source

Result = TypeVar("Result")

HEAD_ROWS = 100_000
HEAD_BYTES = 16 << 20


class Job(Protocol[Result]):
    """Work over every row, in any number of parts. A job and its results can be pickled."""

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """How the columns must arrive; see `Source.batches`."""

    def run(self, batches: Iterable[pa.RecordBatch], part: int) -> Result:
        """The result for one part, which may have no batches. Each part has its own number."""

    def combine(self, first: Result, second: Result) -> Result:
        """The result for two parts together. It may change `first`."""


class Head(NamedTuple):
    """The first rows, from which the columns' types are judged."""

    table: pa.Table
    is_whole: bool


class Engine(ABC):
    source: Source | None = None
    """What it reads, unless that is a cluster's own frame."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def head(self, kinds: Mapping[str, Kind]) -> Head: ...

    @abstractmethod
    def run(self, job: Job[Result]) -> Result: ...

    def replayable(self) -> AbstractContextManager["Engine"]:
        """An engine that can run several jobs. Ask for it before `head`."""
        return nullcontext(self)


def first_rows(batches: Iterator[pa.RecordBatch]) -> tuple[Head, list[pa.RecordBatch]]:
    """The head of some batches, of which there is at least one, and the batches used up."""
    used, rows, size = [], 0, 0
    for batch in batches:
        used.append(batch)
        rows += batch.num_rows
        if rows > HEAD_ROWS or (size := size + batch.get_total_buffer_size()) > HEAD_BYTES:
            return Head(pa.Table.from_batches(used).slice(0, HEAD_ROWS), False), used
    return Head(pa.Table.from_batches(used), True), used
