"""The three likelihoods of a bag of tokens, whether it comes as text or as count columns.

A row's evidence is the sum of `absent` over the whole vocabulary, plus `present` less
`denominator` for each of its tokens. Arguments broadcast: `counts` are by token and class,
`totals` by token, `rows` and `tokens` by class.
"""

from typing import Any

from deciban.families.logarithms import Log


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
