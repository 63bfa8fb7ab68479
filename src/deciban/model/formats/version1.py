"""Format 1, field by field, and its migration to format 2. Their arrays are the same."""

from typing import Any, Literal

import msgspec

from deciban.families.base import Amount, Finite
from deciban.model.formats import version2 as v2
from deciban.model.formats.version2 import ColumnRecord, Count, Offset, Record

_SPELLING_WARNING = "spellings that differ only in case or outer spaces"
"""Format 1 tells these warnings from the others by their text alone."""
_LENGTH_POWER = 0.75


class _Terms(Record, frozen=True):
    family: str
    columns: list[str]
    weights: list[Amount]

    def features(self) -> list[Any]:
        return list(map(v2.NumberRecord, self.columns))

    def settings(self) -> dict[str, Any]:
        raise NotImplementedError


class _Gaussian(_Terms, frozen=True):
    floor: Amount
    pooling: Amount

    def settings(self) -> dict[str, Any]:
        return {"floor": self.floor, "pooling": self.pooling}


class _Counts(_Terms, frozen=True):
    alpha: Amount

    def settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha}


class _Smoothed(_Terms, frozen=True):
    alpha: Amount | None
    strengths: list[Amount]
    backoff: Amount
    learns_missing: bool

    def smoothing(self) -> dict[str, Any]:
        is_unused = self.alpha is not None and not self.strengths
        return {
            "alpha": self.alpha,
            "strengths": [1.0] * len(self.columns) if is_unused else self.strengths,
            "backoff": self.backoff,
            "learns_missing": self.learns_missing,
        }


class _Categorical(_Smoothed, frozen=True):
    declared: list[list[str]]
    buckets: int

    def features(self) -> list[Any]:
        return [v2.CategoryRecord(column, None) for column in self.columns]

    def settings(self) -> dict[str, Any]:
        return self.smoothing() | {"declared": self.declared, "buckets": self.buckets}


class _Binned(_Smoothed, frozen=True):
    edges: list[tuple[Finite, ...]]
    widths: list[Amount]
    ranges: list[list[Finite]]
    whole: list[bool]

    def features(self) -> list[Any]:
        numbers = map(v2.NumberRecord, self.columns)
        return [
            v2.BinsRecord(*fields) for fields in zip(numbers, self.edges, self.whole, strict=True)
        ]

    def settings(self) -> dict[str, Any]:
        return self.smoothing() | {
            "widths": self.widths,
            "ranges": [bounds or None for bounds in self.ranges],
        }


class _Text(_Terms, frozen=True):
    likelihoods: list[str]
    alphas: list[Amount]
    words: Count
    characters: tuple[Count, ...]
    presence: bool
    damping: Amount
    stop_words: tuple[str, ...]
    stem: str | None
    vocabulary: tuple[str, ...] | None
    usual_length: Amount

    def features(self) -> list[Any]:
        rest = (
            self.words,
            self.characters,
            self.presence,
            self.stop_words,
            self.stem,
            self.vocabulary,
        )
        return [v2.TokensRecord(column, *rest) for column in self.columns]

    def settings(self) -> dict[str, Any]:
        return {
            "likelihoods": self.likelihoods,
            "alphas": self.alphas,
            "damping": self.damping,
            "usual_length": self.usual_length,
            "length_power": _LENGTH_POWER if self.usual_length else 0.0,
        }


class _Axis(Record, frozen=True):
    column: str
    keys: tuple[str, ...] = ()
    edges: tuple[Finite, ...] | None = None
    whole: bool = False


class _Joint(_Terms, frozen=True):
    axes: list[_Axis]
    members: list[list[Count]]
    strength: Amount
    overlap: Amount

    def features(self) -> list[Any]:
        axes = [
            v2.CategoryRecord(axis.column, axis.keys)
            if axis.edges is None
            else v2.BinsRecord(v2.NumberRecord(axis.column), axis.edges, axis.whole)
            for axis in self.axes
        ]
        return [v2.CrossRecord(tuple(axes[at] for at in member)) for member in self.members]

    def settings(self) -> dict[str, Any]:
        return {"strength": self.strength, "overlap": self.overlap}


_RECORDS: dict[str, type[_Terms]] = {
    "categorical": _Categorical,
    "gaussian": _Gaussian,
    "text": _Text,
    "joint": _Joint,
    **dict.fromkeys(("binned", "kernel"), _Binned),
    **dict.fromkeys(("poisson", "multinomial", "bernoulli", "complement"), _Counts),
}


class _Plan(Record, frozen=True):
    target: ColumnRecord
    label_type: Literal["string", "integer", "float", "boolean", "untyped"]
    columns: list[ColumnRecord]
    left_out: dict[str, str]
    row_weight: str | None
    group: str | None
    plain: bool
    prior: str | dict[str, float]
    terms: list[dict[str, Any]]
    offsets: dict[str, Offset]
    warnings: list[str]


def migrated(saved: dict[str, Any]) -> v2.ModelRecord:
    old = msgspec.convert(saved["plan"], _Plan)
    terms = [msgspec.convert(term, _RECORDS[term["family"]]) for term in old.terms]
    changed: dict[str, Any] = {
        "terms": [
            v2.FamilyRecord(term.family, term.features(), term.weights, term.settings())
            for term in terms
        ],
        "warnings": [text for text in old.warnings if _SPELLING_WARNING not in text],
        "spelling_warnings": [text for text in old.warnings if _SPELLING_WARNING in text],
        "conventions": v2.UNRECORDED,
    }
    plan = v2.PlanRecord(**msgspec.structs.asdict(old) | changed)
    return msgspec.convert(saved | {"plan": plan}, v2.ModelRecord)
