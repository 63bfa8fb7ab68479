"""Many columns of numbers that are mostly 0, as one Arrow column of (index, value) lists."""

import numpy as np
import pyarrow as pa

from deciban import buffers
from deciban.buffers import Floats, Integers
from deciban.csr import Csr


def packed(starts: Integers, indices: Integers, values: Floats) -> pa.Array:
    """From the arrays of a CSR matrix."""
    parts = buffers.from_numpy(indices.astype(np.int32, copy=False)), buffers.from_numpy(values)
    cells = pa.StructArray.from_arrays(parts, ["index", "value"])
    return pa.LargeListArray.from_arrays(buffers.from_numpy(starts.astype(np.int64)), cells)


def unpacked(array: pa.Array, columns: int) -> Csr:
    indices, values = map(buffers.values, array.flatten().flatten())
    starts = buffers.values(array.offsets) if len(array) else np.zeros(1, np.int64)
    return Csr(starts - starts[0], indices, values, columns)
