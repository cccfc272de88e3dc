"""Uniform bounds, over all configurations, on the gap between training and expected score.

They assume independent instances and a score range that is known in advance. A gap is a fraction of
that range, so a gap of 1 or more is vacuous. With a gap of e, the training optimum has an expected
score within 2 e of the best configuration.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from algofit.core.errors import InputError
from algofit.pieces.landscape import Landscape, sum_landscapes


def pseudo_dimension(boundaries: int, boundary_dimension: int = 1, piece_dimension: int = 0) -> int:
    """Return an upper bound on a family's pseudo-dimension (Balcan et al. 2021).

    Parameters
    ----------
    boundaries
        The maximum number of boundaries that partition one instance's landscape into pieces.
    boundary_dimension
        1 for thresholds on one parameter, and d + 1 for hyperplanes in d parameters.
    piece_dimension
        0 for constant pieces, and d + 1 for linear pieces.
    """
    _validate_argument(boundaries >= 1, f"boundaries={boundaries}", "1 or more")
    _validate_argument(
        boundary_dimension >= 1, f"boundary_dimension={boundary_dimension}", "1 or more"
    )
    _validate_argument(piece_dimension >= 0, f"piece_dimension={piece_dimension}", "0 or more")

    def exceeds_growth_bound(count: int) -> bool:
        cells = boundary_dimension * (1 + math.log(count * boundaries))
        return count * math.log(2) > cells + piece_dimension * (1 + math.log(count))

    return bisect_left(range(1, 2**62), True, key=exceeds_growth_bound)


def structural_gap(dimension: int, instances: int, confidence: float = 0.95) -> float:
    """Return the gap bound for pseudo-dimension `dimension` and sample size `instances`.

    This is the bound of Mohri et al. (2018), made two-sided.
    """
    _validate_argument(dimension >= 1, f"dimension={dimension}", "1 or more")
    deviation = _compute_deviation_term(2, instances, confidence)
    count = min(dimension, instances)  # fewer instances have at most this many patterns
    return math.sqrt(2 * count * (1 + math.log(instances / count)) / instances) + deviation


def counted_gap(
    vectors: int, instances: int, confidence: float = 0.95, radius: float | None = None
) -> float:
    """Return the gap bound for piecewise-constant landscapes, by Massart's (2000) lemma.

    Parameters
    ----------
    vectors
        An upper bound on the number of distinct score vectors, over all configurations.
    instances
        The sample size, which is the length of each score vector.
    radius
        The maximum Euclidean distance of those vectors from a common center, in units of the score
        range. By default, the largest possible.
    """
    _validate_argument(vectors >= 1, f"vectors={vectors}", "1 or more")
    deviation = 3 * _compute_deviation_term(4, instances, confidence)
    radius = math.sqrt(instances) / 2 if radius is None else radius
    return 2 * radius * math.sqrt(2 * math.log(vectors)) / instances + deviation


def instances_needed(dimension: int, gap: float, confidence: float = 0.95) -> int:
    """Return the smallest sample size at which :func:`structural_gap` is at most `gap`."""
    _validate_argument(1e-6 <= gap <= 1, f"gap={gap}", "a fraction of the range, from 1e-6 to 1")
    return 1 + bisect_left(
        range(1, 2**62), True, key=lambda count: structural_gap(dimension, count, confidence) <= gap
    )


def count_vectors(landscapes: Sequence[Landscape]) -> tuple[int, float]:
    """Return `vectors` and `radius` for :func:`counted_gap`.

    `landscapes` must be piecewise constant, with scores in units of the score range.
    """

    def compute_squared_distance(landscape: Landscape) -> Landscape:
        values = np.append(landscape.pieces, landscape.at_edges)
        middle = (values.min() + values.max()) / 2
        return landscape.map_values(lambda scores: (scores - middle) ** 2)

    edge_count = len(np.unique(np.concatenate([landscape.edges for landscape in landscapes])))
    squares = sum_landscapes(
        [compute_squared_distance(f) for f in landscapes], np.ones(len(landscapes))
    )
    return 2 * edge_count - 1, math.sqrt(max(squares.pieces.max(), squares.at_edges.max(), 0))


def _compute_deviation_term(tail_count: int, instance_count: int, confidence: float) -> float:
    _validate_argument(instance_count >= 1, f"instances={instance_count}", "1 or more")
    _validate_argument(0 < confidence < 1, f"confidence={confidence}", "a fraction between 0 and 1")
    return math.sqrt(math.log(tail_count / (1 - confidence)) / (2 * instance_count))


def _validate_argument(is_valid: bool, argument: str, expected: str) -> None:
    if not is_valid:
        raise InputError(f"{argument} is not allowed; use {expected}")
