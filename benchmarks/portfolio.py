"""A portfolio of three SCIP configurations against a single one, on a mix of integer programs.

The mix has equal numbers of set covers (200 rows), auctions (65 items) and facility locations
(20 customers). `algofit tune scip --budget 7m --jobs 1 --seed 0` gets 40 of each (seed 1), once
with `--portfolio 3` and once without. Both fits and default SCIP then alternate on 20 others of
each (seed 2), the fits with solver seeds 0 and 1. The portfolio's times include its features.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from scipy.stats import ttest_rel
from solving import compare_optima, read_model, time_solve

import algofit

TIME_LIMIT_S = 18
SIZES = {"set-cover": 200, "auction": 65, "facility-location": 20}
QUICK_SIZES = {"set-cover": 100, "auction": 30, "facility-location": 6}
ARMS = {"single": [], "portfolio": ["--portfolio", "3"]}


def generate_mix(directory: Path, quick: bool, count: int, seed: int) -> dict[str, list[Path]]:
    """Generate `count` instances of each kind, and return their paths by kind."""
    return {
        kind: algofit.generate(kind, directory / kind, count=count, size=size, seed=seed)
        for kind, size in (QUICK_SIZES if quick else SIZES).items()
    }


def run_tune_command(instance_directory: Path, out: Path, flags: list[str], budget_s: int) -> dict:
    """Run ``algofit tune``, and return its wall time, including any resumed sessions."""
    command = [
        sys.executable,
        "-m",
        "algofit",
        "tune",
        "scip",
        instance_directory,
        "--out",
        out,
        *flags,
    ]
    limits = ["--budget", str(budget_s), "--jobs", "1", "--seed", "0"]
    subprocess.run([*command, *limits], check=True, stdout=sys.stderr)
    return {"seconds": algofit.load(out).job.seconds}


def time_instance(path: Path, fits: dict[str, algofit.Fit], seed_count: int) -> dict:
    """Return the CPU times and the optima of each fit's search result, and of default SCIP."""
    default_solve = time_solve(read_model(path), 0, TIME_LIMIT_S)
    case = {"stock": [default_solve], **{arm: [] for arm in fits}}
    (instance,) = fits["single"].algorithm.problem.read(path)
    for seed in range(seed_count):
        for arm, fit in fits.items():
            outcome = fit.algorithm.run(instance.data, fit.search.best, seed, TIME_LIMIT_S)
            solved = outcome.status == "ok"
            case[arm].append(
                {
                    "seconds": outcome.score if solved else TIME_LIMIT_S,
                    "optimum": outcome.answer.objective if solved else None,
                    "ran": outcome.message,
                }
            )
    return case


def print_comparison(label: str, cases: list[dict]) -> None:
    """Print the geometric mean times of `cases`, and the speedup with its 95% interval."""
    logs = {
        arm: np.array([np.log([run["seconds"] for run in case[arm]]).mean() for case in cases])
        for arm in ("stock", *ARMS)
    }
    gain = ttest_rel(logs["single"], logs["portfolio"]).confidence_interval()
    speedup = np.exp((logs["single"] - logs["portfolio"]).mean())
    totals = [sum(run["seconds"] for case in cases for run in case[arm]) for arm in ARMS]
    solves = [dict(enumerate(run for runs in case.values() for run in runs)) for case in cases]
    misses = [sum(run["optimum"] is None for case in cases for run in case[arm]) for arm in logs]
    print_row(
        [
            label,
            *(f"{np.exp(log_times.mean()):.3f} s" for log_times in logs.values()),
            f"{speedup:.2f}x ({np.exp(gain.low):.2f} to {np.exp(gain.high):.2f})",
            f"{totals[0] / totals[1]:.2f}x",
            " / ".join(map(str, misses)),
            compare_optima(solves),
        ]
    )


def main() -> None:
    """Tune with and without a portfolio, and time both fits."""
    arguments = create_parser(__doc__).parse_args()
    directory, quick = create_output_directory(arguments, "portfolio"), arguments.quick
    generate_mix(directory / "given", quick, 10 if quick else 40, seed=1)
    unseen = generate_mix(directory / "unseen", quick, 3 if quick else 20, seed=2)
    for arm, flags in ARMS.items():
        budget_s = 30 if quick else 420
        measure_cached(
            directory / f"{arm}.json",
            run_tune_command,
            directory / "given",
            directory / arm,
            flags,
            budget_s,
        )
    fits = {arm: algofit.load(directory / arm) for arm in ARMS}
    (directory / "times").mkdir(exist_ok=True)
    cases = {
        kind: [
            measure_cached(
                directory / "times" / f"{path.stem}.json",
                time_instance,
                path,
                fits,
                1 if quick else 2,
            )
            for path in paths
        ]
        for kind, paths in unseen.items()
    }
    print_row(["instances", "default", *ARMS, "speed-up", "in total", "unsolved", "optima"], True)
    for kind, kind_cases in cases.items():
        print_comparison(kind, kind_cases)
    print_comparison("all", [case for kind_cases in cases.values() for case in kind_cases])


if __name__ == "__main__":
    main()
