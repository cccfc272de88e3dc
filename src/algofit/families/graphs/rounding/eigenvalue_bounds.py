"""Verification that a symmetric matrix has no eigenvalue below a small negative margin.

An iterative eigensolver can miss the smallest eigenvalue, so its estimate is not relied on. Both
methods require that the entrywise absolute value of the matrix has a spectral norm of at most 2,
and both account for their floating-point errors.
"""

import math
from typing import Any

import numpy as np

MAX_CHOLESKY_ROWS = 10_000
"""Larger matrices get a randomized test, whose error probability is below 1e-12, not a proof."""

_EPSILON = 2.0**-52
_PROBE_COUNT = 8
# All probes have a smaller component along a fixed direction with probability (0.8 * 0.02)**8.
_MIN_OVERLAP = 0.02
_MAX_NORM_GROWTH = 1.01


def verify_eigenvalue_bound(matrix: Any, margin: float, rng: np.random.Generator) -> bool:
    """Return whether the sparse `matrix` is verified to have no eigenvalue below ``-margin``."""
    if matrix.shape[0] <= MAX_CHOLESKY_ROWS:
        return verify_by_cholesky(matrix, margin)
    return verify_by_chebyshev(matrix, margin, rng)


def verify_by_cholesky(matrix: Any, margin: float) -> bool:
    """Return whether `matrix`, shifted by slightly less than `margin`, has a Cholesky factor.

    A floating-point factorisation that completes is exact for a matrix within ``(n + 1) * epsilon``
    times the trace, for any summation order (Demmel's bound, as in Rump 2006).
    """
    from scipy.linalg.lapack import dpotrf

    size = matrix.shape[0]
    trace = size * (2 + margin)
    dense = matrix.toarray().T  # symmetric; Fortran order lets LAPACK work in place
    dense[np.diag_indices(size)] += margin - (size + 2) * _EPSILON * trace
    factor, status = dpotrf(dense, lower=True, clean=False, overwrite_a=True)
    return bool(status == 0 and np.isfinite(factor.diagonal()).all())


def verify_by_chebyshev(matrix: Any, margin: float, rng: np.random.Generator) -> bool:
    """Return whether Gaussian probes stay bounded under Chebyshev polynomials of `matrix`.

    Eigenvalues of at least ``-0.8 * margin`` are mapped into [-1, 1], where the polynomials are at
    most 1. An eigenvalue below ``-margin`` is mapped above `threshold`. There the last polynomial
    is so large that a probe grows, unless all probes are nearly orthogonal to the eigenvector.
    """
    from scipy.sparse import eye_array

    size, shift = matrix.shape[0], 0.8 * margin
    doubled = 2 * ((2 - shift) * eye_array(size) - 2 * matrix).tocsr() / (2 + shift)
    threshold = 1 + 2 * (margin - shift) / (2 + shift)
    previous = rng.standard_normal((size, _PROBE_COUNT))
    max_norm = _MAX_NORM_GROWTH * _compute_max_norm(previous)
    degree = math.ceil(math.acosh(2 * max_norm / _MIN_OVERLAP) / math.acosh(threshold))
    # The total rounding error is at most error / (threshold - 1) times the last polynomial.
    error = 8 * _EPSILON * (np.diff(doubled.indptr).max() + 8) * max_norm
    if error / (threshold - 1) > _MIN_OVERLAP / 2:
        return False
    probes = doubled @ previous / 2
    for _ in range(degree):
        if not _compute_max_norm(probes) <= max_norm:
            return False
        previous, probes = probes, np.subtract(doubled @ probes, previous, out=previous)
    return True


def _compute_max_norm(columns: Any) -> float:
    return math.sqrt(np.einsum("ij,ij->j", columns, columns).max())
