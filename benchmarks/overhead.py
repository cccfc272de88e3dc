"""The CPU overhead of racing, and worker utilization.

overhead     CPU time per run of algofit's processes, excluding the target, over 2,000 runs
two workers  runs in 20 s of a function that computes for 50 ms, with two workers and with one
64 workers   utilization during the search on the scenario `valley`, under a simulated clock
"""

import math
import os
import time
import zlib
from dataclasses import replace
from pathlib import Path

from harness import create_output_directory, create_parser, measure_cached, print_row
from peers import MeteredTarget
from scenarios import build_valley_scenario
from virtual import run_racing_search

import algofit
from algofit.core.space import Choice, Space
from algofit.spaces import to_space


def compute_noisy_score(instance: int, **values: object) -> float:
    """Return a sum of hashed effects of `values` plus noise, in negligible time."""
    effects = [zlib.crc32(f"{name}{value!s:.3}".encode()) % 100 for name, value in values.items()]
    return sum(effects[::4]) / 100 + math.sin(zlib.crc32(repr((instance, effects)).encode()))


def consume_cpu(instance: int, **_: object) -> float:
    """Compute for 50 ms."""
    end = time.process_time() + 0.05
    while time.process_time() < end:
        pass
    return instance


def measure_overhead_ms(space: Space, run_count: int) -> float:
    """Return a job's CPU milliseconds per run, including its worker and its startup."""
    start = time.process_time()
    for instance in range(200):
        compute_noisy_score(instance, **space.build_configuration())
    target_s = (time.process_time() - start) / 200
    before = sum(os.times()[:4])
    fit = algofit.tune(
        algofit.family(space=space)(compute_noisy_score), range(100), max_runs=run_count, jobs=1
    )
    return 1000 * ((sum(os.times()[:4]) - before) / len(fit.runs) - target_s)


def measure_two_worker_speedup(space: Space, budget_s: float) -> float:
    """Return the run count of two workers divided by that of one worker."""
    serial_run_count, parallel_run_count = (
        len(
            algofit.tune(
                algofit.family(space=space)(consume_cpu), range(100), budget=budget_s, jobs=n
            ).runs
        )
        for n in (1, 2)
    )
    return parallel_run_count / serial_run_count


def measure_utilization(worker_count: int, seconds: float, seed: int) -> float:
    """Return the fraction of worker time spent in runs, with a budget of `seconds` per worker."""
    meter = MeteredTarget(
        replace(build_valley_scenario(Path(), Path(), seed), budget_s=worker_count * seconds)
    )
    run_racing_search(meter, seed, worker_count)
    return meter.seconds / (worker_count * meter.elapsed_s)


def main() -> None:
    """Print the table."""
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, help="contains lingeling-params.pcs")
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "overhead")
    scale = 0.2 if arguments.quick else 1.0
    mixed_space = build_valley_scenario(Path(), Path(), 0).space
    spaces = {
        "12 mixed": mixed_space,
        "50 categorical": Space(*(Choice(f"c{k}", (0, 1, 2)) for k in range(50))),
    }
    if arguments.data:
        spaces["Lingeling's 323"] = to_space(arguments.data / "lingeling-params.pcs")
    print_row(["measure", "figure"], heading=True)
    for name, space in spaces.items():
        cost = measure_cached(
            directory / f"own-{len(space.free)}.json", measure_overhead_ms, space, int(2000 * scale)
        )
        print_row([f"CPU overhead per run, {name} parameters", f"{cost:.2f} ms"])
    ratio = measure_cached(
        directory / "two.json", measure_two_worker_speedup, mixed_space, 20 * scale
    )
    print_row(["speedup with two workers", f"{ratio:.2f}x"])
    for seconds in (30, 100):
        utilizations = [
            measure_cached(
                directory / f"busy-{seconds}-{seed}.json",
                measure_utilization,
                64,
                seconds * scale,
                seed,
            )
            for seed in range(3)
        ]
        print_row(
            [
                f"utilization of 64 workers over {seconds} s, minimum of 3 seeds",
                f"{min(utilizations):.0%}",
            ]
        )


if __name__ == "__main__":
    main()
