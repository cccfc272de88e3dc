"""The interface and the result type that all worker pools implement."""

import errno
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from algofit.core.errors import AlgofitError, InputError
from algofit.core.redaction import redact_text

type CallStatus = Literal["returned", "input_error", "crashed", "killed", "aborted"]

COMPILING_MESSAGE = "compiling"
"""The message that a worker process sends during a call when a kernel starts to compile."""

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_MAX_FRAMES = 20
_ENVIRONMENT_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ESTALE)
_EXHAUSTION_ERRNOS = (errno.ENOMEM, errno.EMFILE)


@dataclass(frozen=True)
class CallResult:
    """The result of a function call in a worker.

    Attributes
    ----------
    status
        ``returned``; ``input_error`` for an :class:`InputError`; ``crashed``; ``killed`` at the
        timeout; or ``aborted`` if the environment failed, regardless of the configuration.
    cause, hint
        Why the call did not return, and the hint of its :class:`AlgofitError`, if any.
    cpu_s
        The CPU time of the call.
    wall_s
        The wall time for which the call occupied its worker, excluding the worker's start-up.
    elapsed_s
        The wall time of the call alone, measured in the worker.
    blocked_s
        The part of `elapsed_s` spent sleeping or on I/O, as opposed to waiting for a busy CPU.
        It is measured only in worker processes.
    startup_s
        The wall time of starting a new worker process for the call, with its imports.
    is_worker_exhausted
        Whether the worker ran out of memory or file descriptors, and so must be replaced.
    output
        The end of what the call printed in a worker process.
    """

    status: CallStatus
    value: Any = None
    cause: str = ""
    hint: str = ""
    cpu_s: float = 0.0
    wall_s: float = 0.0
    elapsed_s: float = 0.0
    blocked_s: float = 0.0
    startup_s: float = 0.0
    is_worker_exhausted: bool = False
    output: str = ""

    @property
    def message(self) -> str:
        """The cause and the hint, as the error formats them."""
        return f"{self.cause}; {self.hint}" if self.hint else self.cause


class Pool(Protocol):
    """A pool of workers that execute calls, each identified by a task id."""

    def submit_call(
        self,
        task_id: int,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        timeout_s: float,
    ) -> None:
        """Start ``function(*arguments)`` on a worker, of which one must be idle.

        A pool of processes kills the call after `timeout_s`.
        """

    def wait_for_result(self, timeout_s: float) -> tuple[int, CallResult] | None:
        """Return the task id and result of a finished call, or None after `timeout_s`."""

    def cancel_calls(self) -> None:
        """Cancel the running calls."""

    def close(self) -> None:
        """Cancel the running calls and stop the workers."""


def execute_call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> CallResult:
    """Call ``function(*arguments)``, and return its value or error with its CPU and wall time."""
    start_s, cpu_start_s = time.monotonic(), time.thread_time()
    try:
        call_result = CallResult("returned", function(*arguments))
    except Exception as error:
        call_result = _make_error_result(error)
    cpu_s = time.thread_time() - cpu_start_s
    return replace(call_result, cpu_s=cpu_s, elapsed_s=time.monotonic() - start_s)


def check_call_result(call_result: CallResult) -> CallResult:
    """Return `call_result`, or raise :class:`AlgofitError` if its environment failed."""
    if call_result.status == "aborted":
        raise AlgofitError(call_result.cause, call_result.hint)
    return call_result


def describe_exception(error: BaseException) -> str:
    """Return a line that summarizes `error`, then its traceback without algofit's own frames."""
    lines = [f"{type(error).__name__}: {error}"]
    report = traceback.TracebackException.from_exception(error, limit=-_MAX_FRAMES, compact=True)
    report.stack[:] = [
        frame
        for frame in report.stack
        if not frame.filename.startswith((f"{_PACKAGE_DIRECTORY}/", "<frozen importlib"))
    ]
    if report.stack or isinstance(error, SyntaxError):
        lines.append("".join(report.format()).rstrip())
    return redact_text("\n".join(lines))


def _make_error_result(error: Exception) -> CallResult:
    if isinstance(error, AlgofitError):
        status: CallStatus = "input_error" if isinstance(error, InputError) else "aborted"
        return CallResult(status, cause=error.cause, hint=error.hint)
    code = error.errno if isinstance(error, OSError) else None
    if code in _ENVIRONMENT_ERRNOS:
        cause = redact_text(f"a run could not use a file ({error})")
        hint = "check the file system and its free space, and repeat the command"
        return CallResult("aborted", cause=cause, hint=hint)
    is_exhausted = isinstance(error, MemoryError) or code in _EXHAUSTION_ERRNOS
    try:
        cause = describe_exception(error)
    except MemoryError:
        cause = type(error).__name__
    return CallResult("crashed", cause=cause, is_worker_exhausted=is_exhausted)
