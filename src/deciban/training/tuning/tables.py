"""Finding and fitting the tables, over one to three columns, that mend what the counts miss."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from deciban.buffers import Array, Floats, Integers
from deciban.columns.features.axes import Axis, Bins, Cross, Grid
from deciban.columns.features.kinds import OfColumn
from deciban.families.base import Request
from deciban.families.leave_one_out import Float32s, HeldOutRows
from deciban.threads import in_order
from deciban.training.tuning import settings
from deciban.training.tuning.interactions import PairScreen, axis_of
from deciban.training.tuning.residuals import NewtonStep, Residuals, TableCells
from deciban.training.tuning.sample import Sample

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
        axes = tuple(axis for axis, _ in filter(None, coded))
        if len(axes) < len(sources):
            return None
        shape, cells = [axis.size for axis in axes], np.zeros(self._rows.size, np.int32)
        for axis, codes in filter(None, coded):
            cells *= axis.size
            cells += codes
        cells[cells < 0] = math.prod(shape)
        signs = [self._signs.get(source.column, 0) for source in sources]
        layout = TableCells(cells.astype(np.uint16), shape, list(map(_gaps, axes)), signs)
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


def correct_by_tables(
    request: Request,
    sample: Sample,
    sources: Sequence[OfColumn],
    held_out: HeldOutRows,
    scores: Floats,
) -> list[FittedTable]:
    """From the held-out scores, rows × classes, and the columns to use, strongest first."""
    folds = held_out.runs(settings.CORRECTION_FOLDS if held_out.has_groups else 1)
    residuals = Residuals(scores, held_out.labels, held_out.sample_weight, folds)
    axes = _Axes(sample, held_out, residuals.free, request.monotone)
    tables: dict[Sources, _Table] = {}
    most = min(settings.SCREENED_ROWS, settings.SCREENED_SCORES // residuals.free)
    screened = held_out.rows.head(first_rows := min(held_out.rows.size, most))
    screen = PairScreen(sample, sources if request.pairs is None else [], held_out, screened, {})
    always: list[Sources] = [(source,) for source in sources[: settings.MOST_CORRECTED]]
    by_name = {source.name: source for source in sources}
    pairs = (pair for pair in request.pairs or () if by_name.keys() >= {*pair})
    always += [tuple(by_name[name] for name in pair) for pair in pairs]

    def judged(sources: Sources) -> tuple[Sources, _Table, NewtonStep] | None:
        if (table := axes.table(sources)) is None:
            return None
        table.reach, step = residuals.best_step(table.layout, table.values, 1, settings.REACHES)
        passes = step.score > settings.CORRECTION_BAR and step.gain > settings.LEAST_GAIN
        return (sources, table, step) if passes else None

    for _ in range(settings.STAGES):
        joined = (Cross(joint).sources for joint in screen.ranked(residuals.values[:first_rows]))
        tried: list[Sources] = [new for new in always if new not in tables]
        tried += islice((new for new in joined if new not in tables), settings.TRIED_A_STAGE)
        passed = list(filter(None, in_order(judged, tried, settings.threads_for(scores.size))))
        passed.sort(key=lambda trial: -trial[2].gain)
        # Each is judged again in its turn, since those before it may have said the same.
        taken = (trial[:2] for trial in passed if _advance(trial[1], residuals, settings.STILL_BAR))
        if not (admitted := dict(islice(taken, settings.ADMITTED_A_STAGE))):
            break
        tables |= admitted
        moving = list(tables.values())
        for sweep in range(settings.SWEEPS):
            moving = [table for table in moving if _advance(table, residuals, 0, adapts=not sweep)]
    moving = list(tables.values())
    for _ in range(settings.LAST_SWEEPS):
        moving = [table for table in moving if _advance(table, residuals, settings.CORRECTION_BAR)]
    fitted, weight = [], float(held_out.sample_weight.sum())
    for table in tables.values():
        values = residuals.by_class(table.layout.in_order(table.values)[:-1])
        fitted.append(FittedTable(table.feature, values, table.layout.rows(), table.gain / weight))
    return fitted


def _advance(table: _Table, residuals: Residuals, bar: float, adapts: bool = False) -> bool:
    """Take a step if it passes the bar."""
    step_from = partial(residuals.best_step, table.layout, table.values)
    if adapts:
        table.reach, step = step_from(table.reach, settings.REACHES)
    else:
        _, step = step_from(0, [settings.REACHES[table.reach]])
    if not (step.score > bar and step.gain > settings.LEAST_GAIN / 10):
        return False
    change = step.table * np.float32(step.size * settings.CORRECTION_RATE)
    table.values += change.clip(-settings.LONGEST_STEP, settings.LONGEST_STEP, out=change)
    table.gain += step.gain
    residuals.shift(table.layout.cells, change)
    return True
