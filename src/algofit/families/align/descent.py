"""Stochastic gradient ascent over sequence pairs, for the max-margin and posterior models."""

from collections.abc import Callable, Sequence

import numpy as np

from algofit.pieces.landscape import Floats
from algofit.pieces.optimum import Sample

_BATCH_SIZE = 8
_TRAINING_TIME_FRACTION = 0.7  # of the remaining budget


def run_adagrad(
    sample: Sample,
    compute_gradient: Callable[[Floats, Sequence[int]], Floats],
    initial_weights: Floats,
    learning_rates: Floats,
    l2_weight: float,
    max_steps: int,
    max_epochs: int,
    project: Callable[[Floats], Floats] = lambda weights: weights,
) -> Floats:
    """Maximize with AdaGrad (Duchi et al. 2011), and return the mean of the later half of iterates.

    `compute_gradient(weights, batch)` returns the gradient summed over the pair indices in `batch`.
    `learning_rates` has one entry per weight; 0 fixes that weight. `l2_weight` is the precision of
    a normal prior centred on `initial_weights`. `project` maps the weights back into a convex set
    after each step.
    """
    pair_count, rng = len(sample.datas), np.random.default_rng(0)
    max_steps = min(max_steps, max(max_epochs * pair_count // _BATCH_SIZE, 20))
    order = np.concatenate(
        [rng.permutation(pair_count) for _ in range(max_steps * _BATCH_SIZE // pair_count + 1)]
    )
    weights = initial_weights.copy()
    squared_gradient_sums = np.zeros(len(initial_weights))
    reserved_s = (1 - _TRAINING_TIME_FRACTION) * sample.left_s()
    history = [initial_weights]
    for batch in order[: max_steps * _BATCH_SIZE].reshape(max_steps, _BATCH_SIZE).tolist():
        if sample.left_s() < reserved_s:
            break
        prior_gradient = l2_weight * _BATCH_SIZE / pair_count * (weights - initial_weights)
        batch_gradient = compute_gradient(weights, batch) - prior_gradient
        squared_gradient_sums += batch_gradient**2
        weights = project(
            weights + learning_rates * batch_gradient / np.sqrt(squared_gradient_sums + 1)
        )
        history.append(weights)
    return np.asarray(np.mean(history[len(history) // 2 :], axis=0))


def build_symmetric_matrix(values: Floats, size: int) -> Floats:
    """Return the symmetric `size` x `size` matrix whose row-major upper triangle is `values`."""
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size)] = values
    return matrix + np.triu(matrix, 1).T


def fold_to_upper_triangle(counts: Floats) -> Floats:
    """Return the row-major upper triangle of `counts`, with entry (j, i) added to entry (i, j)."""
    return np.asarray((counts + np.tril(counts, -1).T)[np.triu_indices(len(counts))])
