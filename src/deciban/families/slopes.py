"""Corrections that are a slope for each word of a text, or for each number of a vector."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from deciban.buffers import Floats
from deciban.columns.cells.words import packed
from deciban.columns.column import Column
from deciban.columns.features.kinds import Feature, Finite, Vector
from deciban.columns.features.tokens import Tokens
from deciban.csr import Csr
from deciban.families.base import Amount, require
from deciban.families.descriptions import (
    TellingWord,
    TermSummary,
    VectorTerm,
    View,
    WordsTerm,
)
from deciban.families.fixed_tables import NAME, Fixed, NoCounts, TableSettings
from deciban.families.text import check_view
from deciban.families.token_summary import SHOWN_WORDS
from deciban.program.densities import Projection
from deciban.program.token_sum import TokenSum
from deciban.units import DECIBANS


class SlopeSettings(TableSettings, frozen=True):
    gain: Amount
    """The nats a row by which it lowered the loss of rows that it had not seen."""


class WordSlopeSettings(SlopeSettings, frozen=True):
    words: tuple[str, ...]
    damping: Amount


class VectorSlopeSettings(SlopeSettings, frozen=True):
    centre: tuple[Finite, ...]
    scale: tuple[Finite, ...]
    """The slopes are those of (vector − centre) · scale."""


class WordSlopes(Fixed[Tokens, WordSlopeSettings]):
    settings_type, feature_type = WordSlopeSettings, Tokens

    def block(self, classes: Sequence[str]) -> TokenSum:
        table = self._table(classes)
        is_kept = table != 0
        is_kept[:, 0] |= ~is_kept.any(1)  # A word without any value would not count as known.
        indptr = np.append(0, is_kept.sum(1).cumsum())
        values = Csr(indptr, is_kept.nonzero()[1].astype(np.int32), table[is_kept])
        words, nothing = packed(self.settings.words), np.zeros(len(classes))
        return TokenSum(self.features[0], words, values, nothing, None, self.settings.damping)

    def describe(self, statistics: NoCounts, sizes: Floats, view: View) -> Iterator[TermSummary]:
        (feature,), words = self.features, self.settings.words
        telling = [
            [
                TellingWord(word=words[at], decibans=float(of_class[at]))
                for at in np.argsort(-of_class, kind="stable")[:SHOWN_WORDS]
                if of_class[at] > 0
            ]
            for of_class in self._table(statistics.classes).T * DECIBANS
        ]
        name = f"corrections to {feature.view}"
        yield WordsTerm(*_basics(self), name, word_ngrams=0, values=len(words), words=telling)

    def validate(self, columns: Mapping[str, Column]) -> None:
        super().validate(columns)
        check_view(self.features[0])

    def _table(self, classes: Sequence[str]) -> Floats:
        return self.settings.table(0, len(self.settings.words), classes) * self.weights[0]


class VectorSlopes(Fixed[Vector, VectorSlopeSettings]):
    settings_type, feature_type = VectorSlopeSettings, Vector

    def block(self, classes: Sequence[str]) -> Projection:
        (feature,), settings = self.features, self.settings
        slope = settings.table(0, feature.length, classes) * np.array(settings.scale)[:, None]
        centre = np.array(settings.centre)
        return Projection(feature, centre, slope * self.weights[0], np.zeros(len(classes)))

    def describe(self, statistics: NoCounts, sizes: Floats, view: View) -> Iterator[TermSummary]:
        yield VectorTerm(*_basics(self), length=self.features[0].length)

    def validate(self, columns: Mapping[str, Column]) -> None:
        super().validate(columns)
        require(len(self.settings.centre) == len(self.settings.scale) == self.features[0].length)


def _basics(
    family: WordSlopes | VectorSlopes,
) -> tuple[Feature, str, dict[str, float], float, float]:
    """The fields that every term's summary starts with."""
    (feature,), (weight,) = family.features, family.weights
    return feature, NAME, {}, weight, weight * (family.settings.gain * DECIBANS)
