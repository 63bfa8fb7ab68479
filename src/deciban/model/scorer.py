"""Scoring a source, chunk by chunk."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from deciban import sources
from deciban.buffers import Array, Floats
from deciban.errors import listed, note
from deciban.features.rows import Rows
from deciban.features.tokens import text_features
from deciban.model.counts import Counts
from deciban.model.prior import Prior, check_prior, stored_prior
from deciban.model.reading import Chunk, Reading, text_sizes
from deciban.scoring.program import Program
from deciban.threads import in_order, using_threads

_Result = TypeVar("_Result")

_FEWEST_TO_DOUBT = 10
_MOST_TO_DOUBT = 500
_MOST_TEXT_TO_DOUBT = 50_000
_LARGELY = 0.5
_WORDS_PER_TEXT = 20


class Scorer:
    """Counts under a prior. The counts must not change while it is in use."""

    def __init__(self, counts: Counts, prior: Prior | None = None) -> None:
        self.counts, self.classes, self._compiler = counts, counts.classes, counts.compiler
        self._prior = None if prior is None else stored_prior(prior, counts.plan.target)
        if prior is not None:
            check_prior(prior, self.classes)

    def program(self, rows: Rows) -> Program:
        program = self._compiler.program(rows)
        return program if self._prior is None else self._compiler.with_prior(program, self._prior)

    def probabilities(self, rows: Rows, logarithms: bool = False) -> Floats:
        return self.program(rows).probabilities(rows, logarithms)

    @property
    def entries_per_row(self) -> int:
        """How many parts an explanation has: a guess, for the size of chunks."""
        features = self.counts.plan.features
        return 1 + len(features) + (_WORDS_PER_TEXT - 1) * len(text_features(features))

    def open(self, data: Any) -> tuple[Reading, Iterator[Any]]:
        """How some data serves the plan, and its batches."""
        source = sources.as_source(data)
        reading = Reading(self.counts.plan, source.names(), counting=False)
        reading.note_absent()
        return reading, source.batches(reading.kinds)

    def over(
        self,
        reading: Reading,
        batches: Iterator[Any],
        work: Callable[[Chunk], _Result],
        per_class: int = 1,
    ) -> Iterator[_Result]:
        """Do some work on every chunk, in order. It keeps `per_class` numbers a row and class."""

        def chunks() -> Iterator[Chunk]:
            for chunk in reading.chunks(batches, len(self.classes.names) * per_class):
                if not chunk.first and chunk.size >= _FEWEST_TO_DOUBT:
                    self._note_unfamiliar(reading.chunk(chunk.batch.slice(0, _glance(chunk))))
                yield chunk

        return in_order(work, chunks())

    def stacked(self, data: Any, work: Callable[[Chunk], Array], threads: int | None) -> Array:
        """The results for all the rows, as one array."""
        with using_threads(threads):
            arrays = list(self.over(*self.open(data), work))
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def unfamiliar(self, rows: Rows) -> Iterator[tuple[str, float]]:
        for family, statistics in zip(
            self.counts.plan.families, self.counts.statistics, strict=True
        ):
            yield from family.unfamiliar(statistics, rows)

    def _note_unfamiliar(self, rows: Rows) -> None:
        strange = {name: None for name, share in self.unfamiliar(rows) if share > _LARGELY}
        if strange:
            note(
                f"Most values of {listed(strange)} are unseen or out of range. "
                "Check that their units and spelling are those of the training data."
            )


def _glance(chunk: Chunk) -> int:
    """How many rows are looked at for unfamiliar values."""
    if (sizes := text_sizes(chunk)) is None:
        return _MOST_TO_DOUBT
    fitting = int(sizes[:_MOST_TO_DOUBT].cumsum().searchsorted(_MOST_TEXT_TO_DOUBT))
    return max(fitting, _FEWEST_TO_DOUBT)
