"""What takes the place of a column in the rows that lack it."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from deciban.buffers import Array, Flags, Floats
from deciban.columns.features.kinds import Feature
from deciban.columns.rows import Rows
from deciban.program.blocks import Block, Contributions, Lookup
from deciban.program.program import Program, lookups_first


class StandInBlock(Struct, frozen=True, eq=False):
    """A row that lacks its column has the rest of its evidence weighed anew, and gets some more.

    Where a row lacks several columns, their tables add. Each one's factors and offsets already
    calibrate the whole row, so of those it takes the mean, weighted by `gain`.
    """

    gain: float
    factors: Floats
    """For each of the program's `parts`."""
    offsets: Floats
    tables: Lookup | None
    """Over other columns, each of which has a term of its own to be explained with."""


class _Scaled(Block, frozen=True):
    block: Block
    factors: Array
    """Rows × 1."""

    @property
    def features(self) -> Sequence[Feature]:
        return self.block.features

    def add(self, rows: Rows, scores: Floats) -> None:
        self.block.add(rows, evidence := np.zeros(scores.shape))
        with np.errstate(over="ignore", invalid="ignore"):  # As quiet as the kernels.
            scores += evidence * self.factors

    def explain(self, rows: Rows) -> Contributions:
        part = self.block.explain(rows)
        with np.errstate(over="ignore"):
            return part._replace(evidence=part.evidence * self.factors[part.row])


def standing_in(program: Program, needed: Sequence[tuple[StandInBlock, Flags]]) -> Program:
    """The program for just some rows, from each stand-in that they need and the rows that do."""
    gains = np.array([stand_in.gain * lacks for stand_in, lacks in needed])
    shares = gains / gains.sum(0).clip(1e-300)
    changes = np.array([stand_in.factors - 1 for stand_in, _ in needed])
    offsets = np.array([stand_in.offsets for stand_in, _ in needed])
    factors = 1 + np.einsum("si,sp->pi", shares, changes)[..., None]
    blocks = [_Scaled(program.parts[at], factors[at]) for at in lookups_first(program.parts)]
    blocks += [_Scaled(s.tables, lacks[:, None] * 1.0) for s, lacks in needed if s.tables]
    intercept = program.intercept + np.einsum("si,sc->ic", shares, offsets)
    return structs.replace(program, intercept=intercept, blocks=blocks)
