"""What the estimators' parameters may be."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from deciban.errors import DecibanError, shortened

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


def check_parameters(estimator: Any, rules: Mapping[str, list[Rule]]) -> None:
    for name, choices in rules.items():
        value = getattr(estimator, name)
        if not any(fits(value) for _, fits in choices):
            allowed = " or ".join(words for words, _ in choices)
            raise ParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{allowed}. Got {shortened(repr(value))} instead."
            )
