"""Greedy knapsack with a tunable exponent (Gupta and Roughgarden 2016).

As rho grows, only smaller items overtake larger ones in the greedy order. The packing changes
exactly when a rejected item overtakes a packed one, and no other change of order matters. A kinetic
tournament over the items, sorted by size, finds the next such event in logarithmic time.

Kernels take rho as a *moment*, the integer encoding defined in `algofit.pieces.ratios`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Real, Space
from algofit.families.knapsack.instance import Knapsack
from algofit.families.knapsack.problem import KnapsackProblem
from algofit.pieces.kernel import inlined, kernel, non_allocating
from algofit.pieces.landscape import Floats, Ints, Landscape
from algofit.pieces.ratios import (
    NEVER,
    build_step_landscape,
    compare_ratios,
    get_log_ratio,
    get_stop_moment,
    rank_ratios,
    to_moment,
)

_MAX_EVENTS_PER_CALL = 200_000

_NO_ITEM = -1


@dataclass(frozen=True)
class GreedyKnapsack:
    """Pack each item that fits, by decreasing value / size**rho."""

    name: ClassVar = "knapsack"
    problem: ClassVar = KnapsackProblem()
    metric: ClassVar = Metric("value", "maximize", ceiling="fractional optimum")
    space: ClassVar = Space(Real("rho", 0.0, 3.0, 1.0, "the exponent of an item's size"))
    demo: ClassVar = Demo("knapsack", size=50, count=600)

    def run(
        self, data: Knapsack, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        values, sizes = data.values.units, data.sizes.units
        moment = to_moment(float(setting["rho"]))
        packed = pack_items(data.values.logs, data.sizes.logs, sizes, data.room, moment)
        chosen = (packed & (values > 0)).nonzero()[0]
        return Outcome(
            float(values[chosen].sum() / data.values.scale),
            solution=[data.ids[item] for item in chosen.tolist()],
            ceiling=data.ceiling,
        )

    def structure(self, datas: Sequence[Knapsack]) -> Structure:
        max_items = max(len(data.ids) for data in datas)
        return Structure(
            math.comb(max_items, 2), assumes=f"no knapsack has over {max_items:,} items"
        )

    def landscape(
        self, data: Knapsack, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        values, sizes = data.values.units, data.sizes.units
        moments, scores = sweep_packings(
            values,
            data.values.logs,
            sizes,
            data.sizes.logs,
            data.room,
            to_moment(low),
            to_moment(high),
            _MAX_EVENTS_PER_CALL,
        )
        return build_step_landscape(moments, scores / data.values.scale, high)


class _Tournament(NamedTuple):
    """A binary tree in arrays: node k has the children 2k, with the smaller items, and 2k + 1.

    Attributes
    ----------
    leaf
        Each item's leaf node.
    last_packed, first_rejected
        For each node, the last packed and the first rejected item of its subtree, in greedy order.
    overtaker
        For each node, the first rejected item that precedes a larger packed one.
    expiry
        For each node, the first rho at which any of these three may change.
    """

    log_values: Floats
    log_sizes: Floats
    leaf: Ints
    last_packed: Ints
    first_rejected: Ints
    overtaker: Ints
    expiry: Ints


@kernel
def pack_items(
    log_values: Floats, log_sizes: Floats, sizes: Floats, capacity: float, moment: int
) -> NDArray[np.bool_]:
    """Return the mask of the items that the greedy rule packs into `capacity`."""
    packed = np.zeros(len(sizes), np.bool_)
    for item in rank_ratios(log_values, log_sizes, moment):
        if sizes[item] <= capacity:
            capacity -= sizes[item]
            packed[item] = True
    return packed


@kernel
def sweep_packings(
    values: Floats,
    log_values: Floats,
    sizes: Floats,
    log_sizes: Floats,
    capacity: float,
    start: int,
    end: int,
    max_events: int,
) -> tuple[Ints, Floats]:
    """Return the breakpoints of the packing from `start` to `end`, and the packed value at each.

    The sweep ends early after about `max_events` events.
    """
    packed = pack_items(log_values, log_sizes, sizes, capacity, start)
    capacity -= sizes[packed].sum()
    value = values[packed].sum()

    by_value = np.argsort(-values, kind="mergesort")
    by_size = by_value[np.argsort(sizes[by_value], kind="mergesort")]
    sorted_sizes = sizes[by_size]
    width = 2
    while width <= len(sizes):
        width *= 2
    empty = np.full((3, 2 * width), _NO_ITEM)
    leaf = width + np.argsort(by_size)
    tree = _Tournament(
        log_values, log_sizes, leaf, empty[0], empty[1], empty[2], np.full(2 * width, NEVER)
    )
    for item in range(len(sizes)):
        side = tree.last_packed if packed[item] else tree.first_rejected
        side[leaf[item]] = item
    for node in range(width - 1, 0, -1):
        _update_node(tree, node, start)

    moments, scores = [start], [value]
    while tree.expiry[1] <= end:
        now = tree.expiry[1]
        max_events -= 1
        if max_events == 0:
            end = get_stop_moment(now, end)
        _update_expired_nodes(tree, now)
        overtaker = tree.overtaker[1]
        if overtaker == _NO_ITEM:
            continue
        # Decisions before the overtaker are unchanged. Unpack the items after it, and refill.
        while _compare_items(tree, overtaker, tree.last_packed[1], now)[1] != overtaker:
            item = tree.last_packed[1]
            _set_packed(tree, item, False, now)
            capacity, value = capacity + sizes[item], value - values[item]
        while True:
            too_large = width + int(np.searchsorted(sorted_sizes, capacity, side="right"))
            item = _find_first_rejected(tree, too_large, now)
            if item == _NO_ITEM:
                break
            _set_packed(tree, item, True, now)
            capacity, value = capacity - sizes[item], value + values[item]
        moments.append(now)
        scores.append(value)
    moments.append(end)
    scores.append(value)
    return np.array(moments), np.array(scores)


@inlined
def _compare_items(tree: _Tournament, a: int, b: int, now: int) -> tuple[int, int, int]:
    """Return `a` and `b` in greedy order, and when they swap. A single item is returned twice."""
    if a == _NO_ITEM or b == _NO_ITEM:
        return max(a, b), max(a, b), NEVER
    first = get_log_ratio(tree.log_values, tree.log_sizes, a, a)
    ahead, swap = compare_ratios(first, get_log_ratio(tree.log_values, tree.log_sizes, b, b), now)
    return (a, b, swap) if ahead else (b, a, swap)


@non_allocating
def _update_node(tree: _Tournament, node: int, now: int) -> None:
    """Recompute `node` from its children."""
    small, large = 2 * node, 2 * node + 1
    rejected, packed = tree.first_rejected[small], tree.last_packed[large]
    tree.first_rejected[node], _, first_swap = _compare_items(
        tree, rejected, tree.first_rejected[large], now
    )
    _, tree.last_packed[node], last_swap = _compare_items(
        tree, tree.last_packed[small], packed, now
    )
    overtaker = _compare_items(tree, tree.overtaker[small], tree.overtaker[large], now)[0]
    ahead, _, overtaking_swap = _compare_items(tree, rejected, packed, now)
    if packed != _NO_ITEM and ahead == rejected and rejected != overtaker:
        overtaker = _compare_items(tree, rejected, overtaker, now)[0]
    tree.overtaker[node] = overtaker
    tree.expiry[node] = min(
        tree.expiry[small], tree.expiry[large], first_swap, last_swap, overtaking_swap
    )


@non_allocating
def _update_expired_nodes(tree: _Tournament, now: int) -> None:
    """Recompute every node that has expired by `now`, children first."""
    node = 1
    while node:
        if tree.expiry[2 * node] <= now:
            node = 2 * node
        elif tree.expiry[2 * node + 1] <= now:
            node = 2 * node + 1
        else:
            _update_node(tree, node, now)
            node //= 2


@non_allocating
def _set_packed(tree: _Tournament, item: int, packed: bool, now: int) -> None:
    node = tree.leaf[item]
    tree.last_packed[node] = item if packed else _NO_ITEM
    tree.first_rejected[node] = _NO_ITEM if packed else item
    while node > 1:
        node //= 2
        _update_node(tree, node, now)


@non_allocating
def _find_first_rejected(tree: _Tournament, node: int, now: int) -> int:
    """Return the first rejected item in greedy order among the leaves to the left of `node`."""
    first = _NO_ITEM
    while node > 1:
        if node % 2:
            first = _compare_items(tree, first, tree.first_rejected[node - 1], now)[0]
        node //= 2
    return first
