"""What the five drop-in estimators share: the methods, around hooks to count and to score."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from operator import is_
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from deciban import _core
from deciban.buffers import Array, Floats
from deciban.errors import DecibanError, note, shortened
from deciban.families.statistics import Labels
from deciban.naive_bayes import inputs
from deciban.naive_bayes.chunks import CELLS, over_chunks
from deciban.naive_bayes.inputs import AnyMatrix
from deciban.program.blocks import Linear, Lookup, Quadratic

_LEAST_ALPHA = 1e-10
# Kept outside the estimators, so that predicting changes none and a pickle holds no table twice.
SCORERS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

Rule = tuple[str, Callable[[Any], Any]]

NONE: Rule = "None", lambda value: value is None
BOOLEAN: Rule = "a boolean", lambda value: isinstance(value, bool | np.bool_)
NOT_NEGATIVE: Rule = (
    "a float in the range [0, inf)",
    lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf,
)
POSITIVE_WHOLE: Rule = (
    "an int in the range [1, inf)",
    lambda value: isinstance(value, Integral) and int(value) >= 1,
)
ARRAY: Rule = (
    "an array-like",
    lambda value: (
        not np.isscalar(value) and (hasattr(value, "__len__") or hasattr(value, "__array__"))
    ),
)


class ParameterError(DecibanError, TypeError):
    """Of both kinds, as scikit-learn's own is."""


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
    _takes_codes = False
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
        return self._learn(X, y, sample_weight, known=None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more batch of `X`, `y` and `sample_weight`, as if it had been part of `fit`.
        The first call names all the `classes`. Return the estimator.

        >>> MultinomialNB().partial_fit([[2, 0]], ["a"], ["a", "b"]).class_count_
        array([1., 0.])
        """
        return self._learn(X, y, sample_weight, inputs.classes_of_batch(self, classes))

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
        tags.input_tags.categorical = self._takes_codes
        tags.input_tags.sparse = not self._takes_codes
        tags.input_tags.positive_only = bool(self._refused_in_fit & _core.NEGATIVE)
        return tags

    def _learn(self, X: Any, y: Any, sample_weight: Any, known: Array | None) -> Self:
        name, is_first = type(self).__name__, known is None or not hasattr(self, "classes_")
        for parameter, choices in self._rules.items():
            value = getattr(self, parameter)
            if not any(fits(value) for _, fits in choices):
                allowed = " or ".join(words for words, _ in choices)
                raise ParameterError(
                    f"The {parameter!r} parameter of {name} must be {allowed}. "
                    f"Got {shortened(repr(value))} instead."
                )
        with all_or_nothing(self):
            cells = inputs.read_matrix(self, X, reset=is_first, sparse=not self._takes_codes)
            self.classes_, codes, rows = inputs.number_labels(y, cells.shape[0], known, name)
            weights = inputs.read_weights(sample_weight, codes, is_batch=known is not None)
            labels = Labels(codes, weights, len(self.classes_))
            sizes: Any = rows if sample_weight is None else labels.sizes()
            self.class_count_ = sizes.copy() if is_first else self.class_count_ + sizes
            inputs.once_each(cells, lambda cells: self._count(cells, labels, sizes, is_first))
        return self

    def _refuse(self, cells: AnyMatrix, flaws: int) -> None:
        inputs.refuse(cells, flaws & self._refused_in_fit, type(self).__name__)

    def _scores(self, X: Any, logarithms: bool | None) -> Floats:
        """Probabilities, or their logarithms, or for None the scores before normalising."""
        if "classes_" not in self.__dict__:
            check_is_fitted(self, "classes_")
        cells = inputs.read_matrix(self, X, reset=False, sparse=not self._takes_codes)
        prior, block = self._scoring(logarithms is None)
        scores = np.empty((cells.shape[0], len(prior)))

        def score(some_cells: AnyMatrix, out: Floats) -> None:
            out[:] = prior
            if isinstance(some_cells, np.ndarray):
                flaws = block.add_matrix(_core.Matrix(some_cells), out)
            else:
                assert not isinstance(block, Lookup)
                flaws = block.add_sparse(some_cells, out)
            if flaws := flaws & self._refused_in_predict:
                inputs.refuse(cells, flaws, type(self).__name__)
            if logarithms is not None:
                _core.normalise(out, prior, logarithms)

        def score_all(cells: AnyMatrix) -> None:
            is_dense = isinstance(cells, np.ndarray)
            stored = cells.shape[1] if is_dense else len(cells.data) / len(scores) + 1
            cost = stored * (1 + len(prior) / 16) + 2 * len(prior)
            if cost * len(scores) <= CELLS:
                score(cells, scores)
                return
            # Every chunk reads the whole model, so it needs enough rows to pay for that.
            unit = 64 if len(scores) > 128 else max(-(-len(scores) // 2), 16)
            list(over_chunks(lambda at: score(cells[at], scores[at]), len(scores), cost, unit))

        inputs.once_each(cells, score_all)
        return scores


class Discrete(DropIn):
    """Those over counts, which share smoothing, the prior, and keeping their block."""

    _rules: ClassVar[dict[str, Any]] = {
        "alpha": [NOT_NEGATIVE, ARRAY],
        "force_alpha": [BOOLEAN],
        "fit_prior": [BOOLEAN],
        "class_prior": [ARRAY, NONE],
    }
    feature_log_prob_: Any

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    @abstractmethod
    def _count_features(
        self, cells: AnyMatrix, labels: Labels, sizes: Floats, is_first: bool
    ) -> None:
        """Add some rows to the counts."""

    @abstractmethod
    def _log_likelihoods(self, alpha: Any) -> Any:
        """`feature_log_prob_`, from the counts."""

    @abstractmethod
    def _block(self) -> Linear | Lookup:
        """The block for `feature_log_prob_`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def _count(self, cells: AnyMatrix, labels: Labels, sizes: Floats, is_first: bool) -> None:
        alpha = self._alpha()
        prior = prior_of(self.class_prior, self.class_count_ * self.fit_prior)
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(prior)
        self._count_features(cells, labels, sizes, is_first)
        self.feature_log_prob_ = self._log_likelihoods(alpha)

    def _alpha(self) -> Floats:
        """One pseudo-count a column, or one for them all."""
        alpha = np.array(self.alpha, np.float64)
        if alpha.shape not in [(), (self.n_features_in_,)]:
            raise DecibanError(
                f"alpha has the shape {alpha.shape}, but X has {self.n_features_in_} features. "
                "Give one number, or one for each feature."
            )
        if not (np.isfinite(alpha).all() and alpha.min() >= 0):
            raise DecibanError("All values in alpha must be finite and at least 0.")
        if alpha.min() < _LEAST_ALPHA and not self.force_alpha:
            note(f"alpha too small: it was raised to {_LEAST_ALPHA}. force_alpha=True keeps it.")
            alpha = np.maximum(alpha, _LEAST_ALPHA)
        return alpha.reshape(-1)

    def _scoring(self, joint: bool) -> tuple[Floats, Linear | Lookup]:
        # These tables are too large to compare at every call, so a new one is known by identity.
        tables = self.feature_log_prob_
        sources = [*tables] if isinstance(tables, list) else [tables]
        sources.append(self._threshold())
        known, block = SCORERS.get(self, ([], None))
        if len(known) != len(sources) or not all(map(is_, known, sources)):
            block = self._block()
            SCORERS[self] = sources, block
        return self._log_prior(), block

    def _threshold(self) -> float | None:
        """Above this a cell counts as 1, and otherwise as 0. With None it counts as it is."""
        return None

    def _log_prior(self) -> Floats:
        return np.asarray(self.class_log_prior_, np.float64)


def freeze(table: Any) -> None:
    """Make a change in place fail, where a block holds a copy and would not notice it."""
    if isinstance(table, np.ndarray):
        table.flags.writeable = False


def prior_of(prior: Any, sizes: Floats) -> Floats:
    """The user's, or each class's share of the weight, or equal shares before there is any."""
    classes = len(sizes)
    if prior is None:
        return sizes / sizes.sum() if sizes.any() else np.full(classes, 1 / classes)
    given = np.array(prior, np.float64)
    if given.shape != (classes,):
        raise DecibanError(
            f"Number of priors must match number of classes: got {given.size} for {classes}."
        )
    if not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
        raise DecibanError("Priors must be non-negative and finite, and not all zero.")
    return given
