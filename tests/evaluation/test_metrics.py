"""The figures against scikit-learn's, and against sums by hand."""

import json
import math

import numpy as np
import pytest
from sklearn import metrics

import deciban
from deciban.evaluation import ranking
from deciban.evaluation.ranking import Ranking

D = {"x": [0, 2, 4, 6], "y": ["a", "a", "b", "b"]}


def table(seed, classes, rows=600, apart=0.8):
    """Coarse columns, so that many rows tie."""
    random = np.random.default_rng(seed)
    y = random.choice(classes, rows, p=np.arange(classes, 0, -1) / sum(range(classes + 1)))
    return {
        "number": (random.normal(size=rows) + apart * y).round(),
        "colour": [f"c{k}" for k in (y + random.integers(0, 3, rows)) % 4],
        "weight": random.choice([0, 0.5, 1, 3], rows),
        "y": [f"class {k}" for k in y],
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 5])
def test_figures_equal_scikit_learns(classes, weighted):
    options = {"row_weight": "weight"} if weighted else {"ignore": ["weight"]}
    seen, unseen = table(0, classes), table(1, classes)
    model = deciban.train(seen, plain=True, **options)
    found = deciban.evaluate(seen, test=unseen, plain=True, **options)
    y, p, predicted = np.array(unseen["y"]), model.predict_proba(unseen), model.predict(unseen)
    weights = {"sample_weight": unseen["weight"] if weighted else None}

    assert found.rows == (np.count_nonzero(unseen["weight"]) if weighted else len(y))
    assert found.classes == model.classes
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y, predicted, **weights))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, p, **weights))
    assert found.confusion == metrics.confusion_matrix(y, predicted, **weights).tolist()
    precision, recall, _, sizes = metrics.precision_recall_fscore_support(
        y, predicted, average=None, zero_division=np.nan, **weights
    )
    np.testing.assert_allclose(np.array(found.precision, float), precision)
    assert found.recall == pytest.approx(recall)
    assert found.class_counts == pytest.approx(sizes)
    shares = sizes / sizes.sum()
    assert found.majority_accuracy == pytest.approx(shares.max())
    assert found.majority_log_loss == pytest.approx(metrics.log_loss(y, p * 0 + shares, **weights))
    sought = [1] if classes == 2 else range(classes)
    for name, score in (
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ):
        each = [score(y == model.classes[k], p[:, k], **weights) for k in sought]
        assert getattr(found, name) == pytest.approx(np.mean(each), abs=1e-12)


def test_thresholds_count_the_rows_at_or_above_them():
    model, rows = deciban.train(table(0, 2), plain=True), table(1, 2)
    found = deciban.evaluate(rows, model=model, positive="class 0")
    p, is_sought = model.predict_proba(rows)[:, 0], np.array(rows["y"]) == "class 0"
    assert (found.positive, len(found.thresholds)) == ("class 0", 15)
    for row in found.thresholds:
        named = p >= row["threshold"]
        assert row["recall"] == pytest.approx(named[is_sought].mean())
        assert row["false_positive_rate"] == pytest.approx(named[~is_sought].mean())
        assert row["precision"] == (pytest.approx(is_sought[named].mean()) if named.any() else None)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["fraud", "ok", "ok", "ok"], "fraud"),
        (["a", "a", "b", "b"], "b"),
        ([0, 1, 1, 1], 1),
        ([False, True, True, True], True),
    ],
)
def test_the_positive_class_is_one_or_true_or_else_the_rarer(labels, positive):
    rows = D | {"y": labels}
    found = deciban.evaluate(rows, test=rows, plain=True)
    assert (found.positive, type(found.positive)) == (positive, type(positive))


def test_a_class_that_the_model_lacks_has_probability_zero():
    model = deciban.train({"x": ["u", "u", "v"], "y": ["b", "b", "c"]}, plain=True)
    rows = {"x": ["w", "w", "w"], "y": ["a", "b", None]}
    with pytest.warns(deciban.DecibanWarning, match="does not know the class 'a'"):
        found = deciban.evaluate(rows, model=model)
    assert (found.rows, found.unlabelled, found.classes) == (2, 1, ["a", "b", "c"])
    assert found.confusion == [[0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert found.log_loss == pytest.approx(-(math.log(1e-15) + math.log(2 / 3)) / 2)
    assert (found.precision, found.recall) == ([None, 0.5, None], [0, 1, None])
    assert (found.roc_auc, found.average_precision, found.thresholds) == (0.5, 0.5, [])


def test_undefined_figures_are_null_in_json():
    found = deciban.evaluate(D | {"y": ["a"] * 4}, folds=2, plain=True)
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert data == {name: getattr(found, name) for name in data}
    assert (data["accuracy"], data["log_loss"], data["roc_auc"]) == (1, 0, None)


@pytest.mark.parametrize("classes", [2, 1000])
@pytest.mark.parametrize("sharpness", [0.5, 3, 50])
def test_the_histogram_stays_close_to_the_exact_areas(monkeypatch, classes, sharpness):
    monkeypatch.setattr(ranking, "EXACT_CELLS", 5000)
    random, rows = np.random.default_rng(0), 20_000 if classes == 2 else 2000
    truth, weights = random.integers(0, 2, rows), random.uniform(0.5, 2, rows)
    scores = random.normal(size=(rows, classes))
    scores[np.arange(rows), truth] += 1
    p = np.exp(sharpness * (scores - scores.max(1, keepdims=True)))
    p /= p.sum(1, keepdims=True)
    ranked = Ranking(classes)
    for part in np.array_split(np.arange(rows), 20):
        ranked.add(p[part], truth[part], weights[part])
    levels, error = ranked.levels(1), 1e-4 if classes == 2 else 3e-3
    assert len(levels.scores) < len(set(p[:, 1]))
    exact = truth == 1, p[:, 1]
    assert levels.roc_auc() == pytest.approx(
        metrics.roc_auc_score(*exact, sample_weight=weights), abs=error
    )
    assert levels.average_precision() == pytest.approx(
        metrics.average_precision_score(*exact, sample_weight=weights), abs=error
    )


def test_a_thousand_classes(tmp_path):
    y = np.arange(5000) % 1000
    rows = {"shelf": [f"s{k // 2}" for k in y], "side": [f"s{k % 2}" for k in y], "y": y}
    found = deciban.evaluate(rows, plain=True, report=tmp_path / "report.html")
    assert (found.accuracy, found.roc_auc, found.classes) == (1, 1, list(range(1000)))
    assert (tmp_path / "report.html").stat().st_size < 5e6
