"""Gotoh's alignment of one pair under several scorings at once, one per SIMD lane.

Scores are integers multiplied by four. The two low bits encode a cell's state, so one maximum both
breaks ties and records the traceback. Ties prefer a match, then a gap in the second sequence.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.kernel import inlined_in_ir, kernel, non_allocating
from algofit.pieces.landscape import Ints
from algofit.pieces.vectors import load_vector, select_max, store_vector

type Letters = NDArray[np.int32]

LANE_COUNT = 16

# Column indices of a scoring and of an alignment's counts. The score is TABLE times the sum of the
# table entries, minus each cost times its count, plus CORRECT for each reference match.
TABLE, MISMATCH, OPEN, EXTEND, END_OPEN, END_EXTEND, CORRECT = range(7)

_MATCH, _DOWN, _ACROSS, _ANY = 3, 2, 0, -1
_VECTOR_TYPES: list[tuple[tuple[Any, ...], NDArray[Any]]] = [
    ((dtype(0),) * count, np.empty(0, dtype))
    for dtype, count in (
        (np.int16, 2 * LANE_COUNT),
        (np.int32, LANE_COUNT),
        (np.int64, 4),
        (np.int64, 1),
    )
]
_MAX_TRACE_BYTES = 2**29


def align_pair(
    first: Letters, second: Letters, partners: Letters, table: Ints, scorings: Ints, local: bool
) -> tuple[Ints, Letters]:
    """Return the counts and the matches of the best alignment under each row of `scorings`.

    A row of matches has, for each letter of `first`, its index in `second` or -1. `partners` is the
    reference alignment in that form. Lanes use the narrowest integer type that holds the scores.
    """
    prototype, dtype_array = _VECTOR_TYPES[_select_vector_type(first, second, table, scorings)]
    return _align_all(
        first, second, partners, table, scorings, local or None, prototype, dtype_array
    )


@kernel
def _select_vector_type(first: Letters, second: Letters, table: Ints, scorings: Ints) -> int:
    """Return the first index in `_VECTOR_TYPES` that holds every score within the trace limit."""
    n, m, max_entry = len(first), len(second), np.abs(table).max()
    max_table_sum, score_bound = 0, 0.0
    for letter in first:
        max_table_sum += max(table[letter].max(), 0)
    for scoring in np.abs(scorings).astype(np.float64):
        max_step = scoring[TABLE] * max_entry + scoring[MISMATCH] + scoring[CORRECT]
        max_score = min(scoring[TABLE] * max_table_sum + scoring[CORRECT] * n, max_step * m)
        max_gap_cost = 3 * max(scoring[OPEN], scoring[END_OPEN]) + (n + m + 1) * max(
            scoring[EXTEND], scoring[END_EXTEND]
        )
        score_bound = max(score_bound, max_score, max_gap_cost + max_step + 1)
    scoring_count = len(scorings)
    if (
        scoring_count > LANE_COUNT
        and score_bound < 2**12
        and 2 * LANE_COUNT * n * m <= _MAX_TRACE_BYTES
    ):
        return 0
    if scoring_count > 1 and score_bound < 2**28 and LANE_COUNT * n * m <= _MAX_TRACE_BYTES:
        return 1
    return 2 if scoring_count > 1 and 4 * n * m <= _MAX_TRACE_BYTES else 3


@kernel
def _align_all(
    first: Letters,
    second: Letters,
    partners: Letters,
    table: Ints,
    scorings: Ints,
    mode: bool | None,
    prototype: tuple[int, ...],
    dtype_array: Ints,
) -> tuple[Ints, Letters]:
    """Align under all `scorings`, in batches of `len(prototype)` lanes of `dtype_array`'s dtype.

    `mode` is None for global and True for local alignment, so Numba specializes each mode.
    """
    local = mode is not None
    lane_count, n, m = len(prototype), len(first), len(second)
    counts = np.zeros((len(scorings), CORRECT + 1), np.int64)
    matched = np.full((len(scorings), n), -1, np.int32)
    trace, ends = np.empty(n * m * lane_count, np.uint8), np.empty((lane_count, 3), np.int64)
    costs = _allocate_vectors(CORRECT + 2, prototype, dtype_array)
    profile = _allocate_vectors(len(table) + 1, prototype, dtype_array)
    row, letters = _allocate_vectors(2 * m + 2, prototype, dtype_array), second.astype(np.intp)
    for start in range(0, len(scorings), lane_count):
        for lane in range(lane_count):
            for column in range(CORRECT + 1):
                costs[column * lane_count + lane] = (
                    4 * scorings[min(start + lane, len(scorings) - 1), column]
                )
            ends[lane, 0], ends[lane, 1], ends[lane, 2] = 0, n * (not local), m * (not local)
        _fill_trace(
            first, letters, partners, table, costs, profile, row, trace, ends, mode, prototype
        )
        for lane in range(min(lane_count, len(scorings) - start)):
            index = start + lane
            pair = first, second, partners, table
            _trace_back(
                pair, trace, lane, lane_count, ends, local, scorings, index, counts, matched
            )
    return counts, matched


@inlined_in_ir
def _allocate_vectors(count: int, prototype: tuple[int, ...], dtype_array: Ints) -> Ints:
    """Return an uninitialized buffer for `count` vectors, aligned to a 64-byte cache line."""
    buffer = np.empty(count * len(prototype) + 32, dtype_array.dtype)
    return buffer[-np.intp(buffer.ctypes.data) % 64 // buffer.itemsize :]


@non_allocating
def _fill_trace(
    first: Letters,
    letters: Ints,
    partners: Letters,
    table: Ints,
    costs: Ints,
    profile: Ints,
    row: Ints,
    trace: NDArray[np.uint8],
    ends: Ints,
    mode: bool | None,
    prototype: tuple[int, ...],
) -> None:
    """Fill `trace` by dynamic programming, and in local mode store each lane's best cell in `ends`.

    For each column, `row` holds the best score and the best score that ends in a downward gap.
    """
    n, m, bonus_letter, lane_count = len(first), len(letters), len(table), len(prototype)
    extend = load_vector(costs, EXTEND, prototype)
    end_extend = load_vector(costs, END_EXTEND, prototype)
    start = load_vector(costs, OPEN, prototype) + extend
    end_start = load_vector(costs, END_OPEN, prototype) + end_extend
    zero = extend * 0
    minus_infinity = zero - (1 << 8 * row.itemsize - 2)
    floor, border = zero | _MATCH, zero - load_vector(costs, END_OPEN, prototype)
    for j in range(m):
        store_vector(row, 2 * j, (border - end_extend * (j + 1)) | _ACROSS)
        store_vector(row, 2 * j + 1, minus_infinity)
    for i in range(n):
        for letter in range(bonus_letter):
            cost = load_vector(costs, MISMATCH, prototype) * (letter != first[i])
            store_vector(
                profile,
                letter,
                load_vector(costs, TABLE, prototype) * table[first[i], letter] - cost,
            )
        # The reference match reads an extra profile entry, `bonus_letter`, that includes the bonus.
        partner = max(partners[i], 0)
        partner_letter = letters[partner]
        bonus = load_vector(costs, CORRECT, prototype) * (partners[i] >= 0)
        store_vector(profile, bonus_letter, load_vector(profile, partner_letter, prototype) + bonus)
        letters[partner] = bonus_letter

        diagonal = border - end_extend * i if i else zero
        left = (border - end_extend * (i + 1)) | _DOWN
        across = minus_infinity
        row_max = minus_infinity
        across_start, across_extend = (end_start, end_extend) if i == n - 1 else (start, extend)
        for low, high, down_start, down_extend in (
            (0, m - 1, start, extend),
            (m - 1, m, end_start, end_extend),
        ):
            for j in range(low, high):
                up = load_vector(row, 2 * j, prototype)
                predecessor = diagonal | _MATCH
                if mode is not None:
                    predecessor = select_max(predecessor, floor)
                match = predecessor + load_vector(profile, letters[np.uintp(j)], prototype)
                from_up = select_max(
                    up - down_start, load_vector(row, 2 * j + 1, prototype) - down_extend
                )
                from_left = select_max(left - across_start, across - across_extend)
                down, across = (from_up | 3) - (3 - _DOWN), from_left & ~3
                left, diagonal = select_max(match, down), up
                best = select_max(left, across)
                if mode is not None:
                    row_max = select_max(row_max, match)
                store_vector(row, 2 * j, best)
                store_vector(row, 2 * j + 1, down)
                store_vector(trace, i * m + j, (best & 3) | ((from_up & 3) | from_left << 2) << 2)
        letters[partner] = partner_letter

        store_vector(costs, CORRECT + 1, row_max)
        for lane in range(0 if mode is None else lane_count):
            score = costs[(CORRECT + 1) * lane_count + lane]
            if score >> 2 > ends[lane, 0]:
                j = 0
                while j < m - 1 and row[2 * j * lane_count + lane] != score:
                    j += 1
                ends[lane, 0], ends[lane, 1], ends[lane, 2] = score >> 2, i + 1, j + 1


@non_allocating
def _trace_back(
    pair: tuple[Letters, Letters, Letters, Ints],
    trace: NDArray[np.uint8],
    lane: int,
    lane_count: int,
    ends: Ints,
    local: bool,
    scorings: Ints,
    index: int,
    counts: Ints,
    matched: Letters,
) -> None:
    """Trace `lane` back, and fill row `index` of `counts` and `matched`.

    A local alignment starts where its remaining score reaches 0.
    """
    first, second, partners, table = pair
    n, m, state = len(first), len(second), _ANY
    remaining_score, i, j = ends[lane, 0] if local else 1, ends[lane, 1], ends[lane, 2]
    table_sum = mismatch_count = correct_count = 0
    while i and j and remaining_score > 0:
        sources = trace[np.uintp(((i - 1) * m + j - 1) * lane_count + lane)]
        state = sources & 3 if state == _ANY else state
        if state == _MATCH:
            i, j, state = i - 1, j - 1, _ANY
            a, b = np.uint32(first[np.uintp(i)]), np.uint32(second[np.uintp(j)])
            entry, is_correct = table[a, b], partners[np.uintp(i)] == j
            table_sum = table_sum + entry
            mismatch_count = mismatch_count + (a != b)
            correct_count = correct_count + is_correct
            matched[np.uintp(index), np.uintp(i)] = j
            if local:
                remaining_score -= scorings[index, TABLE] * entry - scorings[index, MISMATCH] * (
                    a != b
                )
                remaining_score -= scorings[index, CORRECT] * is_correct
            continue
        is_down = state == _DOWN
        source = sources >> (2 if is_down else 4) & 3
        open_column = END_OPEN if (j == m if is_down else i == n) else OPEN
        counts[index, open_column] += source != state
        counts[index, open_column + 1] += 1
        remaining_score += local * (
            scorings[index, open_column] * (source != state) + scorings[index, open_column + 1]
        )
        i, j, state = i - is_down, j - (not is_down), source
    counts[index, TABLE] = table_sum
    counts[index, MISMATCH] = mismatch_count
    counts[index, CORRECT] = correct_count
    if not local:
        counts[index, END_OPEN] += i + j > 0
        counts[index, END_EXTEND] += i + j
