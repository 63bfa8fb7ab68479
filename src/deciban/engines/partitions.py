"""What a cluster's workers do with partitions, whichever cluster it is.

Jobs, results and models travel as pickles. Every task then works on copies of its own, so
`Job.combine` can never change a result that the cluster keeps for a retry.
"""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

import pyarrow as pa

from deciban import arrow
from deciban.engines.base import HEAD_BYTES, HEAD_ROWS, Head, Job
from deciban.errors import RowError
from deciban.io.schema.alignment import aligned, common_field, common_schema
from deciban.io.schema.conversion import conformed
from deciban.io.source import Kind
from deciban.threads import using_threads

TASK_THREADS = 1
"""Unless the user says otherwise: a cluster already runs a task on each core."""


def run_part(
    job: bytes, batches: Iterable[pa.RecordBatch], part: int, place: str, threads: int | None
) -> bytes:
    """A job's result for one part. Rows are numbered within it, so errors name its place."""
    loaded: Job[Any] = pickle.loads(job)
    filled = (batch for batch in batches if batch.num_rows)
    try:
        with using_threads(threads or TASK_THREADS):
            return pickle.dumps(loaded.run(conformed(filled, loaded.kinds), part))
    except RowError as error:
        raise RowError.at(error.row, error.fault, f"{place}, row") from None


def combine_parts(job: bytes, results: Iterable[bytes]) -> bytes:
    """One result for several, of which only two are unpacked at a time."""
    return pickle.dumps(reduce(pickle.loads(job).combine, map(pickle.loads, results)))


def rows_for_head(rows: int, size: int) -> int:
    """How many rows tell whether the head is whole, if `rows` of them take `size` bytes."""
    return min(HEAD_ROWS, HEAD_BYTES * rows // max(size, 1)) + 1


def head_of(batches: Sequence[pa.RecordBatch], kinds: Mapping[str, Kind], is_whole: bool) -> Head:
    """The head from the starts of some partitions, whose types may differ."""
    names = dict.fromkeys(name for batch in batches for name in batch.schema.names)
    bare = [pa.schema(dict.fromkeys(batch.schema.names, pa.null())) for batch in batches]
    schema = common_schema(bare)  # Inner dicts may give each partition other columns.
    schema = pa.schema(_shared_field(batches, f.name) if f.name in names else f for f in schema)
    fitted = (aligned(batch, schema, "A partition") for batch in batches if len(batch))
    table = pa.Table.from_batches(list(conformed(fitted, kinds)) or [arrow.empty_batch(schema)])
    return Head(table.slice(0, HEAD_ROWS), is_whole)


def _shared_field(batches: Sequence[pa.RecordBatch], name: str) -> pa.Field:
    """A partition in which a column is blank has no say in its type."""
    batches = [batch for batch in batches if batch.schema.get_field_index(name) >= 0]
    telling = [batch for batch in batches if not arrow.is_blank(batch.column(name))]
    return common_field([batch.field(name) for batch in telling or batches[:1]])


def shipped_model(model: object, options: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """A model as it is now, whatever it learns before a lazy frame is computed."""
    return pickle.dumps(model), {**options, "threads": options.get("threads") or TASK_THREADS}


@lru_cache(maxsize=1)
def arrived_model(shipped: bytes) -> Any:
    """A worker unpacks a model once, not once a partition."""
    return pickle.loads(shipped)
