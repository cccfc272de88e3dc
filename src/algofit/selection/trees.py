"""Training extremely randomized trees with scikit-learn, and converting them to a ``Forest``."""

from dataclasses import replace

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from algofit.networks.forests import Forest
from algofit.pieces.landscape import Floats

_SPLIT_FEATURE_FRACTION = 0.3  # considered at each split
_MIN_LEAF_SIZE, _MAX_LEAVES = 2, 2000
_MISSING_RANK_FRACTION = -0.25  # NaN ranks far below 0, so that random splits often isolate it


def grow_forest(
    features: Floats, targets: Floats, tree_count: int, seed: int
) -> tuple[Forest, Floats]:
    """Return a forest that is fitted to `targets`, with empty costs, and its feature importances.

    The trees split on ranks, so that heavy tails do not attract the uniformly random thresholds.
    """
    ordered, value_counts = np.sort(features, axis=0), (~np.isnan(features)).sum(axis=0)
    ranks = np.column_stack(
        [np.searchsorted(*pair) for pair in zip(ordered.T, features.T, strict=True)]
    )
    missing_rank = _MISSING_RANK_FRACTION * len(ranks)
    ranks = np.where(np.isnan(features), missing_rank, ranks).astype(np.float32)
    options = {"max_features": _SPLIT_FEATURE_FRACTION if features.shape[1] > 10 else None}
    options |= {"min_samples_leaf": max(_MIN_LEAF_SIZE, len(ranks) // _MAX_LEAVES)}
    with config_context(skip_parameter_validation=True):
        trees = [
            ExtraTreeRegressor(**options, random_state=tree_seed)
            .fit(ranks, targets, check_input=False)
            .tree_
            for tree_seed in np.random.default_rng(seed).integers(2**32, size=tree_count)
        ]
    offsets = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
    children = np.concatenate(
        [
            np.c_[tree.children_left, tree.children_right] + offset
            for tree, offset in zip(trees, offsets, strict=True)
        ]
    )
    columns = np.concatenate([tree.feature for tree in trees])
    is_inner = columns >= 0
    node_references = np.where(is_inner, is_inner.cumsum() - 1, -(~is_inner).cumsum())
    node_references = node_references.astype(np.int32)
    columns = columns[is_inner]
    thresholds = np.concatenate([tree.threshold for tree in trees])[is_inner]

    # Map each rank threshold to the midpoint of the feature values on either side of it.
    below = ordered[np.clip(thresholds.astype(int), 0, value_counts[columns] - 1), columns]
    greater = np.array([np.searchsorted(column, column, "right") for column in ordered.T]).T
    above_ranks = greater[np.maximum(thresholds, 0).astype(int), columns]
    above = ordered[np.minimum(above_ranks, value_counts[columns] - 1), columns]
    leaf_nodes = np.column_stack([tree.apply(ranks) for tree in trees]) + offsets
    leaves = -1 - node_references[leaf_nodes].ravel()
    forest = Forest(
        node_references[offsets],
        node_references[children[is_inner]],
        columns.astype(np.int32),
        np.where(thresholds < 0, -np.inf, below / 2 + above / 2),
        np.append(0, np.bincount(leaves).cumsum()).astype(np.int32),
        (np.argsort(leaves, kind="stable") // tree_count).astype(np.int32),
        np.empty((0, 0), np.float32),
    )
    gains = sum(tree.compute_feature_importances(normalize=False) for tree in trees)
    return forest, np.asarray(gains / (np.sum(gains) or 1))


def predict_costs(forest: Forest, costs: Floats, rows: Floats) -> Floats:
    """Return the predictions for the feature vectors `rows`, given the training `costs`."""
    with_costs = replace(forest, costs=costs)  # type: ignore[arg-type]
    return np.concatenate(
        [with_costs.predict_costs(rows[k : k + 256]) for k in range(0, len(rows), 256)]
    )
