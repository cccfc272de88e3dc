"""Tuning the relaxation factor of successive over-relaxation (SOR) for a class of linear systems.

The solver is compiled code, and the iteration count has no simple piecewise form. algofit reports
the line at which tracing fails, and falls back to racing.
"""

import numpy as np
from scipy.linalg import solve_triangular

import algofit

SIZE, MAX_ITERATIONS = 20, 1000


@algofit.family(omega=(1.0, 1.99), bounds=(0, MAX_ITERATIONS))
def iterations(system, omega=1.0):
    """Return the iterations needed for a relative residual of 1e-8. ``omega=1`` is Gauss-Seidel."""
    matrix, target = system
    splitting = np.tril(matrix, -1) + np.diag(matrix.diagonal() / omega)
    guess, residual = np.zeros(SIZE), target
    for count in range(MAX_ITERATIONS):
        if np.linalg.norm(residual) <= 1e-8 * np.linalg.norm(target):
            return count
        guess = guess + solve_triangular(splitting, residual, lower=True)
        residual = target - matrix @ guess
    return MAX_ITERATIONS


def generate_heat_systems(count, seed):
    """Return `count` 1-D Laplacians with small diagonal shifts, each with a right-hand side."""
    rng = np.random.default_rng(seed)
    laplacian = 2 * np.eye(SIZE) - np.eye(SIZE, k=1) - np.eye(SIZE, k=-1)
    shifts = rng.uniform(0, 0.002, count)
    return [(laplacian + shift * np.eye(SIZE), rng.normal(size=SIZE)) for shift in shifts]


if __name__ == "__main__":
    fit = algofit.tune(iterations, generate_heat_systems(30, seed=0), max_runs=120)
    print(fit)
