"""algofit's racing compared with SMAC3, irace, Optuna and random search, on scenarios.py.

The budget is the target's CPU time. Each tuner has one worker, and its overhead is not charged.
algofit runs twice: with the full budget and with half of it. Seeds start at 0.

It needs `pip install '.[benchmarks]'`, minisat, and Rscript with irace and jsonlite. SMAC3 needs a
separate environment: run `make peers`, then this script with `.venv-peers/bin/python` and
`--tuners SMAC3`. A later run of all the tuners reuses those results.
"""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from peers import PEERS, MeteredTarget
from scenarios import REAL_SCENARIOS, SIMULATED_SCENARIOS
from scipy.stats import ttest_rel

SCENARIOS = REAL_SCENARIOS | SIMULATED_SCENARIOS
ALGOFIT_BUDGET_FRACTIONS = {"algofit": 1.0, "algofit, half": 0.5}
SEED_COUNTS = dict.fromkeys(REAL_SCENARIOS, 4) | dict.fromkeys(SIMULATED_SCENARIOS, 8)


def measure_tuner(
    name: str, tuner: str, seed: int, data: Path, directory: Path, budget_fraction: float
) -> dict:
    """Run `tuner` on scenario `name`, and return the incumbent's held-out score and the cost."""
    warnings.simplefilter("ignore")
    scenario = SCENARIOS[name](data, directory, seed)
    meter = MeteredTarget(
        replace(
            scenario,
            budget_s=budget_fraction * ALGOFIT_BUDGET_FRACTIONS.get(tuner, 1) * scenario.budget_s,
        )
    )
    start = time.monotonic()
    if tuner in ALGOFIT_BUDGET_FRACTIONS:
        from virtual import run_racing_search

        configuration = run_racing_search(meter, seed)
    else:
        configuration = (
            PEERS[tuner](meter, seed) if tuner in PEERS else scenario.space.build_configuration()
        )
    wall_s = time.monotonic() - start
    cost = {"runs": meter.run_count, "seconds": meter.seconds, "wall_s": wall_s}
    return {"score": scenario.evaluate_held_out(configuration), "setting": configuration, **cost}


def format_row(name: str, scores: dict[str, list[float]]) -> list[str]:
    """Return each tuner's mean gain over the default, and how algofit compares with the best."""
    is_runtime = name != "evolution"
    losses = {
        tuner: np.log(values) if is_runtime else np.array(values)
        for tuner, values in scores.items()
    }
    default = losses.pop("default").mean()
    gains = {tuner: default - values.mean() for tuner, values in losses.items()}
    best = max((tuner for tuner in gains if tuner in PEERS), key=gains.get)
    cells = [f"{np.exp(gain):.2f}x" if is_runtime else f"{gain:.2f}" for gain in gains.values()]
    if not ALGOFIT_BUDGET_FRACTIONS.keys() <= gains.keys():
        return [name, *cells]
    p = ttest_rel(losses["algofit"], losses[best]).pvalue
    verdict = "better" if gains["algofit"] > gains[best] else "worse"
    matched = "yes" if gains["algofit, half"] >= gains[best] else "no"
    return [name, *cells, matched, f"{verdict}, p = {p:.2g}"]


def main() -> None:
    """Print the table."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, help="holds SATLIB's uf225/")
    parser.add_argument("--rows", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--tuners", nargs="+", default=[*PEERS, *ALGOFIT_BUDGET_FRACTIONS])
    parser.add_argument("--seeds", type=int, help="the maximum number of seeds per scenario")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "tuners")
    budget_fraction = 0.6 if arguments.quick else 1.0
    rows = ["valley"] if arguments.quick else arguments.rows
    rows = [name for name in rows if arguments.data or name != "minisat"]
    max_seed_count = arguments.seeds or (2 if arguments.quick else max(SEED_COUNTS.values()))
    for name in rows:  # generates the instance files before the workers start
        SCENARIOS[name](arguments.data, directory, 0)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        futures = {name: {tuner: [] for tuner in ["default", *arguments.tuners]} for name in rows}
        for seed, name in (
            (s, n) for s in range(max_seed_count) for n in rows if s < SEED_COUNTS[n]
        ):
            for tuner, tuner_futures in futures[name].items():
                run_seed = 0 if tuner == "default" and name in REAL_SCENARIOS else seed
                path = directory / f"{name}-{tuner}-{run_seed}.json"
                call_arguments = name, tuner, run_seed, arguments.data, directory, budget_fraction
                tuner_futures.append(
                    pool.submit(measure_cached, path, measure_tuner, *call_arguments)
                )
        print_row(["job", *arguments.tuners, "half is enough", "against the best"], heading=True)
        for name, tuners in futures.items():
            scores = {
                tuner: [f.result()["score"] for f in tuner_futures]
                for tuner, tuner_futures in tuners.items()
            }
            print_row(format_row(name, scores))


if __name__ == "__main__":
    main()
