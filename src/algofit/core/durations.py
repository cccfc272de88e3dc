"""Parsing and formatting durations, and measuring a job's wall time."""

import math
import re
import time

from algofit.core.errors import InputError

Duration = str | float
"""Seconds, or a text such as ``90s``, ``10m`` or ``1h30m``."""

_COMPONENT_PATTERN = r"(\d+\.?\d*|\.\d+)\s*(ms|s|sec|m|min|h|d)\s*"
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_duration(duration: Duration, argument_name: str) -> float:
    """Return `duration` in seconds, or raise :class:`InputError` that names `argument_name`."""
    text = str(duration).strip().lower()
    if re.fullmatch(f"(?:{_COMPONENT_PATTERN})+", text):
        seconds = sum(
            float(count) * _SECONDS_PER_UNIT[unit]
            for count, unit in re.findall(_COMPONENT_PATTERN, text)
        )
    else:
        try:
            seconds = float(text)
        except ValueError:
            seconds = math.nan
    if not 0 < seconds < math.inf:
        cause = f"`{argument_name}={duration}` is not a positive duration"
        raise InputError(cause, "write 90s, 10m or 1h30m")
    return seconds


def format_duration(seconds: float) -> str:
    """Return `seconds` as text, such as ``2.5 s`` or ``1 h 30 min``."""
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, remaining_s = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min"), (0 if hours else remaining_s, "s")]
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


class Clock:
    """The elapsed wall time of a job, including the time before it was resumed."""

    def __init__(self) -> None:
        self._start_s = time.monotonic()

    def __call__(self) -> float:
        """Return the elapsed time in seconds."""
        return time.monotonic() - self._start_s

    def add_elapsed_time(self, seconds: float) -> None:
        """Add `seconds` that the job used before this clock was created."""
        self._start_s -= seconds
