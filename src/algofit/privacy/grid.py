"""A finite grid of configurations that depends only on the space, never on the instances."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from algofit.core.space import Configuration, Space, Value
from algofit.runs.run import BASELINE, Changes
from algofit.search.racing.encoding import sample_configurations, to_changes

# Values per real parameter. With fewer, a lattice consists only of corners.
_MIN_STEP_COUNT = 3


@dataclass(frozen=True)
class ConfigurationGrid:
    """Distinct, allowed configurations of `space`, as changes to its defaults.

    Attributes
    ----------
    is_lattice
        Whether `points` form a lattice. If a lattice would be too large, they are a random sample.
    """

    space: Space
    points: Sequence[Changes]
    is_lattice: bool

    @classmethod
    def from_space(
        cls,
        space: Space,
        max_count: int,
        presets: Sequence[Configuration],
        rng: np.random.Generator,
    ) -> ConfigurationGrid:
        """Return a grid of the baseline, `presets` and at most `max_count` other configurations."""
        lattice = _build_lattice(space, max_count)
        grid_points = lattice or sample_configurations(space, max_count, rng)
        points = dict.fromkeys([BASELINE, *(to_changes(space, p) for p in presets), *grid_points])
        return cls(space, [point for point in points if _is_allowed(space, point)], bool(lattice))

    def __len__(self) -> int:
        return len(self.points)


def restrict_ranges(space: Space, ranges: Mapping[str, tuple[float, float]]) -> Space:
    """Return `space` with the given `ranges` of real parameters. A default may be out of range."""
    reals = {
        name: replace(real, low=ranges[name][0], high=ranges[name][1])
        for name, real in space.reals.items()
        if name in ranges
    }
    return Space(*(reals.get(p.name, p) for p in space), forbidden=space.forbidden)


def _build_lattice(space: Space, max_count: int) -> list[Changes]:
    """Return a lattice that divides `max_count` points equally among the choice combinations.

    Return an empty list if `max_count` is too small.
    """
    choices = {p.name: p.choices for p in space.free if p.choices}
    if math.prod(map(len, choices.values())) > max_count:
        return []
    cases = dict.fromkeys(to_changes(space, values) for values in _iterate_combinations(choices))
    points: list[Changes] = []
    for case in map(space.build_configuration, cases):
        reals = [p for p in space.reals.values() if p.name in case]
        step_count = math.floor((max_count / len(cases)) ** (1 / max(len(reals), 1)) + 1e-9)
        if reals and step_count < _MIN_STEP_COUNT:
            return []
        axes = {
            p.name: [*{p.interpolate_value(k / (step_count - 1)): None for k in range(step_count)}]
            for p in reals
        }
        points += (to_changes(space, case | values) for values in _iterate_combinations(axes))
    return points


def _iterate_combinations(axes: Mapping[str, Sequence[Value]]) -> Iterator[Configuration]:
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def _is_allowed(space: Space, point: Changes) -> bool:
    configuration = space.build_configuration(point)
    reals = (p for p in space.reals.values() if p.name in configuration)
    in_range = all(p.low <= float(configuration[p.name]) <= p.high for p in reals)
    return in_range and space.find_forbidden_values(point) is None
