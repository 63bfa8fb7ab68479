"""One Dask cluster and one Spark session for all these tests, on loopback only."""

from types import SimpleNamespace

import pytest

import deciban


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path_factory.mktemp("dask"),
        silence_logs=100,
    )
    with cluster, distributed.Client(cluster) as connected:
        yield connected


@pytest.fixture(params=["dask", "spark"])
def engine(request, tmp_path_factory):
    """`frame` makes a partition of each Arrow table; `collect` brings a frame back as one."""
    if request.param == "dask":
        request.getfixturevalue("client")
        return SimpleNamespace(frame=_dask_frame, collect=_dask_table, predict=deciban.dask.predict)
    session = request.getfixturevalue("session")
    return SimpleNamespace(
        frame=lambda tables: _spark_frame(session, tables, tmp_path_factory.mktemp("parts")),
        collect=lambda frame: frame.toArrow(),
        predict=deciban.spark.predict,
    )


def _dask_frame(tables):
    import dask
    import dask.dataframe as dd

    parts = [table.to_pandas() for table in tables]
    with dask.config.set({"dataframe.convert-string": False}):  # It would spell out the lists.
        delayed = [dask.delayed(part, traverse=False) for part in parts]
        return dd.from_delayed(delayed, meta=parts[-1].iloc[:0], verify_meta=False)


def _dask_table(frame):
    import pyarrow as pa

    return pa.Table.from_pandas(frame.compute(), preserve_index=False)


def _spark_frame(session, tables, folder):
    from functools import reduce

    import pyarrow.parquet as pq
    from pyspark.sql.pandas.types import from_arrow_schema

    reader, parts = session.read.schema(from_arrow_schema(tables[0].schema, True)), []
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"{number}.parquet")
        parts.append(reader.parquet(str(folder / f"{number}.parquet")))
    return reduce(lambda first, second: first.union(second), parts)
