"""Drawing a bounded, seeded sample in one pass.

Every row gets a random priority, and the lowest are kept: overall, and within each class. Two such
samples merge into the sample of both, so the parts of a cluster's data can be drawn from apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Array, Floats, Integers
from deciban.columns.cells import arrays
from deciban.columns.cells.values import MISSING
from deciban.columns.column import NUMBER_TYPES
from deciban.engines.base import Engine
from deciban.errors import DecibanError
from deciban.families.statistics import Labels, places_of
from deciban.io.source import Kind
from deciban.model.labels import check_classes, read_labels
from deciban.model.row_reader import Chunk, RowReader, text_sizes
from deciban.training.spec import TrainingSpec
from deciban.training.tuning import settings
from deciban.training.tuning.duplicates import content_hashes
from deciban.training.tuning.sample import Sample, within_budget

_STREAM = 0xDEC1BA


class Drawn(NamedTuple):
    table: pa.Table
    labels: Integers
    weights: Floats
    costs: Floats
    priorities: Floats


class Reservoir:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.places: dict[str, int] = {}
        self.class_rows = np.zeros(0)
        self.spans: dict[str, tuple[float, float]] = {}
        self.untimed = 0
        self.drawn: list[Drawn] = []
        self._bars = np.zeros(0)  # Per class, the priority from which a row has no chance.
        self._waiting = 0.0

    def number(self, keys: list[str]) -> Integers:
        places = np.array([self.places.setdefault(key, len(self.places)) for key in keys], np.int32)
        new = len(self.places) - len(self._bars)
        self.class_rows = np.append(self.class_rows, np.zeros(new))
        self._bars = np.append(self._bars, np.ones(new))
        return places

    def widen(self, name: str, dates: Array) -> None:
        if len(dates := dates[np.isfinite(dates)]):
            low, high = self.spans.get(name, (np.inf, -np.inf))
            self.spans[name] = min(low, float(dates.min())), max(high, float(dates.max()))

    def admits(self, labels: Integers, priorities: Floats) -> buffers.Flags:
        return priorities < self._bars[labels]

    def add(self, drawn: Drawn) -> None:
        self.drawn.append(drawn)
        self._waiting += drawn.costs.sum() + settings.PIECE_COST
        if self._waiting > self.budget:
            self.trim()

    def trim(self) -> Drawn:
        tables, *parts = zip(*self.drawn, strict=True)
        labels, weights, costs, priorities = map(np.concatenate, parts)
        order = np.argsort(priorities, kind="stable")
        kept = within_budget(labels[order], costs[order], self.budget, len(self.places))
        np.minimum.at(self._bars, labels[order[~kept]], priorities[order[~kept]])
        order = order[kept]
        table = pa.concat_tables(tables, promote_options="permissive")
        table = table.take(buffers.from_numpy(order))
        self.drawn = [Drawn(table, labels[order], weights[order], costs[order], priorities[order])]
        self._waiting = 0
        return self.drawn[0]


@dataclass(frozen=True)
class Sampling:
    reader: RowReader
    seed: int

    @property
    def kinds(self) -> dict[str, Kind]:
        return self.reader.kinds

    def run(self, batches: Iterable[pa.RecordBatch], part: int) -> Reservoir:
        plan = self.reader.plan
        budget = min(
            settings.MOST_ROWS,
            max(
                settings.MOST_CELLS // (len(self.reader.places) + plan.vector_numbers // 2),
                settings.FEWEST_ROWS,
            ),
        )
        # A stream of its own: made-up data often comes from a generator with the same small seed.
        reservoir, random = Reservoir(budget), np.random.default_rng([self.seed, part, _STREAM])
        for rows in self.reader.chunks(batches):
            self._draw(rows, reservoir, random.random(rows.size))
        return reservoir

    def combine(self, first: Reservoir, second: Reservoir) -> Reservoir:
        places = first.number(list(second.places))
        first.class_rows[places] += second.class_rows
        first.untimed += second.untimed
        for name, span in second.spans.items():
            first.widen(name, np.array(span))
        for drawn in second.drawn:
            first.add(drawn._replace(labels=places[drawn.labels]))
        return first

    def _draw(self, rows: Chunk, reservoir: Reservoir, priorities: Floats) -> None:
        plan = self.reader.plan
        (codes, weights, _), keys, _ = read_labels(plan, rows)
        if not keys:
            return
        labels, counted = reservoir.number(keys)[codes], weights > 0
        check_classes(len(reservoir.places), plan)
        reservoir.class_rows += np.bincount(labels, counted, len(reservoir.places))
        for column in plan.columns.values():
            if column.type == "date":
                reservoir.widen(column.name, rows.number(column.name)[counted])
        if plan.time:
            reservoir.untimed += int((counted & ~np.isfinite(rows.number(plan.time.name))).sum())
        picked = np.flatnonzero(reservoir.admits(labels, priorities) & counted)
        if not len(picked):
            return
        names = [
            name
            for name in plan.readable
            if name in rows.cells and name not in (plan.target.name, plan.row_weight)
        ]
        costs = np.ones(len(picked))
        if (sizes := text_sizes(rows)) is not None:
            costs = (sizes[picked] * (reservoir.budget / settings.MOST_TEXT)).clip(
                1, reservoir.budget * settings.LONGEST_TEXT_SHARE
            )
        cells = [_taken(rows, name, picked) for name in names]
        table = pa.Table.from_arrays(cells, names)
        reservoir.add(Drawn(table, labels[picked], weights[picked], costs, priorities[picked]))


def _taken(rows: Chunk, name: str, picked: Integers) -> pa.Array:
    if (column := rows.columns[name]).type == "vector":
        numbers = buffers.from_numpy(rows.vectors(name)[picked].ravel())
        return pa.FixedSizeListArray.from_arrays(numbers, column.length)
    if column.type in NUMBER_TYPES:
        return buffers.from_numpy(rows.number(name)[picked].astype(np.float64))
    return arrays.taken(rows.cells[name], picked)


def draw(engine: Engine, spec: TrainingSpec) -> Sample:
    reader = RowReader(spec.plan, engine.names(), counting=True)
    reservoir = engine.run(Sampling(reader, int(spec.options.seed)))
    if not reservoir.drawn:
        raise DecibanError(
            "There are no rows to learn from: none has a label and a weight above 0."
        )
    table, labels, weights, _, _ = reservoir.trim()
    keys = sorted(key for key, at in reservoir.places.items() if reservoir.class_rows[at])
    old = np.array([reservoir.places[key] for key in keys])
    places = np.zeros(len(reservoir.places), np.int32)
    places[old] = np.arange(len(keys))
    cells = {name: table[name].combine_chunks() for name in table.column_names}
    labelled = Labels(places[labels], weights, len(keys))
    sample = Sample(
        spec.plan,
        cells,
        labelled,
        keys,
        reservoir.class_rows[old],
        reservoir.spans,
        untimed=reservoir.untimed,
    )
    if sample.is_whole:  # The rows and the seed alone decide their order, so the file's does not.
        shuffle = np.random.default_rng([int(spec.options.seed), _STREAM]).permutation(sample.size)
        sample = sample.take(np.argsort(content_hashes(sample))[shuffle])
    return sample if spec.plan.group is None else replace(sample, units=_groups(sample))


def _groups(sample: Sample) -> Integers:
    """A row whose group is missing stands alone."""
    codes, keys = sample.rows.category(str(sample.plan.group))
    numbers = {key: at for at, key in enumerate(keys)} | {MISSING: -1}
    groups = places_of(keys, numbers)[codes]
    return np.where(groups < 0, len(keys) + np.arange(sample.size), groups)
