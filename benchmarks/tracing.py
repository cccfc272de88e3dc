"""Tracing compared with a 10,000-point grid and 200 Optuna trials, on heuristics.py.

Each heuristic has 30 training instances (seed 0) and 1,000 held-out instances (seed 1). Each search
uses one core.
"""

import time

import numpy as np
import optuna
from harness import create_output_directory, create_parser, measure_cached, print_row
from heuristics import HEURISTICS

import algofit


def measure_searches(name: str, size_factor: float) -> dict:
    """Return the training score, held-out score and seconds of each search on heuristic `name`."""
    heuristic, generate_instance = HEURISTICS[name]
    train, test = (
        [generate_instance(rng) for _ in range(int(count * size_factor))]
        for count, rng in ((30, np.random.default_rng(0)), (1000, np.random.default_rng(1)))
    )
    (parameter,), sign = heuristic.space, heuristic.metric.sign

    def compute_mean_score(value: float, instances: list = train) -> float:
        return float(np.mean([heuristic(instance, value) for instance in instances]))

    def run_traced_search() -> float:
        fit = algofit.tune(heuristic, train, test=test[:1], jobs=1)
        assert fit.search.exact, fit.notes
        return fit.search.best[parameter.name]

    def run_grid_search() -> float:
        points = np.linspace(parameter.low, parameter.high, int(10_000 * size_factor)).tolist()
        return max(points, key=lambda value: sign * compute_mean_score(value))

    def run_optuna() -> float:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
        study.optimize(
            lambda t: (
                -sign * compute_mean_score(t.suggest_float("p", parameter.low, parameter.high))
            ),
            200,
        )
        return study.best_params["p"]

    results = {}
    for label, search in {
        "default": lambda: parameter.default,
        "algofit": run_traced_search,
        "grid": run_grid_search,
        "Optuna": run_optuna,
    }.items():
        start = time.monotonic()
        value, seconds = search(), time.monotonic() - start
        results[label] = [compute_mean_score(value), compute_mean_score(value, test), seconds]
    return results


def main() -> None:
    """Print the table."""
    arguments = create_parser(__doc__).parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    directory = create_output_directory(arguments, "tracing")
    size_factor = 0.1 if arguments.quick else 1.0
    print_row(["heuristic", "", "default", "algofit", "grid", "Optuna"], heading=True)
    for name, (heuristic, _) in HEURISTICS.items():
        results = measure_cached(directory / f"{name}.json", measure_searches, name, size_factor)
        train, test, seconds = zip(*results.values(), strict=True)
        better = "higher" if heuristic.maximize else "lower"
        print_row([name, "training", *(f"{score:.6g}" for score in train)])
        print_row([f"({better} is better)", "held out", *(f"{score:.6g}" for score in test)])
        print_row(["", "seconds", "", *(f"{search_s:.1f}" for search_s in seconds[1:])])


if __name__ == "__main__":
    main()
