"""A network that executes a classical graph algorithm, step by step."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import SkipValidation

from algofit.core.errors import InputError, make_unknown_name_error
from algofit.core.family import Demo
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Configuration, Space
from algofit.families.executor.teachers import (
    BUILT_IN,
    NamedAlgorithm,
    ReferenceAlgorithm,
    get_short_name,
    is_user_code,
    resolve_algorithm,
)
from algofit.networks.executor import Executor, list_algorithms
from algofit.networks.layers import Layers
from algofit.networks.trainable import LEARNED, POLICY, Trainable
from algofit.problems.paths import NO_PREDECESSOR, LengthGraph, PathProblem, PredecessorTree
from algofit.problems.paths.generators import KINDS, generate_graph
from algofit.runs.user_code.hashes import compute_source_digest

if TYPE_CHECKING:  # importing these would slow down a run
    from algofit.jobs.fit import Fit
    from algofit.jobs.plan import SearchPlan
    from algofit.learning.training import Trainer

_DEFAULT_ALGORITHMS = ("bellman-ford", "bfs")
_TRAINING_SIZES, _HELD_OUT_SIZES = [*range(8, 21)] * 2, [200] * 10  # for each kind of graph
_MAX_EXTRA_GRAPH_COUNT = 20  # held-out graphs on which each additional algorithm is evaluated


@dataclass(frozen=True)
class NeuralExecutor(Trainable):
    """A network that executes a graph algorithm step by step, and outputs predecessors.

    Parameters
    ----------
    algorithm
        bfs, bellman-ford, dijkstra, prim, or your step generator as FILE.py:FUNCTION. Repeat it
        to learn several. Default: bellman-ford and bfs. A run executes bellman-ford if that is
        among them, and otherwise the first.
    source
        The vertex to start from, by its id in the file. Default: the first.
    """

    algorithm: SkipValidation[tuple[str, ...]] = ()
    source: SkipValidation[str | None] = None

    name: ClassVar = "executor"
    adjustable: ClassVar = ("algorithm", "source")
    metric: ClassVar = Metric("share of right predecessors", "maximize", bounds=(0, 1))
    demo: ClassVar = Demo("random-paths", size=100, count=40)

    def __post_init__(self) -> None:
        requested = self.algorithm if isinstance(self.algorithm, tuple | list) else [self.algorithm]
        names = tuple(
            dict.fromkeys(
                algorithm if isinstance(algorithm, str) else NamedAlgorithm.from_code(algorithm)
                for algorithm in requested
            )
        )
        for name in names:
            if name not in BUILT_IN and not is_user_code(name):
                raise make_unknown_name_error("algorithm", name, [*BUILT_IN, "FILE.py:FUNCTION"])
        if len(set(map(get_short_name, names))) < len(names):
            raise InputError(f"two of {', '.join(names)} have the same name; rename your function")
        object.__setattr__(self, "algorithm", names)

    @property
    def reference_algorithms(self) -> list[ReferenceAlgorithm]:
        """The algorithms to learn, beginning with the one that a run executes."""
        names = sorted(
            self.algorithm or _DEFAULT_ALGORITHMS, key=lambda name: name != _DEFAULT_ALGORITHMS[0]
        )
        return [resolve_algorithm(name) for name in names]

    @property
    def problem(self) -> PathProblem:
        """Graphs with edge lengths, scored against the algorithm that a run executes."""
        return PathProblem(
            lambda *arguments: self.reference_algorithms[0].check_predecessors(*arguments)
        )

    @property
    def space(self) -> Space:
        """The choice of policy. The baseline predicts each vertex's nearest neighbour."""
        policies = ("nearest", LEARNED) if self.weights else ("nearest",)
        return Space(Choice(POLICY, policies, "what gives the predecessors"))

    def create_search_plan(self, start: Fit | None) -> SearchPlan:
        """Return the plan that trains the network on step traces, from the fit `start` if any."""
        from algofit.learning.training import create_training_plan

        def load_trainer() -> Trainer:
            from algofit.learning import execution

            return execution

        return create_training_plan(self, start, load_trainer)

    def with_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> Self:
        learned_names = list_algorithms(arrays)
        for name in map(get_short_name, self.algorithm or _DEFAULT_ALGORITHMS):
            if arrays and name not in learned_names:
                hint = f"give `algorithm` {' or '.join(learned_names)}, or learn a new fit"
                raise InputError(f"this fit has not learned {name}", hint)
        return super().with_arrays(arrays)

    def version(self) -> str:
        return " ".join(
            compute_source_digest(algorithm.steps)
            for algorithm in self.algorithm
            if isinstance(algorithm, NamedAlgorithm)
        )

    def codes(self, unnamed: bool = False) -> list[str]:
        user_algorithms = filter(is_user_code, self.algorithm)
        return [
            str(code)
            for code in user_algorithms
            if not (unnamed and isinstance(code, NamedAlgorithm))
        ]

    def with_codes(self, codes: Sequence[object]) -> Self:
        stored_codes = {get_short_name(code): code for code in self.codes()}
        replacements = {}
        for code in map(NamedAlgorithm.from_code, codes):
            if get_short_name(code) not in stored_codes:
                stored_names = ", ".join(stored_codes.values()) or "no code of yours"
                raise InputError(f"this fit does not run {code}; it runs {stored_names}")
            replacements[stored_codes[get_short_name(code)]] = code
        algorithm = tuple(replacements.get(name, name) for name in self.algorithm)
        return replace(self, algorithm=algorithm)

    def own_instances(self, seed: int) -> tuple[list[Instance], list[Instance]]:
        rng = np.random.default_rng([seed, 11])
        train, held_out = (
            [
                self.problem.adopt(generate_graph(kind, size, rng), f"{kind}-{size}-{index}")
                for kind in KINDS
                for index, size in enumerate(sizes)
            ]
            for sizes in (_TRAINING_SIZES, _HELD_OUT_SIZES)
        )
        return train, held_out

    def run(
        self, data: LengthGraph, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        algorithm = self.reference_algorithms[0]
        if not _supports_graph(algorithm, data):
            hint = "remove the edge, or use prim or bfs"
            negative = f"the length {data.lengths.min():g}"
            raise InputError(f"{algorithm.name} cannot take {negative}; {hint}")
        return self._execute_algorithm(algorithm, data, setting)

    def remarks(self, setting: Configuration, held_out: Sequence[tuple[Any, Outcome]]) -> list[str]:
        if not held_out or setting[POLICY] != LEARNED:
            return []
        executed, *others = self.reference_algorithms
        sizes = sorted({len(graph.ids) for graph, _ in held_out})
        size_range = f"{sizes[0]:,} to {sizes[-1]:,}" if len(sizes) > 1 else f"{sizes[0]:,}"
        exact_text = _describe_exact_count([outcome for _, outcome in held_out])
        sentences = [f"As {executed.name}, {exact_text} held-out graphs, of {size_range} vertices."]
        for other in others:
            graphs = [graph for graph, _ in held_out if _supports_graph(other, graph)]
            graphs = graphs[:_MAX_EXTRA_GRAPH_COUNT]
            exact_text = _describe_exact_count(
                [self._execute_algorithm(other, graph, setting) for graph in graphs]
            )
            sentences.append(f"As {other.name}, {exact_text} graphs evaluated.")
        return sentences

    def _execute_algorithm(
        self, algorithm: ReferenceAlgorithm, graph: LengthGraph, configuration: Configuration
    ) -> Outcome:
        """Return the outcome on `graph`. The reference `algorithm` only scores it, untimed."""
        source, start_s = graph.find_index(self.source), time.thread_time()
        if configuration[POLICY] == LEARNED:
            network = Executor(Layers(self.require_weights()), algorithm.name)
            predecessor = network.run(graph, graph.lengths[:, None], np.array([source])).predecessor
        else:
            predecessor = _find_nearest_neighbours(graph, source)
        seconds = time.thread_time() - start_s
        accuracy = float(algorithm.check_predecessors(graph, source, predecessor).mean())
        return Outcome(
            accuracy, "ok", seconds, PredecessorTree.from_indices(graph, source, predecessor)
        )


def _supports_graph(algorithm: ReferenceAlgorithm, graph: LengthGraph) -> bool:
    return algorithm.signed or not (graph.lengths < 0).any()


def _find_nearest_neighbours(graph: LengthGraph, source: int) -> NDArray[np.int64]:
    predecessor = np.full(len(graph.ids), NO_PREDECESSOR)
    connected_vertices = np.flatnonzero(np.diff(graph.starts))
    predecessor[connected_vertices] = graph.heads[
        np.lexsort([graph.lengths, graph.tails])[graph.starts[connected_vertices]]
    ]
    predecessor[source] = source
    return predecessor


def _describe_exact_count(outcomes: Sequence[Outcome]) -> str:
    count = sum(outcome.score == 1 for outcome in outcomes)
    return f"every predecessor was correct on {count:,} of the {len(outcomes):,}"
