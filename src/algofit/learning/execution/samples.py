"""Training batches: an algorithm's steps on small graphs, joined into one disjoint graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.networks.executor import (
    CHANGED,
    FIRST,
    FLAG_STATE_COUNT,
    REACHED,
    SENT,
    SOURCE,
    Indices,
    StepTrace,
    Teacher,
    build_arc_inputs,
    is_waiting,
)
from algofit.networks.layers import Layers
from algofit.problems.graph.sampling import find_induced_edges, sample_vertices
from algofit.problems.paths import NO_PREDECESSOR, LengthGraph

MAX_VERTICES = 20

_AUGMENTATION_PROBABILITY = 0.75
_MAX_LOG_SCALE_STD = 4  # of the log-normal factors on the lengths
_ZERO_LENGTH_PROBABILITY = 0.05


class Batch(NamedTuple):
    """Many steps of an algorithm, each with a separate copy of its receiving vertices.

    Attributes
    ----------
    inputs, heads, is_winning_arc
        For each arc that leaves a sender: the network's input, the receiver's index, and whether
        the algorithm updates the receiver through this arc.
    flags, before, after, accepts
        For each receiver: its flags, its value before and after the step, and whether it changes.
    scale
        For each receiver, the total magnitude of its messages' inputs.
    sends, stops
        Shape (2, 2, FLAG_STATE_COUNT): decision counts by sense, label and flag state. The sense
        index is 0 if ``FIRST`` marks the minimum value, and 1 if it marks the maximum.
    """

    inputs: NDArray[np.float64]
    heads: Indices
    is_winning_arc: NDArray[np.bool_]
    flags: Indices
    before: NDArray[np.float64]
    after: NDArray[np.float64]
    accepts: NDArray[np.bool_]
    scale: NDArray[np.float64]
    sends: Indices
    stops: Indices

    @property
    def is_replaced(self) -> NDArray[np.bool_]:
        """A mask of the receivers that were already reached and accept a new value."""
        return np.asarray(self.accepts & (self.flags & REACHED > 0))


def sample_subgraph(graph: LengthGraph, signed: bool, rng: np.random.Generator) -> LengthGraph:
    """Return a small subgraph of `graph`, usually augmented with the cases of large graphs.

    A subgraph of a sparse graph is nearly a tree, so random edges are added. On a long path the
    distance is far greater than the next length, so lengths are scaled by log-normal factors, and
    a few are set to 0. They can be negative only if `signed`.
    """
    vertices = sample_vertices(graph.starts, graph.heads, MAX_VERTICES, rng)
    edges, arcs = find_induced_edges(graph.starts, graph.heads, vertices)
    count, lengths = len(vertices), graph.lengths[arcs]
    if rng.random() < _AUGMENTATION_PROBABILITY:
        extra_edges = rng.integers(count, size=(rng.integers(count + 1), 2))
        mean_length = np.abs(lengths).mean() if lengths.any() else 1.0
        edges = np.concatenate([edges, extra_edges])
        lengths = np.append(lengths, [mean_length] * len(extra_edges))
        lengths *= rng.lognormal(0, rng.uniform(0, _MAX_LOG_SCALE_STD), len(lengths))
        lengths *= rng.random(len(lengths)) > _ZERO_LENGTH_PROBABILITY
        if signed:
            lengths *= np.where(rng.random(len(lengths)) < rng.random(), -1, 1)
    return LengthGraph(range(count), edges, lengths if signed else np.abs(lengths))


def sample_batch(
    teacher: Teacher, graphs: Sequence[LengthGraph], run_count: int, rng: np.random.Generator
) -> Batch:
    """Return the steps of `run_count` runs of `teacher`, on random subgraphs of `graphs`."""
    parts, receiver_count = [], 0
    for index in rng.integers(len(graphs), size=run_count):
        graph = sample_subgraph(graphs[index], teacher.signed, rng)
        source = int(rng.integers(len(graph.ids)))
        part = _convert_trace(graph, source, teacher.trace(graph, source))
        parts.append(part._replace(heads=part.heads + receiver_count))
        receiver_count += len(part.flags)
    *rows, sends, stops = zip(*parts, strict=True)
    return Batch._make([*map(np.concatenate, rows), sum(sends), sum(stops)])


def _convert_trace(graph: LengthGraph, source: int, trace: StepTrace) -> Batch:
    senders, value, predecessor = trace
    changed = np.diff(predecessor, axis=0, prepend=NO_PREDECESSOR).astype(bool)
    changed[1:] |= value[1:] != value[:-1]
    flags = (
        REACHED * (predecessor != NO_PREDECESSOR)
        | CHANGED * changed
        | SENT * (senders.cumsum(0) > 0)
    )
    flags[:, source] |= SOURCE
    step, arc = np.nonzero(senders[1:, graph.tails])
    tails, heads, count = graph.tails[arc], graph.heads[arc], len(graph.ids)
    copies, receiver_indices = np.unique(step * count + heads, return_inverse=True)
    receiver_step, receiver = np.divmod(copies, count)
    sent, lengths = value[step, tails], graph.lengths[arc]
    is_last = np.arange(1, len(flags)) == len(flags) - 1
    flags_by_sense = [
        flags | _compute_first_flags(flags, sense * value, senders) for sense in (-1, 1)
    ]
    return Batch(
        build_arc_inputs(Layers({}), sent[:, None], flags[step, tails], lengths[:, None]),
        receiver_indices,
        changed[step + 1, heads] & (predecessor[step + 1, heads] == tails),
        flags[receiver_step, receiver],
        value[receiver_step, receiver],
        value[receiver_step + 1, receiver],
        changed[receiver_step + 1, receiver],
        np.bincount(receiver_indices, np.abs(sent) + np.abs(lengths), len(copies)).astype(float),
        np.array(
            [count_flag_states(step_flags[:-1], senders[1:]) for step_flags in flags_by_sense]
        ),
        np.array(
            [
                count_flag_states(np.bitwise_or.reduce(step_flags[1:], axis=1), is_last)
                for step_flags in flags_by_sense
            ]
        ),
    )


def _compute_first_flags(
    flags: Indices, keys: NDArray[np.float64], senders: NDArray[np.bool_]
) -> Indices:
    """Return the ``FIRST`` flags after each step. Ties favour a vertex that sends next."""
    waiting = is_waiting(flags)
    keys = np.where(waiting, keys, -np.inf)
    best = waiting & (keys == keys.max(axis=1, keepdims=True))
    chosen = (best * (1 + np.roll(senders, -1, axis=0))).argmax(axis=1)
    return np.where(best & (np.arange(flags.shape[1]) == chosen[:, None]), FIRST, 0)


def count_flag_states(flags: Indices, decisions: NDArray[np.bool_]) -> Indices:
    """Return the counts of false and true `decisions` by `flags`: shape (2, FLAG_STATE_COUNT)."""
    cells = (flags + FLAG_STATE_COUNT * decisions).ravel()
    return np.bincount(cells, minlength=2 * FLAG_STATE_COUNT).reshape(2, FLAG_STATE_COUNT)
