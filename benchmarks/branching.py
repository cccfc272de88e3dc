"""Speed-up on unseen instances after `algofit learn branching --jobs 2`.

Each instance is solved by PySCIPOpt in four arms: default SCIP, with the exported scip.set,
with the learned rule added to that, and after `algofit.load(out).attach(model)`.

generated rows  100 instances (seed 1) to learn from, and 20 others (seed 2) to time
double rows     the same fit, timed on 10 instances of twice the size (seed 2)
orlib           learned from 100 similar instances (seed 1); sets A to C are timed with 3 seeds
"""

import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from harness import create_output_directory, create_parser, measure_cached, print_row
from solving import (
    JOBS,
    compare_optima,
    compute_geometric_mean,
    format_unsolved_counts,
    read_model,
    time_solve,
)

import algofit

TIME_LIMIT_S = 300
ARMS = ("stock", "settings", "rule", "fit")
ROWS = {  # the generator to learn from, and the test size if it is larger
    "set-cover": ("set-cover", None),
    "auction": ("auction", None),
    "facility-location": ("facility-location", None),
    "independent-set": ("independent-set", None),
    "orlib": ("wide-set-cover", None),
    "set-cover-double": ("set-cover", 1000),
    "auction-double": ("auction", 200),
}
SLOW_ROWS = ("facility-location", "set-cover-double", "auction-double")  # no "rule" arm
QUICK_SIZES = {
    "set-cover": 200,
    "auction": 40,
    "facility-location": 10,
    "independent-set": 250,
    "wide-set-cover": 150,
}

load_fit = cache(algofit.load)


def generate_instances(
    kind: str, directory: Path, count: int, size: int | None, seed: int
) -> list[Path]:
    """Generate `count` instances of `kind` under `directory`, and return their paths."""
    return algofit.generate(kind, directory / "instances", count=count, size=size, seed=seed)


def run_learn_command(training_paths: list[Path], fit_directory: Path, budget: str) -> None:
    """Run ``algofit learn branching``, which returns at once if its fit is finished."""
    command = [
        sys.executable,
        "-m",
        "algofit",
        "learn",
        "branching",
        *training_paths,
        "--out",
        fit_directory,
    ]
    flags = ["--budget", budget, "--jobs", str(JOBS), "--seed", "0"]
    subprocess.run([*command, *flags], check=True, stdout=sys.stderr)


def solve_instance(path: Path, arm: str, seed: int, fit_directory: Path) -> dict:
    """Return the measurements of one solve of `path` under `arm`."""
    model = read_model(path)
    if arm == "settings":
        model.readParams(str(fit_directory / "scip.set"))
    elif arm == "rule":
        fit = load_fit(fit_directory)
        fit.algorithm.attach(model, fit.learning.start | {"rule": fit.parameters["rule"]})
    elif arm == "fit":
        load_fit(fit_directory).attach(model)
    return time_solve(model, seed, TIME_LIMIT_S)


def time_arms(
    test_paths: list[Path], seed_count: int, arms: list[str], fit_directory: Path
) -> list[dict]:
    """Return, for each instance and seed, the measurements of each arm. Arms are interleaved."""
    cache_directory = fit_directory.with_suffix(".timed")
    cache_directory.mkdir(exist_ok=True)
    with ProcessPoolExecutor(JOBS) as pool:
        cases = [
            {
                arm: pool.submit(
                    measure_cached,
                    cache_directory / f"{path.name}-{seed}-{arm}.json",
                    solve_instance,
                    path,
                    arm,
                    seed,
                    fit_directory,
                )
                for arm in arms
            }
            for path in test_paths
            for seed in range(seed_count)
        ]
        return [{arm: future.result() for arm, future in case.items()} for case in cases]


def format_row(row: str, cases: list[dict], fit_directory: Path) -> list[str]:
    """Return a row of the table."""
    default_s, settings_s, fit_s = (
        compute_geometric_mean(cases, arm) for arm in ("stock", "settings", "fit")
    )
    fit = load_fit(fit_directory)
    return [
        row,
        f"{fit.job.budget_s / 60:g}m",
        f"{sum(round.samples for round in fit.learning.rounds):,}",
        f"{default_s:.2f} s",
        f"{default_s / fit_s:.2f}x",
        f"{settings_s / fit_s:.2f}x",
        f"{settings_s / compute_geometric_mean(cases, 'rule'):.2f}x" if "rule" in cases[0] else "",
        format_unsolved_counts(cases, ("stock", "settings", "fit")),
        compare_optima(cases),
    ]


def main() -> None:
    """Print the table."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, help="holds orlib_setcover/")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--budget", default="20m")
    arguments = parser.parse_args()
    directory, quick = create_output_directory(arguments, "branching"), arguments.quick
    columns = [
        "instances",
        "budget",
        "samples",
        "default SCIP",
        "over default",
        "over settings alone",
    ]
    print_row([*columns, "rule only", "unsolved: default / settings / fit", "optima"], heading=True)
    for row in arguments.rows:
        kind, larger = ROWS[row]
        if row == "orlib" and not arguments.data:
            continue
        size = QUICK_SIZES[kind] if quick else None
        run_learn_command(
            generate_instances(kind, directory, 100, size, 1),
            directory / kind,
            "30s" if quick else arguments.budget,
        )
        if row == "orlib":
            test_paths = sorted((arguments.data / "orlib_setcover").iterdir())
        elif larger:
            test_paths = generate_instances(kind, directory, 10, 2 * size if size else larger, 2)
        else:
            test_paths = generate_instances(kind, directory, 20, size, 2)
        seed_count = 3 if row == "orlib" and not quick else 1
        arms = [arm for arm in ARMS if arm != "rule" or row not in SLOW_ROWS]
        cases = time_arms(
            test_paths[:3] if quick else test_paths, seed_count, arms, directory / kind
        )
        print_row(format_row(row, cases, directory / kind))


if __name__ == "__main__":
    main()
