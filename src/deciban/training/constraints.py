"""The monotone columns and the joint terms that a user names."""

from collections.abc import Collection, Mapping

from deciban.columns.column import NUMBER_TYPES, Column
from deciban.errors import DecibanError, listed, quoted, unknown
from deciban.families import registry
from deciban.families.options import FamilyOption
from deciban.model.plan import Plan
from deciban.names import every_named
from deciban.training.column_roles import Preview
from deciban.training.options import Options


def ordered_keys(column: Column, preview: Preview, family: FamilyOption | None) -> list[str]:
    """Those of a monotone category, in order; none for a number."""
    shown = quoted(column.name)
    if column.type in NUMBER_TYPES:
        if not registry.can_be_monotone(family):
            raise DecibanError(
                f"Column {shown} cannot be monotone under the family {registry.name_of(family)}. "
                "Name kernel, binned or none."
            )
        return []
    if column.type != "category" or not (order := preview.order()):
        raise DecibanError(
            f"Column {shown} has no order, so it cannot be monotone. Give it as numbers, as an "
            "ordered Categorical or Enum, or as an ARFF attribute declared in order."
        )
    return list(dict.fromkeys(map(column.key, order)))


def check_monotone(monotone: Mapping[str, str], keys: Collection[str], plan: Plan) -> None:
    """Against the keys of the classes. A fold or a first batch may have only the other class."""
    for key in monotone.values():
        if key not in keys and len(keys) > 1:
            raise unknown("class", key, keys)
        if len(keys) > 2:
            raise DecibanError(
                f"monotone needs two classes, and {quoted(plan.target.name)} has {len(keys):,}."
            )


def require_evidence(plan: Plan, names: Collection[str], role: str) -> None:
    for name in names:
        if name not in plan.columns or (plan.time and plan.time.name == name):
            why = plan.left_out.get(name, "the target" if name == plan.target.name else "the time")
            raise DecibanError(
                f"Column {quoted(name)} is no evidence ({why}), so it cannot be {role}."
            )


def named_pairs(
    plan: Plan, options: Options, names: Collection[str], monotone: Mapping[str, str]
) -> list[tuple[str, ...]] | None:
    """None where tuning is to find them."""
    if isinstance(options.pairs, bool):
        return None if options.pairs else []
    pairs: dict[frozenset[str], tuple[str, ...]] = {}
    for wanted in options.pairs:
        require_evidence(plan, columns := every_named(wanted, names), "in a pair")
        if len(set(columns)) < len(columns):
            raise DecibanError(f"A pair needs different columns, not {listed(columns)}.")
        for name in columns:
            if name in monotone:
                raise DecibanError(f"Column {quoted(name)} is monotone, so it cannot be in a pair.")
            if plan.columns[name].type not in ("category", *NUMBER_TYPES):
                raise DecibanError(
                    f"A pair joins numbers, dates or categories, not {quoted(name)}."
                )
        pairs.setdefault(frozenset(columns), tuple(columns))
    return list(pairs.values())
