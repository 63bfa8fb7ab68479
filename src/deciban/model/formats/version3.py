"""Format 3, field by field. Columns, features and a family's settings are their own records."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from deciban.columns.column import NUMBER_TYPES, Column
from deciban.columns.features.axes import Bins, Category, Cross
from deciban.columns.features.kinds import Columns, Number, Numbers, Tokens, Vector
from deciban.families.base import Amount, AnyFamily, require
from deciban.families.registry import FAMILIES
from deciban.io.files.options import Conventions
from deciban.model.plan import LabelType, Plan
from deciban.model.prior import stored_prior

Count = Annotated[int, Meta(ge=0, lt=2**62)]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FamilyRecord(Record, frozen=True):
    family: str
    features: tuple[Number | Numbers | Vector | Category | Bins | Cross | Tokens, ...]
    weights: tuple[Amount, ...]
    settings: Any


class PlanRecord(Record, frozen=True):
    columns: list[Column]
    terms: list[FamilyRecord]
    # The rest are those of a `Plan`.
    target: Column
    label_type: LabelType
    left_out: dict[str, str]
    row_weight: str | None
    group: str | None
    plain: bool
    prior: str | dict[str, float]
    offsets: dict[str, Annotated[float, Meta(ge=-1e120, le=1e120)]]
    warnings: list[str]
    spelling_warnings: list[str]
    conventions: Conventions
    time: Column | None = None
    weight_style: Literal[".", ","] | None = None


class ModelRecord(Record, frozen=True):
    tokeniser: int
    plan: PlanRecord
    keys: list[str]
    names: list[str]
    rows: Count
    unlabelled: Count


_AS_IN_A_PLAN = PlanRecord.__struct_fields__[2:]


def plan_record(plan: Plan) -> PlanRecord:
    columns, terms = list(plan.columns.values()), list(map(family_record, plan.families))
    return PlanRecord(columns, terms, **{name: getattr(plan, name) for name in _AS_IN_A_PLAN})


def family_record(family: AnyFamily) -> FamilyRecord:
    return FamilyRecord(family.name, family.features, family.weights, family.settings)


def plan_of(record: PlanRecord) -> Plan:
    """Raises ValueError or LookupError where the records do not fit together."""
    columns, target = {column.name: column for column in record.columns}, record.target
    roles = [name for name in (target.name, record.row_weight, record.group) if name is not None]
    require(record.terms and target.type == "category")
    require(len({*roles, *columns}) == len(roles) + len(record.columns))
    require(not record.time or (record.time.type in NUMBER_TYPES and record.time.name not in roles))
    for column in filter(None, (*record.columns, record.time)):
        require(column.type != "number" or column.style in (None, ".", ","))
    stored_prior(record.prior, target)
    families = [_family(term, columns) for term in record.terms]
    return Plan(
        columns=columns,
        families=families,
        **{name: getattr(record, name) for name in _AS_IN_A_PLAN},
    )


def _family(record: FamilyRecord, columns: Columns) -> AnyFamily:
    kind = FAMILIES[record.family]
    settings = msgspec.convert(record.settings, kind.settings_type)
    family = kind(record.family, record.features, record.weights, settings)
    family.validate(columns)
    return family
