"""The two uniform bounds beside the measured gap, for greedy knapsack as the sample grows.

Knapsacks have 50 items, as `algofit generate knapsack` makes them. Scores are relative to the
fractional optimum. The gap is the maximum difference, over all rho, between a sample's mean and
that of 50,000 other knapsacks (seed 0). It is the maximum over five samples (seeds 1 to 5).
"""

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit
from algofit.certificate.uniform import count_vectors
from algofit.core.registry import make_family
from algofit.families.knapsack.problem import generate_items
from algofit.pieces.landscape import Landscape, sum_landscapes
from algofit.pieces.sweep import sweep_parameter

ITEM_COUNT = 50
FAMILY = make_family("knapsack")


def generate_landscapes(count: int, seed: int) -> list[Landscape]:
    """Return the landscapes of `count` random knapsacks, each divided by its ceiling."""
    rng, landscapes = np.random.default_rng(seed), []
    for _ in range(count):
        knapsack = algofit.Knapsack(*generate_items(ITEM_COUNT, rng))
        landscape = sweep_parameter(FAMILY, knapsack, {}, FAMILY.space["rho"])
        landscapes.append(
            landscape.map_values(lambda value, ceiling=knapsack.ceiling: value / ceiling)
        )
    return landscapes


def measure_gaps(sizes: list[int], reference_count: int) -> list[list[float]]:
    """Return, for each of `sizes`, the measured gap and the counted and structural bounds."""
    population_mean = sum_landscapes(
        generate_landscapes(reference_count, 0), np.full(reference_count, 1 / reference_count)
    )
    samples = [generate_landscapes(max(sizes), seed) for seed in range(1, 6)]
    dimension, rows = algofit.pseudo_dimension(ITEM_COUNT * (ITEM_COUNT - 1) // 2), []
    for size in sizes:
        weights = [-1, *[1 / size] * size]
        errors = (sum_landscapes([population_mean, *sample[:size]], weights) for sample in samples)
        gap = max(abs(error.find_optimum(sign)[1]) for error in errors for sign in (1, -1))
        vectors, radius = count_vectors(samples[0][:size])
        counted = algofit.counted_gap(vectors, size, radius=radius)
        rows.append([size, gap, counted, algofit.structural_gap(dimension, size)])
    return rows


def main() -> None:
    """Print the table."""
    arguments = create_parser(__doc__).parse_args()
    plan = ([10, 100], 1000) if arguments.quick else ([10, 100, 1000, 10_000], 50_000)
    print_row(["instances", "measured gap", "counted pieces", "pseudo-dimension"], heading=True)
    for size, *gaps in measure_cached(
        create_output_directory(arguments, "bounds") / "knapsack.json", measure_gaps, *plan
    ):
        print_row([f"{size:,}", *(f"{gap:.3g}" for gap in gaps)])


if __name__ == "__main__":
    main()
