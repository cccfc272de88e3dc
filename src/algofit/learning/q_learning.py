"""n-step Q-learning, with experience replay and a target network (Dai et al. 2017).

Q(s, a) = V(s) + temperature * log pi(a | s). The target is that of Munchausen Q-learning
(Vieillard et al. 2020): the return, plus the target network's slightly decayed log pi. Small
advantages thus accumulate over successive target networks, whereas standard Q-learning loses them
in the noise of the returns. V and log pi have separate loss terms.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.family import Weights
from algofit.learning.explanation import explain_network as explain_network
from algofit.learning.layers import Adam, TorchLayers
from algofit.learning.training import TrainingTask
from algofit.networks.embedding import (
    Shape,
    View,
    compute_advantages,
    concatenate_views,
    embed_moves,
)
from algofit.networks.episodes import FORMULA, Environment, Episode, Recipe

_PARALLEL_EPISODES = 64  # also the batch size
_REPLAY_BUFFER_SIZE = 32  # in batches
_TARGET_UPDATE_INTERVAL = 16  # in batches
_LEARNING_RATE = 3e-3
_LOG_POLICY_DECAY = 0.005  # the fraction by which a target shrinks log pi, to maintain exploration
_VALUE_WEIGHT = 0.5
_MAX_SCALED_TD_ERROR = 5.0  # in units of the temperature
_MASKED_LOGIT = -1e9

_MAX_EMPTY_EPISODES = 1000  # consecutive episodes without an available move

type _Floats = NDArray[np.floating[Any]]

type Predictor = Callable[[View, NDArray[np.int64]], tuple[_Floats, _Floats]]
"""Maps concatenated views and their sizes to padded log-probability rows and state values."""


@dataclass(frozen=True)
class Transitions:
    """One move in each episode of a batch. Every array has one entry per episode.

    Attributes
    ----------
    log_probabilities, values
        The target network's log-probability of the move, and its value of the preceding state.
    returns
        The move's reward, which is replaced by the n-step return once that is known.
    is_active
        Whether the episode continued after the move.
    """

    view: View
    sizes: NDArray[np.int64]
    units: _Floats
    moves: NDArray[np.int64]
    log_probabilities: _Floats
    values: _Floats
    returns: _Floats
    is_active: NDArray[np.bool_]


class EpisodeBatch:
    """`count` concurrent episodes. One that ends is replaced by calling `create_episode`."""

    def __init__(
        self,
        create_episode: Callable[[], Episode],
        count: int,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self._create_episode, self._recipe, self._rng = create_episode, recipe, rng
        self._episodes = [self._start_episode() for _ in range(count)]
        self._pending = deque[Transitions]()

    def concatenate_views(self) -> tuple[View, NDArray[np.int64]]:
        """Return the union of the episodes' views, and the number of moves in each."""
        views = [view for _, view in self._episodes]
        return concatenate_views(views), np.array([len(view.features) for view in views])

    def advance_episodes(self, predict: Predictor) -> Transitions | None:
        """Apply a sampled move in each episode, and return the transitions of n steps earlier.

        They have their n-step returns. The result is None for the first n calls.
        """
        (view, sizes), count = self.concatenate_views(), len(self._episodes)
        units = np.array([episode_view.unit for _, episode_view in self._episodes])
        log_probabilities, values = predict(view, sizes)
        cumulative = np.exp(log_probabilities).cumsum(axis=1)
        drawn = (cumulative < self._rng.random((count, 1))).sum(axis=1)
        moves = drawn.clip(max=sizes - 1)
        rewards = np.zeros(count)
        is_active = np.zeros(count, bool)
        for k, (episode, _) in enumerate(self._episodes):
            rewards[k] = episode.move(moves[k : k + 1])
            next_view = episode.view()
            is_active[k] = next_view is not None
            self._episodes[k] = (episode, next_view) if next_view else self._start_episode()
        taken = log_probabilities[np.arange(count), moves]
        self._pending.append(
            Transitions(view, sizes, units, moves, taken, values * units, rewards, is_active)
        )
        if len(self._pending) <= self._recipe.steps:
            return None
        *rewarded, latest = self._pending
        returns = latest.values
        for transitions in reversed(rewarded):
            returns = transitions.returns + self._recipe.discount * transitions.is_active * returns
        return replace(self._pending.popleft(), returns=returns)

    def _start_episode(self) -> tuple[Episode, View]:
        for _ in range(_MAX_EMPTY_EPISODES):
            episode = self._create_episode()
            if view := episode.view():
                return episode, view
        raise InputError("the instances leave no move to choose; give larger ones")


def train_network(family: Environment, task: TrainingTask) -> Iterator[Weights]:
    """Yield the weights at each target update. The learning rate and the decay anneal to 0."""
    rng, recipe = task.rng, family.recipe
    shape = Shape.from_weights(family.weights) if family.weights else recipe.shape

    def create_episode() -> Episode:
        task.run_count += 1
        data = task.instance_data[int(rng.integers(len(task.instance_data)))]
        return family.exercise(family.piece(data, int(rng.choice(recipe.sizes)), rng), rng)

    episodes = EpisodeBatch(create_episode, _PARALLEL_EPISODES, recipe, rng)
    net = TorchLayers({k: v for k, v in family.weights.items() if k != FORMULA}, rng)
    # The first forward pass initializes the weights.
    _predict_without_gradient(net, shape, *episodes.concatenate_views())
    adam = Adam(net.list_trainable_tensors(), _LEARNING_RATE, fused=True)
    replay = deque[Transitions](maxlen=_REPLAY_BUFFER_SIZE)
    temperature = 0.0
    remaining_fraction = 1.0
    while remaining_fraction:
        target = partial(_predict_without_gradient, TorchLayers(net.copy_weights(), rng), shape)
        adam.learning_rate = _LEARNING_RATE * remaining_fraction
        for _ in range(_TARGET_UPDATE_INTERVAL):
            if completed := episodes.advance_episodes(target):
                replay.append(completed)
                transitions = replay[rng.integers(len(replay))]
                td_errors = (transitions.returns - transitions.values) / transitions.units
                # The temperature tracks the noise of the returns, so it needs no tuning per
                # problem.
                temperature += (0.02 if temperature else 1) * (td_errors.std() - temperature)
                steps = (td_errors - td_errors.mean()) / (temperature or 1)
                retention = 1 - _LOG_POLICY_DECAY * remaining_fraction
                log_probabilities = retention * transitions.log_probabilities
                adam.clear_gradients()
                targets = log_probabilities + steps.clip(
                    -_MAX_SCALED_TD_ERROR, _MAX_SCALED_TD_ERROR
                )
                _compute_loss(net, shape, transitions, targets).backward()
                torch.nn.utils.clip_grad_norm_(net.list_trainable_tensors(), 1.0)
                adam.update_parameters()
        yield net.copy_weights()
        remaining_fraction = 1 - task.get_progress()


def _compute_loss(
    net: TorchLayers, shape: Shape, transitions: Transitions, targets: NDArray[Any]
) -> Any:
    """Return the squared error of log pi against `targets`, plus the Huber loss of the values."""
    log_probabilities, values = _compute_policy_and_values(
        net, shape, transitions.view, transitions.sizes
    )
    taken = log_probabilities.gather(1, net.array(transitions.moves)[:, None])[:, 0]
    policy_errors = taken - net.array(targets)
    value_loss = torch.nn.functional.smooth_l1_loss(
        values, net.array(transitions.returns / transitions.units)
    )
    return policy_errors.square().mean() / 2 + _VALUE_WEIGHT * value_loss


def _predict_without_gradient(
    net: TorchLayers, shape: Shape, view: View, sizes: NDArray[np.int64]
) -> tuple[Any, Any]:
    with torch.no_grad():
        log_probabilities, values = _compute_policy_and_values(net, shape, view, sizes)
    return log_probabilities.cpu().numpy(), values.cpu().numpy()


def _compute_policy_and_values(
    net: TorchLayers, shape: Shape, view: View, sizes: NDArray[np.int64]
) -> tuple[Any, Any]:
    """Return a padded row of move log-probabilities, and a state value, for each view.

    `view` is the concatenation of views that have `sizes` moves.
    """
    count, width = len(sizes), shape.width
    view_indices = net.array(np.repeat(np.arange(count), sizes))
    rows = embed_moves(net, view, shape)
    pooled = net.take_rows(net.average_segments(rows, view_indices, count), view_indices)
    scores = compute_advantages(net, rows, pooled, shape)
    is_available = net.array(np.arange(sizes.max()) < sizes[:, None]).bool()
    table = scores.new_full(is_available.shape, _MASKED_LOGIT).masked_scatter(is_available, scores)

    move_values = net.linear("value.part", rows, width).clip(min=0)
    summed = net.sum_segments(move_values, view_indices, count)
    averaged = summed / net.array(sizes)[:, None]
    graph_embedding = net.linear("value.whole", averaged, width).clip(min=0)
    sum_term = 0.1 * net.apply_matrix("value.sum", summed, 1)
    values = sum_term + net.linear("value.mean", graph_embedding, 1)
    return table.log_softmax(1), values[:, 0]
