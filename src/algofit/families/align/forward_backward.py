"""The forward-backward algorithm for a sequence pair, and maximum expected accuracy decoding.

There are two gap types, short and long. A sequence's *factors* have shape (3, 2, length + 1) and
are indexed by (event, gap type, position). They are the multiplicative weights of opening a gap in
that sequence (OPENING), of each step of that gap (EXTENDING), and of aligning the sequence's letter
to a gap in the other one (FACING).
"""

import numpy as np

from algofit.families.align.lanes import Letters
from algofit.pieces.kernel import kernel
from algofit.pieces.landscape import Floats

OPENING, EXTENDING, FACING = range(3)


@kernel
def _compute_forward_sums(
    first: Letters,
    second: Letters,
    odds: Floats,
    first_factors: Floats,
    second_factors: Floats,
    partners: Letters,
    reference_boost: float,
) -> tuple[Floats, Floats]:
    """Return the forward sums, of shape (n + 1, m + 1, 5), and each row's rescaling factor.

    The five states are a match, the two gap types downwards, and the two gap types across.
    """
    n, m = len(first), len(second)
    sums, scales = np.zeros((n + 1, m + 1, 5)), np.ones(n + 2)
    for i in range(n + 1):
        scale, row_max, across0, across1, left_sum, diagonal = scales[i], 0.0, 0.0, 0.0, 0.0, 0.0
        facing0, facing1 = scale * first_factors[FACING, 0, i], scale * first_factors[FACING, 1, i]
        for j in range(m + 1):
            match, down0, down1 = 1.0 * (i == 0 and j == 0), 0.0, 0.0
            if i:
                if j:
                    match = scale * diagonal * odds[first[i - 1], second[j - 1]]
                    match *= reference_boost if partners[i - 1] == j - 1 else 1.0
                up, up0, up1 = sums[i - 1, j, 0], sums[i - 1, j, 1], sums[i - 1, j, 2]
                down0 = (
                    facing0
                    * second_factors[EXTENDING, 0, j]
                    * (second_factors[OPENING, 0, j] * up + up0)
                )
                down1 = (
                    facing1
                    * second_factors[EXTENDING, 1, j]
                    * (second_factors[OPENING, 1, j] * up + up1)
                )
                diagonal = up + up0 + up1 + sums[i - 1, j, 3] + sums[i - 1, j, 4]
            across0 = (
                second_factors[FACING, 0, j]
                * first_factors[EXTENDING, 0, i]
                * (first_factors[OPENING, 0, i] * left_sum + across0)
            )
            across1 = (
                second_factors[FACING, 1, j]
                * first_factors[EXTENDING, 1, i]
                * (first_factors[OPENING, 1, i] * left_sum + across1)
            )
            left_sum = match + down0 + down1
            sums[i, j, 0], sums[i, j, 1], sums[i, j, 2] = match, down0, down1
            sums[i, j, 3], sums[i, j, 4] = across0, across1
            row_max = max(row_max, left_sum + across0 + across1)
        scales[i + 1] = 1 / row_max
    return sums, scales


@kernel
def compute_expected_counts(
    first: Letters,
    second: Letters,
    odds: Floats,
    first_factors: Floats,
    second_factors: Floats,
    partners: Letters,
    reference_boost: float,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the expected use counts of each weight, and the (n, m) match probabilities.

    The counts have the shapes of `odds`, `first_factors` and `second_factors`. The weight of each
    reference match in `partners` is multiplied by `reference_boost`.
    """
    sums, scales = _compute_forward_sums(
        first, second, odds, first_factors, second_factors, partners, reference_boost
    )
    n, m = len(first), len(second)
    pair_counts = np.zeros_like(odds)
    first_counts = np.zeros_like(first_factors)
    second_counts = np.zeros_like(second_factors)
    below, normalizer = np.zeros((m + 2, 3)), 1 / sums[n, m].sum()
    for i in range(n, -1, -1):
        next_row = min(i + 1, n)
        scale, across0, across1, diagonal = scales[i + 1], 0.0, 0.0, 0.0
        facing0 = scale * first_factors[FACING, 0, next_row]
        facing1 = scale * first_factors[FACING, 1, next_row]
        opened0 = opened1 = extended0 = extended1 = faced0 = faced1 = 0.0
        for j in range(m, -1, -1):
            via_match, right = normalizer * (i == n and j == m), min(j + 1, m)
            if i < n and j < m:
                via_match = scale * diagonal * odds[first[i], second[j]]
                via_match *= reference_boost if partners[i] == j else 1.0
            down0 = facing0 * second_factors[EXTENDING, 0, j] * below[j, 1]
            down1 = facing1 * second_factors[EXTENDING, 1, j] * below[j, 2]
            across0 *= second_factors[FACING, 0, right] * first_factors[EXTENDING, 0, i]
            across1 *= second_factors[FACING, 1, right] * first_factors[EXTENDING, 1, i]
            open0 = first_factors[OPENING, 0, i] * across0
            open1 = first_factors[OPENING, 1, i] * across1
            open_down0 = second_factors[OPENING, 0, j] * down0
            open_down1 = second_factors[OPENING, 1, j] * down1
            diagonal, via_match_or_across = below[j, 0], via_match + open0 + open1
            below[j, 0] = via_match_or_across + open_down0 + open_down1
            below[j, 1] = via_match_or_across + down0
            below[j, 2] = via_match_or_across + down1
            across0, across1 = via_match + across0, via_match + across1

            match, gap0, gap1 = sums[i, j, 0], sums[i, j, 1], sums[i, j, 2]
            opened0 = opened0 + (match + gap0 + gap1) * open0
            opened1 = opened1 + (match + gap0 + gap1) * open1
            second_counts[OPENING, 0, j] += match * open_down0
            second_counts[OPENING, 1, j] += match * open_down1
            gap0, gap1 = gap0 * below[j, 1], gap1 * below[j, 2]
            faced0, faced1 = faced0 + gap0, faced1 + gap1
            second_counts[EXTENDING, 0, j] += gap0
            second_counts[EXTENDING, 1, j] += gap1
            gap0, gap1 = sums[i, j, 3] * across0, sums[i, j, 4] * across1
            extended0, extended1 = extended0 + gap0, extended1 + gap1
            second_counts[FACING, 0, j] += gap0
            second_counts[FACING, 1, j] += gap1
            sums[i, j, 0] = match * below[j, 0]
            if i and j:
                pair_counts[first[i - 1], second[j - 1]] += sums[i, j, 0]
        first_counts[OPENING, 0, i] = opened0
        first_counts[EXTENDING, 0, i] = extended0
        first_counts[FACING, 0, i] = faced0
        first_counts[OPENING, 1, i] = opened1
        first_counts[EXTENDING, 1, i] = extended1
        first_counts[FACING, 1, i] = faced1
    return pair_counts, first_counts, second_counts, sums[1:, 1:, 0]


@kernel
def decode_max_expected_accuracy(probabilities: Floats) -> tuple[Letters, float]:
    """Return the alignment that maximizes the sum of match `probabilities`, and that sum.

    The alignment is each first-sequence letter's index in the second sequence, or -1.
    """
    n, m = probabilities.shape
    best = np.zeros((n + 1, m + 1))
    for i in range(n):
        for j in range(m):
            best[i + 1, j + 1] = max(
                best[i, j] + probabilities[i, j], best[i, j + 1], best[i + 1, j]
            )
    matched, i, j = np.full(n, -1, np.int32), n, m
    while i and j:
        if best[i, j] == best[i - 1, j]:
            i -= 1
        elif best[i, j] == best[i, j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            matched[i] = j
    return matched, float(best[n, m])
