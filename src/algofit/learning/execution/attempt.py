"""One attempt to train an executor on the step traces of reference algorithms."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch

from algofit.core.family import Weights
from algofit.learning.execution import losses
from algofit.learning.execution.levenberg_marquardt import refine_weights
from algofit.learning.execution.samples import Batch, sample_batch
from algofit.learning.layers import Adam, TorchLayers
from algofit.networks.executor import PROCESSOR, Executor, Teacher
from algofit.problems.paths import LengthGraph

VALUE_UPDATES = 400

_SMALL_BATCH_RUNS = 10  # runs of each algorithm per gradient update
_LARGE_BATCH_RUNS = 100  # runs of each algorithm per batch in the later stages
_BATCH_COUNT = 10
_VALUE_LEARNING_RATE, _DECISION_LEARNING_RATE = 0.02, 0.3
_DECISION_UPDATES = 150
_REFINEMENT_COUNT = 3  # each on new runs, which expose ReLU kinks between the earlier samples
_L1_WEIGHT = 0.03  # penalizes ReLU kinks in the messages, as spurious ones can lie between samples
_EXACT_TOLERANCE = 1e-12


class ValidationScore(NamedTuple):
    """The fraction of wrong decisions and the maximum relative value error, on unseen runs."""

    decision_error_rate: float
    max_value_error: float

    @property
    def is_exact(self) -> bool:
        """Whether all decisions are correct and all values are exact up to rounding."""
        return not self.decision_error_rate and self.max_value_error <= _EXACT_TOLERANCE

    @property
    def loss(self) -> float:
        """The sum of both errors, to rank attempts. A value error above 1, or NaN, counts as 1."""
        return self.decision_error_rate + (self.max_value_error if self.max_value_error < 1 else 1)


class TrainingRun:
    """Trains one executor for each of `teachers`. Weights that `weights` lacks start at random.

    Attributes
    ----------
    run_count
        The number of reference runs that have been sampled.
    """

    def __init__(
        self,
        teachers: Sequence[Teacher],
        graphs: Sequence[LengthGraph],
        weights: Weights,
        rng: np.random.Generator,
        network: Callable[[TorchLayers, str], Executor] = Executor,
    ) -> None:
        self.layers, self.run_count = TorchLayers(weights, rng, torch.float64), 0
        self._networks = [network(self.layers, teacher.name) for teacher in teachers]
        self._teachers, self._graphs, self._rng = teachers, graphs, rng

    def fit_networks(self) -> None:
        """Run the three training stages."""
        self.fit_values()
        self.refine_values()
        self.fit_decisions()

    def fit_values(self) -> None:
        """Train the messages and the keys by gradient descent."""
        batches = cycle(self._sample_batches(_SMALL_BATCH_RUNS) for _ in range(_BATCH_COUNT))

        def compute_loss() -> torch.Tensor:
            errors = torch.stack(
                list(map(losses.compute_value_loss, self._networks, next(batches), strict=True))
            ).sum()
            l1_norm = self.layers.tensors[f"{PROCESSOR}.output.matrix"].abs().sum()
            return errors + _L1_WEIGHT * l1_norm

        descend(self.layers, compute_loss, VALUE_UPDATES, _VALUE_LEARNING_RATE)

    def refine_values(self) -> None:
        """Make the messages exact by Levenberg-Marquardt steps, if the network can express them."""
        names = [teacher.name for teacher in self._teachers]
        for _ in range(_REFINEMENT_COUNT):
            batches = self._sample_batches(_LARGE_BATCH_RUNS)
            refine_weights(self.layers, dict(zip(names, batches, strict=True)))

    def fit_decisions(self) -> None:
        """Train the decisions, whose input flags depend on the trained messages and keys."""
        batches = self._sample_batches(2 * _LARGE_BATCH_RUNS)
        counts = list(map(losses.count_decisions, self._networks, batches, strict=True))

        def compute_loss() -> torch.Tensor:
            return torch.stack(
                list(map(losses.compute_decision_loss, self._networks, counts, strict=True))
            ).sum()

        descend(self.layers, compute_loss, _DECISION_UPDATES, _DECISION_LEARNING_RATE)

    def validate_networks(self) -> ValidationScore:
        """Return the worst errors of the networks on newly sampled runs."""
        error_rates, errors = [], []
        for network, batch in zip(
            self._networks, self._sample_batches(2 * _LARGE_BATCH_RUNS), strict=True
        ):
            error_rates.append(
                losses.compute_decision_error_rate(network, losses.count_decisions(network, batch))
            )
            errors.append(self.layers.numbers(losses.compute_value_errors(network, batch)))
        return ValidationScore(max(error_rates), float(np.concatenate(errors).max(initial=0)))

    def _sample_batches(self, run_count: int) -> list[Batch]:
        self.run_count += run_count * len(self._teachers)
        return [
            sample_batch(teacher, self._graphs, run_count, self._rng) for teacher in self._teachers
        ]


def descend(
    layers: TorchLayers, loss: Callable[[], torch.Tensor], updates: int, rate: float
) -> None:
    """Minimize `loss` by `updates` Adam steps, with a learning rate decaying from `rate` to 0."""
    loss()  # initializes the missing weights
    optimizer = Adam(layers.list_trainable_tensors(), beta2=0.99, fused=True)
    for update_index in range(updates):
        optimizer.learning_rate = rate * (1 - update_index / updates)
        optimizer.clear_gradients()
        loss().backward()  # type: ignore[no-untyped-call]
        optimizer.update_parameters()
