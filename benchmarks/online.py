"""Online tuning on public data, compared with Exp3 and Hedge on a grid of 100 points.

Regrets are means over seeds 0 to 9, each of which shuffles the stream. The peers know the horizon
and the range of the scores, use the textbook rate for them, and get the better of two scales: the
stream's range, and each round's ceiling or range. After a shift, regret is below zero if the tuner
beats every fixed parameter; those streams are not shuffled.
"""

from functools import cache
from pathlib import Path

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from streams import Stream, build_shifting_stream, read_public_stream, run_tuner

ARM_COUNT = 100


def compute_grid_gains(stream: Stream, seed: int) -> tuple[float, float]:
    """Return the total gain of Exp3 and of Hedge."""
    ((low, high),) = stream.arguments["range"].values()
    grid = low + (np.arange(ARM_COUNT) + 0.5) * (high - low) / ARM_COUNT
    gains = stream.sign * np.array([landscape(grid) for landscape in stream.landscapes])
    rounds, rng = len(gains), np.random.default_rng(seed)
    by_range, best = (gains.max() - gains) / np.ptp(gains), gains.max(axis=1, keepdims=True)
    by_round = (best - gains) / np.maximum(np.ptp(gains, axis=1, keepdims=True), 1e-12)
    by_ceiling = 1 - gains / np.c_[stream.ceilings] if stream.ceilings[0] else by_range

    def run_exp3(losses: np.ndarray) -> float:
        rate = np.sqrt(2 * np.log(ARM_COUNT) / (rounds * ARM_COUNT))
        sums = np.zeros(ARM_COUNT)
        total = 0.0
        for round_gains, round_losses in zip(gains, losses, strict=True):
            probabilities = np.exp(-rate * (sums - sums.min()))
            probabilities /= probabilities.sum()
            arm = rng.choice(ARM_COUNT, p=probabilities)
            sums[arm] += round_losses[arm] / probabilities[arm]
            total += probabilities @ round_gains
        return total

    def run_hedge(losses: np.ndarray) -> float:
        sums = losses.cumsum(axis=0) - losses
        probabilities = np.exp(
            -np.sqrt(8 * np.log(ARM_COUNT) / rounds) * (sums - sums.min(1, keepdims=True))
        )
        return ((probabilities * gains).sum(axis=1) / probabilities.sum(axis=1)).sum()

    return max(run_exp3(by_range), run_exp3(by_ceiling)), max(
        run_hedge(by_range), run_hedge(by_round)
    )


def compare_with_grids(stream: Stream, seed_count: int) -> list[float]:
    """Return the round count, and the regrets of semi-bandit, bandit, Exp3, full and Hedge."""
    regrets = []
    for seed in range(seed_count):
        shuffled = stream.select_rounds(
            np.random.default_rng(seed).permutation(len(stream.landscapes))
        )
        semi, bandit, full = (
            run_tuner(shuffled, kind, seed)[0] for kind in ("semi-bandit", "bandit", "full")
        )
        exp3, hedge = (
            stream.sign * full.best_fixed_total - gain
            for gain in compute_grid_gains(shuffled, seed)
        )
        regrets.append([semi.regret, bandit.regret, exp3, full.regret, hedge])
    return [len(stream.landscapes), *np.mean(regrets, axis=0)]


def measure_shift_regrets(stream: Stream, seed_count: int) -> list[float]:
    """Return the round count, and the regrets by feedback type, without and with forgetting."""
    regrets = [
        np.mean(
            [run_tuner(stream, kind, seed, forget=forget)[0].regret for seed in range(seed_count)]
        )
        for kind in ("full", "semi-bandit")
        for forget in (False, True)
    ]
    return [len(stream.landscapes), *regrets]


def main() -> None:
    """Print both tables."""
    parser = create_parser(__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="contains knapsack/, auctions/, cluster/"
    )
    arguments = parser.parse_args()
    directory = create_output_directory(arguments, "online")
    (seeds, tasks) = (2, 200) if arguments.quick else (10, 2000)
    stream = cache(lambda name: read_public_stream(name, arguments.data, tasks))

    def print_regrets(name: str, measure, make) -> None:
        cells = measure_cached(directory / f"{name}.json", lambda: measure(make(), seeds))
        print_row([name, *(f"{cell:,.{0 if abs(cell) > 99 else 1}f}" for cell in cells)])

    print_row(["regret", "rounds", "semi-bandit", "bandit", "Exp3", "full", "Hedge"], heading=True)
    for name in ("knapsack", "Pisinger", "eBay", "letter"):
        print_regrets(name, compare_with_grids, lambda name=name: stream(name))
    print()
    print_row(["regret", "rounds", "full", "forgetting", "semi-bandit", "forgetting"], heading=True)
    print_regrets("eBay by item", measure_shift_regrets, lambda: stream("eBay"))
    print_regrets("knapsack by class", measure_shift_regrets, lambda: stream("knapsack"))
    print_regrets(
        "letter, then rings", measure_shift_regrets, lambda: build_shifting_stream(stream("letter"))
    )


if __name__ == "__main__":
    main()
