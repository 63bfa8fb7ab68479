"""The three likelihoods of a bag of tokens, whether it comes as text or as count columns.

A row's evidence is the sum of `absent` over the whole vocabulary, plus `present` less
`denominator` for each of its tokens. Arguments broadcast: `counts` are by token and class,
`totals` by token, `rows` and `tokens` by class.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from deciban.buffers import Array, Floats
from deciban.columns.features.kinds import Label
from deciban.csr import Csr
from deciban.families.descriptions import Step, figure
from deciban.families.smoothing import share

Log = Callable[[Any], Any]


def _log_of_positive(values: Any) -> Any:
    return np.log(np.where(values > 0, values, 1.0))


def _order_of_zero(values: Any) -> Any:
    """−1 for each zero, and 0 for the rest."""
    return np.where(values > 0, 0.0, -1.0)


def logs_for(alpha: float) -> list[Log]:
    """Without smoothing a formula runs twice: skipping the zero factors, and counting them."""
    return [np.log] if alpha else [_log_of_positive, _order_of_zero]


class Multinomial:
    """(N_ct + α) / (N_c,tokens + α·V) for each occurrence."""

    needs_totals = False
    counts_absence = False

    def present(self, counts: Any, totals: Any, rows: Any, alpha: Any, log: Log) -> Any:
        return log(counts + alpha)

    def denominator(self, tokens: Any, everyone: Any, smoothing: Any, log: Log) -> Any:
        """`everyone` is the sum of `tokens` over the classes, and `smoothing` is α·V."""
        return log(tokens + smoothing)

    def absent(self, counts: Any, rows: Any, alpha: Any, log: Log) -> Any:
        return 0.0 * counts

    def seen(self, alpha: float, counts: Csr, sizes: Array, log: Log, totals: Any = None) -> Array:
        """What each counted (token, class) pair adds to the evidence of a token not in that class.

        `totals` may hand over each pair's token's count over all classes.
        """
        if self.needs_totals and totals is None:
            totals = counts.totals().repeat(np.diff(counts.indptr))
        rows = sizes.astype(counts.data.dtype)[counts.indices] if self.counts_absence else None
        values: Array = self.present(counts.data, totals, rows, alpha, log)
        values -= self.present(0.0, totals, rows, alpha, log)
        return values

    def unseen(self, alpha: float, tokens: Array, distinct: int, sizes: Array, log: Log) -> Array:
        """The evidence of a known token in each class that lacks it. The class is the last axis."""
        everyone = tokens.sum(-1, keepdims=True) if self.needs_totals else None
        below = self.per_token(tokens, everyone, alpha, max(distinct, 1), log)
        return self.present(0.0, 1.0, sizes, alpha, log) - below

    def per_token(self, tokens: Any, everyone: Any, alpha: float, distinct: int, log: Log) -> Any:
        """The denominator. A class without tokens has 0 / 0, which tends to 1 / V as α shrinks."""
        below = self.denominator(tokens, everyone, alpha * distinct, log)
        if not alpha:
            below -= self.denominator(tokens, everyone, 0.0, _order_of_zero) * log(distinct)
        return below

    def step(
        self,
        column: str,
        label: Label,
        counts: Floats,
        totals: Floats,
        alpha: float,
        values: int,
        times: float,
    ) -> Step:
        """A token's factor. `totals` are each class's tokens or, where absence counts, its rows."""
        if self.counts_absence:
            counts, times, values = counts if times else (totals - counts).clip(0), 1, 2
        elif self.needs_totals:
            counts, totals, times = counts.sum() - counts, totals.sum() - totals, -times
        step = share(column, label, counts, totals, alpha, values)
        if not alpha:  # The model takes 0/0 for no evidence.
            logs = np.where(totals > 0, step.logarithms, 0)
            step = Step(column, label, lambda c: f"{figure(counts[c])}/{figure(totals[c])}", logs)
        return step.to_the(times)


class Complement(Multinomial):
    """Minus the log likelihood under all the other classes (Rennie et al. 2003)."""

    needs_totals = True

    def present(self, counts: Any, totals: Any, rows: Any, alpha: Any, log: Log) -> Any:
        return -log(abs(totals - counts) + alpha)

    def denominator(self, tokens: Any, everyone: Any, smoothing: Any, log: Log) -> Any:
        return -log(abs(everyone - tokens) + smoothing)


class Bernoulli(Multinomial):
    """p = (N_ct + α) / (N_c + 2α) for a present token, and 1 − p for an absent one."""

    counts_absence = True

    def present(self, counts: Any, totals: Any, rows: Any, alpha: Any, log: Log) -> Any:
        return log(counts + alpha) - log(_without(rows, counts) + alpha)

    def denominator(self, tokens: Any, everyone: Any, smoothing: Any, log: Log) -> Any:
        return 0.0 * tokens

    def absent(self, counts: Any, rows: Any, alpha: Any, log: Log) -> Any:
        return log(_without(rows, counts) + alpha) - log(rows + 2 * alpha)


def _without(rows: Any, counts: Any) -> Any:
    """The rows that lack a token. Fractional weights can leave rounding where there are none."""
    left = rows - counts
    return left * (left > 1e-12 * rows)


LIKELIHOODS = {"multinomial": Multinomial(), "bernoulli": Bernoulli(), "complement": Complement()}
