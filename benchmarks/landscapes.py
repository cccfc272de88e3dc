"""The time to compute an exact landscape, as a multiple of one run on the same instance.

Values, sizes and weights are uniform from 1 to a million (seeds 0 to 2; the median ratio is
shown). A knapsack holds half of the total size. Graphs are Erdős-Rényi, of mean degree 8. A run
is the compiled kernel alone, at 20 values of rho, with its logarithms computed beforehand.
"""

import time
from statistics import median

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row

from algofit import Graph, Knapsack
from algofit.families.graphs.mwis import GreedyIndependentSet, build_greedy_rule, select_vertices
from algofit.families.knapsack.greedy import GreedyKnapsack, pack_items
from algofit.pieces.ratios import to_moment
from algofit.pieces.sweep import sweep_parameter
from algofit.problems.graph.generators import sample_uniform_edges

FAMILIES = ("knapsack", "mwis", "mwis --adaptive")


def measure_call_time_s(function) -> float:
    """Return the mean CPU time of `function`, over at least 0.2 seconds of calls."""
    start, calls = time.process_time(), 0
    while time.process_time() - start < 0.2:
        function()
        calls += 1
    return (time.process_time() - start) / calls


def measure_landscape(name: str, size: int, seed: int) -> dict:
    """Return the piece count, sweep time and run time for one random instance."""
    rng = np.random.default_rng(seed)
    values, sizes = rng.integers(1, 10**6, (2, size))
    if name == "knapsack":
        family, data = GreedyKnapsack(), Knapsack(values, sizes, sizes.sum() // 2)
        kernel = pack_items
        arguments = (data.values.logs, data.sizes.logs, data.sizes.units, data.room)
    else:
        family = GreedyIndependentSet(adaptive=name.endswith("adaptive"))
        data = Graph(range(size), sample_uniform_edges(size, 8, rng), values)
        kernel, arguments = select_vertices, (build_greedy_rule(data, family.adaptive),)
    moments = [to_moment(rho) for rho in np.linspace(0.1, 2.9, 20)]
    landscapes = []
    sweep_s = measure_call_time_s(
        lambda: landscapes.append(sweep_parameter(family, data, {}, family.space["rho"]))
    )
    run_s = measure_call_time_s(lambda: [kernel(*arguments, moment) for moment in moments]) / len(
        moments
    )
    return {"pieces": len(landscapes[0]), "sweep_s": sweep_s, "run_s": run_s}


def main() -> None:
    """Print the table."""
    arguments = create_parser(__doc__).parse_args()
    directory = create_output_directory(arguments, "landscapes")
    print_row(["family", "size", "pieces", "landscape", "one run", "in runs"], heading=True)
    for name in FAMILIES:
        measure_landscape(name, 10, 0)  # compiles
        for size in (100,) if arguments.quick else (100, 1000, 10_000):
            cases = [
                measure_cached(
                    directory / f"{name}-{size}-{seed}.json", measure_landscape, name, size, seed
                )
                for seed in range(3)
            ]
            pieces, sweep_s, run_s = (median(case[key] for case in cases) for key in cases[0])
            ratio = median(case["sweep_s"] / case["run_s"] for case in cases)
            times = [f"{1000 * sweep_s:,.2f} ms", f"{1000 * run_s:.3f} ms", f"{ratio:,.0f}"]
            print_row([f"`{name}`", f"{size:,}", f"{pieces:,}", *times])


if __name__ == "__main__":
    main()
