"""The reference algorithms, as step generators. They supervise training, but never solve a run.

A generator takes a graph and the source vertex. ``graph[u][v]`` is the length of an edge, and
vertices are numbered from 0. After each step it yields the senders (the vertices whose edges it has
just scanned), and two dicts over the vertices reached so far: their values and their predecessors.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

type Adjacency = Sequence[Mapping[int, float]]
type Step = tuple[Collection[int], Mapping[int, float], Mapping[int, int]]
type StepGenerator = Callable[[Adjacency, int], Iterator[Step]]


def run_bfs(graph: Adjacency, source: int) -> Iterator[Step]:
    """Expand one whole layer in each step. All values are 0, because only reachability matters."""
    predecessor, layer = {source: source}, [source]
    while layer:
        discovered = {v: u for u in layer for v in graph[u] if v not in predecessor}
        predecessor |= discovered
        yield layer, dict.fromkeys(predecessor, 0.0), predecessor
        layer = list(discovered)


def run_bellman_ford(graph: Adjacency, source: int) -> Iterator[Step]:
    """Relax, in each step, all edges of the vertices whose distance decreased in the last step."""
    distance, predecessor, changed = {source: 0.0}, {source: source}, [source]
    while changed:
        previous_distance = dict(distance)
        for u in changed:
            for v, length in graph[u].items():
                if previous_distance[u] + length < distance.get(v, math.inf):
                    distance[v], predecessor[v] = previous_distance[u] + length, u
        yield changed, distance, predecessor
        changed = [v for v in distance if distance[v] != previous_distance.get(v)]


def run_dijkstra(graph: Adjacency, source: int) -> Iterator[Step]:
    """Settle the vertex nearest to the source in each step, and relax its edges."""
    return _run_best_first(graph, source, lambda distance, length: distance + length)


def run_prim(graph: Adjacency, source: int) -> Iterator[Step]:
    """Add the vertex nearest to the tree in each step."""
    return _run_best_first(graph, source, lambda _, length: length)


def _run_best_first(
    graph: Adjacency, source: int, compute_key: Callable[[float, float], float]
) -> Iterator[Step]:
    value, predecessor, frontier = {source: 0.0}, {source: source}, {source}
    while frontier:
        frontier.remove(u := min(frontier, key=value.__getitem__))
        for v, length in graph[u].items():
            if v not in value or (v in frontier and compute_key(value[u], length) < value[v]):
                value[v], predecessor[v] = compute_key(value[u], length), u
                frontier.add(v)
        yield [u], value, predecessor
