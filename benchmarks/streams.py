"""The instance streams of the online benchmarks, and a driver that runs a tuner on them."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import algofit
from algofit.core.registry import make_family
from algofit.jobs.sources import read_instances
from algofit.pieces.landscape import Landscape
from algofit.pieces.sweep import sweep_parameter
from algofit.problems.graph.generators import sample_uniform_edges


class Stream(NamedTuple):
    """A family with its arguments for `algofit.online`, and each round's landscape and ceiling."""

    family: str
    arguments: dict
    landscapes: list[Landscape]
    ceilings: list[float | None]

    @property
    def sign(self) -> int:
        """1 if a higher score is better, otherwise -1."""
        return make_family(self.family).metric.sign

    def select_rounds(self, rounds) -> Stream:
        """Return the stream that consists of the rounds with the indices `rounds`."""
        return self._replace(
            landscapes=[self.landscapes[t] for t in rounds],
            ceilings=[self.ceilings[t] for t in rounds],
        )


def build_stream(name: str, sources, parameter: str, fix=None, high=None, **options) -> Stream:
    """Return a stream with one round per instance in `sources`, in which `parameter` varies."""
    family, fix = make_family(name, options), fix or {}
    instances = read_instances(family.problem, sources, algofit.Progress())
    if "tasks" in options:
        (instances,) = family.problem.tasks(family.problem.rows(instances, [])[:1], 0)
    real, configuration = family.space[parameter], family.space.build_configuration(fix)
    real = type(real)(parameter, real.low, high or real.high, real.default)
    landscapes = [
        sweep_parameter(family, instance.data, configuration, real) for instance in instances
    ]
    ceilings = [
        family.run(instance.data, configuration, 0, math.inf).ceiling for instance in instances
    ]
    arguments = options | {"fix": fix, "range": {parameter: (real.low, real.high)}}
    return Stream(name, arguments, landscapes, ceilings)


def build_smoothed_stream(name: str, count: int) -> Stream:
    """Return `count` independent rounds whose breakpoints have a bounded density."""
    rng = np.random.default_rng(0)
    if name == "knapsack":
        knapsacks = (
            algofit.Knapsack(rng.random(20), 1 + 9 * rng.random(20), 25) for _ in range(count)
        )
        return build_stream(name, knapsacks, "rho")
    graphs = (sample_uniform_edges(20, 4, rng) for _ in range(count))
    if name == "mwis":
        return build_stream(
            name, (algofit.Graph(range(20), e, rng.random(20)) for e in graphs), "rho"
        )
    matrices = np.zeros((count, 20, 20))
    for matrix, edges in zip(matrices, graphs, strict=True):
        matrix[tuple(edges.T)] = matrix[tuple(edges.T[::-1])] = 1
    return build_stream("sdp-rounding", list(matrices), "gamma", rounding="outward")


def read_public_stream(name: str, data: Path, tasks: int) -> Stream:
    """Return the stream of the public data set `name` under `data`, in file order."""
    if name == "knapsack":
        return build_stream(name, data / "knapsack" / "kplib", "rho")
    if name == "Pisinger":
        return build_stream("knapsack", data / "knapsack" / "pisinger", "rho")
    if name == "eBay":
        return build_stream("reserve", data / "auctions" / "ebay_bids.csv", "reserve", high=5400)
    fix = {"rule": "single-complete", "pruning": "cut"}
    return build_stream("linkage", data / "cluster" / "letter.csv", "alpha", fix, tasks=tasks)


def build_shifting_stream(letter: Stream) -> Stream:
    """Return `letter` followed by as many ring instances, whose best linkage is different."""
    with TemporaryDirectory() as directory:
        rings = algofit.generate("rings", directory, count=len(letter.landscapes), size=100)
        ring_stream = build_stream("linkage", rings, "alpha", letter.arguments["fix"])
    return letter._replace(
        landscapes=letter.landscapes + ring_stream.landscapes,
        ceilings=letter.ceilings + ring_stream.ceilings,
    )


def run_tuner(
    stream: Stream, feedback: str, seed: int, summary_rounds=(), forget: bool = False
) -> list:
    """Run a tuner on `stream`, and return its summaries after `summary_rounds` and at the end.

    The tuner learns only from `feedback`. The full landscape is also passed for the audit.
    """
    tuner = algofit.online(
        stream.family, feedback=feedback, forget=forget, audit=True, seed=seed, **stream.arguments
    )
    (name,), summaries = stream.arguments["range"], []
    for landscape, ceiling in zip(stream.landscapes, stream.ceilings, strict=True):
        point = tuner.suggest()[name]
        score = float(np.polyval(landscape.get_piece(point).pieces[0, ::-1], point))
        tuner.observe(score, landscape=landscape, ceiling=ceiling)
        if tuner.rounds in summary_rounds or tuner.rounds == len(stream.landscapes):
            summaries.append(tuner.summary())
    return summaries
