"""How numbers vary together, as statistics that add and subtract."""

import numpy as np

from deciban import _core
from deciban.buffers import Array, Floats
from deciban.families.moments import TINY, Moments, count_moments
from deciban.families.statistics import Change, Labels, Part, reduced

_TABLES = ("mean", "pairs", "shifts", "products")


def count_comoments(cells: _core.Matrix, bounds: Floats, labels: Labels) -> Part:
    """Of the numbers once they are clipped to `bounds`: the lows, and the highs."""
    width = bounds.shape[1]
    tables = np.zeros((labels.classes, width)), *np.zeros((3, labels.classes, width * width))
    _core.count_comoments(cells, bounds, labels.codes, labels.weights, tables)
    return dict(zip(_TABLES, tables, strict=True))


def marginals(part: Part) -> Part:
    """The moments of each column alone."""
    step = part["mean"].shape[1] + 1
    present, squares = part["pairs"][:, ::step], part["products"][:, ::step]
    return {"present": present.copy(), "mean": part["mean"].copy(), "squares": squares.copy()}


class Comoments(Moments):
    """Each class's means, and three tables over the rows that have both of two columns.

    They are those rows' weight, their summed distance from the first column's mean, and the summed
    product of both distances. The first two let gaps add up exactly as means move.
    """

    def __init__(self, columns: int) -> None:
        super().__init__(columns)
        self.tables = {name: np.zeros((0, columns ** (1 + (name != "mean")))) for name in _TABLES}

    def fits(self, part: Part, classes: int) -> bool:
        if any(
            part[name].shape != (classes, table.shape[1]) for name, table in self.tables.items()
        ):
            return False
        noise = {name: table for name, table in part.items() if name not in _TABLES}
        alone = Moments(part["mean"].shape[1])
        return part["pairs"].min() >= 0 and alone.fits(marginals(part) | noise, classes)

    def add(self, part: Part) -> None:
        self.add_noise(part)
        _core.merge_comoments([*self.tables.values()], [part[name] for name in _TABLES], 1)

    def removal(self, part: Part) -> Change:
        alone = self.alone()
        alone.removal(marginals(part))()  # It knows what rounding leaves, and when to refuse.
        left = {name: table.copy() for name, table in self.tables.items()}
        _core.merge_comoments([*left.values()], [part[name] for name in _TABLES], -1)
        left["mean"], varies = alone.tables["mean"], alone.tables["squares"] > 0
        left["pairs"] = reduced(self.tables["pairs"], part["pairs"])
        has_rows = (left["pairs"] > 0).reshape(*varies.shape, -1) & varies[:, :, None]
        for name, is_kept in (("shifts", has_rows), ("products", has_rows & varies[:, None])):
            left[name] = np.where(is_kept.reshape(len(varies), -1), left[name], 0)

        def change() -> None:
            self.tables, self.noise = left, alone.noise

        return change

    def rows_behind(self) -> Floats:
        return marginals(self.tables)["present"].sum(0)

    def alone(self) -> Moments:
        moments = Moments(0)
        moments.tables, moments.noise = marginals(self.tables), self.noise
        return moments


def product(left: Array, right: Array) -> Floats:
    _core.add_product(left, right, out := np.zeros((len(left), right.shape[1])))
    return out


def count_scatter(vectors: Floats, labels: Labels, runs: list[slice]) -> Part:
    """For `PooledMoments`. A vector is whole, or all NaN."""
    part = count_moments(_core.Matrix(vectors), vectors.shape[1], labels)[0]
    counted = np.flatnonzero(np.isfinite(vectors[:, 0]) & (labels.weights > 0))
    distances = vectors[counted] - part["mean"][labels.codes[counted]]
    return part | {"scatter": _scatter(distances, labels.weights[counted], runs)}


def _scatter(distances: Floats, weights: Floats, runs: list[slice]) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        distances *= np.sqrt(weights)[:, None]
    return np.concatenate([product(distances[:, run].T, distances[:, run]).ravel() for run in runs])


class PooledMoments(Moments):
    """Each class's moments, and one scatter around the classes' means for each run of numbers."""

    def __init__(self, runs: list[slice]) -> None:
        super().__init__(runs[-1].stop)
        self.runs = runs
        self.scatter = np.zeros(sum((run.stop - run.start) ** 2 for run in runs))

    @property
    def size(self) -> int:
        return super().size + len(self.scatter)

    def squares(self) -> list[Floats]:
        """The scatter of each run."""
        widths = np.array([run.stop - run.start for run in self.runs])
        parts = np.split(self.scatter, (widths**2).cumsum()[:-1])
        return [part.reshape(width, width) for part, width in zip(parts, widths, strict=True)]

    def fits(self, part: Part, classes: int) -> bool:
        moments = {name: table for name, table in part.items() if name != "scatter"}
        return part["scatter"].shape == self.scatter.shape and super().fits(moments, classes)

    def add(self, part: Part) -> None:
        self.scatter += part["scatter"] + self._between(part)
        super().add(part)

    def removal(self, part: Part) -> Change:
        change_moments = super().removal(part)

        def change() -> None:
            change_moments()
            self.scatter = self.scatter - part["scatter"] - self._between(part)
            varies = self.tables["squares"].sum(0) > 0
            for run, square in zip(self.runs, self.squares(), strict=True):
                square *= varies[run, None] & varies[run]

        return change

    def part(self) -> Part:
        return super().part() | {"scatter": self.scatter.copy()}

    def _between(self, part: Part) -> Floats:
        """What the scatter gains as each class's rows here and in the part get one mean."""
        ours, theirs = self.tables["present"][:, 0], part["present"][:, 0]
        weights = ours * (theirs / np.maximum(ours + theirs, TINY))
        both = weights > 0
        return _scatter(self.tables["mean"][both] - part["mean"][both], weights[both], self.runs)
