"""A perceptron with one hidden layer that adds a correction to a prior score, and its trainer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Weights
from algofit.networks.samples import Sample

_HIDDEN_WIDTH = 16
# The targets are the expert's scores to this power, so a near-optimal choice has a small loss.
_TARGET_EXPONENT = 4
# The penalty is added to the summed loss, so with few samples the scores stay near the prior.
_L2_WEIGHT = 4.0
_MAX_ITERATIONS = 150


class CandidateTable(NamedTuple):
    """One row of `features` for each of `candidates`. Column 0 is the prior score."""

    candidates: NDArray[np.int64]
    features: NDArray[np.float64]

    def scores(self, weights: Weights) -> Any:
        return evaluate_mlp(weights, self.features)[0]


def evaluate_mlp(weights: Weights, features: Any) -> tuple[Any, Any]:
    """Return the score of each row of `features` under `weights`, and the hidden activations."""
    hidden = (features @ weights["hidden"] + weights["bias"]).clip(min=0)
    return features[:, 0] + features @ weights["direct"] + hidden @ weights["output"], hidden


def train_mlp(
    samples: Sequence[Sample],
    validation_samples: Sequence[Sample],
    initial_weights: Weights | None,
    rng: np.random.Generator,
    should_continue: Callable[[], bool],
) -> Weights:
    """Return the weights that minimize the regularized loss on `samples`, found by L-BFGS.

    Training is fast, so it ignores `validation_samples`, `initial_weights` and `should_continue`:
    it always starts from random weights and never stops early.
    """
    from scipy.optimize import minimize  # imported lazily, because only training needs it

    loss = CrossEntropyLoss(samples)
    feature_count = loss.features.shape[1]
    random_weights = {
        "hidden": rng.normal(0, feature_count**-0.5, (feature_count, _HIDDEN_WIDTH)),
        "bias": np.zeros(_HIDDEN_WIDTH),
        "output": rng.normal(0, 0.1, _HIDDEN_WIDTH),
        "direct": np.zeros(feature_count),
    }
    end_offsets = np.cumsum([array.size for array in random_weights.values()])

    def unpack_weights(vector: NDArray[np.float64]) -> Weights:
        parts = zip(random_weights.items(), np.split(vector, end_offsets[:-1]), strict=True)
        return {name: part.reshape(array.shape) for (name, array), part in parts}

    def pack_weights(weights: Weights) -> NDArray[np.float64]:
        return np.concatenate([weights[name].ravel() for name in random_weights])

    def compute_objective(vector: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value, gradient = loss(unpack_weights(vector))
        penalty = _L2_WEIGHT / 2 * float(vector @ vector)
        return value + penalty, pack_weights(gradient) + _L2_WEIGHT * vector

    options = {"maxiter": _MAX_ITERATIONS}
    start = pack_weights(random_weights)
    result = minimize(compute_objective, start, method="L-BFGS-B", jac=True, options=options)
    return unpack_weights(result.x)


class CrossEntropyLoss:
    """The summed cross-entropy of the softmax against the expert's sharpened scores."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.features = np.concatenate([sample.observation.features for sample in samples])
        sharpened = [
            (sample.expert / sample.expert.max()) ** _TARGET_EXPONENT for sample in samples
        ]
        self.targets = np.concatenate([scores / scores.sum() for scores in sharpened])
        self._sizes = np.array([len(scores) for scores in sharpened])
        self._starts = np.cumsum(self._sizes) - self._sizes

    def __call__(self, weights: Weights) -> tuple[float, Weights]:
        """Return the loss at `weights`, and its gradient."""
        scores, hidden = evaluate_mlp(weights, self.features)
        log_probabilities = scores - np.logaddexp.reduceat(scores, self._starts).repeat(self._sizes)
        score_gradient = np.exp(log_probabilities) - self.targets
        hidden_gradient = np.outer(score_gradient, weights["output"]) * (hidden > 0)
        gradient = {
            "hidden": self.features.T @ hidden_gradient,
            "bias": hidden_gradient.sum(axis=0),
            "output": score_gradient @ hidden,
            "direct": score_gradient @ self.features,
        }
        return -float(self.targets @ log_probabilities), gradient
