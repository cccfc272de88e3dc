"""A density over constant pieces, in a B-tree. A sample or a new edge takes logarithmic time.

A node has four rows, with one column per entry:

- the left edge of the entry's subtree, which is infinite if the entry is unused;
- the maximum of the cumulative gain U in the subtree, minus the maximum in the whole node;
- the integral of the density over the subtree, relative to the subtree's maximum U;
- the index of the child.

Because values are relative, adding to a range touches only the nodes on the paths to its ends, and
no exponential can overflow. Node 0 is a header, whose first entry points to the root.
"""

import math
from typing import NamedTuple

import numpy as np

from algofit.pieces.kernel import inlined, kernel, non_allocating
from algofit.pieces.landscape import Floats

_EDGE, _MAX_SUM, _MASS, _CHILD = range(4)
_END, _HEIGHT, _NODE_COUNT = 1, 2, 3  # columns of the header's _CHILD row
_NODE_CAPACITY, _INITIAL_ENTRY_COUNT, _MAX_HEIGHT = 16, 12, 24
_MIN_EXPONENT = -100.0  # smaller weights are negligible under any prior


class DensityPieces(NamedTuple):
    """The prior mass of each piece, uniform within it, and the coefficients `sums` of U there."""

    edges: Floats
    prior: Floats
    sums: Floats


class StepDensity:
    """A :class:`~algofit.online_tuning.forecaster.Density` whose U is constant on each piece."""

    def __init__(self, nodes: Floats, rate: float) -> None:
        self._nodes, self._rate = nodes, rate

    @classmethod
    def from_pieces(cls, pieces: DensityPieces, rate: float) -> StepDensity:
        """Bulk-load the tree from `pieces`."""
        columns = [pieces.edges[:-1], pieces.sums[:, 0], pieces.prior, np.zeros(len(pieces.prior))]
        levels, node_count = list[Floats](), 1
        while not levels or len(columns[0]) > 1:
            count = math.ceil(len(columns[0]) / _INITIAL_ENTRY_COUNT)
            level = np.tile(np.array([np.inf, -np.inf, 0, 0])[:, None], (count, 1, _NODE_CAPACITY))
            node, entry = np.divmod(np.arange(len(columns[0])), _INITIAL_ENTRY_COUNT)
            level[node, :, entry] = np.transpose(columns)
            maxima = level[:, _MAX_SUM].max(axis=1)
            level[:, _MAX_SUM] -= maxima[:, None]
            masses = (level[:, _MASS] * np.exp(rate * np.maximum(level[:, _MAX_SUM], -1e150))).sum(
                1
            )
            columns = [
                level[:, _EDGE, 0],
                maxima,
                masses,
                node_count + np.arange(count, dtype=float),
            ]
            levels, node_count = [*levels, level], node_count + count
        header = np.zeros((1, 4, _NODE_CAPACITY))
        header[0, :, :1], header[0, _EDGE, 1:] = columns, np.inf
        header[0, _CHILD, [_END, _HEIGHT, _NODE_COUNT]] = pieces.edges[-1], len(levels), node_count
        return cls(np.concatenate([header, *levels]), rate)

    @classmethod
    def from_array(cls, nodes: Floats, rate: float) -> StepDensity:
        """Return the density stored in `nodes`, or raise ValueError if it is unsafe for kernels."""
        density = cls(np.ascontiguousarray(nodes, float).reshape(-1, 4, _NODE_CAPACITY), rate)
        header = density._nodes[0, _CHILD]
        if header[_NODE_COUNT] != len(density._nodes) or header[_HEIGHT] not in range(
            1, _MAX_HEIGHT // 2
        ):
            raise ValueError("the tree's header is invalid")
        entries = density._nodes[1:].transpose(0, 2, 1)
        is_unused = entries[..., _EDGE] == np.inf
        if entries[is_unused, _MASS].any() or not np.isfinite(entries[~is_unused]).all():
            raise ValueError("an entry is neither used nor empty")
        density.get_pieces()
        return density

    @property
    def array(self) -> Floats:
        """The nodes in use."""
        return self._nodes[: int(self._nodes[0, _CHILD, _NODE_COUNT])]

    @property
    def log_total(self) -> float:
        """The logarithm of the normalizing constant."""
        return self._rate * self._nodes.item(0, _MAX_SUM, 0) + math.log(
            self._nodes.item(0, _MASS, 0)
        )

    def get_pieces(self) -> DensityPieces:
        nodes = self.array
        edges, sums, masses, children = nodes[0, :, :1]
        visits = np.zeros(len(nodes), int)
        for _ in range(int(nodes[0, _CHILD, _HEIGHT])):
            if not ((children >= 1) & (children < len(nodes))).all():
                raise ValueError("a node is missing")
            visits += np.bincount(children.astype(int), minlength=len(nodes))
            if visits.max() > 1:
                raise ValueError("a node has two parents")
            level = nodes[children.astype(int)]
            level[:, _MAX_SUM] += sums[:, None]
            is_used = level[:, _EDGE] < np.inf
            if not is_used[:, 0].all() or (is_used[:, 1:] > is_used[:, :-1]).any():
                raise ValueError("a node has a gap")
            edges, sums, masses, children = level.transpose(1, 0, 2)[:, is_used]
        return DensityPieces(np.append(edges, nodes[0, _CHILD, _END]), masses, sums[:, None])

    def compute_cdf(self, points: Floats) -> Floats:
        return _compute_cdf(self._nodes, self._rate, points)

    def sample_point(self, choice: float, offset: float) -> float:
        return _sample_point(self._nodes, self._rate, choice, offset)

    def add_gains(self, edges: Floats, values: Floats) -> float:
        header = self._nodes[0, _CHILD]
        required_count = int(header.item(_NODE_COUNT) + len(edges) * (header.item(_HEIGHT) + 2))
        if required_count > len(self._nodes):
            grown_nodes = np.empty(
                (2 * required_count, 4, _NODE_CAPACITY)
            )  # untouched pages use no memory
            grown_nodes[: len(self.array)] = self.array
            self._nodes = grown_nodes
        return _add_gains(self._nodes, self._rate, edges, values)


@inlined
def _compute_weight(nodes: Floats, rate: float, node: int, entry: int) -> float:
    exponent = rate * nodes[node, _MAX_SUM, entry]
    return nodes[node, _MASS, entry] * math.exp(exponent) if exponent > _MIN_EXPONENT else 0.0


@inlined
def _find_entry(nodes: Floats, node: int, point: float) -> int:
    entry = 0
    for later in range(1, _NODE_CAPACITY):
        entry += nodes[node, _EDGE, later] <= point
    return entry


@inlined
def _get_entry_end(nodes: Floats, node: int, entry: int, end: float) -> float:
    return min(nodes[node, _EDGE, entry + 1], end) if entry + 1 < _NODE_CAPACITY else end


@kernel
def _sample_point(nodes: Floats, rate: float, choice: float, offset: float) -> float:
    node, entry, end = 0, 0, nodes[0, _CHILD, _END]
    for _ in range(int(nodes[0, _CHILD, _HEIGHT])):
        remaining, node = choice * nodes[node, _MASS, entry], int(nodes[node, _CHILD, entry])
        entry = 0
        for candidate in range(_NODE_CAPACITY):
            weight = _compute_weight(nodes, rate, node, candidate)
            if weight > 0 and remaining >= 0:
                entry, choice = candidate, remaining / weight
            remaining -= weight
        end = _get_entry_end(nodes, node, entry, end)
    return nodes[node, _EDGE, entry] + offset * (end - nodes[node, _EDGE, entry])  # type: ignore[no-any-return]


@non_allocating
def _compute_point_cdf(nodes: Floats, rate: float, point: float) -> float:
    node, entry, end, cumulative, probability = 0, 0, nodes[0, _CHILD, _END], 0.0, 1.0
    for _ in range(int(nodes[0, _CHILD, _HEIGHT])):
        probability, node = probability / nodes[node, _MASS, entry], int(nodes[node, _CHILD, entry])
        entry = _find_entry(nodes, node, point)
        for earlier in range(entry):
            cumulative += probability * _compute_weight(nodes, rate, node, earlier)
        probability = probability * _compute_weight(nodes, rate, node, entry)
        end = _get_entry_end(nodes, node, entry, end)
        if not probability:
            return cumulative
    start = nodes[node, _EDGE, entry]
    return cumulative + probability * min(max((point - start) / (end - start), 0.0), 1.0)


@kernel
def _compute_cdf(nodes: Floats, rate: float, points: Floats) -> Floats:
    probabilities = np.empty(len(points))
    for index, point in enumerate(points):
        probabilities[index] = _compute_point_cdf(nodes, rate, point)
    return probabilities


@kernel
def _add_gains(nodes: Floats, rate: float, edges: Floats, values: Floats) -> float:
    probabilities, mean, previous_value = _compute_cdf(nodes, rate, edges), 0.0, 0.0
    path = np.empty((_MAX_HEIGHT, 2), np.int64)
    for index, edge in enumerate(edges):
        value = values[index, 0] if index < len(values) else 0.0
        mean += (previous_value - value) * probabilities[index]
        if edge <= nodes[0, _EDGE, 0]:
            nodes[0, _MAX_SUM, 0] += value - previous_value
        elif value != previous_value and edge < nodes[0, _CHILD, _END]:
            _add_step(nodes, rate, edge, value - previous_value, path)
        previous_value = value
    return mean


@non_allocating
def _add_step(nodes: Floats, rate: float, edge: float, step: float, path: np.ndarray) -> None:
    """Add `step` to U from `edge` on. Split full nodes top-down, then aggregate bottom-up."""
    if nodes[int(nodes[0, _CHILD, 0]), _EDGE, -1] < np.inf:
        root = _allocate_node(nodes, 0, 0, 1)
        nodes[root, _MAX_SUM, 0], nodes[0, _CHILD, 0] = 0, root
        nodes[0, _CHILD, _HEIGHT] += 1
    height = int(nodes[0, _CHILD, _HEIGHT])
    node = int(nodes[0, _CHILD, 0])
    end = nodes[0, _CHILD, _END]
    path[0, 0], path[0, 1] = 0, 0
    for depth in range(1, height + 1):
        entry = _find_entry(nodes, node, edge)
        if depth < height and nodes[int(nodes[node, _CHILD, entry]), _EDGE, -1] < np.inf:
            _split_child(nodes, rate, node, entry)
            entry = _find_entry(nodes, node, edge)
        start, end = nodes[node, _EDGE, entry], _get_entry_end(nodes, node, entry, end)
        if depth == height and start < edge:
            _clone_entry(nodes, node, entry)
            nodes[node, _MASS, entry] *= (edge - start) / (end - start)
            nodes[node, _MASS, entry + 1] *= (end - edge) / (end - start)
            nodes[node, _EDGE, entry + 1] = edge
        for later in range(entry + (depth < height or start < edge), _NODE_CAPACITY):
            nodes[node, _MAX_SUM, later] += step
        path[depth, 0], path[depth, 1] = node, entry
        node = int(nodes[node, _CHILD, entry])
    for depth in range(height - 1, -1, -1):
        _aggregate_child(nodes, rate, path[depth, 0], path[depth, 1])


@non_allocating
def _split_child(nodes: Floats, rate: float, node: int, entry: int) -> None:
    """Move the upper half of the full child of `entry` to a new sibling."""
    child = int(nodes[node, _CHILD, entry])
    sibling = _allocate_node(nodes, child, _NODE_CAPACITY // 2, _NODE_CAPACITY // 2)
    _clear_entries(nodes, child, _NODE_CAPACITY // 2)
    _clone_entry(nodes, node, entry)
    nodes[node, _EDGE, entry + 1] = nodes[sibling, _EDGE, 0]
    nodes[node, _CHILD, entry + 1] = sibling
    _aggregate_child(nodes, rate, node, entry)
    _aggregate_child(nodes, rate, node, entry + 1)


@non_allocating
def _allocate_node(nodes: Floats, source: int, first: int, count: int) -> int:
    node = int(nodes[0, _CHILD, _NODE_COUNT])
    nodes[0, _CHILD, _NODE_COUNT] += 1
    for row in range(4):
        for entry in range(count):
            nodes[node, row, entry] = nodes[source, row, first + entry]
    _clear_entries(nodes, node, count)
    return node


@inlined
def _clear_entries(nodes: Floats, node: int, first: int) -> None:
    for entry in range(first, _NODE_CAPACITY):
        nodes[node, _EDGE, entry], nodes[node, _MAX_SUM, entry] = np.inf, -np.inf
        nodes[node, _MASS, entry] = nodes[node, _CHILD, entry] = 0


@inlined
def _clone_entry(nodes: Floats, node: int, entry: int) -> None:
    """Duplicate `entry`, shifting the later entries of `node` one column to the right."""
    for row in range(4):
        for later in range(_NODE_CAPACITY - 1, entry, -1):
            nodes[node, row, later] = nodes[node, row, later - 1]


@non_allocating
def _aggregate_child(nodes: Floats, rate: float, node: int, entry: int) -> None:
    """Recompute the maximum and the mass of `entry` from its child."""
    child, maximum, mass = int(nodes[node, _CHILD, entry]), -np.inf, 0.0
    for child_entry in range(_NODE_CAPACITY):
        maximum = max(maximum, nodes[child, _MAX_SUM, child_entry])
    for child_entry in range(_NODE_CAPACITY):
        nodes[child, _MAX_SUM, child_entry] -= maximum
        mass += _compute_weight(nodes, rate, child, child_entry)
    nodes[node, _MAX_SUM, entry] += maximum
    nodes[node, _MASS, entry] = mass
