"""Format 2, field by field. msgspec checks the records; a family's settings are its own record."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from deciban.families.base import Amount, AnyFamily, Finite, require
from deciban.families.registry import FAMILIES
from deciban.features.calendar import CalendarPart, time_zone
from deciban.features.column import NUMBER_TYPES, Column
from deciban.features.kinds import Bins, Category, Columns, Cross, Feature, Number
from deciban.features.tokens import Tokens
from deciban.model.plan import Plan
from deciban.model.prior import stored_prior

Count = Annotated[int, Meta(ge=0)]
Offset = Annotated[float, Meta(ge=-1e120, le=1e120)]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ColumnRecord(Record, frozen=True):
    name: str
    type: Literal["number", "date", "category", "text", "headers", "tokens"]
    ignore_case: bool
    literal: bool
    spellings: dict[str, str]


class NumberRecord(Record, frozen=True, tag="number"):
    column: str
    span: tuple[Finite, Finite] | None = None


class CalendarRecord(Record, frozen=True, tag="calendar"):
    column: str
    part: Literal["hour", "weekday", "day", "month"]
    zone: str | None


class CategoryRecord(Record, frozen=True, tag="category"):
    column: str
    keys: tuple[str, ...] | None


class BinsRecord(Record, frozen=True, tag="bins"):
    number: NumberRecord | CalendarRecord
    edges: tuple[Finite, ...]
    whole: bool


class CrossRecord(Record, frozen=True, tag="cross"):
    axes: tuple[CategoryRecord | BinsRecord, ...]


class TokensRecord(Record, frozen=True, tag="tokens"):
    column: str
    length: Count
    characters: tuple[Count, ...]
    presence: bool
    stop_words: tuple[str, ...]
    stem: str | None
    vocabulary: tuple[str, ...] | None


FeatureRecord = NumberRecord | CategoryRecord | BinsRecord | CrossRecord | TokensRecord


class FamilyRecord(Record, frozen=True):
    family: str
    features: list[FeatureRecord]
    weights: list[Amount]
    settings: dict[str, Any]


class PlanRecord(Record, frozen=True):
    target: ColumnRecord
    label_type: Literal["string", "integer", "float", "boolean", "untyped"]
    columns: list[ColumnRecord]
    left_out: dict[str, str]
    row_weight: str | None
    group: str | None
    plain: bool
    prior: str | dict[str, float]
    terms: list[FamilyRecord]
    offsets: dict[str, Offset]
    warnings: list[str]
    spelling_warnings: list[str]
    time: ColumnRecord | None = None


class ModelRecord(Record, frozen=True):
    tokeniser: int
    plan: PlanRecord
    keys: list[str]
    names: list[str]
    rows: Count
    unlabelled: Count


def plan_record(plan: Plan) -> PlanRecord:
    def column(own: Column) -> ColumnRecord:
        return ColumnRecord(own.name, own.type, own.ignore_case, own.literal, own.spellings)

    return PlanRecord(
        target=column(plan.target),
        label_type=plan.label_type,
        columns=list(map(column, plan.columns.values())),
        left_out=plan.left_out,
        row_weight=plan.row_weight,
        group=plan.group,
        plain=plan.plain,
        prior=plan.prior,
        terms=list(map(family_record, plan.families)),
        offsets=plan.offsets,
        warnings=plan.warnings,
        spelling_warnings=plan.spelling_warnings,
        time=column(plan.time) if plan.time else None,
    )


def family_record(family: AnyFamily, spelt: Callable[[str], str] = str) -> FamilyRecord:
    """`spelt` is applied to the names of the columns."""

    def record(own: Feature) -> Any:
        match own:
            case CalendarPart():
                return CalendarRecord(spelt(own.column), own.part, own.zone)
            case Number():
                return NumberRecord(spelt(own.column), own.span)
            case Category():
                return CategoryRecord(spelt(own.column), own.keys)
            case Bins():
                return BinsRecord(record(own.number), own.edges, own.whole)
            case Cross():
                return CrossRecord(tuple(map(record, own.axes)))
            case Tokens():
                grams = own.length, own.characters, own.presence
                return TokensRecord(
                    spelt(own.column), *grams, own.stop_words, own.stem, own.vocabulary
                )
        raise TypeError(f"format 2 has no record for {own}")

    features, settings = list(map(record, family.features)), msgspec.to_builtins(family.settings)
    return FamilyRecord(family.name, features, list(family.weights), settings)


def plan_of(record: PlanRecord) -> Plan:
    """Raises ValueError or LookupError where the records do not fit together."""

    def column(own: ColumnRecord) -> Column:
        return Column(own.name, own.type, own.ignore_case, own.literal, own.spellings)

    target, columns = column(record.target), list(map(column, record.columns))
    by_name = {column.name: column for column in columns}
    roles = [name for name in (target.name, record.row_weight, record.group) if name is not None]
    require(record.terms and target.type == "category")
    require(len({*roles, *by_name}) == len(roles) + len(columns))
    require(not record.time or (record.time.type in NUMBER_TYPES and record.time.name not in roles))
    stored_prior(record.prior, target)
    return Plan(
        target=target,
        label_type=record.label_type,
        columns=by_name,
        left_out=record.left_out,
        row_weight=record.row_weight,
        group=record.group,
        plain=record.plain,
        prior=record.prior,
        families=[_family(own, by_name) for own in record.terms],
        offsets=record.offsets,
        warnings=record.warnings,
        spelling_warnings=record.spelling_warnings,
        time=column(record.time) if record.time else None,
    )


def _family(record: FamilyRecord, columns: Columns) -> AnyFamily:
    def feature(own: FeatureRecord | CalendarRecord) -> Any:
        match own:
            case NumberRecord():
                return Number(own.column, columns[own.column].type == "date", own.span)
            case CalendarRecord():
                require(not own.zone or time_zone(own.zone))
                return CalendarPart(own.column, part=own.part, zone=own.zone)
            case CategoryRecord():
                return Category(own.column, own.keys)
            case BinsRecord():
                return Bins(feature(own.number), own.edges, own.whole)
            case CrossRecord():
                return Cross(tuple(map(feature, own.axes)))
            case TokensRecord():
                grams = own.length, own.characters, own.presence
                return Tokens(own.column, *grams, own.stop_words, own.stem, own.vocabulary)

    kind = FAMILIES[record.family]
    settings = msgspec.convert(record.settings, kind.settings_type)
    family = kind(
        record.family, tuple(map(feature, record.features)), tuple(record.weights), settings
    )
    family.validate(columns)
    return family
