"""Format 2, field by field. msgspec checks the records; a family's settings are its own record."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec import Meta, Struct, structs

from deciban import limits
from deciban.columns.column import NUMBER_TYPES, Column
from deciban.columns.features.calendar import CalendarPart, time_zone
from deciban.columns.features.kinds import Bins, Category, Columns, Cross, Feature, Number, Numbers
from deciban.columns.features.tokens import Tokens
from deciban.columns.features.vectors import Vector
from deciban.families.base import Amount, AnyFamily, Finite, require
from deciban.families.registry import FAMILIES
from deciban.io.files.options import Conventions
from deciban.model.plan import Plan
from deciban.model.prior import stored_prior

Count = Annotated[int, Meta(ge=0, lt=2**62)]
Offset = Annotated[float, Meta(ge=-1e120, le=1e120)]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ColumnRecord(Record, frozen=True):
    name: str
    type: Literal["number", "date", "category", "text", "headers", "tokens", "vector"]
    ignore_case: bool
    literal: bool
    spellings: dict[str, str]
    length: Annotated[int, Meta(ge=0, le=limits.VECTOR_LENGTH)] = 0
    style: str | None = None
    gaps: tuple[str, ...] = ()
    keeps_zeros: bool = False
    padded: dict[str, str] = {}
    holds_moments: bool = False


class ConventionsRecord(Record, frozen=True, omit_defaults=True):
    order: tuple[str, ...]
    has_header: bool
    whole_files: bool
    quote: Literal['"'] | None = None
    century_start: Annotated[int, Meta(ge=1, le=9900)] | None = None
    default_year: Annotated[int, Meta(ge=1, le=9999)] = 1970


UNRECORDED = ConventionsRecord((), True, False, quote='"', century_start=1969, default_year=1900)
"""How files were read before models kept their conventions. A stored null stands for this."""


class NumberRecord(Record, frozen=True, tag="number"):
    column: str
    span: tuple[Finite, Finite] | None = None


class CalendarRecord(Record, frozen=True, tag="calendar"):
    column: str
    part: Literal["hour", "weekday", "day", "month"]
    zone: str | None


class NumbersRecord(Record, frozen=True, tag="numbers"):
    numbers: tuple[NumberRecord, ...]


class VectorRecord(Record, frozen=True, tag="vector"):
    column: str
    length: Count
    bounds: tuple[tuple[Finite, ...], ...]


class CategoryRecord(Record, frozen=True, tag="category"):
    column: str
    keys: tuple[str, ...] | None


class BinsRecord(Record, frozen=True, tag="bins"):
    number: NumberRecord | CalendarRecord
    edges: tuple[Finite, ...]
    whole: bool
    is_named: bool = False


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


FeatureRecord = (
    NumberRecord
    | NumbersRecord
    | VectorRecord
    | CategoryRecord
    | BinsRecord
    | CrossRecord
    | TokensRecord
)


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
    conventions: ConventionsRecord | None = None
    weight_style: Literal[".", ","] | None = None


class ModelRecord(Record, frozen=True):
    tokeniser: int
    plan: PlanRecord
    keys: list[str]
    names: list[str]
    rows: Count
    unlabelled: Count


def plan_record(plan: Plan) -> PlanRecord:
    def column(source: Column) -> ColumnRecord:
        return ColumnRecord(
            source.name,
            source.type,
            source.ignore_case,
            source.literal,
            source.spellings,
            source.length,
            source.style,
            source.gaps,
            source.keeps_zeros,
            source.padded,
            source.holds_moments,
        )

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
        conventions=msgspec.convert(plan.conventions._asdict(), ConventionsRecord),
        weight_style=cast(Any, plan.weight_style),
    )


def family_record(family: AnyFamily, spelt: Callable[[str], str] = str) -> FamilyRecord:
    """`spelt` is applied to the names of the columns."""

    def record(source: Feature) -> Any:
        match source:
            case CalendarPart():
                return CalendarRecord(spelt(source.column), source.part, source.zone)
            case Number():
                return NumberRecord(spelt(source.column), source.span)
            case Numbers():
                return NumbersRecord(tuple(map(record, source.numbers)))
            case Vector():
                return VectorRecord(spelt(source.column), source.length, source.bounds)
            case Category():
                return CategoryRecord(spelt(source.column), source.keys)
            case Bins():
                return BinsRecord(
                    record(source.number), source.edges, source.whole, source.is_named
                )
            case Cross():
                return CrossRecord(tuple(map(record, source.axes)))
            case Tokens():
                grams = source.length, source.characters, source.presence
                return TokensRecord(
                    spelt(source.column), *grams, source.stop_words, source.stem, source.vocabulary
                )
        raise TypeError(f"format 2 has no record for {source}")

    features, settings = list(map(record, family.features)), msgspec.to_builtins(family.settings)
    return FamilyRecord(family.name, features, list(family.weights), settings)


def plan_of(record: PlanRecord) -> Plan:
    """Raises ValueError or LookupError where the records do not fit together."""

    def column(stored: ColumnRecord) -> Column:
        require(stored.type != "number" or stored.style in (None, ".", ","))
        return Column(
            stored.name,
            stored.type,
            stored.ignore_case,
            stored.literal,
            stored.spellings,
            stored.length,
            stored.style,
            stored.gaps,
            stored.keeps_zeros,
            stored.padded,
            stored.holds_moments,
        )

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
        families=[_family(term, by_name) for term in record.terms],
        offsets=record.offsets,
        warnings=record.warnings,
        spelling_warnings=record.spelling_warnings,
        time=column(record.time) if record.time else None,
        conventions=Conventions(*structs.astuple(record.conventions or UNRECORDED)),
        weight_style=record.weight_style,
    )


def _family(record: FamilyRecord, columns: Columns) -> AnyFamily:
    def feature(stored: FeatureRecord | CalendarRecord) -> Any:
        match stored:
            case NumberRecord():
                return Number(stored.column, columns[stored.column].type == "date", stored.span)
            case CalendarRecord():
                require(not stored.zone or time_zone(stored.zone))
                return CalendarPart(stored.column, part=stored.part, zone=stored.zone)
            case NumbersRecord():
                return Numbers(tuple(map(feature, stored.numbers)))
            case VectorRecord():
                return Vector(stored.column, stored.length, stored.bounds)
            case CategoryRecord():
                return Category(stored.column, stored.keys)
            case BinsRecord():
                return Bins(feature(stored.number), stored.edges, stored.whole, stored.is_named)
            case CrossRecord():
                return Cross(tuple(map(feature, stored.axes)))
            case TokensRecord():
                grams = stored.length, stored.characters, stored.presence
                return Tokens(
                    stored.column, *grams, stored.stop_words, stored.stem, stored.vocabulary
                )

    kind = FAMILIES[record.family]
    settings = msgspec.convert(record.settings, kind.settings_type)
    family = kind(
        record.family, tuple(map(feature, record.features)), tuple(record.weights), settings
    )
    family.validate(columns)
    return family
