"""The explanation of a learned heuristic: a sparse linear approximation, and an example run."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.special import softmax

from algofit.core.family import Weights
from algofit.learning.training import TrainingTask
from algofit.networks.embedding import Shape
from algofit.networks.episodes import (
    FORMULA,
    Environment,
    Scorer,
    create_network_scorer,
    play_episode,
)
from algofit.storage.learning import ExampleRun, Explanation, LinearScore, LinearTerm
from algofit.storage.section import Frame

_MAX_TERMS = 3
_SAMPLED_MOVE_COUNT, _MAX_EPISODES, _MAX_MOVES_PER_EPISODE = 1200, 40, 600
_L2_WEIGHT = 1e-4
_EXAMPLE_SIZE = 24
_MIN_EXAMPLE_EDGES, _FRAME_COUNT = 3, 4

type _Floats = NDArray[np.float64]


def explain_network(family: Environment, task: TrainingTask) -> tuple[Weights, Explanation]:
    """Return the weights of `family` with the linear coefficients added, and the explanation."""
    scorer, shape = create_network_scorer(family.weights), Shape.from_weights(family.weights)
    factors, agreement = fit_linear_score(
        *zip(*_sample_decisions(family, scorer, task), strict=True)
    )
    weights = {**family.weights, FORMULA: factors.astype(np.float32)}
    terms = [
        LinearTerm(factor=factor, name=name, about=about)
        for factor, (name, about) in zip(factors.tolist(), family.features.items(), strict=True)
        if factor
    ]
    extent = f"for {task.run_count:,} episodes" if task.run_count else "in an earlier invocation"
    terms.sort(key=lambda term: -abs(term.factor))
    return weights, Explanation(
        training=f"The network (width {shape.width}, depth {shape.rounds}) was trained {extent} by "
        "Q-learning on small instances.",
        story=_build_example_run(family, scorer, task),
        formula=LinearScore(
            terms=terms, agreement=agreement, score=task.score_policy(weights, FORMULA)
        ),
    )


def fit_linear_score(
    features: Sequence[NDArray[Any]], scores: Sequence[NDArray[Any]]
) -> tuple[_Floats, float]:
    """Return sparse coefficients that approximate `scores`, and the top-1 agreement rate.

    `features` and `scores` have one array per decision, with one row per move. Forward selection
    adds the feature that most reduces the cross-entropy between a conditional logit model and the
    softmax of `scores`.
    """
    sizes = np.array([len(move_scores) for move_scores in scores])
    offsets, table = sizes.cumsum() - sizes, np.concatenate(features).astype(float)
    target_sums = np.concatenate([softmax(move_scores) for move_scores in scores]) @ table

    def fit_columns(columns: list[int]) -> tuple[float, list[int], _Floats]:
        design_matrix = np.ascontiguousarray(table[:, columns])

        def compute_loss(factors: _Floats) -> tuple[float, _Floats]:
            sums = design_matrix @ factors
            maxima = np.maximum.reduceat(sums, offsets)
            exponentials = np.exp(sums - maxima.repeat(sizes))
            totals = np.add.reduceat(exponentials, offsets)
            error = (maxima + np.log(totals)).sum() - target_sums[columns] @ factors
            gradient = (exponentials / totals.repeat(sizes)) @ design_matrix - target_sums[columns]
            ridge = _L2_WEIGHT * factors
            return error / len(sizes) + ridge @ factors / 2, gradient / len(sizes) + ridge

        result = minimize(
            compute_loss, np.zeros(len(columns)), jac=True, method="L-BFGS-B", tol=1e-5
        )
        return result.fun, columns, result.x

    factors, columns = np.zeros(table.shape[1]), list[int]()
    for _ in range(min(_MAX_TERMS, len(factors))):
        others = (k for k in range(len(factors)) if k not in columns)
        _, columns, factors[columns] = min(fit_columns([*columns, k]) for k in others)
    factors = factors.round(2)
    agreements = (
        s[(x @ factors).argmax()] == s.max() for x, s in zip(features, scores, strict=True)
    )
    return factors, sum(agreements) / len(sizes)


def _sample_decisions(
    family: Environment, scorer: Scorer, task: TrainingTask
) -> list[tuple[Any, Any]]:
    """Return the features and scores at decisions sampled from episodes that `scorer` controls."""
    rng, recipe, decisions = task.rng, family.recipe, list[tuple[Any, Any]]()
    episode_count = 0
    while not decisions or (
        episode_count < _MAX_EPISODES and len(decisions) < 3 * _SAMPLED_MOVE_COUNT
    ):
        data = task.instance_data[episode_count % len(task.instance_data)]
        episode = family.exercise(family.piece(data, recipe.sizes[-1], rng), rng)
        moves = islice(
            play_episode(episode, scorer, recipe.temperature, rng), _MAX_MOVES_PER_EPISODE
        )
        decisions += [(view.features, scores) for view, scores in moves]
        episode_count += 1
    return [decisions[k] for k in rng.permutation(len(decisions))[:_SAMPLED_MOVE_COUNT]]


def _build_example_run(
    family: Environment, scorer: Scorer, task: TrainingTask
) -> ExampleRun | None:
    """Return a run on a small subinstance for the report, or None if it cannot be drawn."""
    rng = task.rng
    data = family.piece(task.instance_data[0], _EXAMPLE_SIZE, rng)
    episode = family.exercise(data, rng)
    initial_picture = family.picture(data, episode.solution())
    if not initial_picture or (
        initial_picture.points is None and len(initial_picture.edges) < _MIN_EXAMPLE_EDGES
    ):
        return None
    solutions: dict[str, tuple[int, Any]] = {}  # each distinct solution, with its first move
    for moves, _ in enumerate(play_episode(episode, scorer, family.recipe.temperature, rng), 1):
        solutions.setdefault(repr(episode.solution()), (moves, episode.solution()))
    frames, stages = [], list(solutions.values())
    for k in sorted(
        {-(-part * len(stages) // _FRAME_COUNT) for part in range(1, _FRAME_COUNT + 1)} - {0}
    ):
        moves, solution = stages[k - 1]
        picture = family.picture(data, solution) or initial_picture
        title = f"After move {moves}"
        frames.append(
            Frame(
                title=title, vertices=picture.marked.tolist(), edges=picture.marked_edges.tolist()
            )
        )
    points = (
        _compute_graph_layout(initial_picture.size, initial_picture.edges)
        if initial_picture.points is None
        else initial_picture.points
    )
    return ExampleRun(
        caption=f"On {initial_picture.size} {initial_picture.caption}",
        points=points.tolist(),
        edges=initial_picture.edges.tolist(),
        frames=frames,
    )


def _compute_graph_layout(size: int, edges: NDArray[np.int64]) -> _Floats:
    """Return 2D coordinates for `size` vertices, by multidimensional scaling of hop distances."""
    from sklearn.manifold import smacof

    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(size, size)).toarray()
    hops = shortest_path(graph, directed=False)
    hops = hops.clip(max=hops[np.isfinite(hops)].max() + 1)
    return np.asarray(smacof(np.sqrt(hops), n_init=1, random_state=0)[0])
