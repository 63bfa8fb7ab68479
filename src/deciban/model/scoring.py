"""From rows to probabilities."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from deciban import _core, sources
from deciban.buffers import Floats
from deciban.columns.rows import Rows
from deciban.engines.threads import in_order
from deciban.errors import listed, note
from deciban.model.counts import Counts
from deciban.model.decisions import log_prior
from deciban.model.options import Prior
from deciban.model.reading import Chunk, Reading, text_sizes

_Result = TypeVar("_Result")

_FEWEST_TO_DOUBT = 10
_MOST_TO_DOUBT = 500
_MOST_TEXT_TO_DOUBT = 50_000
_LARGELY = 0.5


class Scorer:
    """Counts under a prior. The counts must not change while it is in use."""

    def __init__(self, counts: Counts, prior: Prior | None = None) -> None:
        self.counts, plan = counts, counts.plan
        self.log_prior = self.start = log_prior(counts, prior)
        if plan.offsets:
            self.start = self.log_prior + [plan.offsets.get(key, 0.0) for key in counts.places]
        self.terms = list(zip(plan.terms, counts.prepared, strict=True))

    def probabilities(self, rows: Rows, *, logarithms: bool = False) -> Floats:
        scores = self.start[None].repeat(rows.size, 0)
        if rows.size:
            for terms, prepared in self.terms:
                terms.score(prepared, rows, scores)
            _core.normalise(scores, self.log_prior, logarithms)
        return scores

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
        threads: int | None,
        per_class: int = 1,
    ) -> Iterator[_Result]:
        """Do some work on every chunk, in order. It keeps `per_class` numbers a row and class."""

        def chunks() -> Iterator[Chunk]:
            for chunk in reading.chunks(batches, len(self.start) * per_class):
                if not chunk.first and chunk.size >= _FEWEST_TO_DOUBT:
                    self._note_unfamiliar(reading.chunk(chunk.batch.slice(0, _glance(chunk))))
                yield chunk

        return in_order(work, chunks(), threads)

    def _note_unfamiliar(self, rows: Rows) -> None:
        strange = {
            name: None
            for terms, prepared in self.terms
            for name, share in terms.unfamiliar(prepared, rows)
            if share > _LARGELY
        }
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


def stacked(parts: Iterator[NDArray[Any]]) -> NDArray[Any]:
    found = list(parts)
    return found[0] if len(found) == 1 else np.concatenate(found)
