"""`y` and `sample_weight` as class numbers and weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d

from deciban.buffers import Array, Floats, Integers
from deciban.errors import DecibanError, listed
from deciban.families.statistics import places_of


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
        classes, codes, counts = known, _places(classes, known)[codes], None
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


def _places(classes: Array, known: Array) -> Integers:
    places = {label: at for at, label in enumerate(known.tolist())}
    if strangers := [label for label in classes.tolist() if label not in places]:
        raise DecibanError(
            f"The target label(s) {listed(strangers)} in y do not exist in the initial classes "
            f"{listed(places)}. Name every class in the first call to partial_fit."
        )
    return places_of(classes.tolist(), places)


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
