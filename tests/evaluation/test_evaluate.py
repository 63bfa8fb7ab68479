"""The ways to call `evaluate`, its notes and its refusals."""

import subprocess
import sys
from pathlib import Path

import pytest

import deciban
from deciban import limits

TENNIS = Path(__file__).parents[2] / "examples" / "play-tennis.csv"
D = {"x": [0, 2, 4, 6], "y": ["a", "a", "b", "b"]}


def test_a_model_its_file_and_a_test_source_agree(tmp_path):
    model = deciban.train(TENNIS, plain=True)
    model.save(tmp_path / "model")
    found = deciban.evaluate(TENNIS, model=model)
    assert (found.method, found.folds, found.confusion) == ("model", None, [[4, 1], [0, 9]])
    assert found == deciban.evaluate(TENNIS, model=tmp_path / "model", ignore=[], families=None)
    tested = deciban.evaluate(TENNIS, test=TENNIS, plain=True)
    assert tested.to_dict() == found.to_dict() | {"method": "test"}


def test_a_saved_model_takes_another_prior_and_weights():
    model = deciban.train({"x": [5, 5, 5], "y": ["a", "b", "b"]}, plain=True)
    rows = {"x": [5, 5], "w": [3, 1], "y": ["a", "b"]}
    assert deciban.evaluate(rows, model=model, row_weight="w").accuracy == 0.25
    assert deciban.evaluate(rows, model=model, row_weight="w", prior={"a": 0.9}).accuracy == 0.75


@pytest.mark.parametrize("plain", [True, False])
def test_notes_appear_once_and_point_at_the_caller(tmp_path, plain):
    rows = {"id": range(110), "x": [k % 7 for k in range(110)], "y": ["a", "b"] * 55}
    with pytest.warns(deciban.DecibanWarning) as caught:
        found = deciban.evaluate(rows, plain=plain, report=tmp_path / "report.html")
    assert [str(one.message) for one in caught] == found.warnings
    assert len(found.warnings) == 1
    assert "'id' is left out" in found.warnings[0]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 to 1,000"),
        ({"folds": 10**9}, "from 2 to 1,000"),
        ({"folds": 2.5}, "whole number"),
        ({}, "5 folds need as many labelled rows, but there are only 4"),
        ({"plane": True}, "Did you mean 'plain'"),
        ({"folds": 2, "positive": "c"}, "no class 'c'"),
        ({"folds": 2, "prior": {"c": 0.5}}, "no class 'c'"),
        ({"test": {"x": [1]}}, "lacks the labels"),
        ({"test": {"x": [1], "y": [None]}}, "no rows to evaluate"),
        ({"test": D, "model": "any"}, "leave out test"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(deciban.DecibanError, match=message):
        deciban.evaluate(D, plain=True, **options)


def test_a_saved_model_refuses_what_it_cannot_honour():
    model = deciban.train(D, plain=True)
    with pytest.raises(deciban.DecibanError, match="leave out 'alpha'"):
        deciban.evaluate(D, model=model, alpha=0)
    with pytest.raises(deciban.DecibanError, match="predicts 'y', not 'x'"):
        deciban.evaluate(D, "x", model=model)


def test_too_few_groups_no_labels_and_too_many_classes(monkeypatch):
    with pytest.raises(deciban.DecibanError, match="3 folds need as many groups"):
        deciban.evaluate({"g": [1, 1, 2, 2]} | D, folds=3, group="g")
    with pytest.raises(deciban.DecibanError, match="no row has a label"):
        deciban.evaluate(D | {"y": [None] * 4}, plain=True)
    monkeypatch.setattr(limits, "EVALUATED_CLASSES", 1)
    with pytest.raises(deciban.DecibanError, match="more classes than"):
        deciban.evaluate(D, folds=2, plain=True)


def test_a_bad_cell_is_named_by_its_row_in_the_source(tmp_path):
    rows, report = {"n": [1] * 16 + [-1, 2], "y": ["a", "b"] * 9}, tmp_path / "report.html"
    report.write_text("old")
    with pytest.raises(deciban.DecibanError, match="Row 17 "):
        deciban.evaluate(rows, plain=True, families={"n": "poisson"}, report=report)
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == ["old"]


def test_a_plain_evaluation_loads_no_heavy_library(tmp_path):
    code = (
        "import sys, deciban; deciban.evaluate(sys.argv[1], plain=True, report=sys.argv[2]);"
        "print({'sklearn', 'scipy', 'pandas'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, TENNIS, tmp_path / "report.html"]
    assert subprocess.check_output(command, text=True) == "set()\n"
