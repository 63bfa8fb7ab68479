"""One view of a text column: its words, its word n-grams or its character n-grams."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from deciban import _core
from deciban.buffers import Floats, Integers
from deciban.columns.column import Column
from deciban.columns.rows import Rows
from deciban.columns.words import Documents, packed, run_of_each, unpacked
from deciban.families import describing
from deciban.families.base import DECIBANS, Array, Labels, Reasons, Terms
from deciban.families.likelihoods import LIKELIHOODS
from deciban.families.logarithms import Log, is_ruled_out, logs_for, order_of_zero, rule_out
from deciban.families.tallies import Pairs, Part, WordTally


def seen_values(family: str, alpha: float, pairs: Pairs, sizes: Array, log: Log) -> Array:
    """What each counted (token, class) pair adds to the evidence of a token not in that class."""
    likelihood = LIKELIHOODS[family]
    totals = rows = None
    if likelihood.needs_totals:
        totals = pairs.totals().astype(pairs.counts.dtype).repeat(pairs.cuts[1:] - pairs.cuts[:-1])
    if likelihood.counts_absence:
        rows = sizes.astype(pairs.counts.dtype)[pairs.classes]
    values: Array = likelihood.present(pairs.counts, totals, rows, alpha, log)
    values -= likelihood.present(0.0, totals, rows, alpha, log)
    return values


def unseen_values(
    family: str, alpha: float, tokens: Array, distinct: int, sizes: Array, log: Log
) -> Array:
    """The evidence of a known token in each class that lacks it. The class is the last axis."""
    likelihood = LIKELIHOODS[family]
    everyone, distinct = tokens.sum(-1, keepdims=True), max(distinct, 1)
    below = likelihood.denominator(tokens, everyone, alpha * distinct, log)
    if not alpha:  # A class without tokens gives each 1 / V, as in a bag of count columns.
        below -= likelihood.denominator(tokens, everyone, 0.0, order_of_zero) * log(distinct)
    return likelihood.present(0.0, 1.0, sizes, alpha, log) - below  # type: ignore[no-any-return]


def absent_values(family: str, alpha: float, tally: WordTally, sizes: Floats, log: Log) -> Floats:
    """The evidence of a text in which every token is absent."""
    likelihood = LIKELIHOODS[family]
    if not likelihood.counts_absence:
        return np.zeros(len(sizes))
    _, classes, counts = tally.store.contents()[1]
    unseen = likelihood.absent(0.0, sizes, alpha, log)
    seen = likelihood.absent(counts, sizes[classes], alpha, log) - unseen[classes]
    return unseen * tally.distinct + np.bincount(classes, seen, len(sizes))  # type: ignore[no-any-return]


def sum_tokens(
    documents: Documents, pairs: Pairs, values: Array, classes: int
) -> tuple[Floats, Floats]:
    """Each document's sum of values per class, and its number of known tokens."""
    rows = len(documents.starts) - 1
    sums, known = np.zeros((rows, classes)), np.empty((rows, 1))
    _core.add_tokens(*documents[1:], pairs.cuts, pairs.classes, values, sums, known[:, 0])
    return sums, known


class Channel(NamedTuple):
    log: Log
    unseen: Floats
    absent: Floats


class Denominators(NamedTuple):
    tally: WordTally
    sizes: Floats
    channels: list[Channel]


@dataclass(frozen=True)
class TextView(Terms[WordTally, Denominators]):
    """Term i has `likelihoods[i]`, `alphas[i]` and `weights[i]`; all share the view's counts."""

    likelihoods: list[str]
    alphas: list[float]
    words: int
    """The length of a word n-gram, or 0 for character n-grams."""
    characters: list[int]
    presence: bool
    damping: float
    """Evidence is divided by (1 + known tokens) to this power."""
    stop_words: list[str]
    stem: str | None
    vocabulary: list[str] | None = None
    usual_length: float = 0.0
    """The length, plus 1, of a document whose tokens count 1 each. With 0, all do."""

    def tally(self) -> WordTally:
        return WordTally(tokens=1)

    def source_words(self, rows: Rows) -> Documents:
        return rows.words(self.columns[0], self.stop_words, self.stem)

    def tokens(self, rows: Rows) -> Documents:
        key = (
            *self.columns,
            self.words,
            *self.characters,
            self.presence,
            self.stem,
            self.vocabulary is None,
        )
        return rows.remembered(key, lambda: self._tokens(self.source_words(rows)))

    def count(self, rows: Rows, labels: Labels) -> Part:
        documents = self.tokens(rows)
        weights = labels.weights * self.votes(documents) if self.usual_length else labels.weights
        pairs = Pairs(
            *_core.count_tokens(*documents[1:], documents.distinct, labels.codes, weights)
        )
        tokens = np.bincount(pairs.classes, pairs.counts, labels.classes)
        return pairs.part(documents.words) | {"tokens": tokens[:, None]}

    def votes(self, documents: Documents) -> Floats:
        """How much each document's tokens count: less in a long one, which would drown the rest."""
        ratios = self.usual_length / (1.0 + documents.starts[1:] - documents.starts[:-1])
        # Eighths add up exactly, and fit a narrow type in the model file.
        return np.rint(8 * ratios**0.75).clip(1, 32) / 8  # type: ignore[no-any-return]

    def prepare(self, tally: WordTally, sizes: Floats) -> Denominators:
        tokens, channels = tally.tables["tokens"][:, 0], []
        for log in logs_for(min(self.alphas)):
            unseen = absent = np.zeros(len(sizes))
            for family, alpha, weight in self._terms:
                unseen = unseen + weight * unseen_values(
                    family, alpha, tokens, tally.distinct, sizes, log
                )
                absent = absent + weight * absent_values(family, alpha, tally, sizes, log)
            channels.append(Channel(log, unseen, absent))
        return Denominators(tally, sizes, channels)

    def score(self, prepared: Denominators, rows: Rows, scores: Floats) -> None:
        documents = self.tokens(rows)
        pairs = prepared.tally.gather(documents.words)
        for at, channel in enumerate(prepared.channels):
            evidence, known = self._present(prepared, channel, documents, pairs)
            if self._counts_absence:
                evidence += channel.absent * self._has_text(rows)
            if at:
                rule_out(scores, evidence)
            else:
                scores += evidence * (1 + known) ** -self.damping if self.damping else evidence

    def explain(self, prepared: Denominators, rows: Rows) -> Iterator[Reasons]:
        """Each distinct word of a row gets the evidence of the tokens that it is part of."""
        words, tokens = self.source_words(rows), self.tokens(rows)
        pairs = prepared.tally.gather(tokens.words)
        _, known = sum_tokens(tokens, pairs, pairs.counts, len(prepared.sizes))
        scale = (1 + known) ** -self.damping
        width = max(words.distinct, 1)
        entries, entry_of = np.unique(
            run_of_each(words.starts) * width + words.ids, return_inverse=True
        )
        positions, ids, shares = self._credits(words)
        owners, (first, *zeros) = entry_of[positions], prepared.channels
        each = Documents(
            tokens.words, np.arange(len(pairs.cuts)), np.arange(len(pairs.cuts) - 1, dtype=np.int32)
        )

        def credited(channel: Channel) -> Floats:
            table = self._present(prepared, channel, each, pairs)[0].T
            return np.stack(
                [np.bincount(owners, own[ids] * shares, len(entries)) for own in table], 1
            )

        evidence, row_of = credited(first) * scale[entries // width], entries // width
        absent = first.absent * scale * self._has_text(rows)
        for channel in zeros:
            order = credited(channel)
            if self._counts_absence:
                rule_out(evidence, order.clip(max=0))
            else:
                whole = self._present(prepared, channel, tokens, pairs)[0]
                rule_out(evidence, order, is_ruled_out(whole)[row_of])
            lacking = np.tile(channel.absent, (rows.size, 1))
            np.add.at(lacking, row_of, order.clip(0))
            rule_out(absent, lacking * self._has_text(rows) * self._counts_absence)
        yield Reasons(self.columns[0], unpacked(words.words), entries % width, evidence, row_of)
        if self._counts_absence:
            yield Reasons(
                self.columns[0], ["(absent words)"], np.zeros(rows.size, np.int32), absent
            )

    def unfamiliar(self, prepared: Denominators, rows: Rows) -> Iterator[tuple[str, float]]:
        tokens = self.tokens(rows)
        if self.words == 1 and len(tokens.ids) and self.vocabulary is None:
            unknown = np.diff(prepared.tally.gather(tokens.words).cuts) == 0
            yield self.columns[0], unknown[tokens.ids].mean() ** 2  # Some new words are normal.

    def describe(
        self, tally: WordTally, sizes: Floats, columns: Mapping[str, Column]
    ) -> Iterator[dict[str, Any]]:
        words, pairs = tally.store.contents()
        tokens = tally.tables["tokens"][:, 0]
        carried = _token_information(Pairs(*pairs), tokens, sizes.sum())
        telling = _telling_words(words, Pairs(*pairs), tokens)
        length = tally.tables["tokens"].sum() / sizes.sum()
        for family, alpha, weight in self._terms:
            yield describing.described(
                self.columns,
                family,
                {"alpha": alpha},
                weight,
                float(carried * length * (1 + length) ** -self.damping),
                view=self.view,
                values=tally.distinct,
                words=telling,
            )

    @property
    def view(self) -> str:
        if self.words:
            return {1: "words", 2: "word pairs"}.get(self.words, f"word {self.words}-grams")
        return "character {}- to {}-grams".format(*self.characters)

    def _tokens(self, words: Documents) -> Documents:
        if self.words:
            tokens = words.word_grams(self.words)
        else:
            tokens = words.once_each() if self.presence else words
            tokens = tokens.character_grams(*self.characters)[0]
        if self.vocabulary is not None:
            tokens = tokens.keep(np.diff(self._allowed.gather(tokens.words).cuts) > 0)
        return tokens.once_each() if self.presence else tokens

    def _credits(self, words: Documents) -> tuple[Integers, Integers, Floats]:
        """For each occurrence of a token: a word that it came from, its number, and the share."""
        if self.words:
            tokens = words.word_grams(self.words)
            row_of = run_of_each(tokens.starts)
            firsts = np.arange(len(tokens.ids)) + (words.starts - tokens.starts)[row_of]
        else:
            tokens, ends = words.character_grams(*self.characters)
            row_of, firsts = run_of_each(tokens.starts), run_of_each(ends)
        span = max(self.words, 1)
        shares = np.full(len(firsts), 1 / span)
        if self.presence:
            keys = row_of * tokens.distinct + tokens.ids
            _, which, repeats = np.unique(keys, return_inverse=True, return_counts=True)
            shares /= repeats[which]
        return (
            (firsts[:, None] + np.arange(span)).ravel(),
            tokens.ids.repeat(span),
            shares.repeat(span),
        )

    def _present(
        self, prepared: Denominators, channel: Channel, documents: Documents, pairs: Pairs
    ) -> tuple[Floats, Floats]:
        values: Any = 0.0
        for family, alpha, weight in self._terms:
            values = values + weight * seen_values(
                family, alpha, pairs, prepared.sizes, channel.log
            )
        sums, known = sum_tokens(documents, pairs, values, len(prepared.sizes))
        return sums + known * channel.unseen, known

    def _has_text(self, rows: Rows) -> Array:
        """A missing text gives no evidence, not the evidence of every word being absent."""
        return rows.present(self.columns[0])[:, None]

    @cached_property
    def _terms(self) -> list[tuple[str, float, float]]:
        return list(zip(self.likelihoods, self.alphas, self.weights, strict=True))

    @cached_property
    def _counts_absence(self) -> bool:
        return any(LIKELIHOODS[family].counts_absence for family in self.likelihoods)

    @cached_property
    def _allowed(self) -> WordTally:
        allowed, words = WordTally(), self.vocabulary or []
        allowed.add(Pairs.of(np.ones((1, len(words)))).part(packed(words)))
        return allowed


def _token_information(pairs: Pairs, tokens: Floats, rows: float) -> float:
    """What a token tells of the class, in decibans.

    As counted, every rare token would seem to tell all, so each is judged without one occurrence.
    In a few rows hardly any token recurs, and a share of the counted figure has to serve.
    """
    total = max(tokens.sum(), 1e-300)
    everywhere, shares = pairs.totals()[run_of_each(pairs.cuts)], tokens[pairs.classes] / total

    def gain(left_out: Any, strength: float) -> float:
        ratios = ((pairs.counts - left_out) / shares + strength) / (
            everywhere - left_out + strength
        )
        return float((pairs.counts * np.log(ratios)).sum() / total * DECIBANS)

    held_out = max(gain(pairs.counts.clip(max=1), strength) for strength in (2.0, 32.0))
    return max(held_out, gain(0.0, 0.0) / (1 + rows), 0.0)


def _telling_words(words: bytes, pairs: Pairs, tokens: Floats) -> list[list[dict[str, Any]]]:
    """Per class, the words that most set it apart."""
    token_of, own = run_of_each(pairs.cuts), tokens[pairs.classes]
    everywhere, total = pairs.totals()[token_of], max(tokens.sum(), 1e-300)
    elsewhere = (everywhere - pairs.counts + 0.5) / (total - own + 1)
    decibans = np.log((pairs.counts + 0.5) / (own + 1) / elsewhere) * DECIBANS
    merit = decibans * np.sqrt(pairs.counts)  # Neither the rarest words nor the commonest.
    order = np.lexsort((-merit, pairs.classes))
    ends = np.flatnonzero(np.frombuffer(b"\0" + words, np.uint8) == 0)
    firsts = pairs.classes[order].searchsorted(np.arange(len(tokens) + 1))
    return [
        [
            {
                "word": words[ends[token_of[k]] : ends[token_of[k] + 1] - 1].decode(
                    errors="replace"
                ),
                "count": float(pairs.counts[k]),
                "decibans": float(decibans[k]),
            }
            for k in order[first:end][: describing.SHOWN_WORDS]
        ]
        for first, end in pairwise(firsts)
    ]
