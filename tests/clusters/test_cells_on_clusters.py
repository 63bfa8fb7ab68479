"""A cluster reads cells as this process does."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import deciban

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")


@pytest.mark.parametrize("plain", [True, False])
def test_strings_and_structs(engine, plain):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=400)
    table = pa.table(
        {
            "amount": [f"{x:.2f}" for x in random.normal(labels * 3)],
            "day": [f"2024-0{1 + y}-{10 + at % 15}" for at, y in enumerate(labels)],
            "site": [
                {"town": "pqr"[y + at % 2], "slope": at % 5 + y} for at, y in enumerate(labels)
            ],
            "y": labels,
        }
    )
    model = deciban.train(engine.frame([table[:150], table[150:]]), plain=plain)
    names = [column["name"] for column in model.summary()["columns"]]
    assert sorted(names) == ["amount", "day", "site.slope", "site.town"]
    wanted = deciban.train(table, plain=plain).predict_proba(table)
    assert_allclose(model.predict_proba(table), wanted, atol=1e-9 if plain else 0.05)


def evenings(zone):
    moments = pd.date_range("2024-01-01", periods=3000, freq="173min", tz=zone, unit="us")
    return pa.table({"at": moments, "late": moments.hour == 18})


def test_a_zoneless_time_is_local(engine):
    model, table = deciban.train(evenings("Asia/Tokyo")), evenings(None)
    answers = engine.collect(engine.predict(model, engine.frame([table])))
    assert answers["prediction"].to_pylist() == table["late"].to_pylist()


def test_sparks_clock_is_that_of_its_session(session):
    table = evenings("America/New_York")
    session.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        frame = session.createDataFrame(table)
        assert deciban.train(frame).predict_one({"at": "2024-07-03 18:00"})[True] > 0.9
        answers = deciban.spark.predict(deciban.train(evenings(None)), frame, keep=["at"]).toArrow()
    finally:
        session.conf.set("spark.sql.session.timeZone", "UTC")
    assert answers["prediction"].to_pylist() == table["late"].to_pylist()
    assert answers["at"].cast(pa.int64()) == table["at"].cast(pa.int64())
