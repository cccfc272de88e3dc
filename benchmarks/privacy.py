"""The cost of privacy: the expected utility of a private draw, by epsilon and sample size.

Each figure is a mean over 200 draws on each of three samples (seeds 1 to 3); nothing seeds the
draws themselves. The grid is the default one, and "best" is its best configuration in expectation.

- reserve: two bids, uniform from 0 to 1, so that the expected revenue is known exactly.
- knapsack: 50 items, as `algofit generate knapsack` makes them. Expected utilities are means over
  10,000 other knapsacks (seed 0).
"""

import math

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit
from algofit.core.durations import Clock
from algofit.core.instances import Instance
from algofit.core.registry import make_family
from algofit.core.space import Real, Space
from algofit.families.knapsack.problem import generate_items
from algofit.privacy.grid import ConfigurationGrid
from algofit.privacy.mechanism import (
    UTILITY_UNIT,
    compute_utilities,
    create_mechanism,
    sum_utilities,
)
from algofit.runs.dispatch import Dispatcher, Workers

EPSILONS, SEEDS, DRAW_COUNT, GRID_SIZE = (0.1, 1, 10), (1, 2, 3), 200, 101
FAMILIES = {"reserve": make_family("reserve", {"highest": 1}), "knapsack": make_family("knapsack")}
SPACES = {"reserve": Space(Real("reserve", 0.0, 1.0, 0.0)), "knapsack": FAMILIES["knapsack"].space}


def sample_totals(name: str, grid: ConfigurationGrid, size: int, seed: int) -> np.ndarray:
    """Return the total utility of each configuration in `grid` on `size` generated instances."""
    family, rng, instances = FAMILIES[name], np.random.default_rng([seed, size]), []
    for number in map(str, range(size)):
        data = rng.random(2) if name == "reserve" else algofit.Knapsack(*generate_items(50, rng))
        instances.append(Instance(number, family.problem.adopt(data, number).data, number))
    with Dispatcher(family, Workers(1), Clock()) as dispatcher:
        rows = compute_utilities(family, family.metric, math.inf, grid, instances, dispatcher)
        return sum_utilities(instances, rows)


def compute_expected_utilities(
    name: str, grid: ConfigurationGrid, reference_size: int
) -> list[float]:
    """Return the expected utility of each configuration in `grid`."""
    if name == "knapsack":
        return (
            sample_totals(name, grid, reference_size, 0) / UTILITY_UNIT / reference_size
        ).tolist()
    reserves = (grid.space.build_configuration(point)["reserve"] for point in grid.points)
    return [1 / 3 + reserve**2 - 4 * reserve**3 / 3 for reserve in reserves]


def measure_draws(
    name: str, grid: ConfigurationGrid, size: int, expected_utilities: list[float]
) -> list[float]:
    """Return the mean expected utility of the draws at each epsilon, then of the argmax."""
    samples = [sample_totals(name, grid, size, seed) for seed in SEEDS]
    mechanisms = [*map(create_mechanism, EPSILONS), np.argmax]
    return [
        float(
            np.mean(
                [
                    expected_utilities[mechanism(sample)]
                    for sample in samples
                    for _ in range(DRAW_COUNT)
                ]
            )
        )
        for mechanism in mechanisms
    ]


def main() -> None:
    """Print the table."""
    arguments = create_parser(__doc__).parse_args()
    directory = create_output_directory(arguments, "privacy")
    sizes, reference = ([100], 300) if arguments.quick else ([100, 1000, 10_000], 10_000)
    columns = [f"epsilon {epsilon:g}" for epsilon in EPSILONS]
    print_row(["family", "groups", "baseline", *columns, "no noise", "best"], heading=True)
    for name, space in SPACES.items():
        grid = ConfigurationGrid.from_space(space, GRID_SIZE, [], np.random.default_rng(0))
        expected_utilities = measure_cached(
            directory / f"{name}.json", compute_expected_utilities, name, grid, reference
        )
        for size in sizes:
            draw_utilities = measure_cached(
                directory / f"{name}-{size}.json",
                measure_draws,
                name,
                grid,
                size,
                expected_utilities,
            )
            print_row(
                [
                    name,
                    f"{size:,}",
                    *(
                        f"{u:.4f}"
                        for u in (expected_utilities[0], *draw_utilities, max(expected_utilities))
                    ),
                ]
            )


if __name__ == "__main__":
    main()
