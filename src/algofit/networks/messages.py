"""Kernels that aggregate messages. They skip bounds checks, as the readers validate the graphs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.kernel import kernel

_Rows = NDArray[Any]


@kernel
def sum_segments(x: _Rows, index: NDArray[np.int64], count: int) -> _Rows:
    """Return `count` rows, of which row k is the sum of ``x[index == k]``."""
    sums = np.zeros((count, x.shape[1]), x.dtype)
    for row in range(len(index)):
        target = np.uint64(index[row])
        for k in range(x.shape[1]):
            sums[target, k] += x[row, k]
    return sums


@kernel
def compute_segment_max(x: _Rows, index: NDArray[np.int64], count: int) -> _Rows:
    """Return `count` rows, of which row k is the maximum of ``x[index == k]``, or 0 if empty."""
    maxima, has_value = np.zeros((count, x.shape[1]), x.dtype), np.zeros(count, np.bool_)
    for row in range(len(index)):
        target = np.uint64(index[row])
        for k in range(x.shape[1]):
            maxima[target, k] = (
                max(maxima[target, k], x[row, k]) if has_value[target] else x[row, k]
            )
        has_value[target] = True
    return maxima


@kernel
def multiply_sparse(x: _Rows, starts: _Rows, columns: _Rows, values: _Rows) -> _Rows:
    """Return ``A @ x`` for the CSR matrix A that `starts`, `columns` and `values` define."""
    sums = np.zeros((len(starts) - 1, x.shape[1]), x.dtype)
    for row in range(len(sums)):
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            for k in range(x.shape[1]):
                sums[row, k] += value * x[column, k]
    return sums


@kernel
def multiply_sparse_transposed(x: _Rows, starts: _Rows, columns: _Rows, values: _Rows) -> _Rows:
    """Return ``A.T @ x`` for the square CSR matrix A of `starts`, `columns` and `values`."""
    sums = np.zeros_like(x)
    for row in range(len(sums)):
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            for k in range(x.shape[1]):
                sums[column, k] += value * x[row, k]
    return sums
