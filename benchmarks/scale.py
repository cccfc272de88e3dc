"""Exact search on large samples, with seed 0.

pieces    10,000 landscapes of 1,000 constant pieces each, summed and maximised
auctions  `algofit.tune("reserve", ...)` on a million generated auctions, with one worker
"""

import time
from pathlib import Path

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit
from algofit.pieces.landscape import Landscape, sum_landscapes


def time_landscape_sum(count: int) -> dict[str, float]:
    """Return the seconds needed to sum and maximise `count` landscapes."""
    rng, landscapes = np.random.default_rng(0), []
    for _ in range(count):
        edges, scores = np.r_[0, np.sort(rng.random(999)), 1], rng.random(1001)
        landscapes.append(Landscape(edges, scores[:-1, None], scores))
    start = time.monotonic()
    sum_landscapes(landscapes, np.full(count, 1 / count)).find_optimum()
    return {f"summing and maximising {1000 * count:,} pieces": time.monotonic() - start}


class StageTimer(algofit.Progress):
    """A progress listener that records the start time of each stage, keyed by its first word."""

    def __init__(self) -> None:
        self.start_times: dict[str, float] = {}

    def stage(self, text: str) -> None:
        self.start_times.setdefault(text.split()[0], time.monotonic())


def time_auction_tuning(count: int, directory: Path) -> dict[str, float]:
    """Return the seconds for reading `count` auctions, for the search, and for all but reading."""
    (path,), timer = algofit.generate("bids", directory, count=1, size=count), StageTimer()
    start = time.monotonic()
    fit = algofit.tune("reserve", path, jobs=1, progress=timer)
    read_end = timer.start_times["Splitting"]
    assert fit.search.exact
    return {
        f"reading {count:,} auctions": read_end - start,
        "their search": timer.start_times["Testing"] - timer.start_times["Searching"],
        "their split, search, test and record": time.monotonic() - read_end,
    }


def main() -> None:
    """Print the table."""
    arguments = create_parser(__doc__).parse_args()
    directory = create_output_directory(arguments, "scale")
    size_factor = 0.01 if arguments.quick else 1
    times = measure_cached(directory / "pieces.json", time_landscape_sum, int(10_000 * size_factor))
    times |= measure_cached(
        directory / "auctions.json", time_auction_tuning, int(1_000_000 * size_factor), directory
    )
    print_row(["job", "wall time"], heading=True)
    for job, seconds in times.items():
        print_row([job, f"{seconds:.2f} s"])


if __name__ == "__main__":
    main()
