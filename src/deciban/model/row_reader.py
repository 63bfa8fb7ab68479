"""From a source's batches to chunks of rows under a plan's names and types."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.columns.cells import arrays
from deciban.columns.cells.sparse import unpacked
from deciban.columns.column import TEXT_TYPES, Column
from deciban.columns.features.tokens import text_features
from deciban.columns.rows import BatchRows, OneRow, Rows, SparseCells
from deciban.errors import DecibanError, listed, note, quoted
from deciban.io.source import RAW, ROW_WEIGHT, SPARSE, Kind
from deciban.model.plan import Plan
from deciban.names import every_named, matched

# Chunks are cut by the data alone, so that the number of threads changes no sum.
_CHUNK_ROWS = 1 << 16
_CHUNK_CELLS = 1 << 22
_CHUNK_TEXT = 7 << 20  # Bytes, where only words are counted.
_CHARACTER_COST = 5
_FEWEST_ROWS = 16
_GLANCE = 4096
_UNUSED = RAW._replace(may_stay_sparse=True, is_unread=True)


class Chunk(BatchRows):
    batch: pa.RecordBatch
    """The same rows as the source gave them."""
    reader: "RowReader"


class RowReader:
    """How the columns of one source serve a plan. `counting` needs labels and weights too."""

    def __init__(
        self, plan: Plan, names: Collection[str], *, counting: bool, weighted: bool = False
    ) -> None:
        self.plan, self.counting = plan, counting
        self._divisions: dict[tuple[str, ...], tuple[dict[str, str], dict[str, int]]] = {}
        self.places = matched(plan.readable, names)
        """The source's name for each column of the plan that it has."""
        if not counting:
            for name in self.places.keys() - {
                *plan.columns,
                plan.target.name,
                weighted and plan.row_weight,
            }:
                del self.places[name]
        self.absent = [name for name in plan.columns if name not in self.places]
        if len(self.absent) == len(plan.columns):
            raise DecibanError(
                f"The data has none of the model's columns: {listed(plan.columns)}. "
                f"It has {listed(names) or 'no columns'}.{_advice(plan, names)}"
            )
        if counting and plan.target.name not in self.places:
            raise DecibanError(f"The data lacks the labels: column {quoted(plan.target.name)}.")
        self.kinds: dict[str, Kind] = dict.fromkeys(names, _UNUSED)
        self.kinds |= {place: _kind(plan, name) for name, place in self.places.items()}
        self.lacks_weights = counting and plan.row_weight not in (None, *self.places)

    def keep(self, names: Collection[str]) -> list[str]:
        """Ask for some columns as they were written, too. Gives the source's names for them."""
        for name in (kept := list(dict.fromkeys(every_named(names, self.kinds)))):
            self.kinds[name] = self.kinds[name]._replace(is_kept=True, may_stay_sparse=False)
        return kept

    def note_absent(self, strict: bool = False) -> None:
        if self.absent and strict:
            raise DecibanError(
                f"The data lacks {listed(self.absent)}, which strict does not allow."
            )
        if self.absent:
            note(f"The data lacks {listed(self.absent)}; an absent column gives no evidence.")
        if self.lacks_weights:
            note(f"The data lacks the weights, {quoted(self.plan.row_weight)}; each row has 1.")

    def one_row(self, row: Mapping[str, Any]) -> OneRow:
        values = _core.read_row(row, self._readers)
        if self.absent:
            values |= dict.fromkeys(self.absent)
        cells = {name: row[place] for name, place in self._spelt} if self.counting else values
        return OneRow(self.plan.readable, cells, values)

    def chunks(self, batches: Iterable[pa.RecordBatch], width: int = 1) -> Iterator[Chunk]:
        """Cut batches to size. `width` is how many numbers the work keeps for each row."""
        first = 0
        for batch in batches:
            for start, end in pairwise(self._cuts(batch, width)):
                yield self.chunk(batch.slice(start, end - start), first + start)
            first += batch.num_rows

    def chunk(self, batch: pa.RecordBatch, first: int = 0) -> Chunk:
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        places, sparse = self._divided(tuple(arrays)) if SPARSE in arrays else (self.places, {})
        dense = {name: arrays[place] for name, place in places.items()}
        if ROW_WEIGHT in arrays:
            dense[ROW_WEIGHT] = arrays[ROW_WEIGHT]
        cells = (
            SparseCells(dense, unpacked(arrays[SPARSE], len(self.kinds)), sparse)
            if sparse
            else dense
        )
        chunk = Chunk(self.plan.readable, cells, batch.num_rows, first)
        chunk.batch, chunk.reader = batch, self
        return chunk

    def _divided(self, dense: tuple[str, ...]) -> tuple[dict[str, str], dict[str, int]]:
        """The places of the columns that have an array of their own, and the others' indices."""
        if dense not in self._divisions:
            indices, given = {name: at for at, name in enumerate(self.kinds)}, set(dense)
            self._divisions[dense] = (
                {name: place for name, place in self.places.items() if place in given},
                {name: indices[place] for name, place in self.places.items() if place not in given},
            )
        return self._divisions[dense]

    @cached_property
    def _spelt(self) -> list[tuple[str, str]]:
        """The columns whose cells are needed as they were written."""
        columns = self.plan.target, *self.plan.folding
        return [(one.name, self.places[one.name]) for one in columns if one.name in self.places]

    @cached_property
    def _readers(self) -> list[tuple[Any, ...]]:
        columns, places = self.plan.readable, self.places
        if not self.counting:
            columns = self.plan.columns
        elif ROW_WEIGHT in self.kinds:
            columns = columns | {ROW_WEIGHT: Column(ROW_WEIGHT, "number")}
            places = places | {ROW_WEIGHT: ROW_WEIGHT}
        return [
            (name, place, *columns[name].reader)
            for name, place in places.items()
            if name in columns
        ]

    def _cuts(self, batch: pa.RecordBatch, width: int) -> list[int]:
        size = batch.num_rows
        if size <= _FEWEST_ROWS:
            return [0, size]
        if self.counting:
            labels = batch.column(self.places[self.plan.target.name])
            width = max(width, len(arrays.distinct(labels.slice(0, _GLANCE))[1]))
        step = _CHUNK_CELLS // max(width + 2 * self.plan.vector_numbers, len(self.places) // 8)
        pieces = -(-size // min(max(step, _FEWEST_ROWS), _CHUNK_ROWS))
        cuts = {size * piece // pieces for piece in range(pieces + 1)}
        if (sizes := text_sizes(self.chunk(batch))) is not None:
            ends = sizes.cumsum()
            pieces = ends[-1] * _text_cost(self.plan) // _CHUNK_TEXT + 1
            pieces += pieces % 2 * (pieces > 1)  # An odd one out would leave a core idle.
            marks = np.linspace(0, ends[-1], pieces + 1)[1:-1]
            cuts.update(ends.searchsorted(marks).tolist())
        return sorted(cuts)


def _kind(plan: Plan, name: str) -> Kind:
    """The other types of column know their own gaps."""
    column = plan.readable[name]
    if column.type not in ("number", "date"):
        return RAW
    may_stay_sparse = column.type == "number" and not column.gaps and name in plan.columns
    return Kind(column.type, column.style, column.gaps, may_stay_sparse=may_stay_sparse)


def _advice(plan: Plan, names: Collection[str]) -> str:
    if plan.conventions and not plan.conventions.has_header:
        return (
            " Training had no header. Name the columns so or, to go by their order in a file, "
            "use --skip-rows 1 --no-header."
        )
    if len(plan.document_columns) == 1:
        return " If each line is a document, use --format txt."
    if plan.conventions and len(names) in (
        len(plan.conventions.order),
        len(plan.conventions.order) - 1,
    ):
        return " If its first row is data, use --no-header."
    return ""


def _text_cost(plan: Plan) -> int:
    """The most memory that a column's views take, in units of what its words do."""
    costs: Counter[str] = Counter()
    for view in text_features(plan.features):
        costs[view.column] += 1 if view.length else _CHARACTER_COST
    return max(costs.values(), default=1)


def text_sizes(rows: BatchRows) -> Integers | None:
    """Each row's bytes of text, or None where there is no text column."""
    texts = [
        arrays.text_sizes(rows.cells[name])
        for name, column in rows.columns.items()
        if column.type in TEXT_TYPES and name in rows.cells
    ]
    return np.sum(texts, 0, np.int64) if texts else None


def row_weights(plan: Plan, rows: Rows) -> Floats:
    """The weight column times the file's own weights; 1 without either."""
    weights = np.ones(rows.size)
    for name in (plan.row_weight, ROW_WEIGHT):
        if name is not None and rows.has(name):
            if _is_bad_weight(rows.number(name)).any():
                remedy = "A row's weight must be a number from 0 to 1e100."
                raise rows.refusal([name], _is_bad_weight, remedy)
            weights *= rows.number(name)
    return weights


def _is_bad_weight(weights: Any) -> Any:
    return ~((weights >= 0) & (weights <= np.float64(1e100)))
