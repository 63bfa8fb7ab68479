"""What the estimators over counts share: smoothing, the prior, and keeping their block."""

from abc import abstractmethod
from operator import is_
from typing import Any, ClassVar

import numpy as np

from deciban.buffers import Floats
from deciban.errors import DecibanError, note
from deciban.families.statistics import Labels
from deciban.naive_bayes.base import SCORERS, DropIn, read_prior, shares
from deciban.naive_bayes.matrices import AnyMatrix
from deciban.naive_bayes.parameters import ARRAY, BOOLEAN, NONE, NOT_NEGATIVE
from deciban.program.blocks import Linear, Lookup

_LEAST_ALPHA = 1e-10


class Discrete(DropIn):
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
        if self.class_prior is not None:
            prior = read_prior(self.class_prior, labels.classes)
        else:
            prior = shares(self.class_count_ * self.fit_prior)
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
        cached = SCORERS.get(self)
        if (
            cached is None
            or len(cached[0]) != len(sources)
            or not all(map(is_, cached[0], sources))
        ):
            cached = SCORERS[self] = sources, self._block()
        return self._log_prior(), cached[1]

    def _threshold(self) -> float | None:
        """Above this a cell counts as 1, and otherwise as 0. With None it counts as it is."""
        return None

    def _log_prior(self) -> Floats:
        return np.asarray(self.class_log_prior_, np.float64)


def freeze(table: Any) -> None:
    """Make a change in place fail, where a block holds a copy and would not notice it."""
    if isinstance(table, np.ndarray):
        table.flags.writeable = False
