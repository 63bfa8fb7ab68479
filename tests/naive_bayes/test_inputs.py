"""Every form of X gives the same answer, and a malformed one gives a ValueError."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone

from deciban.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

SPARSE = [GaussianNB(), MultinomialNB(), BernoulliNB(), ComplementNB()]
five = pytest.mark.parametrize("model", [*SPARSE, CategoricalNB()], ids=repr)
four = pytest.mark.parametrize("model", SPARSE, ids=repr)

Y = np.arange(60) % 3
X = np.random.default_rng(0).poisson(0.5 + np.eye(3, 5)[Y])


def probabilities(model, cells, labels=Y):
    return clone(model).fit(cells, labels).predict_proba(cells)


def in_records(cells):
    records = np.zeros(len(cells), [("flag", "u1"), ("cells", "f8", cells.shape[1])])
    records["cells"] = cells
    return records["cells"]


def wide_indices(cells):
    matrix = scipy.sparse.csr_array(cells)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


def stored_twice(cells):
    """Each cell as two halves, in no order."""
    matrix = scipy.sparse.csr_array(np.hstack([cells, cells])[:, ::-1] / 2)
    indices = cells.shape[1] - 1 - matrix.indices % cells.shape[1]
    return scipy.sparse.csr_array((matrix.data, indices, matrix.indptr), cells.shape)


@five
def test_dense_forms(model):
    forms = [X.astype(kind) for kind in ["f2", "f4", "g", ">f8", ">i4", "u1", "u8", "q", object]]
    forms += [X.tolist(), np.asfortranarray(X), X.repeat(2, 1)[:, ::2], in_records(X)]
    forms += [pd.DataFrame(X), pd.DataFrame(X).astype("Int64"), pl.DataFrame(X)]
    forms += [np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)]
    for form in forms:
        assert_allclose(probabilities(model, form), probabilities(model, X), atol=1e-12)
    assert_allclose(probabilities(model, X > 0), probabilities(model, X.clip(max=1)))


@four
def test_sparse_forms(model):
    matrix = scipy.sparse.csr_matrix(X)
    forms = [matrix.asformat(name) for name in ["csr", "csc", "coo", "lil", "dok", "bsr"]]
    for form in [*forms, wide_indices(X), matrix.astype("f4"), stored_twice(X)]:
        assert_allclose(probabilities(model, form), probabilities(model, X), atol=1e-12)
    assert_allclose(probabilities(model, matrix * 0), probabilities(model, X * 0))


def peak_bytes(model, cells):
    labels = np.arange(cells.shape[0]) % 2
    tracemalloc.start()
    try:
        probabilities(model, cells, labels)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@five
def test_input_is_read_in_place(model, tmp_path):
    cells = np.random.default_rng(0).integers(0, 3, (8000, 500), np.uint8)
    np.save(tmp_path / "cells.npy", cells.astype("f4"))
    forms = [cells, cells > 0, np.asfortranarray(cells, "i8"), cells.astype("u2")]
    forms.append(np.load(tmp_path / "cells.npy", mmap_mode="r"))
    if not isinstance(model, CategoricalNB):
        forms += [wide_indices(cells), scipy.sparse.csr_array(cells)[:, ::-1]]
    for form in forms:
        assert peak_bytes(model, form) < cells.size / 2


def damage(array, at, value):
    def change(matrix):
        getattr(matrix, array)[at] = value

    return change


DAMAGE = {
    "index too large": damage("indices", 5, 10**9),
    "index negative": damage("indices", -1, -1),
    "run backwards": damage("indptr", 2, 0),
    "run past the end": damage("indptr", -1, 10**9),
    "run before the start": damage("indptr", 0, -5),
    "few runs": lambda matrix: setattr(matrix, "indptr", matrix.indptr[:-1]),
    "few values": lambda matrix: setattr(matrix, "data", matrix.data[:-1]),
}


@four
@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize("fault", DAMAGE)
def test_malformed_sparse_input(model, form, fault):
    matrix, fitted = form(X), clone(model).fit(X, Y)
    DAMAGE[fault](matrix)
    with pytest.raises(ValueError):
        clone(model).fit(matrix, Y)
    with pytest.raises(ValueError):
        fitted.predict(matrix)


@five
def test_a_bad_cell_is_named_and_the_model_is_kept(model):
    model = clone(model).fit(X, Y)
    before, cells = model.predict_proba(X), X.astype(float)
    cells[41, 3] = np.inf
    forms = [cells] if isinstance(model, CategoricalNB) else [cells, scipy.sparse.csr_array(cells)]
    for form in forms:
        for call in model.fit, model.partial_fit, model.score:
            with pytest.raises(ValueError, match="infinity, at row 41, column 3"):
                call(form, Y)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(cells[:, 2:], Y + 1)
    assert_allclose(model.predict_proba(X), before)
    assert model.class_count_.sum() == len(X)


@pytest.mark.parametrize(
    ("model", "cell", "message"),
    [
        (MultinomialNB(), -1, "Negative values in data .* row 2, column 1"),
        (CategoricalNB(), -1, "Negative values in data .* row 2, column 1"),
        (CategoricalNB(), 1e12, "Column 1 has codes up to 1e.12"),
        (GaussianNB(), 1e300, "too large"),
        (BernoulliNB(binarize=None), 50, "must hold 0 and 1"),
    ],
)
def test_values_that_a_family_cannot_take(model, cell, message):
    cells = X.clip(max=1).astype(float)
    cells[2, 1] = cell
    with pytest.raises(ValueError, match=message):
        model.fit(cells, Y)


@five
def test_bad_labels_and_weights(model):
    with pytest.raises(ValueError, match="'2' in y do not exist"):
        clone(model).partial_fit(X, Y, [0, 1])
    with pytest.raises(ValueError, match="Unknown label type"):
        clone(model).fit(X[:3], pd.Series(["a", None, "b"]))
    with pytest.raises(ValueError, match="Negative values"):
        clone(model).fit(X, Y, Y - 1.0)
    with pytest.raises(ValueError, match="and so must its sum"):
        clone(model).fit(X, Y, np.full(len(Y), 1e308))


@five
def test_a_bad_cell_in_a_late_chunk_is_named(model):
    cells = np.ones((50_000, 50), np.float32)
    cells[49_001, 3] = np.inf
    with pytest.raises(ValueError, match="infinity, at row 49001, column 3"):
        clone(model).fit(cells, np.arange(len(cells)) % 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MultinomialNB(alpha=[1, 1, 1, 1, -1]), "finite and at least 0"),
        (MultinomialNB(class_prior=[1, 1, -1]), "non-negative and finite"),
        (GaussianNB(priors=[0.5, 0.5, 0.5]), "should be 1, not 1.5"),
        (CategoricalNB(min_categories=[2.5] * 5), "integral type"),
    ],
)
def test_arrays_that_a_parameter_cannot_take(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_counts_whose_sum_overflows():
    with pytest.raises(ValueError, match="too large to add up"):
        MultinomialNB().fit([[1e308, 1e308]], ["a"])
