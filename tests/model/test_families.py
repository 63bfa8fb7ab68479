"""Every plain family against its formula, written out slowly."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import naive_bayes

import deciban

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

CLASSES, COLUMNS = 3, 4
PRIORS = ["empirical", "laplace", "uniform", {0: 0.2, 1: 0.7, 2: 0.1}]


def made_up(family, seed, rows, gaps=0.15):
    random = np.random.default_rng(seed)
    y = random.choice(CLASSES, rows, p=[0.5, 0.3, 0.2])
    rates = 0.1 + (y[:, None] + np.arange(COLUMNS)) % 3
    x = random.normal(rates, rates) if family in ("gaussian", "binned") else random.poisson(rates)
    return np.where(random.random(x.shape) < gaps, np.nan, x), y


def table_of(x):
    return {f"x{j}": x[:, j] for j in range(COLUMNS)}


# Each takes the training cells, each row's weight in each class, alpha and one row to score. It
# gives the log likelihood of a column in a class.


def categorical(x, w, alpha, row, j, c):
    seen = np.unique(x[(w.sum(1) > 0) & ~np.isnan(x[:, j]), j])
    if row[j] not in seen:
        return 0
    present = w[~np.isnan(x[:, j]), c].sum()
    return np.log((w[x[:, j] == row[j], c].sum() + alpha) / (present + alpha * len(seen)))


def binned(x, w, alpha, row, j, c):
    has = ~np.isnan(x[:, j]) & (w.sum(1) > 0)
    edges = np.linspace(x[has, j].min(), x[has, j].max(), 6)[1:-1]
    same = has & (edges.searchsorted(x[:, j]) == edges.searchsorted(row[j]))
    return np.log((w[same, c].sum() + alpha) / (w[has, c].sum() + alpha * 5))


def gaussian(x, w, alpha, row, j, c):
    has = ~np.isnan(x[:, j])
    mean = np.average(x[has, j], weights=w[has, c])
    own, pooled = (np.cov(x[has, j], aweights=a, ddof=0) for a in (w[has, c], w[has].sum(1)))
    return stats.norm.logpdf(row[j], mean, np.sqrt(own + 1e-9 * pooled))


def poisson(x, w, alpha, row, j, c):
    sums, present = np.nan_to_num(x[:, j]) @ w, ~np.isnan(x[:, j]) @ w
    pooled = (sums.sum() + alpha) / present.sum()
    return stats.poisson.logpmf(row[j], (sums[c] + alpha) / (present[c] + alpha / pooled))


def multinomial(x, w, alpha, row, j, c):
    counts = w[:, c] @ np.nan_to_num(x) + alpha
    return special.xlogy(row[j], counts[j] / counts.sum())


def complement(x, w, alpha, row, j, c):
    return -multinomial(x, w.sum(1, keepdims=True) - w, alpha, row, j, c)


def bernoulli(x, w, alpha, row, j, c):
    has = ~np.isnan(x[:, j])
    alike = has & ((x[:, j] > 0) == (row[j] > 0))
    return np.log((w[alike, c].sum() + alpha) / (w[has, c].sum() + 2 * alpha))


def slow_probabilities(likelihood, x, w, alpha, prior, weights, row):
    sizes = w.sum(0)
    named = {"empirical": sizes, "laplace": sizes + 1, "uniform": np.ones(CLASSES)}
    start = np.log(named[prior] if isinstance(prior, str) else list(prior.values()))
    scores = start.copy()
    with np.errstate(divide="ignore"):
        for c, j in np.ndindex(CLASSES, COLUMNS):
            if weights[j] and not np.isnan(row[j]):
                scores[c] += weights[j] * likelihood(x, w, alpha, row, j, c)
    return special.softmax(scores if np.isfinite(scores).any() else start)


@pytest.mark.parametrize(("seed", "alpha"), [(0, 1), (1, 0), (2, 0.3), (3, 0)])
@pytest.mark.parametrize(
    "likelihood", [categorical, binned, gaussian, poisson, multinomial, complement, bernoulli]
)
def test_a_family_equals_its_formula(likelihood, seed, alpha):
    name, random = likelihood.__name__, np.random.default_rng(seed)
    (x, y), (fresh, _) = made_up(name, seed, 60), made_up(name, seed + 10, 21)
    w, weights = (
        random.choice([0, 0.1, 1, 2.5], len(y)),
        [1, 1, 1, 1] if seed < 2 else [2, 0, 0.5, 1],
    )
    model = deciban.train(
        table_of(x) | {"w": w, "y": y},
        plain=True,
        families={"x*": deciban.Binned("width", bins=5) if name == "binned" else name},
        row_weight="w",
        alpha=alpha,
        prior=PRIORS[seed],
        column_weights={f"x{j}": weight for j, weight in enumerate(weights)},
    )
    given = likelihood, x, np.eye(CLASSES)[y] * w[:, None], alpha, PRIORS[seed], weights
    wanted = np.array([slow_probabilities(*given, row) for row in fresh])
    assert model.predict_proba(table_of(fresh)) == pytest.approx(wanted, abs=1e-9)
    assert np.exp(model.predict_log_proba(table_of(fresh))) == pytest.approx(wanted, abs=1e-9)
    singly = [model.predict_one(dict(zip(table_of(x), row, strict=True))) for row in fresh]
    assert np.array([list(one.values()) for one in singly]) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("name", ["Gaussian", "Multinomial", "Bernoulli", "Complement"])
def test_a_family_equals_scikit_learn(name):
    x, y = made_up(name.lower(), 0, 500, gaps=0)
    prior = "uniform" if name == "Complement" else "empirical"  # Its estimator uses none.
    model = deciban.train(
        table_of(x) | {"y": y}, plain=True, families={"*": name.lower()}, prior=prior
    )
    wanted = getattr(naive_bayes, f"{name}NB")().fit(x, y).predict_proba(x)
    assert model.predict_proba(table_of(x)) == pytest.approx(wanted, abs=1e-6)


def test_quantile_bins_hold_equal_numbers_of_rows():
    table = {"x": np.random.default_rng(0).exponential(size=400), "y": [0, 1] * 200}
    model = deciban.train(table, plain=True, families={"x": deciban.Binned("quantile", bins=4)})
    edges = model.summary()["terms"][0]["edges"]
    assert np.bincount(np.searchsorted(edges, table["x"])).tolist() == [100] * 4


@pytest.mark.parametrize("plain", [True, False])
def test_a_kernel_follows_two_humps(plain):
    random = np.random.default_rng(0)
    y = random.integers(2, size=20_000)
    x = random.normal(y * random.choice([-2, 2], len(y)))
    model = deciban.train({"x": x, "y": y}, plain=plain, families={"x": "kernel"})
    grid = np.linspace(-3, 3, 25)
    humps = (stats.norm.pdf(grid, -2) + stats.norm.pdf(grid, 2)) / 2
    wanted = humps / (humps + stats.norm.pdf(grid))
    assert model.predict_proba({"x": grid})[:, 1] == pytest.approx(wanted, abs=0.06)


def test_a_class_without_values_takes_the_pooled_normal():
    model = deciban.train({"x": [0, 2, 4, 6, None], "y": list("aabbc")}, plain=True)
    joint = stats.norm.pdf(2.5, [1, 5, 3], [1, 1, 5**0.5]) * [2, 2, 1]
    assert model.predict_proba({"x": [2.5]})[0] == pytest.approx(joint / joint.sum(), abs=1e-8)


def test_a_large_offset_costs_a_gaussian_no_precision():
    near, far = (
        deciban.train({"x": np.array([0, 2, 4, 7]) + at, "y": list("aabb")}, plain=True)
        for at in (0, 1e12)
    )
    assert far.predict_one({"x": 1e12 + 3}) == pytest.approx(near.predict_one({"x": 3}), abs=1e-9)
