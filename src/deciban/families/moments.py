"""Each class's mean and variance of some numbers, as statistics that add and subtract."""

import numpy as np

from deciban import _core
from deciban._core import Transform
from deciban.buffers import Array, Flags, Floats, Integers
from deciban.csr import Csr
from deciban.families.statistics import (
    CannotForget,
    Change,
    Labels,
    Part,
    Statistics,
    count_present,
    placed,
    reduced,
)

TINY = 1e-300

_EPSILON = 8 * np.finfo(np.float64).eps
_HIDDEN_VARIANCE = 1e-4
_NOISE = ("sum_noise", "squares_noise")


def count_moments(cells: _core.Matrix, columns: int, labels: Labels) -> tuple[Part, int]:
    """Each class's weight, mean and summed squared deviation, and the kernel's flags."""
    sums = np.empty((4, labels.classes, columns))
    flaws = _core.count_moments(cells, labels.codes, labels.weights, sums)
    if len(labels.codes) == 1:  # The row is its class's origin.
        return {"present": sums[0], "mean": sums[1], "squares": sums[3]}, flaws
    return moments_of(sums), flaws


def count_sparse_moments(
    cells: Csr, labels: Labels, sizes: Floats, threads: int = 1
) -> tuple[Part, int]:
    """The same, from the cells that are not 0."""
    sums = np.zeros((4, labels.classes, cells.width))
    flaws = cells.count(labels.codes, labels.weights, sums, Transform.SQUARE, threads=threads)
    part = moments_of(sums)
    zeros = count_present(cells, labels, sizes, flaws, threads) - part["present"]
    zeros[zeros < 1e-12 * sizes[:, None]] = 0  # Fractional weights leave rounding.
    _core.merge_moments(*part.values(), zeros, nothing := np.zeros_like(zeros), nothing)
    return part, flaws


def moments_of(sums: Floats) -> Part:
    """From a kernel's weights, origins, and summed distances and squares around those."""
    present, origin, distance, squares = sums
    with np.errstate(over="ignore", invalid="ignore"):
        shift = distance / np.maximum(present, TINY)
        squares = np.maximum(squares - shift * distance, 0)
    return {"present": present, "mean": origin + shift, "squares": squares}


def pooled(present: Array, mean: Array, squares: Array) -> tuple[Array, Array]:
    """Each column's mean and variance over all classes."""
    _core.pool_moments(present, mean, squares, out := np.empty((2, mean.shape[1])))
    return out[0], out[1]


class Moments(Statistics):
    """Means and squared deviations, which combine without cancellation."""

    def __init__(self, columns: int) -> None:
        super().__init__(present=columns, mean=columns, squares=columns)
        self.noise: Part = {}
        """The most rounding that any removal left, without which the next could not judge it."""

    def fits(self, part: Part, classes: int) -> bool:
        shape, tables = (classes, self.tables["mean"].shape[1]), {*self.tables}
        return part.keys() in (tables, tables | {*_NOISE}) and all(
            table.shape == shape and (name == "mean" or table.min() >= 0)
            for name, table in part.items()
        )

    def add(self, part: Part) -> None:
        self.add_noise(part)
        _core.merge_moments(*self.tables.values(), part["present"], part["mean"], part["squares"])

    def add_noise(self, part: Part) -> None:
        if "sum_noise" in part:
            self.noise = {name: np.maximum(part[name], self.noise.get(name, 0)) for name in _NOISE}

    def removal(self, part: Part) -> Change:
        before, old_mean, old_squares = self.tables.values()
        present = reduced(before, part["present"])
        left = np.maximum(present, TINY)
        ratio = np.where(present > 0, part["present"] / left, 0)
        distance = old_mean - part["mean"]
        mean = np.where(present > 0, old_mean + distance * ratio, 0)
        squares = old_squares - part["squares"] - distance**2 * ratio * before
        # How far rounding alone may have moved each result, now or in an earlier removal.
        sum_noise = _EPSILON * (abs(old_mean) * before + np.sqrt(old_squares) * np.sqrt(before))
        noise = _EPSILON * old_squares * (1 + ratio) * (ratio > 0)
        noise += sum_noise * (ratio > 0) * np.sqrt(old_squares / np.maximum(before, TINY))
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
        bearable = present * np.where(is_constant, hidden, 1e-9 * variance)
        if (noise > np.maximum(1e-6 * squares, bearable)).any():
            raise CannotForget("they would leave a variance as rounding noise; train anew instead")
        mean = np.where(is_constant, np.where(abs(centre) <= mean_noise, 0, centre), mean)

        def change() -> None:
            self.tables.update(present=present, mean=mean * (present > 0), squares=squares)
            self.noise = {"sum_noise": sum_noise, "squares_noise": noise}

        return change

    def outlasts(self, part: Part, classes: Flags) -> bool:
        return False  # Means are no sums, and those of an emptied class go with it.

    def grow(self, classes: int) -> None:
        self.rearrange(np.arange(len(self.tables["mean"])), classes)

    def rearrange(self, places: Integers, classes: int) -> None:
        self.noise = placed(self.noise, places, classes)
        super().rearrange(places, classes)

    def part(self) -> Part:
        return super().part() | self.noise
