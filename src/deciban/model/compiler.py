"""From counts to a program: all of it where that pays, and else what the rows at hand touch."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from deciban.buffers import Floats
from deciban.families.statistics import Statistics
from deciban.features.rows import Rows
from deciban.model.plan import Plan
from deciban.model.prior import log_prior
from deciban.scoring.blocks import Block
from deciban.scoring.program import Classes, Program, flattened

_COUNTS_PER_ROW = 1000
"""Compiling for one row takes about as long as so many counts do in a whole program."""


class Compiler:
    """It serves one state of the counts, and is dropped when they change."""

    def __init__(
        self, plan: Plan, classes: Classes, statistics: Sequence[Statistics], sizes: Floats
    ) -> None:
        self._plan, self._classes, self._statistics, self._sizes = plan, classes, statistics, sizes
        self._prior = self._under(plan.prior)
        self._whole: dict[int, Block] = {}
        self._frozen: Program | None = None
        self._single_rows = 0

    def frozen(self) -> Program:
        """The program for any rows."""
        if self._frozen is None:
            blocks = flattened(map(self._block, range(len(self._statistics))))
            self._frozen, self._whole = self._program(blocks), {}
        return self._frozen

    def program(self, rows: Rows) -> Program:
        """A program that serves at least these rows. Every kind gives the same probabilities.

        Single rows get the frozen one once they have cost as much as it will. So a loop that learns
        every row never pays for it, and nor does a process that scores one message.
        """
        if rows.size == 1:
            if self._frozen or (self._single_rows and self._has_paid()):
                return self._frozen or self.frozen()
            self._single_rows += 1
        both = enumerate(zip(self._plan.families, self._statistics, strict=True))
        return self._program(
            [
                family.compile(own, self._sizes, rows)
                if rows.size == 1 or own.is_sparse
                else self._block(at)
                for at, (family, own) in both
            ]
        )

    def with_prior(self, program: Program, prior: str | dict[str, float]) -> Program:
        logarithms, intercept = self._under(prior)
        return structs.replace(program, log_prior=logarithms, intercept=intercept)

    def _has_paid(self) -> bool:
        return self._single_rows * _COUNTS_PER_ROW >= sum(own.size for own in self._statistics)

    def _block(self, at: int) -> Block:
        whole = self._whole
        if at not in whole:
            whole[at] = self._plan.families[at].compile(self._statistics[at], self._sizes)
        return whole[at]

    def _program(self, blocks: list[Block]) -> Program:
        return Program(self._classes, self._plan.columns, *self._prior, blocks)

    def _under(self, prior: str | dict[str, float]) -> tuple[Floats, Floats]:
        logarithms, offsets = log_prior(prior, self._classes, self._sizes), self._plan.offsets
        if not offsets:
            return logarithms, logarithms[None]
        return logarithms, logarithms + np.array(
            [[offsets.get(key, 0.0) for key in self._classes.places]]
        )
