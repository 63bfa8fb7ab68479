"""Nominal columns. One sparse tally holds them all, under keys of the form "column:value"."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.columns.column import MISSING, Column
from deciban.columns.rows import Rows
from deciban.columns.words import packed, unpacked
from deciban.families import cells, describing
from deciban.families.base import Labels, Reasons, weighted
from deciban.families.tallies import Change, Pairs, Part, WordTally, pairs_of

MOST_VALUES = 250_000
"""A column with more distinct values shares this many buckets among them, by hash."""

_BUCKET = "\x03"


class CategoryTally(WordTally):
    def __init__(self, declared: list[list[str]], buckets: int) -> None:
        super().__init__(present=len(declared))
        self.declared = {f"{at}:{key}" for at, keys in enumerate(declared) for key in keys}
        self.values = np.array([len(keys) for keys in declared], np.float64)
        """V per column: its declared values, and the others that have a count."""
        self.buckets = buckets
        self.hashed: set[int] = set()

    def stored(self, words: bytes) -> bytes:
        """The keys under which these are counted."""
        return packed(map(self._stored, unpacked(words))) if self.hashed else words

    def gather(self, words: bytes) -> Pairs:
        return super().gather(self.stored(words))

    def uncounted(self, column: int, keys: list[str]) -> list[str]:
        cuts = self.gather(packed(f"{column}:{key}" for key in keys)).cuts
        return [keys[at] for at in np.flatnonzero(cuts[1:] == cuts[:-1])]

    def add(self, part: Part) -> None:
        if _BUCKET.encode() in part["words"]:
            keys = (word.partition(":") for word in unpacked(part["words"]))
            self._hash({int(at) for at, _, key in keys if key.startswith(_BUCKET)})
        super().add(part | {"words": self.stored(part["words"])})
        if self.distinct > self.buckets:
            self._hash(set(np.flatnonzero(self.values > self.buckets).tolist()))

    def removal(self, part: Part) -> Change:
        merged = WordTally()  # Values that share a bucket must be checked together.
        merged.add(part | {"words": self.stored(part["words"])})
        return super().removal(part | merged.part())

    def _stored(self, word: str) -> str:
        at, _, key = word.partition(":")
        if int(at) not in self.hashed or key.startswith((_BUCKET, MISSING)):
            return word
        return f"{at}:{_BUCKET}{zlib.crc32(key.encode()) % self.buckets}"

    def _hash(self, columns: set[int]) -> None:
        """Move whole columns into buckets, so that the order of the rows does not matter."""
        if columns <= self.hashed:
            return
        part = self.part()
        self.hashed |= columns
        self.store, self.distinct = _core.TokenCounts(), 0
        self.declared = {word for word in self.declared if self._stored(word) == word}
        owners = np.array([int(word.partition(":")[0]) for word in self.declared], np.int64)
        self.values = np.bincount(owners, minlength=len(self.values)).astype(np.float64)
        self._change(self.stored(part["words"]), pairs_of(part))

    def _change(self, words: bytes, pairs: Pairs) -> Integers:
        changes = super()._change(words, pairs)
        if np.count_nonzero(changes):
            for word, change in zip(unpacked(words), changes.tolist(), strict=True):
                if change and word not in self.declared:
                    self.values[int(word.partition(":")[0])] += change
        return changes


class Tables(NamedTuple):
    tally: CategoryTally
    pseudo: Floats


class Found(NamedTuple):
    """The distinct values in some rows, column after column."""

    codes: _core.Matrix
    keys: list[list[str]]
    sizes: Integers
    words: list[str]
    owners: Integers


@dataclass(frozen=True)
class Categorical(cells.Smoothed[CategoryTally, Tables]):
    declared: list[list[str]]
    buckets: int = MOST_VALUES

    def tally(self) -> CategoryTally:
        return CategoryTally(self.declared, self.buckets)

    def find(self, rows: Rows) -> Found:
        return rows.remembered(
            ("found", *self.columns), lambda: self._found(*rows.categories(self.columns))
        )

    def count(self, rows: Rows, labels: Labels) -> Part:
        found = self.find(rows)
        counts = cells.count_cells(
            found.codes, found.sizes, self._members, len(found.words), labels
        )
        if not self.learns_missing and (
            gaps := [at for at, key in enumerate(chain(*found.keys)) if key == MISSING]
        ):
            counts[:, gaps] = 0
        present = np.zeros((labels.classes, len(self.columns)))
        np.add.at(present.T, found.owners, counts.T)
        return Pairs.of(counts).part(packed(found.words)) | {"present": present}

    def prepare(self, tally: CategoryTally, sizes: Floats) -> Tables:
        return Tables(tally, self.pseudo_counts(sizes))

    def score(self, prepared: Tables, rows: Rows, scores: Floats) -> None:
        found = self.find(rows)
        table = cells.lookup_table(self._weighted(prepared, found))
        _core.add_cells(found.codes, found.sizes, self._members, table, scores)

    def explain(self, prepared: Tables, rows: Rows) -> Iterator[Reasons]:
        found = self.find(rows)
        table = self._weighted(prepared, found).T
        for name, part in zip(self.columns, np.split(table, found.sizes.cumsum()), strict=False):
            codes, keys = rows.category(name)
            values = [*map(rows.columns[name].shown, keys), "missing"]
            codes = codes % len(values)
            yield Reasons(name, values, codes, np.pad(part, ((0, 1), (0, 0)))[codes])

    def unfamiliar(self, prepared: Tables, rows: Rows) -> Iterator[tuple[str, float]]:
        found = self.find(rows)
        known = np.split(self._look_up(prepared, found)[2], found.sizes.cumsum())
        for at, name in enumerate(self.columns):
            codes, keys = rows.category(name)
            codes = codes[np.array([key != MISSING for key in keys] + [False])[codes]]
            if len(codes) and self.weights[at] > 0:
                yield name, 1 - known[at][codes].mean()

    def describe(
        self, tally: CategoryTally, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        keys = [dict.fromkeys(declared) for declared in self.declared]
        for word in sorted(tally.contents()[0]):
            column, _, key = word.partition(":")
            keys[int(column)][key] = None
        found = self._found(_core.Matrix([]), [list(one) for one in keys])
        counts, evidence, _ = self._look_up(self.prepare(tally, sizes), found)
        starts = found.sizes.cumsum() - found.sizes
        for at, (name, weight) in enumerate(zip(self.columns, self.weights, strict=True)):
            own = slice(starts[at], starts[at] + found.sizes[at])
            shown = describing.commonest(counts[:, own].sum(0))
            values = [
                columns[name].shown(found.keys[at][k]).replace(_BUCKET, "bucket ") for k in shown
            ]
            shown += starts[at]
            yield describing.described(
                [name],
                self.family,
                self.smoothing(at),
                weight,
                describing.information(counts[:, own]),
                values=int(tally.values[at]),
                present=tally.tables["present"][:, at].tolist(),
                table=describing.table_rows(
                    values,
                    evidence[:, shown],
                    weight,
                    counts=counts[:, shown],
                    probabilities=np.exp(evidence[:, shown]),
                ),
            ) | ({"buckets": self.buckets} if at in tally.hashed else {})

    def _found(self, codes: _core.Matrix, keys: list[list[str]]) -> Found:
        sizes = np.array(list(map(len, keys)))
        words = [
            prefix + key for prefix, own in zip(self._prefixes, keys, strict=True) for key in own
        ]
        return Found(codes, keys, sizes, words, self._members.repeat(sizes))

    def _look_up(self, prepared: Tables, found: Found) -> tuple[Floats, Floats, Any]:
        """The counts and evidence of some values, and which of them are known."""
        tally, pseudo = prepared
        pairs, owners = tally.gather(packed(found.words)), found.owners
        counts, known = pairs.dense(len(pseudo)), pairs.cuts[1:] > pairs.cuts[:-1]
        totals = tally.tables["present"].take(owners, 1)
        evidence = cells.backed_off(
            counts, totals, pseudo.take(owners, 1), tally.values[owners], self.backoff
        )
        if np.count_nonzero(known) < len(known):
            known |= np.array([word in tally.declared for word in found.words], bool)
            evidence[:, ~known] = 0
        return counts, evidence, known

    def _weighted(self, prepared: Tables, found: Found) -> Floats:
        evidence = self._look_up(prepared, found)[1]
        return evidence if self._is_unweighted else weighted(evidence, self._weights[found.owners])

    @cached_property
    def _is_unweighted(self) -> bool:
        return set(self.weights) == {1}

    @cached_property
    def _members(self) -> Integers:
        return cells.alone(len(self.columns))

    @cached_property
    def _prefixes(self) -> list[str]:
        return [f"{at}:" for at in range(len(self.columns))]

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights)
