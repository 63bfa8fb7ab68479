"""What the five drop-in estimators share: the methods, around hooks to count and to score."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from deciban import _core
from deciban.buffers import Array, Floats
from deciban.csr import Csr, RepeatedCells
from deciban.errors import DecibanError
from deciban.families.statistics import Labels
from deciban.naive_bayes import matrices
from deciban.naive_bayes.chunks import CELLS, for_chunks
from deciban.naive_bayes.labels import classes_of_batch, number_labels, read_weights
from deciban.naive_bayes.matrices import AnyMatrix
from deciban.naive_bayes.parameters import Rule, check_parameters
from deciban.program.blocks import Linear, Lookup, Quadratic

# Kept outside the estimators, so that predicting changes none and a pickle holds no table twice.
SCORERS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Put the attributes back after an error. They must be replaced, not changed in place."""
    before = dict(estimator.__dict__)
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


class DropIn(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Predictions follow the public fitted attributes, so a program may set those itself."""

    classes_: Array
    class_count_: Floats
    n_features_in_: int

    _rules: ClassVar[dict[str, list[Rule]]]
    _takes_sparse = True
    _refused_in_fit = _core.INFINITE
    _refused_in_predict = _core.INFINITE

    @abstractmethod
    def _count(self, cells: AnyMatrix, labels: Labels, sizes: Floats, is_first: bool) -> None:
        """Add some rows, with `sizes` of weight a class, and set the fitted attributes."""

    @abstractmethod
    def _scoring(self, joint: bool) -> tuple[Floats, Linear | Lookup | Quadratic]:
        """The log prior and the block. Unless `joint`, a row's scores may be off by a constant."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from `X`, rows × columns with NaN for a gap, its labels `y` and any
        `sample_weight` for each row. Return the estimator.

        >>> GaussianNB().fit([[0], [2], [4], [6]], list("aabb")).theta_.ravel()
        array([1., 5.])
        """
        return self._learn(X, y, sample_weight, known=None, is_first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more batch of `X`, `y` and `sample_weight`, as if it had been part of `fit`.
        The first call names all the `classes`. Return the estimator.

        >>> MultinomialNB().partial_fit([[2, 0]], ["a"], ["a", "b"]).class_count_
        array([1., 0.])
        """
        known = classes_of_batch(self, classes)
        return self._learn(X, y, sample_weight, known, is_first=not hasattr(self, "classes_"))

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row of `X`. A tie goes to the first in `classes_`.

        >>> MultinomialNB().fit([[2, 0], [0, 2]], ["a", "b"]).predict([[0, 1]]).tolist()
        ['b']
        """
        best = self._scores(X, logarithms=False).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Floats:
        """Return P(class | row) for `X`. A row that rules out every class gets the prior.

        >>> MultinomialNB().fit([[2, 0], [0, 2]], ["a", "b"]).predict_proba([[0, 1]])
        array([[0.25, 0.75]])
        """
        return self._scores(X, logarithms=False)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return log P(class | row) for `X`, as rows × classes.

        >>> MultinomialNB().fit([[2, 0], [0, 2]], ["a", "b"]).predict_log_proba([[0, 1]]).round(2)
        array([[-1.39, -0.29]])
        """
        return self._scores(X, logarithms=True)

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """Return log P(class) + log P(row | class) for `X`, as rows × classes.

        >>> MultinomialNB().fit([[2, 0]], ["a"]).predict_joint_log_proba([[0, 1]]).round(2)
        array([[-1.39]])
        """
        return self._scores(X, logarithms=None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self._takes_sparse
        tags.input_tags.positive_only = bool(self._refused_in_fit & _core.NEGATIVE)
        return tags

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, known: Array | None, is_first: bool
    ) -> Self:
        check_parameters(self, self._rules)
        with all_or_nothing(self):
            cells = matrices.read(self, X, reset=is_first, sparse=self._takes_sparse)
            self.classes_, codes, rows = number_labels(
                y, cells.shape[0], known, type(self).__name__
            )
            weights = read_weights(sample_weight, codes, is_batch=known is not None)
            labels = Labels(codes, weights, len(self.classes_))
            sizes: Any = rows if sample_weight is None else labels.sizes()
            self.class_count_ = sizes.copy() if is_first else self.class_count_ + sizes
            _once_each(cells, lambda cells: self._count(cells, labels, sizes, is_first))
        return self

    def _refuse(self, cells: AnyMatrix, flaws: int) -> None:
        matrices.refuse(cells, flaws & self._refused_in_fit, type(self).__name__)

    def _scores(self, X: Any, logarithms: bool | None) -> Floats:
        """Probabilities, or their logarithms, or for None the scores before normalising."""
        if "classes_" not in self.__dict__:
            check_is_fitted(self, "classes_")
        cells = matrices.read(self, X, reset=False, sparse=self._takes_sparse)
        prior, block = self._scoring(logarithms is None)
        scores = np.empty((cells.shape[0], len(prior)))

        def score(some_cells: AnyMatrix, out: Floats) -> None:
            out[:] = prior
            if flaws := _add(block, some_cells, out) & self._refused_in_predict:
                matrices.refuse(cells, flaws, type(self).__name__)
            if logarithms is not None:
                _core.normalise(out, prior, logarithms)

        def score_all(cells: AnyMatrix) -> None:
            cost = matrices.width(cells) * (1 + len(prior) / 16) + 2 * len(prior)
            if cost * len(scores) <= CELLS:
                return score(cells, scores)
            # Every chunk reads the whole model, so it needs enough rows to pay for that.
            unit = 64 if len(scores) > 128 else max(-(-len(scores) // 2), 16)
            return for_chunks(
                lambda rows: score(cells[rows], scores[rows]), len(scores), cost, unit
            )

        _once_each(cells, score_all)
        return scores


def read_prior(prior: Any, classes: int) -> Floats:
    """A prior that the user gave."""
    given = np.array(prior, np.float64)
    if given.shape != (classes,):
        raise DecibanError(
            f"Number of priors must match number of classes: got {given.size} for {classes}."
        )
    if not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
        raise DecibanError("Priors must be non-negative and finite, and not all zero.")
    return given


def shares(sizes: Floats) -> Floats:
    """Each class's share of the weight; equal shares before there is any."""
    return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))


def _add(block: Linear | Lookup | Quadratic, cells: AnyMatrix, scores: Floats) -> int:
    """Add the rows' evidence to `scores`, and return the kernel's flags."""
    if isinstance(cells, np.ndarray):
        return block.add_matrix(_core.Matrix(cells), scores)
    assert not isinstance(block, Lookup)
    return block.add_sparse(cells, scores)


def _once_each(cells: AnyMatrix, work: Callable[[AnyMatrix], None]) -> None:
    try:
        work(cells)
    except RepeatedCells:
        assert isinstance(cells, Csr)
        work(matrices.summed(cells))
