"""algofit's search on a scenario, with a virtual clock that counts only the target's run time."""

import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from peers import MeteredTarget

from algofit.core.durations import Clock
from algofit.core.instances import Instance
from algofit.core.progress import Progress
from algofit.core.space import Configuration
from algofit.runs.calls import CallResult
from algofit.runs.dispatch import Dispatcher, Workers
from algofit.runs.log import RunLog
from algofit.runs.runner import Runner
from algofit.search.racing import RacingSearch
from algofit.search.task import SearchTask


@dataclass
class VirtualClock(Clock):
    """A clock that advances only when `now_s` is assigned."""

    now_s: float = 0.0

    def __call__(self) -> float:
        return self.now_s


class VirtualPool:
    """A pool that executes each run immediately, and delivers it at its virtual finish time."""

    def __init__(self, clock: VirtualClock, meter: MeteredTarget) -> None:
        self._clock, self._meter = clock, meter
        self._pending: list[tuple[float, int, CallResult]] = []

    def submit_call(
        self, task_id: int, run: Callable[..., Any], arguments: tuple, _: float
    ) -> None:
        outcome = run(*arguments)
        finish_s = self._clock.now_s + outcome.seconds
        heapq.heappush(self._pending, (finish_s, task_id, CallResult("returned", outcome)))

    def wait_for_result(self, timeout_s: float) -> tuple[int, CallResult] | None:
        deadline_s = min(self._pending[0][0], self._clock.now_s + timeout_s)
        self._meter.seconds += len(self._pending) * (deadline_s - self._clock.now_s)
        self._clock.now_s = self._meter.elapsed_s = deadline_s
        if self._pending[0][0] > deadline_s:
            return None
        self._meter.run_count += 1
        return heapq.heappop(self._pending)[1:]

    def cancel_calls(self) -> None:
        self._pending.clear()

    close = cancel_calls


@contextmanager
def open_runner(meter: MeteredTarget, workers: int = 1) -> Iterator[Runner]:
    """Yield a runner for the scenario of `meter`, on a virtual clock."""
    scenario, clock = meter.scenario, VirtualClock()
    with Dispatcher(
        scenario, Workers(workers), clock, pool=VirtualPool(clock, meter)
    ) as dispatcher:
        yield Runner(
            scenario,
            scenario.space.build_configuration,
            scenario.metric,
            scenario.time_limit_s,
            dispatcher,
            RunLog(),
            Progress(),
        )


def run_racing_search(meter: MeteredTarget, seed: int, workers: int = 1) -> Configuration:
    """Return the incumbent of a racing search without presets. The `workers` share the budget."""
    scenario = meter.scenario
    instances = [Instance(str(k), data, str(k), str(k)) for k, data in enumerate(scenario.train)]
    with open_runner(meter, workers) as runner:
        task = SearchTask(
            runner, scenario.space, instances, seed, lambda _: scenario.budget_s / workers, 1e9
        )
        search = RacingSearch(task)
        search.run_search()
        return scenario.space.build_configuration(search.get_result().changes)
