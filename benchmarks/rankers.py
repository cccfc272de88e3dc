"""The ranking baselines of Gasse et al. (2019). Each fits a scoring function to samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from algofit.networks.samples import Sample

# A candidate is labelled good if it reaches this fraction of the best score (Khalil et al. 2016).
_GOOD_SCORE_FRACTION = 0.8


@dataclass
class TreeScorer:
    """A sum of scikit-learn trees, called directly because input validation dominates the time."""

    trees: list[Any]

    def __call__(self, table: Any) -> np.ndarray:
        features = table.features.astype(np.float32)
        return sum(tree.predict(features) for tree in self.trees).ravel()


@dataclass
class BoosterScorer:
    """A scoring function backed by a LightGBM booster."""

    booster: Any

    def __call__(self, table: Any) -> np.ndarray:
        return self.booster.predict(table.features, num_threads=1)


@dataclass
class LinearScorer:
    """A linear scoring function."""

    weights: np.ndarray

    def __call__(self, table: Any) -> np.ndarray:
        return table.features @ self.weights


def fit_extra_trees(samples: list[Sample]) -> TreeScorer:
    """Fit a regression of the scores relative to each node's best score (Alvarez et al. 2017)."""
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(100, min_samples_leaf=5, random_state=0)
    forest.fit(
        _stack_features(samples),
        np.concatenate([_compute_relative_scores(sample) for sample in samples]),
    )
    return TreeScorer([estimator.tree_ for estimator in forest.estimators_])


def fit_svm_rank(samples: list[Sample]) -> LinearScorer:
    """Fit a linear SVM to feature differences of good and bad candidates (Joachims 2002)."""
    from sklearn.svm import LinearSVC

    pairs = []
    for sample in samples:
        features = sample.observation.features
        is_good = _compute_relative_scores(sample) >= _GOOD_SCORE_FRACTION
        pairs += [better - worse for better in features[is_good] for worse in features[~is_good]]
    signs = np.resize([1, -1], len(pairs))
    svm = LinearSVC(C=0.1, fit_intercept=False).fit(np.array(pairs) * signs[:, None], signs)
    return LinearScorer(svm.coef_[0])


def fit_lambda_mart(samples: list[Sample]) -> BoosterScorer:
    """Fit boosted trees that rank good candidates first (Burges 2010; Hansknecht et al. 2018)."""
    from lightgbm import LGBMRanker

    labels = np.concatenate(
        [_compute_relative_scores(sample) >= _GOOD_SCORE_FRACTION for sample in samples]
    ).astype(int)
    ranker = LGBMRanker(num_leaves=10, random_state=0, verbose=-1)
    ranker.fit(_stack_features(samples), labels, group=[len(sample.expert) for sample in samples])
    return BoosterScorer(ranker.booster_)


def _stack_features(samples: list[Sample]) -> np.ndarray:
    return np.concatenate([sample.observation.features for sample in samples])


def _compute_relative_scores(sample: Sample) -> np.ndarray:
    return sample.expert / sample.expert.max()


RANKERS = {"extra trees": fit_extra_trees, "SVMrank": fit_svm_rank, "LambdaMART": fit_lambda_mart}
