"""Which engine serves some data. Dask and Spark load only for their own frames."""

from typing import Any

from deciban.engines.base import Engine, Remote
from deciban.engines.local import Local
from deciban.io.dispatch import as_source
from deciban.io.source import libraries_of


def engine_for(data: Any, threads: int | None) -> Engine:
    """`threads` is for a cluster's workers."""
    libraries = libraries_of(data)
    if libraries & {"dask", "dask_expr"}:
        from deciban.engines.dask import Dask

        return Dask(data, threads)
    if "pyspark" in libraries:
        from deciban.engines.spark import Spark

        return Spark(data, threads)
    if isinstance(data, Remote):
        return data.engine(threads)
    return Local(as_source(data))
