"""The Dask worker plug-in. Dask cannot kill a task, so each call runs in a child process."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distributed import Reschedule, WorkerPlugin, get_worker

from algofit.runs.calls import CallResult
from algofit.runs.processes import ProcessPool

_POLL_INTERVAL_S = 0.2
_IDLE_TIMEOUT_S = 60.0  # ends the child processes of a job that was killed before teardown


class JobPlugin(WorkerPlugin):  # type: ignore[misc]
    """One job's child processes on a Dask worker. Jobs share none, as their user code differs."""

    def __init__(self, name: str, directory: str, search_path: Sequence[str]) -> None:
        self.name = name
        self._directory, self._search_path = directory, search_path

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        self._idle_pools: dict[ProcessPool, threading.Timer] = {}
        self._cancelled_keys: set[str] = set()
        self._is_closed = False

    def teardown(self, worker: Any) -> None:
        with self._lock:
            self._is_closed = True
            pools = list(self._idle_pools)
        for pool in pools:
            self._close_if_idle(pool)

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if (start, finish) == ("executing", "released") and str(key).startswith(self.name):
            self._cancelled_keys.add(key)

    def make_call(
        self, key: str, function: bytes, arguments: bytes, timeout_s: float
    ) -> CallResult:
        """Execute the call of the task `key` in a child process, which later calls reuse."""
        pool = self._acquire_pool()
        try:
            pool.submit_pickled(0, function, arguments, timeout_s)
            while not self._is_closed and key not in self._cancelled_keys:
                if finished := pool.wait_for_result(_POLL_INTERVAL_S):
                    return finished[1]
            raise Reschedule  # in case the task is requested again
        finally:
            self._cancelled_keys.discard(key)
            pool.cancel_calls()
            self._release_pool(pool)

    def _acquire_pool(self) -> ProcessPool:
        with self._lock:
            if self._idle_pools:
                pool, timer = self._idle_pools.popitem()
                timer.cancel()
                return pool
        directory = self._directory if Path(self._directory).is_dir() else None
        return ProcessPool(directory, self._search_path)

    def _release_pool(self, pool: ProcessPool) -> None:
        with self._lock:
            timeout_s = 0 if self._is_closed else _IDLE_TIMEOUT_S
            timer = self._idle_pools[pool] = threading.Timer(timeout_s, self._close_if_idle, [pool])
            timer.daemon = True
            timer.start()

    def _close_if_idle(self, pool: ProcessPool) -> None:
        with self._lock:
            timer = self._idle_pools.pop(pool, None)
        if timer is not None:
            timer.cancel()
            pool.close()


def run_in_child(
    job_name: str, key: str, function: bytes, arguments: bytes, timeout_s: float
) -> CallResult:
    """Execute a pickled call in a child process, so that the Dask worker imports no user code."""
    plugin: JobPlugin = get_worker().plugins[job_name]
    return plugin.make_call(key, function, arguments, timeout_s)
