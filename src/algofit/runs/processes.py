"""A process pool for solvers, which may crash, hang, exceed their limits or exhaust memory."""

import contextlib
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import Pipe, wait
from typing import Any, NamedTuple

import psutil

from algofit.core.errors import AlgofitError
from algofit.core.progress import notify_compilation
from algofit.core.redaction import redact_text
from algofit.runs.calls import COMPILING_MESSAGE, CallResult
from algofit.runs.descendants import (
    STALLED_CPU_FRACTION,
    kill_descendants,
    list_descendants,
    measure_cpu_time,
    measure_resident_bytes,
)
from algofit.runs.user_code import CallSerializer

_MIN_FREE_MEMORY_FRACTION = 0.03
_TIMEOUT_CHECK_INTERVAL_S = 0.25
_MAX_OUTPUT_BYTES = 1_000_000
# sys.path is passed as arguments, because the user's programs would inherit PYTHONPATH.
_WORKER_SCRIPT = (
    "import sys; sys.path[:] = sys.argv[2:]; from algofit.runs import worker; worker.serve_calls()"
)


class _PickledCall(NamedTuple):
    task_id: int
    function: bytes
    arguments: bytes
    timeout_s: float


class _Worker:
    """A child process in its own process group, which does not receive the terminal's Ctrl-C.

    One signal kills the entire group. The child is not started by ``multiprocessing``, which would
    run the user's script again.

    Attributes
    ----------
    is_new
        Whether `call` is its first, so that no earlier call can have left it in a bad state.
    has_started_call
        Whether it has loaded `call`, and is running it.
    """

    call: _PickledCall

    def __init__(self, directory: str | None, path: Sequence[str]) -> None:
        self._created_at_s = time.monotonic()
        self.connection, child_connection = Pipe()
        with child_connection, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self.connection)
            self._output = on_failure.enter_context(tempfile.TemporaryFile("a+b"))
            self._child = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-u",
                    "-c",
                    _WORKER_SCRIPT,
                    str(child_connection.fileno()),
                    *sys.path,
                    *path,
                ],
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[child_connection.fileno()],
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
                start_new_session=True,
            )
            on_failure.pop_all()
        self._process = psutil.Process(self._child.pid)
        self._function = b""  # the child caches the last function, which may hold a large space
        self._output_tail = b""
        self.is_new, self.has_started_call = True, False
        self.next_check_s = math.inf
        self._cpu_at_start_s = self._cpu_at_check_s = self._startup_s = 0.0

    def send_call(self, call: _PickledCall) -> None:
        self.call, self.next_check_s, self.has_started_call = call, math.inf, False
        self.drain_output()
        self._output_tail, self._startup_s = b"", 0.0
        function = None if call.function is self._function else call.function
        with contextlib.suppress(OSError):  # a dead child is detected when its result is read
            self.connection.send((function, call.arguments))
        self._function = call.function

    def start_clock(self) -> None:
        self._cpu_at_start_s = self._cpu_at_check_s = measure_cpu_time([self._process])
        self.next_check_s, self.has_started_call = time.monotonic() + self.call.timeout_s, True
        self._startup_s = time.monotonic() - self._created_at_s if self.is_new else 0.0

    def has_timed_out(self) -> bool:
        """Return whether the call exceeded its timeout in CPU time, or in wall time while idle."""
        if time.monotonic() < self.next_check_s:
            return False
        cpu_s, previous_cpu_s = self._measure_total_cpu_time(), self._cpu_at_check_s
        self._cpu_at_check_s = cpu_s
        self.next_check_s = time.monotonic() + _TIMEOUT_CHECK_INTERVAL_S
        return (
            cpu_s - self._cpu_at_start_s >= self.call.timeout_s
            or cpu_s - previous_cpu_s < STALLED_CPU_FRACTION * _TIMEOUT_CHECK_INTERVAL_S
        )

    def is_alive(self) -> bool:
        return self._child.poll() is None

    def measure_memory(self) -> int:
        return measure_resident_bytes([self._process, *list_descendants(self._process)])

    def measure_call_cpu_time(self) -> float:
        return max(self._measure_total_cpu_time() - self._cpu_at_start_s, 0.0)

    def drain_output(self) -> None:
        """Move the end of the child's output into memory, so that its file stays small."""
        if size := os.fstat(self._output.fileno()).st_size:
            start = max(size - _MAX_OUTPUT_BYTES, 0)
            self._output_tail += os.pread(self._output.fileno(), _MAX_OUTPUT_BYTES, start)
            self._output_tail = self._output_tail[-_MAX_OUTPUT_BYTES:]
            self._output.truncate(0)

    def limit_output(self) -> None:
        """Drain the output only if it is large, as a drain loses what is written meanwhile."""
        if os.fstat(self._output.fileno()).st_size > _MAX_OUTPUT_BYTES:
            self.drain_output()

    def complete_result(self, call_result: CallResult) -> CallResult:
        """Return `call_result` with the call's output and start-up time."""
        self.drain_output()
        output = self._output_tail.decode(errors="replace")
        return replace(call_result, output=output, startup_s=self._startup_s)

    def kill_process_tree(self) -> int:
        """Kill the child and its descendants, and return its exit code."""
        kill_descendants(self._process)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self.connection.close()
        self._output.close()
        return self._child.wait()

    def _measure_total_cpu_time(self) -> float:
        return measure_cpu_time([self._process, *list_descendants(self._process)])


class ProcessPool:
    """Executes calls in child processes, and replaces a child that dies or must be killed.

    The children run in `directory`, with `path` appended to ``sys.path``.
    """

    def __init__(self, directory: str | None = None, path: Sequence[str] = ()) -> None:
        self._worker_arguments = directory, path
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []
        # A child exits when its parent does, and a forked copy of this process must not kill it.
        weakref.finalize(self, _kill_workers, self._idle, self._busy).atexit = False

    @cached_property
    def _serializer(self) -> CallSerializer:
        return CallSerializer()

    def submit_call(
        self,
        task_id: int,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        timeout_s: float,
    ) -> None:
        pickles = self._serializer.dump_function(function), self._serializer.dump_value(arguments)
        self.submit_pickled(task_id, *pickles, timeout_s)

    def submit_pickled(
        self, task_id: int, function: bytes, arguments: bytes, timeout_s: float
    ) -> None:
        """Start a call that a :class:`CallSerializer` has pickled."""
        while self._idle and not self._idle[-1].is_alive():
            self._idle.pop().kill_process_tree()
        self._busy.append(self._idle.pop() if self._idle else self._start_worker())
        self._busy[-1].send_call(_PickledCall(task_id, function, arguments, timeout_s))

    def wait_for_result(self, timeout_s: float) -> tuple[int, CallResult] | None:
        until_next_check_s = min(worker.next_check_s for worker in self._busy) - time.monotonic()
        ready = wait(
            [worker.connection for worker in self._busy], max(min(timeout_s, until_next_check_s), 0)
        )
        for worker in self._busy.copy():
            worker.limit_output()
            if worker.connection in ready:
                if call_result := self._receive_message(worker):
                    return worker.call.task_id, call_result
            elif worker.has_timed_out():
                return worker.call.task_id, self._kill_worker(worker, CallResult("killed"))
        if not ready:
            memory = psutil.virtual_memory()
            if memory.available < _MIN_FREE_MEMORY_FRACTION * memory.total:
                largest_worker = max(self._busy, key=_Worker.measure_memory)
                if memory.available < largest_worker.measure_memory():
                    call_result = self._kill_worker(
                        largest_worker, CallResult("crashed", None, "out of memory")
                    )
                    if not self._retry_call(largest_worker):
                        return largest_worker.call.task_id, call_result
        return None

    def cancel_calls(self) -> None:
        _kill_workers(self._busy)

    def close(self) -> None:
        _kill_workers(self._busy, self._idle)

    def _start_worker(self) -> _Worker:
        try:
            return _Worker(*self._worker_arguments)
        except OSError as error:
            hint = "check the limits on processes, open files and temporary space, or lower `jobs`"
            raise AlgofitError(f"a worker process cannot be started ({error})", hint) from None

    def _retry_call(self, worker: _Worker) -> bool:
        """Repeat the call of a killed `worker` in a new worker, and return whether it did.

        The call is repeated only if earlier calls may have exhausted the worker's resources.
        """
        if not worker.is_new:
            self._busy.append(self._start_worker())
            self._busy[-1].send_call(worker.call)
        return not worker.is_new

    def _receive_message(self, worker: _Worker) -> CallResult | None:
        try:
            message: Any = worker.connection.recv()
        except EOFError, OSError:
            return self._handle_death(worker)
        if message == COMPILING_MESSAGE:
            notify_compilation()
            return None
        if message is None:
            worker.start_clock()
            return None
        call_result = worker.complete_result(message)
        self._busy.remove(worker)
        if call_result.is_worker_exhausted:
            worker.kill_process_tree()
            if self._retry_call(worker):
                return None
        else:
            worker.is_new = False
            self._idle.append(worker)
        if call_result.status in ("returned", "aborted"):
            return call_result
        return _append_output_excerpt(call_result)

    def _handle_death(self, worker: _Worker) -> CallResult | None:
        call_result = worker.complete_result(
            CallResult("crashed", cpu_s=worker.measure_call_cpu_time())
        )
        self._busy.remove(worker)
        code = worker.kill_process_tree()
        # The kernel ends a process with SIGKILL when the memory runs out.
        if (code == -signal.SIGKILL or not worker.has_started_call) and self._retry_call(worker):
            return None
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        if worker.has_started_call:
            return _append_output_excerpt(replace(call_result, cause=f"the process died: {cause}"))
        message = f"a worker process died while it started and imported the code: {cause}"
        return _append_output_excerpt(replace(call_result, status="aborted", cause=message))

    def _kill_worker(self, worker: _Worker, call_result: CallResult) -> CallResult:
        call_result = worker.complete_result(
            replace(call_result, cpu_s=worker.measure_call_cpu_time())
        )
        self._busy.remove(worker)
        worker.kill_process_tree()
        return call_result


def _kill_workers(*groups: list[_Worker]) -> None:
    for workers in groups:
        while workers:
            workers.pop().kill_process_tree()


def _append_output_excerpt(call_result: CallResult) -> CallResult:
    """Append the call's first ``ERROR:`` line, or else its last output line, to its message."""
    lines = redact_text(call_result.output).strip().splitlines()
    errors = [match[1] for line in lines if (match := re.search("ERROR:(.*)", line))]
    last_line = lines[-1] if lines else ""
    if not (text := " ".join((errors[0] if errors else last_line).split())):
        return call_result
    summary, newline, details = (call_result.hint or call_result.cause).partition("\n")
    quoted = f"{summary} ({text[:200]}){newline}{details}"
    if call_result.hint:
        return replace(call_result, hint=quoted)
    return replace(call_result, cause=quoted)
