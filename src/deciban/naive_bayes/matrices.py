"""`X` as the kernels read it: where it lies if they can, and converted once if not."""

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array, validate_data

from deciban import _core
from deciban.buffers import Array
from deciban.csr import Csr
from deciban.errors import DecibanError
from deciban.naive_bayes.chunks import CELLS

AnyMatrix: TypeAlias = Array | Csr

_READABLE = dict.fromkeys(map(np.dtype, "df?bBhHiIlLqQ"))
_CSR = scipy.sparse.csr_matrix, scipy.sparse.csr_array


def read(estimator: Any, X: Any, *, reset: bool, sparse: bool) -> AnyMatrix:
    """Check the shape and the column names. The kernels check the values as they pass."""
    is_ready = (type(X) is np.ndarray or (sparse and type(X) in _CSR)) and X.ndim == 2
    if not is_ready or reset or "feature_names_in_" in estimator.__dict__:
        validate_data(estimator, X, reset=reset, skip_check_array=True, ensure_2d=False)
    if not (is_ready and X.dtype in _READABLE and all(X.shape)):
        X = _converted(estimator, X, sparse)
    rows, columns = X.shape
    check_width(estimator, columns, reset=reset)
    if isinstance(X, np.ndarray):
        return _readable(X)
    if len(X.indptr) != rows + 1:
        raise DecibanError("The sparse matrix is malformed: its indptr does not fit its rows.")
    return Csr(_readable(X.indptr), _readable(X.indices), _readable(X.data), columns)


def summed(cells: Csr) -> Csr:
    """A copy that stores each cell once."""
    matrix = scipy.sparse.csr_array(cells.arrays[::-1], cells.shape, copy=True)
    matrix.check_format()  # SciPy's loops trust the indices.
    matrix.sum_duplicates()
    return Csr(matrix.indptr, matrix.indices, matrix.data, cells.width)


def check_width(estimator: Any, columns: int, *, reset: bool) -> None:
    if reset:
        estimator.n_features_in_ = columns
    elif columns != getattr(estimator, "n_features_in_", columns):
        raise DecibanError(
            f"X has {columns} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def refuse(cells: AnyMatrix, flaws: int, name: str) -> None:
    """Raise for the first infinite or negative cell, if a kernel has reported one."""
    if flaws & _core.INFINITE:
        raise DecibanError(
            f"Input X contains infinity, at {_place(cells, np.isinf)}. "
            "Use NaN for a cell that is missing."
        )
    if flaws & _core.NEGATIVE:
        raise DecibanError(
            f"Negative values in data passed to {name} (input X), at "
            f"{_place(cells, lambda x: x < 0)}. GaussianNB and NaiveBayes take negative numbers."
        )


def width(cells: AnyMatrix) -> float:
    """The cells stored in an average row."""
    if isinstance(cells, np.ndarray):
        return cells.shape[1]
    return len(cells.data) / (len(cells.indptr) - 1) + 1


def _converted(estimator: Any, X: Any, sparse: bool) -> Any:
    # SciPy trusts the indices of a matrix that it converts.
    if scipy.sparse.issparse(X) and X.format == "coo":
        X = type(X)((X.data, X.coords), X.shape)
    elif scipy.sparse.issparse(X) and X.format in ("csc", "bsr"):
        X = copy.copy(X)
        X.check_format()
        if (np.diff(X.indptr) < 0).any():
            raise DecibanError("The sparse matrix is malformed: its indptr decreases.")
    return check_array(
        X,
        accept_sparse="csr" if sparse else False,
        # The one estimator that takes no sparse input also takes its codes as strings.
        dtype="numeric" if sparse else list(_READABLE),
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


def _readable(array: Array) -> Array:
    if array.dtype not in _READABLE:
        return array.astype(np.float64)
    size = array.itemsize  # The fields of a record array may lie any number of bytes apart.
    return array.copy() if array.strides[0] % size or array.strides[-1] % size else array


def _place(cells: AnyMatrix, is_wrong: Callable[[Array], Array]) -> str:
    if isinstance(cells, Csr):
        at = cells.indptr[0] + is_wrong(cells.data[cells.indptr[0] :]).argmax()
        return f"row {cells.indptr.searchsorted(at, 'right') - 1}, column {cells.indices[at]}"
    first, step = 0, CELLS // cells.shape[1] + 1
    while not (wrong := is_wrong(cells[first : first + step])).any() and len(wrong):
        first += step
    row, column = divmod(wrong.argmax(), cells.shape[1])
    return f"row {first + row}, column {column}"
