"""Losses and error measures of an executor against a reference algorithm."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import softplus

from algofit.learning.execution.samples import Batch, count_flag_states
from algofit.networks.executor import (
    DECISIONS,
    REACHED,
    Executor,
    ExecutorState,
    Indices,
    build_arc_inputs,
)
from algofit.networks.layers import Layers
from algofit.problems.paths import LengthGraph

type DecisionCounts = dict[str, Indices]
"""For each decision, the counts of negative and positive labels: shape (2, FLAG_STATE_COUNT)."""

# A message within this relative distance of the current value counts as a tie, because the
# network's error could decide the comparison.
_TIE_TOLERANCE = 1e-3


def compute_value_errors(network: Executor, batch: Batch) -> Any:
    """Return the relative error of the aggregated message at each updated receiver of `batch`."""
    net, is_updated = network.layers, batch.accepts & (batch.scale > 0)
    aggregated = _compute_aggregated_messages(network, batch)
    errors = aggregated[is_updated, 0] - net.array(batch.after[is_updated])
    return abs(errors) / net.array(batch.scale[is_updated])


def compute_value_loss(network: Executor, batch: Batch) -> torch.Tensor:
    """Return the mean value error, plus a penalty for keys that rank a new value below the old."""
    directions = np.sign(batch.after - batch.before)[batch.is_replaced, None]
    gains = network.compute_keys(network.layers.array(directions))
    return _compute_mean(compute_value_errors(network, batch)) + _compute_mean(softplus(-gains))


def count_decisions(network: Executor, batch: Batch) -> DecisionCounts:
    """Return the reference decisions in `batch`, counted by the flags that `network` computes."""
    net = network.layers
    sense = network.sense
    aggregated = _compute_aggregated_messages(network, batch)
    flags = network.add_better_flags(
        batch.flags, aggregated, net.array(batch.before[:, None]), sense
    )
    is_tied = np.abs(net.numbers(aggregated)[:, 0] - batch.before) <= _TIE_TOLERANCE * batch.scale
    is_counted, sense_index = ~(is_tied & batch.is_replaced), int(sense > 0)
    accepts = count_flag_states(
        np.where(is_tied, batch.flags, flags)[is_counted], batch.accepts[is_counted]
    )
    return dict(
        zip(DECISIONS, (batch.sends[sense_index], accepts, batch.stops[sense_index]), strict=True)
    )


def compute_decision_loss(network: Executor, decision_counts: DecisionCounts) -> torch.Tensor:
    """Return the cross-entropy of the decisions, with equal weight per observed flag state."""
    counts = np.hstack(list(decision_counts.values()))
    no, yes = network.layers.array(counts / counts.sum(axis=0).clip(min=1))
    logits = torch.cat([network.compute_logits(decision) for decision in decision_counts])
    return (no * softplus(logits) + yes * softplus(-logits)).sum()  # type: ignore[no-any-return]


def compute_decision_error_rate(network: Executor, decision_counts: DecisionCounts) -> float:
    """Return the fraction of `decision_counts` on which `network` disagrees with the reference."""
    no, yes = np.hstack(list(decision_counts.values()))
    logits = np.concatenate(
        [network.layers.numbers(network.compute_logits(d)) for d in decision_counts]
    )
    return float(np.where(logits > 0, no, yes).sum() / max((no + yes).sum(), 1))


def route_loss(
    network: Executor, graph: LengthGraph, lengths: Any, state: ExecutorState, wanted: Indices
) -> torch.Tensor:
    """Return the cross-entropy of the predecessors `wanted` under the messages of `state`.

    `state` is the final state of a run. The loss needs neither step traces nor true lengths, so
    it can train a model that predicts `lengths`.
    """
    net, arcs = network.layers, state.flags[graph.tails] & REACHED > 0
    tails, heads = graph.tails[arcs], graph.heads[arcs]
    inputs = build_arc_inputs(net, state.value[tails], state.flags[tails], lengths[arcs])
    return compute_predecessor_loss(
        net, network.sense * network.compute_messages(inputs), tails, heads, wanted
    )


def compute_predecessor_loss(
    net: Layers, keys: torch.Tensor, tails: Indices, heads: Indices, targets: Indices
) -> torch.Tensor:
    """Return the cross-entropy of the predecessors `targets`, given the arcs' logits `keys`."""
    receivers, count = net.array(heads), len(targets)
    keys = keys - net.compute_segment_max(keys.detach(), receivers, count)[heads]
    log_probabilities = keys - net.sum_segments(keys.exp(), receivers, count)[heads].log()
    return -_compute_mean(log_probabilities[targets[heads] == tails])


def _compute_aggregated_messages(network: Executor, batch: Batch) -> Any:
    messages = network.compute_messages(network.layers.array(batch.inputs))
    return network.aggregate_messages(messages, batch.heads, len(batch.flags), network.sense)[1]


def _compute_mean(values: torch.Tensor) -> torch.Tensor:
    return values.sum() / max(len(values), 1)
