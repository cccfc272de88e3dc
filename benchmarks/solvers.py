"""Speed-up over default SCIP on test instances, after `algofit tune scip --budget 10m --jobs 2`.

The exported scip.set is timed with PySCIPOpt alone, without algofit's code, against default SCIP
and a fixed lean configuration. The solves are interleaved, and their optima are compared.

set-cover, auction  100 generated instances (seed 1) to tune on, and 20 others (seed 2) to time
orlib               OR-Library sets A to C in three folds: 10 to tune on, 5 to time with 3 seeds
holmberg            every third of Holmberg's 71 instances is timed, and the rest are tuned on
"""

import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import create_output_directory, create_parser, measure_cached, print_row
from pyscipopt import SCIP_PARAMSETTING
from solving import (
    JOBS,
    compare_optima,
    compute_geometric_mean,
    format_unsolved_counts,
    read_model,
    time_solve,
)

import algofit

TIME_LIMIT_S = 40
ROWS = ("set-cover", "auction", "orlib", "holmberg")


@dataclass
class Fold:
    """Training instances for tuning, and test instances for timing."""

    train: list[Path]
    test: list[Path]
    seed_count: int = 1
    certify_on_test: bool = False  # for sets too small to split twice; never used in the search


def build_folds(row: str, data: Path | None, directory: Path, quick: bool) -> list[Fold]:
    """Return the folds of the instance set `row`, or an empty list if it needs `data`."""
    if row in ("set-cover", "auction"):
        size = {"set-cover": 200, "auction": 40}[row] if quick else None
        train = algofit.generate(row, directory / row / "given", count=100, size=size, seed=1)
        test = algofit.generate(row, directory / row / "unseen", count=20, size=size, seed=2)
        return [Fold(train, test[:4] if quick else test)]
    if data is None:
        return []
    files = sorted((data / ("orlib_setcover" if row == "orlib" else "facility_holmberg")).iterdir())
    thirds = [([f for f in files if f not in files[k::3]], files[k::3]) for k in range(3)]
    if quick:
        return [Fold(thirds[0][0][:10], thirds[0][1][:2])]
    return [Fold(*third, 3, True) for third in thirds] if row == "orlib" else [Fold(*thirds[0])]


def run_tuning(
    fold: Fold, output_directory: Path, budget_s: int, solver: str = "scip", jobs: int = JOBS
) -> dict:
    """Run `algofit tune` on `fold`, and return its wall time, including resumed earlier runs."""
    command = [
        sys.executable,
        "-m",
        "algofit",
        "tune",
        solver,
        *fold.train,
        "--out",
        output_directory,
    ]
    if fold.certify_on_test:
        command += [word for path in fold.test for word in ("--test", path)]
    start = time.monotonic()
    flags = ["--budget", str(budget_s), "--jobs", str(jobs), "--seed", "0"]
    subprocess.run([*command, *flags], check=True, stdout=sys.stderr)
    return {"seconds": max(time.monotonic() - start, algofit.load(output_directory).job.seconds)}


def solve_instance(path: Path, arm: str, seed: int, exported: Path) -> dict:
    """Solve the instance at `path` with the configuration `arm`; return its time and optimum."""
    model = read_model(path)
    if arm == "fit":
        model.readParams(str(exported))
    elif arm == "lean":
        model.setHeuristics(SCIP_PARAMSETTING.OFF)
        model.setSeparating(SCIP_PARAMSETTING.OFF)
        model.setPresolve(SCIP_PARAMSETTING.FAST)  # also disables restarts
        model.setParam("conflict/enable", False)
        for name, value in {"maxreliable": 1, "inititer": 10, "sbiterquot": 0.1}.items():
            model.setParam(f"branching/relpscost/{name}", value)
    return time_solve(model, seed, TIME_LIMIT_S)


def time_fold(fold: Fold, exported: Path) -> list[dict]:
    """Return the solve of each configuration, for each test instance and seed of `fold`."""
    with ProcessPoolExecutor(JOBS) as pool:
        cases = [
            {
                name: pool.submit(solve_instance, path, name, seed, exported)
                for name in ("stock", "fit", "lean")
            }
            for path in fold.test
            for seed in range(fold.seed_count)
        ]
        return [{name: future.result() for name, future in case.items()} for case in cases]


def format_row(row: str, cases: list[dict], max_tuning_s: float) -> list[str]:
    """Return the table cells for the instance set `row`."""

    def sum_seconds(name: str) -> float:
        return sum(case[name]["seconds"] for case in cases)

    default_s = compute_geometric_mean(cases, "stock")
    return [
        row,
        f"{default_s:.2f} s",
        f"{default_s / compute_geometric_mean(cases, 'fit'):.2f}x",
        f"{sum_seconds('stock') / sum_seconds('fit'):.2f}x",
        f"{default_s / compute_geometric_mean(cases, 'lean'):.2f}x",
        format_unsolved_counts(cases, cases[0]),
        compare_optima(cases),
        f"{max_tuning_s:.0f} s",
    ]


def main() -> None:
    """Print the table."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, help="holds orlib_setcover/ and facility_holmberg/")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "solvers")
    columns = ["instances", "default SCIP", "algofit", "by total time", "lean configuration"]
    print_row(
        [*columns, "unsolved: default / algofit / lean", "optima", "tuning time"], heading=True
    )
    for row in arguments.rows:
        cases, tuning_times_s = [], []
        for fold_index, fold in enumerate(
            build_folds(row, arguments.data, directory, arguments.quick)
        ):
            output_directory = directory / f"{row}-{fold_index}"
            budget_s = 20 if arguments.quick else 600
            tuning_times_s.append(
                measure_cached(
                    output_directory.with_suffix(".tuned.json"),
                    run_tuning,
                    fold,
                    output_directory,
                    budget_s,
                )["seconds"]
            )
            cases += measure_cached(
                output_directory.with_suffix(".timed.json"),
                time_fold,
                fold,
                output_directory / "scip.set",
            )
        if cases:
            print_row(format_row(row, cases, max(tuning_times_s)))


if __name__ == "__main__":
    main()
