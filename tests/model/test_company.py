"""Cells whose answer once depended on their neighbours, or on the way in, with the right values."""

import datetime as dt
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import deciban
from deciban import DecibanError, DecibanWarning
from deciban.naive_bayes import NaiveBayes


def loans(omits):
    """A gap in the income means bad, and the city nothing."""
    rows = [{"city": "ab"[n % 2], "income": None, "loan": "bad"} for n in range(100)]
    rows += [{"city": "ab"[n % 2], "income": 30.0 + n % 9, "loan": "good"} for n in range(200)]
    return [{k: v for k, v in row.items() if v is not None or not omits} for row in rows]


def as_lines(rows, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("form", [lambda rows, _: rows, lambda rows, _: iter(rows), as_lines])
@pytest.mark.parametrize("omits", [False, True])
def test_an_absent_key_is_absent_unless_training_wrote_gaps_so(omits, form, tmp_path):
    model = deciban.train(form(loans(omits), tmp_path / "loans.jsonl"), "loan")
    model.save(tmp_path / "model")
    rows = [{"city": "a"}, {"city": "a", "income": None}, {"city": "a", "income": 33}]
    for each in (model, deciban.load(tmp_path / "model")):
        lacking, gap, _ = each.predict_proba(rows)[:, 0]
        assert gap > 0.95
        assert lacking == each.predict_one(rows[0])["bad"]
        assert lacking == (gap if omits else pytest.approx(1 / 3, abs=0.05))


def test_a_key_that_only_some_rows_lack_is_told_of_or_refused(recwarn):
    rows = [{"city": "a"}, {"city": "a", "income": 33}]
    with pytest.warns(DecibanWarning, match="lacks 'income'"):
        deciban.train(loans(False), "loan").predict(rows)
    with pytest.raises(DecibanError, match="lacks 'income'"):
        deciban.train(loans(False), "loan").predict(rows, strict=True)
    assert deciban.train(loans(True), "loan").predict(rows, strict=True).tolist() == ["bad", "good"]


def test_merged_models_know_of_omitted_gaps_from_either():
    first, second = (deciban.train(loans(omits), "loan", plain=True) for omits in (False, True))
    for models in ([first, second], [second, first]):
        assert len(deciban.merge(models).predict([{"city": "a"}], strict=True)) == 1


@pytest.mark.parametrize(
    ("training", "cell", "stray"),
    [
        (["7.500,50", "7,25"], "7.500", "8.5"),
        (["7,500.50", "7.25"], "7,500", "8,5"),
        (["31/12/2024", "31/01/2024"], "01/12/2024", "12/31/2024"),
        (["31.12.2024", "31.01.2024"], "01.12.2024", "12.31.2024"),
    ],
)
def test_a_stray_cell_changes_no_other(training, cell, stray, tmp_path):
    path = tmp_path / "t.tsv"
    path.write_text("x\ty\n" + f"{training[0]}\ta\n{training[1]}\tb\n" * 3)
    model = deciban.train(path, plain=True)
    assert model.predict([{"x": cell}]).tolist() == ["a"]
    for cells in ([cell, stray], [stray, cell]):
        path.write_text("x\tid\n" + "".join(f"{text}\t1\n" for text in cells))
        rows = [{"x": text} for text in cells]
        for source in (path, rows, pd.DataFrame(rows), as_lines(rows, tmp_path / "t.jsonl")):
            with pytest.raises(DecibanError, match=f"'{cell}' can be read in two ways"):
                model.predict(source)


def test_inner_dicts_are_columns_in_training_too(tmp_path):
    rows = [
        {"address": {"city": city, "zip": n % 3}, "age": n % 5, "y": city}
        for n, city in enumerate(["Oslo", "Riga"] * 10)
    ]
    row, answers = {"address": {"city": "Oslo"}}, []
    for source in (as_lines(rows, tmp_path / "t.jsonl"), rows, pd.DataFrame(rows)):
        answers.append(deciban.train(source, plain=True).predict_one(row)["Oslo"])
        ignoring = deciban.train(source, plain=True, ignore=["address"]).summary()
        assert [column["name"] for column in ignoring["columns"]] == ["age"]
    assert answers == pytest.approx([11 / 12] * 3)
    for source in (rows, pd.DataFrame(rows)):
        kept = deciban.train(rows).predict_batches(source, keep=["address"]).read_all()
        assert kept["address"].to_pylist() == [each["address"] for each in rows]


FORMS = {
    "list": lambda rows, _: rows,
    "iterator": lambda rows, _: iter(rows),
    "frame": lambda rows, _: pd.DataFrame(rows),
    "lines": as_lines,
}


def homes():
    """A bad loan has no address, or one without an income."""
    rows = []
    for n, row in enumerate(loans(False)):
        loan = row.pop("loan")
        address = None if loan == "bad" and n % 6 == 0 else row
        rows.append({"address": address, "age": n % 5, "loan": loan})
    return rows


@pytest.mark.parametrize("form", [*FORMS, "arrow"])
def test_none_in_place_of_an_inner_dict_is_no_column(form, tmp_path):
    source = FORMS.get(form, lambda rows, _: pa.Table.from_pylist(rows))
    rows, path = homes(), tmp_path / "homes.jsonl"
    model, usual = deciban.train(source(rows, path), "loan"), deciban.train(rows)
    columns = {column["name"] for column in model.summary()["columns"]}
    assert columns == {"address.city", "address.income", "age"}
    alone = [usual.predict_one(row)["bad"] for row in rows]
    assert model.predict_proba(pa.Table.from_pylist(rows))[:, 0] == pytest.approx(alone)
    assert usual.predict_proba(source(rows, path))[:, 0] == pytest.approx(alone)
    named = deciban.train(source(rows, path), "loan", families={"address": "categorical"})
    families = {column["name"]: column["family"] for column in named.summary()["columns"]}
    assert families["address.income"] == "categorical"


@pytest.mark.parametrize("form", FORMS)
def test_an_inner_dict_lends_no_key_to_its_neighbours(form, tmp_path):
    model = deciban.train([row for row in homes() if row["address"]])
    inner = {"city": "a"}, {}, {"income": None}, {"income": "33"}, {"income": 33.0}
    rows = [{"age": 1, "address": address} for address in inner]
    together = model.predict_proba(FORMS[form](rows, tmp_path / "new.jsonl"))[:, 0]
    assert together == pytest.approx([model.predict_one(row)["bad"] for row in rows])
    assert together[0] < 0.5 < together[2]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_inner_dicts_are_kept_whole(form, tmp_path):
    rows, path = [row | {"tags": {"n": 1}} for row in homes()], tmp_path / "answers.jsonl"
    model, addresses = deciban.train(homes()), [row["address"] for row in rows]
    kept = model.predict_batches(form(rows), keep=["address", "tags"]).read_all().to_pydict()
    assert (kept["address"], kept["tags"]) == (addresses, [{"n": 1}] * len(rows))
    deciban.evaluate(form(rows), "loan", plain=True, predictions=path, keep=["address"])
    assert [json.loads(line)["address"] for line in path.read_text().splitlines()] == addresses


def test_the_estimator_reads_inner_dicts_as_the_model_does():
    frame = pd.DataFrame([row for row in homes() if row["address"]])
    estimator = NaiveBayes().fit(frame[["address", "age"]], frame["loan"])
    rows = [{"address": {"city": "a"}, "age": 1}, {"address": {"income": None}, "age": 1}]
    alone = [estimator.model_.predict_one(row)["bad"] for row in rows]
    assert estimator.predict_proba(pd.DataFrame(rows))[:, 0] == pytest.approx(alone)
    assert alone[0] < 0.5 < alone[1]


def test_a_column_that_had_both_values_and_dicts_takes_new_keys():
    rows = [row | {"city": {"name": "c"}} if n % 3 else row for n, row in enumerate(loans(False))]
    new = {"city": {"name": "c", "zip": 1}, "income": 33}
    assert deciban.train(rows, "loan").predict([new, new]).tolist() == ["good", "good"]


def test_dicts_that_were_empty_in_training_may_fill_later():
    model = deciban.train([{"tags": {}} | row for row in loans(False)])
    rows = [{"tags": {"new": 1}, "city": "a", "income": 33}] * 2
    assert model.predict_batches(rows, keep=["tags.new"]).read_all()["tags.new"].to_pylist() == [
        1,
        1,
    ]


def test_training_like_another_model_remembers_omitted_gaps():
    first = deciban.train(loans(False))
    second, rows = deciban.train(loans(True), like=first), loans(False)
    assert second.predict_proba(rows) == pytest.approx(first.predict_proba(rows))


@pytest.mark.parametrize("column", ["city", "income"])
def test_a_row_is_not_forgotten_without_a_cell_that_it_was_learned_with(column):
    model, row = deciban.train(loans(False)), loans(False)[0]
    before = model.predict_one(row)
    with pytest.raises(DecibanError, match="learned with cells that they lack"):
        model.forget(lacking := {name: cell for name, cell in row.items() if name != column})
    model.learn(lacking), model.forget(lacking)
    assert model.predict_one(row) == pytest.approx(before)


@pytest.mark.parametrize("omits", [False, True])
def test_a_dict_in_place_of_a_value_is_refused_by_every_way_in(omits, tmp_path):
    model = deciban.train(loans(omits), "loan")
    good, bad = {"city": "a", "income": 31, "income.1": 5}, {"city": "a", "income": {"net": 31}}
    assert model.predict([good, good]).tolist() == ["good", "good"]
    with pytest.raises(DecibanError, match="'income' takes a single value"):
        model.predict_one(bad)
    for rows in ([bad, bad], [good, bad]):
        for source in (rows, as_lines(rows, tmp_path / "new.jsonl"), pd.DataFrame(rows)):
            with pytest.raises(DecibanError, match="'income'"):
                model.predict(source)
    model.save(tmp_path / "m")
    line = [sys.executable, "-m", "deciban", "predict", tmp_path / "m", "--json"]
    lines = as_lines([good, bad], tmp_path / "new.jsonl").read_text()
    piped = subprocess.run(line, input=lines, capture_output=True, text=True, check=False)
    assert (piped.returncode, len(piped.stdout.splitlines())) == (2, 1)
    assert "'income' takes a single value" in piped.stderr


@pytest.mark.parametrize(
    "cells",
    [
        np.float32([0.1, 0.7]),
        np.float32([100000.1, 1234567.5]),
        np.float32([1e-4, 3e-7]),
        pd.to_timedelta([1, 25], "h").as_unit("ns"),
        pd.to_timedelta([1, 25], "h").as_unit("s"),
        pd.Categorical(pd.to_timedelta([1, 25], "h")),
        pd.Categorical(np.float32([0.1, 0.7])),
    ],
    ids=repr,
)
def test_typed_categories_are_the_same_in_a_frame_and_in_its_rows(cells, tmp_path):
    frame = pd.concat([pd.DataFrame({"x": cells, "y": ["a", "b"]})] * 10, ignore_index=True)
    rows = frame.to_dict("records")
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, rows, tmp_path / "t.csv"):
        model = deciban.train(source, plain=True, families={"x": "categorical"})
        answers = [model.predict_proba(each)[0, 0] for each in (frame, rows, source)]
        assert [*answers, model.predict_one(rows[0])["a"]] == pytest.approx([11 / 12] * 4)


def test_a_stored_model_knows_its_typed_categories_in_any_type():
    model = deciban.load(Path(__file__).parents[1] / "promises/models/2-typed-categories.model")
    for name, cells in {
        "single": [0.1, np.float32(0.1), float(np.float32(0.1))],
        "widened": [np.float32(0.1), float(np.float32(0.1)), "0.10000000149011612"],
        "wait": [dt.timedelta(1), pd.Timedelta(days=1), np.timedelta64(1, "D"), "1 days 00:00:00"],
    }.items():
        (answer,) = {model.predict_one({name: cell})["a"] for cell in cells}
        assert answer > 0.9
    assert model.predict_one({"single": 1234567.5})["c"] > 0.7
