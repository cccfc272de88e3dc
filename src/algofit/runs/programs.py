"""Running a user's program inside a worker, with limits on its entire process tree."""

import contextlib
import errno
import math
import os
import re
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import psutil

from algofit.core.errors import AlgofitError
from algofit.core.outcome import Outcome
from algofit.core.redaction import redact_arguments, redact_text
from algofit.runs.descendants import (
    STALLED_CPU_FRACTION,
    kill_descendants,
    list_descendants,
    measure_cpu_time,
    measure_reaped_cpu_time,
    measure_resident_bytes,
)
from algofit.runs.output import OutputScanner

_MIN_POLL_INTERVAL_S, _MAX_POLL_INTERVAL_S = 0.005, 0.1
_IDLE_TIMEOUT_S = 0.4  # a program that is past its time limit is killed after being idle this long
_MAX_EXCERPT_LENGTH = 300
_READ_BYTES = 2**16
# A child's errno is not available, so the C library's and the shells' messages are the only signal.
_ENVIRONMENT_ERROR = re.compile(
    "|".join(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.ENFILE)))
    + f"|can(?:not|'t) fork|fork: (?:retry: )?{os.strerror(errno.EAGAIN)}",
    re.IGNORECASE,
)
_CANNOT_EXECUTE_CODES = (126, 127)  # of POSIX shells and env


@dataclass(frozen=True)
class ExitStatus:
    """The result of a program. `exceeded_limit` is the limit at which it was killed, if any."""

    arguments: Sequence[str]
    code: int
    cpu_s: float
    stdout: OutputScanner
    stderr: OutputScanner
    exceeded_limit: Literal["time", "memory"] | None

    def to_failure_outcome(self, accepted_codes: Sequence[int] = (0,)) -> Outcome | None:
        """Return the outcome of a timeout or crash; None for an exit with an accepted code."""
        if self.exceeded_limit == "time":
            return Outcome(None, "timeout", self.cpu_s)
        if self.exceeded_limit == "memory":
            return self.to_crash_outcome("exceeded --memory-limit")
        if self.code < 0:
            return self.to_crash_outcome(f"died ({signal.strsignal(-self.code)})")
        return (
            None
            if self.code in accepted_codes
            else self.to_crash_outcome(f"gave exit code {self.code}")
        )

    def to_crash_outcome(self, cause: str) -> Outcome:
        """Return the outcome of a crash, or raise AlgofitError if the environment caused it."""
        message = self.describe_failure(cause)
        if self.code in _CANNOT_EXECUTE_CODES:
            raise AlgofitError(f"{message}; install the program that it calls, and run again")
        if _ENVIRONMENT_ERROR.search(self.stderr.tail):
            raise AlgofitError(f"{message}; free disk space or other resources, and run again")
        return Outcome(None, "crashed", self.cpu_s, message=message)

    def describe_failure(self, cause: str) -> str:
        """Return the command, `cause` and the end of the output, without credentials."""
        tail = redact_text(self.stderr.tail.strip() or self.stdout.tail, self.arguments)
        excerpt = " ".join(tail[-_MAX_EXCERPT_LENGTH:].split())
        command = shlex.join(redact_arguments(self.arguments))
        message = f"`{command}` {redact_text(cause, self.arguments)}"
        if excerpt:
            message += f" and printed: {excerpt}"
        return message.encode(errors="replace").decode()


def run_program(
    arguments: Sequence[str],
    time_limit_s: float,
    max_bytes: float = math.inf,
    directory: str | None = None,
    *,
    wall_limit_s: float = math.inf,
    patterns: Sequence[re.Pattern[str]] = (),
    masked: Sequence[str] = (),
) -> ExitStatus:
    """Run the command line `arguments` without a shell, and kill any processes that it leaves.

    `time_limit_s` limits the CPU time, and `max_bytes` the resident memory, of the process tree.
    The caller must be a worker process, because all its children are measured and killed.
    `patterns` and `masked` are as in :class:`OutputScanner`.
    """
    initial_cpu_s = measure_reaped_cpu_time()
    output, errors = OutputScanner(patterns, masked), OutputScanner(patterns)
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, cwd=directory
        )
    except OSError as error:
        cause = f"{error.filename or arguments[0]}: {error.strerror}"
        raise AlgofitError(f"cannot start the program ({cause}); fix that, and run again") from None
    assert child.stdout
    assert child.stderr
    with child, selectors.PollSelector() as pipes:
        pipes.register(child.stdout, selectors.EVENT_READ, output)
        pipes.register(child.stderr, selectors.EVENT_READ, errors)
        try:
            limit = _wait_for_exit_or_limit(child, pipes, time_limit_s, wall_limit_s, max_bytes)
        finally:
            if child.poll() is None:
                kill_descendants(psutil.Process())
        child.wait()
        _reap_orphans()
        while _read_pipes(pipes, timeout_s=0):
            pass
    output.close()
    errors.close()
    return ExitStatus(
        arguments,
        child.returncode,
        measure_reaped_cpu_time() - initial_cpu_s,
        output,
        errors,
        limit,
    )


def _wait_for_exit_or_limit(
    child: subprocess.Popen[bytes],
    pipes: selectors.BaseSelector,
    cpu_limit_s: float,
    wall_limit_s: float,
    max_bytes: float,
) -> Literal["time", "memory"] | None:
    """Wait until `child` exits or exceeds a limit, and return the exceeded limit, if any."""
    start = last_busy = time.monotonic()
    used_s = busy_s = 0.0
    while True:
        if _wait_for_exit(
            child, pipes, min(max(cpu_limit_s - used_s, _MIN_POLL_INTERVAL_S), _MAX_POLL_INTERVAL_S)
        ):
            return None
        tree, now = list_descendants(psutil.Process()), time.monotonic()
        used_s = measure_cpu_time(tree)
        if used_s - busy_s >= STALLED_CPU_FRACTION * (now - last_busy):
            busy_s, last_busy = used_s, now
        is_idle = min(now - start - cpu_limit_s, now - last_busy) > _IDLE_TIMEOUT_S
        if used_s >= cpu_limit_s or is_idle or now - start >= wall_limit_s:
            return "time"
        if max_bytes < math.inf and measure_resident_bytes(tree) > max_bytes:
            return "memory"


def _wait_for_exit(
    child: subprocess.Popen[bytes], pipes: selectors.BaseSelector, timeout_s: float
) -> bool:
    """Read `pipes` until `child` exits or `timeout_s` elapses, and return whether it exited."""
    deadline = time.monotonic() + timeout_s
    while child.poll() is None and (remaining_s := deadline - time.monotonic()) > 0:
        if pipes.get_map():  # a background process may keep them open after the child's exit
            _read_pipes(pipes, _MIN_POLL_INTERVAL_S)
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(remaining_s)
    return child.returncode is not None


def _read_pipes(pipes: selectors.BaseSelector, timeout_s: float) -> bool:
    """Feed the available bytes of `pipes` to their scanners, and return whether any was ready."""
    events = pipes.select(timeout_s)
    for key, _ in events:
        if data := os.read(key.fd, _READ_BYTES):
            key.data.append_bytes(data)
        else:
            pipes.unregister(key.fileobj)
    return bool(events)


def _reap_orphans() -> None:
    """Kill and reap the processes that the program left running, so that their CPU time counts."""
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                kill_descendants(psutil.Process())
                os.wait()
    except ChildProcessError:
        return
