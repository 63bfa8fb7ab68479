"""The multivariate family for a column of vectors, whose classes share one covariance."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from deciban import _core
from deciban.buffers import Floats
from deciban.columns.features.cuts import fences
from deciban.columns.features.kinds import Vector
from deciban.columns.rows import Rows
from deciban.errors import quoted
from deciban.families.base import Family, Request, Settings, each_by_folds
from deciban.families.comoments import PooledMoments, count_scatter, product
from deciban.families.descriptions import (
    Remarks,
    TermSummary,
    VectorTerm,
    View,
)
from deciban.families.gaussian import LARGEST
from deciban.families.information import drawn_information
from deciban.families.leave_one_out import Evidence, HeldOutRows
from deciban.families.moments import TINY, pooled
from deciban.families.statistics import Labels, Part
from deciban.program.densities import Projection, normal_draws

LONGEST_RUN = 768
SHOWN_AS = "multivariate"

_PREVIEW = 2000  # The vectors from which bounds are judged.
_FEWEST_BOUNDED = 20
_START = 2.0  # Rows of the variance over all classes, or classes of one row would have none.


class EmbeddingSettings(Settings, frozen=True):
    shrinkages: list[Annotated[float, Meta(ge=0, le=1)]]
    """For each term: the least share of the covariance that comes from a model without any."""
    row_weight: Annotated[float, Meta(gt=0, le=1e120)] = 1.0
    """What one independent row adds to the counts."""
    longest_run: Annotated[int, Meta(gt=0, le=LONGEST_RUN)] = LONGEST_RUN
    """A longer vector is cut into runs, which are taken as independent."""


class Embedding(Family[Vector, EmbeddingSettings, PooledMoments]):
    settings_type, feature_type, reads = EmbeddingSettings, Vector, ()
    shares_weight = False

    @classmethod
    def plan(cls, name: str, columns: Sequence[str], request: Request) -> list[Self]:
        families = []
        for column in columns:
            tuning = None if column in request.weights else request.tuning
            shrinkages = list(tuning.shrinkages) if tuning else [0.0]
            bounds = _bounds(request, column) if tuning else ()
            feature = Vector(column, request.columns[column].length, bounds)
            weights = request.weights_of([column] * len(shrinkages))
            families.append(cls(name, (feature,), weights, EmbeddingSettings(shrinkages)))
        return families

    def statistics(self) -> PooledMoments:
        return PooledMoments(self._runs)

    def count(self, rows: Rows, labels: Labels) -> Part:
        vectors = self.features[0].read(rows)
        for row in np.flatnonzero((abs(vectors) >= LARGEST).any(1))[:1].tolist():
            raise rows.fault(
                row, f"{quoted(self.columns[0])} holds too large a number. Rescale it."
            )
        return count_scatter(vectors, labels, self._runs)

    def compile(
        self, statistics: PooledMoments, sizes: Floats, rows: Rows | None = None
    ) -> Projection:
        present, mean, squares = statistics.tables.values()
        centre, spread = pooled(present, mean, squares)
        varies, unit = spread > 1e-280, self.settings.row_weight
        total = (present[:, 0] - unit).clip(0).sum() + _START * unit  # Each mean uses up a row.
        apart = np.where(varies & (present > 0), mean - centre, 0).T.copy()
        variances = np.where(varies, (squares.sum(0) + _START * unit * spread) / total, 1)
        slope = np.zeros_like(apart)
        for run, scatter in zip(statistics.runs, statistics.squares(), strict=True):
            for least, weight in zip(self.settings.shrinkages, self.weights, strict=True):
                # As if it had started from as many rows without correlation as it has numbers.
                shrinkage = least or len(scatter) / (total / unit + len(scatter))
                whitening = scatter * ((1 - shrinkage) / total)
                whitening.flat[:: len(scatter) + 1] = variances[run]
                _core.whiten(whitening[None], 1e-12)
                slope[run] += weight * product(whitening.T, product(whitening, apart[run]))
        return Projection(self.features[0], centre, slope, np.einsum("jc,jc->c", slope, apart) / -2)

    def leave_one_out(
        self, statistics: PooledMoments, held_out: HeldOutRows
    ) -> tuple[Self, list[Evidence]]:
        tuned = self._tuned(row_weight=held_out.row_weight)
        return tuned, each_by_folds(tuned, statistics, held_out)

    def describe(
        self, statistics: PooledMoments, sizes: Floats, view: View
    ) -> Iterator[TermSummary]:
        (feature,), weight = self.features, sum(self.weights)
        shares = np.divide(self.weights, weight or 1)
        block = self.compile(statistics, sizes)
        present, mean, _ = statistics.tables.values()
        labels, draws = normal_draws(sizes, feature.length)
        for run, scatter in zip(statistics.runs, statistics.squares(), strict=True):
            spreads, axes = np.linalg.eigh(scatter / max(present[:, 0].sum(), TINY))
            draws[:, run] = product(draws[:, run] * np.sqrt(spreads.clip(0)), axes.T.copy())
        scores = block.scores(mean[labels] + draws)
        luck = (len(sizes) - 1) * feature.length * view.row_weight / sizes.sum()
        carried = drawn_information(labels, scores[None], sizes, np.array([luck * weight]))[0]
        smoothing = {"shrinkage": float(np.dot(shares, self.settings.shrinkages))}
        evidence = weight * (carried / (weight or 1))
        yield VectorTerm(
            feature,
            SHOWN_AS,
            smoothing,
            weight,
            evidence,
            covariance="pooled",
            length=feature.length,
        )

    def outline(self, statistics: PooledMoments, plain: bool) -> Remarks:
        note = f"{self.features[0].length:,} numbers, with one covariance for all classes"
        if len(self._runs) > 1:
            note += f" in each of {len(self._runs)} runs, to bound its size"
        return Remarks(SHOWN_AS, {self.columns[0]: note})

    @cached_property
    def _runs(self) -> list[slice]:
        length = self.features[0].length
        count = -(-length // self.settings.longest_run)
        return [slice(*ends) for ends in pairwise(length * at // count for at in range(count + 1))]


def _bounds(request: Request, column: str) -> tuple[tuple[float, ...], ...]:
    """Without them, one vector of -9999s would be all of the covariance."""
    vectors = request.sample().rows.head(_PREVIEW).vectors(column)
    vectors = np.sort(vectors[np.isfinite(vectors[:, 0])], 0)
    if len(vectors) <= _FEWEST_BOUNDED:
        return ()
    return tuple(tuple(end.tolist()) for end in fences(vectors))
