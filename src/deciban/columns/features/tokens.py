"""The feature of a text: its words, its word n-grams or its character n-grams."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from deciban import _core
from deciban._core import Documents
from deciban.buffers import Floats, Integers, run_of_each
from deciban.columns.cells.words import kept, packed
from deciban.columns.column import TEXT_TYPES
from deciban.columns.features.kinds import Columns, Feature, Label, OfColumn
from deciban.columns.rows import Rows

_MOST_WORDS = 1 << 18


class Tokens(OfColumn, frozen=True, tag="tokens"):
    length: int = 1
    """That of a word n-gram, or 0 for character n-grams."""
    characters: tuple[int, ...] = ()
    """The shortest and the longest character n-gram."""
    presence: bool = False
    stop_words: tuple[str, ...] = ()
    stem: str | None = None
    vocabulary: tuple[str, ...] | None = None

    reads = TEXT_TYPES

    @property
    def view(self) -> str:
        if self.length:
            return {1: "words", 2: "word pairs"}.get(self.length, f"word {self.length}-grams")
        return "character {}- to {}-grams".format(*self.characters)

    def words(self, rows: Rows) -> Documents:
        return rows.words(self.column, self.stop_words, self.stem)

    def is_vast(self, rows: Rows) -> bool:
        """Whether its n-grams of some text are too many to list, where they need not be."""
        return self.length != 1 and self.words(rows).longest > _MOST_WORDS

    def read(self, rows: Rows, among: _core.Vocabulary | None = None) -> Documents:
        """The tokens. Those that are not `among` some may be left out."""
        tokens: Documents | None = rows.known.get(self)
        if tokens is None:
            tokens, among = self.words(rows), among if among and self.is_vast(rows) else None
            if not self.length:
                tokens = tokens.once_each() if self.presence else tokens
                tokens = tokens.character_grams(self.characters[0], self.characters[1], among)
            elif self.length > 1:
                tokens = tokens.word_grams(self.length, among)
            if self.vocabulary is not None:
                tokens = kept(tokens, np.diff(self._allowed.gather(tokens.words)[0]) > 0)
            tokens = tokens.once_each() if self.presence else tokens
            if among is None:
                rows.known[self] = tokens
        return tokens

    def credits(self, words: Documents) -> tuple[Integers, Integers, Floats]:
        """For each occurrence of a token: a word that it came from, its number, and the share."""
        if self.length:
            tokens = words if self.length == 1 else words.word_grams(self.length)
            row_of = run_of_each(tokens.starts)
            firsts = np.arange(len(tokens.ids)) + (words.starts - tokens.starts)[row_of]
        else:
            apart = Documents(words.words, np.arange(len(words.ids) + 1), words.ids)
            tokens = apart.character_grams(self.characters[0], self.characters[1])
            firsts = run_of_each(tokens.starts)
            row_of = run_of_each(words.starts)[firsts]
        span = max(self.length, 1)
        shares = np.full(len(firsts), 1 / span)
        if self.presence:
            keys = row_of * tokens.distinct + tokens.ids
            _, which, repeats = np.unique(keys, return_inverse=True, return_counts=True)
            shares /= repeats[which]
        positions = (firsts[:, None] + np.arange(span)).ravel()
        return positions, tokens.ids.repeat(span), shares.repeat(span)

    def label(self, value: str, columns: Columns) -> Label:
        return self._is(value, ": ")

    @cached_property
    def _allowed(self) -> _core.TokenCounts:
        allowed, size = _core.TokenCounts(), len(self.vocabulary or ())
        ones = np.arange(size + 1), np.zeros(size, np.int32), np.ones(size)
        allowed.add(packed(self.vocabulary or ()), *ones)
        return allowed


def text_features(features: Iterable[Feature]) -> list[Tokens]:
    return [feature for feature in features if isinstance(feature, Tokens)]
