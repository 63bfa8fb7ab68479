"""Sparse tables of tokens by classes."""

from typing import NamedTuple

import numpy as np

from deciban.buffers import Array, Flags, Integers, run_of_each


class Csr(NamedTuple):
    """Token t has `data[k]` in class `indices[k]`, for k from `indptr[t]` to `indptr[t + 1]`."""

    indptr: Integers
    indices: Integers
    data: Array

    def totals(self) -> Array:
        """Each token's sum over all classes."""
        return np.bincount(run_of_each(self.indptr), self.data, len(self.indptr) - 1)

    def is_known(self) -> Flags:
        return self.indptr[1:] > self.indptr[:-1]
