"""A knapsack and its items."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from algofit.core.errors import InputError
from algofit.core.instances import hash_bytes
from algofit.readers.numbers import Decimals, validate_nonnegative_array


class Knapsack:
    """Items with values and sizes, and a capacity.

    Parameters
    ----------
    ids
        The items' names in solutions; by default their indices, from 0.
    """

    def __init__(
        self,
        values: ArrayLike,
        sizes: ArrayLike,
        capacity: float,
        ids: Sequence[int | str] | None = None,
    ) -> None:
        self.values = Decimals.from_values(
            validate_nonnegative_array(values, "a knapsack's values")
        )
        self.sizes = Decimals.from_values(validate_nonnegative_array(sizes, "a knapsack's sizes"))
        self.ids = range(len(self.values.units)) if ids is None else ids
        if not len(self.values.units) == len(self.sizes.units) == len(set(self.ids)):
            raise InputError(
                "a knapsack needs one value, one size and one distinct id for each item"
            )
        raw_capacity = float(validate_nonnegative_array(capacity, "a knapsack's capacity")[0])
        nearest = float(np.rint(raw_capacity * self.sizes.scale))
        self.room = nearest - 1 if nearest / self.sizes.scale > raw_capacity else nearest
        """The capacity in the units of the sizes, rounded down."""

    @cached_property
    def ceiling(self) -> float:
        """The optimum of the fractional relaxation, an upper bound on any packing's value."""
        values, sizes = self.values.units, self.sizes.units
        is_zero_size = sizes == 0
        order = np.argsort(-values[~is_zero_size] / sizes[~is_zero_size])
        cumulative_sizes, cumulative_values = (
            np.append(0, a[~is_zero_size][order].cumsum()) for a in (sizes, values)
        )
        fractional_value = np.interp(self.room, cumulative_sizes, cumulative_values)
        return float(values[is_zero_size].sum() + fractional_value) / self.values.scale

    @property
    def digest(self) -> str:
        """A hash that ignores the order of the items."""
        items = np.sort(self.values.units + 1j * self.sizes.units)
        header = np.array([self.room, self.values.scale, self.sizes.scale])
        return hash_bytes(items.tobytes(), header.tobytes())
