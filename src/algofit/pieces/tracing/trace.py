"""The state of one traced run."""

import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from algofit.core.errors import InputError

_LIBRARY_PATHS = (
    str(Path(__file__).parents[2]),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
)


class Untraceable(InputError):  # noqa: N818
    """The landscape cannot be computed by tracing. The message is a clause with the reason."""


class TraceAborted(BaseException):
    """Aborts a run after an unsupported operation. Not an Exception, which user code may catch."""


class Trace:
    """The interval around `point` on which every comparison so far has the same result.

    Attributes
    ----------
    abort_reason
        The reason why the interval is invalid, or an empty string.
    inexact_reason
        The reason why the interval may not hold at every float, or an empty string.
    """

    __slots__ = ("abort_reason", "high", "inexact_reason", "low", "point")

    TIE_TOLERANCE = 4e-16
    """Two numbers tie if they differ by less than this, relative to their error scales."""

    def __init__(self, point: float, low: float, high: float) -> None:
        self.point, self.low, self.high = point, low, high
        self.abort_reason = self.inexact_reason = ""

    def narrow_interval(self, crossing: float) -> None:
        """Narrow the interval to the side of `crossing` that contains the point."""
        if self.low < crossing <= self.point:
            self.low = crossing
        elif self.point < crossing < self.high:
            self.high = crossing

    def record_abort(self, description: str) -> TraceAborted:
        """Record the user's current line with `description`, and return the exception to raise."""
        self.abort_reason = (
            self.abort_reason
            or f"{locate_user_code(traceback.walk_stack(sys._getframe()))} {description}"
        )
        return TraceAborted()

    def record_tie(self) -> None:
        """Record that the user's current line compares numbers that differ only by rounding."""
        if not self.inexact_reason:
            line = locate_user_code(traceback.walk_stack(sys._getframe()))
            self.inexact_reason = f"{line} compares two expressions that differ only by rounding"


def locate_user_code(frames: Iterable[tuple[FrameType, int]]) -> str:
    """Return the file name and line number of the first of `frames` that is not in a library."""
    for frame, line_number in frames:
        # Unpickled code and notebook cells have no __file__.
        file = frame.f_globals.get("__file__") or frame.f_code.co_name
        if not file.startswith(_LIBRARY_PATHS):
            return f"{Path(file).name}, line {line_number}"
    return "the function"
