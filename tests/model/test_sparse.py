"""The sparse matrix against NumPy, and awkward cells of a sparse file against its dense table."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import deciban
from deciban.csr import Csr

FAMILIES = ["gaussian", "poisson", "multinomial", "bernoulli"]


def test_slices_columns_and_the_transpose_are_numpys():
    cells = np.random.default_rng(0).poisson(0.4, (30, 7)).astype(float)
    matrix = scipy.sparse.csr_array(cells)
    for rows in (slice(0, 30), slice(4, 19), slice(6, 6)):
        part = Csr(matrix.indptr, matrix.indices, matrix.data, 7)[rows]
        assert_array_equal(part.dense(), cells[rows])
        assert_array_equal(part.totals(), cells[rows].sum(1))
        assert_array_equal(part.among(np.array([5, 0, 2])).dense(), cells[rows][:, [5, 0, 2]])
        assert_array_equal(part.transposed().dense_row(3), cells[rows][:, 3])


def sparse_file(path, last):
    """Column 5 is far from zero in one class, and column 6 is never stored."""
    random = np.random.default_rng(0)
    lines = [f"@attribute w{at} numeric" for at in range(7)] + ["@attribute y {a,b}", "@data"]
    for row in range(60):
        counts = [*random.poisson(0.5, 5), row % 2 * (10**6 + row)]
        cells = [f"{at} {count}" for at, count in enumerate(counts) if count]
        lines.append(f"{{{','.join(cells)}{',' * bool(cells)}7 {'ab'[row % 2]}}},{{0.1}}")
    path.write_text("\n".join([*lines, last]), encoding="utf-8")
    return path


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cell", ["?", "1e999"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_cell_that_is_not_finite_is_a_gap(tmp_path, family, cell, alpha):
    path = sparse_file(tmp_path / "a.arff", f"{{1 {cell},5 {cell},7 b}}")
    sparse, dense = (
        deciban.train(rows, plain=True, alpha=alpha, families={"*": family}).predict_proba(rows)
        for rows in (path, deciban.read(path))
    )
    assert_allclose(sparse, dense, rtol=1e-7, atol=1e-300)


@pytest.mark.parametrize("column", [1, 5, 6])
def test_a_number_too_large_to_square(tmp_path, column):
    model = deciban.train(
        sparse_file(tmp_path / "a.arff", ""), plain=True, families={"*": "gaussian"}
    )
    path = sparse_file(tmp_path / "b.arff", f"{{{column} 1e200,7 b}}")
    assert_allclose(model.predict_proba(path), model.predict_proba(deciban.read(path)))


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_a_negative_count_is_refused_with_its_row(tmp_path, family):
    options = {"plain": True, "families": {"*": family}}
    model = deciban.train(sparse_file(tmp_path / "a.arff", ""), **options)
    path = sparse_file(tmp_path / "b.arff", "{2 -3,7 b}")
    for work in (model.predict, lambda rows: deciban.train(rows, **options)):
        with pytest.raises(deciban.DecibanError, match=r"61 .*w2.* holds -3"):
            work(path)
