"""The Gaussian family with scikit-learn's variance floor."""

import copy
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from deciban import _core
from deciban._core import Reading
from deciban.buffers import Floats
from deciban.errors import DecibanError
from deciban.families.base import Labels
from deciban.families.gaussian import (
    Gaussian,
    Moments,
    count_moments,
    moments_of,
    parabolas,
    pooled,
)
from deciban.families.linear import Lines
from deciban.families.tallies import Part
from deciban.naive_bayes import sparse
from deciban.naive_bayes.base import SCORERS, DropIn, Scorer, read_prior, shares
from deciban.naive_bayes.chunks import CELLS
from deciban.naive_bayes.matrices import Cells
from deciban.naive_bayes.sparse import Csr

_LEAST_VARIANCE = np.finfo(np.float64).tiny
_FAR_FROM_ZERO = 30
"""In units of a parabola's scale. Past this, evidence relative to a zero loses digits."""


class GaussianNB(DropIn):
    """Each column is normal within each class.

    Parameters
    ----------
    priors : array of shape (n_classes,), default=None
        The classes' probabilities. By default, their shares of the training weight.
    var_smoothing : float, default=1e-9
        This share of the widest column's variance is added to every variance.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : arrays of shape (n_classes,)
    theta_, var_ : arrays of shape (n_classes, n_features)
        Each class's means and variances.
    epsilon_ : float
        What was added to every variance.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> GaussianNB().fit([[0], [2], [4], [6]], list("aabb")).predict([[5]]).tolist()
    ['b']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "priors": ["array-like", None],
        "var_smoothing": [Interval(Real, 0, None, closed="left")],
    }
    _moments: Moments
    _unweighted: Moments
    """scikit-learn takes `epsilon_` from the rows without their weights."""

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _count(self, cells: Cells, labels: Labels, sizes: Floats, is_first: bool) -> None:
        self.class_prior_ = self._prior()
        part = unweighted = self._moments_in(cells, labels, sizes)
        if not (labels.weights == 1).all():
            ones = labels._replace(weights=np.ones_like(labels.weights))
            rows = np.bincount(labels.codes, minlength=labels.classes).astype(np.float64)
            unweighted = self._moments_in(cells, ones, rows)
        with np.errstate(over="ignore", invalid="ignore"):
            self._moments = _sum(None if is_first else self._moments, part)
            self._unweighted = _sum(None if is_first else self._unweighted, unweighted)
            self._estimate()
        if not np.isfinite(self.var_).all():
            raise DecibanError("The numbers in X are too large to have a variance; rescale them.")

    def _prior(self) -> Floats:
        if self.priors is None:
            return shares(self.class_count_)
        prior = read_prior(self.priors, len(self.classes_))
        if not np.isclose(prior.sum(), 1):
            raise DecibanError(f"The sum of the priors should be 1, not {prior.sum():g}.")
        return prior

    def _moments_in(self, cells: Cells, labels: Labels, sizes: Floats) -> Part:
        columns = cells.shape[1]
        moments = Moments(columns)
        if not isinstance(cells, Csr):
            return self._tallied(
                cells, labels, lambda rows, own: count_moments(rows, columns, own), moments
            )[0]
        sums, flaws = sparse.count(cells, labels, Reading.SQUARE, parts=4)
        self._refuse(cells, flaws)
        moments.tables = moments_of(sums)
        zeros = sparse.count_present(cells, labels, sizes, flaws) - moments.tables["present"]
        zeros[zeros < 1e-14 * sizes[:, None]] = 0  # Fractional weights leave rounding.
        with np.errstate(over="ignore", invalid="ignore"):
            moments.add({"present": zeros, "mean": 0.0, "squares": 0.0})
        return moments.tables

    def _estimate(self) -> None:
        present, mean, squares = self._moments.tables.values()
        self.epsilon_ = self.var_smoothing * pooled(**self._unweighted.tables)[1].max()
        centre, spread = pooled(present, mean, squares)
        has_values, has_rows = present > 0, self.class_count_[:, None] > 0
        self.theta_ = np.where(has_values, mean, centre * has_rows)
        variance = np.divide(squares, present, out=spread * has_rows, where=has_values)
        variance += self.epsilon_
        self.var_ = np.where(variance >= _LEAST_VARIANCE, variance, Gaussian.floor * spread)

    def _scoring(self, joint: bool) -> tuple[Floats, Scorer]:
        # Comparing the tables costs less than scoring one row, and notices a change in place.
        try:
            key = joint, self.theta_.tobytes(), self.var_.tobytes(), self.class_prior_.tobytes()
        except AttributeError:  # A program has set one of them to a list.
            key = None
        held = SCORERS.get(self)
        if held is None or key is None or held[0] != key:
            fitted = self.theta_, self.var_, self.class_prior_
            mean, variance, prior = (np.array(table, np.float64) for table in fitted)
            with np.errstate(divide="ignore"):
                scoring = np.log(prior), _Normals(mean, variance, prior > 0, joint)
            held = SCORERS[self] = key, scoring
        return held[1]


class _Normals:
    def __init__(self, mean: Floats, variance: Floats, possible: Any, joint: bool) -> None:
        counts = (variance >= _LEAST_VARIANCE).all(0)
        if not joint:  # What is the same in every class would only drown the rest in rounding.
            counts &= (np.ptp(mean[possible], 0) > 0) | (np.ptp(variance[possible], 0) > 0)
        curves = parabolas(mean, np.where(counts, variance, 1.0), 1.0 * counts)
        self.curves = curves._replace(peak=curves.peak - 0.5 * np.log(2 * np.pi) * counts)

    def add(self, cells: Cells, scores: Floats) -> int:
        if not isinstance(cells, Csr):
            return _core.add_parabolas(_core.Matrix(cells), *self.curves, scores)
        far, lines, bend, empty_row = self._around_zero
        scores += empty_row
        flaws = sparse.add(cells, bend, scores, Reading.SQUARE)
        sparse.add_lines(cells, lines, None, scores)
        if len(far):
            stored, step = cells.checked()[:, far], CELLS // len(far) + 1
            peak, centre, scale = (table[:, far] for table in self.curves)
            for first in range(0, len(scores), step):
                rows = _core.Matrix(stored[first : first + step].toarray())
                _core.add_parabolas(rows, peak, centre, scale, scores[first : first + step])
        return flaws

    @cached_property
    def _around_zero(self) -> tuple[Any, Lines, Floats, Floats]:
        """The parabolas as polynomials, so that only stored cells cost anything.

        Columns that lie far from zero in some class are left out, to be scored in full. They are
        stored in nearly all of that class's rows, so there are few of them.
        """
        peak, centre, scale = self.curves
        is_near = (abs(centre * scale) < _FAR_FROM_ZERO).all(0)
        scale = scale * is_near
        at_zero = np.asfortranarray(peak * is_near - (centre * scale) ** 2)
        lines = Lines(at_zero, np.asfortranarray(2 * centre * scale**2))
        return np.flatnonzero(~is_near), lines, np.asfortranarray(-(scale**2)), at_zero.sum(1)


def _sum(before: Moments | None, part: Part) -> Moments:
    """New moments, which leave the old ones as they were."""
    if before is None:
        moments = Moments(0)
        moments.tables = part
    else:
        moments = copy.deepcopy(before)
        moments.add(part)
    return moments
