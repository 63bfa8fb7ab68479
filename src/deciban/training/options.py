"""The options of `train`, checked."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from deciban.errors import DecibanError, checked_amount, checked_whole, quoted, unknown
from deciban.families import registry
from deciban.families.options import FamilyOption
from deciban.model.prior import Prior
from deciban.names import by_column

Pairs = bool | Collection[Sequence[str]]


def checked_weight(column: str, weight: Any) -> float:
    return checked_amount(f"The weight of {quoted(column)}", weight, 1e6)


def _checked_pairs(pairs: Any) -> Pairs:
    if not isinstance(pairs, Iterable):
        return bool(pairs)
    given = [pairs] if isinstance(pairs, str | Mapping) else list(pairs)
    if not all(isinstance(pair, list | tuple) and len(pair) in (2, 3) for pair in given):
        raise DecibanError(
            "pairs takes True, False, or a list of two or three columns each, such as "
            f'[("debt", "grade")], not {quoted(pairs)}.'
        )
    return list(map(tuple, given)) or False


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
    pairs: Pairs = True
    column_weights: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    time: str | None = None
    monotone: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.target, list) or getattr(self.target, "ndim", None):
            raise DecibanError(
                "The target is a column's name. Put the labels in the table, or use "
                "deciban.naive_bayes.NaiveBayes().fit(X, y)."
            )
        for name in ("families", "column_weights", "monotone"):
            if not isinstance(getattr(self, name), Mapping):
                raise DecibanError(f"{name} must be a dict whose keys are columns or globs.")
        for family in self.families.values():
            if registry.name_of(family) is None:
                raise unknown("family", family, registry.nameable())
        for name, weight in self.column_weights.items():
            checked_weight(name, weight)
        object.__setattr__(self, "plain", bool(self.plain))  # NumPy's own cannot be saved.
        object.__setattr__(self, "pairs", _checked_pairs(self.pairs))
        if self.plain and not isinstance(self.pairs, bool):
            raise DecibanError("A plain model has no joint terms. Leave out the pairs, or plain.")
        if self.alpha is not None:
            object.__setattr__(self, "alpha", checked_amount("alpha", self.alpha))
        checked_whole("seed", self.seed, 0)

    def ignored(self, names: Collection[str], reserved: Collection[str]) -> dict[str, str]:
        ignore = [self.ignore] if isinstance(self.ignore, str | int) else self.ignore
        return by_column(dict.fromkeys(ignore, "ignored"), names, reserved)

    @property
    def needs_planning(self) -> bool:
        """Whether the rows are read more than once."""
        return (
            not self.plain
            or bool(self.monotone)
            or any(map(registry.reads_ahead, self.families.values()))
        )
