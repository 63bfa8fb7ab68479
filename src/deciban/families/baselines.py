"""What a family's counts say of each column over all classes, to compare new rows with."""

import math
from collections.abc import Callable
from typing import NamedTuple

from deciban.buffers import Array
from deciban.columns.features.kinds import OfColumn
from deciban.families.statistics import Part

DECISIVE_NATS = 50.0
"""Evidence is cut off here before it is averaged, since without smoothing it can be infinite."""


class Baseline(NamedTuple):
    """The little that a check for broken data needs. It takes no pass over a vocabulary."""

    feature: OfColumn
    missing: float = math.nan
    """The share of rows without a value; NaN where that was not counted."""
    unseen: float = 0.0
    """The share of values that more rows of the same kind may have unseen or out of range."""
    per_row: float = 1.0
    """How many values a row has."""
    low: float = -math.inf
    high: float = math.inf
    size: float = 0.0
    """Their mean magnitude is at least about this."""
    size_share: float = 0.0
    """About the share of the rows that this comes from."""
    mean: float = 0.0
    variance: float = math.nan
    """Where the family has no histogram: infinite if it knows only the mean."""


class Profile(NamedTuple):
    """What some counts hold for one feature. Those of several parts add up."""

    evidence: Array
    """Summed over the rows, for each class."""
    histogram: Array | None = None
    """Of the values that are not missing."""


Profiler = Callable[[Part], list[Profile]]
