"""The options of `train`, checked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from deciban.errors import DecibanError, checked_amount, checked_whole, quoted, unknown
from deciban.families import registry
from deciban.families.options import FamilyOption
from deciban.model.prior import Prior
from deciban.names import folded, matched

_Value = TypeVar("_Value")


def checked_weight(column: str, weight: Any) -> float:
    return checked_amount(f"The weight of {quoted(column)}", weight, 1e6)


@dataclass(frozen=True)
class Options:
    target: str | None = None
    families: Mapping[str, FamilyOption] = field(default_factory=dict)
    ignore: Collection[str] = ()
    row_weight: str | None = None
    group: str | None = None
    plain: bool = False
    alpha: float | None = None
    prior: Prior = "empirical"
    pairs: bool = True
    column_weights: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    time: str | None = None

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
            if registry.name_of(family) is None:
                raise unknown("family", family, registry.nameable())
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
            registry.FAMILIES[str(registry.name_of(family))].reads_ahead(family)
            for family in self.families.values()
        )


def by_column(
    given: Mapping[Any, _Value], names: Collection[str], reserved: Collection[str]
) -> dict[str, _Value]:
    """Spread values over columns. A name beats a glob, and no glob matches a reserved column."""
    exact = matched([str(key) for key in given], names)
    spread: dict[str, _Value] = {}
    for key, value in given.items():
        if str(key) not in exact:
            hits = [n for n in names if n not in reserved and fnmatchcase(folded(n), folded(key))]
            if not hits:
                raise unknown("column", key, names)
            spread |= dict.fromkeys(hits, value)
    return spread | {exact[str(key)]: value for key, value in given.items() if str(key) in exact}
