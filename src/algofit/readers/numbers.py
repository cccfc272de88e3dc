"""Parsing of numbers in instance files, and a fixed-point representation with exact sums."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError

type Row = tuple[int, list[str]]
"""A line number and the tokens of that line."""

_MAX_EXACT_TOTAL = 2.0**50  # integer-valued floats sum exactly up to 2**53
_MAX_VALUE = 1e100
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")


@dataclass(frozen=True)
class Decimals:
    """Fixed-point numbers ``units / scale``, whose sums do not depend on the summation order.

    `units` are integer-valued floats, and `scale` is a power of ten.
    """

    units: NDArray[np.float64]
    scale: float

    @classmethod
    def from_values(cls, values: NDArray[np.float64]) -> Decimals:
        """Convert the non-negative `values` exactly, or rounded to 15 digits of their total."""
        total = float(values.sum())
        max_digits = (
            min(math.floor(math.log10(_MAX_EXACT_TOTAL) - math.log10(total)), 300) if total else 0
        )
        for digits in range(min(0, max_digits), max_digits + 1):
            scale = 10.0**digits
            units = np.rint(values * scale)
            if np.array_equal(units / scale, values):
                break
        return cls(units, scale)

    @cached_property
    def logs(self) -> NDArray[np.float64]:
        """The extended-precision logarithms of `units`, used to order ratios exactly."""
        from algofit.pieces.ratios import compute_precise_logs

        return compute_precise_logs(self.units)


def validate_nonnegative_array(values: object, label: str) -> NDArray[np.float64]:
    """Return `values` as a 1-D array of finite non-negative floats. `label` prefixes any error."""
    try:
        array = np.array(values, float, ndmin=1)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{label} must be numbers") from None
    if array.ndim != 1 or not ((array >= 0) & (array <= _MAX_VALUE)).all():
        raise InputError(f"{label} must be a flat list of numbers from 0 to {_MAX_VALUE:g}")
    return array


def is_comment(token: str) -> bool:
    """Return whether a line's first `token` starts a comment, unlike an error such as ``#N/A``."""
    return token[0] in "#%" and not _SPREADSHEET_ERROR.fullmatch(token)


def is_number(token: str) -> bool:
    """Return whether `token` is a number. Unlike `float`, this rejects ``1_11``, which is an id."""
    try:
        float(token)
    except ValueError:
        return False
    return "_" not in token


def parse_nonnegative_number(token: str, path: Path, line: int, label: str) -> float:
    """Parse `token` as a finite non-negative number. An error names `path`, `line` and `label`."""
    try:
        value = float(token)
    except ValueError:
        value = math.nan
    if not 0 <= value <= _MAX_VALUE or "_" in token:
        raise build_line_error(
            path, line, f"{label} is {token[:40]!r}; write a number, 0 or more, like 12.5"
        )
    return value


def parse_integer(token: str, path: Path, line: int, label: str, allowed: range) -> int:
    """Parse `token` as an integer in `allowed`. An error names `path`, `line` and `label`."""
    try:
        value = int(token)
    except ValueError:
        value = allowed.start - 1
    if value not in allowed or "_" in token:
        span = f"{allowed.start:,} to {allowed.stop - 1:,}"
        raise build_line_error(
            path, line, f"{label} is {token[:40]!r}; write an integer from {span}"
        )
    return value


def build_line_error(path: Path, line: int, message: str) -> InputError:
    """Return an :class:`InputError` that prefixes `message` with `path` and `line`."""
    return InputError(f"{path}, line {line}: {message}")
