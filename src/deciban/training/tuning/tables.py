"""Finding and fitting the tables, over one to three columns, that mend what the counts miss."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from deciban.buffers import Array, Floats, Integers
from deciban.columns.features.grid import Grid
from deciban.columns.features.kinds import Axis, Bins, Cross, OfColumn
from deciban.families.leave_one_out import Float32s, HeldOutRows
from deciban.threads import in_order
from deciban.training.spec import TrainingSpec
from deciban.training.tuning import settings
from deciban.training.tuning.residuals import NewtonStep, Residuals, TableCells
from deciban.training.tuning.sample import Sample
from deciban.training.tuning.screening import PairScreen, axis_of

Sources = tuple[OfColumn, ...]


@dataclass
class _Table:
    feature: Axis | Cross
    layout: TableCells
    values: Float32s
    reach: int = 0
    """The place in `settings.REACHES` of its last step."""
    gain: float = 0.0


class FittedTable(NamedTuple):
    feature: Axis | Cross
    table: Array
    """Cells × classes."""
    rows: Integers
    """In each cell."""
    gain: float
    """About how far it lowered the loss of a row."""


class _Axes:
    """Each column on cells as fine as a table of one, two or three columns can afford."""

    def __init__(
        self, sample: Sample, held_out: HeldOutRows, free: int, monotone: Mapping[str, str]
    ) -> None:
        self._signs = {name: 1 if key == sample.keys[-1] else -1 for name, key in monotone.items()}
        self._sample, self._rows, self._free = sample, held_out.rows, free
        cells = settings.CELLS_PER_ROW * held_out.sample_weight.sum() / free
        self._sizes = {
            order: int(np.clip(cells ** (1 / order), 2, most))
            for order, most in settings.FINEST.items()
        }
        self._known: dict[tuple[OfColumn, int], tuple[Axis, Integers] | None] = {}

    def table(self, sources: Sources) -> _Table | None:
        """An empty one, unless a column has a single cell."""
        coded = [self._coded(source, self._sizes[len(sources)]) for source in sources]
        axes = tuple(one[0] for one in coded if one)
        if len(axes) < len(sources):
            return None
        shape, cells = [axis.size for axis in axes], np.zeros(self._rows.size, np.int32)
        for axis, codes in filter(None, coded):
            cells *= axis.size
            cells += codes
        cells[cells < 0] = math.prod(shape)
        layout = TableCells(
            cells.astype(np.uint16),
            shape,
            list(map(_gaps, axes)),
            [self._signs.get(one.column, 0) for one in sources],
        )
        values = np.zeros((layout.size + 1, self._free), np.float32)
        return _Table(Cross(axes) if axes[1:] else axes[0], layout, values)

    def _coded(self, source: OfColumn, size: int) -> tuple[Axis, Integers] | None:
        if (source, size) not in self._known:
            coded = None
            if axis := axis_of(self._sample, source, size, size):
                codes = Grid([axis]).cells(self._rows)[0]
                codes[codes == axis.size] = -(1 << 17)  # Below 0, whatever other axes add.
                coded = axis, codes
            self._known[source, size] = coded
        return self._known[source, size]


def _gaps(axis: Axis) -> Float32s:
    """Bins are evenly spaced, and the cell of a missing number lies near none."""
    if not isinstance(axis, Bins) or axis.size <= 3:
        return np.zeros(0, np.float32)
    gaps = np.full(axis.size, 1 / (axis.size - 1), np.float32)
    gaps[[0, -1]] = np.inf
    return gaps


def correct(
    spec: TrainingSpec,
    sample: Sample,
    sources: Sequence[OfColumn],
    held_out: HeldOutRows,
    scores: Floats,
) -> list[FittedTable]:
    """From the held-out scores, rows × classes, and the columns to use, strongest first."""
    folds = held_out.runs(settings.CORRECTION_FOLDS if held_out.has_groups else 1)
    residuals = Residuals(scores, held_out.labels, held_out.sample_weight, folds)
    axes, tables = _Axes(sample, held_out, residuals.free, spec.monotone), dict[Sources, _Table]()
    glance = min(
        held_out.rows.size, settings.SCREENED_ROWS, settings.SCREENED_SCORES // residuals.free
    )
    screen = PairScreen(
        sample, sources if spec.pairs is None else [], held_out, held_out.rows.head(glance), {}
    )
    always: list[Sources] = [(source,) for source in sources[: settings.MOST_CORRECTED]]
    by_name = {source.name: source for source in sources}
    always += [
        tuple(by_name[name] for name in one) for one in spec.pairs or () if by_name.keys() >= {*one}
    ]

    def judged(sources: Sources) -> tuple[Sources, _Table, NewtonStep] | None:
        if (table := axes.table(sources)) is None:
            return None
        table.reach, step = residuals.best_step(table.layout, table.values, 1, settings.REACHES)
        passes = step.score > settings.CORRECTION_BAR and step.gain > settings.LEAST_GAIN
        return (sources, table, step) if passes else None

    for _ in range(settings.STAGES):
        joined = (Cross(one).sources for one in screen.ranked(residuals.values[:glance]))
        tried: list[Sources] = [one for one in always if one not in tables]
        tried += islice((one for one in joined if one not in tables), settings.TRIED_A_STAGE)
        passed = list(filter(None, in_order(judged, tried, settings.threads_for(scores.size))))
        passed.sort(key=lambda one: -one[2].gain)
        # Each is judged again in its turn, since those before it may have said the same.
        taken = (one[:2] for one in passed if _advance(one[1], residuals, settings.STILL_BAR))
        if not (admitted := dict(islice(taken, settings.ADMITTED_A_STAGE))):
            break
        tables |= admitted
        moving = list(tables.values())
        for sweep in range(settings.SWEEPS):
            moving = [one for one in moving if _advance(one, residuals, 0, adapts=not sweep)]
    moving = list(tables.values())
    for _ in range(settings.LAST_SWEEPS):
        moving = [one for one in moving if _advance(one, residuals, settings.CORRECTION_BAR)]
    return [
        FittedTable(
            one.feature,
            residuals.by_class(one.layout.in_order(one.values)[:-1]),
            one.layout.rows(),
            float(one.gain / held_out.sample_weight.sum()),
        )
        for one in tables.values()
    ]


def _advance(table: _Table, residuals: Residuals, bar: float, adapts: bool = False) -> bool:
    """Take a step if it passes the bar."""
    if adapts:
        table.reach, step = residuals.best_step(
            table.layout, table.values, table.reach, settings.REACHES
        )
    else:
        _, step = residuals.best_step(
            table.layout, table.values, 0, [settings.REACHES[table.reach]]
        )
    if not (step.score > bar and step.gain > settings.LEAST_GAIN / 10):
        return False
    change = step.table * np.float32(step.size * settings.CORRECTION_RATE)
    table.values += change.clip(-settings.LONGEST_STEP, settings.LONGEST_STEP, out=change)
    table.gain += step.gain
    residuals.shift(table.layout.cells, change)
    return True
