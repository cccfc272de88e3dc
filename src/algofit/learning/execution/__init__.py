"""The executor's trainer: restarts from random weights until the network is exact."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from algofit.core.family import Weights
from algofit.learning.execution.attempt import TrainingRun, ValidationScore
from algofit.learning.execution.samples import MAX_VERTICES
from algofit.learning.training import TrainingTask
from algofit.networks.executor import SENT, Executor, select_weights
from algofit.networks.layers import Layers
from algofit.problems.paths.generators import generate_graph
from algofit.storage.learning import ExampleRun, Explanation
from algofit.storage.section import Frame

_MAX_ATTEMPTS = 30
_GRID_SIDE, _FRAME_COUNT = 5, 4  # of the grid in the report


def train_network(family: Any, task: TrainingTask) -> Iterator[Weights]:
    """Yield the weights of each attempt that improves on the previous ones.

    The budget is checked only between attempts.
    """
    teachers, min_loss = family.reference_algorithms, math.inf
    start = select_weights(family.weights, [teacher.name for teacher in teachers])
    for _ in range(_MAX_ATTEMPTS):
        attempt, start = TrainingRun(teachers, task.instance_data, start, task.rng), {}
        attempt.fit_networks()
        validation = attempt.validate_networks()
        task.run_count += attempt.run_count
        if validation.loss < min_loss or validation.is_exact:
            min_loss = validation.loss
            yield attempt.layers.copy_weights()
        if validation.is_exact or task.get_progress() >= 1:
            return


def explain_network(family: Any, task: TrainingTask) -> tuple[Weights, Explanation]:
    """Return the unchanged weights, and their validation errors with an example run on a grid."""
    names = [teacher.name for teacher in family.reference_algorithms]
    attempt = TrainingRun(family.reference_algorithms, task.instance_data, family.weights, task.rng)
    validation = attempt.validate_networks()
    algorithm_list = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    training = (
        f"The network learned the steps of {algorithm_list} on graphs of at most "
        f"{MAX_VERTICES} vertices. {_describe_exactness(validation)}"
    )
    example_run = _build_example_run(Executor(Layers(family.weights), names[0]))
    return family.weights, Explanation(training=training, story=example_run)


def _describe_exactness(validation: ValidationScore) -> str:
    if validation.is_exact:
        return (
            "On unseen graphs it is exact: every decision agrees, and every value up to rounding."
        )
    return (
        f"On unseen graphs it is not exact: {100 * validation.decision_error_rate:.2g}% of its "
        f"decisions differ, and its maximum value error is {validation.max_value_error:.2g} times "
        "the magnitude of its inputs."
    )


def _build_example_run(network: Executor) -> ExampleRun:
    grid = generate_graph("grid", _GRID_SIDE**2, np.random.default_rng(0))
    frames = [
        Frame(
            title=f"After step {number}",
            vertices=np.flatnonzero(state.flags & SENT).tolist(),
            edges=[(u, v) for v, u in enumerate(state.predecessor.tolist()) if u >= 0 and u != v],
        )
        for number, state in enumerate(
            network.iterate_steps(grid, grid.lengths[:, None], np.array([0])), 1
        )
    ]
    frame_indices = np.unique(np.linspace(0, len(frames) - 1, _FRAME_COUNT).round().astype(int))
    return ExampleRun(
        caption=(
            f"The network as {network.algorithm}, on a grid with random lengths, from the lower "
            "left corner. Marked vertices have sent messages, and bold edges lead from "
            f"predecessors. It stopped after step {len(frames)}."
        ),
        points=[(vertex % _GRID_SIDE, vertex // _GRID_SIDE) for vertex in range(_GRID_SIDE**2)],
        edges=[
            (u, v) for u, v in zip(grid.tails.tolist(), grid.heads.tolist(), strict=True) if u < v
        ],
        frames=[frames[index] for index in frame_indices],
    )
