"""A network that executes graph algorithms step by step (Veličković et al. 2020).

Unlike in that paper, and as in Rodionov and Prokhorenkova (2025), a vertex's state is a few flags
and one value, and a vertex receives only its best message. No hidden state passes between steps,
and the layers that compute values have no biases, so the network generalizes to any graph size
and any unit of length.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Weights
from algofit.networks.layers import Layers, list_outgoing_arcs

SOURCE, REACHED, CHANGED, SENT, FIRST, BETTER = FLAGS = (1, 2, 4, 8, 16, 32)
"""A vertex's flag bits. ``CHANGED``: it accepted a message in the last step. ``SENT``: it has sent
messages. ``FIRST``: it has the best value of the reached vertices that have not sent.
``BETTER``: its aggregated message is better than its current value."""

FLAG_STATE_COUNT = 2 ** len(FLAGS)
DECISIONS = ("send", "accept", "stop")
MAX_STEPS_PER_VERTEX = 2
"""A run is terminated after this many steps per vertex, even if the network has not stopped."""

PROCESSOR = "shared-processor"
"""The name prefix of the weights that all algorithms share."""

_WIDTH = 12
_MIN_RELATIVE_IMPROVEMENT = 1e-10  # prevents rounding errors from closing a predecessor cycle
_FLAG_BITS = (np.arange(FLAG_STATE_COUNT)[:, None] & FLAGS > 0).astype(float)

type Indices = NDArray[np.int64]


class StepTrace(NamedTuple):
    """An algorithm's states, as arrays of shape (steps + 1, vertices). Row 0 is the initial state.

    Attributes
    ----------
    senders
        Whether the step scanned the vertex's outgoing arcs.
    value
        The vertex's value: 0 for the source and for unreached vertices.
    predecessor
        The vertex's predecessor, or -1 if it is unreached.
    """

    senders: NDArray[np.bool_]
    value: NDArray[np.float64]
    predecessor: NDArray[np.int64]


class Teacher(Protocol):
    """A reference algorithm whose steps the executor learns to imitate."""

    @property
    def name(self) -> str:
        """The name prefix of the weights that are specific to this algorithm."""

    @property
    def signed(self) -> bool:
        """Whether the algorithm accepts negative lengths."""

    def trace(self, graph: Any, source: int) -> StepTrace:
        """Return the algorithm's steps from `source` on the small graph `graph`."""


class Arcs(Protocol):
    """A graph in CSR order: the arcs ``starts[v]:starts[v + 1]`` have the tail v."""

    starts: Indices
    tails: Indices
    heads: Indices


class ExecutorState(NamedTuple):
    """The state after a step: values of shape (vertices, 1), flags, and predecessors or -1."""

    value: Any
    flags: Indices
    predecessor: Indices


class Executor:
    """One algorithm's encoder and decoders, with the processor that all algorithms share."""

    def __init__(self, layers: Layers, algorithm: str) -> None:
        self.layers, self.algorithm = layers, algorithm

    def compute_messages(self, inputs: Any) -> Any:
        """Return a column of messages for the arc `inputs` from :func:`build_arc_inputs`."""
        net, algorithm = self.layers, self.algorithm
        encoded = net.apply_matrix(f"{algorithm}.encoder", inputs, _WIDTH)
        hidden = net.apply_matrix(f"{PROCESSOR}.hidden", encoded, _WIDTH).clip(min=0)
        message = encoded + net.apply_matrix(f"{PROCESSOR}.output", hidden, _WIDTH)
        return net.apply_matrix(f"{algorithm}.decoder", message, 1)

    def compute_keys(self, values: Any) -> Any:
        """Return the learned priority of each of `values`, shape (n, 1). Higher is better."""
        return self.layers.apply_matrix(f"{self.algorithm}.key", values, 1)

    def compute_logits(self, decision: str) -> Any:
        """Return the logit of `decision`, one of ``DECISIONS``, for every combination of flags.

        The stop decision is indexed by the bitwise OR of all vertices' flags.
        """
        net = self.layers
        return net.linear(f"{self.algorithm}.{decision}", net.array(_FLAG_BITS), 1)[:, 0]

    @property
    def sense(self) -> int:
        """The optimization sense: 1 if higher values have higher keys, otherwise -1."""
        net = self.layers
        return 1 if net.numbers(self.compute_keys(net.array(np.ones((1, 1))))).item() > 0 else -1

    def aggregate_messages(
        self, messages: Any, heads: Indices, count: int, sense: int
    ) -> tuple[Indices, Any]:
        """Return the arc index and the value of each receiver's best message, in vertex order.

        `heads` has the receiver of each of `messages`, and `count` is the number of vertices.
        """
        net, keys = self.layers, sense * messages
        maxima = net.compute_segment_max(keys, net.array(heads), count)
        best = np.flatnonzero(net.numbers(keys) == net.numbers(maxima)[heads])
        receivers, first = np.unique(heads[best], return_index=True)
        return best[first], sense * maxima[receivers]

    def add_better_flags(self, flags: Indices, aggregated: Any, value: Any, sense: int) -> Indices:
        """Return `flags` with ``BETTER`` set where the `aggregated` message improves on `value`."""
        received, current = self.layers.numbers(aggregated)[:, 0], self.layers.numbers(value)[:, 0]
        return np.where(
            sense * (received - current) > _MIN_RELATIVE_IMPROVEMENT * np.abs(current),
            flags | BETTER,
            flags,
        )

    def iterate_steps(self, graph: Arcs, lengths: Any, sources: Indices) -> Iterator[ExecutorState]:
        """Yield the state after each step, until the network stops. The state's arrays are reused.

        `lengths` is a backend array of shape (arcs, 1). Gradients propagate through the values.
        """
        net, count, sense = self.layers, len(graph.starts) - 1, self.sense
        sends, accepts, stops = (net.numbers(self.compute_logits(d)) > 0 for d in DECISIONS)
        value = net.array(np.zeros((count, 1)))
        flags, predecessor = np.zeros(count, np.int64), np.full(count, -1)
        flags[sources], predecessor[sources] = SOURCE | REACHED | CHANGED, sources
        _mark_first(flags, net.numbers(value), sense)
        for _ in range(MAX_STEPS_PER_VERTEX * count):
            senders = np.flatnonzero(sends[flags])
            arcs = list_outgoing_arcs(graph.starts, senders)
            tails, heads = graph.tails[arcs], graph.heads[arcs]
            messages = self.compute_messages(
                build_arc_inputs(net, value[tails], flags[tails], lengths[arcs])
            )
            best, aggregated = self.aggregate_messages(messages, heads, count, sense)
            receivers = heads[best]
            is_accepted = accepts[
                self.add_better_flags(flags[receivers], aggregated, value[receivers], sense)
            ]
            changed = receivers[is_accepted]
            value[changed], predecessor[changed] = aggregated[is_accepted], tails[best[is_accepted]]
            flags &= ~(CHANGED | FIRST)
            flags[senders] |= SENT
            flags[changed] |= REACHED | CHANGED
            _mark_first(flags, net.numbers(value), sense)
            yield ExecutorState(value, flags, predecessor)
            if stops[np.bitwise_or.reduce(flags)]:
                return

    def run(self, graph: Arcs, lengths: Any, sources: Indices) -> ExecutorState:
        """Return the final state of :meth:`iterate_steps`."""
        with np.errstate(over="ignore", invalid="ignore"):  # untrained values may diverge
            *_, last = self.iterate_steps(graph, lengths, sources)
        return last


def build_arc_inputs(net: Layers, value: Any, flags: Indices, lengths: Any) -> Any:
    """Return one row per arc: the tail's `value`, the length, and the length if from a source.

    The third column is 0 unless the tail's `flags` have ``SOURCE``.
    """
    return net.concatenate_columns(
        [value, lengths, lengths * net.array(1.0 * (flags[:, None] & SOURCE > 0))]
    )


def list_algorithms(weights: Weights) -> list[str]:
    """Return the names of the algorithms that have layers in `weights`."""
    return sorted({name.partition(".")[0] for name in weights} - {PROCESSOR})


def select_weights(weights: Weights, algorithms: Collection[str]) -> Weights:
    """Return the subset of `weights` that `algorithms` use, including the shared processor."""
    prefixes = {PROCESSOR, *algorithms}
    return {name: array for name, array in weights.items() if name.partition(".")[0] in prefixes}


def is_waiting(flags: Indices) -> NDArray[np.bool_]:
    """Return a mask of the vertices that are reached and have not sent messages."""
    return np.asarray(flags & (REACHED | SENT) == REACHED)


def _mark_first(flags: Indices, value: NDArray[np.float64], sense: int) -> None:
    if len(waiting := np.flatnonzero(is_waiting(flags))):
        flags[waiting[(sense * value[waiting]).argmax()]] |= FIRST
