import math
from pathlib import Path

import numpy as np
import pytest

import deciban
from deciban.families.registry import nameable
from deciban.inspection.steps import from_logarithm, worked_steps
from deciban.model.model import predictor_of
from deciban.predict.highlights import highlighted

DAY = "--set outlook=sunny --set temperature=cool --set humidity=high --set wind=strong"


def test_signed_bars_for_the_prediction_against_the_runner_up(cli):
    lines = cli(f"explain tennis.model {DAY}").lines
    assert lines[:2] == ["Prediction: no", "Probabilities: no 0.7201, yes 0.2799"]
    assert "outlook = sunny +3.0 │" + "█" * 15 in lines
    assert "temperature = cool -1.2 ██████│" in lines
    assert lines[-1] == "total +4.1 odds of 2.57 to 1"


def test_positive_turns_the_argument_round(cli):
    found = cli(f"explain tennis.model {DAY} --positive yes --json").json()
    assert (found["prediction"], found["class"], found["against"]) == ("no", "yes", "no")
    assert found["reasons"][0]["decibans"] == pytest.approx(10 * math.log10((3 / 12) / (4 / 8)))


def test_reasons_add_up_to_the_odds_also_when_cut(cli):
    cli("train tickets.csv -o m")
    found = cli("explain m new-tickets.csv --row 4 --top 2 --prior uniform --json").json()
    logs = deciban.load("m").predict_log_proba("new-tickets.csv", prior="uniform")[3]
    second, first = np.sort(logs)[-2:]
    parts = [found["prior"], *(reason["decibans"] for reason in found["reasons"]), found["rest"]]
    assert len(parts) == 4
    assert sum(parts) == pytest.approx(found["decibans"])
    assert sum(parts) == pytest.approx((first - second) * 10 / math.log(10))


def test_rows_count_from_one_across_files(cli, refused):
    twice = "explain tennis.model play-tennis.csv play-tennis.csv"
    assert any("outlook = overcast" in line for line in cli(f"{twice} --row 17").lines)
    assert "--row" in cli(twice).err
    assert "has 28 rows" in refused(f"{twice} --row 29")
    assert "at least 1" in refused(f"{twice} --row 0")


def test_words_are_coloured_in_place(cli, monkeypatch):
    data = {"t": ["lovely days", "awful days"], "y": ["good", "bad"]}
    deciban.train(data, plain=True, families={"t": deciban.Text(stem="english")}).save("m")
    monkeypatch.setenv("TERM", "xterm")
    result = cli("explain m --positive good --text", "LOVELY, awful day", terminal=True)
    assert "\x1b[1;32mLOVELY\x1b[0m, \x1b[1;4;31mawful\x1b[0m day" in result.out


def test_highlighting_shares_out_repeats_and_sums_overlaps():
    text = deciban.Text(stem="english", stop_words=["the"])
    model = deciban.train({"t": ["a", "b"], "y": ["a", "b"]}, plain=True, families={"t": text})
    evidence = {"dog": 2, "北": 1, "北京": 4}
    assert highlighted(
        model._counts.compiler.frozen(), "t", "The dögs dogs, DOG 北京", evidence
    ) == [
        ("The dögs ", 0),
        ("dogs", 1),
        (", ", 0),
        ("DOG", 1),
        (" ", 0),
        ("北", 5),
        ("京", 4),
    ]


def test_one_class_and_ruled_out_classes(cli):
    deciban.train({"x": ["u", "v"], "y": ["a", "a"]}, plain=True).save("one")
    assert "The model knows only this class." in cli("explain one --set x=u --steps").lines
    data = {"x": ["u", "v"], "z": ["u", "v"], "y": ["a", "b"]}
    deciban.train(data, plain=True, alpha=0).save("m")
    assert "total +∞" in cli("explain m --set x=u --steps").lines
    assert cli("explain m --set x=u --steps --json").json()["decibans"] > 1e308
    assert "no sum to divide by" in cli("explain m --set x=u --set z=v --steps").out


def test_textbook_steps(cli, refused):
    cli("train play-tennis.csv --plain --alpha 0 -o m")
    lines = cli(f"explain m {DAY} --steps").lines
    assert {"prior 5/14 0.3571", "outlook = sunny 3/5 0.6", "product 0.02057"} <= set(lines)
    assert "P(no) = 0.02057 / 0.02586 = 0.7954" in lines
    cli("train play-tennis.csv -o tuned")
    assert "--plain" in refused(f"explain tuned {DAY} --steps")


def test_steps_for_a_value_too_rare_for_the_summary(cli):
    values = [f"v{at}" for at in range(150)] * 2 + ["rare", "v0"]
    Path("d.csv").write_text(
        "x,y\n" + "".join(f"{v},{'ab'[at % 2]}\n" for at, v in enumerate(values)), encoding="utf-8"
    )
    cli("train d.csv --plain --family x=categorical -o m")
    assert "x = rare (1 + 1)/(151 + 151) 0.006623" in cli("explain m --set x=rare --steps").lines


def test_products_too_small_for_a_float():
    assert from_logarithm(math.log(2.5) - 1000 * math.log(10)) == "2.5e-1000"


def _evaluated(formula):
    """A printed formula's value, by Python's own arithmetic."""
    for word in ("mean ", "sd ", "rate "):
        formula = formula.replace(word, "")
    names = {
        "normal": lambda x, m, s: math.exp(-(((x - m) / s) ** 2) / 2) / s / math.sqrt(2 * math.pi),
        "poisson": lambda x, rate: rate**x * math.exp(-rate) / math.factorial(x),
    }
    return eval(formula.replace(";", ",").replace("^", "**"), names)


@pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")
@pytest.mark.parametrize(("alpha", "prior"), [(1, "laplace"), (0.3, "uniform"), (0, "empirical")])
@pytest.mark.parametrize(
    "family",
    [
        *(name for name in nameable() if name != "text"),
        deciban.Binned("width", bins=4),
        deciban.Text(),
        deciban.Text(family="bernoulli"),
        deciban.Text(family="complement", word_ngrams=2),
        deciban.Text(character_ngrams=(2, 3), presence=True, min_count=2),
    ],
    ids=lambda family: getattr(family, "family", None) or str(family)[:12],
)
def test_steps_give_the_models_probabilities(family, alpha, prior):
    random, size = np.random.default_rng(1), 150
    labels = random.integers(3, size=size)

    def column():
        if isinstance(family, deciban.Text):
            cells = [" ".join(f"w{k}" for k in random.poisson(1 + c, 4).clip(0, 4)) for c in labels]
        else:
            cells = random.poisson(1 + labels).clip(0, 4).tolist()
        return [None if random.random() < 0.1 else cell for cell in cells]

    data = {"a": column(), "b": column(), "w": random.uniform(0.5, 2, size), "y": labels}
    options = {"alpha": alpha, "prior": prior, "row_weight": "w", "column_weights": {"b": 0.5}}
    model = deciban.train(data, plain=True, families={"a": family, "b": family}, **options)
    unseen = "w1 new w1" if isinstance(family, deciban.Text) else 5
    rows = [{"a": a, "b": b} for a, b in zip(data["a"][:15], data["b"], strict=False)]
    for row in [*rows, {"a": unseen}, {"a": None, "b": None}]:
        predictor = predictor_of(model)
        steps = worked_steps(predictor, predictor.answer_row(row).rows, [0, 1, 2])
        shares = np.exp(steps.products - steps.total)
        assert shares == pytest.approx(list(model.predict_one(row).values()), abs=1e-9)
        for factor in steps.factors:
            if "absent words" not in factor.label.phrase:
                printed = [_evaluated(factor.formula(c)) for c in steps.shown]
                assert printed == pytest.approx(np.exp(factor.logarithms), rel=1e-3)
