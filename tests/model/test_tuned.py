"""The tuned default: what it keeps as given, what it finds, and what it survives."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from made_up import log_loss, mixed_table

import deciban
from deciban import DecibanWarning
from deciban.training.tuning import settings

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE, FRESH = (mixed_table(600, seed).drop_columns("weight") for seed in (0, 1))
COUNTED = ["birds", "bees", "tree"]


def terms_of(model, name):
    return [term for term in model.summary()["terms"] if term["term"] == name]


@pytest.mark.parametrize(
    "family",
    [
        "categorical",
        "gaussian",
        "poisson",
        "binned",
        "kernel",
        "multinomial",
        "bernoulli",
        "complement",
    ],
)
def test_a_named_family_alpha_and_weight_are_kept(family):
    model = deciban.train(
        TABLE.select(COUNTED), families={"b*": family}, alpha=0.25, column_weights={"bees": 0.5}
    )
    (birds,), (bees,) = terms_of(model, "birds"), terms_of(model, "bees")
    assert birds["family"] == bees["family"] == family
    assert bees["weight"] == 0.5
    assert birds["weight"] not in (0, 0.5, 1)
    assert birds["smoothing"].get("alpha") == (None if family == "gaussian" else 0.25)
    assert log_loss(model, FRESH) < 1.0  # The prior alone gives 1.03.


@pytest.mark.parametrize("family", ["multinomial", "bernoulli", "complement"])
@pytest.mark.parametrize("column", ["text", "tags"])
def test_a_named_text_family_and_alpha_are_kept(column, family):
    model = deciban.train(TABLE.select([column, "tree"]), families={column: family}, alpha=0.25)
    found = {(term["family"], term["smoothing"]["alpha"]) for term in terms_of(model, column)}
    assert found == {(family, 0.25)}
    assert log_loss(model, FRESH) < (1.02 if family == "complement" else 0.9)


def test_alpha_zero_is_kept_for_text():
    model = deciban.train(TABLE.select(["text", "tree"]), alpha=0)
    assert {term["smoothing"]["alpha"] for term in terms_of(model, "text")} == {0}


@pytest.mark.parametrize("column", ["size", "soil", "left", "text"])
def test_a_column_of_weight_zero_says_nothing(column):
    model = deciban.train(TABLE, column_weights={column: 0})
    without = model.predict_proba(FRESH.drop_columns(column))
    assert model.predict_proba(FRESH) == pytest.approx(without, abs=1e-12)


@pytest.mark.parametrize("plain", [True, False])
def test_arff_attribute_weights_apply_unless_overridden(plain, tmp_path):
    path = tmp_path / "t.arff"
    header = "@attribute p {u,v} {0.5}\n@attribute q real {3}\n@attribute y {a,b}\n@data\n"
    path.write_text("@relation r\n" + header + "u,1,a\nv,2,b\nu,2,a\nv,3,b\n")
    model = deciban.train(path, plain=plain, column_weights={"q": 2})
    assert [terms_of(model, name)[0]["weight"] for name in "pq"] == [0.5, 2]


@pytest.mark.parametrize("numeric", [False, True])
def test_xor_needs_pairs(numeric):
    x = np.random.default_rng(0).normal(size=(3, 3000))
    cells = x if numeric else (x > 0).astype(str)
    table = pa.table([*cells, (x[0] > 0) ^ (x[1] > 0)], ["p", "q", "noise", "y"])
    joined, single = (deciban.train(table[:2000], pairs=pairs) for pairs in (True, False))
    fresh = table[2000:]
    assert (joined.predict(fresh) == fresh["y"].to_numpy()).mean() > 0.9
    assert (single.predict(fresh) == fresh["y"].to_numpy()).mean() < 0.6
    assert {term["term"] for term in single.summary()["terms"]} == {"p", "q", "noise"}


@pytest.mark.parametrize("alpha", [None, 0])
@pytest.mark.parametrize("rows", [1, 14])
@pytest.mark.parametrize(
    "family", [None, "gaussian", "poisson", "bernoulli", "complement", "binned"]
)
def test_a_few_rows_of_every_kind_give_a_model(rows, family, alpha):
    families = {"b*": family} if family else {}
    families |= {"text": family} if family in ("bernoulli", "complement") else {}
    model = deciban.train(TABLE[:rows], families=families, alpha=alpha)
    found = pickle.loads(pickle.dumps(model)).predict_proba(FRESH[:50])
    assert found.sum(1) == pytest.approx(1)
    assert alpha == 0 or family == "gaussian" or found.min() > 0
    assert model.summary()["rows"] == rows


def test_one_heavy_row_gives_a_model():
    model = deciban.train({"x": [1.5], "w": [3e9], "y": ["a"]}, row_weight="w")
    assert model.predict_one({"x": 2}) == {"a": 1}


def test_the_scale_of_the_row_weights_does_not_matter():
    text = TABLE.select(["size", "text", "tree"])
    light = deciban.train(text.add_column(0, "w", [np.full(len(text), 1e-9)]), row_weight="w")
    wanted = deciban.train(text).predict_proba(FRESH)
    assert light.predict_proba(FRESH) == pytest.approx(wanted, abs=0.01)


def test_the_scale_of_uneven_row_weights_does_not_reorder_the_sample():
    text = TABLE.select(["size", "text", "tree"])
    weights = (np.random.default_rng(0).integers(1, 9, (2, len(text))) * 0.1).sum(0)
    assert len(set(weights * 100)) < len(set(weights))  # Some differ by rounding alone.
    usual, *scaled = (
        deciban.train(text.add_column(0, "w", [weights * by]), row_weight="w").predict_proba(FRESH)
        for by in (1, 1e-9, 7, 100)
    )
    assert abs(scaled - usual).max() < 1e-4


def test_play_tennis_is_fitted_without_certainty():
    table = deciban.read(EXAMPLES / "play-tennis.csv")
    model = deciban.train(table)
    assert (model.predict(table) == table.columns[-1].to_numpy()).sum() >= 10
    assert model.predict_proba(table).max() < 0.99


def test_one_class_is_certain():
    model = deciban.train(TABLE.filter(pa.compute.equal(TABLE["tree"], "elm")))
    assert (model.predict_proba(FRESH) == 1).all()


def test_a_class_with_one_row_stays_possible_and_rare():
    labels = ["yew", *TABLE["tree"].to_pylist()[1:]]
    model = deciban.train(TABLE.drop_columns("tree").append_column("tree", [labels]))
    assert 0 < model.predict_proba(FRESH)[:, -1].mean() < 0.01
    assert log_loss(model, FRESH) < 1.15 * log_loss(deciban.train(TABLE), FRESH)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    "family",
    [
        None,
        "gaussian",
        "kernel",
        "binned",
        "poisson",
        "multinomial",
        "text",
        deciban.Text(family="bernoulli"),
    ],
)
def test_a_column_without_values_gives_the_prior(family, plain):
    table = {"x": pa.nulls(40, pa.float64()), "y": list("aaab") * 10}
    model = deciban.train(table, plain=plain, families={"x": family} if family else {})
    found = model.predict_proba({"x": [None, 3.0]})
    assert found == pytest.approx(np.array([[0.75, 0.25]] * 2), abs=0.03)
    assert model.summary()["terms"][0]["evidence"] == pytest.approx(0, abs=0.01)


def test_a_few_sentences_tell_sentiment():
    sentences = {
        "good": ["I love this film", "a great and lovely story", "great acting, I love it"],
        "bad": ["I hate this film", "an awful and boring story", "awful acting, I hate it"],
    }
    model = deciban.train([{"text": t, "y": y} for y, own in sentences.items() for t in own])
    asked = {"text": ["what a great evening", "boring, just awful"]}
    assert model.predict(asked).tolist() == ["good", "bad"]


@pytest.mark.parametrize("most_rows", [300, settings.MOST_ROWS])
def test_threads_and_a_one_shot_iterator_change_nothing(most_rows, monkeypatch):
    monkeypatch.setattr(settings, "MOST_ROWS", most_rows)
    one, four = (deciban.train(TABLE, threads=threads) for threads in (1, 4))
    assert pickle.dumps(one) == pickle.dumps(four)
    streamed = deciban.train(TABLE[at : at + 70] for at in range(0, len(TABLE), 70))
    assert streamed.predict_proba(FRESH) == pytest.approx(one.predict_proba(FRESH), abs=1e-6)


def test_the_seed_picks_the_sample(monkeypatch):
    monkeypatch.setattr(settings, "MOST_ROWS", 300)
    table = TABLE.drop_columns(["text", "tags"])
    first, again, other = (deciban.train(table, seed=seed) for seed in (1, 1, 2))
    assert pickle.dumps(first) == pickle.dumps(again) != pickle.dumps(other)
    assert first.summary()["class_counts"] == other.summary()["class_counts"]


@pytest.mark.parametrize("numeric", [False, True])
def test_a_column_that_gives_the_label_away_is_named(numeric):
    codes = np.unique(TABLE["tree"].to_numpy(), return_inverse=True)[1]
    with pytest.warns(DecibanWarning, match="'leak' all but gives the label away"):
        deciban.train(TABLE.add_column(0, "leak", [codes if numeric else codes.astype(str)]))


@pytest.mark.parametrize("plain", [True, False])
def test_unfamiliar_values_are_named_and_familiar_ones_are_not(plain):
    with warnings.catch_warnings(action="error"):
        model = deciban.train(TABLE, plain=plain)
        model.predict(FRESH)
    for name, value in {"size": 500.0, "soil": "clay", "text": "quite other words"}.items():
        with pytest.warns(DecibanWarning, match=f"values of '{name}' are unseen"):
            model.predict(FRESH.drop_columns(name).append_column(name, [[value] * len(FRESH)]))


def test_categories_past_the_bound_share_buckets(monkeypatch):
    monkeypatch.setattr("deciban.families.categorical.MOST_VALUES", 2000)
    rare = np.arange(2500)
    shop = np.append(np.tile([-1, -2], 10_000), rare)
    model = deciban.train({"shop": shop, "y": shop % 2}, families={"shop": "categorical"})
    assert "buckets" in model.summary()["columns"][0]["note"]
    assert terms_of(model, "shop")[0]["values"] <= 2000
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert (one.predict_proba({"shop": [-2, -1]}).diagonal() > 0.9).all()


def test_a_season_is_found_in_dates():
    days = np.random.default_rng(0).integers(365, size=1000)
    table = {"day": np.datetime64("2023-01-01") + days, "y": (days > 150) & (days < 240)}
    asked = {"day": ["2023-02-01", "2023-07-15", "2023-11-30"]}
    assert deciban.train(table).predict(asked).tolist() == [False, True, False]


def test_text_and_table_together_beat_either():
    text, table = TABLE.select(["text", "tree"]), TABLE.drop_columns(["text", "tags"])
    losses = [
        log_loss(deciban.train(own), FRESH) for own in (TABLE.drop_columns("tags"), text, table)
    ]
    assert losses[0] < min(losses[1:])


def test_mail_is_subject_headers_and_body(tmp_path):
    def message(sender, words):
        kind = "Content-Type: text/plain; charset=x-made-up"
        return f"From x\nFrom: {sender}\nSubject: {words}\n{kind}\n\nhello {words}\n\n"

    for label, sender, words in (
        ("ham", "ann@a.example", "agenda"),
        ("spam", "bot@b.example", "prize"),
    ):
        mail = "".join(message(sender, f"{words} {number}") for number in range(6))
        (tmp_path / f"{label}.mbox").write_text(mail)
    source = deciban.labelled({label: tmp_path / f"{label}.mbox" for label in ("ham", "spam")})
    model = deciban.train(source)
    assert model.predict(source).tolist() == ["ham"] * 6 + ["spam"] * 6
    found = {(one["term"], one["value"]) for one in model.explain(source).to_pylist()}
    assert {("subject", "prize"), ("headers", "from:bot"), ("body", "hello")} <= found


@pytest.mark.parametrize(("weight", "alpha"), [(1e-50, None), (1e37, None), (1, 1e-50), (1, 1e100)])
def test_sizes_that_single_precision_cannot_hold_are_refused(weight, alpha):
    table = {"w": [weight] * 4, "x": list("uuvv"), "y": list("aabb")}
    with pytest.raises(deciban.DecibanError, match="Tuning needs"):
        deciban.train(table, row_weight="w", alpha=alpha)
