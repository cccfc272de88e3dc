"""The speed of linkage: exact landscapes, and single runs compared with fastcluster.

Landscapes are those of single-to-complete with a plain cut, errors included, on 10 classes of
letter and of scikit-learn's digits and on generated rings. Times are the median CPU time over
seeds 0 to 4. The textbook execution tree is compiled too, and scores nothing. Runs are on the
first 10,000 rows of letter and on Gaussian points in 16 dimensions, distances included.
"""

import time
from pathlib import Path
from statistics import median

import fastcluster
import numba
import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from algofit.families.clustering.linkage import Linkage
from algofit.families.clustering.points import Points
from algofit.families.clustering.problem import generate_rings_and_disks
from algofit.families.clustering.readers import read_points
from algofit.pieces.sweep import sweep_parameter

FAMILY = Linkage(clusters=10)
RUNS = {
    "ward": ({"rule": "ward"}, "ward"),
    "alpha 0.5": ({"rule": "single-complete", "alpha": 0.5}, "complete"),
    "gamma 1.3": ({"rule": "size-weighted", "gamma": 1.3}, "ward"),
    "beta 0.5": ({"rule": "mix", "beta": 0.5}, "ward"),
}


@numba.njit
def count_execution_tree_leaves(lows, highs, count, left, right):
    """Return the number of merge sequences: each node sweeps the lower envelope of all pairs."""
    leaves = int(count == 1)
    while count > 1 and left < right:
        a, b, min_distance, end = 0, 0, np.inf, right
        at = min(left + 1e-12, (left + right) / 2)
        for i in range(count):
            for j in range(i):
                value = lows[i, j] + at * (highs[i, j] - lows[i, j])
                if value < min_distance:
                    a, b, min_distance = i, j, value
        for i in range(count):
            for j in range(i):
                slope_difference = highs[a, b] - lows[a, b] - highs[i, j] + lows[i, j]
                if slope_difference > 1e-12 and lows[i, j] - lows[a, b] < end * slope_difference:
                    end = max((lows[i, j] - lows[a, b]) / slope_difference, at)
        merged = lows[:count, :count].copy(), highs[:count, :count].copy()
        merged[0][b] = np.minimum(merged[0][a], merged[0][b])
        merged[1][b] = np.maximum(merged[1][a], merged[1][b])
        for matrix in merged:
            matrix[:, b] = matrix[b]
            matrix[a], matrix[:, a] = matrix[-1], matrix[:, -1]
        leaves += count_execution_tree_leaves(merged[0], merged[1], count - 1, left, end)
        left = end if end > left else right
    return leaves


def measure_cpu_time_s(function, *arguments) -> float:
    """Return the CPU time of ``function(*arguments)``."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def sample_task(name: str, letter: Points, size: int, seed: int) -> Points:
    """Return `size` random labelled points from the data set `name`."""
    rng = np.random.default_rng(seed)
    if name == "rings":
        table = np.loadtxt(generate_rings_and_disks(size, rng).splitlines()[1:], delimiter=",")
        return Points.from_table(table[:, :2], table[:, 2], name)
    pool = letter if name == "letter" else Points.from_table(*load_digits(return_X_y=True), name)
    rows = np.flatnonzero(np.isin(pool.labels, rng.choice(pool.class_count, 10, replace=False)))
    return pool.take_rows(rng.choice(rows, size, replace=False))


def time_landscapes(name: str, letter: Points, size: int) -> list[float]:
    """Return the median seconds of algofit and of the execution tree (0 above 200 points)."""
    tasks, family = [sample_task(name, letter, size, seed) for seed in range(5)], Linkage()
    line = {"rule": "single-complete", "pruning": "cut"}, family.space["alpha"]
    algofit_s = median(measure_cpu_time_s(sweep_parameter, family, task, *line) for task in tasks)
    matrices = [cdist(task.table, task.table) for task in tasks if size <= 200]
    peer_s = [
        measure_cpu_time_s(count_execution_tree_leaves, matrix, matrix, size, 0.0, 1.0)
        for matrix in matrices
    ]
    return [algofit_s, median(peer_s) if peer_s else 0]


def time_runs(table: np.ndarray, name: str) -> list[float]:
    """Return the seconds of a run, and those of the faster of fastcluster's two functions."""
    configuration, method = RUNS[name]
    data, configuration = Points.from_table(table, None, name), configuration | {"pruning": "cut"}
    peers = [fastcluster.linkage]
    if method == "ward":
        peers.append(fastcluster.linkage_vector)
    algofit_s = median(
        measure_cpu_time_s(FAMILY.run, data, configuration, 0, np.inf) for _ in range(3)
    )
    return [
        algofit_s,
        min(median(measure_cpu_time_s(peer, table, method) for _ in range(3)) for peer in peers),
    ]


def main() -> None:
    """Print both tables."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="contains cluster/letter.csv")
    arguments = parser.parse_args()
    directory, shrink = create_output_directory(arguments, "linkage"), 5 if arguments.quick else 1
    letter = read_points(arguments.data / "cluster" / "letter.csv", "label", ())
    time_landscapes("rings", letter, 20)  # compiles
    time_runs(letter.table[:20], "ward")
    sizes = 200 // shrink, 1000 // shrink
    print_row(["landscape", f"{sizes[0]} points", "execution tree", f"{sizes[1]:,} points"], True)
    for name in ("letter", "digits", "rings"):
        (small, textbook), (large, _) = (
            measure_cached(directory / f"{name}-{size}.json", time_landscapes, name, letter, size)
            for size in sizes
        )
        comparison = f"{textbook:.1f} s ({textbook / small:,.0f}x)"
        print_row([name, f"{1000 * small:.1f} ms", comparison, f"{large:.2f} s"])
    print()
    size = 10_000 // shrink
    gaussian = np.random.default_rng(0).normal(size=(size, 16))
    print_row([f"run on {size:,} points", *RUNS], heading=True)
    for name, table in (("letter", letter.table[:size]), ("Gaussian", gaussian)):
        times = [
            measure_cached(directory / f"{name}-{rule}.json", time_runs, table, rule)
            for rule in RUNS
        ]
        print_row(
            [name, *(f"{algofit_s:.2f} s against {peer_s:.2f}" for algofit_s, peer_s in times)]
        )


if __name__ == "__main__":
    main()
