"""A worker pool on a Dask cluster."""

import math
import os
import queue
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from algofit.core.errors import AlgofitError, InputError
from algofit.core.progress import Progress
from algofit.runs.calls import CallResult
from algofit.runs.user_code import CallSerializer

_CONNECT_TIMEOUT_S = 10
_THREAD_COUNT_INTERVAL_S = 2.0  # workers may join and leave at any time
_MAX_RESUBMISSIONS = 3  # per call; Dask has already tried several workers before each

_NO_WORKERS_WARNING_DELAY_S = 30.0


@contextmanager
def connect_to_cluster(cluster: Any) -> Iterator[Any]:
    """Yield a Dask client for `cluster`: a scheduler address, a cluster object or a client."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`cluster` needs Dask", "run: pip install 'algofit[cluster]'") from None
    if isinstance(cluster, Client):
        yield cluster
        return
    try:
        client = Client(cluster, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        hint = "give the address that the scheduler prints"
        raise InputError(f"`cluster={cluster}` cannot be reached ({error})", hint) from None
    with client:
        yield client


def count_cluster_threads(client: Any) -> int:
    """Return the number of calls that the cluster of `client` can execute concurrently."""
    try:
        return sum(client.nthreads().values())
    except AttributeError, OSError, RuntimeError:
        raise AlgofitError(
            "the Dask scheduler is unreachable; repeat the command to resume"
        ) from None


class ClusterPool:
    """Executes calls on the workers of a Dask `client`, and resubmits a call whose worker dies."""

    def __init__(self, client: Any) -> None:
        from algofit.runs.cluster_plugin import JobPlugin

        self._client = client
        self._serializer = CallSerializer()
        self._job_name = f"algofit-{uuid.uuid4().hex}"
        try:
            client.register_plugin(JobPlugin(self._job_name, os.getcwd(), list(sys.path)))  # noqa: PTH109
        except Exception as error:
            raise _make_cluster_error(error) from None
        self._warn_at_s = time.monotonic() + _NO_WORKERS_WARNING_DELAY_S
        self._calls: dict[int, tuple[Any, tuple[Any, ...], int]] = {}
        self._finished_task_ids: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._thread_count, self._recount_at_s = 1, 0.0

    def get_thread_count(self) -> int:
        """Return the cluster's thread count, cached for a short interval, and at least 1."""
        if time.monotonic() >= self._recount_at_s:
            self._thread_count = count_cluster_threads(self._client)
            self._recount_at_s = time.monotonic() + _THREAD_COUNT_INTERVAL_S
        return max(self._thread_count, 1)

    def submit_call(
        self,
        task_id: int,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        timeout_s: float,
    ) -> None:
        pickles = self._serializer.dump_function(function), self._serializer.dump_value(arguments)
        self._send_call(task_id, (*pickles, timeout_s), 0)

    def wait_for_result(self, timeout_s: float) -> tuple[int, CallResult] | None:
        from distributed import KilledWorker

        try:
            task_id = self._finished_task_ids.get(timeout=timeout_s)
        except queue.Empty:
            self._warn_if_no_workers()
            return None
        if task_id not in self._calls:
            return None
        future, call, resubmission_count = self._calls.pop(task_id)
        try:
            return task_id, future.result()
        except KilledWorker:
            if resubmission_count >= _MAX_RESUBMISSIONS:
                cause = "every Dask worker that took a run died"
                hint = "check their logs and memory limits"
                return task_id, CallResult("aborted", cause=cause, hint=hint)
            self._send_call(task_id, call, resubmission_count + 1)
            return None
        except Exception as error:
            raise _make_cluster_error(error) from None

    def cancel_calls(self) -> None:
        calls, self._calls = self._calls, {}
        for future, _, _ in calls.values():
            future.release()

    def close(self) -> None:
        self.cancel_calls()
        # The scheduler may have stopped.
        with suppress(AttributeError, KeyError, OSError, RuntimeError, ValueError):
            self._client.unregister_worker_plugin(self._job_name)

    def _warn_if_no_workers(self) -> None:
        self.get_thread_count()
        if self._thread_count:
            self._warn_at_s = time.monotonic() + _NO_WORKERS_WARNING_DELAY_S
        elif time.monotonic() > self._warn_at_s:
            self._warn_at_s = math.inf
            Progress().warn("The cluster has no workers; the job waits until one connects.")

    def _send_call(self, task_id: int, call: tuple[Any, ...], resubmission_count: int) -> None:
        from algofit.runs.cluster_plugin import run_in_child

        key = f"{self._job_name}-{task_id}-{resubmission_count}"
        # Dask would replace an argument that equals a task's key with that task's result.
        future = self._client.submit(partial(run_in_child, self._job_name, key), *call, key=key)
        self._calls[task_id] = future, call, resubmission_count
        future.add_done_callback(lambda _: self._finished_task_ids.put(task_id))


def _make_cluster_error(error: Exception) -> AlgofitError:
    hint = "check that the scheduler runs, and that the workers have this algofit"
    return AlgofitError(f"the cluster failed ({error!r:.200}); {hint}")
