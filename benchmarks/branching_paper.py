"""The table of Gasse et al. (2019) for small set cover and independent set, under its protocol.

SCIP has cuts at the root only, no restarts, and otherwise its defaults: nothing is tuned, and the
look-ahead does not dive. All models train on the same samples of full strong branching, from SCIP's
default trees on instances of seed 1. The same plug-in runs each model on instances of seed 2, whose
samples also give the top-1 accuracy. The rankers get the features of algofit's network.
"""

import pickle
import time
from collections import deque
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import count
from multiprocessing import get_context
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
from harness import create_output_directory, create_parser, measure_cached, print_row
from rankers import RANKERS
from solving import JOBS, compare_optima, compute_geometric_mean, read_model, time_solve
from threadpoolctl import threadpool_limits

import algofit
from algofit.families.mip.branching.models import get_network_kind
from algofit.families.mip.branching.plugins import (
    OBSERVERS,
    LearnedRule,
    SampleCollector,
    compile_kernels,
)
from algofit.networks.samples import Sample

PROTOCOL = {"separating/maxrounds": 0, "presolving/maxrestarts": 0}
TIME_LIMIT_S = 60
MIN_TEST_SAMPLE_COUNT = 15
SAMPLING_S = 20  # per solve
SIZES = {"set-cover": (500, 200), "independent-set": (500, 300)}  # by default, and with --quick
LEARNED = (*RANKERS, "gcnn", "mlp")
ARMS = ("full strong branching", "SCIP's rule", *LEARNED)


@dataclass
class ObservationPair:
    """The observations of one node for the graph model and for the tabular models."""

    graph: Any
    table: Any

    @property
    def candidates(self) -> np.ndarray:
        """All branching candidates."""
        return self.graph.candidates

    def __iter__(self) -> Any:
        return iter([*self.graph, *self.table])


def collect_samples(path: Path, seed: int) -> list[tuple]:
    """Return the graph, the table and the expert's scores at sampled nodes of one solve."""
    for kind in OBSERVERS:
        compile_kernels(kind)
    model = read_model(path)
    model.setParams(PROTOCOL)
    collector = SampleCollector(
        lambda scip: ObservationPair(OBSERVERS["gcnn"](scip), OBSERVERS["mlp"](scip)),
        np.random.default_rng(seed),
    )
    collector.include_in(model)
    time_solve(model, seed, SAMPLING_S)
    model.free()
    return [(s.observation.graph, s.observation.table, s.expert) for s in collector.samples]


def gather_samples(paths: list[Path], min_count: int, cache_directory: Path) -> list[tuple]:
    """Return at least `min_count` samples, caching those of each solve in `cache_directory`."""
    cache_directory.mkdir(exist_ok=True)
    samples: list[tuple] = []
    with ProcessPoolExecutor(JOBS) as pool:

        def submit_solve(seed: int) -> Future:
            path = paths[seed % len(paths)]
            return pool.submit(
                load_or_create, cache_directory / f"{seed}.pickle", collect_samples, path, seed
            )

        running = deque(map(submit_solve, range(JOBS)))
        for seed in count(JOBS):
            samples += running.popleft().result()
            if len(samples) >= min_count:
                break
            running.append(submit_solve(seed))
    return samples


def convert_samples(name: str, samples: list[tuple]) -> list[Sample]:
    """Return `samples` with the kind of observation that the model `name` takes."""
    views = [(graph if name == "gcnn" else table, expert) for graph, table, expert in samples]
    return [Sample(view, expert[view.candidates]) for view, expert in views]


def train_model(name: str, samples: list[tuple], training_s: float) -> Any:
    """Return a function from an observation to its candidates' scores."""
    model_samples = convert_samples(name, samples)
    if name in RANKERS:
        return RANKERS[name](model_samples)
    training_count, deadline_s = len(model_samples) * 6 // 7, time.monotonic() + training_s
    rng = np.random.default_rng(0)
    weights = get_network_kind(name).load_trainer()(
        model_samples[:training_count],
        model_samples[training_count:],
        None,
        rng,
        lambda: time.monotonic() < deadline_s,
    )
    return methodcaller("scores", weights)


def compute_top1_accuracy(name: str, scores: Any, samples: list[tuple]) -> float:
    """Return the fraction of `samples` on which the model agrees with full strong branching."""
    predictions = (
        s.observation.candidates[scores(s.observation).argmax()]
        for s in convert_samples(name, samples)
    )
    return float(
        np.mean([Sample(None, s[2]).best[k] for s, k in zip(samples, predictions, strict=True)])
    )


def load_or_create(path: Path, factory: Any, *arguments: Any) -> Any:
    """Return ``factory(*arguments)``, cached at `path`. Only this benchmark writes the pickles."""
    if not path.exists():
        path.with_suffix(".partial").write_bytes(pickle.dumps(factory(*arguments)))
        path.with_suffix(".partial").replace(path)
    return pickle.loads(path.read_bytes())


@cache
def load_model(directory: Path, name: str) -> Any:
    """Return a trained model."""
    return pickle.loads((directory / f"{name}.pickle").read_bytes())


def solve_instance(path: Path, arm: str, directory: Path) -> dict:
    """Return the measurements of one solve of `path` under `arm`."""
    model = read_model(path)
    model.setParams(PROTOCOL)
    if arm == ARMS[0]:
        model.setParam("branching/vanillafullstrong/priority", 1_000_000)
    elif arm in LEARNED:
        kind = "gcnn" if arm == "gcnn" else "mlp"
        compile_kernels(kind)
        LearnedRule(OBSERVERS[kind], load_model(directory, arm)).include_in(model)
    with threadpool_limits(1):
        return time_solve(model, 0, TIME_LIMIT_S)


def main() -> None:
    """Print a table for each kind."""
    parser = create_parser(__doc__)
    parser.add_argument("--kinds", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--samples", type=int, default=2000, help="to train on")
    parser.add_argument("--training", type=float, default=600, help="the GCNN's time limit in s")
    parser.add_argument("--instances", type=int, default=20, help="to time")
    arguments = parser.parse_args()
    if arguments.quick:
        arguments.samples, arguments.training, arguments.instances = 30, 3, 2
    for kind in arguments.kinds:
        directory = create_output_directory(arguments, "branching-paper") / kind
        size = SIZES[kind][arguments.quick]
        training_paths = algofit.generate(
            kind, directory / "instances", count=100, size=size, seed=1
        )
        test_paths = algofit.generate(kind, directory / "instances", count=20, size=size, seed=2)
        samples = gather_samples(training_paths, arguments.samples, directory / "samples")
        test_samples = gather_samples(
            test_paths, max(arguments.samples // 5, MIN_TEST_SAMPLE_COUNT), directory / "checks"
        )
        accuracy = {}
        for name in LEARNED:
            scores = load_or_create(
                directory / f"{name}.pickle", train_model, name, samples, arguments.training
            )
            accuracy[name] = measure_cached(
                directory / f"{name}.json", compute_top1_accuracy, name, scores, test_samples
            )

        with ProcessPoolExecutor(JOBS, mp_context=get_context("spawn")) as pool:
            pending = [
                {
                    arm: pool.submit(
                        measure_cached,
                        directory / f"{path.stem}-{k}.json",
                        solve_instance,
                        path,
                        arm,
                        directory,
                    )
                    for k, arm in enumerate(ARMS)
                }
                for path in test_paths[: arguments.instances]
            ]
            cases = [{arm: future.result() for arm, future in case.items()} for case in pending]
        print(
            f"\n{kind}: {len(samples)} samples, {len(test_samples)} for accuracy; "
            f"optima {compare_optima(cases)}"
        )
        print_row(["rule", "time", "over SCIP's", "nodes", "wins / solved", "top-1"], heading=True)
        for arm in ARMS:
            solved = [case for case in cases if case[arm]["optimum"] is not None]
            wins = sum(min(case, key=lambda a: case[a]["seconds"]) == arm for case in solved)
            seconds = compute_geometric_mean(cases, arm)
            print_row(
                [
                    arm,
                    f"{seconds:.2f} s",
                    f"{compute_geometric_mean(cases, ARMS[1]) / seconds:.2f}x",
                    f"{compute_geometric_mean(cases, arm, 'nodes'):,.0f}",
                    f"{wins} / {len(solved)}",
                    f"{accuracy[arm]:.0%}" if arm in accuracy else "",
                ]
            )


if __name__ == "__main__":
    main()
