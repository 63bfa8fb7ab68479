"""Numbers that vary together, as one Gaussian with a covariance."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from deciban import _core
from deciban.buffers import Floats
from deciban.columns.column import Column
from deciban.columns.features.cuts import fences
from deciban.columns.features.kinds import Finite, Numbers
from deciban.columns.rows import Inputs, Rows
from deciban.families.base import Amount, Family, Request, Settings, each_by_folds, require
from deciban.families.baselines import Monitor, Profiler
from deciban.families.comoments import Comoments, count_comoments, marginals
from deciban.families.descriptions import (
    Correlation,
    CovarianceTerm,
    Remarks,
    TermSummary,
    View,
)
from deciban.families.gaussian import Gaussian, GaussianSettings, normal_step, refuse_huge
from deciban.families.information import drawn_information
from deciban.families.leave_one_out import Evidence, HeldOutRows
from deciban.families.moments import pooled
from deciban.families.statistics import Labels, Part
from deciban.families.steps import Step
from deciban.program.densities import Density, Elliptical

MOST_COLUMNS = 64
MOST_PRODUCTS = 1 << 18
"""Classes × columns², for the columns that share a covariance."""

_SHOWN_PAIRS = 12
_FAR = 1e100  # Deviations. Further out, squares would overflow.


class MultivariateSettings(Settings, frozen=True):
    covariances: list[bool]
    """For each term: whether each class has its own, or all share the pooled one."""
    floor: Annotated[float, Meta(ge=1e-12, le=1)] = 1e-9
    """Each variance gains this times the column's variance over all classes."""
    strength: Annotated[float, Meta(gt=0, le=1e120)] = 1.0
    """Times the columns: the rows of the pooled covariance that each class starts with, and those
    without any correlation that the pooled one does."""
    freedom: Amount = 0.0
    """If above 0, a class's own covariance is that of Student's t with so many degrees."""
    bounds: tuple[tuple[Finite, Finite], ...] = ()
    """Each column is clipped to these."""


def widest(classes: int) -> int:
    return max(min(MOST_COLUMNS, math.isqrt(MOST_PRODUCTS // classes)), 2)


class Multivariate(Family[Numbers, MultivariateSettings, Comoments]):
    settings_type, feature_type = MultivariateSettings, Numbers
    shares_weight = False

    @classmethod
    def plan(cls, name: str, columns: Sequence[str], request: Request) -> list[Self]:
        """Columns of one fixed weight, or of none, share a covariance as far as its size allows."""
        alike, most = defaultdict(list), widest(request.sample().labels.classes)
        for column in columns:
            alike[request.weights.get(column)].append(column)
        return [
            cls.over(name, [group[at] for at in run], request)
            for group in alike.values()
            for run in np.array_split(range(len(group)), -(-len(group) // most))
        ]

    @classmethod
    def over(cls, name: str, columns: Sequence[str], request: Request) -> Self:
        feature, tuning = Numbers(tuple(map(request.number, columns))), request.tuning
        if not tuning or columns[0] in request.weights:
            weights = request.weights_of(columns[:1])
            return cls(name, (feature,), weights, MultivariateSettings([True]))
        bounds = []
        for number in feature.numbers:
            values = request.sample().sorted_values(number).values
            far = int(len(values) * tuning.clipped_share)
            if len(values) and values[far] == values[-1 - far]:  # Only its rare values tell.
                far = 0
            ends = np.clip(values[[far, -1 - far]], *fences(values)) if len(values) else (0, 0)
            bounds.append((float(ends[0]), float(ends[1])))
        settings = MultivariateSettings(
            [False, True], tuning.covariance_floor, 1.0, tuning.freedom, tuple(bounds)
        )
        return cls(name, (feature,), (1.0, 1.0), settings)

    def statistics(self) -> Comoments:
        return Comoments(len(self.columns))

    def count(self, rows: Rows, labels: Labels) -> Part:
        part = count_comoments(rows.matrix(self.inputs), self._bounds, labels)
        if not self.settings.bounds:
            refuse_huge(self, rows, marginals(part))
        return part

    def compile(self, statistics: Comoments, sizes: Floats, rows: Rows | None = None) -> Elliptical:
        settings, tables, width = self.settings, statistics.tables, len(self.columns)
        present, mean, squares = marginals(tables).values()
        centre, spread = pooled(present, mean, squares)
        spread *= (varies := spread > 1e-280)
        # A constant column is clipped to its value, and so says nothing.
        reach = np.sqrt(spread) * _FAR
        bounds = np.minimum(np.maximum(self._bounds, centre - reach), centre + reach)
        both = np.empty((2, len(mean), width, width))
        floors, strength = settings.floor * spread, settings.strength * width
        _core.estimate_covariances(tables["pairs"], tables["products"], floors, strength, both)
        deviations = np.sqrt(both.diagonal(0, 2, 3), order="C")
        _core.whiten(both.reshape(-1, width, width), 1e-12)
        densities = [
            Density(deviations[+is_own], both[+is_own], settings.freedom * is_own, weight)
            for is_own, weight in zip(settings.covariances, self.weights, strict=True)
        ]
        return Elliptical(self.inputs, bounds, np.where(varies * present, mean, centre), densities)

    def leave_one_out(
        self, statistics: Comoments, held_out: HeldOutRows
    ) -> tuple[Self, list[Evidence]]:
        tuned = self._tuned(strength=held_out.row_weight) if self.settings.bounds else self
        return tuned, each_by_folds(tuned, statistics, held_out)

    def monitor(self, statistics: Comoments, sizes: Floats, rows: int) -> Monitor:
        """By each column's own mean and variance."""
        numbers = self.features[0].numbers
        alone = Gaussian(
            self.name, numbers, (sum(self.weights),) * len(numbers), GaussianSettings()
        )
        moments = statistics.alone()

        def profiler() -> Profiler:
            profiles = alone.profiler(moments, sizes)
            return lambda part: profiles(marginals(part))

        return Monitor(alone.monitor(moments, sizes, rows).baselines, profiler)

    def describe(self, statistics: Comoments, sizes: Floats, view: View) -> Iterator[TermSummary]:
        (feature,), width = self.features, len(self.columns)
        block = self.weighted([1.0] * len(self.weights)).compile(statistics, sizes)
        products = statistics.tables["products"].reshape(-1, width, width)
        by_class, shared = _correlations(products), _correlations(products.sum(0))
        first, second = np.triu_indices(width, 1)
        strength = np.einsum("c,cp->p", sizes, by_class[:, first, second] ** 2)
        shown, names = np.argsort(-strength, kind="stable")[:_SHOWN_PAIRS], self.columns
        pairs = [
            Correlation([names[j], names[k]], float(shared[j, k]), by_class[:, j, k].tolist())
            for j, k in zip(first[shown], second[shown], strict=True)
        ]
        smoothing = {"floor": self.settings.floor, "strength": self.settings.strength * width}
        terms = zip(self.settings.covariances, self.weights, block.densities, strict=True)
        for is_own, weight, density in terms:
            parameters = (len(sizes) - 1) * (1 + is_own * np.arange(1, width + 1))
            luck = parameters * view.row_weight / sizes.sum()
            carried, shares = drawn_information(*block.draws(density, sizes), sizes, luck)
            details = shares.tolist(), "own" if is_own else "pooled", block.mean, pairs
            yield CovarianceTerm(feature, self.name, smoothing, weight, weight * carried, *details)

    def steps(self, statistics: Comoments, sizes: Floats, row: Rows) -> Iterator[Step]:
        block, numbers = self.compile(statistics, sizes), self.features[0].numbers
        deviation, whitening, *_ = block.densities[0]
        values = [number.read(row)[0] for number in numbers]
        is_gap = ~np.isfinite(values)
        distances = np.where(is_gap, 0, np.clip(values, *block.bounds) - block.mean)
        for j in np.flatnonzero(~is_gap & (block.bounds[0] < block.bounds[1])).tolist():
            slopes = whitening[:, j] / whitening[:, j, j, None]  # Given the numbers before it.
            mean = values[j] - (slopes * distances).sum(1)
            variance = whitening[:, j, j] ** -2 + ((slopes * deviation * is_gap) ** 2).sum(1)
            yield normal_step(numbers[j], values[j], row, mean, variance)

    def outline(self, statistics: Comoments, plain: bool) -> Remarks:
        classes, width = len(statistics.tables["mean"]), len(self.columns)
        note = f"one of {width} numbers that share a covariance"
        if 2 * width >= (most := widest(classes)):
            note += f"; with {classes:,} classes at most {most} can, to bound its size"
        return Remarks(self.name, dict.fromkeys(self.columns, note))

    def validate(self, columns: Mapping[str, Column]) -> None:
        super().validate(columns)
        require(len(self.settings.bounds) in (0, len(self.columns)))
        require(len(self.columns) <= MOST_COLUMNS)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.features[0].numbers)

    @cached_property
    def _bounds(self) -> Floats:
        unbounded = [(-math.inf, math.inf)] * len(self.columns)
        return np.array(self.settings.bounds or unbounded, np.float64).T.copy()


def _correlations(products: Floats) -> Floats:
    roots = np.sqrt(products.diagonal(0, -2, -1).clip(0))
    scales = (roots > 0) / roots.clip(1e-150)
    return (products * (scales[..., None] * scales[..., None, :])).clip(-1, 1)
