"""Tuning a taught filter anew as its mail grows, and saving its model."""

import warnings
from collections.abc import Mapping

from deciban.errors import DecibanWarning
from deciban.model.lessons import Record, State

_MOST_UNSAVED = 200  # Changes, which each start of `filter` has to count anew.


def is_due(record: Record) -> bool:
    with record.reading():
        state, sizes = record.state(), record.sizes()
    is_behind = state.changes - state.purged >= _MOST_UNSAVED or state.must_purge > state.purged
    return is_behind or _has_outgrown(state, sizes)


def _has_outgrown(state: State, sizes: Mapping[str, int]) -> bool:
    """Whenever the mail or its smallest class has doubled, so tuning costs little a message."""
    return len(sizes) > 1 and (
        state.changes - state.tuned >= state.tuned_rows
        or min(sizes.values()) >= 2 * state.tuned_fewest
    )


def keep_up(record: Record) -> None:
    """Do what is due. Others go on reading and teaching meanwhile."""
    if not is_due(record):
        return
    from deciban import sources
    from deciban.model.formats import container
    from deciban.model.model import counts_of
    from deciban.model.taught import Taught, batches
    from deciban.training import train

    with record.alone():
        if not is_due(record):  # Another process has done it.
            return
        with record.reading():
            state, sizes = record.state(), record.sizes()
            # In memory, since a temporary file would put the mail outside the folder.
            mail = list(batches(record.added_since(0))) if _has_outgrown(state, sizes) else None
        if mail:
            with warnings.catch_warnings(action="ignore", category=DecibanWarning):
                counts = counts_of(train(sources.as_source(mail), "label"))
            state = state._replace(
                tuned=state.changes, tuned_rows=counts.rows, tuned_fewest=min(sizes.values())
            )
        else:
            counts, state = (taught := Taught.read(record)).counts, taught.state
        if counts.is_undecided:
            record.save(None, state._replace(saved=0, tuned_rows=0))
        else:
            record.save(container.to_bytes(counts), state._replace(saved=state.changes))
