"""The numeric kernels against slow NumPy, over sizes on both sides of their tiles."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from deciban import _core
from deciban._core import Transform
from deciban.columns.features.axes import grid_kernel

TYPES = [np.float64, np.float32, bool, *(f"{sign}{size}" for sign in "iu" for size in "1248")]
seeds = pytest.mark.parametrize("seed", range(40))


class Case:
    """Random cells of some type and layout, with labels and weights."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.rows = random.choice([1, 2, 7, 9, 33, 70, 300])
        self.columns = random.choice([1, 2, 9, 50, 65, 300, 1300])
        self.classes = seed % 30 + 1
        cells = random.integers(0, 6, (self.rows, self.columns)).astype(TYPES[seed % 15 % 11])
        if cells.dtype.kind == "f":
            cells += random.random(cells.shape).round(2) * (cells > 0)
            cells[random.random(cells.shape) < random.choice([0, 0.002, 0.3])] = np.nan
        self.cells, self.x = cells, cells.astype(float)
        layouts = [cells, np.asfortranarray(cells), cells[::-1].repeat(2, 1)[::-1, ::2], [*cells.T]]
        self.matrix = _core.Matrix(layouts[seed % 4])
        self.labels = random.integers(0, self.classes, self.rows).astype(np.int32)
        self.weights = random.choice([0, 0.3, 1, 2], self.rows)
        self.shares = np.eye(self.classes)[self.labels].T * self.weights
        self.start = random.normal(size=(self.rows, self.classes))

    def table(self):
        return self.random.normal(size=(self.classes, self.columns))

    def sparse(self):
        matrix = scipy.sparse.csr_array(self.cells)
        index = self.random.choice([np.int32, np.int64])
        arrays = matrix.indptr.astype(index), matrix.indices.astype(index), matrix.data
        return _core.Sparse(*arrays, self.columns)


def assert_moments(sums, shares, x):
    present, origin, distance, squares = sums
    assert_allclose(present, shares @ np.isfinite(x))
    x = np.nan_to_num(x)
    assert_allclose(present * origin + distance, shares @ x, atol=1e-9)
    assert_allclose(squares + 2 * origin * distance + present * origin**2, shares @ x**2, atol=1e-9)


@seeds
def test_moments(seed):
    case = Case(seed)
    sums = np.empty((4, case.classes, case.columns))
    assert _core.count_moments(case.matrix, case.labels, case.weights, sums) == 0
    assert_moments(sums, case.shares, case.x)


@seeds
@pytest.mark.parametrize("threshold", [None, 2.0])
def test_sums(seed, threshold):
    case = Case(seed)
    sums = np.empty((2, case.classes, case.columns))
    _core.count_sums(case.matrix, case.labels, case.weights, sums, threshold)
    assert_allclose(sums[0], case.shares @ np.isfinite(case.x))
    assert_allclose(sums[1], case.shares @ (case.x > 2 if threshold else np.nan_to_num(case.x)))


@seeds
def test_parabolas(seed):
    case = Case(seed)
    peak, centre, scale, scores = case.table(), case.table(), case.table(), case.start.copy()
    _core.add_parabolas(case.matrix, peak, centre, scale, scores)
    evidence = np.nansum(peak - ((case.x[:, None] - centre) * scale) ** 2, axis=2)
    assert_allclose(scores, case.start + evidence, atol=1e-9)


@seeds
@pytest.mark.parametrize("threshold", [None, 2.0])
def test_lines(seed, threshold):
    case = Case(seed)
    intercept, slope, scores = case.table(), np.asfortranarray(case.table()), case.start.copy()
    _core.add_lines(case.matrix, intercept if seed % 3 else None, slope, scores, threshold)
    x = case.x > 2 if threshold else np.nan_to_num(case.x)
    evidence = x @ slope.T + np.isfinite(case.x) @ intercept.T * bool(seed % 3)
    assert_allclose(scores, case.start + evidence, atol=1e-9)


def test_a_rows_score_does_not_depend_on_its_neighbours():
    random = np.random.default_rng(0)
    cells, curves = random.normal(size=(40, 70)), random.normal(size=(3, 5, 70))
    cells[3, 4] = np.nan
    together, apart = np.zeros((2, 40, 5))
    _core.add_parabolas(_core.Matrix(cells), *curves, together)
    for row in range(40):
        _core.add_parabolas(_core.Matrix(cells[row : row + 1]), *curves, apart[row : row + 1])
    assert_allclose(together, apart, rtol=1e-14)  # A compiler may fuse one path only.


@pytest.mark.parametrize(
    ("cell", "flag"), [(-1, _core.NEGATIVE), (np.inf, _core.INFINITE), (np.nan, 0)]
)
def test_flaws_are_reported(cell, flag):
    cells, labels = np.ones((70, 70)), (np.zeros(70, np.int32), np.ones(70))
    cells[69, 69] = cell
    matrix, table = _core.Matrix(cells), np.ones((1, 70))
    assert _core.count_sums(matrix, *labels, np.empty((2, 1, 70)), 0.0) == flag
    assert _core.add_lines(matrix, table, table, np.zeros((70, 1)), None) == flag


@seeds
@pytest.mark.parametrize("order", [1, 2, 3])
def test_cells(seed, order):
    case = Case(seed)
    sizes = case.random.integers(5 if seed % 2 else 1, 8, case.columns)
    members = np.arange(case.columns)[:, None]
    if order > 1:
        members = case.random.integers(-1, case.columns, (40, order))
    codes = np.nan_to_num(case.x, nan=-1).astype(int)
    cells, total = [], 0
    for term in members:
        term = term[term >= 0]
        inside = ((codes[:, term] >= 0) & (codes[:, term] < sizes[term])).all(1)
        cell = np.ravel_multi_index(codes[:, term].T, sizes[term], "clip") if len(term) else 0
        cells.append(np.where(inside, total + cell, -1))
        total += sizes[term].prod()
    expected, counts = np.zeros((2, case.classes, total + 1))
    for cell in cells:
        np.add.at(expected, (case.labels, cell), case.weights)
    flaws = grid_kernel(sizes.tolist(), members.tolist()).count(
        case.matrix, case.labels, case.weights, counts
    )
    assert_allclose(counts, expected)
    assert flaws == _core.BEYOND * (codes >= sizes).any()
    table, scores = case.random.normal(size=(total + 1, case.classes + seed % 2)), case.start.copy()
    assert grid_kernel(sizes.tolist(), members.tolist()).add(case.matrix, table, scores) == flaws
    assert_allclose(scores, case.start + table[cells, : case.classes].sum(0), atol=1e-9)


@pytest.mark.parametrize("order", "CF")
def test_more_rows_of_weight_one_than_16_bits_can_count(order):
    codes, counts = np.zeros((140_000, 3), np.int8, order), np.ones((2, 4))
    codes[:, 1:], codes[:5, 2] = 9, 0
    labels, sizes = (np.arange(140_000) < 3).astype(np.int32), np.ones(3, np.int64)
    grid_kernel(sizes.tolist()).count(_core.Matrix(codes), labels, np.ones(140_000), counts)
    assert (counts - 1).tolist() == [[139_997, 0, 2, 279_992], [3, 0, 3, 3]]


@seeds
def test_sparse(seed):
    case = Case(seed)
    x, table, sparse = np.nan_to_num(case.x), case.table(), case.sparse()
    labels, middle = (case.labels, case.weights), case.classes // 2
    readings = x, x > 2, x**2, np.isnan(case.x)
    for reading, read in zip(Transform, readings, strict=True):
        sums, scores = np.zeros((1, case.classes, case.columns)), case.start.copy()
        for first, end in (0, middle), (middle, case.classes):
            _core.count_sparse(sparse, *labels, first, end, sums, reading, 2.0)
        assert_allclose(sums[0], case.shares @ read)
        flaws = _core.add_sparse(sparse, table.T.copy(), scores, reading, 2.0)
        assert_allclose(scores, case.start + read @ table.T, atol=1e-9)
        assert flaws == _core.MISSING * np.isnan(case.x).any()
    sums = np.zeros((4, case.classes, case.columns))
    _core.count_sparse(sparse, *labels, 0, case.classes, sums, Transform.SQUARE, 0.0)
    assert_moments(sums, case.shares, np.where(case.x == 0, np.nan, case.x))


@pytest.mark.parametrize("length", [3, 3000])
@pytest.mark.parametrize("repeats", [False, True])
def test_only_a_column_stored_twice_in_one_row_is_a_repeat(length, repeats):
    indices = np.tile(np.arange(length)[::-1], 2)
    indices[-1] = indices[length] if repeats else indices[-1]
    sparse = _core.Sparse(np.arange(3) * length, indices, np.ones(2 * length), length)
    flaws = _core.add_sparse(sparse, np.ones((length, 1)), np.zeros((2, 1)), Transform.ABOVE, 0.0)
    assert flaws == _core.REPEATED * repeats


@pytest.mark.parametrize("classes", [1, 2, 3, 8, 10, 17, 127, 128, 500, 1500])
def test_normalise(classes):
    scores = np.random.default_rng(classes).normal(size=(300, classes)) * np.c_[:300]
    prior = np.log(np.arange(1.0, classes + 1))
    scores[1], scores[2], scores[3, 0], scores[4, 0] = -np.inf, np.nan, -np.inf, np.nan
    cleaned = np.where(np.isnan(scores), -np.inf, scores)
    cleaned[np.isinf(cleaned).all(1)] = prior
    logarithms, probabilities = scores.copy(), scores.copy()
    _core.normalise(logarithms, prior, True)
    _core.normalise(probabilities, prior, False)
    assert_allclose(logarithms, log_softmax(cleaned, 1), rtol=1e-13, atol=1e-14)
    assert_allclose(probabilities, np.exp(log_softmax(cleaned, 1)), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("index", [2**32 + 1, -(2**32) + 1, 2**31])
def test_a_wide_index_is_not_narrowed_into_range(index):
    sparse = _core.Sparse(np.arange(2), np.array([index]), np.ones(1), 3)
    with pytest.raises(ValueError, match="out of range"):
        _core.add_sparse(sparse, np.ones((3, 1)), np.zeros((1, 1)), Transform.VALUE, 0.0)


@pytest.mark.parametrize("rows", [1, 7, 1030])
def test_profile(rows):
    random = np.random.default_rng(rows)
    cells, weights = random.normal(size=(rows, 3)) * 2, random.random(rows)
    is_odd = random.random(cells.shape) < 0.3
    cells[is_odd] = random.choice([np.nan, np.inf, -np.inf], is_odd.sum())
    low, high, centre = bounds = np.array([[-1, -np.inf, 0], [1, np.inf, 0], [0.5, -1, 0]])
    _core.profile_numbers(_core.Matrix(cells), weights, bounds, out := np.empty((3, 5)))
    distance = np.nan_to_num(cells.clip(low, high) - centre, posinf=0, neginf=0)
    size = np.nan_to_num(abs(cells), posinf=0)
    parts = ~np.isnan(cells), (cells < low) | (cells > high), size, distance, distance**2
    assert_allclose(out.T, [weights @ part for part in parts], atol=1e-12)
