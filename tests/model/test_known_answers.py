"""Plain models against sums by hand and against Weka."""

import json
from pathlib import Path

import numpy as np
import pytest
from shared_data import shared, shared_names

import deciban

D = {"x": [0, 2, 4, 6], "y": list("aabb")}
WIDE = {f"x{j}": D["x"] for j in range(2000)}
EVEN = [0.5, 0.5]

CASES = {
    "unseen category": ({"x": list("uuv"), "y": list("aab")}, {}, {"x": "w"}, [2 / 3, 1 / 3]),
    "mixed columns": (
        {"c": list("rrgg"), "x": [1, 3, 5, 7], "y": list("aabb")},
        {},
        {"c": "r", "x": 4},
        [0.75, 0.25],
    ),
    "NaN": (D, {}, {"x": np.nan}, EVEN),
    "None": (D, {}, {"x": None}, EVEN),
    "far outside": (D, {}, {"x": 20}, [0, 1]),
    "no variance": ({"x": [5, 5, 5], "y": list("abb")}, {}, {"x": 5}, [1 / 3, 2 / 3]),
    "one class": ({"x": [1, 2], "y": list("aa")}, {}, {"x": 9}, [1]),
    "wide": (WIDE | {"y": D["y"]}, {}, dict.fromkeys(WIDE, 3), EVEN),
    "no smoothing": (
        {"p": [2, 0], "q": [0, 2], "y": list("ab")},
        {"families": {"*": "multinomial"}, "alpha": 0},
        {"p": 0, "q": 1},
        [0, 1],
    ),
    "every class ruled out": (
        {"p": [2, 0, 0], "q": [0, 2, 1], "y": list("abb")},
        {"families": {"*": "multinomial"}, "alpha": 0},
        {"p": 1, "q": 1},
        [1 / 3, 2 / 3],
    ),
    "a count that never occurs": (
        {"x": [0] * 1000, "y": ["a"] * 900 + ["b"] * 100},
        {"families": {"x": "poisson"}},
        {"x": 1},
        [0.9, 0.1],
    ),
    "imbalance": ({"x": [5] * 10, "y": list("aaaaaaaaab")}, {"prior": "uniform"}, {"x": 5}, EVEN),
    "the same value in two columns": (
        {"p": list("ttff"), "q": list("fftt"), "y": list("aabb")},
        {},
        {"p": "t", "q": "t"},
        EVEN,
    ),
    "absent words": (
        {"t": ["x y", "x"], "y": list("ab")},
        {"families": {"t": "bernoulli"}},
        {"t": "x"},
        [1 / 3, 2 / 3],
    ),
    "no evidence": (
        {"t": ["red", "blue"], "y": list("ab")},
        {"families": {"t": "text"}},
        {"t": "zzz"},
        EVEN,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_small_cases_as_a_table_and_as_one_row(name):
    table, options, row, wanted = CASES[name]
    model = deciban.train(table, plain=True, **options)
    assert model.predict_proba([row])[0] == pytest.approx(wanted, abs=1e-9)
    assert list(model.predict_one(row).values()) == pytest.approx(wanted, abs=1e-9)
    assert model.predict([row])[0] == model.classes[np.argmax(wanted)]


@pytest.mark.parametrize(("alpha", "no"), [(0, 0.7954), (1, 0.7201)])
def test_the_textbook_sum(alpha, no):
    path = Path(__file__).parents[2] / "examples" / "play-tennis.csv"
    model = deciban.train(path, plain=True, alpha=alpha)
    table = deciban.read(path)
    row = table.to_pylist()[1] | {table.column_names[1]: "cool"}  # Sunny, cool, high and windy.
    assert model.predict_one(row)["no"] == pytest.approx(no, abs=5e-5)


def test_the_label_in_a_scored_table_is_not_evidence():
    model = deciban.train(D, plain=True)
    assert (model.predict_proba(D | {"y": list("bbaa")}) == model.predict_proba(D)).all()


def test_a_word_of_one_class_only_is_listed():
    table = {"t": ["prize", "agenda"], "y": ["spam", "ham"]}
    (term,) = deciban.train(table, plain=True, families={"t": "text"}).summary()["terms"]
    assert [[one["word"] for one in own] for own in term["words"]] == [["agenda"], ["prize"]]


@pytest.mark.parametrize("name", shared_names("weka/posteriors/*.csv"))
def test_posteriors_equal_wekas(name):
    head, *lines = shared(f"weka/posteriors/{name}").read_text("utf-8").splitlines()
    path = shared(f"tables/{name.removesuffix('.csv')}.arff")
    families = {"Instance_name": "categorical"} if name == "splice.csv" else {}
    model = deciban.train(path, plain=True, prior="laplace", families=families)
    order = [head.split(",").index(str(label)) for label in model.classes]
    wanted = np.loadtxt(lines, delimiter=",")[:, order]
    assert model.predict_proba(path)[: len(wanted)] == pytest.approx(wanted, abs=1e-9)


def test_mdl_cuts_equal_wekas():
    for name, wanted in json.loads(shared("weka/mdl-cuts.json").read_text("utf-8")).items():
        families = dict.fromkeys(wanted, deciban.Binned("mdl"))
        model = deciban.train(shared(f"tables/{name}.arff"), plain=True, families=families)
        found = {term["term"]: term.get("edges") for term in model.summary()["terms"]}
        for column, cuts in wanted.items():
            assert found[column] == pytest.approx(cuts, rel=1e-12), (name, column)
