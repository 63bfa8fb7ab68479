"""The program's blocks on the estimators' matrices, which may be sparse."""

from functools import cached_property
from typing import Any

import numpy as np

from deciban import _core
from deciban._core import Transform
from deciban.buffers import Floats
from deciban.columns.rows import Inputs
from deciban.naive_bayes import sparse
from deciban.naive_bayes.chunks import CELLS
from deciban.naive_bayes.matrices import Cells
from deciban.naive_bayes.sparse import SparseRows
from deciban.program.blocks import Linear, Lookup, Quadratic

POSITIONAL = Inputs(())
"""The inputs of a block whose matrix is given as it is."""

_FAR_FROM_ZERO = 30
"""In units of a parabola's scale. Past this, evidence relative to a zero loses digits."""


class MatrixScorer:
    def __init__(self, block: Lookup | Linear | Quadratic) -> None:
        self._block = block

    def add(self, cells: Cells, scores: Floats) -> int:
        """Add the rows' evidence to `scores`, and return the kernel's flags."""
        block = self._block
        if not isinstance(cells, SparseRows):
            return block.add_matrix(_core.Matrix(cells), scores)
        if isinstance(block, Linear):
            return sparse.add_lines(cells, block, scores)
        far, line, bend = self._around_zero
        flaws = sparse.add(cells, bend, scores, Transform.SQUARE)
        sparse.add_lines(cells, line, scores)
        if len(far):
            stored, step = cells.checked()[:, far], CELLS // len(far) + 1
            for first in range(0, len(scores), step):
                rows = slice(first, first + step)
                self._far.add_matrix(_core.Matrix(stored[rows].toarray()), scores[rows])
        return flaws

    @cached_property
    def _around_zero(self) -> tuple[Any, Linear, Floats]:
        """The parabolas as polynomials, so that only stored cells cost anything.

        Columns that lie far from zero in some class are left out, to be scored in full. They are
        stored in nearly all of that class's rows, so there are few of them.
        """
        curves = self._block
        assert isinstance(curves, Quadratic)
        is_near = (abs(curves.centre * curves.scale) < _FAR_FROM_ZERO).all(0)
        centre, scale = curves.centre, curves.scale * is_near
        at_zero = np.asfortranarray(curves.peak * is_near - (centre * scale) ** 2)
        line = Linear(POSITIONAL, at_zero, np.asfortranarray(2 * centre * scale**2))
        self._far = Quadratic(
            POSITIONAL, *(table[:, ~is_near] for table in (curves.peak, centre, curves.scale))
        )
        return np.flatnonzero(~is_near), line, np.asfortranarray(-(scale**2))
