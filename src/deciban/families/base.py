"""What every family does. Tables are classes × cells, and evidence is in natural logarithms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from msgspec import Meta, Struct, structs

from deciban.buffers import Array, Floats
from deciban.columns.column import NUMBER_TYPES, Column, ColumnType
from deciban.columns.features.cuts import Sorted
from deciban.columns.features.kinds import Columns, Feature, Number
from deciban.columns.rows import BatchRows, Inputs, Rows
from deciban.families.baselines import Baseline, Profiler
from deciban.families.descriptions import Step, Summary, View
from deciban.families.leave_one_out import Evidence, HeldOutRows, Hyperparameters, bounded
from deciban.families.statistics import CannotForget, Labels, Part, Statistics
from deciban.program.blocks import Block

Amount = Annotated[float, Meta(ge=0, le=1e120)]
Finite = Annotated[float, Meta(ge=-np.finfo(float).max.item(), le=np.finfo(float).max.item())]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """A family's constants, as the model file holds them. A list has one item for each weight."""


FeatureT = TypeVar("FeatureT", bound=Feature)
SettingsT = TypeVar("SettingsT", bound=Settings)
StatisticsT = TypeVar("StatisticsT", bound=Statistics)


class SampleRows(Protocol):
    @property
    def labels(self) -> Labels: ...
    @property
    def rows(self) -> BatchRows: ...
    def sorted_values(self, number: Number) -> Sorted: ...
    @property
    def spans(self) -> Mapping[str, tuple[float, float]]: ...


@dataclass(frozen=True)
class Request:
    """What the user and the data ask of the families. Mappings are by column."""

    columns: Columns
    options: Mapping[str, Any]
    weights: Mapping[str, float]
    declared: Mapping[str, Sequence[str]]
    monotone: Mapping[str, str]
    alpha: float | None
    tuning: Hyperparameters | None
    """None for a plain model."""
    sample: Callable[[], SampleRows]
    count: Callable[[Sequence["AnyFamily"]], Sequence[Any]]
    """A pass over all the rows. This and `sample` are for options that `reads_ahead`."""

    @property
    def textbook_alpha(self) -> float:
        return 1.0 if self.alpha is None else self.alpha

    def weights_of(self, columns: Sequence[str]) -> tuple[float, ...]:
        return tuple(self.weights.get(column, 1.0) for column in columns)

    def number(self, column: str) -> Number:
        """In a tuned model, a date says nothing beyond those of training, unless it is monotone."""
        is_bounded = self.tuning and column not in self.monotone
        span = self.sample().spans.get(column) if is_bounded else None
        return Number(column, self.columns[column].type == "date", span)


@dataclass(frozen=True)
class Family(ABC, Generic[FeatureT, SettingsT, StatisticsT]):
    """Some terms under one likelihood. The fields belong to the plan; the counts live apart."""

    name: str
    features: tuple[FeatureT, ...]
    weights: tuple[float, ...]
    settings: SettingsT

    settings_type: ClassVar[type[Settings]] = Settings
    feature_type: ClassVar[Any] = Number
    option_type: ClassVar[Any] = None
    """The class with which users give it options."""
    reads: ClassVar[tuple[ColumnType, ...]] = NUMBER_TYPES
    """The types of its columns; none if users cannot name it."""
    shares_weight: ClassVar[bool] = True
    """Whether `leave_one_out` gives all its columns' evidence as one."""
    has_one_feature: ClassVar[bool] = False
    """Whether all its terms read the same feature."""

    @classmethod
    def plan(cls, name: str, columns: Sequence[str], request: Request) -> Sequence["AnyFamily"]:
        """Its terms for some columns. Those that cannot be tuned together are kept apart."""
        is_apart = bool(request.tuning and cls.shares_weight)
        together = [one for one in columns if not (is_apart or one in request.monotone)]
        apart = [[one] for one in columns if is_apart or one in request.monotone]
        return [cls.over(name, group, request) for group in [together, *apart] if group]

    @classmethod
    def over(cls, name: str, columns: Sequence[str], request: Request) -> Self:
        features: Any = tuple(map(request.number, columns))
        return cls(name, features, request.weights_of(columns), cls.first_settings(request))

    @classmethod
    def first_settings(cls, request: Request) -> Any:
        return cls.settings_type()

    @classmethod
    def reads_ahead(cls, option: Any) -> bool:
        """Whether `plan` needs rows, also for a plain model."""
        return False

    @abstractmethod
    def statistics(self) -> StatisticsT:
        """Those of no rows."""

    @abstractmethod
    def count(self, rows: Rows, labels: Labels) -> Part:
        """The counts of some rows, for `Statistics.add`."""

    @abstractmethod
    def compile(self, statistics: StatisticsT, sizes: Floats, rows: Rows | None = None) -> Block:
        """The weighted evidence, given each class's weight.

        With `rows`, the block need only serve those, so it may leave out the cells of all others.
        """

    @abstractmethod
    def describe(self, statistics: StatisticsT, sizes: Floats, view: View) -> Iterator[Summary]:
        """Each term as data for `Model.summary`."""

    def rows_behind(self, statistics: StatisticsT) -> Floats | None:
        """The weight of the rows in each cell of its block, or with each of its numbers."""
        present = statistics.tables.get("present", statistics.tables.get("cells"))
        return None if present is None else present.sum(0)

    def leave_one_out(
        self, statistics: StatisticsT, held_out: HeldOutRows
    ) -> tuple[Self, list[Evidence]]:
        """The smoothing that predicts best, and each row's evidence without its own counts.

        This default serves any family, by leaving out a fold of the rows at a time.
        """
        evidence = bounded(by_folds([self], statistics, held_out)[0].T.copy())
        return self, [Evidence(evidence, held_out.gain_of(evidence))]

    def each_by_folds(self, statistics: StatisticsT, held_out: HeldOutRows) -> list[Evidence]:
        """The same for each of the terms over its one feature, which share the usual weight."""
        terms = [self.select([at]).weighted([1.0]) for at in range(len(self.weights))]
        return [
            Evidence(bounded(scores.T.copy()), expected=1 / len(terms))
            for scores in by_folds(terms, statistics, held_out)
        ]

    def steps(self, statistics: StatisticsT, sizes: Floats, row: Rows) -> Iterator[Step]:
        """A plain model's factors for one row, before their weights."""
        block = self.weighted([1.0] * len(self.weights)).compile(statistics, sizes, row)
        part, formula = block.explain(row), self.name if self.rises is None else "isotonic fit"
        for term, code, logarithms in zip(part.term, part.code, part.evidence, strict=True):
            yield Step(
                block.features[term].name, part.label(term, code), lambda c: formula, logarithms
            )

    def baselines(self, statistics: StatisticsT, sizes: Floats, rows: int) -> Iterator[Baseline]:
        """What each column was like in the `rows` that were counted, for noticing a broken feed."""
        return iter(())

    def unseen(self, statistics: StatisticsT, rows: Rows) -> list[Sequence[int]]:
        """Per feature: the places of the rows' keys or tokens that have no counts."""
        return []

    def profiler(self, statistics: StatisticsT, sizes: Floats) -> Profiler | None:
        """The way from counts, its own or those of new rows, to what `Model.drift` compares."""
        return None

    def outline(self, statistics: StatisticsT, plain: bool) -> dict[str, dict[str, str]]:
        """What `Model.summary` says of each column."""
        return {column: {"family": self.name} for column in self.columns}

    def doubts(self, statistics: StatisticsT) -> list[str]:
        """Warnings about a plain model's counts."""
        return []

    def drop_spellings(self, statistics: StatisticsT, columns: Columns) -> None:
        """Keep no spelling of a value that is forgotten."""

    def validate(self, columns: Mapping[str, Column]) -> None:
        """Raise ValueError unless what a model file gave fits together."""
        lists = [value for value in structs.astuple(self.settings) if isinstance(value, list)]
        require(
            self.weights
            and {len(self.weights)} == {len(per_term) for per_term in (self.weights, *lists)}
        )
        require(len(self.features) == (1 if self.has_one_feature else len(self.weights)))
        for feature in self.features:
            require(isinstance(feature, self.feature_type) and feature.fits(columns))
        require(self.rises is None or len(self.features) == 1)
        require(len(set(self.features)) == len(self.features))

    @property
    def rises(self) -> str | None:
        """The key of the class that it is monotone for."""
        return getattr(self.settings, "rises", None)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for feature in self.features for name in feature.columns))

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.features)  # type: ignore[arg-type]

    @cached_property
    def weight_array(self) -> Floats:
        return np.array(self.weights)

    def weighted(self, weights: Sequence[float]) -> Self:
        return replace(self, weights=tuple(weights))

    def tuned(self, **settings: Any) -> Self:
        return replace(self, settings=structs.replace(self.settings, **settings))

    def select(self, terms: Sequence[int]) -> Self:
        """Only some of its terms."""
        lists = {
            name: setting
            for name, setting in structs.asdict(self.settings).items()
            if type(setting) is list
        }
        features = (
            self.features if self.has_one_feature else tuple(self.features[at] for at in terms)
        )
        chosen = self.tuned(
            **{name: [per_term[at] for at in terms] for name, per_term in lists.items()}
        )
        return replace(chosen, features=features, weights=tuple(self.weights[at] for at in terms))

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the plan goes to a cluster's workers; not all that is cached can be pickled."""
        return type(self), (self.name, self.features, self.weights, self.settings)


AnyFamily = Family[Any, Any, Any]


def by_folds(
    families: Sequence[AnyFamily], statistics: Statistics, held_out: HeldOutRows
) -> Floats:
    """Families × rows × classes: evidence from counts that they share, without each row's fold."""
    first, scores = families[0], np.empty((len(families), held_out.rows.size, held_out.classes))

    def summed(parts: Iterable[Part]) -> Statistics:
        total: Statistics = first.statistics()
        total.grow(held_out.classes)
        total.classes = statistics.classes
        for part in parts:
            total.add(part)
        return total

    labels = [
        Labels(held_out.labels[at], held_out.removed[at], held_out.classes)
        for at, _ in held_out.folds
    ]
    parts = [first.count(rows, one) for (_, rows), one in zip(held_out.folds, labels, strict=True)]
    rest = summed([statistics.part()])
    for (places, rows), of_fold, part in zip(held_out.folds, labels, parts, strict=True):
        try:
            rest.removal(part)()
        except CannotForget:  # An outlier would leave only rounding, so the other folds serve.
            rest = summed(other for other in parts if other is not part)
        sizes = (held_out.sizes - of_fold.sizes()).clip(1e-3 * held_out.row_weight)
        for family, of_family in zip(families, scores, strict=True):
            family.compile(rest, sizes, rows).add(
                rows, evidence := np.zeros_like(scores[0, places])
            )
            of_family[places] = evidence
        rest.add(part)
    return scores


def require(holds: object) -> None:
    if not holds:
        raise ValueError("the parts of the model do not fit together")


def weighted(evidence: Array, weights: Any) -> Array:
    """Evidence times weights. At weight 0 a term says nothing, even where it rules a class out."""
    if np.count_nonzero(weights) < weights.size:
        evidence = np.where(weights == 0, 0, evidence)
    return evidence * weights
