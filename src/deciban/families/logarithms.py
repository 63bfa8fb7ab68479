"""Logarithms of counts that may be zero.

With `alpha=0`, sums such as "every absent token, less the present ones" would meet ∞ − ∞. So a
formula takes its logarithm as an argument and runs twice: once skipping the zero factors, and
once counting them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from deciban.buffers import Flags, Floats

Log = Callable[[Any], Any]


def _log_of_positive(values: Any) -> Any:
    return np.log(np.where(values > 0, values, 1.0))


def order_of_zero(values: Any) -> Any:
    """−1 for each zero, and 0 for the rest."""
    return np.where(values > 0, 0.0, -1.0)


def logs_for(alpha: Any) -> list[Log]:
    """The logarithm, followed by the count of zeros where there can be any."""
    is_smooth = alpha > 0 if isinstance(alpha, float) else np.all(alpha > 0)
    return [np.log] if is_smooth else [_log_of_positive, order_of_zero]


def is_ruled_out(order: Floats) -> Flags:
    """Whether a class has a zero factor, or lacks another's infinite one."""
    return order < order.max(1, keepdims=True).clip(0) - 1e-9  # type: ignore[no-any-return]


def rule_out(scores: Floats, order: Floats, among: Flags | bool = True) -> None:
    """A part of a sum rules out only classes `among` those that the whole sum rules out."""
    scores[is_ruled_out(order) & among] = -np.inf
