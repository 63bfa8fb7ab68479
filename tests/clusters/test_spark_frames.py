"""Spark's odd types, and pandas on Spark."""

import pytest
from numpy.testing import assert_allclose

import deciban

ROWS = [{"x": n % 7, "y": "ab"[n % 7 > 3]} for n in range(40)]


@pytest.mark.parametrize("odd", ["make_interval(x, 1)", "make_ym_interval(x, 1)"])
def test_a_column_that_nobody_reads_stays_in_spark(session, odd):
    frame = session.createDataFrame(ROWS).selectExpr(
        f"{odd} AS odd", f"named_struct('x', x, 'odd', {odd}) AS box", "y"
    )
    boxed = [{"box": {"x": row["x"]}, "y": row["y"]} for row in ROWS]
    expected = deciban.train(boxed, plain=True).predict_proba(boxed)
    model = deciban.train(frame, ignore=["odd", "box.odd"], plain=True)
    scored = deciban.spark.predict(model, frame).toArrow()
    assert_allclose(scored["p_a"], expected[:, 0])
    with pytest.raises(deciban.DecibanError, match=r"'odd' has the type interval.*ignore it"):
        deciban.train(frame, plain=True)


def test_pandas_on_spark(session):
    try:
        frame = session.createDataFrame(ROWS).pandas_api()
    except ImportError:
        pytest.skip("this Spark does not take this pandas")
    model = deciban.train(frame, plain=True)
    expected = deciban.train(ROWS, plain=True).predict_proba(ROWS)
    assert_allclose(deciban.spark.predict(model, frame).toArrow()["p_a"], expected[:, 0])
