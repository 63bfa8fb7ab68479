"""One view of a text column. Its terms differ in likelihood and smoothing, and share the counts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from msgspec import structs

from deciban import _core
from deciban._core import Documents
from deciban.buffers import Array, Floats
from deciban.columns.cells.words import normal_form, unpacked
from deciban.columns.column import TEXT_TYPES, Column
from deciban.columns.features.tokens import Tokens
from deciban.columns.rows import Rows
from deciban.csr import Csr
from deciban.families import token_evidence, token_summary
from deciban.families.base import Amount, Family, Request, Settings, each_by_folds, require
from deciban.families.baselines import Baseline, Monitor, Profiler
from deciban.families.descriptions import (
    Remarks,
    TermSummary,
    View,
    WordsTerm,
)
from deciban.families.leave_one_out import Evidence, Float32s, HeldOutRows
from deciban.families.likelihoods import LIKELIHOODS, Log, logs_for
from deciban.families.options import Text
from deciban.families.statistics import Labels, Part, WordCounts
from deciban.families.steps import Step
from deciban.program.token_sum import ABSENT_WORDS, TokenSum
from deciban.threads import in_order


class TextSettings(Settings, frozen=True):
    likelihoods: list[Literal["multinomial", "bernoulli", "complement"]]
    alphas: list[Amount]
    damping: Amount = 0.0
    """Evidence is divided by (1 + known tokens) to this power."""
    usual_length: Amount = 0.0
    length_power: Amount = 0.0
    """A document's tokens count (usual_length / (1 + its length)) to this power."""


class TextView(Family[Tokens, TextSettings, WordCounts]):
    settings_type, feature_type = TextSettings, Tokens
    reads, shares_weight = TEXT_TYPES, False

    @classmethod
    def plan(cls, name: str, columns: Sequence[str], request: Request) -> list[Self]:
        views = [view for column in columns for view in cls._views(name, column, request)]
        options = [request.families.get(view.columns[0]) for view in views]
        limited = [at for at, option in enumerate(options) if limits_vocabulary(option)]
        counted = request.count([views[at] for at in limited]) if limited else []
        for at, statistics in zip(limited, counted, strict=True):
            vocabulary = _commonest(statistics, options[at])
            feature = structs.replace(views[at].features[0], vocabulary=vocabulary)
            views[at] = cls(name, (feature,), views[at].weights, views[at].settings)
        return views

    @classmethod
    def _views(cls, name: str, column: str, request: Request) -> Iterator[Self]:
        """A view for each length of word n-grams, and one for character n-grams."""
        text, column_type = request.families.get(column), request.columns[column].type
        if not isinstance(text, Text):
            text = Text(family=text if text in LIKELIHOODS else None)
        tuning = None if column in request.weights else request.tuning  # Else it is the textbook's.
        longest, characters, presence = text.word_ngrams, text.character_ngrams, bool(text.presence)
        if tuning:
            first = request.sample().rows.head(tuning.text_preview)
            presence = text.presence is not False
            longest = tuning.word_ngrams if longest is None and column_type != "tokens" else longest
            is_open = characters is None and column_type == "text"
            if is_open and _mean_length(first, column) < tuning.short_text:
                characters = tuning.character_ngrams
        stop_words = {
            word if column_type == "tokens" else normal_form(word) for word in text.stop_words
        }
        rest = presence or text.family == "bernoulli", tuple(sorted(stop_words)), text.stem
        features = [
            Tokens(column, n + 1, (), *rest) for n in range(1 if longest is None else longest)
        ]
        features += [Tokens(column, 0, tuple(map(int, characters)), *rest)] if characters else []
        for feature in features:
            settings = TextSettings([text.family or "multinomial"], [request.textbook_alpha])
            if tuning and text.family != "bernoulli":
                # Of two classes, the complement is the same as the multinomial.
                if not text.family and request.sample().labels.classes > 2:
                    settings.likelihoods.append("complement")
                usual = 1 + float(np.diff(feature.read(first).starts).mean())
                settings = structs.replace(
                    settings,
                    damping=tuning.text_damping,
                    usual_length=usual,
                    length_power=tuning.length_power,
                )
            yield cls(name, (feature,), request.weights_of([column]), settings)

    def statistics(self) -> WordCounts:
        return WordCounts(tokens=1)

    def count(self, rows: Rows, labels: Labels) -> Part:
        documents, weights = self.features[0].read(rows), labels.weights
        if self.settings.usual_length:
            weights = weights * self._votes(documents)
        counts = Csr(*_core.count_tokens(documents, labels.codes, weights))
        tokens = np.bincount(counts.indices, counts.data, labels.classes)
        return {"words": documents.words, "counts": counts, "tokens": tokens[:, None]}

    def compile(self, statistics: WordCounts, sizes: Floats, rows: Rows | None = None) -> TokenSum:
        if rows is None or self.features[0].is_vast(rows):
            return self._block(statistics, sizes, *statistics.contents())
        counts = statistics.gather(self.features[0].read(rows).words)
        rows.known[statistics] = counts  # For `_unseen`, which is asked next.
        return self._block(statistics, sizes, None, counts)

    def _block(
        self, statistics: WordCounts, sizes: Floats, words: bytes | None, counts: Csr
    ) -> TokenSum:
        (feature,) = self.features
        tokens, distinct = statistics.tables["tokens"][:, 0], statistics.store.distinct

        def under(log: Log, limit: TokenSum | None = None) -> TokenSum:
            seen: Any = 0.0
            unseen: Any = 0.0
            for likelihood, alpha, weight in self._terms:
                seen = seen + weight * token_evidence.seen(likelihood, alpha, counts, sizes, log)
                unseen = unseen + weight * token_evidence.unseen(
                    likelihood, alpha, tokens, distinct, sizes, log
                )
            values = Csr(counts.indptr, counts.indices, seen)
            damping = self.settings.damping * (log is np.log or limit is not None)
            constant = self._constant(statistics, sizes, log)
            return TokenSum(feature, words, values, unseen, constant, damping, limit)

        log, *of_zeros = logs_for(min(self.settings.alphas))
        return under(log, *map(under, of_zeros))

    def leave_one_out(
        self, statistics: WordCounts, held_out: HeldOutRows
    ) -> tuple[Self, list[Evidence]]:
        """A term for each likelihood and smoothing, whose weights shape what a count is worth."""
        if not self.settings.usual_length:
            return self.weighted([1.0]), each_by_folds(self, statistics, held_out)
        alphas = [alpha * held_out.row_weight for alpha in held_out.tuning.text_alphas]
        terms = [
            (likelihood, alpha)
            for likelihood in dict.fromkeys(self.settings.likelihoods)
            for alpha in (alphas if held_out.alpha is None else [held_out.alpha])
        ]

        def evidence_of(piece: HeldOutRows) -> Float32s:
            documents = self.features[0].read(piece.rows)
            votes = self._votes(documents)
            return token_evidence.held_out(
                terms, self.settings.damping, documents, votes, statistics, piece
            )

        tables = np.concatenate(list(in_order(evidence_of, held_out.pieces)), 2)
        view = self._tuned(likelihoods=[name for name, _ in terms], alphas=[a for _, a in terms])
        evidence = [Evidence(table, expected=1 / len(terms)) for table in tables]
        return view.weighted([1.0] * len(terms)), evidence

    def monitor(self, statistics: WordCounts, sizes: Floats, rows: int) -> Monitor:
        per_row = statistics.tables["tokens"].sum() / sizes.sum()
        # As many tokens are still to come as were seen once (Good 1953), which is at most all.
        unseen = min(statistics.store.distinct / max(per_row * rows, 1), 1)
        baseline = Baseline(self.features[0], unseen=unseen, per_row=per_row)
        profiler = partial(self._profiler, statistics, sizes)
        return Monitor([baseline], profiler, partial(self._unseen, statistics))

    def _unseen(self, statistics: WordCounts, rows: Rows) -> list[Any]:
        counts = rows.known.get(statistics) or statistics.gather(self.features[0].read(rows).words)
        return [np.flatnonzero(~counts.is_known())]

    def _profiler(self, statistics: WordCounts, sizes: Floats) -> Profiler:
        """By the commoner tokens alone. A rare one's evidence is that of its own few rows."""
        return token_summary.profiler(self.compile(statistics, sizes), statistics, sizes.sum())

    def describe(self, statistics: WordCounts, sizes: Floats, view: View) -> Iterator[TermSummary]:
        (feature,), (words, counts) = self.features, statistics.contents()
        tokens = statistics.tables["tokens"][:, 0]
        length = tokens.sum() / sizes.sum()
        carried = token_summary.information(counts, tokens, sizes.sum(), view.row_weight) * length
        carried = float(carried * (1 + length) ** -self.settings.damping)
        telling = token_summary.telling_words(words, counts, tokens)
        details = feature.view, feature.length, statistics.store.distinct, telling
        for name, alpha, weight in self._terms:
            yield WordsTerm(feature, name, {"alpha": alpha}, weight, weight * carried, *details)

    def steps(self, statistics: WordCounts, sizes: Floats, row: Rows) -> Iterator[Step]:
        (feature,), ((name, alpha, _),) = self.features, self._terms
        likelihood, tokens = LIKELIHOODS[name], feature.read(row)
        distinct = statistics.store.distinct
        totals = sizes if likelihood.counts_absence else statistics.tables["tokens"][:, 0]
        words, counts = unpacked(tokens.words), statistics.table(tokens.words, tokens.distinct)[0]
        known = Counter(at for at in tokens.ids.tolist() if counts[:, at].any())
        for at, times in known.items():
            label = feature.label(words[at], row.columns)
            yield likelihood.step(
                feature.column, label, counts[:, at], totals, alpha, distinct, times
            )
        if likelihood.counts_absence and row.present(feature.column)[0] and len(known) < distinct:
            yield Step(
                feature.column,
                feature.label(ABSENT_WORDS, row.columns),
                lambda c: f"product of 1 - p over {distinct - len(known):,} tokens",
                token_evidence.all_but({words[at] for at in known}, alpha, statistics, sizes),
            )

    def outline(self, statistics: WordCounts, plain: bool) -> Remarks:
        return Remarks(self.settings.likelihoods[0] if plain else self.name)

    def validate(self, columns: Mapping[str, Column]) -> None:
        super().validate(columns)
        check_view(self.features[0])
        require(not (self.settings.damping and "bernoulli" in self.settings.likelihoods))

    def _votes(self, documents: Documents) -> Array:
        """How much each document's tokens count: less in a long one, which would drown the rest."""
        starts = documents.starts
        ratios = self.settings.usual_length / (1.0 + starts[1:] - starts[:-1])
        # Eighths add up exactly, and fit a narrow type in the model file.
        return np.minimum(np.maximum(np.rint(8 * ratios**self.settings.length_power), 1), 32) / 8

    def _constant(self, statistics: WordCounts, sizes: Floats, log: Log) -> Floats | None:
        terms = [term for term in self._terms if LIKELIHOODS[term[0]].counts_absence]
        if terms and (key := (log, *terms)) not in statistics.derived:
            statistics.derived[key] = sum(
                weight * token_evidence.absent(alpha, statistics, sizes, log)
                for _, alpha, weight in terms
            )
        return statistics.derived[key] if terms else None

    @cached_property
    def _terms(self) -> list[tuple[str, float, float]]:
        return list(zip(self.settings.likelihoods, self.settings.alphas, self.weights, strict=True))


def limits_vocabulary(option: Any) -> bool:
    return isinstance(option, Text) and bool(option.min_count or option.max_vocabulary)


def check_view(view: Any) -> None:
    """A model file may ask for no more than a user can."""
    Text(word_ngrams=view.length, character_ngrams=view.characters, stem=view.stem)


def _mean_length(rows: Rows, column: str) -> float:
    codes, cells = rows.distinct(column)
    return float(np.mean([len(str(cells[code])) for code in codes[codes >= 0]] or [0]))


def _commonest(statistics: WordCounts, text: Any) -> tuple[str, ...]:
    words, counts = statistics.contents()
    counted = zip((-counts.totals()).tolist(), unpacked(words), strict=True)
    ranked = sorted(pair for pair in counted if -pair[0] >= (text.min_count or 0))
    return tuple(sorted(word for _, word in ranked[: text.max_vocabulary]))
