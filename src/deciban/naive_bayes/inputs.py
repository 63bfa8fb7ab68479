"""The estimators' inputs, checked: `y` as class numbers, `sample_weight` as weights, and `X` where
it lies if the kernels can read that, and converted once if not."""

import copy
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d, validate_data

from deciban import _core
from deciban.buffers import Array, Floats, Integers
from deciban.csr import Csr, RepeatedCells
from deciban.errors import DecibanError, listed
from deciban.families.statistics import places_of
from deciban.naive_bayes.chunks import CELLS

AnyMatrix: TypeAlias = Array | Csr

_READABLE = dict.fromkeys(map(np.dtype, "df?bBhHiIlLqQ"))
_CSR = scipy.sparse.csr_matrix, scipy.sparse.csr_array


def read_matrix(estimator: Any, X: Any, *, reset: bool, sparse: bool) -> AnyMatrix:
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


def once_each(cells: AnyMatrix, work: Callable[[AnyMatrix], None]) -> None:
    """Work on the cells, or if the kernel needs that, on a copy that stores each cell once."""
    try:
        work(cells)
    except RepeatedCells:
        assert isinstance(cells, Csr)
        matrix = scipy.sparse.csr_array(cells.arrays[::-1], cells.shape, copy=True)
        matrix.check_format()  # SciPy's loops trust the indices.
        matrix.sum_duplicates()
        work(Csr(matrix.indptr, matrix.indices, matrix.data, cells.width))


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


def number_labels(
    y: Any, rows: int, known: Array | None, name: str
) -> tuple[Array, Integers, Floats]:
    """The sorted classes (`known`, if given), each row's place among them, and each one's rows."""
    if y is None:
        raise DecibanError(f"{name} requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray or y.ndim != 1:
        y = column_or_1d(y, warn=True)
    if not rows:
        raise DecibanError("There are no rows to learn from.")
    if len(y) != rows:
        raise DecibanError(
            f"Found input variables with inconsistent numbers of samples: [{rows}, {len(y)}]"
        )
    classes, codes, counts = _counted(y) or (*_distinct(y), None)
    if known is not None:
        places = {label: at for at, label in enumerate(known.tolist())}
        if strangers := [label for label in classes.tolist() if label not in places]:
            raise DecibanError(
                f"The target label(s) {listed(strangers)} in y do not exist in the initial classes "
                f"{listed(places)}. Name every class in the first call to partial_fit."
            )
        classes, codes, counts = known, places_of(classes.tolist(), places)[codes], None
    if counts is None:
        counts = np.bincount(codes, minlength=len(classes))
    return classes, codes, counts.astype(np.float64)


def classes_of_batch(estimator: Any, classes: Any) -> Array:
    """The classes of a call to `partial_fit`, which only the first call has to name."""
    known: Array | None = getattr(estimator, "classes_", None)
    if classes is None:
        if known is None:
            raise DecibanError("classes must be passed on the first call to partial_fit.")
        return known
    named: Array = unique_labels(classes)
    if known is not None and not np.array_equal(known, named):
        raise DecibanError(
            f"classes=[{listed(named)}] is not the same as on last call to partial_fit, "
            f"which had [{listed(known)}]."
        )
    return named


def read_weights(sample_weight: Any, codes: Integers, *, is_batch: bool) -> Floats:
    """One weight a row. Only a batch, which others may follow, can have no weight at all."""
    if sample_weight is None:
        return np.ones(len(codes))
    if isinstance(sample_weight, Real):
        sample_weight = np.full(len(codes), sample_weight)
    weights: Floats = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != codes.shape:
        raise DecibanError(f"sample_weight.shape == {weights.shape}, expected {codes.shape}!")
    if not (is_batch or weights.any()):
        raise DecibanError("Sample weights must contain at least one non-zero number.")
    with np.errstate(over="ignore"):
        if not np.isfinite(weights.sum()):
            raise DecibanError("sample_weight must be finite, and so must its sum.")
    return np.ascontiguousarray(weights)


def _counted(y: Array) -> tuple[Array, Integers, Integers] | None:
    """Classes, codes and counts of whole numbers in a short range, which need no sorting."""
    if y.dtype.kind not in "iu":
        return None
    low, high = int(y.min()), int(y.max())
    if high - low >= len(y) or max(-low, high) >= 2**31:
        return None
    offsets = y.astype(np.intp, copy=False)
    offsets = offsets - low if low else offsets
    counts = np.bincount(offsets)
    seen = counts > 0
    codes = offsets.astype(np.int32) if seen.all() else (seen.cumsum(dtype=np.int32) - 1)[offsets]
    return (seen.nonzero()[0] + low).astype(y.dtype), codes, counts[seen]


def _distinct(y: Array) -> tuple[Array, Integers]:
    if y.dtype.kind in "OT":
        labels = y.tolist()
        distinct = set(labels)
        if not all(isinstance(label, str) for label in distinct):
            raise DecibanError(
                "Unknown label type: y holds objects that are not strings, such as None or NaN. "
                "Drop the rows without a label, and give y a numeric or string type."
            )
        places = {label: at for at, label in enumerate(sorted(distinct))}
        return np.array(list(places)), places_of(labels, places)
    classes = np.unique(y)
    assert_all_finite(classes, input_name="y")
    checked = unique_labels(classes)  # Refuses a continuous target.
    return checked, classes.searchsorted(y).astype(np.int32)
