"""The block of a text: a sum over its tokens."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from deciban import _core
from deciban._core import Documents
from deciban.buffers import Floats, run_of_each
from deciban.columns.cells.words import unpacked
from deciban.columns.features.kinds import Feature, Label, Tokens
from deciban.columns.rows import Rows
from deciban.csr import Csr
from deciban.program.blocks import Block, Contributions, is_ruled_out, rule_out

ABSENT_WORDS = "(absent words)"


class TokenSum(Block, frozen=True):
    """constant + Σ (values[token] + per_token) / (1 + known)^damping, over the known tokens."""

    feature: Tokens
    words: bytes | None
    """The tokens of `values`; None for those of the rows that it was compiled for."""
    values: Csr
    per_token: Floats
    constant: Floats | None
    """The evidence of a text without any token. A missing text has none."""
    damping: float
    zeros: "TokenSum | None" = None
    """Counts the factors that are zero; see `rule_out`."""

    @property
    def features(self) -> Sequence[Feature]:
        return [self.feature]

    def add(self, rows: Rows, scores: Floats) -> None:
        kernel = self._kernel
        kernel.add(self.feature.read(rows, kernel.vocabulary), self.damping, scores)
        if self.constant is not None:
            scores += self._constants(rows)
        if self.zeros:
            self.zeros.add(rows, order := np.zeros_like(scores))
            rule_out(scores, order)

    def explain(self, rows: Rows) -> Contributions:
        """Each distinct word of a row gets the evidence of the tokens that it is part of."""
        feature, shape = self.feature, (rows.size, len(self.per_token))
        words, tokens = feature.words(rows), feature.read(rows)
        width = max(words.distinct, 1)
        entries, entry_of = np.unique(run_of_each(words.starts) * width + words.ids, False, True)
        positions, ids, shares = feature.credits(words)
        owners = entry_of[positions]

        def credited(block: TokenSum) -> Floats:
            by_class = block.of_each(tokens.words, tokens.distinct).T
            sums = [np.bincount(owners, each[ids] * shares, len(entries)) for each in by_class]
            return np.stack(sums, 1, dtype=np.float64)

        row, code = np.divmod(entries, width)
        scale = (1 + self._kernel.known(tokens, np.zeros(shape))) ** -self.damping
        evidence, absent = credited(self) * scale[row, None], self._constants(rows)
        if self.zeros and self.constant is None:
            self.zeros.add(rows, whole := np.zeros(shape))
            rule_out(evidence, credited(self.zeros), is_ruled_out(whole)[row])
        elif self.zeros:
            order, lacking = credited(self.zeros), self.zeros._constants(rows)
            rule_out(evidence, order.clip(max=0))
            np.add.at(lacking, row, order.clip(0))
            rule_out(absent, lacking)
        if self.constant is not None:
            row, evidence = np.append(row, np.arange(rows.size)), np.vstack([evidence, absent])
            code = np.append(code, np.full(rows.size, -1))
        names = [*unpacked(words.words), ABSENT_WORDS]

        def label(term: int, code: int) -> Label:
            return feature.label(names[code], rows.columns)

        return Contributions(row, 0 * row, code, evidence, label, (feature.column, len(row)))

    def of_each(self, words: bytes, count: int) -> Floats:
        """These `count` tokens × classes: their evidence, before any damping."""
        numbers, table = np.arange(count + 1), np.zeros((count, len(self.per_token)))
        self._kernel.add(Documents(words, numbers, numbers[:-1]), 0, table)
        return table

    def _constants(self, rows: Rows) -> Floats:
        constant = 0 * self.per_token if self.constant is None else self.constant
        return constant * rows.present(self.feature.column)[:, None]

    @cached_property
    def _kernel(self) -> _core.TokenTable:
        return _core.TokenTable(self.words, *self.values.arrays, self.per_token)
