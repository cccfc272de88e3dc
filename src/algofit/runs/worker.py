"""The child process that runs calls for a pool, and measures how long each is blocked."""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import lru_cache
from io import FileIO
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from algofit.core.progress import compilation_listeners
from algofit.runs.calls import COMPILING_MESSAGE, CallResult, execute_call
from algofit.runs.descendants import enable_subreaper, kill_descendants, measure_reaped_cpu_time

_load_function = lru_cache(1)(pickle.loads)
_SCHEDSTAT_BYTES = 128


def serve_calls() -> None:
    """Execute calls from the socket whose descriptor is ``sys.argv[1]``, until it is closed."""
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    del sys.argv[1:]
    with contextlib.suppress(OSError):  # the OOM killer should select this worker, not the job
        Path("/proc/self/oom_score_adj").write_text("1000")
    enable_subreaper()
    calls: queue.SimpleQueue[tuple[bytes | None, bytes]] = queue.SimpleQueue()

    def receive_calls() -> None:
        try:
            while True:
                calls.put(connection.recv())
        finally:
            kill_descendants(psutil.Process())
            os.killpg(0, signal.SIGKILL)

    compilation_listeners.append(lambda: connection.send(COMPILING_MESSAGE))
    threading.Thread(target=receive_calls, daemon=True).start()
    function = b""
    while True:
        new_function, arguments = calls.get()
        function = new_function or function
        connection.send(_make_call(connection, function, arguments))


def _make_call(connection: Connection, function: bytes, arguments: bytes) -> CallResult:
    loaded = execute_call(lambda: (_load_function(function), pickle.loads(arguments)), ())
    if loaded.status == "crashed":  # the configuration has not run yet, so it is not the cause
        cause = f"a worker process cannot load the code or the instance: {loaded.cause}"
        return replace(loaded, status="aborted", cause=cause)
    if loaded.status != "returned":
        return loaded
    connection.send(None)  # imports are done, so the parent can start the call's timer
    start = ClockReading.read()
    call_result = execute_call(*loaded.value)
    return replace(call_result, blocked_s=ClockReading.read().compute_blocked_s(start))


class ClockReading(NamedTuple):
    """The clocks of this process, in seconds.

    Attributes
    ----------
    cpu_s, children_cpu_s
        The CPU time of the process, and of the children that it has reaped.
    queued_s
        How long the current thread has been runnable without a CPU; 0 where that is unknown.
    """

    wall_s: float
    cpu_s: float
    thread_cpu_s: float
    children_cpu_s: float
    queued_s: float

    @classmethod
    def read(cls) -> Self:
        """Return the current reading."""
        cpu_times_s = time.process_time(), time.thread_time(), measure_reaped_cpu_time()
        return cls(time.monotonic(), *cpu_times_s, _read_queued_s())

    def compute_blocked_s(self, start: ClockReading) -> float:
        """Return the time since `start` that was spent neither on a CPU nor waiting for one."""
        wall_s, cpu_s, thread_cpu_s, children_cpu_s, queued_s = (
            end - begin for end, begin in zip(self, start, strict=True)
        )
        # Linux keeps no queue time for ended threads and children, so it is estimated.
        other_cpu_s = cpu_s - thread_cpu_s + children_cpu_s
        load = os.getloadavg()[0] / (os.process_cpu_count() or 1)
        return max(wall_s - thread_cpu_s - queued_s - other_cpu_s * max(load, 1.0), 0.0)


def _read_queued_s() -> float:
    try:
        with FileIO("/proc/thread-self/schedstat") as file:  # faster than pathlib, twice per run
            return int(file.read(_SCHEDSTAT_BYTES).split()[1]) / 1e9
    except OSError:
        return 0.0
