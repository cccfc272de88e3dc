"""The reference algorithms that the executor imitates: built-in, or a user's step generator."""

import inspect
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.families.executor import algorithms
from algofit.families.executor.algorithms import Step, StepGenerator
from algofit.networks.executor import MAX_STEPS_PER_VERTEX, StepTrace
from algofit.problems.paths import NO_PREDECESSOR, LengthGraph, judging
from algofit.runs.user_code import load_user_function

_STEP_FORMAT_HINT = (
    "after each step it must yield the senders, and dicts of values and of predecessors"
)


@dataclass(frozen=True)
class ReferenceAlgorithm:
    """A named step generator, as described in :mod:`algofit.families.executor.algorithms`.

    Attributes
    ----------
    checker
        An independent check of the predecessors, if there is one.
    signed
        Whether it supports negative lengths.
    """

    name: str
    steps: StepGenerator
    checker: judging.PredecessorValidator | None = None
    signed: bool = False

    def trace(self, graph: LengthGraph, source: int) -> StepTrace:
        """Return the state after every step from `source`. `graph` should be small."""
        start: Step = (), {}, {}
        rows = [self._convert_step(graph, source, start)]
        rows += (
            self._convert_step(graph, source, step) for step in self._iterate_steps(graph, source)
        )
        return StepTrace(*map(np.array, zip(*rows, strict=True)))

    def check_predecessors(
        self, graph: LengthGraph, source: int, predecessor: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        """Return a mask of the vertices whose entry in `predecessor` is correct.

        Without a checker, an entry is correct if it equals the algorithm's or ties with it: when
        restricted to the proposed edges, the algorithm gives the vertex the same value.
        """
        if self.checker:
            return self.checker(graph, source, predecessor)
        value, reference = self._compute_result(graph, source)
        arcs = graph.mark_predecessor_arcs(predecessor)
        edges = np.column_stack([graph.tails[arcs], graph.heads[arcs]])
        restricted_value, restricted_predecessor = self._compute_result(
            LengthGraph(graph.ids, edges, graph.lengths[arcs]), source
        )
        ties = np.isclose(restricted_value, value, judging.RELATIVE_TOLERANCE, 0) & (
            restricted_predecessor != NO_PREDECESSOR
        )
        return np.asarray(
            (predecessor == reference) | (ties & (predecessor == restricted_predecessor))
        )

    def _compute_result(
        self, graph: LengthGraph, source: int
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        (last,) = deque(self._iterate_steps(graph, source), maxlen=1)
        return self._convert_step(graph, source, last)[1:]

    def _iterate_steps(self, graph: LengthGraph, source: int) -> Iterator[Step]:
        arcs = list(zip(graph.heads.tolist(), graph.lengths.tolist(), strict=True))
        adjacency = [dict(arcs[start:end]) for start, end in pairwise(graph.starts.tolist())]
        max_step_count, step_count = MAX_STEPS_PER_VERTEX * len(adjacency), 0
        try:
            for step in islice(self.steps(adjacency, source), max_step_count + 1):
                step_count += 1
                yield step
        except Exception as error:
            hint = "it must take a graph and a source, and yield steps"
            failure = f"{type(error).__name__}: {error}"
            raise InputError(f"{self.name} fails ({failure}); {hint}") from error
        if not step_count:
            raise InputError(
                f"{self.name} yields no steps; yield at least one, even for a single vertex"
            )
        if step_count > max_step_count:
            hint = f"take at most {MAX_STEPS_PER_VERTEX} steps for each vertex"
            raise InputError(f"{self.name} does not stop; {hint}")

    def _convert_step(
        self, graph: LengthGraph, source: int, step: Step
    ) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.int64]]:
        vertex_count = len(graph.ids)
        is_sender = np.zeros(vertex_count, bool)
        value = np.zeros(vertex_count)
        predecessor = np.full(vertex_count, NO_PREDECESSOR)
        try:
            senders, values, predecessors = step
            reached = [v for v, u in predecessors.items() if v != source and u is not None]
            is_sender[list(senders)] = True
            value[reached] = [values[v] for v in reached]
            predecessor[reached] = [predecessors[v] for v in reached]
        except AttributeError, LookupError, TypeError, ValueError:
            raise InputError(f"{self.name} yields {step!r:.60}; {_STEP_FORMAT_HINT}") from None
        if not np.isfinite(value).all():
            hint = "give a predecessor only to the vertices that are reached"
            raise InputError(f"{self.name} yields a value that is not finite; {hint}")
        predecessor[source] = source
        return is_sender, value, predecessor


BUILT_IN = {
    algorithm.name: algorithm
    for algorithm in (
        ReferenceAlgorithm("bfs", algorithms.run_bfs, judging.check_bfs_predecessors, signed=True),
        ReferenceAlgorithm("bellman-ford", algorithms.run_bellman_ford, judging.on_shortest_paths),
        ReferenceAlgorithm("dijkstra", algorithms.run_dijkstra, judging.on_shortest_paths),
        ReferenceAlgorithm(
            "prim", algorithms.run_prim, judging.check_mst_predecessors, signed=True
        ),
    )
}


class NamedAlgorithm(str):
    """The text ``FILE.py:FUNCTION`` with its loaded generator. A fit stores only the text."""

    steps: StepGenerator

    @classmethod
    def from_code(cls, code: object) -> Self:
        """Return the algorithm for `code`: a function, or ``FILE.py:FUNCTION``, which is run."""
        steps: StepGenerator
        if isinstance(code, str):
            algorithm, steps = cls(code), load_user_function(code)
        elif inspect.isfunction(code):
            algorithm, steps = cls(f"{code.__code__.co_filename}:{code.__name__}"), code
        else:
            raise InputError(f"{code!r} is not an algorithm; give a name or a generator function")
        algorithm.steps = steps
        return algorithm


def is_user_code(algorithm: str) -> bool:
    """Return whether `algorithm` has the form ``FILE.py:FUNCTION``."""
    return ":" in algorithm


def get_short_name(algorithm: str) -> str:
    """Return the name of `algorithm` without its file, so that the file can be moved."""
    return algorithm.rpartition(":")[2]


def resolve_algorithm(algorithm: str) -> ReferenceAlgorithm:
    """Return the built-in `algorithm`, or the user's if its code has been passed in and loaded."""
    if isinstance(algorithm, NamedAlgorithm):
        return ReferenceAlgorithm(get_short_name(algorithm), algorithm.steps)
    if is_user_code(algorithm):
        raise InputError(f"{algorithm} runs only when you name it again", f"add `code={algorithm}`")
    return BUILT_IN[algorithm]
