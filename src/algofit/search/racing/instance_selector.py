"""Selection of the instance-seed pair and the cap for a configuration's next run."""

import math
from collections.abc import Sequence

import numpy as np

from algofit.core.metric import GEOMETRIC_SHIFT
from algofit.runs.run import BASELINE, Changes, Request
from algofit.search.racing.encoding import Array, Encoding
from algofit.search.racing.run_history import RunHistory
from algofit.search.racing.thompson_sampler import ThompsonSampler

# A probe's cap is the predicted best time plus _CAP_STD_COUNT noise standard deviations on the log
# scale, and at least _MIN_CAP_FACTOR times that time.
_CAP_STD_COUNT = 0.5
_MIN_CAP_FACTOR = 1.3
# Raises the cap of a diagnostic probe, which rules out a failure cause only if it finishes.
_DIAGNOSTIC_CAP_FACTOR = 3.0
# Under a geometric mean, a pair's probability is inversely proportional to this power of its time.
_TIME_WEIGHT_EXPONENT = 0.5


class InstanceSelector:
    """Selects among the incumbent's instance-seed pairs.

    A diagnostic pair, on which a run can rule out a suspected failure cause, has priority.
    """

    def __init__(
        self,
        encoding: Encoding,
        history: RunHistory,
        sampler: ThompsonSampler,
        rng: np.random.Generator,
    ) -> None:
        self._encoding, self._history, self._sampler, self._rng = encoding, history, sampler, rng

    def create_probe(
        self, changes: Changes, instance_seeds: Sequence[int], incumbent: Changes
    ) -> Request:
        """Return a run of `changes` on one of `instance_seeds` that is informative for its cost."""
        history, surrogate = self._history, self._sampler.surrogate
        diagnostic = self._find_diagnostic_instance_seed(changes, instance_seeds)
        if history.metric.kind != "time":
            instance_seed = (
                self._sample_instance_seed(instance_seeds, np.ones(len(instance_seeds)))
                if diagnostic is None
                else diagnostic
            )
            return history.create_request(changes, instance_seed)
        times_s = self.predict_times_s(self._sampler.predicted_best, instance_seeds, incumbent)
        # Slow instances dominate an arithmetic mean, so they keep their full probability.
        weights = np.ones(len(instance_seeds))
        if history.metric.aggregate == "geometric":
            weights /= np.maximum(times_s / np.median(times_s), 1 / math.e) ** _TIME_WEIGHT_EXPONENT
            weights /= self._compute_relative_costs(instance_seeds, incumbent) ** 2
        instance_seed = self._sample_instance_seed(instance_seeds, weights)
        cap_factor = max(math.exp(_CAP_STD_COUNT * surrogate.noise), _MIN_CAP_FACTOR)
        if diagnostic is not None:
            instance_seed, cap_factor = diagnostic, _DIAGNOSTIC_CAP_FACTOR * cap_factor
        return history.create_request(
            changes, instance_seed, cap_factor * times_s[instance_seeds.index(instance_seed)]
        )

    def select_instance_seed(
        self, changes: Changes, instance_seeds: Sequence[int], incumbent: Changes
    ) -> int:
        """Return the next of `instance_seeds` for the challenger `changes`.

        Expensive pairs tend to come last. For the baseline they tend to come first, because it is
        raced to find instances on which `incumbent` is slow.
        """
        if (diagnostic := self._find_diagnostic_instance_seed(changes, instance_seeds)) is not None:
            return diagnostic
        exponent = 1 if changes == BASELINE else -2
        return self._sample_instance_seed(
            instance_seeds, self._compute_relative_costs(instance_seeds, incumbent) ** exponent
        )

    def predict_times_s(
        self, changes: Changes, instance_seeds: Sequence[int], incumbent: Changes
    ) -> Array:
        """Return the predicted run time of `changes` on each of `instance_seeds`.

        For a pair that the surrogate has not fitted, return the time of `incumbent`.
        """
        history, surrogate = self._history, self._sampler.surrogate
        predicted_loss = surrogate.process.predict_mean(self._encoding.encode_points([changes]))[0]
        losses = [
            surrogate.intercepts[key] + surrogate.instance_slopes[key] * predicted_loss
            if key in surrogate.intercepts
            else history.compute_loss(history[incumbent][key])
            for key in instance_seeds
        ]
        return np.asarray(
            np.exp(np.clip(losses, math.log(GEOMETRIC_SHIFT), math.log(history.time_limit_s)))
        )

    def _find_diagnostic_instance_seed(
        self, changes: Changes, instance_seeds: Sequence[int]
    ) -> int | None:
        diagnostic = self._sampler.failure_analysis.find_diagnostic_instance_seeds(
            self._encoding.encode_points([changes])[0]
        )
        return next((key for key in diagnostic if key in instance_seeds), None)

    def _compute_relative_costs(self, instance_seeds: Sequence[int], incumbent: Changes) -> Array:
        relative_costs = self._history.compute_relative_costs(incumbent)
        return np.array([relative_costs[key] for key in instance_seeds], float)

    def _sample_instance_seed(self, instance_seeds: Sequence[int], weights: Array) -> int:
        cumulative_weights = np.cumsum(weights)
        return instance_seeds[
            int(np.searchsorted(cumulative_weights, cumulative_weights[-1] * self._rng.random()))
        ]
