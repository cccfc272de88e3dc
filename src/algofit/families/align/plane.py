"""The exact optimum over two costs, by overlaying each pair's regions of constant alignment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from algofit.core.errors import AlgofitError
from algofit.families.align.lanes import (
    CORRECT,
    END_OPEN,
    EXTEND,
    LANE_COUNT,
    OPEN,
    TABLE,
    align_pair,
)
from algofit.families.align.scoring import Scoring, find_integer_scale, to_fixed_point
from algofit.families.align.sequences import SequencePair
from algofit.pieces.landscape import Floats, Ints
from algofit.pieces.optimum import Sample
from algofit.pieces.overlay import Overlay, find_rounded_interior_point
from algofit.pieces.regions import Box, Regions, find_regions

_BIN_COUNTS = 96, 48
_ENUMERATION_TIME_FRACTION = 0.8  # of the remaining budget


@dataclass(frozen=True)
class CostSlice:
    """The scorings in which one or two costs vary over a box. End gaps cost the same as inner gaps.

    Attributes
    ----------
    scoring
        Supplies the matrix and the fixed costs.
    ranges
        The minimum and maximum of each varying cost, by its column index in a scoring.
    """

    scoring: Scoring
    ranges: Mapping[int, tuple[float, float]]

    @property
    def scale(self) -> int:
        """The factor that makes the box, the matrix and the fixed costs integers."""
        fixed = [c for k, c in enumerate(self.scoring.costs[:EXTEND], 1) if k not in self.ranges]
        scores = self.scoring.matrix.scores if self.scoring.matrix else 0
        return find_integer_scale(scores, fixed, *self.ranges.values())

    @property
    def box(self) -> Box:
        """The ranges times `scale`. If only one cost varies, the second axis has no effect."""
        ends = to_fixed_point([*self.ranges.values(), (0, 1)][:2], self.scale)
        (left, right), (low, high) = ends.tolist()
        return left, right, low, high

    def list_integer_points(self) -> Ints:
        """Return a grid of the integer points in `ranges` that have a positive gap opening cost."""
        axes = [
            range(max(int(np.ceil(low)), column == OPEN), int(high) + 1, 1 + int(high - low) // 32)
            for column, (low, high) in self.ranges.items()
        ]
        return np.array(list(product(*[*axes, [0]][:2])), np.int64).reshape(-1, 2)


@dataclass(frozen=True)
class SliceOptimum:
    """The result of searching a `CostSlice`. A point has one value per varying cost.

    Attributes
    ----------
    integer_point
        The best point with integer costs, if there is one.
    binned_accuracies
        The mean accuracy on a regular grid over the box, by row.
    pair_indices
        The pairs that were processed within the budget.
    """

    point: tuple[float, ...]
    accuracy: float
    integer_point: tuple[float, ...] | None
    binned_accuracies: Floats
    region_count: int
    pair_indices: list[int]
    is_exact: bool


def optimize_slice(plane: CostSlice, sample: Sample) -> SliceOptimum:
    """Return the most accurate point of `plane`, among its open regions and integer points."""
    scale, box, points = plane.scale, plane.box, plane.list_integer_points()
    reserved_s = (1 - _ENUMERATION_TIME_FRACTION) * sample.left_s()
    order = np.random.default_rng(0).permutation(len(sample.datas)).tolist()
    arguments = plane, scale, box, np.column_stack([scale * points, np.ones(len(points), np.int64)])
    work = (
        (k, sample.datas[k], *arguments)
        for k in order
        if k == order[0] or sample.left_s() >= reserved_s
    )
    results = dict(sorted((k, result) for (k, *_), result in sample.each(_enumerate_regions, work)))
    if not results:
        raise AlgofitError(
            "the budget ended before the regions of any pair were enumerated", "raise `budget`"
        )
    weights = sample.weights[list(results)] / sample.weights[list(results)].sum()
    overlay = Overlay([regions for regions, _ in results.values()], weights, box)
    xs, ys, binned_accuracies = overlay.evaluate_grid(*_BIN_COUNTS)
    if cell := overlay.find_best_cell(_throttle_check(lambda: sample.left_s() > 0)):
        point, accuracy = find_rounded_interior_point(cell[0], scale), cell[1]
    else:
        row, column = np.unravel_index(binned_accuracies.argmax(), binned_accuracies.shape)
        point = (round(xs[column] / scale, 6), round(ys[row] / scale, 6))
        accuracy = binned_accuracies.max()
    integer_point, cost_count = None, len(plane.ranges)
    if len(points):
        point_accuracies = weights @ np.array([accuracies for _, accuracies in results.values()])
        integer_point = tuple(map(float, points[point_accuracies.argmax()]))
        if point_accuracies.max() >= accuracy - 1e-12:
            point, accuracy = integer_point, point_accuracies.max()  # type: ignore[assignment]
    return SliceOptimum(
        tuple(map(float, point[:cost_count])),
        float(accuracy),
        integer_point and integer_point[:cost_count],
        binned_accuracies,
        len(overlay),
        list(results),
        cell is not None,
    )


def _throttle_check(has_time: Callable[[], bool]) -> Callable[[], bool]:
    """Return a function that calls `has_time` on every 256th call, and is otherwise true."""
    call_counter = iter(range(2**62))
    return lambda: bool(next(call_counter) % 256) or has_time()


def _enumerate_regions(
    _: int, pair: SequencePair, plane: CostSlice, scale: int, box: Box, points: Ints
) -> tuple[Regions, Floats]:
    """Return the regions of constant alignment of `pair` in `box`, and its accuracy at `points`."""
    first, second, scores = plane.scoring.encode_pair(pair)
    table = to_fixed_point(scores, scale)
    local = plane.scoring.local
    scored_count = pair.scored_count

    # For a homogeneous point (X, Y, D), `point @ rows` is its scoring.
    # For an alignment, `counts @ signed` is its score plane.
    rows = np.zeros((3, CORRECT + 1), np.int64)
    rows[2, :END_OPEN] = 1, *to_fixed_point(plane.scoring.costs[:EXTEND], scale)
    for axis, column in enumerate(plane.ranges):
        rows[:, column] = np.arange(3) == axis
    rows[:, END_OPEN:CORRECT] = rows[:, OPEN:END_OPEN]
    signed = np.where(np.arange(CORRECT + 1) == TABLE, rows, -rows).T

    def evaluate_points(queries: Ints) -> tuple[Ints, Floats]:
        counts = align_pair(first, second, pair.partners, table, queries @ rows, local)[0]
        return counts @ signed, counts[:, CORRECT] / scored_count

    regions = find_regions(evaluate_points, box, LANE_COUNT)
    accuracies = evaluate_points(points)[1] if len(points) else np.empty(0)
    return regions, accuracies
