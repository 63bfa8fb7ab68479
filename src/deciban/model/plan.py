"""Everything about a model but its counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

from deciban.columns.column import Column
from deciban.errors import DecibanError, quoted
from deciban.families.registry import FAMILIES, AnyTerms

LabelType = Literal["string", "integer", "float", "boolean", "untyped"]


@dataclass(frozen=True)
class Plan:
    target: Column
    label_type: LabelType
    columns: dict[str, Column]
    """The columns that give evidence."""
    left_out: dict[str, str]
    """Why each other column gives none."""
    row_weight: str | None
    group: str | None
    plain: bool
    prior: str | dict[str, float]
    terms: list[AnyTerms] = field(default_factory=list)
    offsets: dict[str, float] = field(default_factory=dict)
    """By class key, in natural logarithms."""
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def readable(self) -> dict[str, Column]:
        """Every column whose cells may be asked for."""
        found = self.columns | {self.target.name: self.target}
        if self.group is not None:
            found[self.group] = Column(self.group, "category", self.target.ignore_case)
        if self.row_weight is not None:
            found[self.row_weight] = Column(self.row_weight, "number")
        return found

    @cached_property
    def folding(self) -> list[Column]:
        """The categorical columns whose keys may not be spelt as their values were."""
        return [one for one in self.columns.values() if one.type == "category" and one.ignore_case]

    def unshared(self) -> "Plan":
        """A copy for other counts, which keep their own spellings."""
        columns = {name: replace(one, spellings={}) for name, one in self.columns.items()}
        return replace(self, columns=columns)

    def to_json(self) -> dict[str, Any]:
        return _fields(self) | {
            "target": _fields(self.target),
            "columns": [_fields(column) for column in self.columns.values()],
            "terms": [_fields(terms) for terms in self.terms],
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Plan":
        for terms in saved["terms"]:
            if terms["family"] not in FAMILIES:
                raise DecibanError(
                    f"The model uses the family {quoted(terms['family'])}, which this version "
                    "of deciban does not know. Upgrade deciban."
                )
        parts: dict[str, Any] = {
            "target": Column(**saved["target"]),
            "columns": {column["name"]: Column(**column) for column in saved["columns"]},
            "terms": [FAMILIES[terms["family"]](**terms) for terms in saved["terms"]],
        }
        return cls(**(dict(saved) | parts))


def _fields(instance: Any) -> dict[str, Any]:
    return {one.name: getattr(instance, one.name) for one in fields(instance)}
