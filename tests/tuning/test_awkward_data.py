"""Data on which leave-one-out tuning goes wrong unless it takes care."""

import numpy as np
import pyarrow as pa
import pytest
from shared_data import shared
from sklearn.datasets import make_blobs
from sklearn.metrics import average_precision_score, log_loss

import deciban
from deciban.training.tuning import settings


def loss(model, table, target="y"):
    return log_loss(np.asarray(table[target]), model.predict_proba(table), labels=model.classes)


def signals(seed, rows, real=5, noise=0, shift=1.0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    columns = {f"real{j}": random.normal(shift * y, 1) for j in range(real)}
    return columns | {f"noise{j}": random.normal(size=rows) for j in range(noise)} | {"y": y}


def repeated(table, times):
    return {name: np.tile(cells, times) for name, cells in table.items()}


def weights(model):
    return {term["term"]: term["weight"] for term in model.summary()["terms"]}


def test_glass_with_every_row_twice_is_as_good_as_once():
    table = deciban.read(shared("tables/glass.arff"))
    folds = np.loadtxt(shared("tables/folds/glass.txt"), int)
    once = twice = 0
    for fold in np.unique(folds):
        train, test = table.filter(folds != fold), table.filter(folds == fold)
        target = table.column_names[-1]
        once += loss(deciban.train(train), test, target)
        twice += loss(deciban.train(pa.concat_tables([train, train])), test, target)
    assert twice < 1.05 * once


def test_some_rows_repeated_is_as_good_as_none():
    train, test = signals(0, 300, shift=0.5), signals(1, 5000, shift=0.5)
    rows = np.repeat(np.arange(300), np.random.default_rng(2).integers(1, 6, 300))
    copied = {name: cells[rows] for name, cells in train.items()}
    assert loss(deciban.train(copied), test) < 1.05 * loss(deciban.train(train), test)


def test_copies_outside_the_sample_are_left_out_too(monkeypatch):
    def table(seed, rows):
        shops = np.random.default_rng(seed + 10).integers(1500, size=rows)
        return {"shop": np.char.add("s", shops.astype(str))} | signals(seed, rows, shift=0.5)

    train, test = table(0, 3000), table(1, 5000)
    once = loss(deciban.train(train), test)
    monkeypatch.setattr(settings, "MOST_ROWS", 2000)
    assert loss(deciban.train(repeated(train, 20)), test) < 1.05 * once


def test_a_weighted_row_is_left_out_whole():
    train, test = signals(0, 300, shift=0.5), signals(1, 2000, shift=0.5)
    heavy = deciban.train({"w": np.full(300, 50.0)} | train, row_weight="w")
    assert heavy.predict_proba(test) == pytest.approx(
        deciban.train(train).predict_proba(test), abs=0.03
    )


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_rows_alike_by_chance_are_not_copies(noise):
    random = np.random.default_rng(0)
    a, b, c = random.integers(4, size=(3, 3000))
    y = ((a > 1) ^ (b > 1)) ^ (random.random(3000) < noise)
    letters = np.array(list("pqrs"))
    table = {"a": letters[a], "b": letters[b], "c": letters[c], "y": y}
    assert loss(deciban.train(table), table) < (0.35 if noise else 0.02)


@pytest.mark.parametrize("categorical", [False, True])
def test_ten_copies_of_a_column_share_its_weight(categorical):
    def tables(seed, rows):
        table = signals(seed, rows, real=1)
        x = np.char.add("v", table["real0"].round().astype(str)) if categorical else table["real0"]
        return [{f"x{j}": x for j in range(copies)} | {"y": table["y"]} for copies in (1, 10)]

    (one, ten), (fresh_one, fresh_ten) = tables(0, 2000), tables(1, 10_000)
    single, copied = deciban.train(one), deciban.train(ten)
    assert loss(copied, fresh_ten) < 1.03 * loss(single, fresh_one)
    shares = [weights(copied)[f"x{j}"] for j in range(10)]
    assert sum(shares) == pytest.approx(weights(single)["x0"], abs=0.15)
    assert max(shares) < 0.2


def snapshots(seed, customers):
    table, random = (
        signals(seed, customers, real=4, noise=4, shift=0.4),
        np.random.default_rng(seed + 5),
    )
    rows = np.repeat(np.arange(customers), 6)
    jittered = {
        name: cells[rows] + random.normal(0, 0.01, len(rows)) for name, cells in table.items()
    }
    return {"customer": rows} | jittered | {"y": table["y"][rows]}


@pytest.mark.parametrize("most_rows", [settings.MOST_ROWS, 1000])
def test_a_group_keeps_snapshots_of_a_customer_together(monkeypatch, most_rows):
    monkeypatch.setattr(settings, "MOST_ROWS", most_rows)
    train, test = snapshots(0, 300), snapshots(1, 2000)
    grouped = deciban.train(train, group="customer")
    assert loss(grouped, test) < 0.67 < loss(deciban.train(train, ignore=["customer"]), test)
    assert "customer" in grouped.summary()["left_out"]


@pytest.mark.parametrize("seed", range(3))
def test_five_real_columns_among_five_hundred(seed):
    model = deciban.train(signals(seed, 200, noise=500))
    assert loss(model, signals(seed + 10, 2000, noise=500)) < 0.45  # The best possible is 0.31.


def test_noise_columns_end_near_weight_zero():
    table = signals(0, 3000, real=3, noise=10)
    table |= {
        f"noise_kind{j}": np.random.default_rng(j + 1).choice(list("abcde"), 3000)
        for j in range(10)
    }
    found = weights(deciban.train(table, "y", pairs=False))
    assert np.mean([weight for name, weight in found.items() if "noise" in name]) < 0.15
    assert min(weight for name, weight in found.items() if "real" in name) > 0.8


def test_a_rare_class_whose_signal_lies_in_a_tail():
    def table(seed, rows=200_000):
        random = np.random.default_rng(seed)
        x = random.random((4, rows))
        chance = np.where(x[0] > 0.998, 0.45, 0.0041)
        return {f"x{j}": x[j] for j in range(4)} | {"y": random.random(rows) < chance}, chance

    (train, _), (test, chance) = table(0), table(1)
    found = deciban.train(train).predict_proba(test)[:, 1]
    assert average_precision_score(test["y"], found) > 0.8 * average_precision_score(
        test["y"], chance
    )
    assert found.mean() == pytest.approx(test["y"].mean(), rel=0.15)


def test_small_gaussian_blobs():
    losses = []
    for seed in range(8):
        x, y = make_blobs(1150, 4, centers=3, random_state=seed)
        train, test = (
            {f"x{j}": x[part, j] for j in range(4)} | {"y": y[part]}
            for part in (slice(150), slice(150, None))
        )
        losses.append([loss(deciban.train(train, plain=plain), test) for plain in (False, True)])
    tuned, gaussian = np.mean(losses, 0)
    assert tuned < gaussian + 0.008


def test_a_file_sorted_by_class_is_as_good_as_a_shuffled_one(monkeypatch):
    monkeypatch.setattr(settings, "MOST_ROWS", 2000)
    train, test = signals(0, 150_000), signals(1, 10_000)
    in_order = {name: cells[train["y"].argsort()] for name, cells in train.items()}
    assert loss(deciban.train(in_order), test) < 1.02 * loss(deciban.train(train), test)


def test_shuffled_labels_give_about_the_prior():
    losses = [
        loss(deciban.train(signals(s, 1000, 0, 20)), signals(9, 3000, 0, 20)) for s in range(4)
    ]
    assert np.mean(losses) < 1.03 * np.log(2)


def test_a_model_without_evidence_says_so():
    table = {"x": list(range(200)) * 2, "y": ["a"] * 200 + ["b"] * 200}
    with pytest.warns(deciban.DecibanWarning, match="every row gets the same answer"):
        model = deciban.train(table, families={"x": "categorical"})
    assert model.predict_proba(table) == pytest.approx(0.5, abs=0.01)


def test_a_few_contrasting_sentences_still_teach_their_words():
    things = ["kettle", "film", "hotel", "phone", "book"]
    rows = [
        {"text": f"I {verb} this {thing}", "y": label}
        for thing, verbs in zip(
            things,
            ["love hate", "adore loathe", "like dislike", "enjoy regret", "praise blame"],
            strict=True,
        )
        for verb, label in zip(verbs.split(), ["good", "bad"], strict=True)
    ]
    model = deciban.train(rows)
    assert list(model.predict([{"text": "we love it"}, {"text": "we hate it"}])) == ["good", "bad"]
