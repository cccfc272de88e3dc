"""A learned sparse sketch for low-rank approximation (Indyk, Vakilian and Yuan 2019).

A CountSketch adds each row of a matrix, with a random sign, into one of a few buckets. Here each
row keeps its bucket, and its factor is tuned for matrices of one kind. The signs are the baseline.
"""

import numpy as np

import algofit

ROW_COUNT, COLUMN_COUNT, BUCKET_COUNT, RANK = 16, 30, 4, 3

_rng = np.random.default_rng(0)
ROW_BUCKETS = _rng.permutation(ROW_COUNT) % BUCKET_COUNT
SIGNS = {f"row{k}": float(sign) for k, sign in enumerate(_rng.choice([-1, 1], ROW_COUNT))}


@algofit.family(space=dict.fromkeys(SIGNS, (-1.0, 1.0)))
def excess_error(matrix, **factors):
    """Return the relative excess of the sketched approximation's error over the optimal error."""
    sketch = np.zeros((BUCKET_COUNT, ROW_COUNT))
    sketch[ROW_BUCKETS, np.arange(ROW_COUNT)] = [factors[name] for name in SIGNS]
    basis = np.linalg.svd(sketch @ matrix, full_matrices=False).Vh
    singular_values = np.linalg.svdvals(matrix @ basis.T)[:RANK]
    optimal_error = np.linalg.norm(np.linalg.svdvals(matrix)[RANK:])
    return np.sqrt((matrix**2).sum() - singular_values @ singular_values) / optimal_error - 1


def generate_recordings(count, seed):
    """Return `count` matrices in which fixed sensors mix three sources, with noise."""
    mixing = np.random.default_rng(1).normal(size=(ROW_COUNT, RANK))
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 0.3, (count, ROW_COUNT, COLUMN_COUNT))
    return list(mixing @ rng.normal(size=(count, RANK, COLUMN_COUNT)) + noise)


if __name__ == "__main__":
    fit = algofit.tune(excess_error, generate_recordings(60, seed=0), set=SIGNS, max_runs=800)
    print(fit)
