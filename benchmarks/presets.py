"""The gain from ten minutes of `algofit tune`: for HiGHS, and for SCIP on more instance classes.

The export is read by plain highspy or PySCIPOpt, and alternates with the default configuration.

generated sets  100 instances (seed 1) to tune on, and others (seed 2) to time
mipcc23         the first 40 of a series to tune on, and the last 10 to run for 10 s each
miplib3         every third instance is timed for at most 10 s, and the rest are tuned on
"""

import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import create_output_directory, create_parser, measure_cached, print_row
from solvers import Fold, run_tuning
from solving import (
    compare_optima,
    compute_geometric_mean,
    format_unsolved_counts,
    read_model,
    time_solve,
)

import algofit


@dataclass
class PresetJob:
    """A solver, a generator name or data subdirectory, and how the export is timed."""

    solver: str
    instances: str
    test_count: int = 0  # 0 if the instances are not generated
    time_limit_s: float = 100
    measure: str = "seconds"


ROWS = {
    "highs-set-cover": PresetJob("highs", "set-cover", 15),
    "highs-auction": PresetJob("highs", "auction", 15),
    "independent-set": PresetJob("scip", "independent-set", 15),
    "facility-location": PresetJob("scip", "facility-location", 10),
    "mipcc23-obj": PresetJob("scip", "mipcc23_obj_s1", 0, 10, "integral"),
    "mipcc23-bnd": PresetJob("scip", "mipcc23_bnd_s2", 0, 10, "integral"),
    "miplib3": PresetJob("scip", "miplib3", 0, 10),
}


def create_fold(row: PresetJob, data_directory: Path, directory: Path, quick: bool) -> Fold:
    """Return the instances to tune on, and those to time."""
    if row.test_count:
        size, directory = 40 if quick else None, directory / "instances" / row.instances
        train = algofit.generate(row.instances, directory / "given", count=100, size=size, seed=1)
        return Fold(
            train,
            algofit.generate(
                row.instances, directory / "unseen", count=row.test_count, size=size, seed=2
            ),
        )
    files = sorted((data_directory / row.instances).glob("*.mps.gz"))
    unseen = files[::3] if row.measure == "seconds" else files[-10:]
    return Fold([path for path in files if path not in unseen], unseen)


def solve_with_scip(path: Path, export: Path | None, time_limit_s: float) -> dict:
    """Return the measures of one solve by SCIP."""
    model = read_model(path)
    if export:
        model.readParams(str(export / "scip.set"))
    return time_solve(model, 0, time_limit_s) | {"integral": model.getPrimalDualIntegral()}


def solve_with_highs(path: Path, export: Path | None, time_limit_s: float) -> dict:
    """Return the measures of one solve by HiGHS."""
    from highspy import Highs, HighsModelStatus

    solver = Highs()
    for name, value in {"output_flag": False, "threads": 1, "time_limit": time_limit_s}.items():
        solver.setOptionValue(name, value)
    solver.readModel(str(path))
    if export:
        solver.readOptions(str(export / "highs.opt"))
    start = time.process_time()
    solver.run()
    solved = solver.getModelStatus() == HighsModelStatus.kOptimal
    optimum = solver.getObjectiveValue() if solved else None
    return {"seconds": time.process_time() - start, "optimum": optimum}


def time_test_instances(row: PresetJob, fold: Fold, export: Path, jobs: int) -> list[dict]:
    """Return the default and the tuned solve for each test instance of `fold`."""
    solve = solve_with_highs if row.solver == "highs" else solve_with_scip
    with ProcessPoolExecutor(jobs) as pool:
        cases = [
            {
                arm: pool.submit(solve, path, arm_export, row.time_limit_s)
                for arm, arm_export in {"stock": None, "fit": export}.items()
            }
            for path in fold.test
        ]
        return [{arm: future.result() for arm, future in case.items()} for case in cases]


def main() -> None:
    """Print the table."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, help="contains miplib3/ and the two mipcc23 series")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    directory, quick = create_output_directory(arguments, "presets"), arguments.quick
    columns = [
        "job",
        "measure",
        "default",
        "gain",
        "by total",
        "unsolved: default / algofit",
        "optima",
    ]
    print_row([*columns, "workers", "verdict"], heading=True)
    for name in ["highs-auction"] if quick else arguments.rows:
        row, out = ROWS[name], directory / name
        if not (row.test_count or arguments.data):
            continue
        fold = create_fold(row, arguments.data, directory, quick)
        budget_s = 20 if quick else 600
        measure_cached(
            out.with_suffix(".tuned.json"),
            run_tuning,
            fold,
            out,
            budget_s,
            row.solver,
            arguments.jobs,
        )
        cases = measure_cached(
            out.with_suffix(".timed.json"), time_test_instances, row, fold, out, arguments.jobs
        )
        default_mean, tuned_mean = (
            compute_geometric_mean(cases, arm, row.measure) for arm in ("stock", "fit")
        )
        totals = [sum(case[arm][row.measure] for case in cases) for arm in ("stock", "fit")]
        gains = [f"{default_mean / tuned_mean:.2f}x", f"{totals[0] / totals[1]:.2f}x"]
        fit = algofit.load(out)
        checks = [
            format_unsolved_counts(cases, cases[0]),
            compare_optima(cases, 1e-4 if row.solver == "highs" else 1e-6),
        ]
        verdict = fit.certificate and fit.certificate.verdict
        print_row(
            [name, row.measure, f"{default_mean:.3g}", *gains, *checks, fit.job.jobs, verdict]
        )


if __name__ == "__main__":
    main()
