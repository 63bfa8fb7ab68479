"""`NaiveBayes`, the model as an estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import deciban
from deciban.naive_bayes import NaiveBayes

ROWS, AABB = [["r", 1], ["r", 3], ["g", 5], ["g", 7]], list("aabb")


def expected_failures(estimator):
    reason = "Tuning leaves a weighted row out whole, but tells copies from rows alike by chance."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return {} if estimator.plain else dict.fromkeys(checks, reason)


@pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")
@parametrize_with_checks(
    [NaiveBayes(), NaiveBayes(plain=True)], expected_failed_checks=expected_failures
)
def test_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def customers():
    random = np.random.default_rng(0)
    left = random.random(200) < 0.4
    notes = np.where(left ^ (random.random(200) < 0.2), "far too slow", "quite happy now")
    frame = pd.DataFrame(
        {
            "age": random.normal(40 - 8 * left, 8),
            "plan": random.choice(["basic", "full", None], 200),
            "comment": [f"{note} on day {day}" for day, note in enumerate(notes)],
        }
    )
    frame.loc[::7, "age"] = np.nan
    return frame, pd.Series(np.where(left, "left", "stayed"), name="outcome")


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda rows: np.array(rows, object),
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows, columns=["class", "size"]),
        lambda rows: pl.DataFrame(rows, ["colour", "size"], orient="row"),
        lambda rows: pa.table([*map(list, zip(*rows, strict=True))], ["colour", "size"]),
    ],
)
def test_mixed_columns_by_hand(form):
    model = NaiveBayes(plain=True).fit(form(ROWS), AABB)
    assert_allclose(model.predict_proba(form([["r", 4]])), [[0.75, 0.25]])
    assert_allclose(model.predict_proba(form([["new", None]])), [[0.5, 0.5]])


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_a_list_of_strings_is_text(form):
    model = NaiveBayes(plain=True).fit(form(["red", "blue"]), ["a", "b"])
    assert_allclose(model.predict_proba(form(["red red", "zzz"])), [[0.8, 0.2], [0.5, 0.5]])


def test_it_is_the_model_that_train_gives(customers):
    X, y = customers
    estimator = pickle.loads(pickle.dumps(NaiveBayes(prior="uniform").fit(X, y)))
    model = deciban.train(X.assign(outcome=y), prior="uniform")
    assert_array_equal(estimator.predict_proba(X), model.predict_proba(X))
    assert_array_equal(estimator.predict(X), model.predict(X))
    assert estimator.model_.explain(X[:2]) == model.explain(X[:2])


def test_columns_by_position():
    model = NaiveBayes(plain=True, ignore=[0], families={1: "categorical"}).fit(ROWS, AABB)
    assert_allclose(model.predict_proba([["g", 3]]), [[2 / 3, 1 / 3]])


@pytest.mark.parametrize(
    "labels", [[10, 10, 9, 9], [True, True, False, False], ["9", "9", "10", "10"]]
)
def test_labels_keep_their_type_and_order(labels):
    model = NaiveBayes(plain=True).fit(ROWS, labels)
    assert_array_equal(model.predict(ROWS), np.array(labels), strict=True)
    assert_allclose(model.predict_proba([["r", 4]]), [[0.25, 0.75]])


def test_labels_that_the_model_would_join_are_refused():
    with pytest.raises(ValueError, match="class of its own"):
        NaiveBayes(plain=True).fit(ROWS, ["true", "TRUE", "no", "no"])


def test_batches_and_a_class_without_rows():
    model = NaiveBayes(plain=True).partial_fit(ROWS[:2], AABB[:2], ["0", "a", "b"])
    model.partial_fit([*ROWS[2:], ["r", 9]], [*AABB[2:], "0"], sample_weight=[1, 1, 0])
    assert_allclose(model.predict_proba([["r", 4]]), [[0, 0.75, 0.25]])
    assert model.predict_log_proba([["r", 4]])[0, 0] == -np.inf


def test_search_and_calibration(customers):
    grid = {"naivebayes__plain": [False, True]}
    search = GridSearchCV(make_pipeline(NaiveBayes()), grid, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(*customers).cv_results_["mean_test_score"].min() > 0.7
    assert CalibratedClassifierCV(NaiveBayes(), cv=2).fit(*customers).score(*customers) > 0.7


def test_an_unsmoothed_class_without_tokens_finds_them_equally_likely():
    model = NaiveBayes(plain=True, alpha=0, families={"*": "multinomial"})
    assert_allclose(model.fit([[3, 1], [0, 0]], ["a", "b"]).predict_proba([[1, 0]]), [[0.6, 0.4]])
