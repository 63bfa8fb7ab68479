"""Priors, costs, abstaining and ranking, without training again."""

import numpy as np
import pytest
from made_up import mixed_table

import deciban
from deciban import DecibanError

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

TABLE = mixed_table(400).select(["size", "soil", "birds", "tree"])


@pytest.fixture(scope="module", params=[True, False], ids=["plain", "tuned"])
def model(request):
    return deciban.train(TABLE, plain=request.param)


def test_another_prior_follows_bayes_rule(model):
    prior, summary = {"ash": 0.1, "elm": 0.1, "oak": 0.8}, model.summary()
    wanted = model.predict_proba(TABLE) / summary["class_counts"] * list(prior.values())
    wanted /= wanted.sum(1, keepdims=True)
    assert model.predict_proba(TABLE, prior=prior) == pytest.approx(wanted)
    trained = deciban.train(TABLE, plain=summary["plain"], prior=prior)
    assert trained.predict_proba(TABLE) == pytest.approx(wanted)
    assert "oak" not in model.predict(TABLE, prior={"oak": 0})


def test_costs_pick_the_least_expected_cost(model):
    costs = np.array([[0, 1, 1], [1, 0, 1], [9, 4, 0]])
    wanted = np.array(model.classes)[(model.predict_proba(TABLE) @ costs).argmin(1)]
    for given in (costs, {"oak": {"ash": 9, "elm": 4}}):
        assert (model.predict(TABLE, costs=given) == wanted).all()
    assert (model.predict(TABLE) != wanted).any()


@pytest.mark.parametrize(("least", "bars"), [(0.7, [0.7] * 3), ({"elm": 0.6}, [0, 0.6, 0])])
def test_under_a_least_confidence_the_label_is_none(model, least, bars):
    wanted = [
        model.classes[row.argmax()] if row.max() >= bars[row.argmax()] else None
        for row in model.predict_proba(TABLE)
    ]
    assert None in wanted
    assert model.predict(TABLE, min_confidence=least).tolist() == wanted
    streamed = model.predict_batches(TABLE, min_confidence=least).read_all()
    assert streamed["prediction"].to_pylist() == wanted


@pytest.mark.parametrize(
    "options",
    [
        {"costs": [[0, 1], [1, 0]]},
        {"costs": {"yew": {"ash": 1}}},
        {"min_confidence": 70},
        {"prior": {"ash": 1}},
        {"top": 0},
        {"reasons": -1},
        {"positive": "yew"},
        {"keep": ["height"]},
    ],
)
def test_bad_options_are_refused(model, options):
    with pytest.raises(DecibanError):
        model.predict_batches(TABLE, **options)


def test_the_stream_has_kept_columns_labels_and_probabilities(model):
    found = model.predict_batches(TABLE, keep=["soil"]).read_all()
    assert found.column_names == ["soil", "prediction", "given", "p_ash", "p_elm", "p_oak"]
    assert found["given"].to_pylist() == TABLE["tree"].to_pylist()
    assert (np.column_stack(found.columns[3:]) == model.predict_proba(TABLE)).all()


@pytest.mark.parametrize("plain", [True, False])
def test_ranking_among_a_thousand_classes(plain):
    random = np.random.default_rng(0)
    item = np.arange(4200) % 1000
    likes = (item[:, None] + random.integers(1, 6, (len(item), 4))) % 1000
    table = {"likes": likes.tolist(), "item": item}
    model = deciban.train({name: cells[:4000] for name, cells in table.items()}, plain=plain)
    fresh = {"likes": table["likes"][4000:]}
    found = model.predict_batches(fresh, top=5).read_all()
    ranked = np.column_stack([found[f"class_{rank}"] for rank in range(1, 6)])
    shares = np.column_stack([found[f"probability_{rank}"] for rank in range(1, 6)])
    assert (shares == -np.sort(-model.predict_proba(fresh))[:, :5]).all()
    assert (ranked == item[4000:, None]).any(1).mean() > 0.9


def test_classes_whose_probabilities_round_to_zero_are_still_ranked():
    table = {"x": [0, 1, 100, 101, 200, 201], "y": list("aabbcc")}
    model = deciban.train(table, plain=True)
    (found,) = model.predict_batches([{"x": 200}], top=3, reasons=1).read_all().to_pylist()
    assert [found[f"class_{rank}"] for rank in (1, 2, 3)] == ["c", "b", "a"]
    logs = model.predict_log_proba([{"x": 200}])[0]
    assert found["decibans_1"] == pytest.approx((logs[2] - logs[1]) * 10 / np.log(10))


@pytest.mark.parametrize("top", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("values", [[0.5], [201], [0.5, 201]])
def test_ranks_follow_the_logarithms_however_many_probabilities_are_zero(top, values):
    table = {"x": [200, 201, 100, 101, 300, 301, 0, 1, 1, 2], "y": list("aabbccddee")}
    model, rows = deciban.train(table, plain=True), {"x": values}
    assert not model.predict_proba(rows).all(1).any()
    found = model.predict_batches(rows, top=top).read_all()
    ranked = np.column_stack([found[f"class_{rank}"] for rank in range(1, top + 1)])
    expected = np.argsort(-model.predict_log_proba(rows), kind="stable")[:, :top]
    assert ranked.tolist() == np.array(list("abcde"))[expected].tolist()
