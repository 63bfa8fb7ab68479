"""Inputs on which work once grew with the product of two sizes. Memory is counted, never time."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import deciban
from deciban.columns.features import kinds
from deciban.columns.rows import BatchRows
from deciban.model.model import counts_of

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("classes", "values"), [(2000, 50_000), (15_000, 30_000), (20_000, 4)])
def test_a_summary_needs_no_table_of_classes_by_categories(classes, values):
    row = np.arange(60_000)
    rows = {"sku": np.char.add("s", (row % values).astype(str)), "y": row % classes}
    model = deciban.train(rows, plain=True, families={"sku": "categorical"})
    assert peak_megabytes(model.summary) < 150


def sparse_file(path, rows, columns):
    random, head, lines = np.random.default_rng(0), [], []
    cells = np.zeros((rows, columns), np.int8)
    for row, label in enumerate(np.arange(rows) % 2):
        cells[row, random.choice(columns, 10, replace=False)] = 1
        cells[row, row % 20] = 1 + label * (random.random() < 0.7)
        filled = [(at, cells[row, at]) for at in np.flatnonzero(cells[row])]
        if path.suffix == ".arff":
            lines.append(f"{{{','.join(f'{at} {n}' for at, n in filled)},{columns} {label}}}")
        else:
            lines.append(f"{label} " + " ".join(f"{at + 1}:{n}" for at, n in filled))
    if path.suffix == ".arff":
        head = [f"@attribute w{at} numeric" for at in range(columns)]
        head = ["@relation r", *head, "@attribute y {0,1}", "@data"]
    path.write_text("\n".join(head + lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("name", "family", "to_train"), [("a.arff", "gaussian", 25), ("a.svm", "multinomial", 110)]
)
def test_a_sparse_file_stays_sparse(tmp_path, name, family, to_train, monkeypatch):
    """Even dense rows come in chunks, of 160 MB. What the ARFF parser allocates is not traced."""
    monkeypatch.setattr(BatchRows, "matrix", lambda *_: pytest.fail("made dense"))
    options = {"plain": True, "families": {"*": family}, "threads": 1}
    deciban.train(small := sparse_file(tmp_path / name, 200, 40), **options).predict(small)
    path, models = sparse_file(tmp_path / name, 20_000, 2000), []  # All is imported by now.
    assert peak_megabytes(lambda: models.append(deciban.train(path, **options))) < to_train
    assert peak_megabytes(lambda: models[0].predict(path, threads=1)) < 30


@pytest.mark.parametrize("name", ["a.arff", "a.svm"])
@pytest.mark.parametrize("options", [{}, {"plain": True}, {"plain": True, "split": 0.3}])
def test_a_sparse_file_is_evaluated_like_its_dense_table(tmp_path, name, options):
    path = sparse_file(tmp_path / name, 200, 40)
    sparse, dense = (
        deciban.evaluate(rows, report=tmp_path / "report.html", **options)
        for rows in (path, deciban.read(path))
    )
    assert sparse.accuracy == dense.accuracy < 1
    assert sparse.log_loss == pytest.approx(dense.log_loss)


def test_a_sliding_window_takes_no_more_room_as_it_goes():
    def window(at):
        return {"text": [f"word{at}x{n} common" for n in range(100)], "y": ["a", "b"] * 50}

    options = {"plain": True, "families": {"text": "multinomial"}}
    model = deciban.train(window(0), **options)
    for at in range(60):
        model.learn(window(at + 1))
        model.forget(window(at))
    (statistics,) = counts_of(model).statistics
    assert statistics.store.room < 1000
    fresh = deciban.train(window(60), **options)
    assert_allclose(model.predict_proba(window(60)), fresh.predict_proba(window(60)))


def test_a_vast_text_scores_as_if_all_its_pieces_were_listed(monkeypatch):
    model = deciban.train(EXAMPLES / "tickets.csv", "queue")
    assert any(one.length != 1 for one in kinds.text_features(counts_of(model).plan.features))
    rows = deciban.read(EXAMPLES / "new-tickets.csv")
    listed = model.predict_proba(rows)
    monkeypatch.setattr(kinds, "_MOST_WORDS", 1)
    again = deciban.train(EXAMPLES / "tickets.csv", "queue")
    assert_allclose(again.predict_proba(rows), listed, rtol=1e-12)


def test_the_pieces_of_a_vast_text_are_listed_only_if_the_model_has_them(monkeypatch):
    model = deciban.train(EXAMPLES / "tickets.csv", "queue")
    features = kinds.text_features(counts_of(model).plan.features)
    texts = {feature.column: " ".join(f"w{at}" for at in range(2000)) for feature in features}
    rows = deciban.read(EXAMPLES / "new-tickets.csv").slice(0, 1).to_pylist()
    read, listed = kinds.Tokens.read, []

    def counted(feature, *arguments):
        documents = read(feature, *arguments)
        listed.extend([documents.distinct] * (feature.length != 1))
        return documents

    monkeypatch.setattr(kinds, "_MOST_WORDS", 1000)
    monkeypatch.setattr(kinds.Tokens, "read", counted)
    model.predict([rows[0] | texts] * 2)
    assert max(listed) < 1000
