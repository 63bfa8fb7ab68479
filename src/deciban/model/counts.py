"""A plan's counts, which add and subtract."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from deciban.buffers import Floats, Integers
from deciban.columns.rows import Rows
from deciban.engines.threads import in_order
from deciban.errors import DecibanError, listed
from deciban.families.base import Labels
from deciban.families.categorical import Categorical
from deciban.families.tallies import CannotForget, Part, placed, reduced
from deciban.model.labels import check_classes, commonest_spellings, read_labels, typed_labels
from deciban.model.plan import Plan
from deciban.model.reading import Reading
from deciban.sources.base import Kind

FOLDED = "spellings that differ only in case or outer spaces"
_MOST_SPELLINGS = 1000  # A column's further values are shown by their keys.


class Piece(NamedTuple):
    """The counts of some rows, on their way to being added. Classes are in any order."""

    keys: list[str]
    names: list[str]
    sizes: Floats
    rows: int
    unlabelled: int
    parts: list[Part]
    spellings: dict[str, dict[str, str]]
    variants: dict[str, list[str]]
    """Per column, two spellings that were taken for one value."""


def count_rows(plan: Plan, rows: Rows) -> Piece:
    labels, keys, unlabelled = read_labels(plan, rows)
    if not keys:
        return Piece([], [], np.zeros(0), 0, unlabelled, [], {}, {})
    spellings, variants = {}, {}
    for column in (plan.target, *plan.folding):
        if column is plan.target or len(rows.distinct(column.name)[1]) <= _MOST_SPELLINGS:
            spellings[column.name], twins = commonest_spellings(rows, column.name)
            if twins and column.ignore_case:
                variants[column.name] = twins
    names = spellings.pop(plan.target.name)
    return Piece(
        keys,
        [names[key] for key in keys],
        labels.sizes(),
        int(np.count_nonzero(labels.weights)),
        unlabelled,
        [terms.count(rows, labels) for terms in plan.terms],
        spellings,
        variants,
    )


class Counts:
    """Classes join in the order of their arrival; `tidy` sorts them and drops the empty."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan.unshared()
        self.places: dict[str, int] = {}
        self.names: list[str] = []
        self.sizes = np.zeros(0)
        self.rows = self.unlabelled = 0
        self.variants: dict[str, list[str]] = {}
        self.tallies = [terms.tally() for terms in plan.terms]

    @classmethod
    def of(cls, plan: Plan, pieces: Iterable[Piece]) -> "Counts":
        counts = cls(plan)
        for piece in pieces:
            counts.add(piece)
        return counts

    @cached_property
    def classes(self) -> list[Any]:
        return typed_labels(self.plan.label_type, list(self.places), self.names)

    @cached_property
    def prepared(self) -> list[Any]:
        """What each of the plan's terms needs for scoring."""
        both = zip(self.plan.terms, self.tallies, strict=True)
        return [terms.prepare(tally, self.sizes) for terms, tally in both]

    def add(self, piece: Piece) -> None:
        if new := [at for at, key in enumerate(piece.keys) if key not in self.places]:
            self._grow([piece.keys[at] for at in new], [piece.names[at] for at in new])
        places, parts = self._aligned(piece)
        self.__dict__.pop("prepared", None)
        for tally, part in zip(self.tallies, parts, strict=False):
            tally.add(part)
        np.add.at(self.sizes, places, piece.sizes)
        self.rows += piece.rows
        self.unlabelled += piece.unlabelled
        self.variants = piece.variants | self.variants
        for name, spellings in piece.spellings.items():
            known = self.plan.columns[name].spellings
            if len(known) < _MOST_SPELLINGS:
                known.update({key: spellings[key] for key in spellings.keys() - known.keys()})

    def remove(self, piece: Piece) -> None:
        """Take a piece away whole, or not at all."""
        keyed = zip(piece.keys, piece.names, piece.sizes, strict=True)
        strangers = [name for key, name, size in keyed if size and key not in self.places]
        try:
            if strangers:
                raise CannotForget(f"the model never learned the class {listed(strangers)}")
            places, parts = self._aligned(piece)
            taken = Labels(places.clip(0), piece.sizes, len(self.sizes)).sizes()
            if not (sizes := reduced(self.sizes, taken)).any():
                raise CannotForget("they would leave the model without any rows")
            both = list(zip(self.tallies, parts, strict=False))
            changes = [tally.removal(part) for tally, part in both]
            if not sizes.all() and any(tally.outlasts(part, sizes == 0) for tally, part in both):
                raise CannotForget(
                    "a class would have counts but no rows, so they were never learned"
                )
        except CannotForget as reason:
            raise DecibanError(f"Cannot forget these rows: {reason}. Nothing changed.") from None
        self.__dict__.pop("prepared", None)
        for change in changes:
            change()
        self.sizes, self.rows = sizes, max(self.rows - piece.rows, 1)
        self.unlabelled = max(self.unlabelled - piece.unlabelled, 0)
        self._drop_unused_spellings()
        # Such a note quotes values, which may have been in these rows alone.
        notes = [note for note in self.plan.warnings if FOLDED not in note]
        if notes != self.plan.warnings:
            self.plan = replace(self.plan, warnings=notes)

    def piece(self) -> Piece:
        return Piece(
            list(self.places),
            list(self.names),
            self.sizes.copy(),
            self.rows,
            self.unlabelled,
            [tally.part() for tally in self.tallies],
            {column.name: dict(column.spellings) for column in self.plan.folding},
            self.variants,
        )

    def copy(self) -> "Counts":
        return Counts.of(self.plan, [self.piece()])

    def tidy(self) -> "Counts":
        """These counts with their classes sorted, and without those that have no rows."""
        kept = np.flatnonzero(self.sizes > 0)
        if not len(kept):
            reason = "no row has a label" if self.unlabelled else "none has a weight above 0"
            raise DecibanError(
                f"There are no rows to learn from: {reason}."
                if self.unlabelled or len(self.sizes)
                else "There are no rows to learn from."
            )
        keys = list(self.places)
        names = [self.names[at] for at in kept]
        labels = typed_labels(self.plan.label_type, [keys[at] for at in kept], names)
        order = kept[sorted(range(len(kept)), key=labels.__getitem__)].tolist()
        if order == list(range(len(keys))):
            return self
        places = np.full(len(keys), -1)
        places[order] = range(len(order))
        for tally in self.tallies:
            tally.rearrange(places, len(order))
        self.places = {keys[old]: new for new, old in enumerate(order)}
        self.names, self.sizes = [self.names[at] for at in order], self.sizes[order]
        self._forget_derived()
        return self

    def adopt(self, plan: Plan) -> None:
        """Take on a plan that counts as this one does, but is smoothed or weighted otherwise."""
        for name, column in plan.columns.items():
            if column is not self.plan.columns[name]:
                column.spellings.update(self.plan.columns[name].spellings)
        self.plan = plan
        self._forget_derived()

    def __reduce__(self) -> tuple[Any, ...]:
        return Counts.of, (self.plan, [self.piece()])

    def _grow(self, keys: list[str], names: list[str]) -> None:
        total = len(self.places) + len(keys)
        check_classes(total, self.plan)
        self.places |= {key: at for at, key in enumerate(keys, len(self.places))}
        self.names += names
        self.sizes = np.append(self.sizes, np.zeros(len(keys)))
        for tally in self.tallies:
            tally.grow(total)
        self._forget_derived()

    def _forget_derived(self) -> None:
        for name in ("classes", "prepared"):
            self.__dict__.pop(name, None)

    def _aligned(self, piece: Piece) -> tuple[Integers, list[Part]]:
        found = [self.places.get(key, -1) for key in piece.keys]
        places, classes = np.array(found, np.int64), len(self.places)
        if len(found) == classes and found == list(range(classes)):
            return places, piece.parts
        return places, [placed(part, places, classes) for part in piece.parts]

    def _drop_unused_spellings(self) -> None:
        for terms, tally in zip(self.plan.terms, self.tallies, strict=True):
            if isinstance(terms, Categorical):
                for at, name in enumerate(terms.columns):
                    spellings = self.plan.columns[name].spellings
                    for key in tally.uncounted(at, list(spellings)):
                        spellings.pop(key)


@dataclass(frozen=True)
class Counting:
    """The job of counting every row."""

    reading: Reading

    @property
    def kinds(self) -> dict[str, Kind]:
        return self.reading.kinds

    def run(self, batches: Iterable[pa.RecordBatch], part: int, threads: int | None) -> Counts:
        plan, chunks = self.reading.plan, self.reading.chunks(batches)
        return Counts.of(plan, in_order(lambda rows: count_rows(plan, rows), chunks, threads))

    def combine(self, first: Counts, second: Counts) -> Counts:
        first.add(second.piece())
        return first
