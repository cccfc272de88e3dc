"""Growth of the regret with the number of rounds, and the forecaster's CPU time per round.

Streams (seed 0): knapsacks of 20 items with uniform values and sizes; Erdős-Rényi graphs with 20
vertices and mean degree 4, with uniform weights for `mwis` and unit weights for outward rotation.
Regret is the mean over tuner seeds 0 to 2. The exponent is a log-log least-squares fit at seven
horizons. The time per round covers one sample and one update with 20 random constant pieces, and is
averaged over the last tenth of the rounds.
"""

import time
from functools import cache

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from streams import Stream, build_smoothed_stream, run_tuner

from algofit.online_tuning.forecaster import Forecaster
from algofit.online_tuning.steps import DensityPieces, StepDensity

FEEDBACKS = ("full", "semi-bandit", "bandit")


def measure_regret_growth(stream: Stream, feedback: str) -> list[float]:
    """Return the growth exponent, the final regret, and the maximum regret-to-bound ratio."""
    horizons = np.geomspace(100, len(stream.landscapes), 7).round().astype(int).tolist()
    runs = [run_tuner(stream, feedback, seed, horizons) for seed in range(3)]
    regrets = np.mean([[summary.regret for summary in run] for run in runs], axis=0)
    bound_fraction = max(
        summary.regret / summary.dispersion.bound for run in runs for summary in run
    )
    return [np.polyfit(np.log(horizons), np.log(regrets), 1)[0], regrets[-1], bound_fraction]


def measure_round_times(rounds: int) -> dict[int, float]:
    """Return the microseconds per round after 1,000, 10,000, ... rounds, up to `rounds`."""
    rng, times_us = np.random.default_rng(0), {}
    prior = DensityPieces(np.array([0.0, 1.0]), np.ones(1), np.zeros((1, 1)))
    forecaster, seconds = Forecaster(StepDensity.from_pieces(prior, 0.0), is_forgetting=False), []
    for round_count in range(100, rounds + 1, 100):
        edges = np.pad(np.sort(rng.random((100, 19))), [(0, 0), (1, 1)], constant_values=(0, 1))
        gains = (rng.random((100, 20)) - np.abs(edges[:, 1:] - 0.6))[:, :, None].copy()
        start = time.process_time()
        for round_pieces in zip(edges, gains, strict=True):
            forecaster.density.sample_point(rng.random(), rng.random())
            forecaster.update_density(*round_pieces)
        seconds.append(time.process_time() - start)
        if round_count > 100 and np.log10(round_count) % 1 == 0:
            times_us[round_count] = 1e4 * np.mean(seconds[-len(seconds) // 10 :])
    return times_us


def main() -> None:
    """Print both tables."""
    arguments = create_parser(__doc__).parse_args()
    directory = create_output_directory(arguments, "regret")
    rounds = 1000 if arguments.quick else 100_000
    round_times_us = measure_cached(directory / "costs.json", measure_round_times, 10 * rounds)
    print_row(
        ["rounds", *(f"{int(round_count):,}" for round_count in round_times_us)], heading=True
    )
    print_row(["time per round", *(f"{time_us:.0f} µs" for time_us in round_times_us.values())])
    print()
    print_row(["exponent (final regret; fraction of the bound)", *FEEDBACKS], heading=True)
    for name in ("knapsack", "mwis", "outward rotation"):
        stream = cache(lambda name=name: build_smoothed_stream(name, rounds))
        cells = [
            measure_cached(
                directory / f"{name}-{kind}.json",
                lambda s=stream, k=kind: measure_regret_growth(s(), k),
            )
            for kind in FEEDBACKS
        ]
        print_row(
            [
                name,
                *(
                    f"{exponent:.2f} ({regret:,.0f}; {bound_fraction:.0%})"
                    for exponent, regret, bound_fraction in cells
                ),
            ]
        )


if __name__ == "__main__":
    main()
