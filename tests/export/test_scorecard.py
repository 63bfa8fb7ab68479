import math
from pathlib import Path

import by_hand
import engines
import numpy as np
import pytest
from export import made_up_models
from made_up import embedded

import deciban


@pytest.mark.parametrize("name", made_up_models.RECIPES)
def test_it_is_enough_to_work_out_a_row(name):
    model, table = made_up_models.model(name), made_up_models.awkward(name)[280:]
    card = engines.scorecard(model)
    worked = [by_hand.probabilities(card, row) for row in table.to_pylist()]
    np.testing.assert_allclose(worked, model.predict_proba(table), rtol=0, atol=1e-9)


def test_vectors():
    x, y = embedded(300)
    card = engines.scorecard(model := deciban.train({"v": x, "y": y}))
    assert by_hand.probabilities(card, {"v": x[0].tolist()}) == pytest.approx(
        model.predict_proba({"v": x[:1]})[0]
    )


def test_a_line_of_the_textbook_table():
    model = deciban.train(Path(__file__).parents[2] / "examples" / "play-tennis.csv", plain=True)
    (line,) = [line for line in engines.scorecard(model) if line["value_1"] == "sunny"]
    assert (line["term"], line["label"], line["count"]) == ("outlook", "outlook = sunny", "5")
    difference = float(line["decibans_no"]) - float(line["decibans_yes"])
    assert difference == pytest.approx(10 * math.log10((4 / 8) / (3 / 12)))


def test_each_line_counts_its_own_rows():
    rows = {"p": list("uuuv"), "q": list("wxxz"), "n": [1.0, None, 3, 4], "y": list("abab")}
    card = engines.scorecard(deciban.train(rows, plain=True))
    counts = {line["value_1"] or line["kind"]: line["count"] for line in card}
    assert [counts[name] for name in [*"uvwxz", "centre"]] == list("311213")


def test_a_spreadsheet_runs_none_of_its_text():
    card = engines.scorecard(deciban.train({"=A1": ["@x", "+y"], "y": ["=1", "b"]}, plain=True))
    texts = [line[name] for line in card for name in ("term", "label", "column_1", "value_1")]
    assert "'@x" in texts and not any(text.startswith(("=", "@", "+")) for text in texts)
