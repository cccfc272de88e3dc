"""The exact order of the ratios ``value / size**rho``, as rho increases from zero.

Two ratios cross where their logarithms do. That point is computed to 31 digits and rounded to
the nearest float, so mathematically equal crossings are the same float, within an instance and
across instances. At that float the two ratios tie, and the lower index ranks first.

A *moment* is an integer that encodes either a float rho (even) or the open interval between it and
the next float (odd). The encoding preserves order. Direct runs and sweeps both compare ratios at
moments, so they agree.

A `LogRatio` is a ratio's index with the logarithms of its value and size. Each logarithm is a
`DoubleDouble`: an unevaluated sum of two floats, with about 31 digits (Dekker 1971).
"""

import math

import numpy as np

from algofit.pieces.kernel import inlined, kernel
from algofit.pieces.landscape import Floats, Ints, Landscape

type DoubleDouble = tuple[float, float]

_LOG_2 = (0.6931471805599453, 2.3190468138462996e-17)
_SERIES_TERM_COUNT = 21  # the series gains five bits a term
_LOG_0 = -1e9  # finite, so that no difference is NaN

type LogRatio = tuple[int, DoubleDouble, DoubleDouble]

ALWAYS = -(2**63)
NEVER = 2**63 - 1

_BITS_OF_ONE = 0x3FF0000000000000  # subtracted so that twice a float's bits fit in 64
_KEY_TOLERANCE = 1e-9  # larger differences of logarithms cannot be rounding errors


@inlined
def _add_exactly(a: float, b: float) -> DoubleDouble:
    """Return the rounded sum of `a` and `b`, and its rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inlined
def _split_float(a: float) -> DoubleDouble:
    """Return `a` as the sum of two floats with 26-bit significands."""
    scaled = 134217729.0 * a
    high = scaled - (scaled - a)
    return high, a - high


@inlined
def _add_double_double(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    """Return a + b."""
    high, low = _add_exactly(a[0], b[0])
    return _add_exactly(high, low + (a[1] + b[1]))


@inlined
def _multiply_double_double(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    """Return a * b."""
    high = a[0] * b[0]
    (a1, a2), (b1, b2) = _split_float(a[0]), _split_float(b[0])
    low = ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2
    return _add_exactly(high, low + (a[0] * b[1] + a[1] * b[0]))


@inlined
def _divide_double_double(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    """Return a / b, whose first part is the quotient rounded to the nearest float."""
    quotient = a[0] / b[0]
    remainder = _add_double_double(a, _multiply_double_double(b, (-quotient, 0.0)))
    return _add_exactly(quotient, remainder[0] / b[0])


@kernel
def compute_precise_logs(values: Floats) -> Floats:
    """Return the double-double logarithms of non-negative `values`, shape (n, 2); -1e9 for 0."""
    reciprocals = [
        _divide_double_double((1.0, 0.0), (2.0 * term + 1, 0.0))
        for term in range(_SERIES_TERM_COUNT)
    ]
    logs = np.empty((len(values), 2))
    for index, value in enumerate(values):
        if value == 0:
            logs[index] = _LOG_0, 0.0
            continue
        mantissa, exponent = math.frexp(value)
        if mantissa < 0.7071:
            mantissa, exponent = 2 * mantissa, exponent - 1
        # log(m) = 2 (z + z^3 / 3 + z^5 / 5 + ...), where z = (m - 1) / (m + 1)
        z = _divide_double_double((mantissa - 1, 0.0), _add_exactly(mantissa, 1.0))
        square = _multiply_double_double(z, z)
        series = (0.0, 0.0)
        for term in range(_SERIES_TERM_COUNT - 1, -1, -1):
            series = _add_double_double(_multiply_double_double(series, square), reciprocals[term])
        fraction = _multiply_double_double(series, (2 * z[0], 2 * z[1]))
        logs[index] = _add_double_double(
            fraction, _multiply_double_double(_LOG_2, (float(exponent), 0.0))
        )
    return logs


def to_moment(rho: float) -> int:
    """Return the moment that encodes the non-negative `rho`."""
    return 2 * (int(np.float64(abs(rho)).view(np.int64)) - _BITS_OF_ONE)


@inlined
def to_rho(moment: int) -> float:
    """Return the float that `moment` encodes, or the float just before it if it is odd."""
    return float(np.int64((moment >> 1) + _BITS_OF_ONE).view(np.float64))


@inlined
def get_stop_moment(moment: int, end: int) -> int:
    """Return the first moment after `moment` that encodes a float, but at most `end`."""
    return min((moment | 1) + 1, end)


@inlined
def get_log_ratio(log_values: Floats, log_sizes: Floats, index: int, size_index: int) -> LogRatio:
    """Return the ratio of ``log_values[index]`` and ``log_sizes[size_index]``."""
    return (
        index,
        (log_values[index, 0], log_values[index, 1]),
        (log_sizes[size_index, 0], log_sizes[size_index, 1]),
    )


@inlined
def find_crossing_moment(small: LogRatio, large: LogRatio) -> int:
    """Return the first moment at which `small` ranks before `large`, whose size is no smaller."""
    log_value_gap = _add_double_double(large[1], (-small[1][0], -small[1][1]))
    log_size_gap = _add_double_double(large[2], (-small[2][0], -small[2][1]))
    if log_value_gap[0] < 0:
        return ALWAYS
    if log_size_gap[0] == 0:
        return ALWAYS if log_value_gap[0] == 0 and small[0] < large[0] else NEVER
    bits = np.float64(abs(_divide_double_double(log_value_gap, log_size_gap)[0])).view(np.int64)
    return int(2 * (bits - _BITS_OF_ONE) + (small[0] > large[0]))


@inlined
def compare_ratios(a: LogRatio, b: LogRatio, moment: int) -> tuple[bool, int]:
    """Return whether `a` ranks before `b` at `moment`, and the moment at which that changes."""
    a_is_small = a[2] <= b[2]
    change_moment = find_crossing_moment(a, b) if a_is_small else find_crossing_moment(b, a)
    if change_moment <= moment:
        return a_is_small, NEVER
    return not a_is_small, change_moment


@inlined
def compute_sort_key(a: LogRatio, moment: int) -> float:
    """Return the logarithm of the ratio `a` at `moment`, in float precision."""
    return a[1][0] - to_rho(moment) * a[2][0]


@inlined
def is_near_tie(key_difference: float) -> bool:
    """Return whether `key_difference` is too small to determine the order of two ratios."""
    return abs(key_difference) <= _KEY_TOLERANCE


@kernel
def rank_ratios(log_values: Floats, log_sizes: Floats, moment: int) -> Ints:
    """Return the indices in descending order of their ratios at `moment`, by merge sort."""
    count = len(log_values)
    keys = np.empty(count)
    for index in range(count):
        keys[index] = compute_sort_key(get_log_ratio(log_values, log_sizes, index, index), moment)
    order, merged = np.arange(count), np.empty(count, np.int64)
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            while left < middle and right < end:
                i, j = order[left], order[right]
                is_left_first = keys[i] > keys[j]
                if is_near_tie(keys[i] - keys[j]):
                    a = get_log_ratio(log_values, log_sizes, i, i)
                    b = get_log_ratio(log_values, log_sizes, j, j)
                    is_left_first = compare_ratios(a, b, moment)[0]
                merged[left + right - middle] = i if is_left_first else j
                left, right = left + is_left_first, right + 1 - is_left_first
            for position in range(left, middle):
                merged[position + right - middle] = order[position]
            for position in range(right, end):
                merged[position] = order[position]
        order, merged = merged, order
        width *= 2
    return order


def build_step_landscape(moments: Ints, scores: Floats, high: float) -> Landscape:
    """Return the landscape in which ``scores[k]`` holds from ``moments[k]`` to the next moment.

    `moments` goes from the start of a sweep to the last moment that it covered. The landscape is
    complete if it reaches `high`.
    """
    float_codes = np.unique(moments >> 1)
    edges = (float_codes + _BITS_OF_ONE).view(np.float64)
    at_edges = scores[np.searchsorted(moments, 2 * float_codes, side="right") - 1]
    pieces = scores[np.searchsorted(moments, 2 * float_codes[:-1] + 1, side="right") - 1]
    return Landscape(edges, pieces[:, None], at_edges, complete=bool(edges[-1] == high))
