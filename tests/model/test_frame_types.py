"""The less usual columns of pandas, Polars and Arrow."""

import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import deciban
from deciban import DecibanError, DecibanWarning

LABELS = ["a", "b"] * 6
IDS = [uuid.UUID(int=1), uuid.UUID(int=2)] * 6
MONTHS = pd.Series(pd.PeriodIndex(["2024-01", "2024-02"] * 6, freq="M"))
COLUMNS = {
    "cut": (pd.DataFrame, pd.cut(pd.Series([1, 9] * 6), [0, 5, 10])),
    "periods": (pd.DataFrame, MONTHS),
    "categories of periods": (pd.DataFrame, MONTHS.astype("category")),
    "uuids": (pd.DataFrame, pd.Series(IDS)),
    "arrow uuids": (pa.table, pa.array([one.bytes for one in IDS], pa.uuid())),
    "bytes": (pl.DataFrame, pl.Series([b"p", b"q"] * 6)),
    "wide integers": (pl.DataFrame, pl.Series([1, 9] * 6, dtype=pl.Int128)),
    "objects": (pl.DataFrame, pl.Series(IDS, dtype=pl.Object)),
}


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_is_evidence_in_a_table_and_in_one_row(name, plain):
    make, cells = COLUMNS[name]
    frame = make({"x": cells, "y": LABELS})
    model = deciban.train(frame, plain=plain)
    assert model.predict(frame).tolist() == LABELS
    one = model.predict_one({"x": IDS[0] if make is pa.table else cells[0]})
    assert one["a"] == pytest.approx(model.predict_proba(frame)[0, 0])


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_labels_in_place_of_the_targets_name(kind):
    with pytest.raises(DecibanError, match="The target is a column's name"):
        deciban.train({"x": LABELS}, kind(LABELS))


def test_a_dask_frame_where_none_is_taken():
    frame = pytest.importorskip("dask.dataframe").from_dict({"x": LABELS, "y": LABELS}, 1)
    with pytest.raises(DecibanError, match="take a cluster's frame"):
        deciban.evaluate(frame)


def test_an_identifier_as_the_target_gets_a_note():
    with pytest.warns(DecibanWarning, match="'id' has nearly as many classes as rows"):
        deciban.train({"x": LABELS * 10, "id": [f"c{n}" for n in range(120)]}, plain=True)


@pytest.mark.parametrize("plain", [True, False])
def test_folds_of_a_polars_frame_equal_those_of_its_values(plain):
    tags = [[label, "c"] for label in LABELS]
    table = {
        "word": list("ppq") * 4,
        "bytes": [b"p", b"q", b"q"] * 4,
        "tags": tags,
        "record": [{"tags": own} for own in tags],
        "y": LABELS,
    }
    found = deciban.evaluate(pl.DataFrame(table), plain=plain, folds=2)
    assert found.log_loss == pytest.approx(deciban.evaluate(table, plain=plain, folds=2).log_loss)


def test_one_numbered_column_is_ignored():
    model = deciban.train(pd.DataFrame(dict(enumerate([LABELS] * 3))), ignore=0)
    assert [column["name"] for column in model.summary()["columns"]] == ["1"]


def test_fewer_rows_than_a_polars_column_has_categories():
    cells = pl.Series(["p", "q", None] * 4, dtype=pl.Enum(["p", "q", "r", "s"]))
    frame = pl.DataFrame({"x": cells, "y": list("abb") * 4})
    model = deciban.train(frame)
    assert model.predict_proba(frame[1:3]) == pytest.approx(model.predict_proba(frame)[1:3])


def test_free_text_in_the_last_column_is_not_taken_for_the_target():
    table = {
        "label": ["ham", "spam"] * 20,
        "sms": [f"call me back at {k} today" for k in range(40)],
    }
    with pytest.raises(deciban.DecibanError, match="'sms', holds free text"):
        deciban.train(table)
    assert deciban.train(table, "label").classes == ["ham", "spam"]
