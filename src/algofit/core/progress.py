"""Progress callbacks of a job, and notifications of kernel compilation."""

import logging
from collections.abc import Callable

_logger = logging.getLogger("algofit")
compilation_listeners: list[Callable[[], None]] = []
"""Callbacks for the start of a kernel's compilation, which follows a miss in the disk cache."""


class Progress:
    """The base class of progress displays. It only logs notes and warnings to ``algofit``."""

    def note(self, text: str) -> None:
        """Report the message `text`, which should stay visible."""
        _logger.info(text)

    def warn(self, text: str) -> None:
        """Report the warning `text`, such as that an input was skipped or that a run failed."""
        _logger.warning(text)

    def stage(self, text: str) -> None:
        """Report `text` as the job's current stage."""

    def best(self, text: str) -> None:
        """Report `text`, which compares the incumbent with the baseline."""

    def tick(self, runs: int, used_s: float, budget_s: float) -> None:
        """Report the number of `runs` and the seconds `used_s` of `budget_s`, which may be inf."""


def notify_compilation() -> None:
    """Notify the listeners that a kernel has started to compile."""
    for listener in compilation_listeners.copy():
        listener()


class CompilationNotice:
    """A reusable context manager that reports the first compilation inside it to `progress`."""

    def __init__(self, progress: Progress) -> None:
        self._unnotified = [progress]

    def __enter__(self) -> None:
        compilation_listeners.append(self._notify_once)

    def __exit__(self, *_: object) -> None:
        compilation_listeners.remove(self._notify_once)

    def _notify_once(self) -> None:
        if self._unnotified:
            self._unnotified.pop().note("Compiling, on first use only; later runs start faster.")
