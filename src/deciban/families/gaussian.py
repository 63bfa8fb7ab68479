"""Numbers as a normal distribution per class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Flags, Floats, Integers
from deciban.columns.column import Column
from deciban.columns.rows import Rows
from deciban.families import describing
from deciban.families.base import Array, Labels, Reasons, Terms
from deciban.families.tallies import CannotForget, Change, Part, Tally, placed, reduced

LARGEST = 1e140
"""Squares of larger numbers, summed over many rows, overflow."""

_SQUARES = 1e10 * LARGEST  # Over this, the largest sum of squares compares with the largest mean.
_TINY = 1e-300
_EPSILON = 8 * np.finfo(np.float64).eps
_HIDDEN_VARIANCE = 1e-4
_UNFAMILIAR_DEVIATIONS = 6


def count_moments(cells: _core.Matrix, columns: int, labels: Labels) -> tuple[Part, int]:
    """Each class's weight, mean and summed squared deviation, and the kernel's flags."""
    sums = np.empty((4, labels.classes, columns))
    flaws = _core.count_moments(cells, labels.codes, labels.weights, sums)
    if len(labels.codes) == 1:  # The row is its class's origin.
        return {"present": sums[0], "mean": sums[1], "squares": sums[3]}, flaws
    return moments_of(sums), flaws


def moments_of(sums: Floats) -> Part:
    """From a kernel's weights, origins, and summed distances and squares around those."""
    present, origin, distance, squares = sums
    with np.errstate(over="ignore", invalid="ignore"):
        shift = distance / np.maximum(present, _TINY)
        squares = np.maximum(squares - shift * distance, 0)
    return {"present": present, "mean": origin + shift, "squares": squares}


def pooled(present: Array, mean: Array, squares: Array) -> tuple[Array, Array]:
    """Each column's mean and variance over all classes. Equal means leave no rounding."""
    origin = mean[present.argmax(0), np.arange(mean.shape[1])]
    total = np.maximum(np.add.reduce(present), _TINY)
    distance = mean - origin
    moved = present * distance
    shift = np.add.reduce(moved) / total
    return origin + shift, np.add.reduce(squares + moved * distance) / total - shift * shift


class Moments(Tally):
    """Means and squared deviations, which combine without cancellation (Chan et al. 1979)."""

    def __init__(self, columns: int) -> None:
        super().__init__(present=columns, mean=columns, squares=columns)
        self.noise: Part = {}
        """The most rounding that any removal left, without which the next could not judge it."""

    def add(self, part: Part) -> None:
        if "sum_noise" in part:
            names = ("sum_noise", "squares_noise")
            self.noise = {name: np.maximum(part[name], self.noise.get(name, 0)) for name in names}
        present, mean, squares = self.tables.values()
        distance = part["mean"] - mean
        step = distance * (part["present"] / np.maximum(present + part["present"], _TINY))
        squares += part["squares"] + step * present * distance
        mean += step
        present += part["present"]

    def removal(self, part: Part) -> Change:
        before, old_mean, old_squares = self.tables.values()
        present = reduced(before, part["present"])
        left = np.maximum(present, _TINY)
        ratio = np.where(present > 0, part["present"] / left, 0)
        distance = old_mean - part["mean"]
        mean = np.where(present > 0, old_mean + distance * ratio, 0)
        squares = old_squares - part["squares"] - distance**2 * ratio * before
        # How far rounding alone may have moved each result, now or in an earlier removal.
        sum_noise = _EPSILON * (abs(old_mean) * before + np.sqrt(old_squares) * np.sqrt(before))
        noise = _EPSILON * old_squares * (1 + ratio) * (ratio > 0)
        noise += sum_noise * (ratio > 0) * np.sqrt(old_squares / np.maximum(before, _TINY))
        sum_noise = np.maximum(sum_noise * (ratio > 0), self.noise.get("sum_noise", 0))
        noise += 2 * sum_noise * abs(distance) * ratio
        noise = np.maximum(noise, self.noise.get("squares_noise", 0)) * (present > 0)
        sum_noise *= present > 0
        if ((squares < -1e3 * noise) & (present > 0)).any():
            raise CannotForget("they would take a variance below zero, so they were never learned")
        squares = np.where((squares > noise) & (present > 0), squares, 0)
        centre, variance = pooled(present, mean, squares)
        mean_noise = (sum_noise / left).max(0)
        is_constant = (variance <= mean_noise**2) & (mean_noise > 0) & ~squares.any(0)
        # A constant column has no variance to lose, unless the noise could hide one.
        hidden = np.maximum(1e-13 * centre**2, _HIDDEN_VARIANCE)
        bearable = np.maximum(
            1e-6 * squares, present * np.where(is_constant, hidden, 1e-9 * variance)
        )
        if (noise > bearable).any():
            raise CannotForget("they would leave a variance as rounding noise; train anew instead")
        mean = np.where(is_constant, np.where(abs(centre) <= mean_noise, 0, centre), mean)

        def change() -> None:
            self.tables.update(present=present, mean=mean * (present > 0), squares=squares)
            self.noise = {"sum_noise": sum_noise, "squares_noise": noise}

        return change

    def outlasts(self, part: Part, classes: Flags) -> bool:
        return False  # Means are no sums, and those of an emptied class go with it.

    def grow(self, classes: int) -> None:
        self.noise = placed(self.noise, np.arange(len(self.tables["mean"])), classes)
        super().grow(classes)

    def rearrange(self, places: Integers, classes: int) -> None:
        self.noise = placed(self.noise, places, classes)
        super().rearrange(places, classes)

    def part(self) -> Part:
        return super().part() | self.noise


class Parabolas(NamedTuple):
    """Evidence is peak − ((x − centre) · scale)²."""

    peak: Floats
    centre: Floats
    scale: Floats


def parabolas(mean: Array, variance: Array, weights: Any) -> Parabolas:
    """The weighted log density, but for a constant."""
    return Parabolas(np.log(variance) * (-0.5 * weights), mean, np.sqrt(0.5 * weights / variance))


@dataclass(frozen=True)
class Gaussian(Terms[Moments, Parabolas]):
    """A class's variance gains `floor` times the column's pooled variance."""

    floor: float = 1e-9
    pooling: float = 0.0
    """How many rows' worth of the average class's variance each class starts with."""

    def tally(self) -> Moments:
        return Moments(len(self.columns))

    def count(self, rows: Rows, labels: Labels) -> Part:
        part, _ = count_moments(rows.numbers(self.columns), len(self.columns), labels)
        if not np.maximum.reduce(abs(part["mean"]) + part["squares"] / _SQUARES, None) < LARGEST:
            remedy = "That is too large for the gaussian family; rescale the column, or bin it."
            raise rows.refusal(self.columns, lambda x: np.isfinite(x) & (abs(x) >= LARGEST), remedy)
        return part

    def normals(self, present: Array, mean: Array, squares: Array) -> tuple[Array, Array, Array]:
        """Each class's mean and variance, and which columns vary at all."""
        centre, spread = pooled(present, mean, squares)
        varies = spread > 1e-280
        if self.pooling:
            within = np.add.reduce(squares) / np.maximum(np.add.reduce(present), _TINY)
            squares = squares + self.pooling * within
        variance = squares / np.maximum(present + self.pooling, _TINY) + self.floor * spread
        if np.count_nonzero(present) < present.size:
            mean = np.where(present > 0, mean, centre)
            variance = np.where(present > 0, variance, spread * (1 + self.floor))
        return mean, np.where(varies, variance, 1.0), varies

    def prepare(self, tally: Moments, sizes: Floats) -> Parabolas:
        mean, variance, varies = self.normals(**tally.tables)
        return parabolas(mean, variance, self._weights * varies)

    def score(self, prepared: Parabolas, rows: Rows, scores: Floats) -> None:
        _core.add_parabolas(rows.numbers(self.columns), *prepared, scores)

    def explain(self, prepared: Parabolas, rows: Rows) -> Iterator[Reasons]:
        for at, name in enumerate(self.columns):
            evidence = _evidence(prepared, at, rows.number(name))
            yield Reasons(name, *describing.shown_numbers(rows, name), evidence)

    def unfamiliar(self, prepared: Parabolas, rows: Rows) -> Iterator[tuple[str, float]]:
        for at, name in enumerate(self.columns):
            values = rows.number(name)
            drop = prepared.peak[:, at] - _evidence(prepared, at, values[np.isfinite(values)])
            if len(drop):
                yield name, (drop.min(1) > self.weights[at] * _UNFAMILIAR_DEVIATIONS**2 / 2).mean()

    def describe(
        self, tally: Moments, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        mean, variance, varies = self.normals(**tally.tables)
        deviation = np.sqrt(variance) * varies
        unweighted = parabolas(mean, variance, 1.0 * varies)
        centre, spread = pooled(**tally.tables)
        for at, (name, weight) in enumerate(zip(self.columns, self.weights, strict=True)):
            steps = np.linspace(-3, 3, 61 if varies[at] else 1)
            grid = centre[at] + np.sqrt(max(spread[at], 0)) * steps
            evidence = _evidence(unweighted, at, grid).T
            density = np.exp(evidence - evidence.max(1, keepdims=True))
            joint = density * (sizes / density.sum(1))[:, None]
            values = [describing.shown_number(x, columns[name], 4) for x in grid[::5]]
            yield describing.described(
                [name],
                self.family,
                {"floor": self.floor} | ({"pooling": self.pooling} if self.pooling else {}),
                weight,
                describing.information(joint),
                mean=mean[:, at].tolist(),
                deviation=deviation[:, at].tolist(),
                curve=describing.table_rows(values, evidence[:, ::5], weight),
            )

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights)


def _evidence(prepared: Parabolas, at: int, values: Array) -> Floats:
    evidence = np.zeros((len(values), len(prepared.peak)))
    peak, centre, scale = (table[:, at : at + 1].copy() for table in prepared)
    _core.add_parabolas(_core.Matrix([values]), peak, centre, scale, evidence)
    return evidence
