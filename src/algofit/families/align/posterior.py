"""A conditional random field over alignments, with posterior decoding (Do et al. 2006).

The weights are, in order: the substitution scores; the costs of short and long gaps, inside and at
the ends of a sequence; and for each letter, the costs of facing a gap of each type and of being
beside or near a gap. Training favours alignments that contain many reference matches.
"""

from collections.abc import Sequence

import numpy as np

from algofit.core.errors import InputError
from algofit.families.align.descent import (
    build_symmetric_matrix,
    fold_to_upper_triangle,
    run_adagrad,
)
from algofit.families.align.forward_backward import (
    EXTENDING,
    FACING,
    OPENING,
    compute_expected_counts,
    decode_max_expected_accuracy,
)
from algofit.families.align.lanes import Letters
from algofit.families.align.sequences import SequencePair
from algofit.pieces.landscape import Floats
from algofit.pieces.optimum import Sample

MAX_CELLS = 25_000_000
DECIMALS = 3

GAP_COSTS = {
    "short_open": 3.0,
    "long_open": 5.0,
    "short_extend": 0.6,
    "long_extend": 0.1,
    "short_end_open": 1.0,
    "long_end_open": 1.0,
    "short_end_extend": 0.0,
    "long_end_extend": -0.05,
}
"""The gap weights, which follow the substitution scores, with their initial values."""

LETTER_COSTS = "short_facing", "long_facing", "beside", "near"

_NEAR_RADIUS = 3  # letters on each side of a gap
_REFERENCE_BOOST, _LEARNING_RATE, _L2_WEIGHT = 2.5, 0.15, 1.0
_MAX_STEPS, _MAX_EPOCHS = 500, 20


class AlignmentCrf:
    """The random field with `weights` over `letters`. Other letters have scores and costs of 0."""

    def __init__(self, letters: str, weights: Floats) -> None:
        self._letters, size = letters, len(letters)
        scores, gaps, letter_costs = np.split(
            weights, np.cumsum([size * (size + 1) // 2, len(GAP_COSTS)])
        )
        self._odds = np.exp(np.pad(build_symmetric_matrix(scores, size), (0, 1)))
        self._gap_costs = gaps.reshape(4, 2, 1)
        self._letter_costs = np.pad(letter_costs.reshape(4, size), [(0, 0), (0, 1)])
        self._codes = np.full(256, size, np.int32)
        self._codes[list(letters.encode())] = range(size)
        self._codes[ord("U")] = size if "E" in letters else self._codes[ord("T")]

    def decode_pair(self, pair: SequencePair) -> tuple[Letters, float]:
        """Return each first-sequence letter's partner or -1, and the expected correct matches."""
        first, second = self._encode_pair(pair)
        factors = self._compute_factors(first), self._compute_factors(second)
        probabilities = compute_expected_counts(
            first, second, self._odds, *factors, pair.partners, 1.0
        )[3]
        return decode_max_expected_accuracy(probabilities)

    def compute_gradient(self, pair: SequencePair) -> Floats:
        """Return the gradient of log E[_REFERENCE_BOOST ** reference matches], or 0 on overflow."""
        first, second = self._encode_pair(pair)
        arguments = (
            first,
            second,
            self._odds,
            self._compute_factors(first),
            self._compute_factors(second),
            pair.partners,
        )
        boosted = compute_expected_counts(*arguments, _REFERENCE_BOOST)[:3]
        unboosted = compute_expected_counts(*arguments, 1.0)[:3]
        pair_counts, first_counts, second_counts = (
            a - b for a, b in zip(boosted, unboosted, strict=True)
        )
        uses = self._count_cost_uses(first, first_counts) + self._count_cost_uses(
            second, second_counts
        )
        gradient = np.append(fold_to_upper_triangle(pair_counts[:-1, :-1]), -uses)
        return gradient if np.isfinite(gradient).all() else np.zeros(len(gradient))

    def _encode_pair(self, pair: SequencePair) -> tuple[Letters, Letters]:
        if len(pair.first) * len(pair.second) > MAX_CELLS:
            raise InputError(
                "`model=posterior` takes up to 5,000 by 5,000 residues", "use another `model`"
            )
        first, second = (
            np.frombuffer(sequence.encode("ascii", "replace"), np.uint8)
            for sequence in (pair.first, pair.second)
        )
        return self._codes[first], self._codes[second]

    def _compute_factors(self, codes: Letters) -> Floats:
        opening, extending, end_opening, end_extending = self._gap_costs
        letter_costs = self._letter_costs[:, codes]
        costs = np.zeros((3, 2, len(codes) + 1))
        costs[OPENING] = (
            opening + _sum_windows(letter_costs[2], 1) + _sum_windows(letter_costs[3], _NEAR_RADIUS)
        )
        costs[OPENING][:, [0, -1]], costs[EXTENDING][:, [0, -1]] = end_opening, end_extending
        costs[FACING, :, 1:] = extending + letter_costs[:2]
        return np.asarray(np.exp(-costs))

    def _count_cost_uses(self, codes: Letters, counts: Floats) -> Floats:
        """Return how often each gap and letter cost is paid in one sequence's factor `counts`."""
        inner, facing = counts[OPENING, :, 1:-1], counts[FACING, :, 1:]
        ends = counts[[OPENING, EXTENDING]][:, :, [0, -1]].sum(axis=2)
        opened = inner.sum(axis=0)
        by_letter = [*facing, _sum_windows(opened, 1), _sum_windows(opened, _NEAR_RADIUS)]
        letter_counts = [
            np.bincount(codes, uses, len(self._letters) + 1)[:-1] for uses in by_letter
        ]
        return np.concatenate([inner.sum(axis=1), facing.sum(axis=1), *ends, *letter_counts])


def _sum_windows(values: Floats, radius: int) -> Floats:
    """Sum the `radius` values on both sides of each of the `len(values) + 1` boundaries."""
    sums, boundaries = np.append(0, values.cumsum()), np.arange(len(values) + 1)
    return np.asarray(
        sums[np.minimum(boundaries + radius, len(values))]
        - sums[np.maximum(boundaries - radius, 0)]
    )


def train_weights(sample: Sample, letters: str, scores: Floats) -> Floats:
    """Return the trained weights, initialized from the upper triangle of substitution `scores`."""
    scale = 1.4 / max(float(build_symmetric_matrix(scores, len(letters)).diagonal().mean()), 0.5)
    if len(letters) < 20:
        scale /= 2  # a match is less informative in a small alphabet
    initial_weights = np.concatenate(
        [scale * scores, list(GAP_COSTS.values()), np.zeros(4 * len(letters))]
    )
    rate_factors = np.concatenate(
        [
            np.ones(len(scores)),
            [2, 2, 0.5, 0.2, 2, 2, 0.5, 0.2],
            np.repeat([0.5, 0.1, 1, 0.5], len(letters)),
        ]
    )

    def compute_gradient(weights: Floats, batch: Sequence[int]) -> Floats:
        crf, work = AlignmentCrf(letters, weights), ((k, sample.datas[k]) for k in batch)
        gradients = sample.each(lambda _, pair: crf.compute_gradient(pair), work)
        # A fixed order makes the floating-point sum reproducible.
        in_order = sorted(gradients, key=lambda result: result[0][0])
        return sum((pair_gradient for _, pair_gradient in in_order), np.zeros(len(initial_weights)))

    return run_adagrad(
        sample,
        compute_gradient,
        initial_weights,
        _LEARNING_RATE * rate_factors,
        _L2_WEIGHT,
        _MAX_STEPS,
        _MAX_EPOCHS,
    ).round(DECIMALS)
