"""The knapsack problem and its greedy family.

`GreedyKnapsack` is imported lazily, so that ``algofit.Knapsack`` does not import Numba.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from algofit.families.knapsack.greedy import GreedyKnapsack as GreedyKnapsack


def __getattr__(name: str) -> Any:
    if name != "GreedyKnapsack":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from algofit.families.knapsack.greedy import GreedyKnapsack

    return GreedyKnapsack
