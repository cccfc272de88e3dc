"""Dispatching calls to a worker pool until all have finished or a deadline passes."""

import logging
import math
import queue
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, repeat
from typing import Any, NamedTuple, Self

from algofit.core.durations import Clock, Duration, parse_duration
from algofit.core.errors import InputError, format_arguments_as_flags, validate_integer
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome, Status
from algofit.core.space import Configuration
from algofit.runs.calls import CallResult, Pool, check_call_result, execute_call
from algofit.runs.capabilities import get_capabilities
from algofit.runs.cluster import ClusterPool, connect_to_cluster
from algofit.runs.processes import ProcessPool
from algofit.runs.user_code.modules import record_running_scripts

_logger = logging.getLogger("algofit")

_POLL_INTERVAL_S = 0.1
_GRACE_PERIOD_S = 0.6  # lets a solver stop at its own time limit before it is killed
_SEED_MODULUS = 2**24  # solvers accept only small seeds
_MIN_READ_BYTES_PER_S = 2e6
_TIME_LIMIT_FACTOR = 1.02  # the proportional part of the grace period
_INSPECTION_TIMEOUT_S = 60


class Call(NamedTuple):
    """A function with its arguments, and the timeout after which the call is killed."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    timeout_s: float = math.inf


class Workers(NamedTuple):
    """The number of concurrent calls, and the Dask cluster that executes them, if any.

    If `is_elastic`, the number follows the cluster's current size.
    """

    jobs: int
    cluster: Any = None
    is_elastic: bool = False


class Dispatcher:
    """Distributes the calls of one job to its workers, and calls `on_tick` after each poll.

    Unless `pool` is given, it opens a cluster, process or thread pool, as `family` and `workers`
    require.
    """

    def __init__(
        self,
        family: Family,
        workers: Workers,
        clock: Clock,
        on_tick: Callable[[], None] = lambda: None,
        pool: Pool | None = None,
    ) -> None:
        record_running_scripts()
        self.clock = clock
        self.on_tick = on_tick
        self._exit_stack = ExitStack()
        self._get_job_count: Callable[[], int] = lambda: workers.jobs
        if pool is not None:
            self._pool = pool
        elif workers.cluster is not None:
            client = self._exit_stack.enter_context(connect_to_cluster(workers.cluster))
            self._pool = ClusterPool(client)
            if workers.is_elastic:
                self._get_job_count = self._pool.get_thread_count
        elif get_capabilities(family).is_isolated:
            self._pool = ProcessPool()
        else:
            self._pool = ThreadPool(workers.jobs)
        self._exit_stack.callback(self._pool.close)
        self._task_ids = count()

    @property
    def jobs(self) -> int:
        """The maximum number of concurrent calls."""
        return self._get_job_count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def stream_results[Tag](
        self,
        tagged_calls: Iterable[tuple[Tag, Call]],
        get_deadline_s: Callable[[], float] = lambda: math.inf,
    ) -> Iterator[tuple[Tag, CallResult]]:
        """Execute `tagged_calls`, and yield each call's tag and result in order of completion.

        The next call is taken only when a worker is idle. When the clock reaches
        ``get_deadline_s()``, the running calls are cancelled. A failure of the environment raises
        :class:`AlgofitError`.
        """
        source = iter(tagged_calls)
        running: dict[int, tuple[Tag, float]] = {}
        try:
            while (remaining_s := get_deadline_s() - self.clock()) > 0:
                while len(running) < self._get_job_count() and (item := next(source, None)):
                    task_id = next(self._task_ids)
                    running[task_id] = item[0], self.clock()
                    self._pool.submit_call(task_id, *item[1])
                if not running:
                    return
                if finished_call := self._pool.wait_for_result(min(remaining_s, _POLL_INTERVAL_S)):
                    tag, start_s = running.pop(finished_call[0])
                    call_result = finished_call[1]
                    if call_result.output:
                        _logger.debug("%s", call_result.output.removesuffix("\n"))
                    wall_s = max(
                        self.clock() - start_s - call_result.startup_s, call_result.elapsed_s
                    )
                    yield tag, replace(check_call_result(call_result), wall_s=wall_s)
                self.on_tick()
        finally:
            self._pool.cancel_calls()

    def stream_outcomes(
        self,
        family: Family,
        configuration: Configuration,
        instances: Sequence[Instance],
        seeds: Iterable[int],
        time_limit_s: float = math.inf,
    ) -> Iterator[tuple[Outcome, float]]:
        """Yield the outcome and the wall time of an unlogged run on each instance, in order.

        A seed is drawn only when a worker is free, and no run starts once `seeds` is exhausted.
        Raises :class:`InputError` for an instance that `family` rejects.
        """
        pairs = zip(instances, seeds, strict=False)
        calls = (
            make_run_call(family, instance, configuration, seed, time_limit_s)
            for instance, seed in pairs
        )
        finished: dict[int, tuple[Outcome, float]] = {}
        next_index = 0
        for index, call_result in self.stream_results(enumerate(calls)):
            if call_result.status == "input_error":
                raise make_instance_error(instances[index], call_result)
            finished[index] = to_outcome(call_result), call_result.wall_s
            while next_index in finished:
                yield finished.pop(next_index)
                next_index += 1

    def inspect_instances(
        self, family: Family, instances: Sequence[Instance], deadline_s: float
    ) -> int:
        """Validate `instances` until `deadline_s`, and return the number that were not checked.

        Raises :class:`InputError` for an instance that `family` rejects.
        """
        if not (inspect_instance := get_capabilities(family).inspect_instance):
            return 0
        unchecked_count = len(instances)
        tagged_calls = (
            (i, Call(inspect_instance, (i.data,), _INSPECTION_TIMEOUT_S + _estimate_read_time(i)))
            for i in instances
        )
        for instance, call_result in self.stream_results(tagged_calls, lambda: deadline_s):
            if call_result.status != "returned":
                raise make_instance_error(instance, call_result)
            unchecked_count -= 1
        return unchecked_count


def run_on_instances(
    family: Family,
    configuration: Configuration,
    instances: Sequence[Instance],
    time_limit: Duration | None,
    workers: Workers,
    seed: int,
) -> Generator[Outcome]:
    """Open `workers` and yield the outcome on each instance, in order, as soon as it is known."""
    time_limit_s = math.inf if time_limit is None else parse_duration(time_limit, "time_limit")
    seeds = repeat(validate_integer(0, seed, "seed"))
    with Dispatcher(family, workers, Clock()) as dispatcher:
        results = dispatcher.stream_outcomes(family, configuration, instances, seeds, time_limit_s)
        yield from (outcome for outcome, _ in results)


def make_run_call(
    family: Family, instance: Instance, configuration: Configuration, seed: int, time_limit_s: float
) -> Call:
    """Return the call that runs `configuration` on `instance`.

    The family enforces `time_limit_s` itself. The call is killed only after a grace period.
    """
    kill_after_s = (
        _TIME_LIMIT_FACTOR * time_limit_s + _GRACE_PERIOD_S + _estimate_read_time(instance)
    )
    if get_capabilities(family).reports_runtime:  # it enforces the limit, allowing for overhead
        kill_after_s = math.inf
    return Call(
        family.run, (instance.data, configuration, seed % _SEED_MODULUS, time_limit_s), kill_after_s
    )


def to_outcome(call_result: CallResult) -> Outcome:
    """Return the outcome of the run whose call produced `call_result`, even if that failed."""
    if check_call_result(call_result).status == "returned":
        outcome: Outcome = call_result.value
        return outcome if outcome.seconds else replace(outcome, seconds=call_result.cpu_s)
    status: Status = "timeout" if call_result.status == "killed" else "crashed"
    message = call_result.message
    if call_result.status == "input_error":  # logs and summaries name flags
        message = format_arguments_as_flags(message)
    return Outcome(None, status, call_result.cpu_s, message=message)


def make_instance_error(instance: Instance, call_result: CallResult) -> InputError:
    """Return the error for an `instance` whose loading failed with `call_result`."""
    cause = call_result.cause or "loading it hangs"
    return InputError(f"{instance.name}: {cause}", call_result.hint or "repair or remove it")


def _estimate_read_time(instance: Instance) -> float:
    return instance.size / _MIN_READ_BYTES_PER_S


class ThreadPool:
    """Executes calls on threads of this process. It cannot enforce timeouts."""

    def __init__(self, jobs: int) -> None:
        self._executor = ThreadPoolExecutor(jobs)
        self._results: queue.SimpleQueue[tuple[int, CallResult]] = queue.SimpleQueue()

    def submit_call(
        self,
        task_id: int,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        timeout_s: float,
    ) -> None:
        results = self._results
        self._executor.submit(lambda: results.put((task_id, execute_call(function, arguments))))

    def wait_for_result(self, timeout_s: float) -> tuple[int, CallResult] | None:
        try:
            return self._results.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def cancel_calls(self) -> None:
        self._results = queue.SimpleQueue()

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
