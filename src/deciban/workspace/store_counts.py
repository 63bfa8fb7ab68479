"""The model of a taught filter, from its example store."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.columns.column import Column
from deciban.errors import DecibanError, listed
from deciban.io.documents import MAIL
from deciban.model.counts import Counting, Counts, count_rows
from deciban.model.formats import container
from deciban.model.plan import Plan
from deciban.model.row_reader import RowReader
from deciban.workspace.store import ExampleStore, MessageRow, State

SCHEMA = MAIL.append(pa.field("label", pa.large_string()))

_USUAL_CLASSES = "ham", "spam"
_BATCH_MESSAGES = 500
_FEW_CHANGES = 8


@dataclass
class StoreCounts:
    """Counts, and the state of the store that they stand for."""

    counts: Counts
    state: State

    @classmethod
    def read(cls, store: ExampleStore) -> Self:
        with store.transaction():
            state, sizes = store.state(), store.sizes()
            if len(sizes) < 2 or not state.saved:
                return cls(_undecided(sizes), state)
            try:
                saved = cls(container.from_bytes(store.saved_model(), "It"), state)
            except DecibanError as error:
                reason = str(error).partition(" Train again")[0]
                remedy = "deciban teach, given only the folder, makes it anew from the messages."
                raise DecibanError(
                    f"Cannot read the model in {store.folder}. {reason} {remedy}"
                ) from error
            saved._catch_up(store, state.saved)
            return saved

    def follow(self, store: ExampleStore, most: int) -> bool:
        """Take in the changes since, unless they are over `most` or call for `read`."""
        with store.transaction():
            state, since = store.state(), self.state.changes
            is_in_reach = state.purged <= since <= state.changes <= since + most
            if self.counts.is_undecided or not is_in_reach or len(store.sizes()) < 2:
                return False
            self._catch_up(store, since)
            self.state = self.state._replace(changes=state.changes)
            return True

    def _catch_up(self, store: ExampleStore, since: int) -> None:
        counts, reader = self.counts, RowReader(self.counts.plan, SCHEMA.names, counting=True)
        classes, are_few = len(counts.names), store.state().changes - since <= _FEW_CHANGES
        added, removed = store.added_since(since), store.removed_since(since)
        for change, rows in (counts.learn, added), (counts.remove, removed):
            if are_few:
                for row in rows:
                    change(count_rows(counts.plan, reader.one_row(row)))
            elif (counted := Counting(reader).run(batches(rows), 0)).rows:
                change(counted.partial())
        if len(counts.names) != classes or not counts.sizes.all():
            counts.tidy()


def batches(rows: Iterable[MessageRow]) -> Iterator[pa.RecordBatch]:
    rest = iter(rows)
    while some := list(islice(rest, _BATCH_MESSAGES)):
        columns = [buffers.from_strings([row[name] for row in some]) for name in SCHEMA.names]
        yield pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


def _undecided(sizes: Mapping[str, int]) -> Counts:
    """Until two classes have messages, no word is evidence, and all classes are equally likely."""
    spellings = {label.casefold(): label for label in (*_USUAL_CLASSES, *sizes)}
    has = f"only {listed(sizes)}" if len(sizes) == 1 else "no model yet" if sizes else "no messages"
    warning = f"The filter has {has}, so it is unsure of every message. Teach it two classes."
    columns = {name: Column(name, "text") for name in MAIL.names}
    columns["headers"] = Column("headers", "headers")
    plan = Plan(Column("label", "category"), "string", columns, {}, None, None, True, "uniform")
    counts = Counts(plan := replace(plan, warnings=[warning]))
    reader = RowReader(plan, SCHEMA.names, counting=True)
    for label in sorted(spellings.values()):
        counts.add(count_rows(plan, reader.one_row(dict.fromkeys(MAIL.names) | {"label": label})))
    counts.sizes = np.array([sizes.get(name, 0) for name in counts.names], float)
    counts.rows, counts.is_undecided = sum(sizes.values()), True
    return counts
