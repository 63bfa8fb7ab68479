"""`Model.drift`, and the warnings of a broken feed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from made_up import mixed_table, orders, with_column
from shared_data import shared, shared_names

import deciban


def loans(rows, seed):
    random = np.random.default_rng(seed)
    bad = random.random(rows) < 0.3
    return pa.table(
        {
            "score": random.normal(650 - 60 * bad, 50),
            "grade": np.array(list("ABCDE"))[random.binomial(4, 0.3 + 0.3 * bad)],
            "amount": random.lognormal(9 + 0.5 * bad, 0.7).round(),
            "purpose": random.choice(["car", "home", "other"], rows),
            "age": random.integers(18, 80, rows),
            "bad": bad,
        }
    )


NEW = loans(6000, 1).drop_columns("bad")
NULLS = with_column(NEW, "score", pa.nulls(6000, pa.float64()))
GRADES = NEW["grade"].to_pylist()
FEEDS = {
    "nulls": (with_column(NULLS, "grade", pa.nulls(6000, pa.string())), {"score", "grade"}),
    "codes": (
        with_column(NEW, "grade", GRADES[:4000] + [f"{g}1" for g in GRADES[4000:]]),
        {"grade"},
    ),
    "thousands": (with_column(NEW, "amount", NEW["amount"].to_numpy() / 1000), {"amount"}),
    "zeros": (with_column(NEW, "amount", np.zeros(6000)), {"amount"}),
    "cents": (with_column(NEW, "amount", NEW["amount"].to_numpy() * 100), {"amount"}),
}


@pytest.fixture(scope="module", params=["tuned", "plain"])
def model(request):
    return deciban.train(loans(8000, 0), plain=request.param == "plain")


def by_column(model, rows):
    return {own["column"]: own for own in model.drift(rows).to_pylist()}


def drifted(model, rows):
    return {name for name, column in by_column(model, rows).items() if column["drifted"]}


@pytest.mark.parametrize("feed", FEEDS)
def test_only_the_broken_columns_are_flagged_and_they_come_first(model, feed):
    rows, broken = FEEDS[feed]
    assert drifted(model, rows) == broken == set(list(by_column(model, rows))[: len(broken)])


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "explain"])
def test_a_broken_feed_is_a_warning_or_if_strict_an_error(model, feed, method):
    rows, broken = FEEDS[feed]
    batches = pa.Table.from_batches(rows.to_batches(500))
    with pytest.warns(deciban.DecibanWarning, match="may be broken") as caught:
        getattr(model, method)(batches)
    (message,) = (str(one.message) for one in caught)
    assert {name for name in NEW.column_names if repr(name) in message} == broken
    with pytest.raises(deciban.DecibanError, match="may be broken"):
        getattr(model, method)(batches, strict=True)


def test_strict_passes_sound_rows_and_refuses_an_absent_column(model):
    np.testing.assert_array_equal(model.predict_proba(NEW, strict=True), model.predict_proba(NEW))
    for rows in (NEW.drop_columns("age"), NEW.drop_columns("age").to_pylist()[:1]):
        for method in (model.predict, model.explain):
            with pytest.raises(deciban.DecibanError, match="lacks 'age'"):
                method(rows, strict=True)


@pytest.mark.parametrize("rows", [1, 5, 10, 30, 200])
def test_small_samples_raise_no_alarm(model, rows):
    for first in range(0, 30 * rows, rows):
        assert not drifted(model, NEW[first : first + rows])
        model.predict(NEW[first : first + rows], strict=True)


def test_the_same_shift_is_a_verdict_only_with_enough_rows(model):
    older = with_column(NEW, "score", NEW["score"].to_numpy() + 30)
    assert drifted(model, older) == {"score"} and not drifted(model, older[:20])


def test_the_figures_by_hand():
    old = {"c": list("a" * 600 + "b" * 400), "y": list("p" * 500 + "q" * 500)}
    model = deciban.train(old, plain=True)
    column = by_column(model, {"c": list("a" * 200 + "b" * 800)})["c"]
    assert column["psi"] == pytest.approx(0.4 * np.log(0.6 / 0.2) + 0.4 * np.log(0.8 / 0.4))
    for_p = 10 * np.log10([501 / 101, 1 / 401])
    assert column["decibans"] == pytest.approx(0.4 * (for_p[0] - for_p[1]))
    with_gaps = by_column(model, {"c": ["a"] * 60 + ["z"] * 20 + [None] * 20})["c"]
    assert (with_gaps["missing"], with_gaps["unseen"]) == pytest.approx((0.2, 0.25))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli", "binned", "kernel", "text"])
def test_decibans_are_the_shift_in_the_mean_evidence(family):
    column = "text" if family == "text" else "birds"
    rows = mixed_table(2000).select([column, "tree"]).drop_null()
    model = deciban.train(rows, plain=True, families={column: family})
    oaks = rows.filter(pc.field("tree") == "oak")
    shift = model.predict_log_proba(oaks).mean(0) - model.predict_log_proba(rows).mean(0)
    expected = np.ptp(shift) * 10 / np.log(10)
    # Of a text, only the commoner words are followed.
    tolerance = 0.5 if family == "text" else 1e-6
    assert by_column(model, oaks)[column]["decibans"] == pytest.approx(expected, rel=tolerance)


def test_the_training_rows_have_not_moved_whatever_the_family():
    rows = mixed_table(2000)
    families = {"birds": "poisson", "bees": "bernoulli", "year": "binned"}
    for plain in (True, False):
        model = deciban.train(rows, plain=plain, families=families, row_weight="weight")
        for column in model.drift(rows).to_pylist():
            assert column["psi"] < 0.03 and column["decibans"] < 1e-6 and not column["drifted"]
        assert not drifted(model, mixed_table(2000, seed=1))


@pytest.mark.parametrize("plain", [True, False])
def test_text_that_changed_its_words_or_went_blank(plain):
    model, new = deciban.train(mixed_table(2000), plain=plain), mixed_table(1000, seed=1)
    foreign = with_column(new, "text", pc.utf8_reverse(new["text"]))
    assert (
        drifted(model, foreign) == drifted(model, with_column(new, "text", [""] * 1000)) == {"text"}
    )


def test_later_times_are_no_drift():
    model = deciban.train(orders(), time="placed", ignore=["weather"])
    for days in (range(400, 401), range(400, 500)):
        later = orders(seed=1, days=days)
        assert not drifted(model, later) and by_column(model, later)["placed"]["unseen"] == 0
    assert drifted(model, with_column(later, "placed", later["placed"].cast(pa.date32()))) == {
        "placed"
    }


@pytest.mark.parametrize("plain", [True, False])
def test_text_that_is_often_null(plain):
    model, new = deciban.train(mixed_table(2000), plain=plain), mixed_table(1000, seed=1)
    half = with_column(new, "text", [None] * 500 + new["text"].to_pylist()[500:])
    assert drifted(model, half) == {"text"}
    assert not drifted(deciban.train(half, plain=plain), half)


def test_counts_in_other_units():
    model = deciban.train(loans(2000, 0), plain=True, families={"amount": "poisson"})
    with pytest.raises(deciban.DecibanError, match=r"'amount' .* far larger"):
        model.predict(FEEDS["cents"][0], strict=True)


@pytest.mark.parametrize("seed", range(5))
def test_uneven_weights_raise_no_alarm(seed):
    weights = np.random.default_rng(seed).lognormal(0, 1.5, 2000)
    rows = loans(2000, seed).add_column(0, "w", pa.array(weights))
    assert not drifted(deciban.train(rows[:1000], row_weight="w"), rows[1000:])


def test_an_absent_column_has_drifted_and_no_rows_are_refused(model):
    with pytest.warns(deciban.DecibanWarning, match="lacks 'age'"):
        assert drifted(model, NEW.drop_columns("age")) == {"age"}
    with pytest.raises(deciban.DecibanError, match="no rows"):
        model.drift(NEW[:0])


def test_batches_and_threads_change_nothing(model):
    whole = model.drift(NEW, threads=1).to_pylist()
    for one, other in zip(whole, model.drift(NEW.to_reader(700)).to_pylist(), strict=True):
        assert one == pytest.approx(other)


@pytest.mark.filterwarnings("ignore:The model leans")
@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("name", shared_names("large/*.parquet"))
def test_shuffled_tables_have_no_drift(name, plain):
    table = pq.read_table(shared(f"large/{name}"))
    train, test = (table.filter(pc.field("split") == part) for part in ("train", "test"))
    model = deciban.train(train, "label", ignore=["split"], plain=plain)
    assert not drifted(model, test)
    model.predict(test, strict=True)
