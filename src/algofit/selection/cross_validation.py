"""Nested cross-validation of a selector: model selection never sees the test fold."""

from collections.abc import Sequence

import numpy as np

from algofit.core.errors import InputError
from algofit.core.progress import Progress
from algofit.pieces.landscape import Floats
from algofit.selection.model_selection import Ints, assign_random_folds, learn_selector
from algofit.selection.table_selector import simulate_selector
from algofit.selection.tables import PerformanceData
from algofit.storage.selection import CrossValidation

_FOLD_COUNT = 10


def cross_validate(
    performance: PerformanceData,
    groups: Sequence[str],
    weights: Floats,
    seed: int,
    jobs: int,
    progress: Progress,
) -> CrossValidation:
    """Return the selector's cross-validated score, aggregated with the instance `weights`.

    The folds are those of every repetition that `performance` records, or else random ones.
    """
    metric, labels = performance.layout.metric, np.array(groups)
    if len(set(groups)) < 2:
        raise InputError("`cv` needs at least two groups of instances", "add instances")
    repetitions = _assign_folds(performance, groups, seed)
    splits = [
        (k, folds == fold) for k, folds in enumerate(repetitions) for fold in np.unique(folds)
    ]
    scores = np.empty((len(repetitions), len(performance)))
    for number, (repetition, is_test) in enumerate(splits, 1):
        progress.stage(f"Cross-validating: fold {number} of {len(splits)}")
        learned = learn_selector(
            performance.take_rows(~is_test), labels[~is_test].tolist(), seed, jobs
        )
        test_rows = performance.take_rows(is_test)
        scores[repetition, is_test] = simulate_selector(learned.selector, test_rows)[0]
    selector_score = metric.combine(scores.ravel(), np.tile(weights, len(repetitions)))
    algorithm_scores = [metric.combine(column, weights) for column in performance.scores.T]
    single_best = max(algorithm_scores, key=lambda score: metric.sign * score)
    virtual_best = metric.combine(compute_best_scores(performance.scores, metric.sign), weights)
    return CrossValidation(
        folds=len(splits),
        instances=len(performance),
        single_best=single_best,
        virtual_best=virtual_best,
        selector=selector_score,
        gap_closed=(single_best - selector_score) / (single_best - virtual_best)
        if single_best != virtual_best
        else None,
    )


def compute_best_scores(scores: Floats, sign: int) -> Floats:
    """Return the best score in each row of `scores`. `sign` is 1 to maximize and -1 to minimize."""
    return np.asarray(sign * (sign * scores).max(axis=1))


def _assign_folds(performance: PerformanceData, groups: Sequence[str], seed: int) -> Ints:
    """Return each instance's fold, with a row for each repetition. No fold splits a group.

    A group takes the recorded fold of its first instance, unless that would empty a fold.
    """
    recorded = performance.folds[None]
    if performance.repeated_folds is not None:
        recorded = np.r_[recorded, performance.repeated_folds.T]
    _, first_rows, labels = np.unique(groups, return_index=True, return_inverse=True)
    merged = recorded[:, first_rows[labels]]
    keeps_folds = all(1 < len(set(a)) == len(set(b)) for a, b in zip(merged, recorded, strict=True))
    return (
        merged
        if recorded.min() >= 0 and keeps_folds
        else assign_random_folds(groups, _FOLD_COUNT, seed)[None]
    )
