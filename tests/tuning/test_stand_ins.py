"""A tuned model stays calibrated where a column is absent, or empty as it never was."""

import json
import math
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from made_up import embedded
from near_copies import categories, emptied, mixed, numbers, three_copies, true_rates
from shared_data import shared

import deciban
from deciban.model.model import counts_of

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")
LACKING = pytest.mark.parametrize("lacking", [pa.Table.drop_columns, emptied])


def log_loss(model, rows):
    true = [model.classes.index(label) for label in rows["y"].to_pylist()]
    return -model.predict_log_proba(rows)[np.arange(len(true)), true].mean()


@cache
def mixed_model():
    return deciban.train(mixed(3000))


@LACKING
@pytest.mark.parametrize("rows", [500, 20_000])
@pytest.mark.parametrize(
    "options",
    [{}, {"pairs": False}, {"monotone": {"*0": True}}],
    ids=["usual", "single", "monotone"],
)
def test_a_noisy_copy_gives_the_true_rates(lacking, rows, options):
    model, new = deciban.train(numbers(rows), **options), numbers(3000, 1)
    errors = model.predict_proba(lacking(new, ["exact0"]))[:, 1] - true_rates(
        new["noisy0"].to_numpy()
    )
    assert abs(errors).mean() < 0.05


@LACKING
@pytest.mark.parametrize("values", [3, 90])
def test_a_region_stands_in_for_its_city(lacking, values):
    model, new = deciban.train(categories(9000, values=values)), categories(1000, 1, values)
    is_good = np.array([int(name[1:]) % 3 == 0 for name in new["region"].to_pylist()])
    rates = 0.9 * np.where(is_good, 0.97, 0.1) + 0.1 * (0.97 + 0.1 + 0.1) / 3
    assert abs(model.predict_proba(lacking(new, ["city"]))[:, 1] - rates).mean() < 0.04


@pytest.mark.parametrize(
    "names",
    [
        ["exact0", "city"],
        ["exact0", "exact1", "city"],
        ["exact0", "noisy0"],
        ["exact0", "exact1", "noisy0", "noisy1", "city"],
    ],
)
def test_without_several_it_is_near_a_model_that_never_had_them(names):
    new, other = mixed(5000, 1).drop_columns(names), deciban.train(mixed(3000).drop_columns(names))
    assert log_loss(mixed_model(), new) < 1.08 * log_loss(other, new)


@LACKING
@pytest.mark.parametrize("seed", range(3))
def test_the_third_copy_speaks_where_the_two_better_ones_are_lacking(lacking, seed):
    model, new = deciban.train(three_copies(4000, seed)), three_copies(2000, 9)
    rates = model.predict_proba(lacking(new, ["exact0", "close0"]))[:, 1]
    assert abs(rates - true_rates(new["noisy0"].to_numpy())).mean() < 0.04


@pytest.mark.parametrize("families", [{"*": "gaussian"}, {"*": "kernel"}, {"noisy0": "gaussian"}])
def test_a_column_whose_family_is_named_stands_in_too(families):
    model, new = deciban.train(numbers(4000), families=families), numbers(2000, 1)
    rates = model.predict_proba(new.drop_columns(["exact0"]))[:, 1]
    assert abs(rates - true_rates(new["noisy0"].to_numpy())).mean() < 0.04


def test_a_region_stands_in_for_a_new_city_until_that_is_learned():
    model, row = deciban.train(categories(5000)), {"city": "new", "region": "r0"}
    expected = model.predict_one({"region": "r0"})[True]
    assert expected == pytest.approx(0.9 * 0.97 + 0.1 * 0.39, abs=0.03)
    for _ in range(30):  # The first calls compile only what the row touches.
        assert model.predict_one(row)[True] == pytest.approx(expected, abs=1e-12)
    assert model.predict_proba([row] * 50)[:, 1] == pytest.approx(expected, abs=1e-12)
    model.learn([row | {"y": False}] * 200)
    assert model.predict_one(row)[True] < 0.2


def test_a_title_stands_in_for_its_text():
    def notes(rows, seed):
        random = np.random.default_rng(seed)
        y = random.integers(2, size=rows)
        words = random.integers(30, size=(rows, 20)) + 8 * y[:, None] * (
            random.random((rows, 20)) < 0.6
        )
        texts = [[f"w{word}" for word in row] for row in words]
        return pa.table(
            {
                "body": [" ".join(t) for t in texts],
                "title": [" ".join(t[:6]) for t in texts],
                "y": y,
            }
        )

    new = notes(3000, 1).drop_columns(["body"])
    model, other = (
        deciban.train(notes(2000, 0)),
        deciban.train(notes(2000, 0).drop_columns(["body"])),
    )
    assert log_loss(model, new) < 1.06 * log_loss(other, new)
    empty = new[:20].append_column("body", pa.array([""] * 20))
    alone = [list(model.predict_one(row).values()) for row in empty.to_pylist()]
    np.testing.assert_allclose(alone, model.predict_proba(new[:20]), atol=1e-12)
    np.testing.assert_allclose(alone, model.predict_proba(empty), atol=1e-12)


def test_a_number_stands_in_for_a_vector():
    def table(seed):
        x, y = embedded(1500, seed=seed)
        return pa.table({"v": x.tolist(), "first": x[:, 0] - x[:, 1], "y": y})

    model, other = deciban.train(table(0)), deciban.train(table(0).drop_columns(["v"]))
    new = emptied(table(1), ["v"])
    assert log_loss(model, new) < 1.03 * log_loss(other, new)
    alone = [list(model.predict_one(row).values()) for row in new[:5].to_pylist()]
    np.testing.assert_allclose(alone, model.predict_proba(new[:5]), atol=1e-12)


def test_gaps_that_training_had_keep_their_meaning():
    table = numbers(4000)
    is_hidden = table["y"].to_numpy() & (np.arange(4000) % 3 == 0)
    model = deciban.train(
        table.set_column(0, "exact0", pa.array(table["exact0"].to_numpy(), mask=is_hidden))
    )
    assert model.predict_one({"exact0": None, "noisy0": -0.5})[True] > 0.8
    assert model.predict_one({"noisy0": -0.5})[True] == pytest.approx(
        true_rates(np.array([-0.5]))[0], abs=0.08
    )


def test_one_gap_in_training_does_not_switch_it_off():
    model = deciban.train(emptied(numbers(4000), ["exact0"], 0.001))
    rate = model.predict_one({"exact0": None, "noisy0": 1.5})[True]
    assert rate == pytest.approx(true_rates(np.array([1.5]))[0], abs=0.08)


def holed_rows():
    """Each has its own gaps and absent keys."""
    table, random = mixed(60, 2).drop_columns(["y"]), np.random.default_rng(0)
    rows = emptied(table, table.column_names, 0.15).to_pylist()
    return [
        {k: v for k, v in row.items() if k == "region" or random.random() > 0.15} for row in rows
    ]


def test_a_row_has_one_answer_and_exact_reasons_in_any_company():
    model, rows = mixed_model(), holed_rows()
    together, reasons = model.predict_log_proba(rows), model.explain(rows).to_pylist()
    for at, row in enumerate(rows):
        np.testing.assert_allclose(
            np.log(list(model.predict_one(row).values())), together[at], atol=1e-9
        )
        own = [entry | {"row": 0} for entry in reasons if entry["row"] == at]
        alone = model.explain([row]).to_pylist()
        assert [
            entry | {"decibans": pytest.approx(entry["decibans"], abs=1e-9)} for entry in own
        ] == alone
        sums = np.array([entry["decibans"] for entry in own]).reshape(-1, 3).sum(0)
        np.testing.assert_allclose(
            sums - sums[0], (together[at] - together[at, 0]) * 10 / math.log(10), atol=1e-8
        )


def test_the_reason_is_the_column_that_stands_in():
    model = deciban.train(categories(5000))
    (answer,) = (
        model.predict_batches([{"region": "r0"}], reasons=2, by_column=True).read_all().to_pylist()
    )
    assert (answer["prediction"], answer["reason_1"]) == (True, "region = r0")
    assert model.summary()["stand_ins"]["city"] == ["region"]


def test_whole_rows_are_scored_as_if_there_were_none():
    counts, new = counts_of(mixed_model()), mixed(50, 3)
    for row in new.to_pylist():
        assert counts.compiler.frozen() is counts.compiler.program(counts.readers.read(row))
    whole, holed = mixed_model().predict_proba(new), emptied(mixed(50, 4), ["exact0"])
    np.testing.assert_allclose(
        mixed_model().predict_proba(pa.concat_tables([new, holed]))[:50], whole, atol=1e-12
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_monotone_column_stays_so_while_it_stands_in(seed):
    table = numbers(600, seed, pairs=2)
    model = deciban.train(table, monotone={"noisy*": True})
    assert model.summary()["stand_ins"]["exact0"]
    model.learn(numbers(300, 9, pairs=2))
    for others in {"exact1": 0.3, "noisy1": -1.0}, {"noisy1": 2.0}, {"exact1": None}:
        rates = model.predict_proba([others | {"noisy0": x} for x in np.linspace(-4, 4, 200)])[:, 1]
        assert (np.diff(rates) >= -1e-12).all() and rates[-1] > rates[0]


def test_a_named_weight_is_kept_as_given():
    model = deciban.train(categories(3000), column_weights={"region": 0.1})

    def of_region(row):
        return [e["decibans"] for e in model.explain([row]).to_pylist() if e["term"] == "region"]

    assert of_region({"region": "r0"}) == pytest.approx(of_region({"region": "r0", "city": "c1"}))


def test_they_are_saved_merged_and_outlast_a_new_class(tmp_path):
    model, rows = mixed_model(), holed_rows()
    model.save(tmp_path / "model")
    for other in (
        deciban.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        deciban.train(mixed(3000), like=model),
    ):
        np.testing.assert_allclose(other.predict_proba(rows), model.predict_proba(rows), atol=1e-9)
    grown, more = deciban.load(tmp_path / "model"), mixed(200, 5)
    grown.learn(more := more.set_column(6, "y", pa.array([-1] * 200)))
    merged = deciban.merge([model, deciban.train(more, like=model)])
    np.testing.assert_allclose(merged.predict_proba(rows), grown.predict_proba(rows), atol=1e-9)
    assert json.dumps(merged.summary()["stand_ins"]) == json.dumps(model.summary()["stand_ins"])


def test_another_prior_moves_the_odds_by_its_own_ratio():
    model, row = deciban.train(numbers(2000)), [{"noisy0": 0.2}]
    usual, uniform = (np.diff(model.predict_log_proba(row, prior=p))[0] for p in (None, "uniform"))
    assert usual - uniform == pytest.approx(np.diff(np.log(model.summary()["prior"])))


def test_a_plain_model_has_none():
    assert deciban.train(numbers(500), plain=True).summary()["stand_ins"] == {}


@pytest.mark.parametrize(("name", "column"), [("telco", "tenure"), ("card_default", "PAY_0")])
def test_on_real_tables(name, column):
    table = pd.read_parquet(shared(f"large/{name}.parquet")).rename(columns={"label": "y"})
    past, new = (table[table["split"] == part].drop(columns="split") for part in ("train", "test"))
    new = pa.Table.from_pandas(new.drop(columns=column))
    other = deciban.train(past.drop(columns=column), "y")
    assert log_loss(deciban.train(past, "y"), new) < 1.03 * log_loss(other, new)
