"""Tuning a taught filter anew as its mail grows, and saving its model."""

import warnings
from contextlib import suppress
from typing import Literal

from deciban.errors import DecibanError, DecibanWarning
from deciban.workspace.store import ExampleStore

_MOST_UNSAVED = 200  # Changes, which each start of `filter` has to count anew.


def due(store: ExampleStore) -> Literal["tuning", "saving"] | None:
    """Tuning whenever the mail or its smallest class has doubled, so it costs little a message."""
    with store.transaction():
        state, sizes = store.state(), store.sizes()
    has_doubled = state.changes - state.tuned >= state.tuned_rows
    if len(sizes) > 1 and (has_doubled or min(sizes.values()) >= 2 * state.tuned_fewest):
        return "tuning"
    is_behind = state.changes - state.purged >= _MOST_UNSAVED or state.must_purge > state.purged
    return "saving" if is_behind else None


def keep_up(store: ExampleStore, *, checks: bool = False) -> None:
    """Do what is due, and with `checks` also mend a damaged model. Others go on meanwhile."""
    if not (checks or due(store)):
        return
    from deciban.io.dispatch import as_source
    from deciban.model.formats import container
    from deciban.model.model import counts_of
    from deciban.training.train import train
    from deciban.workspace.store_counts import StoreCounts, batches

    with store.alone():
        if not ((work := due(store)) or checks):  # Another process has done it.
            return
        current = None
        with suppress(DecibanError):
            current = None if work == "tuning" else StoreCounts.read(store)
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
        elif due(store):
            counts, state = current.counts, current.state
        else:
            return
        if counts.is_undecided:
            store.save(None, state._replace(saved=0, tuned_rows=0))
        else:
            store.save(container.to_bytes(counts), state._replace(saved=state.changes))
