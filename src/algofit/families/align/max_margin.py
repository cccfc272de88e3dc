"""Max-margin training of a substitution matrix and gap costs.

A reference covers only its core columns, and possibly no scoring reproduces them all. The target is
therefore the best alignment with a bonus for each reference match. It should outscore every other
alignment by a margin for each reference match that the other misses. This is the ramp loss, in
place of the hinge loss.
"""

from collections.abc import Sequence

import numpy as np

from algofit.families.align.descent import (
    build_symmetric_matrix,
    fold_to_upper_triangle,
    run_adagrad,
)
from algofit.families.align.exports import EMBOSS_LIMITS, convert_gap_costs
from algofit.families.align.lanes import CORRECT, OPEN, align_pair
from algofit.families.align.locality import Background
from algofit.families.align.matrices import SubstitutionMatrix
from algofit.families.align.scoring import Scoring, to_fixed_point
from algofit.pieces.landscape import Floats
from algofit.pieces.optimum import Sample

_FIXED_POINT_SCALE = 256
# In units of one fifth of the mean match score, which is about 1 for BLOSUM62.
_TARGET_BONUS, _MARGIN, _LEARNING_RATE, _L2_WEIGHT = 2.0, 1.0, 0.4, 0.3
_COST_RATE_FACTORS = 2.0, 0.3, 2.0, 0.3
_MAX_STEPS, _MAX_EPOCHS = 2500, 30
_MAX_EXPECTED_SCORE = -0.5  # in local mode, unless the starting matrix has a lower one
_MAX_TIGHTENINGS, _TIGHTENING_STEP = 40, 0.05


def replace_scores(matrix: SubstitutionMatrix, letters: str, values: Floats) -> SubstitutionMatrix:
    """Return `matrix` with the scores among `letters` set to the upper triangle `values`."""
    letter_indices = map_letter_indices(matrix, letters)
    rows, scores = np.flatnonzero(letter_indices < len(letters)), matrix.scores.copy()
    scores[np.ix_(rows, rows)] = build_symmetric_matrix(values, len(letters))[
        np.ix_(letter_indices[rows], letter_indices[rows])
    ]
    return SubstitutionMatrix(matrix.letters, scores)


def map_letter_indices(matrix: SubstitutionMatrix, letters: str) -> np.ndarray:
    """Return the index in `letters` of each letter of `matrix`, or `len(letters)` if absent.

    Among nucleotides, U maps to T.
    """
    matrix_letters = matrix.letters if "E" in letters else matrix.letters.replace("U", "T")
    return np.array([letters.find(letter) % (len(letters) + 1) for letter in matrix_letters])


def train_weights(
    sample: Sample,
    matrix: SubstitutionMatrix,
    letters: str,
    initial_weights: Floats,
    is_free: np.ndarray,
    local: bool,
) -> Floats:
    """Return the trained weights: the upper triangle of scores for `letters`, then four gap costs.

    Only the weights in the mask `is_free` change. If `local`, they are constrained so that
    alignments stay local, and the result is `initial_weights` if that cannot be achieved.
    """
    size, letter_indices = len(letters), map_letter_indices(matrix, letters)
    scale = (
        max(float(build_symmetric_matrix(initial_weights[:-4], size).diagonal().mean()), 0.5) / 5
    )
    encoded = [
        (matrix.encode_sequence(pair.first), matrix.encode_sequence(pair.second))
        for pair in sample.datas
    ]

    def compute_gradient(weights: Floats, batch: Sequence[int]) -> Floats:
        table = to_fixed_point(
            replace_scores(matrix, letters, weights[:-4]).scores / scale, _FIXED_POINT_SCALE
        )
        costs = _clip_gap_costs(weights, local) / scale
        scorings = to_fixed_point(
            [[1 / _FIXED_POINT_SCALE, 0, *costs, bonus] for bonus in (_TARGET_BONUS, -_MARGIN)],
            _FIXED_POINT_SCALE,
        )
        pair_counts, gap_counts = np.zeros((size + 1) ** 2), np.zeros(4)
        for k in batch:
            first, second = encoded[k]
            counts, matched = align_pair(
                first, second, sample.datas[k].partners, table, scorings, local
            )
            differs = matched[0] != matched[1]
            for row_partners, sign in zip(matched, (1, -1), strict=True):
                rows = np.flatnonzero(differs & (row_partners >= 0))
                cells = (
                    letter_indices[first[rows]] * (size + 1)
                    + letter_indices[second[row_partners[rows]]]
                )
                pair_counts += sign * np.bincount(cells, minlength=len(pair_counts))
            gap_counts += counts[1, OPEN:CORRECT] - counts[0, OPEN:CORRECT]
        return np.append(
            fold_to_upper_triangle(pair_counts.reshape(size + 1, -1)[:size, :size]), gap_counts
        )

    learning_rates = (
        scale
        * _LEARNING_RATE
        * np.append(np.ones(len(initial_weights) - 4), _COST_RATE_FACTORS)
        * is_free
    )
    schedule = _L2_WEIGHT / scale, _MAX_STEPS, _MAX_EPOCHS
    if not local:
        weights = run_adagrad(sample, compute_gradient, initial_weights, learning_rates, *schedule)
        return np.where(is_free, _round_weights(weights, local), initial_weights)

    def get_scoring(weights: Floats) -> Scoring:
        return Scoring(replace_scores(matrix, letters, weights[:-4]), (0, *weights[-4:]), local)

    background = Background(sample.datas)
    is_cost = np.arange(len(initial_weights)) >= len(initial_weights) - 4
    free_scores = (is_free & ~is_cost).astype(float)
    initial_score = background.compute_expected_score(get_scoring(initial_weights))
    slope = (
        background.compute_expected_score(get_scoring(initial_weights + free_scores))
        - initial_score
    )
    limit = min(initial_score, _MAX_EXPECTED_SCORE * scale)

    def project_weights(weights: Floats) -> Floats:
        """Project to an expected score <= `limit`, with gap costs >= their initial values."""
        excess = background.compute_expected_score(get_scoring(weights)) - limit
        lowered = weights - free_scores * excess / slope if min(excess, slope) > 0 else weights
        return np.where(is_cost, np.maximum(lowered, initial_weights), lowered)

    weights = run_adagrad(
        sample, compute_gradient, initial_weights, learning_rates, *schedule, project_weights
    )
    # Higher gap costs restore locality with less loss of accuracy than lower scores do.
    direction = weights * is_cost if is_free[-4:].all() else -scale * free_scores
    for step in range(_MAX_TIGHTENINGS):
        candidate = np.where(
            is_free,
            _round_weights(weights + step * _TIGHTENING_STEP * direction, local),
            initial_weights,
        )
        if background.is_local(get_scoring(candidate)):
            return candidate
    return initial_weights


def _round_weights(weights: Floats, local: bool) -> Floats:
    """Round `weights` to the finest step at which the integer-scaled costs fit EMBOSS's limits."""
    valid_scales = (
        u for u in (10, 5, 4, 2) if (convert_gap_costs(tuple(weights), u) < EMBOSS_LIMITS - 1).all()
    )
    scale = next(valid_scales, 1)
    rounded = (scale * weights).round() / scale
    rounded[-4:] = _clip_gap_costs(rounded, local, 1 / scale)
    return np.asarray(rounded)


def _clip_gap_costs(weights: Floats, local: bool, min_open_cost: float = 0.1) -> Floats:
    """Return the gap costs of `weights`, clipped to >= 0, the first to >= `min_open_cost`.

    If `local`, end gaps cost the same as inner gaps.
    """
    costs = np.maximum(weights[-4:], [min_open_cost, 0, 0, 0])
    return np.tile(costs[:2], 2) if local else costs
