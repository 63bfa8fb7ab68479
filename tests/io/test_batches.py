"""Streams of rows from other libraries, and columns of odd types that nobody reads."""

import sqlite3
from collections import namedtuple
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import deciban
from deciban import DecibanError
from deciban.io.memory import cursors

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

ROWS = [
    {"size": n % 17 + 0.5 * (n > 90), "late": n % 7 if n > 60 else None, "y": "ab"[n % 17 > 8]}
    for n in range(120)
]
TABLE = pa.Table.from_pylist(ROWS)
QUERY = "SELECT * FROM t"


@pytest.fixture
def streams(tmp_path, monkeypatch):
    monkeypatch.setattr(cursors, "_CELLS", 90)
    ds.write_dataset(TABLE, tmp_path / "parts", format="parquet", max_rows_per_group=50)
    with closing(sqlite3.connect(tmp_path / "t.db")) as lite, duckdb.connect() as duck:
        lite.execute("CREATE TABLE t (size NUMERIC, late, y)")
        lite.executemany("INSERT INTO t VALUES (:size, :late, :y)", ROWS)
        lite.commit()
        duck.register("t", TABLE)

        def alchemy():
            library = pytest.importorskip("sqlalchemy")
            engine = library.create_engine("sqlite://", creator=lambda: lite)
            opened.append(engine.connect())
            return opened[-1].execute(library.text(QUERY))

        opened = []
        yield {
            "collect_batches": lambda: pl.from_arrow(TABLE).lazy().collect_batches(chunk_size=50),
            "dataset": lambda: ds.dataset(tmp_path / "parts"),
            "scanner": lambda: ds.dataset(tmp_path / "parts").scanner(),
            "sqlite3": lambda: lite.execute(QUERY),
            "duckdb": lambda: duck.execute(QUERY),
            "sqlalchemy": alchemy,
            "mappings": lambda: alchemy().mappings(),
            "named tuples": lambda: [namedtuple("Row", row)(**row) for row in ROWS],
        }
        for connection in opened:
            connection.close()


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "collect_batches",
        "dataset",
        "scanner",
        "sqlite3",
        "duckdb",
        "sqlalchemy",
        "mappings",
        "named tuples",
    ],
)
def test_a_stream_gives_the_model_of_its_rows(streams, name, plain):
    if name == "collect_batches" and not hasattr(pl.LazyFrame, name):
        pytest.skip("this Polars has no collect_batches")
    expected = deciban.train(TABLE, plain=plain).predict_proba(TABLE)
    model = deciban.train(streams[name](), plain=plain)
    np.testing.assert_allclose(model.predict_proba(streams[name]()), expected)
    assert model.learn(streams[name]()).rows == 120
    assert deciban.evaluate(streams[name](), folds=2, plain=True).rows == 120


def test_a_cursor_without_rows():
    model = deciban.train(TABLE, plain=True)
    with closing(sqlite3.connect(":memory:")) as lite, duckdb.connect() as duck:
        for database in (lite, duck):
            assert not len(model.predict(database.execute("SELECT 1 AS size WHERE 0")))
        with pytest.raises(DecibanError, match="Execute a query"):
            model.predict(lite.cursor())


def test_decimals_may_grow_from_batch_to_batch(monkeypatch):
    monkeypatch.setattr(cursors, "_CELLS", 4)
    with closing(sqlite3.connect(":memory:")) as lite:
        lite.row_factory = lambda _, row: (Decimal(row[0]),)
        sizes = ["1", "2", "3", "4", "5", "10.125"]
        cursor = lite.execute(" UNION ALL ".join(f"SELECT '{x}' AS size" for x in sizes))
        model = deciban.train(TABLE, plain=True)
        np.testing.assert_allclose(
            model.predict_proba(cursor), model.predict_proba({"size": sizes})
        )


class Mute:
    def __str__(self):
        raise ValueError("no words")


def endless():
    cell = []
    cell.append(cell)
    return cell


ODD_OBJECTS = {
    "objects": [Mute()] * 120,
    "endless": [endless()] * 120,
    "cubes": [np.zeros((2, 2, 2))] * 120,
    "sets": [{1, "a"}, Fraction(1, 3), b"\xff"] * 40,
    "complex": np.arange(120) * 1j,
    "sparse": pd.arrays.SparseArray(np.arange(120)),
    "intervals": pd.interval_range(0, 120),
    "surrogates": np.array(["\ud800"] * 120, object),
    "wide dicts": [{(n, m): {Mute()} for m in range(3)} for n in range(120)],
}
ODD_ARRAYS = {
    "interval": pa.array([pa.MonthDayNano([1, 2, 3])] * 120),
    "map": pa.array([[("a", 1)]] * 120, pa.map_(pa.string(), pa.int8())),
    "bytes": pa.array([b"\xff"] * 120),
    "record": pa.array([{"a": [timedelta(1)], "b": b"\xff"}] * 120),
    "union": pa.UnionArray.from_sparse(pa.array([0] * 120, pa.int8()), [pa.array([1] * 120)]),
}


def check_is_never_touched(source):
    for plain in (True, False):
        expected = deciban.train(TABLE, plain=plain).predict_proba(TABLE)
        model = deciban.train(source(), "y", ignore=["odd"], plain=plain)
        np.testing.assert_allclose(model.predict_proba(source()), expected)
    assert deciban.train(TABLE, plain=True).learn(source()).rows == 120
    assert deciban.evaluate(source(), "y", ignore=["odd"], folds=2, plain=True).rows == 120


@pytest.mark.parametrize("name", ODD_OBJECTS)
def test_unread_objects_are_never_touched(name):
    cells = ODD_OBJECTS[name]
    frame = TABLE.to_pandas().assign(odd=pd.Series(cells, dtype=getattr(cells, "dtype", object)))
    check_is_never_touched(lambda: frame)
    check_is_never_touched(lambda: [row | {"odd": x} for row, x in zip(ROWS, cells, strict=True)])
    boxed = pl.Series("odd", list(cells), pl.Object)
    check_is_never_touched(lambda: pl.from_arrow(TABLE).with_columns(boxed))


@pytest.mark.parametrize("name", ODD_ARRAYS)
def test_unread_arrays_are_never_touched(tmp_path, name):
    odd, usual = (TABLE.append_column("odd", x) for x in (ODD_ARRAYS[name], [range(120)]))
    check_is_never_touched(lambda: odd)
    check_is_never_touched(lambda: iter([usual[:70], odd[70:]]))
    check_is_never_touched(lambda: [usual[:70], odd[70:]])
    if name in ("map", "bytes", "record"):
        pq.write_table(usual[:70], tmp_path / "a.parquet")
        pq.write_table(odd[70:], tmp_path / "b.parquet")
        check_is_never_touched(lambda: tmp_path / "*.parquet")


def test_a_column_that_cannot_be_read_is_named():
    with pytest.raises(DecibanError, match="'odd' cannot be read"):
        deciban.train({"odd": ODD_OBJECTS["objects"], **TABLE.to_pydict()})


@pytest.mark.other_programs
@pytest.mark.parametrize("how", ["client", "server", "dicts"])
def test_a_cursor_of_psycopg(postgres_server, monkeypatch, how):
    from psycopg.rows import dict_row

    monkeypatch.setattr(cursors, "_CELLS", 90)
    query = "SELECT n / 8.0 AS x, age(now()) AS odd, n > 70 AS y FROM generate_series(1, 99) n"
    rows = [{"x": n / 8, "y": n > 70} for n in range(1, 100)]
    options = {"client": {}, "server": {"name": "rows"}, "dicts": {"row_factory": dict_row}}[how]
    with postgres_server.connect() as link, link.transaction(), link.cursor(**options) as cursor:
        model = deciban.train(cursor.execute(query), ignore=["odd"])
    np.testing.assert_allclose(model.predict_proba(rows), deciban.train(rows).predict_proba(rows))
