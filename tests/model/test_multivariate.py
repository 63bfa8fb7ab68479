"""The multivariate family against SciPy, and on awkward columns."""

import numpy as np
import pyarrow as pa
import pytest
from made_up import assert_same_model
from scipy.special import softmax
from scipy.stats import multivariate_normal, multivariate_t

import deciban
from deciban import _core
from deciban.cli.process import run

NAMED = {"families": {"x*": "multivariate"}}


def correlated(rows, width=4, classes=3, seed=0, gaps=0.0):
    """The classes differ only in how their numbers vary together."""
    random, y = np.random.default_rng(seed), np.arange(rows) % classes
    mixing = np.random.default_rng(9).normal(size=(classes, width, width))
    mixing /= np.linalg.norm(mixing, axis=2, keepdims=True)
    x = np.einsum("ijk,ik->ij", mixing[y], random.normal(size=(rows, width)))
    x[random.random(x.shape) < gaps] = np.nan
    return x, y


def table(x, y, **more):
    return pa.table({f"x{j:03}": cells for j, cells in enumerate(x.T)} | more | {"y": y})


def accuracy(model, x, y):
    return (model.predict(table(x, y)) == y).mean()


def covariances(x, y, floor=1e-9):
    """As the manual gives them: the pooled one, and each class's own."""
    (rows, width), groups = x.shape, [x[y == c] for c in np.unique(y)]
    scatters = [np.cov(group.T, bias=True) * len(group) for group in groups]
    pooled = sum(scatters) / (rows + width)
    np.fill_diagonal(pooled, sum(scatters).diagonal() / rows + floor * x.var(0))
    own = [(s + width * pooled) / (len(g) + width) for s, g in zip(scatters, groups, strict=True)]
    return [group.mean(0) for group in groups], pooled, own


def test_a_plain_model_is_scipys_gaussian():
    (x, y), (new, truth) = correlated(300), correlated(100, seed=1)
    means, _, own = covariances(x, y)
    logs = np.c_[
        tuple(multivariate_normal(*one).logpdf(new) for one in zip(means, own, strict=True))
    ]
    model = deciban.train(table(x, y), plain=True, **NAMED)
    assert model.predict_proba(table(new, truth)) == pytest.approx(softmax(logs, 1), abs=1e-10)
    naive = deciban.train(table(x, y), plain=True)
    assert accuracy(model, new, truth) > 0.7 > 0.5 > accuracy(naive, new, truth)


def test_a_tuned_model_weighs_the_pooled_gaussian_and_students_t():
    (x, y), (new, truth) = correlated(600), correlated(100, seed=1)
    x, new = x + y[:, None] / 2, new + truth[:, None] / 2
    model = deciban.train(table(x, y), **NAMED)
    weights = {term["covariance"]: term["weight"] for term in model.summary()["terms"]}
    (means, pooled, own), inside = covariances(x, y, 1e-3), new.clip(x.min(0), x.max(0))
    logs = [
        weights.get("pooled", 0) * multivariate_normal(mean, pooled).logpdf(inside)
        + weights["own"] * multivariate_t(mean, covariance, 8).logpdf(inside)
        for mean, covariance in zip(means, own, strict=True)
    ]
    wanted = softmax(np.transpose(logs) + np.array(model.summary()["offsets"]) * np.log(10) / 10, 1)
    assert model.predict_proba(table(new, truth)) == pytest.approx(wanted, abs=1e-10)


def test_tuning_tries_it_unasked_but_not_without_pairs_nor_on_named_columns():
    def joined(**options):
        terms = deciban.train(table(*correlated(600)), **options).summary()["terms"]
        return {name for one in terms if one["family"] == "multivariate" for name in one["columns"]}

    assert joined() == {"x000", "x001", "x002", "x003"}
    assert joined(pairs=False) == set()
    assert joined(families={"x000": "gaussian"}, column_weights={"x001": 1}) <= {"x002", "x003"}


@pytest.mark.parametrize("gap", [0, 1])
def test_of_two_columns_a_gap_leaves_the_others_own_density(gap):
    x, y = correlated(300, width=2)
    means, _, own = covariances(x, y)
    model, at = deciban.train(table(x, y), plain=True, **NAMED), 1 - gap
    logs = [
        multivariate_normal(m[at], c[at, at]).logpdf(1.5) for m, c in zip(means, own, strict=True)
    ]
    for cell in (None, np.nan, np.inf):
        row = {f"x00{at}": 1.5, f"x00{gap}": cell}
        assert list(model.predict_one(row).values()) == pytest.approx(softmax(logs), abs=1e-10)
        assert model.predict_proba([row, row])[1] == pytest.approx(softmax(logs), abs=1e-10)


@pytest.mark.parametrize("plain", [True, False])
def test_gaps_give_no_evidence_and_no_wild_answers(plain):
    model = deciban.train(table(*correlated(900, 6, gaps=0.1)), plain=plain, **NAMED)
    new, truth = correlated(600, 6, seed=1, gaps=0.2)
    assert -model.predict_log_proba(table(new, truth))[np.arange(600), truth].mean() < 0.9
    for entry in model.explain(table(new, truth)[:50]).to_pylist():
        assert entry["value"] != "missing" or entry["decibans"] == 0


def test_an_absent_twin_does_not_make_a_tuned_model_sure_and_wrong():
    random, y = np.random.default_rng(0), np.arange(2000) % 2
    x = random.normal(size=(2000, 1)) + np.c_[y / 10, 0 * y] + random.normal(size=(2000, 2)) / 30
    model = deciban.train(table(x, y))
    assert accuracy(model, x, y) > 0.8
    for name in ("x000", "x001"):
        assert abs(model.predict_proba(table(x, y).drop_columns(name)) - 0.5).mean() < 0.1


def test_each_columns_reason_is_what_it_adds_to_those_before_it():
    x, y = correlated(300, 3, 2)
    (means, _, own), row = covariances(x, y), x[0]
    first = [
        [
            multivariate_normal(m[:n], c[:n, :n]).logpdf(row[:n])
            for m, c in zip(means, own, strict=True)
        ]
        for n in (1, 2, 3)
    ]
    wanted = np.diff(np.diff(first, axis=1)[:, 0], prepend=0) * 10 / np.log(10)
    said = deciban.train(table(x, y), plain=True, **NAMED).explain(table(x, y)[:1], classes=[1])
    assert said["term"].to_pylist() == ["prior", "x000", "x001", "x002"]
    assert 2 * said["decibans"].to_numpy()[1:] == pytest.approx(wanted)


AWKWARD = {
    "constant": lambda x, y: (np.c_[x, np.full(len(x), 7.0)], y),
    "constant in a class": lambda x, y: (np.c_[x, x[:, 0] ** 2 * (y > 0)], y),
    "copied": lambda x, y: (np.c_[x, x, 3 * x[:, 0] - x[:, 1]], y),
    "empty": lambda x, y: (np.c_[x, np.full(len(x), np.nan)], y),
    "a class of one row": lambda x, y: (x, np.r_[9, y[1:]]),
    "far from zero": lambda x, y: (x + 1e9, y),
    "tiny and huge": lambda x, y: (x * [1e-100, 1, 1e100, 1], y),
    "an outlier": lambda x, y: (np.r_[[[1e100, 0, 0, 0]], x[1:]], y),
}


@pytest.mark.parametrize("options", [NAMED | {"plain": True}, NAMED, {}])
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_columns(change, options):
    model = deciban.train(table(*change(*correlated(600))), **options)
    new, truth = change(*correlated(300, seed=1))
    assert np.isfinite(model.predict_proba(table(new, truth))).all()
    assert accuracy(model, new, truth) > (0.4 if new.max() == 1e100 else 0.65)
    assert np.isfinite([term["evidence"] for term in model.summary()["terms"]]).all()


@pytest.mark.parametrize("plain", [True, False])
def test_more_columns_than_rows_are_cut_into_bounded_blocks(plain):
    random, y = np.random.default_rng(0), np.arange(230) % 2
    x = random.normal(y[:, None] / 2, size=(230, 150))
    model = deciban.train(table(x[:30], y[:30]), plain=plain, **NAMED)
    assert accuracy(model, x[30:], y[30:]) > 0.85
    assert {len(term["columns"]) for term in model.summary()["terms"]} == {50}
    assert "at most 64" in model.summary()["columns"][0]["note"]


def test_many_classes_get_narrower_blocks(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(4000, 40)), np.arange(4000) % 2000
    model = deciban.train(table(x, y), plain=True, **NAMED)
    assert max(len(term["columns"]) for term in model.summary()["terms"]) == 10
    assert "with 2,000 classes at most 11" in model.summary()["columns"][0]["note"]


@pytest.mark.parametrize("seed", range(5))
def test_plain_counts_add_up_in_any_order_with_gaps_and_weights(seed):
    random, (x, y) = np.random.default_rng(seed), correlated(120, seed=seed, gaps=0.2)
    rows = table(x * 10 + 1000, y, w=random.choice([0, 0.5, 1, 3], 120))
    options, cut = NAMED | {"plain": True, "row_weight": "w"}, random.integers(20, 100)
    whole, first, second = (deciban.train(one, **options) for one in (rows, rows[:cut], rows[cut:]))
    assert_same_model(deciban.merge([second, first]), whole, rows)
    for row in rows[cut:].to_pylist():
        first.learn(row)
    assert_same_model(first, whole, rows)
    whole.forget(rows[:cut])
    assert_same_model(whole, second, rows)


def test_a_class_can_be_learned_and_forgotten_and_a_stranger_cannot():
    rows = table(*correlated(90))
    model, before = (deciban.train(rows, plain=True, **NAMED) for _ in range(2))
    model.learn(new := {"x000": 5.0, "x001": 5.0, "y": -1})
    assert model.predict([new]).tolist() == [-1]
    model.forget(new)
    with pytest.raises(deciban.DecibanError, match="Nothing changed"):
        model.forget(new | {"x000": 1e6, "y": 0})
    assert_same_model(model, before, rows)


def test_too_large_a_number_is_refused_by_its_row():
    x, y = correlated(30)
    x[7, 2] = 1e200
    with pytest.raises(deciban.DecibanError, match=r"(?i)row 8 of column .x002"):
        deciban.train(table(x, y), plain=True, **NAMED)


def test_show_gives_each_classs_correlation(tmp_path, capsys):
    x, y = correlated(3000, 2, 2)
    deciban.train(table(x, y), plain=True, **NAMED).save(path := str(tmp_path / "model"))
    assert run(["show", path]) == 0
    line = next(one for one in capsys.readouterr().out.splitlines() if "x000 & x001" in one)
    assert line.split()[-2:] == [f"{np.corrcoef(x[y == c].T)[0, 1]:+.2f}" for c in (0, 1)]


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 70, 13), (13, 130, 8)])
def test_the_kernels_multiply_and_factor_as_numpy_does(shape):
    random = np.random.default_rng(0)
    left, right = random.normal(size=shape[:2][::-1]).T, random.normal(size=shape[1:])
    _core.add_product(left, right, out := np.ones(shape[::2]))
    assert out == pytest.approx(1 + left @ right)
    _core.whiten(square := (left @ left.T)[None], 1e-12)
    assert square[0] == pytest.approx(np.linalg.inv(np.linalg.cholesky(left @ left.T)))


@pytest.mark.parametrize("options", [NAMED, {}])
@pytest.mark.parametrize("stray", [999, 1e200, np.finfo(float).max])
def test_a_stray_number_is_clipped_on_few_rows_too(stray, options, tmp_path):
    (x, y), fresh = correlated(500), correlated(500, seed=1)
    x[3, 2] = stray
    deciban.train(table(x, y), **options).save(tmp_path / "model")
    assert accuracy(deciban.load(tmp_path / "model"), *fresh) > 0.7
