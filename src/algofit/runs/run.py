"""Run requests and completed runs."""

import math
from dataclasses import dataclass

from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.space import Value

type Changes = tuple[tuple[str, Value], ...]
"""A configuration, as its differences from the baseline, in the space's parameter order."""

BASELINE: Changes = ()


@dataclass(frozen=True)
class Request:
    """A request for a run. If `cap_s` is below the time limit, the run is stopped at `cap_s`."""

    changes: Changes
    instance: Instance
    seed: int
    cap_s: float = math.inf


@dataclass(eq=False)
class Run:
    """A completed run. Answer validation may later change its status to ``wrong``.

    Attributes
    ----------
    ended_at_s
        The job's elapsed time when the run finished.
    wall_s
        The time for which it occupied a worker, including loading the instance.
    blocked_s
        The part of `wall_s` spent sleeping or waiting for I/O.
    """

    request: Request
    outcome: Outcome
    ended_at_s: float = 0.0
    wall_s: float = 0.0
    blocked_s: float = 0.0


def format_changes(changes: Changes) -> str:
    """Return `changes` as ``name=value`` pairs, or "the baseline" if there are none."""
    return ", ".join(f"{name}={value}" for name, value in changes) or "the baseline"
