"""Predecessor-tree problems: reading, generating and checking of instances and solutions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_text
from algofit.core.formatting import format_truncated_list
from algofit.core.instances import Instance
from algofit.core.problem import Generator
from algofit.problems.graph.arcs import is_networkx_graph, require_symmetric
from algofit.problems.graph.readers import SUFFIXES, parse_graph_file
from algofit.problems.paths.generators import DENSE_KINDS, KINDS, generate_dimacs
from algofit.problems.paths.instance import MAX_VERTICES, NO_PREDECESSOR, LengthGraph
from algofit.problems.paths.judging import PredecessorValidator

_MAX_PRINTED_ARCS = 10
_MAX_DENSE_VERTICES = 4_000  # keeps the dense kinds below MAX_EDGES


class PredecessorTree(dict[str, Any]):
    """A solution with the keys ``source`` and ``predecessor``, a mapping between vertex ids.

    The source is its own predecessor, and an unreached vertex maps to None.
    """

    @classmethod
    def from_indices(
        cls, graph: LengthGraph, source: int, predecessor: NDArray[np.int64]
    ) -> PredecessorTree:
        """Return the solution for `source` and `predecessor`, which are indices into the ids."""
        ids = graph.ids
        predecessor_ids = (
            None if vertex == NO_PREDECESSOR else ids[vertex] for vertex in predecessor.tolist()
        )
        return cls(source=ids[source], predecessor=dict(zip(ids, predecessor_ids, strict=True)))

    def lines(self) -> list[str]:
        arcs = [(u, v) for v, u in self["predecessor"].items() if u not in (None, v)]
        reached = f"{len(arcs):,} of the {len(self['predecessor']) - 1:,} other vertices"
        line = f"  from {self['source']} to {reached}"
        if arcs:
            line += ": " + format_truncated_list(
                [f"{u} -> {v}" for u, v in arcs], _MAX_PRINTED_ARCS
            )
        return [line]


@dataclass(frozen=True)
class PathProblem:
    """Assign a predecessor to each vertex. The score is the fraction that `validator` accepts."""

    validator: PredecessorValidator

    formats: ClassVar = "DIMACS, METIS, Matrix Market or edge-list files"
    generators: ClassVar[Mapping[str, Generator]] = {
        f"{kind}-paths": Generator(
            partial(generate_dimacs, kind),
            ".dimacs",
            100,
            "vertices",
            range(6, (_MAX_DENSE_VERTICES if kind in DENSE_KINDS else MAX_VERTICES) + 1),
        )
        for kind in KINDS
    }

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in SUFFIXES

    def read(self, path: Path) -> list[Instance]:
        edge_list = parse_graph_file(path, read_text(path))
        ids, lengths = edge_list.graph.ids, edge_list.parse_weights(path)
        graph = LengthGraph(ids, edge_list.edges, lengths, str(path))
        if edge_list.is_directed is not False:
            require_symmetric(str(path), ids, edge_list.edges, lengths, bool(edge_list.is_directed))
        return [self.adopt(graph, str(path))]

    def adopt(self, data: Any, name: str) -> Instance:
        if is_networkx_graph(data):
            data = LengthGraph.from_networkx(data, name)
        if not isinstance(data, LengthGraph):
            raise InputError(f"{name} is a {type(data).__name__}; pass a path or a NetworkX graph")
        return Instance(name, data, data.digest)

    def check(self, data: LengthGraph, solution: Mapping[str, Any]) -> float:
        position = {None: NO_PREDECESSOR} | {name: index for index, name in enumerate(data.ids)}
        try:
            source = position[solution["source"]]
            predecessor = np.array([position[solution["predecessor"][name]] for name in data.ids])
        except KeyError as error:
            raise ValueError(f"{error} is missing, or is not a vertex") from None
        return float(self.validator(data, source, predecessor).mean())
