"""Held-out tree sizes of `branch-mix` and `cut-mix`, compared with SCIP's defaults.

Each row tunes on 20 generated instances (seed 1) for 80 s on one core, and tests on 30 others
(seed 2). The reference configurations are the weights 0 and 1, and the best of a 20-point grid on
the training instances, all with the tuned `tighten`. For `cut-mix` the weight is that of objective
parallelism. Sizes are geometric means of node counts capped at 5,000. All optima are compared.
"""

from functools import partial
from pathlib import Path

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit
from algofit.problems.mip.generators import (
    generate_auction,
    generate_facility_location,
    generate_multi_knapsack,
)

KINDS = {
    "knapsacks, 5 x 20": partial(generate_multi_knapsack, 20),
    "auctions, 20 x 100": partial(generate_auction, 20),
    "facilities, 12 x 12": partial(generate_facility_location, 12, sites=12),
}
SWEPT_PARAMETERS = {
    "branch-mix": ({"rule": "mix"}, "weight"),
    "cut-mix": ({"selector": "mix"}, "parallelism"),
}


def write_instances(directory: Path, kind: str, seed: int, count: int) -> list[Path]:
    """Write `count` random instances of `kind` to `directory`, and return their paths."""
    paths = [directory / f"{kind[:4]}-{seed}-{index}.lp" for index in range(count)]
    for index, path in enumerate(paths):
        path.write_text(KINDS[kind](np.random.default_rng([seed, index])))
    return paths


def measure_tree_sizes(name: str, train: list[Path], test: list[Path], budget_s: float) -> dict:
    """Tune family `name`, and return the held-out tree size of each configuration with details."""
    fit = algofit.tune(name, train, test=test[:5], budget=budget_s, jobs=1)
    family, (fixed_values, weight) = fit.algorithm, SWEPT_PARAMETERS[name]

    def run_configuration(values: dict, paths: list[Path]) -> list[algofit.Outcome]:
        instance_data = (family.problem.read(path)[0].data for path in paths)
        return [
            family.run(data, family.space.build_configuration(values), 0, 60)
            for data in instance_data
        ]

    def compute_mean_size(outcomes: list[algofit.Outcome]) -> float:
        return float(np.exp(np.log([outcome.score for outcome in outcomes]).mean()))

    fixed_values = fixed_values | {
        key: value for key, value in fit.search.best.items() if key == "tighten"
    }
    grid = [fixed_values | {weight: point} for point in np.linspace(0, 1, 20).tolist()]
    arms = {"scip": {}, "low": grid[0], "high": grid[-1]}
    arms |= {
        "grid": min(grid, key=lambda values: compute_mean_size(run_configuration(values, train))),
        "tuned": fit.search.best,
    }
    outcomes_by_arm = {arm: run_configuration(values, test) for arm, values in arms.items()}
    optima = [
        [outcome.answer.objective for outcome in outcomes] for outcomes in outcomes_by_arm.values()
    ]
    return {
        "sizes": [compute_mean_size(outcomes) for outcomes in outcomes_by_arm.values()],
        "slower": sum(o.seconds for o in outcomes_by_arm["tuned"])
        / sum(o.seconds for o in outcomes_by_arm["scip"]),
        "agree": bool(np.allclose(optima, optima[0], rtol=1e-6)),
        "best": fit.search.best,
        "exact": fit.search.exact,
        "notes": fit.notes,
    }


def main() -> None:
    """Print the table."""
    arguments = create_parser(__doc__).parse_args()
    directory = create_output_directory(arguments, "trees")
    size_divisor = 5 if arguments.quick else 1
    arms = ["SCIP", "weight 0", "weight 1", "grid", "tuned"]
    print_row(["nodes", "instances", *arms, "time ratio", "exact", "same optima"], heading=True)
    for name in SWEPT_PARAMETERS:
        for kind in KINDS:
            splits = (
                write_instances(directory, kind, seed, count // size_divisor)
                for seed, count in ((1, 20), (2, 30))
            )
            result = measure_cached(
                directory / f"{name}-{kind[:4]}.json",
                measure_tree_sizes,
                name,
                *splits,
                80 / size_divisor,
            )
            sizes = (f"{size:.1f}" for size in result["sizes"])
            print_row(
                [
                    f"`{name}`",
                    kind,
                    *sizes,
                    f"{result['slower']:.1f}x",
                    result["exact"],
                    result["agree"],
                ]
            )


if __name__ == "__main__":
    main()
