"""`monotone` is a guarantee: for every row, and after every change to the counts."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from shared_data import shared
from sklearn.isotonic import IsotonicRegression

import deciban
from deciban import DecibanError
from deciban.cli.process import run

GRADES = ["low", "fair", "high", "top", "unused"]
START = np.datetime64("2024-01-01", "s")
RISING = {"debt": "bad", "income": "good", "day": "bad", "grade": "bad"}
LADDERS = {
    "debt": [-np.inf, -1e9, *np.linspace(-3, 3, 80), 1e9, np.inf],
    "income": list(range(-2, 15)),
    "day": [START + np.timedelta64(hours, "h") for hours in range(-2000, 12_000, 131)],
    "grade": GRADES,
}


def loans(rows, seed, turn=1):
    """Every constrained column also goes the wrong way somewhere, alone and with `kind`."""
    random = np.random.default_rng(seed)
    debt, income, kind = (
        random.normal(size=rows),
        random.integers(12, size=rows),
        random.integers(2, size=rows),
    )
    hours, grade = random.integers(8000, size=rows), random.integers(4, size=rows)
    odds = debt + np.sin(4 * debt) + 2 * debt * (kind - 0.5) - income / 6 + income % 2
    odds += hours / 4000 + (hours % 24 > 12) + np.array([-1, 0.5, 0, 1])[grade] - 1
    return pd.DataFrame(
        {
            "debt": np.where(random.random(rows) < 0.1, np.nan, debt),
            "income": income,
            "day": START + hours * 3600,
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "kind": pd.Categorical(kind.astype(str)),
            "other": debt + random.normal(size=rows),
            "y": np.where(random.random(rows) < 1 / (1 + np.exp(-turn * odds)), "bad", "good"),
        }
    )


def assert_monotone(model, rows, rising=RISING):
    for name, label in rising.items():
        ladder = LADDERS[name]
        asked = rows.loc[rows.index.repeat(len(ladder))].assign(**{name: ladder * len(rows)})
        chances = model.predict_proba(asked)[:, model.classes.index(label)].reshape(len(rows), -1)
        assert np.diff(chances).min() >= -1e-15
        first = asked[: len(ladder)].to_dict("records")
        assert np.diff([model.predict_one(row)[label] for row in first]).min() >= -1e-15


@pytest.mark.parametrize("seed", range(12))
def test_it_holds_after_learning_forgetting_merging_and_saving(seed):
    random = np.random.default_rng(seed)
    rows, against = loans(random.choice([30, 400, 3000]), seed), loans(500, seed + 50, -1)
    options = {
        "plain": seed % 2,
        "alpha": [None, 0, 2][seed % 3],
        "families": {"debt": deciban.Binned(edges=[-1, 0, 0.5, 2])} if seed % 4 == 1 else {},
        "prior": random.choice(["empirical", "uniform"]).item(),
    }
    model, fresh = deciban.train(rows, monotone=RISING, **options), loans(12, 99)
    assert_monotone(model, fresh)
    assert_monotone(deciban.merge([model, deciban.train(against, like=model)]), fresh)
    model.learn(against[20:])
    for row in against[:20].to_dict("records"):
        model.learn(row)
    assert_monotone(model, fresh)
    model.forget(rows)
    assert_monotone(pickle.loads(pickle.dumps(model)), fresh)
    model.learn(loans(50, 7).assign(y="another"))
    assert_monotone(model, fresh, {"debt": "bad", "grade": "bad"})


def test_the_columns_still_speak_and_would_not_be_monotone_unasked():
    rows = loans(3000, 0)
    summary = deciban.train(rows, monotone=RISING).summary()
    assert min(summary["importances"][name] for name in RISING) > 0.02
    assert any({"debt", "kind"} <= set(term["columns"]) for term in summary["terms"])
    with pytest.raises(AssertionError):
        assert_monotone(deciban.train(rows), rows[:12], {"debt": "bad"})


def test_a_plain_model_is_scikit_learns_isotonic_regression_and_a_gap_stands_apart():
    rows = loans(2000, 0)[["income", "y"]]
    bins = {"income": deciban.Binned(edges=np.arange(11) + 0.5)}
    model = deciban.train(rows, plain=True, alpha=0, families=bins, monotone={"income": "good"})
    wanted = IsotonicRegression().fit(rows.income, rows.y == "good").predict(range(12))
    assert model.predict_proba({"income": range(12)})[:, 1] == pytest.approx(wanted)
    rows = loans(2000, 0)[["debt", "y"]]
    rows.loc[rows.debt.isna(), "y"] = "good"
    model = deciban.train(rows, monotone={"debt": "bad"})
    gap, least = model.predict_proba({"debt": [None, -9]})[:, 0]
    assert gap < least


def test_an_order_comes_from_polars_parquet_arff_and_booleans(tmp_path):
    rows = loans(1000, 0)[["grade", "y"]]
    rows.to_parquet(tmp_path / "rows.parquet")
    header = (
        f"@relation r\n@attribute grade {{{','.join(GRADES)}}}\n@attribute y {{bad,good}}\n@data\n"
    )
    (tmp_path / "rows.arff").write_text(header + rows.to_csv(header=False, index=False))
    enum = pl.DataFrame(rows.astype(str).to_dict("list")).cast({"grade": pl.Enum(GRADES)})
    options, asked = {"plain": True, "monotone": {"grade": "bad"}}, {"grade": GRADES}
    wanted = deciban.train(rows, **options).predict_proba(asked)
    for source in (enum, tmp_path / "rows.parquet", tmp_path / "rows.arff"):
        assert deciban.train(source, **options).predict_proba(asked) == pytest.approx(wanted)
    flags = deciban.train(rows.assign(grade=rows.y == "good"), **options)
    assert flags.predict_one({"grade": True}) == flags.predict_one({"grade": False})


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"monotone": {"kind": "bad"}}, "has no order"),
        ({"monotone": {"debt": "awful"}}, "awful"),
        ({"monotone": {"dept": "bad"}}, "dept"),
        ({"monotone": {"y": "bad"}}, "the target"),
        ({"monotone": ["debt"]}, "must be a dict"),
        ({"monotone": {"debt": "bad"}, "ignore": ["debt"]}, "ignored"),
        ({"monotone": {"day": "bad"}, "time": "day"}, "the time"),
        ({"monotone": {"debt": "bad"}, "families": {"debt": "gaussian"}}, "kernel, binned"),
        ({"monotone": {"debt": "low"}, "target": "grade"}, "two classes"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(options, words, plain):
    with pytest.raises(DecibanError, match=words):
        deciban.train(loans(100, 0), plain=plain, **options)


def test_the_commands_take_it_and_show_it(tmp_path, capsys):
    loans(500, 0).to_parquet(data := str(tmp_path / "rows.parquet"))
    flags = ["--monotone", "debt=bad", "--monotone", "grade=bad", "--plain"]
    model = str(tmp_path / "model")
    assert run(["train", data, "-o", model, *flags]) == 0
    assert "more never speaks against bad" in " ".join(capsys.readouterr().out.split())
    assert run(["show", model]) == run(["explain", model, data, "--steps"]) == 0
    assert "isotonic fit" in capsys.readouterr().out
    assert_monotone(deciban.load(model), loans(5, 1), {"debt": "bad", "grade": "bad"})


def test_on_real_loans_it_costs_little():
    table = deciban.read(shared("large/card_default.parquet"))
    train, test = (
        table.filter(pa.compute.equal(table["split"], one)).drop_columns("split")
        for one in ("train", "test")
    )
    safe = max(set(labels := train["label"].to_pylist()), key=labels.count)
    free, bound = (
        deciban.evaluate(train, "label", test=test, monotone=monotone).roc_auc
        for monotone in (None, dict.fromkeys(["LIMIT_BAL", "PAY_AMT1"], safe))
    )
    assert free - bound <= 0.003


def test_dates_can_be_edges():
    bins = {"day": deciban.Binned(edges=["2024-03-01", datetime.date(2024, 6, 1)])}
    model = deciban.train(loans(300, 0)[["day", "y"]], plain=True, families=bins)
    assert (
        model.explain({"day": "2024-04-05"})["value"][-1].as_py()
        == "2024-04-05 (2024-03-01 to 2024-06-01)"
    )


def test_the_intervals_of_pandas_cut_keep_their_order():
    x = np.random.default_rng(0).uniform(0, 30, 600)
    frame = pd.DataFrame({"band": pd.cut(x, [0, 5, 10, 20, 30]), "y": (x > 5) & (x < 20)})
    model = deciban.train(frame, monotone={"band": True})
    risks = model.predict_proba(frame.sort_values("band"))[:, 1]
    assert (np.diff(risks) >= 0).all() and risks[-1] > risks[0] + 0.3


@pytest.mark.parametrize("plain", [True, False])
def test_the_first_rows_may_lack_the_class(plain):
    model = deciban.train({"x": [1.0, 2, 3], "y": ["good"] * 3}, monotone={"x": "bad"}, plain=plain)
    model.learn({"x": [1.0, 1, 1, 3], "y": ["bad"] * 4})
    risks = model.predict_proba({"x": [1.0, 2, 3]})[:, 0]
    assert (np.diff(risks) >= -1e-12).all()
