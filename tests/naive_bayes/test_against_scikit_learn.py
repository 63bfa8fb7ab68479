"""Seeded random problems, on which the five estimators must agree with scikit-learn's."""

import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.naive_bayes
from numpy.testing import assert_allclose, assert_array_equal

import deciban.naive_bayes
from deciban.naive_bayes import chunks

NAMES = ["GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"]
METHODS = ["predict_proba", "predict_log_proba", "predict_joint_log_proba"]
LABELS = [
    lambda y: y,
    lambda y: (y * 3 - 4).astype(np.int16),
    lambda y: y * 10**12,
    lambda y: y.astype(float),
    lambda y: y.astype(str),
    lambda y: pd.Series(y.astype(str)),
    lambda y: pd.Series(y).astype("category"),
    lambda y: y > 0,
    lambda y: y.tolist(),
]

pytestmark = pytest.mark.parametrize("name", NAMES)


def both(name, **parameters):
    modules = deciban.naive_bayes, sklearn.naive_bayes
    return [getattr(module, name)(**parameters) for module in modules]


def problem(name, seed):
    """Parameters, X, y and weights."""
    random = np.random.default_rng(seed)
    rows, columns = random.choice([30, 70, 400]), random.choice([2, 3, 20, 90])
    classes = random.choice([1, 2, 3, 11])
    y = LABELS[seed % len(LABELS)](random.permutation(rows) % classes)
    prior = random.dirichlet(np.ones(len(set(y)))) if random.random() < 0.3 else None
    weights = random.uniform(0.1, 3, rows) if seed % 2 else None
    X = random.poisson(random.uniform(0.2, 3, columns), (rows, columns))
    if name == "GaussianNB":
        X = X * random.lognormal(size=X.shape) * 10.0 ** random.integers(-2, 3, columns)
        return {"priors": prior, "var_smoothing": random.choice([1e-9, 0.1])}, X, y, weights
    parameters = {"alpha": random.choice([0.01, 1, 7]), "class_prior": prior}
    parameters["fit_prior"] = random.random() < 0.7
    if name == "CategoricalNB":
        parameters["min_categories"] = [None, 9, random.integers(1, 12, columns)][seed % 3]
    elif name == "BernoulliNB":
        parameters["binarize"] = [0.0, 1.5, None][seed % 3]
        X = X > 0 if seed % 3 == 2 else X - 1
    else:
        X = X * random.random(X.shape) if seed % 4 else X
        if seed % 3 == 0:
            parameters["alpha"] = random.uniform(0.1, 2, columns)
    if name == "ComplementNB":
        parameters["norm"] = seed % 5 < 2
    return parameters, X, y, weights


def assert_same(ours, theirs, X, theirs_X):
    fitted = {key for key in vars(theirs) if key.endswith("_")}
    assert {key for key in vars(ours) if key.endswith("_")} == fitted
    assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    for key in fitted - {"classes_"}:
        mine, expected = getattr(ours, key), getattr(theirs, key)
        pairs = zip(mine, expected, strict=True) if type(expected) is list else [(mine, expected)]
        for one, other in pairs:
            assert_allclose(one, other, rtol=1e-9, atol=1e-12, err_msg=key, strict=True)
    for method in METHODS:
        expected = getattr(theirs, method)(theirs_X)
        assert_allclose(getattr(ours, method)(X), expected, rtol=1e-9, atol=1e-9, strict=True)
    best = np.sort(theirs.predict_proba(theirs_X))
    is_clear = best[:, -1] - best[:, -2:][:, 0] > 1e-9
    assert_array_equal(ours.predict(X)[is_clear], theirs.predict(theirs_X)[is_clear], strict=True)


def test_parameters_and_methods(name):
    ours, theirs = both(name)
    assert ours.get_params() == theirs.get_params()
    for method in ["__init__", *(key for key in dir(theirs) if key[0] != "_")]:
        if inspect.ismethod(getattr(theirs, method)):
            mine, expected = (inspect.signature(getattr(one, method)) for one in (ours, theirs))
            assert [(p.name, p.kind, p.default) for p in mine.parameters.values()] == [
                (p.name, p.kind, p.default) for p in expected.parameters.values()
            ]
        assert hasattr(ours, method)
    assert not any(base.__module__ == "sklearn.naive_bayes" for base in type(ours).__mro__)


@pytest.mark.parametrize("seed", range(27))
def test_fit(name, seed):
    parameters, X, y, weights = problem(name, seed)
    ours, theirs = both(name, **parameters)
    theirs.fit(X, y, weights)
    assert_same(ours.fit(X, y, weights), theirs, X, X)
    if name != "CategoricalNB":
        stored = scipy.sparse.csr_array(X)
        assert_same(ours.fit(stored, y, weights), theirs, stored, X)


@pytest.mark.parametrize("seed", range(8))
def test_batches_of_any_size_equal_fit(name, seed):
    parameters, X, y, weights = problem(name, seed)
    ours, theirs = both(name, **parameters)
    theirs.fit(X, y, weights)
    given = scipy.sparse.csr_matrix(X) if name != "CategoricalNB" and seed % 4 > 1 else X
    cuts = np.unique([1, 2, *np.random.default_rng(seed).integers(1, len(X), 6)])
    for rows in np.split(np.arange(len(X)), cuts):
        own_weights = None if weights is None else weights[rows]
        ours.partial_fit(given[rows], np.asarray(y)[rows], theirs.classes_, own_weights)
    assert_same(ours, theirs, given, X)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_many_chunks_on_any_number_of_threads(name, is_sparse, monkeypatch):
    monkeypatch.setattr(chunks, "CELLS", 2000)
    monkeypatch.setattr("deciban.naive_bayes.base.CELLS", 2000)
    monkeypatch.setattr("deciban.csr._CELLS_A_THREAD", 2000)
    random = np.random.default_rng(0)
    X, y, weights = random.poisson(1, (9000, 30)), random.integers(0, 3, 9000), random.random(9000)
    X[4321, 7] = 25  # A category that no sample of the rows is likely to show.
    given = scipy.sparse.csr_array(X) if is_sparse and name != "CategoricalNB" else X
    ours, theirs = both(name)
    assert_same(ours.fit(given, y, weights), theirs.fit(X, y, weights), given, X)
    threaded = ours.predict_proba(given)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(ours.fit(given, y, weights).predict_proba(given), threaded)


X, Y = np.array([[1, 2], [0, 1], [3, 0]]), np.array([0, 1, 1])
MISTAKES = {
    "not fitted": lambda model: model.predict(X),
    "one dimension": lambda model: model.fit(X[:, 0], Y),
    "no rows": lambda model: model.fit(X[:0], Y[:0]),
    "words": lambda model: model.fit(np.full((3, 2), "word"), Y),
    "infinity": lambda model: model.fit(np.where(X == 3, np.inf, X), Y),
    "infinity later": lambda model: model.fit(X, Y).predict([[np.inf, 0]]),
    "few labels": lambda model: model.fit(X, Y[:2]),
    "continuous labels": lambda model: model.fit(X, [0.5, 1.5, 2.5]),
    "missing label": lambda model: model.fit(X, [0, 1, np.nan]),
    "two targets": lambda model: model.fit(X, X),
    "few weights": lambda model: model.fit(X, Y, [1, 2]),
    "no weight": lambda model: model.fit(X, Y, [0, 0, 0]),
    "other width": lambda model: model.fit(X, Y).predict([[1]]),
    "no classes": lambda model: model.partial_fit(X, Y),
    "other classes": lambda model: model.fit(X, Y).partial_fit(X, Y, [0, 1, 2]),
    "other names": lambda model: model.fit(pd.DataFrame(X, columns=["a", "b"]), Y).predict(
        pd.DataFrame(X, columns=["b", "a"])
    ),
    "bad smoothing": lambda model: with_parameter(model, "alpha", "var_smoothing", -1).fit(X, Y),
    "few priors": lambda model: with_parameter(model, "class_prior", "priors", [1]).fit(X, Y),
}


def with_parameter(model, name, other_name, value):
    return model.set_params(**{name if hasattr(model, name) else other_name: value})


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("mistake", MISTAKES)
def test_error_types(name, mistake):
    ours, theirs = both(name)
    with pytest.raises(ValueError) as expected:
        MISTAKES[mistake](theirs)
    with pytest.raises(ValueError) as raised:
        MISTAKES[mistake](ours)
    public = [kind for kind in expected.type.__mro__ if "._" not in kind.__module__]
    assert all(isinstance(raised.value, kind) for kind in public)
