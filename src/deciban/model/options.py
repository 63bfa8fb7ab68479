"""The options of `train`, checked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any, TypeVar

from deciban.errors import DecibanError, checked_whole, quoted, unknown
from deciban.families.options import Binned, Family, Text
from deciban.families.registry import FAMILIES
from deciban.model.names import folded, matched

_Value = TypeVar("_Value")
Prior = str | Mapping[Any, float]

NAMED_FAMILIES = [name for name in FAMILIES if name != "joint"]


def checked_amount(what: str, value: Any, most: float = 1e100) -> float:
    """A finite number that is not negative."""
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        limit = f"from 0 to {most:g}" if most <= 1e6 else "of at least 0"
        raise DecibanError(f"{what} must be a number {limit}, not {quoted(value)}.")
    return float(value)


def checked_weight(column: str, weight: Any) -> float:
    return checked_amount(f"The weight of {quoted(column)}", weight, 1e6)


@dataclass(frozen=True)
class Options:
    target: str | None = None
    families: Mapping[str, Family] = field(default_factory=dict)
    ignore: Collection[str] = ()
    row_weight: str | None = None
    group: str | None = None
    plain: bool = False
    alpha: float | None = None
    prior: Prior = "empirical"
    pairs: bool = True
    column_weights: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.target, list) or getattr(self.target, "ndim", None):
            raise DecibanError(
                "The target is a column's name. Put the labels in the table, or use "
                "deciban.naive_bayes.NaiveBayes().fit(X, y)."
            )
        for name in ("families", "column_weights"):
            if not isinstance(getattr(self, name), Mapping):
                raise DecibanError(f"{name} must be a dict whose keys are columns or globs.")
        for family in self.families.values():
            if not isinstance(family, Binned | Text) and family not in NAMED_FAMILIES:
                raise unknown("family", family, NAMED_FAMILIES)
        for name, weight in self.column_weights.items():
            checked_weight(name, weight)
        object.__setattr__(self, "plain", bool(self.plain))  # NumPy's own cannot be saved.
        if self.alpha is not None:
            object.__setattr__(self, "alpha", checked_amount("alpha", self.alpha))
        checked_whole("seed", self.seed, 0)

    def ignored(self, names: Collection[str], reserved: Collection[str]) -> dict[str, str]:
        ignore = [self.ignore] if isinstance(self.ignore, str | int) else self.ignore
        return by_column(dict.fromkeys(ignore, "ignored"), names, reserved)

    @property
    def needs_planning(self) -> bool:
        """Whether the rows are read more than once."""
        return not self.plain or any(
            family in ("binned", "kernel") or isinstance(family, Binned) or limits_words(family)
            for family in self.families.values()
        )


def limits_words(family: Family | None) -> bool:
    return isinstance(family, Text) and bool(family.min_count or family.max_vocabulary)


def by_column(
    given: Mapping[Any, _Value], names: Collection[str], reserved: Collection[str]
) -> dict[str, _Value]:
    """Spread values over columns. A name beats a glob, and no glob matches a reserved column."""
    exact = matched([str(key) for key in given], names)
    found: dict[str, _Value] = {}
    for key, value in given.items():
        if str(key) not in exact:
            hits = [n for n in names if n not in reserved and fnmatchcase(folded(n), folded(key))]
            if not hits:
                raise unknown("column", key, names)
            found |= dict.fromkeys(hits, value)
    return found | {exact[str(key)]: value for key, value in given.items() if str(key) in exact}
