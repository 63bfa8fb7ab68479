"""Dealing rows into folds as they stream by, the same way on every pass."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b

import numpy as np

from deciban.buffers import Flags, Integers
from deciban.columns.cells.values import MISSING
from deciban.columns.rows import Rows
from deciban.engines.base import Head
from deciban.errors import DecibanError
from deciban.model.labels import read_labels
from deciban.model.plan import Plan
from deciban.model.row_reader import Chunk, RowReader

NO_FOLD = -1
"""The fold of a row that has no label, or weight 0."""


class Folds:
    """Stratified folds, in memory that does not grow with the rows.

    The head of the source, which is all of a small one, is shuffled and shared out evenly. After
    it, each run of `count` rows of a class goes to the folds in a random order, and a new group
    goes where its hash says.
    """

    def __init__(self, reader: RowReader, head: Head, count: int, seed: int) -> None:
        self.reader, self.count, self._seed = reader, count, seed
        self.scored = range(count)
        loose: Counter[str] = Counter()
        groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for rows in reader.chunks(head.table.to_batches()):
            codes, keys = groups_of(reader.plan, rows)
            for label, members in _classes(reader.plan, rows):
                for code, size in Counter(codes[members].tolist()).items():
                    (loose if keys[code] == MISSING else groups[keys[code]])[label] += size
        # With no rows at all, training says what is wrong.
        if head.is_whole and 0 < (units := loose.total() + len(groups)) < count:
            raise DecibanError(
                f"{count:,} folds need as many {'groups' if groups else 'labelled rows'}, but "
                f"there are only {units:,}. Ask for fewer folds, or give a test source."
            )
        self._homes = self._share_out(groups)
        self._decks: dict[str, Integers] = {}
        dealt, shuffler = 0, np.random.default_rng(self._hash(""))
        for label, size in sorted(loose.items()):
            self._decks[label] = shuffler.permutation(self._in_turn(np.arange(dealt, dealt + size)))
            dealt += size

    def deal(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Integers]]:
        """Each chunk of one whole pass, with the fold of each of its rows."""
        plan, decks = self.reader.plan, dict(self._decks)
        shufflers: dict[str, np.random.Generator] = {}

        def draw(label: str, wanted: int) -> Integers:
            deck = decks.get(label, np.zeros(0, np.int64))
            if wanted > len(deck):
                if label not in shufflers:  # One each, so that the cuts of batches change nothing.
                    shufflers[label] = np.random.default_rng(self._hash(label))
                deck = np.append(deck, self._more(shufflers[label], wanted - len(deck)))
            decks[label] = deck[wanted:]
            return deck[:wanted]

        for chunk in chunks:
            codes, keys = groups_of(plan, chunk)
            homes = np.array([self._home(key) for key in keys])[codes]
            folds = np.full(chunk.size, NO_FOLD)
            for label, members in _classes(plan, chunk):
                folds[members] = homes[members]
                loose = members[homes[members] == NO_FOLD]
                folds[loose] = draw(label, len(loose))
            yield chunk, folds

    def trains(self, chunk: Chunk, folds: Integers, held_out: int) -> Flags:
        """The rows that the model for one fold learns from."""
        return (folds != held_out) & (folds != NO_FOLD)

    def _in_turn(self, numbers: Integers) -> Integers:
        return numbers % self.count

    def _more(self, shuffler: np.random.Generator, least: int) -> Integers:
        return shuffler.random((-(-least // self.count), self.count)).argsort(1).ravel()

    def _share_out(self, groups: Mapping[str, Counter[str]]) -> dict[str, int]:
        """Largest first, each group joins the fold that has least of its classes so far."""
        dealt: defaultdict[str, list[int]] = defaultdict(lambda: [0] * self.count)
        sizes, homes = [0] * self.count, {}
        for key in sorted(groups, key=lambda key: (-groups[key].total(), self._hash(key))):
            members = groups[key].items()
            _, _, homes[key] = min(
                (sum(size * dealt[label][fold] for label, size in members), sizes[fold], fold)
                for fold in range(self.count)
            )
            for label, size in members:
                dealt[label][homes[key]] += size
                sizes[homes[key]] += size
        return homes

    def _home(self, group: str) -> int:
        if group == MISSING:
            return NO_FOLD
        if group in self._homes:
            return self._homes[group]
        return int(self._in_turn(np.array(self._hash(group), np.uint64)))

    def _hash(self, key: str) -> int:
        text = f"{self._seed} {key}".encode(errors="replace")
        return int.from_bytes(blake2b(text, digest_size=8).digest())


class Split(Folds):
    """Two folds, of which the second has a share of the rows and alone is scored."""

    def __init__(self, reader: RowReader, head: Head, share: float, seed: int) -> None:
        self._share = share
        super().__init__(reader, head, 2, seed)
        self.scored = range(1, 2)
        dealt = set(self._homes.values()).union(*map(np.unique, self._decks.values()))
        if head.is_whole and len(dealt) == 1:
            raise DecibanError(f"A split of {share:g} leaves one side without rows. Use folds.")

    def _in_turn(self, numbers: Integers) -> Integers:
        numbers = numbers % 2**32
        before, after = (np.floor(rows * self._share + 0.5) for rows in (numbers, numbers + 1))
        return (after > before) * 1

    def _more(self, shuffler: np.random.Generator, least: int) -> Integers:
        return (shuffler.random(least) < self._share) * 1

    def _share_out(self, groups: Mapping[str, Counter[str]]) -> dict[str, int]:
        """In a random order, a group is held out if that brings its classes nearer their share."""
        owed, homes = defaultdict[str, float](float), {}
        for key in sorted(groups, key=self._hash):
            members = groups[key].items()
            pull = sum(n * (owed[label] + n * (self._share - 0.5)) for label, n in members)
            homes[key] = int(pull > 0)
            for label, size in members:
                owed[label] += size * (self._share - homes[key])
        return homes


def _classes(plan: Plan, rows: Rows) -> Iterator[tuple[str, Integers]]:
    """Each class's key and the places of its rows that count."""
    (codes, weights, _), keys, _ = read_labels(plan, rows)
    counted = np.flatnonzero(weights)
    # Classes are few enough for 16 bits, which NumPy sorts in linear time.
    order = counted[codes[counted].astype(np.int16).argsort(kind="stable")]
    ends = np.bincount(codes[counted], minlength=len(keys)).cumsum()
    by_class = zip(keys, np.split(order, ends), strict=False)
    return ((key, places) for key, places in by_class if len(places))


def groups_of(plan: Plan, rows: Rows) -> tuple[Integers, list[str]]:
    """A row whose group is missing or empty stands alone."""
    if plan.group is None or plan.group not in rows.cells:
        return np.zeros(rows.size, np.int32), [MISSING]
    codes, keys = rows.category(plan.group)
    return codes, [key or MISSING for key in keys] or [MISSING]
