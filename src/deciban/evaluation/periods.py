"""Cutting rows into consecutive periods, each of which is scored by a model of those before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from deciban import _core
from deciban.buffers import Array, Flags, Floats, Integers
from deciban.columns.cells.values import MISSING
from deciban.columns.cells.words import packed
from deciban.columns.features.kinds import Number
from deciban.columns.rows import Rows
from deciban.errors import DecibanError, note, quoted
from deciban.evaluation.folds import NO_FOLD, groups_of
from deciban.io.source import Source
from deciban.model.labels import read_labels
from deciban.model.row_reader import Chunk, RowReader

_MOST_TIMES = 1 << 20  # From more, the edges are found among evenly spaced rows.


class Periods:
    """`count` + 1 periods with about as many rows each. The first is only learned from.

    With groups, each period is two folds, with half of the groups in each. A fold's model then
    learns from no row of its groups, and yet from some rows where every group is in every period.
    """

    def __init__(
        self, reader: RowReader, source: Source, count: int, last: float | None = None
    ) -> None:
        """`last` is the share of the rows in the last period, if it is not an equal one."""
        assert reader.plan.time
        self.reader, self._time, self._source = reader, reader.plan.time, source
        self._halves = 1 if reader.plan.group is None else 2
        self.scored = range(self._halves, (count + 1) * self._halves)
        self.unlabelled = 0
        self._edges = self._find_edges(count, last)
        self._spans: defaultdict[int, list[float]] = defaultdict(list)
        groups: defaultdict[int, list[Array]] = defaultdict(list)
        for rows, times in self._times():
            periods, hashes = self._periods(times), self._group_hashes(rows)
            for period in np.unique(periods[periods != NO_FOLD]).tolist():
                inside = times[periods == period]
                ends = [*self._spans[period], inside.min(), inside.max()]
                self._spans[period] = [float(min(ends)), float(max(ends))]
                groups[period].append(np.unique(hashes[periods == period]))
        self._groups = {
            period: np.setdiff1d(np.concatenate(hashes_of_chunks), np.zeros(1, np.uint64))
            for period, hashes_of_chunks in groups.items()
        }

    def deal(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Integers]]:
        """Each chunk, with the fold of each of its rows."""
        for chunk in chunks:
            folds, hashes = self._periods(self._counted_times(chunk)), self._group_hashes(chunk)
            if self._halves > 1:
                periods, folds = folds, np.where(folds == NO_FOLD, NO_FOLD, 2 * folds)
                for period in np.unique(periods[periods != NO_FOLD]).tolist():
                    rows = periods == period
                    folds[rows] += self._groups[period].searchsorted(hashes[rows]) % 2
            yield chunk, folds

    def trains(self, chunk: Chunk, folds: Integers, held_out: int) -> Flags:
        period, half = divmod(held_out, self._halves)
        is_before: Flags = (folds != NO_FOLD) & (folds < period * self._halves)
        if self._halves > 1 and period in self._groups:
            is_before &= ~np.isin(self._group_hashes(chunk), self._groups[period][half::2])
        return is_before

    def period_of(self, fold: int) -> int:
        return fold // self._halves

    def span(self, period: int) -> dict[str, Any]:
        """Its first and last time. Dates are text, in UTC."""
        shown: Any = Number("", True).shown if self._time.type == "date" else float
        return dict(zip(("start", "end"), map(shown, self._spans[period]), strict=True))

    def _find_edges(self, count: int, last: float | None) -> Floats:
        """The first time of each later period. Rows of one moment stay together."""
        kept, step, done, untimed = [np.zeros(0)], 1, 0, 0
        for rows, times in self._times():
            (_, weights, _), _, unlabelled = read_labels(self.reader.plan, rows)
            times = times[np.isfinite(times)]
            self.unlabelled += unlabelled
            untimed += int(np.count_nonzero(weights)) - len(times)
            kept.append(times[-done % step :: step])
            if (done := done + len(times)) > _MOST_TIMES * step:
                kept, step = [np.concatenate(kept)[::2]], 2 * step
        moments, sizes = np.unique(np.concatenate(kept), return_counts=True)
        if len(moments) <= count:
            raise DecibanError(
                f"{f'{count:,} folds need' if last is None else 'A split needs'} {count + 1:,} "
                "different times, but the labelled rows have "
                f"{len(moments):,} in column {quoted(self._time.name)}. "
                "Ask for fewer folds, or give a test source."
            )
        if untimed:
            note(
                f"Column {quoted(self._time.name)} has no time for {untimed:,} of the rows, "
                "which are neither learned from nor scored."
            )
        ranks = np.arange(1, count + 1)
        rows_so_far = ranks * sizes.sum()
        before = rows_so_far / (count + 1) if last is None else rows_so_far * (1 - last)
        firsts = (sizes.cumsum() - sizes / 2).searchsorted(before)
        # Each period gets a moment, however many rows its neighbours' have.
        skipped = np.maximum.accumulate(firsts - ranks).clip(0, len(moments) - 1 - count)
        return moments[skipped + ranks]

    def _times(self) -> Iterator[tuple[Chunk, Array]]:
        for chunk in self.reader.chunks(self._source.batches(self.reader.kinds)):
            yield chunk, self._counted_times(chunk)

    def _counted_times(self, rows: Rows) -> Array:
        weights = read_labels(self.reader.plan, rows).labels.weights
        return np.where(weights > 0, rows.number(self._time.name).astype(np.float64), np.nan)

    def _periods(self, times: Array) -> Integers:
        return np.where(np.isfinite(times), self._edges.searchsorted(times, "right"), NO_FOLD)

    def _group_hashes(self, rows: Rows) -> Array:
        """0 for a row that stands alone."""
        codes, keys = groups_of(self.reader.plan, rows)
        return (_core.hash_words(packed(keys)) * np.array([key != MISSING for key in keys]))[codes]
