"""Tables in memory."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from table_files import columns_of

import deciban
from deciban.errors import DecibanError, DecibanWarning
from deciban.io.dispatch import as_source
from deciban.io.memory.frames import replayable

TABLE = {"n": [1.5, None], "word": ["a", None], "ok": [True, False]}
ROWS = [{"n": 1.5, "word": "a", "ok": True}, {"ok": False}]
FORMS = {
    "dict": lambda: TABLE,
    "rows": lambda: ROWS,
    "iterator of rows": lambda: iter(ROWS),
    "arrow": lambda: pa.table(TABLE),
    "arrow reader": lambda: pa.table(TABLE).to_reader(),
    "pandas": lambda: pd.DataFrame(TABLE, index=[7, 9]),
    "pandas categories": lambda: pd.DataFrame(TABLE).astype({"word": "category"}),
    "pandas pieces": lambda: (pd.DataFrame(TABLE)[n : n + 1] for n in range(2)),
    "polars": lambda: pl.DataFrame(TABLE),
    "lazy polars": lambda: pl.LazyFrame(TABLE),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_as_often_as_needed(form):
    with replayable(as_source(FORMS[form]())) as source:
        assert source.names() == list(TABLE)
        assert columns_of(source) == columns_of(source) == TABLE


def test_numpy_and_python_values():
    day = datetime(2024, 1, 31)
    data = {
        "strided": np.arange(4)[::2],
        "words": np.array(["a", "b"]),
        "moments": np.array(["2024-01-31", "NaT"], "datetime64[D]"),
        "days": [date(2024, 1, 31), None],
        "tokens": [["a", "b"], None],
    }
    expected = [[0, 2], ["a", "b"], [day, None], [day, None], [["a", "b"], None]]
    assert list(columns_of(as_source(data)).values()) == expected


def test_numbers_mixed_with_words_get_a_note():
    table = {"x": [1.0, "lots"], "marked": [1, "n/a"], "y": ["a", "b"]}
    with pytest.warns(DecibanWarning, match="'x' mixes numbers and words"):
        columns = deciban.train(table, plain=True).summary()["columns"]
    assert [column["family"] for column in columns] == ["categorical", "gaussian"]


def test_kinds_convert_strings():
    source = as_source(pl.DataFrame({"n": ["1.5", "?"], "d": ["02/01/2024", "31/01/2024"]}))
    found = columns_of(source, {"n": "number", "d": "date"})
    assert found == {"n": [1.5, None], "d": [datetime(2024, 1, 2), datetime(2024, 1, 31)]}
    with pytest.raises(DecibanError, match="row 1, column 'd': '02/01/2024' is not a number"):
        columns_of(source, {"d": "number"})


@pytest.mark.parametrize("first", [1, None])
def test_later_pieces_may_bring_fractions(first):
    pieces = [pa.table({"n": [first]}), pa.table({"n": [2.5]})]
    assert columns_of(as_source(iter(pieces)), {"n": "number"}) == {"n": [first, 2.5]}
    with replayable(as_source(iter(pieces))) as source:
        assert columns_of(source) == columns_of(as_source(pieces)) == {"n": [first, 2.5]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1], "b": [1, 2]}, "'b' has 2 values, but 'a' has 1"),
        ({"a": 1}, "For a single row"),
        ([], "no rows"),
        (7, "type int"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns named 'a'"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(DecibanError, match=message):
        as_source(data).names()
