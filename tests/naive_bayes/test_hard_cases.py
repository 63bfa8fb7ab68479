"""Input on which scikit-learn crashes, gives NaN or is silently wrong. Answers are by hand."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import naive_bayes as reference
from sklearn.base import clone

from deciban.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

NAN = np.nan
D, AABB = [[0], [2], [4], [6]], "aabb"
TWOS = [[2, 0], [0, 2]]
# Outlook, temperature, humidity and wind, each coded in the order of its first appearance.
TENNIS = [
    [int(code) for code in day]
    for day in "0000 0001 1000 2100 2210 2211 1211 0100 0210 2110 0111 1101 1010 2101".split()  # noqa: SIM905
]
PLAYED = "nnyyynynyyyyyn"

CASES = {
    "textbook sum": (CategoricalNB(alpha=0), TENNIS, PLAYED, [0, 2, 0, 1], 486 / 611),
    "smoothed textbook sum": (CategoricalNB(), TENNIS, PLAYED, [0, 2, 0, 1], 3025 / 4201),
    "unseen category": (CategoricalNB(), [[0], [0], [1]], "aab", [2], 2 / 3),
    "missing category": (CategoricalNB(), [[0], [NAN], [1]], "aab", [0], 4 / 5),
    "empty category": (CategoricalNB(alpha=0), [[0, 0], [2, 1]], "ab", [1, 0], 1),
    "empty column of codes": (CategoricalNB(), [[NAN], [NAN], [NAN]], "aab", [0], 2 / 3),
    "same value in two columns": (CategoricalNB(), [[1, 0]] * 2 + [[0, 1]] * 2, AABB, [1, 1], 0.5),
    "missing number": (GaussianNB(), D, AABB, [NAN], 0.5),
    "far outside": (GaussianNB(), D, AABB, [20], np.exp(-68)),
    "beyond any square": (GaussianNB(), D, AABB, [1e300], 0.5),
    "no variance": (GaussianNB(), [[5], [5], [5]], "abb", [5], 1 / 3),
    "no variance, other value": (GaussianNB(), [[0.1]] * 3, "abb", [7], 1 / 3),
    "no variance in a class": (GaussianNB(var_smoothing=0), [[0], [0], [4], [6]], AABB, [5], 0),
    "constant beside a signal": (
        GaussianNB(),
        np.c_[D, [1] * 4],
        AABB,
        [4, 1e6],
        1 / (1 + np.e**4),
    ),
    "empty column": (GaussianNB(), np.c_[D, [NAN] * 4], AABB, [4, 9], 1 / (1 + np.e**4)),
    "class without values": (GaussianNB(), [[0], [2], [NAN]], "aab", [7], 2 / 3),
    "one class": (GaussianNB(), [[1], [2]], "aa", [50], 1),
    "wide": (GaussianNB(), np.tile(D, 2000), AABB, [3] * 2000, 0.5),
    "imbalance": (GaussianNB(priors=[0.5, 0.5]), [[5]] * 10, "aaaaaaaaab", [5], 0.5),
    "no smoothing": (MultinomialNB(alpha=0), TWOS, "ab", [0, 1], 0),
    "every class ruled out": (MultinomialNB(alpha=0), TWOS, "ab", [1, 1], 0.5),
    "class without tokens": (MultinomialNB(alpha=0), [[3, 1], [0, 0]], "ab", [1, 0], 0.6),
    "missing count": (MultinomialNB(), [[2, NAN], [0, 2]], "ab", [NAN, 1], 0.25),
    "unsmoothed complement": (ComplementNB(alpha=0), TWOS, "ab", [0, 1], 0),
    "one token to norm": (ComplementNB(norm=True), [[1], [2]], "ab", [3], 0.5),
    "absent word": (BernoulliNB(), [[1, 1], [1, 0]], "ab", [1, 0], 1 / 3),
    "certain word present": (BernoulliNB(alpha=0), [[1], [1], [0]], "abb", [1], 0.5),
    "certain word absent": (BernoulliNB(alpha=0), [[1], [1], [0]], "abb", [0], 0),
    "certain word unknown": (BernoulliNB(alpha=0), [[1], [1], [0]], "abb", [NAN], 1 / 3),
    "missing flag": (BernoulliNB(), [[1, 1], [NAN, 0], [0, 0]], "aab", [1, NAN], 4 / 5),
    "alpha by column": (BernoulliNB(alpha=[1, 0.5]), [[1, 1], [1, 0]], "ab", [1, 0], 1 / 4),
}


@pytest.mark.parametrize("case", CASES)
def test_first_class_probability(case):
    model, X, labels, row, expected = CASES[case]
    X, y = np.array(X, float), np.array(list(labels))
    forms = [np.array] if isinstance(model, CategoricalNB) else [np.array, scipy.sparse.csr_array]
    for form in forms:
        by_rows = clone(model)
        for at in range(len(y)):
            by_rows.partial_fit(form(X[at : at + 1]), y[at : at + 1], y)
        for fitted in clone(model).fit(form(X), y), by_rows:
            found = fitted.predict_proba(form([row]))[0]
            assert found[0] == pytest.approx(expected, rel=1e-6, abs=0)
            assert found.sum() == pytest.approx(1)


def test_a_tie_goes_to_the_first_class():
    assert GaussianNB().fit(D, list("bbaa")).predict([[3]]).tolist() == ["a"]


def test_a_batch_may_have_no_weight():
    model = MultinomialNB().partial_fit([[5, 0]], ["b"], ["a", "b"], [0])
    assert_allclose(model.predict_proba([[1, 0]]), [[0.5, 0.5]])
    assert_allclose(model.partial_fit(TWOS, ["a", "b"]).predict_proba([[1, 0]]), [[0.75, 0.25]])


def test_alpha_is_raised_unless_forced():
    with pytest.warns(UserWarning, match="alpha too small"):
        model = MultinomialNB(alpha=0, force_alpha=False).fit(TWOS, ["a", "b"])
    assert model.feature_log_prob_[0, 1] == pytest.approx(np.log(1e-10 / 2))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_numbers_far_from_zero_keep_their_precision(form):
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = np.c_[random.normal(y), random.poisson(0.2, 200), y + random.random(200)]
    moved = X + np.array([1e6, 0, 0])
    expected = reference.GaussianNB().fit(X, y).predict_proba(X)
    assert_allclose(
        GaussianNB().fit(form(moved), y).predict_proba(form(moved)), expected, atol=1e-8
    )


def test_far_numbers_of_a_sparse_matrix_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr("deciban.program.blocks._DENSE_CELLS", 7)
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(1e3 + y)[:, None]
    model = GaussianNB().fit(X, y)
    assert_allclose(model.predict_proba(scipy.sparse.csr_array(X)), model.predict_proba(X))


def test_fractional_weights_give_a_constant_sparse_column_no_variance():
    random = np.random.default_rng(0)
    X = scipy.sparse.csr_array(np.where(random.random((500, 20)) < 0.3, NAN, 5.0))
    model = GaussianNB().fit(X, np.arange(500) % 2, random.random(500))
    assert not model.var_.any()


def test_an_alpha_for_each_of_very_many_columns():
    random = np.random.default_rng(0)
    X, alpha = random.poisson(1, (4, 40_000)), random.uniform(0.1, 2, 40_000)
    ours, theirs = (
        kind(alpha=alpha).fit(X, list(AABB)) for kind in (MultinomialNB, reference.MultinomialNB)
    )
    assert_allclose(ours.feature_log_prob_, theirs.feature_log_prob_)
