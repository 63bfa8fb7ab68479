"""Whether a model file's contents fit together. Its checksum shows only that none changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from deciban.columns.column import TEXT_TYPES
from deciban.errors import DecibanError
from deciban.families.binned import Binned
from deciban.families.categorical import Categorical
from deciban.families.cells import Smoothed
from deciban.families.joint import Joint
from deciban.families.options import Text
from deciban.families.registry import AnyTerms
from deciban.families.tallies import Part
from deciban.families.text import TextView
from deciban.model.decisions import stored_prior
from deciban.model.plan import Plan

_NUMBERS = ("number", "date")
_NOT_AMOUNTS = ("edges", "ranges", "axes", "declared", "vocabulary")
_LARGEST_SETTING = 1e120
_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"unsound {what}")


def fits(value: Any, kind: Any) -> bool:
    """Whether a value is of the type that an annotation names, with every number finite."""
    if kind is float:
        return type(value) in (int, float) and math.isfinite(value)
    if is_dataclass(value):
        hints = _hints(type(value))
        return all(fits(getattr(value, one.name), hints[one.name]) for one in fields(value))
    if (origin := get_origin(kind)) is None:
        return kind is Any or type(value) is kind
    inner = get_args(kind)
    if origin is Literal:
        return value in inner
    if origin is UnionType:
        return any(fits(value, one) for one in inner)
    items = value.values() if type(value) is dict else value
    if type(value) is not origin:
        return False
    if inner[-1] is str:  # A vocabulary can be long.
        return {*map(type, items)} <= {str}
    return all(fits(item, inner[-1]) for item in items)


def check_plan(plan: Plan) -> None:
    require(fits(plan, Plan) and plan.terms and plan.target.type == "category", "plan")
    roles = [name for name in (plan.target.name, plan.row_weight, plan.group) if name is not None]
    require(len({*roles, *plan.columns}) == len(roles) + len(plan.columns), "columns")
    require(_are_amounts(list(map(abs, plan.offsets.values()))), "offsets")
    try:
        stored_prior(plan.prior, plan.target)
        for terms in plan.terms:
            _check_terms(terms, plan)
    except DecibanError as error:  # It would name an option that the user never gave.
        raise ValueError(str(error)) from error


def check_part(part: Part, terms: AnyTerms, classes: int) -> None:
    """A part must have the arrays of the terms' own tally, in their shapes."""
    tally = terms.tally()
    require(part.keys() - {"sum_noise", "squares_noise"} == tally.part().keys(), "arrays")
    for name in part.keys() - {"words", "cuts", "classes", "counts"}:
        table = tally.tables["mean" if name.endswith("_noise") else name]
        require(part[name].shape == (classes, table.shape[1]), name)
    if isinstance(terms, Categorical):
        owners = {word.partition(b":")[0] for word in part["words"].split(b"\0")[:-1]}
        require(owners <= {b"%d" % at for at in range(len(terms.columns))}, "words")


def _are_amounts(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_are_amounts, value))
    return type(value) not in (int, float) or 0 <= value <= _LARGEST_SETTING


def _rises(edges: Sequence[float]) -> bool:
    return fits(edges, list[float]) and list(edges) == sorted(edges)


def _check_terms(terms: AnyTerms, plan: Plan) -> None:
    settings = [getattr(terms, one.name) for one in fields(terms) if one.name not in _NOT_AMOUNTS]
    require(_are_amounts(settings), "settings")
    types = {plan.columns[name].type for name in terms.columns}
    if isinstance(terms, Joint):
        return _check_joint(terms, plan)
    if isinstance(terms, TextView):
        require(len(terms.columns) == 1 and types <= set(TEXT_TYPES), "text column")
        require(len(terms.likelihoods) == len(terms.alphas) == len(terms.weights) > 0, "view")
        grams: Any = terms.characters
        for family in terms.likelihoods:
            Text(family=family, word_ngrams=terms.words, character_ngrams=grams, stem=terms.stem)  # type: ignore[arg-type]
        return None
    by_column: list[Sequence[Any]] = [terms.weights, list(set(terms.columns))]
    if isinstance(terms, Smoothed) and terms.alpha is None:
        by_column.append(terms.strengths)
    if isinstance(terms, Binned):
        by_column += [terms.edges, terms.widths, terms.ranges, terms.whole]
        require(all(map(_rises, terms.edges)) and {*map(len, terms.ranges)} <= {0, 2}, "bins")
    if isinstance(terms, Categorical):
        by_column.append(terms.declared)
        require(terms.buckets, "buckets")
    require(
        types and types <= ({"category"} if isinstance(terms, Categorical) else {*_NUMBERS}),
        "types",
    )
    return require({*map(len, by_column)} == {len(terms.columns)}, "columns")


def _check_joint(terms: Joint, plan: Plan) -> None:
    for axis in terms.axes:
        column_type = plan.columns[axis["column"]].type
        if "edges" in axis:
            require(column_type in _NUMBERS and _rises(axis["edges"]) and "whole" in axis, "axis")
        else:
            require(column_type == "category" and fits(axis["keys"], list[str]), "axis")
    require(len(terms.members) == len(terms.weights) > 0 and terms.strength > 0, "joint terms")
    for own in terms.members:
        require(len(own) in (2, 3) and np.all(terms.coder.sizes[own]), "joint term")
