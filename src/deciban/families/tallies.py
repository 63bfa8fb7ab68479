"""Counts that add and subtract."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Flags, Floats, Integers
from deciban.columns.words import run_of_each, unpacked

Part = dict[str, Any]
"""Counts in transit or on disk: classes × cells tables, and the sparse arrays of `Pairs`."""

Change = Callable[[], None]


class CannotForget(Exception):
    """Raised with the reason why some counts cannot be taken away."""


class Pairs(NamedTuple):
    """Token t has `counts[k]` in class `classes[k]`, for k from `cuts[t]` to `cuts[t + 1]`."""

    cuts: Integers
    classes: Integers
    counts: Any

    def totals(self) -> Floats:
        """Each token's count over all classes."""
        return np.bincount(run_of_each(self.cuts), self.counts, len(self.cuts) - 1)  # type: ignore[return-value]

    def dense(self, classes: int) -> Floats:
        table = np.zeros((classes, len(self.cuts) - 1))
        table[self.classes, run_of_each(self.cuts)] = self.counts
        return table

    @classmethod
    def of(cls, table: Floats) -> "Pairs":
        tokens, classes = table.T.nonzero()
        cuts = tokens.searchsorted(np.arange(table.shape[1] + 1))
        return cls(cuts, classes.astype(np.int32), table[classes, tokens])

    def part(self, words: bytes) -> Part:
        return {"words": words, "cuts": self.cuts, "classes": self.classes, "counts": self.counts}


def pairs_of(part: Part) -> Pairs:
    return Pairs(part["cuts"], part["classes"], part["counts"])


def placed(part: Part, places: Integers, classes: int) -> Part:
    """A part with class c moved to `places[c]`, or dropped where that is -1."""
    moved, keeps_all = dict(part), -1 not in places.tolist()
    for name, table in part.items():
        if name == "classes":
            moved[name] = places.astype(np.int32).take(table)
        elif getattr(table, "ndim", 0) == 2:
            room = np.zeros((classes + (not keeps_all), table.shape[1]))
            room[places] = table
            moved[name] = room if keeps_all else room[:-1]
    return moved


def reduced(counts: Floats, taken: Floats) -> Floats:
    """The difference, with what is only rounding made zero."""
    left = counts - taken
    # The second bound is for what larger counts, taken away earlier, have left behind.
    rounding = np.maximum(taken * _core.ROUNDING, (taken * 1e-6).clip(0, 1e-8))
    if (left < -rounding).any():
        raise CannotForget("they would take a count below zero, so the model never learned them")
    return np.where(left > rounding, left, 0.0)


class Tally:
    """Named tables of sums, each classes × some width."""

    def __init__(self, **widths: int) -> None:
        self.tables = {name: np.zeros((0, width)) for name, width in widths.items()}

    def grow(self, classes: int) -> None:
        for name, table in self.tables.items():
            self.tables[name] = np.pad(table, ((0, classes - len(table)), (0, 0)))

    def rearrange(self, places: Integers, classes: int) -> None:
        """Move class c to `places[c]`; -1 drops a class that has no counts."""
        self.tables = placed(self.tables, places, classes)

    def add(self, part: Part) -> None:
        for name, table in self.tables.items():
            table += part[name]

    def removal(self, part: Part) -> Change:
        """Check that a part can be taken away, and return the change that does so."""
        left = {name: reduced(table, part[name]) for name, table in self.tables.items()}
        return lambda: self.tables.update(left)

    def outlasts(self, part: Part, classes: Flags) -> bool:
        """Whether these classes hold more than a part would take away."""
        return any(
            (table[classes] > part[name][classes] * (1 + 1e-6) + 1e-8).any()
            for name, table in self.tables.items()
        )

    def part(self) -> Part:
        return {name: table.copy() for name, table in self.tables.items()}


class WordTally(Tally):
    """Sparse counts by word, whose size follows the (word, class) pairs seen."""

    def __init__(self, **widths: int) -> None:
        super().__init__(**widths)
        self.store = _core.TokenCounts()
        self.distinct = 0

    def gather(self, words: bytes) -> Pairs:
        return Pairs(*self.store.gather(words))

    def contents(self) -> tuple[list[str], Pairs]:
        words, pairs = self.store.contents()
        return unpacked(words), Pairs(*pairs)

    def rearrange(self, places: Integers, classes: int) -> None:
        super().rearrange(places, classes)
        self.store.rearrange(places.astype(np.int32))

    def add(self, part: Part) -> None:
        super().add(part)
        self._change(part["words"], pairs_of(part))

    def removal(self, part: Part) -> Change:
        taken, held = pairs_of(part), self.gather(part["words"])
        width = int(max(taken.classes.max(initial=0), held.classes.max(initial=0))) + 1
        wanted, had = (run_of_each(pairs.cuts) * width + pairs.classes for pairs in (taken, held))
        at = had.searchsorted(wanted)
        matches = np.append(had, -1)[at] == wanted
        counts = np.append(held.counts, 0)[at] * matches
        steps = -np.where(reduced(counts, taken.counts) > 0, taken.counts, counts)
        change_tables = super().removal(part)

        def change() -> None:
            change_tables()
            self._change(part["words"], taken._replace(counts=steps))

        return change

    def part(self) -> Part:
        words, pairs = self.store.contents()
        return super().part() | Pairs(*pairs).part(words)

    def _change(self, words: bytes, pairs: Pairs) -> Integers:
        changes = self.store.add(words, *pairs)
        self.distinct += int(np.add.reduce(changes))
        return changes
