"""Episodes, which construct a solution move by move, and the functions that score moves."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Weights
from algofit.networks.embedding import Shape, View, compute_advantages, embed_moves
from algofit.networks.layers import Layers

FORMULA = "formula"
"""The value of ``policy`` for the linear score, and the weight name of its coefficients."""

type Scorer = Callable[[View], NDArray[Any]]


class Episode(Protocol):
    """The state of a heuristic's run on one instance."""

    def view(self) -> View | None:
        """Return the available moves, or None once the episode has ended."""

    def move(self, moves: NDArray[np.int64]) -> float:
        """Apply `moves`, indices into the last view, and return the gain in the objective.

        `moves` is sorted best first. Any move but the first may be skipped if an earlier one has
        invalidated its features.
        """

    def solution(self) -> Any:
        """Return the current solution, in the ids of the instance."""


@dataclass(frozen=True)
class Recipe:
    """The training hyperparameters of a heuristic.

    Attributes
    ----------
    shape
        The size of the network.
    sizes
        The sizes of the subinstances that are sampled for training.
    steps, discount
        The n of the n-step return, and its discount factor.
    temperature
        The softmax temperature at which a run samples moves: 1 is as in training, 0 is greedy.
    """

    shape: Shape = Shape(width=32, rounds=3)  # noqa: RUF009
    sizes: range = range(20, 101)
    steps: int = 5
    discount: float = 1.0
    temperature: float = 0.0


class Picture(NamedTuple):
    """A drawing of an instance's edges, and of the vertices and edges in a solution, by index.

    The report shows `caption` after "On {size}". If `points` is None, a graph layout is computed.
    """

    caption: str
    size: int
    edges: NDArray[np.int64]
    marked: NDArray[np.int64]
    marked_edges: NDArray[np.int64]
    points: NDArray[np.float64] | None = None


class Environment(Protocol):
    """The members of :class:`algofit.Heuristic` that its trainer uses."""

    features: ClassVar[Mapping[str, str]]
    recipe: ClassVar[Recipe]

    @property
    def weights(self) -> Weights: ...
    def piece(self, data: Any, size: int, rng: np.random.Generator) -> Any: ...
    def exercise(self, data: Any, rng: np.random.Generator) -> Episode: ...
    def picture(self, data: Any, solution: Any) -> Picture | None: ...


def compute_moves_per_pass(size: int, max_sequential_size: int, max_fraction: float) -> int:
    """Return the number of moves to apply per forward pass on an instance of `size`.

    It is 1 up to `max_sequential_size`, and then grows quadratically to `max_fraction` of `size`.
    """
    return math.ceil(size * min(size / max_sequential_size**2, max_fraction))


def create_network_scorer(weights: Weights) -> Scorer:
    """Return a function that scores a view's moves with the network that has `weights`."""
    net, shape = Layers(weights), Shape.from_weights(weights)

    def score_moves(view: View) -> Any:
        rows = embed_moves(net, view, shape)
        return compute_advantages(
            net, rows, np.full(len(rows), 1 / len(rows), rows.dtype) @ rows, shape
        )

    return score_moves


def create_formula_scorer(weights: Weights) -> Scorer:
    """Return a function that scores a view's moves with the linear coefficients in `weights`."""
    return lambda view: view.features @ weights[FORMULA]


def play_episode(
    episode: Episode, scorer: Scorer, temperature: float, rng: np.random.Generator
) -> Iterator[tuple[View, NDArray[Any]]]:
    """Run `episode` to its end, and yield each view with its scores after the move is applied.

    A move is sampled with probability proportional to exp(score / `temperature`).
    """
    while view := episode.view():
        scores = scorer(view)
        keys = scores + rng.gumbel(0, temperature, len(scores)) if temperature else scores
        episode.move(_select_largest(keys, view.at_once))
        yield view, scores


def _select_largest(keys: NDArray[Any], count: int) -> NDArray[np.int64]:
    """Return the indices of the `count` largest `keys`, in descending order of key."""
    if count == 1:
        return np.array([keys.argmax()])
    best = keys.argpartition(-min(count, len(keys)))[-count:]
    return best[(-keys[best]).argsort()]
