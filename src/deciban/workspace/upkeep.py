"""Tuning a taught filter anew as its mail grows, and saving its model."""

import warnings
from collections.abc import Mapping
from contextlib import suppress

from deciban.errors import DecibanError, DecibanWarning
from deciban.workspace.store import ExampleStore, State

_MOST_UNSAVED = 200  # Changes, which each start of `filter` has to count anew.


def is_due(store: ExampleStore) -> bool:
    with store.transaction():
        state, sizes = store.state(), store.sizes()
    is_behind = state.changes - state.purged >= _MOST_UNSAVED or state.must_purge > state.purged
    return is_behind or _has_outgrown(state, sizes)


def _has_outgrown(state: State, sizes: Mapping[str, int]) -> bool:
    """Whenever the mail or its smallest class has doubled, so tuning costs little a message."""
    return len(sizes) > 1 and (
        state.changes - state.tuned >= state.tuned_rows
        or min(sizes.values()) >= 2 * state.tuned_fewest
    )


def keep_up(store: ExampleStore, *, checks: bool = False) -> None:
    """Do what is due, and with `checks` also mend a damaged model. Others go on meanwhile."""
    if not (checks or is_due(store)):
        return
    from deciban.io.dispatch import as_source
    from deciban.model.formats import container
    from deciban.model.model import counts_of
    from deciban.training.train import train
    from deciban.workspace.store_counts import StoreCounts, batches

    with store.alone():
        with store.transaction():
            has_outgrown = _has_outgrown(store.state(), store.sizes())
        if not (has_outgrown or checks or is_due(store)):  # Another process has done it.
            return
        current = None
        with suppress(DecibanError):
            current = None if has_outgrown else StoreCounts.read(store)
        if current is None:
            with store.transaction():
                state, sizes = store.state(), store.sizes()
                if len(sizes) < 2:
                    return
                # In memory, since a temporary file would put the mail outside the folder.
                mail = list(batches(store.added_since(0)))
            with warnings.catch_warnings(action="ignore", category=DecibanWarning):
                counts = counts_of(train(as_source(mail), "label"))
            fewest = min(sizes.values())
            state = state._replace(tuned=state.changes, tuned_rows=counts.rows, tuned_fewest=fewest)
        elif is_due(store):
            counts, state = current.counts, current.state
        else:
            return
        if counts.is_undecided:
            store.save(None, state._replace(saved=0, tuned_rows=0))
        else:
            store.save(container.to_bytes(counts), state._replace(saved=state.changes))
