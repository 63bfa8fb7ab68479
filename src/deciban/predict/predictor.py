"""Scoring a source, chunk by chunk."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from deciban.buffers import Array, Floats
from deciban.columns.features.tokens import text_features
from deciban.columns.rows import Rows
from deciban.errors import DecibanError, note, quoted
from deciban.io.dispatch import opened_for
from deciban.io.source import advising, time_zone_of
from deciban.model.counts import Counts
from deciban.model.input_checks import FEWEST_ROWS
from deciban.model.plan import Plan
from deciban.model.prior import Prior, check_prior, stored_prior
from deciban.model.row_reader import Chunk, RowReader
from deciban.program.program import Program
from deciban.threads import in_order, using_threads

_Result = TypeVar("_Result")

_WORDS_PER_TEXT = 20


class Predictor:
    """Counts under a prior. The counts must not change while it is in use."""

    def __init__(self, counts: Counts, prior: Prior | None = None, strict: bool = False) -> None:
        self.counts, self.classes, self._compiler = counts, counts.classes, counts.compiler
        self._strict = strict
        self._prior = None if prior is None else stored_prior(prior, counts.plan.target)
        if prior is not None:
            check_prior(prior, self.classes)

    def program(self, rows: Rows) -> Program:
        return self._under_prior(self._compiler.program(rows))

    def frozen(self) -> Program:
        """The program for any rows."""
        return self._under_prior(self._compiler.frozen())

    def _under_prior(self, program: Program) -> Program:
        return program if self._prior is None else self._compiler.with_prior(program, self._prior)

    def probabilities(self, rows: Rows, logarithms: bool = False) -> Floats:
        return self.program(rows).probabilities(rows, logarithms)

    @property
    def entries_per_row(self) -> int:
        """How many parts an explanation has: a guess, for the size of chunks."""
        features = self.counts.plan.features
        return 1 + len(features) + (_WORDS_PER_TEXT - 1) * len(text_features(features))

    def open(self, data: Any, keep: Collection[str] = ()) -> tuple[RowReader, Iterator[Any]]:
        """How some data serves the plan, and its batches."""
        source = opened_for(self.counts.expected(answers_every_row=True), data, keep)
        with advising(source):
            reader = RowReader(self.counts.plan, source.names(), counting=False)
        reader.note_absent(self._strict)
        reader.keep(keep)
        return reader, source.batches(reader.kinds)

    def over(
        self,
        reader: RowReader,
        batches: Iterator[Any],
        work: Callable[[Chunk], _Result],
        per_class: int = 1,
    ) -> Iterator[_Result]:
        """Do some work on every chunk, in order. It keeps `per_class` numbers a row and class.

        After the last chunk, a broken feed is told of: as a note, or if strict as an error.
        """
        chunks = reader.chunks(batches, len(self.classes.names) * per_class)
        first = list(islice(chunks, 2))
        if first:
            _note_zones(self.counts.plan, reader, first[0])
        if len(first) == 1 and first[0].size < FEWEST_ROWS:
            yield work(first[0])
            return
        watch, rows, sums, held = self.counts.watch, 0, np.zeros(1), []

        def watched(chunk: Chunk) -> tuple[_Result, int, Floats]:
            return work(chunk), chunk.size, watch.observe(chunk, np.ones(chunk.size))

        for result, size, observed in in_order(watched, chain(_emptied(first), chunks)):
            rows, sums = rows + size, sums + observed
            held.append(result)
            if len(held) > self._strict:  # A short input then fails before it gives any answer.
                yield held.pop(0)
        if complaint := rows and watch.complaint(sums, rows, reader.absent):
            if self._strict:
                raise DecibanError(complaint)
            note(complaint)
        yield from held

    def stacked(self, data: Any, work: Callable[[Chunk], Array], threads: int | None) -> Array:
        """The results for all the rows, as one array."""
        with using_threads(threads):
            arrays = list(self.over(*self.open(data), work))
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _note_zones(plan: Plan, reader: RowReader, chunk: Chunk) -> None:
    """Hours that were learned on a wall clock would now be read on that of UTC."""
    for name in sorted(plan.wall_clocks & reader.places.keys()):
        field = chunk.batch.schema.field(reader.places[name])
        zone = time_zone_of(field.type, field.metadata)
        if zone not in (None, "UTC", "Etc/UTC", "+00:00"):
            note(
                f"Column {quoted(name)} has the time zone {quoted(zone)}, but had none in "
                "training, so its hours are read in UTC. If those dates were local, drop the zone."
            )


def _emptied(chunks: list[Chunk]) -> Iterator[Chunk]:
    while chunks:
        yield chunks.pop(0)  # Frees each as it goes.
