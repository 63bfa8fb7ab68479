"""The five drop-in estimators beside scikit-learn's, through their public methods.

python benchmarks/estimators.py [WORD...] runs the lines whose names hold all the words.
"""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import scipy.sparse
import sklearn.naive_bayes
from measure import Seconds, best_time, report, timed, wait_for_quiet

import deciban.naive_bayes
from deciban.threads import thread_count

BAGS = ["MultinomialNB", "BernoulliNB", "ComplementNB"]


def numbers(random, y, columns):
    return random.normal(size=(len(y), columns)) + random.normal(0, 0.3, (y.max() + 1, columns))[y]


def codes(random, y, columns):
    return random.integers(0, 20, (len(y), columns))


def counts(random, y, columns):
    return random.poisson(1.0, (len(y), columns)).astype(np.float64)


def words(random, y, columns):
    """About 85 distinct words a row, drawn by Zipf's law from a vocabulary in random order."""
    drawn, frequency = 106, np.cumsum(1 / np.arange(1, columns + 1))
    ranks = frequency.searchsorted(random.random(len(y) * drawn) * frequency[-1])
    indices = random.permutation(columns).astype(np.int32)[ranks]
    starts = np.arange(len(y) + 1, dtype=np.int32) * drawn
    matrix = scipy.sparse.csr_array((np.ones(len(ranks)), indices, starts), (len(y), columns))
    matrix.sum_duplicates()
    return matrix


def by_column(random, y, columns):
    return np.asfortranarray(counts(random, y, columns))


def float32(random, y, columns):
    return counts(random, y, columns).astype(np.float32)


# Estimator, data, rows, columns, classes, and how many times faster fit and predict_proba must be.
TABLE = [
    ("GaussianNB", numbers, 1_000_000, 50, 10, 12, 25),
    ("CategoricalNB", codes, 1_000_000, 50, 10, 100, 20),
    *((name, words, 200_000, 100_000, 20, 12, 6) for name in BAGS),
    *((name, counts, 100, 20_000, 20, 1, 1.2) for name in BAGS),
]
ONE_ROW = [
    ("GaussianNB", numbers, 1000, 20, 2, 15),
    ("GaussianNB", numbers, 1000, 20, 10, 15),
    *((name, words, 5000, 100_000, 20, 15) for name in BAGS),
    ("MultinomialNB", words, 5000, 100_000, 2, 1),
    ("MultinomialNB", counts, 100, 20_000, 20, 1),
    ("CategoricalNB", codes, 1000, 20, 10, 1),
]
NEVER_SLOWER = [
    *(
        (name, make, *shape)
        for shape in [(100, 20, 3), (500_000, 20, 2), (10_000, 50, 500)]
        for name, make in [("GaussianNB", numbers), ("CategoricalNB", codes)]
    ),
    *(
        (name, *shape)
        for shape in [
            (words, 100, 20_000, 3),
            (words, 100_000, 100_000, 2),
            (words, 10_000, 20_000, 500),
            (counts, 100, 20, 3),
            (counts, 20_000, 2000, 2),
            (counts, 20_000, 2000, 20),
            (counts, 5000, 2000, 500),
        ]
        for name in BAGS
    ),
    ("MultinomialNB", by_column, 20_000, 2000, 20),
    ("MultinomialNB", float32, 20_000, 2000, 20),
]


def problem(make, rows, columns, classes):
    random = np.random.default_rng(0)
    y = random.permutation(rows) % classes
    return make(random, y, columns), y


def seconds(work):
    """The best of three timings. Quick work is repeated, for timings of at least 20 ms."""
    wait_for_quiet()
    calls = int(0.02 / timed(work)[0]) + 1

    def repeated():
        for _ in range(calls):
            work()

    best = best_time(repeated)
    return Seconds(best / calls, best.on_one_thread)


@cache
def pool():
    return ThreadPoolExecutor(thread_count())


def reading_time(X):
    """The seconds to read X's bytes once, on one core or on all, whichever is quicker."""
    arrays = [X.data, X.indices] if scipy.sparse.issparse(X) else [X.ravel("K")]
    pieces = [p for a in arrays for p in np.array_split(a.view(f"u{a.itemsize}"), thread_count())]
    return min(
        seconds(lambda: [array.max() for array in arrays]),
        seconds(lambda: list(pool().map(np.ndarray.max, pieces))),
    )


def compare(name, work, models, reading, target):
    ours, peer = (seconds(lambda model=model: work(model)) for model in models)
    detail = f"{ours * 1e3:.3g} ms against {peer * 1e3:.4g} ms, {ours / reading:.1f} readings"
    detail += f", {ours.on_one_thread:.0%} on one thread"
    report(name, peer / ours, at_least=target, unit="×", detail=detail)


def fitted(name, X, y):
    """Ours and scikit-learn's, which must agree for their times to mean anything."""
    modules = deciban.naive_bayes, sklearn.naive_bayes
    models = [getattr(module, name)().fit(X, y) for module in modules]
    np.testing.assert_allclose(*(model.predict_proba(X[:100]) for model in models), atol=1e-9)
    return models


def main(wanted):
    for name, make, rows, columns, classes, *targets in TABLE + NEVER_SLOWER:
        title = f"{name[:-2]} {make.__name__} {rows}×{columns}, {classes} classes"
        if all(word in title for word in wanted):
            X, y = problem(make, rows, columns, classes)
            models, reading = fitted(name, X, y), reading_time(X)
            works = {
                "fit": lambda model, X=X, y=y: model.fit(X, y),
                # A fresh copy pays again for whatever a first prediction prepares.
                "proba": lambda model, X=X: copy.copy(model).predict_proba(X),
            }
            for (method, work), target in zip(works.items(), targets or (1, 1), strict=True):
                compare(f"{title}: {method}", work, models, reading, target)
    for name, make, rows, columns, classes, target in ONE_ROW:
        title = f"{name[:-2]} {make.__name__} one row of {columns}, {classes} classes"
        if all(word in title for word in wanted):
            X, y = problem(make, rows, columns, classes)
            models, row = fitted(name, X, y), X[:1].copy()
            reading = reading_time(row)
            compare(title, lambda model, row=row: model.predict_proba(row), models, reading, target)


if __name__ == "__main__":
    main(sys.argv[1:])
