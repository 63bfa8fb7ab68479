"""What must hold on Dask and on Spark alike."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
from docstrings import run_example
from made_up import assert_same_model, embedded, log_loss, mixed_table, orders, with_column

import deciban
from deciban.engines.base import HEAD_BYTES, HEAD_ROWS
from deciban.training.train import engine_for
from deciban.training.tuning.settings import MOST_ROWS

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet:FutureWarning")

ROWS, FRESH = mixed_table(3000), mixed_table(2000, seed=1)
PLAIN = {
    "plain": True,
    "row_weight": "weight",
    "families": {"birds": "poisson", "bees": "bernoulli"},
}


def awkward_parts():
    """Empty partitions, a first one with blank columns, one with no label, one with one class."""
    blank, unlabelled = ROWS[:20], ROWS[20:30]
    for name in ("size", "soil", "wet", "text", "tags"):
        blank = with_column(blank, name, pa.nulls(20, ROWS[name].type))
    unlabelled = with_column(unlabelled, "tree", pa.nulls(10, pa.string()))
    rest = ROWS[30:].sort_by([("tree", "descending")])
    return [
        ROWS[:0],
        blank,
        ROWS[:0],
        unlabelled,
        *(rest[at : at + 1500] for at in (0, 1500)),
    ]


def assert_same_cells(found, wanted):
    assert found.column_names == wanted.column_names
    for name, cells in wanted.to_pydict().items():
        is_float = pa.types.is_floating(wanted[name].type)
        assert found[name].to_pylist() == (pytest.approx(cells, abs=1e-9) if is_float else cells)


def test_a_plain_model_equals_the_local_one(engine, monkeypatch):
    for module in ("dask", "spark"):
        monkeypatch.setattr(f"deciban.engines.{module}.FAN_IN", 3)  # A tree of two levels.
    parts = awkward_parts()
    model = deciban.train(engine.frame(parts), **PLAIN)
    assert_same_model(model, deciban.train(pa.concat_tables(parts), **PLAIN), FRESH)
    assert model.summary()["unlabelled"] == 10


def test_covariances_vectors_and_corrections_equal_the_local_ones(engine):
    x, y = embedded(3000)
    east, north = np.random.default_rng(0).uniform(-3, 3, (2, 3000))
    columns = {"v": x.tolist(), "a": x[:, 0], "b": x[:, 1], "east": east, "north": north}
    rows = pa.table(columns | {"y": np.where(np.sin(2 * east + 2 * north) > 0.5, 3, y)})
    frame = engine.frame([rows[:1000], rows[:0], rows[1000:]])
    for options in ({"plain": True, "families": {"[ab]": "multivariate"}}, {}):
        assert_same_model(
            model := deciban.train(frame, **options), deciban.train(rows, **options), rows
        )
    assert "correction" in {term["family"] for term in model.summary()["terms"]}
    scored = engine.collect(engine.predict(model, frame))
    assert scored["p_3"].to_numpy() == pytest.approx(model.predict_proba(rows)[:, 3])


def test_sparks_own_vectors(session):
    from pyspark.ml.linalg import Vectors

    x, y = embedded(300)
    x[::2, 3:9] = 0
    cells = [Vectors.dense(one) for one in x]
    cells[::2] = [Vectors.sparse(12, {j: v for j, v in enumerate(one) if v}) for one in x[::2]]
    frame = session.createDataFrame(list(zip(cells, y.tolist(), strict=True)), ["v", "y"])
    model, wanted = deciban.train(frame), deciban.train({"v": x, "y": y}).predict_proba({"v": x})
    assert deciban.spark.predict(model, frame).toArrow()["p_0"].to_numpy() == pytest.approx(
        wanted[:, 0]
    )
    assert model.predict_proba(frame.toPandas()) == pytest.approx(wanted)
    assert model.predict_one({"v": cells[0]})[0] == pytest.approx(wanted[0, 0])


def test_planning_passes_run_on_the_cluster(engine):
    families = {
        "size": deciban.Binned("quantile"),
        "year": "kernel",
        "text": deciban.Text(max_vocabulary=40),
    }
    options = {"plain": True, "families": families, "ignore": ["weight"]}
    model = deciban.train(engine.frame([ROWS[:1000], ROWS[:0], ROWS[1000:]]), **options)
    assert_same_model(model, deciban.train(ROWS, **options), FRESH)


def test_a_tuned_model_is_as_good_as_the_local_one(engine):
    parts = awkward_parts()
    frame, whole = engine.frame(parts), pa.concat_tables(parts)
    local = deciban.train(whole, row_weight="weight")
    tuned = deciban.train(frame, row_weight="weight")
    assert log_loss(tuned, FRESH) == pytest.approx(log_loss(local, FRESH), rel=0.02)
    assert_same_model(deciban.train(frame, like=local), local, FRESH)


def test_tuning_on_a_sample_of_the_partitions_is_as_good_too(engine):
    rows = mixed_table(MOST_ROWS + 8000).select(["size", "left", "right", "tree"]).sort_by("tree")
    tuned = deciban.train(engine.frame([rows[:30_000], rows[30_000:]]))
    assert tuned.summary()["rows"] == len(rows)
    assert log_loss(tuned, FRESH) == pytest.approx(log_loss(deciban.train(rows), FRESH), rel=0.02)


def test_dotted_names_dates_and_whole_labels(engine):
    days = [datetime.datetime(2024, 1, 1 + at, tzinfo=datetime.UTC) for at in range(8)]
    table = pa.table({"a.b": np.arange(8.0) % 5, "when `": days, "y": [1, 1, 1, 2, 1, 2, 2, 2]})
    frame = engine.frame([table[:3], table[3:]])
    model = deciban.train(frame, plain=True)
    assert_same_model(model, deciban.train(table, plain=True), table)
    options = {"keep": ["when `"], "min_confidence": 0.9}
    found = engine.collect(engine.predict(model, frame, **options))
    assert_same_cells(found, model.predict_batches(table, **options).read_all())
    assert None in found["prediction"].to_pylist()


def test_a_bad_cell_on_a_worker_gives_the_short_error(engine):
    bad = with_column(ROWS[:3], "birds", [1, -4, 2])
    with pytest.raises(deciban.DecibanError) as local:
        deciban.train(bad, **PLAIN)
    with pytest.raises(deciban.DecibanError) as remote:
        deciban.train(engine.frame([ROWS[:500], ROWS[500:], bad]), **PLAIN)
    assert str(remote.value) == str(local.value).replace("Row 2", "Partition 2, row 2")


def test_a_frame_without_rows_is_refused(engine):
    frame = engine.frame([ROWS[:0], ROWS[:0]])
    for options in (PLAIN, {"like": deciban.train(ROWS, **PLAIN)}):
        with pytest.raises(deciban.DecibanError, match="no rows"):
            deciban.train(frame, **options)


def test_a_column_is_not_a_frame(engine):
    with pytest.raises(deciban.DecibanError, match="data frame, not"):
        deciban.train(engine.frame([ROWS[:5]])["size"])


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_the_head_that_reaches_the_driver_is_bounded(engine):
    narrow = pa.table({"x": np.arange(HEAD_ROWS * 2)})
    head = engine_for(engine.frame([narrow[:10], narrow[10:]]), None).head({})
    assert not head.is_whole
    assert head.table["x"].equals(narrow["x"][:HEAD_ROWS])
    wide = pa.table({"text": pa.repeat("word " * 2000, 4000)})
    head = engine_for(engine.frame([wide]), None).head({})
    assert not head.is_whole
    assert HEAD_BYTES * 0.9 < head.table.nbytes < HEAD_BYTES * 1.1


@pytest.mark.parametrize(
    "options",
    [{}, {"keep": ["year", "soil"], "top": 2, "reasons": 2, "prior": "uniform", "positive": "oak"}],
)
def test_predictions_equal_the_local_ones(engine, options):
    model, parts = deciban.train(ROWS, **PLAIN), awkward_parts()[:5]
    wanted = model.predict_batches(pa.concat_tables(parts), **options).read_all()
    lazy = engine.predict(model, engine.frame(parts), **options)
    assert list(lazy.columns) == wanted.column_names
    model.learn(FRESH)  # Too late to matter.
    assert_same_cells(engine.collect(lazy), wanted)


def test_predict_checks_its_options_at_once_but_reads_no_rows(engine):
    model = deciban.train(ROWS, **PLAIN)
    frame = engine.frame([with_column(ROWS[:2], "birds", [-1, -1])])
    assert "p_oak" in engine.predict(model, frame).columns
    with pytest.raises(deciban.DecibanError, match="no column 'sole'"):
        engine.predict(model, frame, keep=["sole"])


def test_the_example_for_dask_runs(tmp_path, monkeypatch):
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        run_example(deciban.dask.predict, tmp_path, monkeypatch)


def test_the_example_for_spark_runs(session, tmp_path, monkeypatch):
    run_example(deciban.spark.predict, tmp_path, monkeypatch, spark=session)


@pytest.mark.parametrize("group", [None, "customer"])
def test_a_time_gives_the_local_model(engine, group):
    rows = orders(zone="UTC").add_column(0, "customer", pa.array(np.arange(6000) % 500))
    options = {"time": "placed", "group": group}
    model = deciban.train(engine.frame([rows[4000:], rows[:0], rows[:4000]]), **options)
    expected = deciban.train(rows, **options).predict_proba(rows)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)


def test_spark_keeps_a_void_column(session):
    model = deciban.train({"x": ["u", "v"], "y": ["a", "b"]}, plain=True)
    frame = session.sql("SELECT 'u' AS x, NULL AS nothing")
    row = deciban.spark.predict(model, frame, keep=["nothing"]).first()
    assert (row.nothing, row.prediction) == (None, "a")
