"""A tuned model spells out nothing that only one row had, and counts it all the same."""

import csv
import json
import pickle
import sqlite3
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
from starlette.testclient import TestClient

import deciban
from deciban.columns.cells.words import withheld
from deciban.engines import partitions
from deciban.families import categorical
from deciban.model.counts import Counting
from deciban.model.model import Model, counts_of
from deciban.model.row_reader import RowReader
from deciban.serving import app

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

TOPICS = {
    "billing": "invoice charge refund card twice",
    "login": "password locked reset account code",
    "shipping": "parcel late courier lost address",
}


def card(row):
    return str(4_000_000_000_000_000 + row * 987_654_321_987 % 10**15)


def notes(rows=600, first=0):
    random = np.random.default_rng(first)
    labels = random.choice(list(TOPICS), rows).tolist()
    words = (random.choice([*TOPICS[y].split(), *["my", "the", "a", "help"]], 4) for y in labels)
    texts = [" ".join([*some, card(first + row)]) for row, some in enumerate(words)]
    return [{"note": text, "y": y} for text, y in zip(texts, labels, strict=True)]


def customers(rows=900, first=0):
    """A third have a name of their own, and the rest are among twenty shops."""
    random, made = np.random.default_rng(first), []
    for row in range(first, first + rows):
        shop, size = int(random.integers(20)), random.normal()
        name = f"Shop{shop}" if row % 3 else f"Person{row}x"
        made.append({"who": name, "size": size, "y": "ab"[int((shop % 2) ^ (size > 0))]})
    return made


def written(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def shown(model):
    """All that it hands on."""
    texts = json.dumps(model.summary(), default=str), model._repr_html_()
    return (pickle.dumps(model).decode("latin-1") + "".join(texts)).lower()


def copied(model):
    return pickle.loads(pickle.dumps(model))


def stored_words(model):
    arrays = safetensors.numpy.load(model.__reduce__()[1][0])
    lists = (arrays[name].tobytes().decode() for name in sorted(arrays) if name.endswith(".words"))
    return [words.split("\0")[:-1] for words in lists]


@pytest.fixture(scope="module")
def tuned():
    return deciban.train(notes())


def test_no_card_number_is_spelt_out(tuned):
    everything = shown(tuned)
    assert "invoice" in everything
    assert not any(card(row) in everything for row in range(600))
    assert "\\u0004" not in json.dumps(tuned.summary(), default=str)


def test_a_plain_model_keeps_its_spellings():
    assert card(7) in shown(deciban.train(notes(), plain=True))


@pytest.mark.parametrize("presence", [True, False])
def test_just_the_tokens_of_two_rows_are_spelt_out(presence):
    rows = [row | {"weight": 2.0} for row in notes(90)]
    rows[0]["note"] += " echo echo echo"
    rows[1]["note"] += " unweighed"
    rows.append({"note": "unweighed", "y": "login", "weight": 0.0})
    rows.append({"note": "unweighed", "y": None, "weight": 1.0})
    view = deciban.Text(word_ngrams=2, character_ngrams=(3, 3), presence=presence)
    options = {"families": {"note": view}, "column_weights": {"note": 1}, "row_weight": "weight"}
    split = [row["note"].split() for row in rows[:90]]
    views = (
        split,
        [[" ".join(words[at : at + 2]) for at in range(len(words) - 1)] for words in split],
        [[f" {w} "[at : at + 3] for w in words for at in range(len(w))] for words in split],
    )
    model = deciban.train(rows, "y", **options)
    for stored, tokens in zip(stored_words(model), views, strict=True):
        times = Counter(token for of_row in tokens for token in set(of_row))
        hashes = dict(zip(times, withheld(times), strict=True))
        assert set(stored) == {token if times[token] > 1 else hashes[token] for token in times}


def test_the_hash_is_that_of_stored_files():
    assert withheld(["cat", "a text of more than thirty-two bytes, café"]) == [
        "\x04Shdvr\\`LnZC",
        "\x04xXkmfKyFNzJ",
    ]


def test_withheld_words_still_count(tuned):
    rows = [{"note": card(row)} for row in range(50)]
    assert copied(tuned).predict(rows).tolist() == [row["y"] for row in notes()[:50]]
    assert np.array_equal(copied(tuned).predict_proba(notes()), tuned.predict_proba(notes()))
    assert card(3) in str(copied(tuned).explain({"note": card(3)}))


def test_chunks_threads_and_order_change_nothing(tuned):
    rows = notes(12_000) + notes(300)  # Those come again at the far end.
    table = pa.Table.from_pylist(rows)
    sources = (rows, 1), (rows[::-1], 4), (iter(table.to_batches(700)), 2)
    models = [deciban.train(source, like=tuned, threads=threads) for source, threads in sources]
    assert len({pickle.dumps(model) for model in models}) == 1
    assert set(map(card, range(12_000))).intersection(stored_words(models[0])[0]) == set(
        map(card, range(300))
    )


@pytest.mark.parametrize("reload", [copied, lambda model: model])
def test_one_call_must_see_a_word_in_two_rows(tuned, reload):
    model = deciban.train(notes(), like=tuned)
    row, other = ({"note": note, "y": "login"} for note in (f"zebra {card(5)} zebra", "help"))
    for source in row, [row, other]:
        (model := reload(model)).learn(source)
        assert "zebra" not in shown(model)
        assert card(5) not in shown(model)
    (model := reload(model)).learn([row, row])
    assert {"zebra", card(5)} <= {*stored_words(model)[0]}
    (model := reload(model)).forget([row] * 3)
    assert "zebra" not in shown(model)
    assert card(5) in shown(model)
    (model := reload(model)).forget([row, other])
    assert pickle.dumps(model) == pickle.dumps(deciban.train(notes(), like=tuned))


def test_learning_and_merging_stay_exact(tuned):
    first, second = notes(300), notes(300, first=200)
    whole = deciban.train(first + second, like=tuned)
    parts = [deciban.train(part, like=tuned) for part in (first, second)]
    (learner := copied(parts[0])).learn(second)
    for model in deciban.merge(parts), deciban.merge(map(copied, parts)), learner:
        assert model.predict_proba(notes()) == pytest.approx(whole.predict_proba(notes()))
        assert card(250) not in shown(model)
    assert card(3) not in shown(deciban.merge([tuned, tuned]))


def test_partitions_that_each_see_a_word_once_see_it_twice(tuned):
    tables = [pa.Table.from_pylist(rows) for rows in (notes(300), notes(300, first=200))]
    reader = RowReader(counts_of(tuned).plan, tables[0].column_names, counting=True)
    job = pickle.dumps(Counting(reader))
    parts = [partitions.run_part(job, table.to_batches(), 0, "", 1) for table in tables]
    model = Model(pickle.loads(partitions.combine_parts(job, parts)).tidy())
    assert stored_words(model) == stored_words(deciban.train(pa.concat_tables(tables), like=tuned))
    assert card(250) in shown(model)


def test_mail():
    def message(row, words):
        return f"From: u{card(row)}@example.org\nSubject: {words}\n\n{words} {card(row)}".encode()

    mail = {
        y: [message(at * 50 + row, TOPICS[y]) for row in range(50)] for at, y in enumerate(TOPICS)
    }
    model = deciban.train(deciban.labelled(mail))
    model.learn(message(150, "parcel"), label="shipping")
    everything = shown(model)
    assert "from:example" in everything
    assert not any(card(row) in everything for row in range(151))


def test_tokens_in_lists_and_a_limited_vocabulary():
    lists = [row | {"note": row["note"].split()} for row in notes()]
    limited = deciban.train(notes(), families={"note": deciban.Text(max_vocabulary=5000)})
    for model, rows in (deciban.train(lists), lists), (limited, notes()):
        assert not any(card(row) in shown(model) for row in range(0, 600, 60))
        assert np.array_equal(copied(model).predict_proba(rows), model.predict_proba(rows))
        deciban.merge([model, copied(model)])


def test_slopes_keep_no_forgotten_word():
    random = np.random.default_rng(0)
    rows = []
    for y in random.integers(3, size=900).tolist():  # Counts make too much of a stock phrase.
        weak, strong = np.where(random.random(2) < [0.4, 0.8], y, random.integers(3, size=2))
        phrase = " ".join(f"p{weak}x{at}" for at in range(8))
        rows.append({"note": f"{phrase} s{strong} n{len(rows)}", "y": y})
    rows += (own := [{"note": f"zebra s{at}", "y": 0} for at in (1, 2)])
    model = deciban.train(rows)
    assert '"word slopes"' in shown(model)
    assert "zebra" in shown(model)
    model.forget(own[0])
    assert "zebra" not in shown(model)
    assert np.array_equal(copied(model).predict_proba(own), model.predict_proba(own))
    assert "\\u0004" not in json.dumps(model.summary(), default=str)


@pytest.fixture
def shops(tmp_path):
    return deciban.train(
        written(tmp_path / "shops.csv", customers()), families={"who": "categorical"}
    )


def test_no_single_name_is_spelt_out(shops, tmp_path):
    pages = map(TestClient(app(shops)).get, ("/model", "/openapi.json"))
    everything = shown(shops) + "".join(page.text.lower() for page in pages)
    for name in "m.sql", "m.onnx", "m.csv":
        shops.export(tmp_path / name)
        everything += (tmp_path / name).read_bytes().decode("latin-1").lower()
    assert "shop7" in everything
    assert "person" not in everything


def test_a_single_name_is_as_an_unseen_one_and_exports_agree(shops):
    rows = customers()
    strangers = [row | {"who": row["who"].replace("Person", "Other")} for row in rows]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE data (who, size)")
    database.executemany("INSERT INTO data VALUES (:who, :size)", rows)
    exported = [row[1] for row in database.execute(shops.to_sql("data", dialect="sqlite"))]
    database.close()
    for model in shops, copied(shops):
        assert np.array_equal(model.predict_proba(rows), shops.predict_proba(strangers))
        assert model.predict_proba(rows)[:, 0] == pytest.approx(exported)
        assert model.predict_one(rows[0]) == shops.predict_one(strangers[0])


@pytest.mark.parametrize("reload", [copied, lambda model: model])
def test_a_name_is_spelt_out_while_two_rows_have_it(shops, reload):
    before, row = pickle.dumps(shops), customers()[3]
    (model := reload(shops)).learn(row | {"who": "Newcomer"})
    assert "newcomer" not in shown(model)
    (model := reload(model)).learn(row)
    assert "Person3x" in json.dumps(model.summary(), default=str) + model.to_sql("data")
    (model := reload(model)).forget([row, row | {"who": "Newcomer"}])
    assert "person" not in shown(model)
    assert stored_words(model) == stored_words(pickle.loads(before))


def test_names_learned_row_by_row_give_the_same_model(shops):
    more = customers(90) + customers(60, first=2000) * 2
    whole = deciban.train(customers() + more, like=shops)
    model = copied(shops)
    for row in more:
        model.learn(row)
    assert model.predict_proba(more) == pytest.approx(whole.predict_proba(more))


def test_withheld_names_find_their_buckets(monkeypatch):
    monkeypatch.setattr(categorical, "MOST_VALUES", 400)
    model = deciban.train(customers(), column_weights={"who": 1})
    more = customers(first=900)
    whole = deciban.train(customers() + more, like=model)
    (model := copied(model)).learn(more)
    assert "bucket" in shown(model)
    assert copied(model).predict_proba(customers()) == pytest.approx(
        whole.predict_proba(customers())
    )
    model.forget(customers())


def test_a_column_of_nothing_but_single_names(tmp_path):
    rows = [row | {"who": f"{at}.{at}50"} for at, row in enumerate(customers(200))]
    model = deciban.train(written(tmp_path / "rows.csv", rows), families={"who": "categorical"})
    for name in "m.sql", "m.onnx", "m.csv":
        model.export(tmp_path / name)
    assert "77.775" not in shown(model)
    assert np.isfinite([copied(model).predict_proba(rows)]).all()


def test_a_few_rare_values_keep_their_spellings():
    rows = [row for row in customers() if "Shop" in row["who"]] + customers(7)
    assert "person6x" in shown(deciban.train(rows))


def test_new_rows_like_the_old_raise_no_alarm(shops, recwarn):
    shops.predict(customers(first=5000))
    assert not recwarn.list


def addresses(rows, first=0):
    return [
        {"who": f"User{at}@example.org", "size": at % 5 - 2.0, "y": "ab"[at % 2]}
        for at in range(first, first + rows)
    ]


@pytest.fixture(params=[("p", "q", "r"), ("",) * 3], ids=["three values", "empty"])
def few(request, tmp_path):
    rows = [
        row | {"who": request.param[at % 2 + at % 3 // 2]} for at, row in enumerate(addresses(300))
    ]
    return deciban.train(written(tmp_path / "few.csv", rows))


def test_a_column_starts_to_withhold_when_it_learns_many_values(few):
    rows, (at_once, by_row, reloaded) = addresses(150), (copied(few) for _ in range(3))
    at_once.learn(rows)
    for at, row in enumerate(rows):
        by_row.learn(row)
        (reloaded := copied(reloaded) if at < 15 else reloaded).learn(row)
    merged = deciban.merge([few, *(deciban.train(rows[at::25], like=few) for at in range(25))])
    strangers = [row | {"who": "other"} for row in rows]
    for model in at_once, by_row, reloaded, merged:
        assert "example.org" not in shown(model) + model.to_sql("data")
        assert stored_words(model) == stored_words(at_once)
        assert model.predict_proba(rows) == pytest.approx(at_once.predict_proba(strangers))
        assert model.predict_one(rows[0]) == model.predict_one(strangers[0])
    for model in at_once, by_row, reloaded, merged:
        model.learn(rows[3])
        assert "user3@example.org" in shown(model)


@pytest.mark.parametrize("reload", [copied, lambda model: model])
def test_forgetting_those_values_undoes_it(few, reload):
    rows, model = addresses(30), copied(few)
    model.learn(rows)
    (model := reload(model)).forget(rows[2:])
    assert np.array_equal(copied(model).predict_proba(rows), model.predict_proba(rows))
    assert "\x04" not in model.to_sql("data")
    model.forget(rows[:2])
    for each in model, few:
        each.learn(rows[0])
    assert stored_words(model) == stored_words(few)
    assert "user0@example.org" in shown(model)


def test_a_rare_value_keeps_its_spelling_beside_rows_that_do_not_count(few):
    row, other = addresses(2)
    few.learn(row)
    few.learn([row | {"y": None}, other])
    few.forget([row | {"y": None}, other])
    assert "user0@example.org" in shown(copied(few))


def test_a_weighty_row_may_be_forgotten_bit_by_bit():
    rows = [{"who": who, "weight": 50, "y": y} for who, y in zip("ppqqr", "aabbb", strict=True)]
    model = deciban.train(rows, "y", row_weight="weight")
    for _ in range(3):
        model.forget(rows[-1] | {"weight": 1})
    assert "0:r" in stored_words(copied(model))[0]
