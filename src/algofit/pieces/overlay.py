"""The best cell in the overlay of many instances' regions, found by branch and bound.

A polygon's upper bound is the sum of each instance's best score on it. The polygon with the largest
bound is split, by bisection while it is large and then along a region's edge. The search ends when
the sum is constant on that polygon.
"""

import heapq
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import count

import numpy as np

from algofit.pieces.kernel import kernel
from algofit.pieces.landscape import Floats, Ints
from algofit.pieces.regions import (
    CORNER_WIDTH,
    Box,
    Regions,
    build_rectangle,
    classify_corners,
    clip_polygon,
    get_edge_line,
)

_MAX_BISECTION_DEPTH = 12
_SAMPLE_OFFSETS = 0.5 + np.sqrt([2, 3]) / 1000  # irrational, so no sample lies on an edge


class Overlay:
    """The sum of the instances' region scores `parts`, times `weights`, over `box`."""

    def __init__(self, parts: Sequence[Regions], weights: Floats, box: Box) -> None:
        counts = [len(part.scores) for part in parts]
        self._box, self._corners = box, np.concatenate([part.corners for part in parts])
        self._starts = np.append(0, np.concatenate([np.diff(p.starts) for p in parts]).cumsum())
        self._instance_indices = np.repeat(np.arange(len(parts)), counts)
        self._scores = (
            np.concatenate([part.scores for part in parts]) * weights[self._instance_indices]
        )
        points = self._corners[:, :2] / self._corners[:, 2:3]
        extremes = (
            reducer.reduceat(points, self._starts[:-1]) for reducer in (np.minimum, np.maximum)
        )
        self._bounding_boxes = np.hstack(list(extremes))

    def __len__(self) -> int:
        return len(self._scores)

    def evaluate_grid(self, column_count: int, row_count: int) -> tuple[Floats, Floats, Floats]:
        """Return the x of each column, the y of each row, and the sums, shape (rows, columns)."""
        left, right, low, high = self._box
        xs = left + (np.arange(column_count) + _SAMPLE_OFFSETS[0]) * (right - left) / column_count
        ys = low + (np.arange(row_count) + _SAMPLE_OFFSETS[1]) * (high - low) / row_count
        return (
            xs,
            ys,
            _evaluate_grid(self._corners, self._starts, self._bounding_boxes, self._scores, xs, ys),
        )

    def find_best_cell(self, should_continue: Callable[[], bool]) -> tuple[Ints, float] | None:
        """Return a polygon with the maximum sum and that sum, or None if stopped early."""
        tables = (
            self._corners,
            self._starts,
            self._bounding_boxes,
            self._instance_indices,
            self._scores,
        )
        heap: list[tuple[float, int, int, Ints, float, Ints, int]] = []
        sequence_numbers = count()

        def push_polygon(polygon: Ints, depth: int, constant_sum: float, candidates: Ints) -> None:
            added_sum, open_bound, remaining, corner = _bound_polygon(*tables, polygon, candidates)
            bound = constant_sum + added_sum + open_bound
            heapq.heappush(
                heap,
                (
                    -bound,
                    -next(sequence_numbers),
                    depth,
                    polygon,
                    constant_sum + added_sum,
                    remaining,
                    corner,
                ),
            )

        push_polygon(build_rectangle(self._box), 0, 0.0, np.arange(len(self)))
        while should_continue():
            _, _, depth, polygon, constant_sum, candidates, corner = heapq.heappop(heap)
            if not len(candidates):
                return polygon, constant_sum
            line = (
                _compute_bisector(polygon, depth % 2)
                if depth < _MAX_BISECTION_DEPTH
                else self._corners[corner, 3:6]
            )
            for sign in (1, -1):
                push_polygon(_clip_copy(polygon, sign * line), depth + 1, constant_sum, candidates)
        return None


def find_rounded_interior_point(polygon: Ints, unit: int) -> tuple[float, float]:
    """Return a point with few decimals near the centre of `polygon`, divided by `unit`."""
    rows = polygon.tolist()
    middle = [sum(Fraction(row[k], row[2] * unit) for row in rows) / len(rows) for k in (0, 1)]

    def compute_slack(point: Sequence[Fraction], row: list[int]) -> Fraction:
        return (row[3] * point[0] + row[4] * point[1]) * unit + row[5]

    for decimals in range(10):
        point = [round(Fraction(coordinate), decimals) for coordinate in middle]
        if all(4 * compute_slack(point, row) > compute_slack(middle, row) for row in rows):  # type: ignore[arg-type]
            break
    return float(point[0]), float(point[1])


def _compute_bisector(box: Ints, axis: int) -> Ints:
    """Return the line that bisects the rectangle `box` perpendicular to `axis`."""
    middle = sum(Fraction(row[axis], row[2]) for row in box.tolist()) / Fraction(4)
    return np.array([*np.eye(2, dtype=int)[axis] * middle.denominator, -middle.numerator])


@kernel
def _clip_copy(polygon: Ints, line: Ints) -> Ints:
    part = np.concatenate((polygon, np.empty((1, CORNER_WIDTH), np.int64)))
    return part[
        : clip_polygon(part, len(polygon), (line[0], line[1], line[2]), np.empty_like(part))
    ]


@kernel
def _bound_polygon(
    corners: Ints,
    starts: Ints,
    bounding_boxes: Floats,
    instance_indices: Ints,
    scores: Floats,
    polygon: Ints,
    candidates: Ints,
) -> tuple[float, float, Ints, int]:
    """Bound the sum on `polygon`, given the `candidates`: the regions that may overlap it.

    Returns
    -------
    constant_sum
        The sum over the instances whose score is constant on `polygon`.
    bound
        The sum of the other instances' maximum scores.
    remaining
        The regions of those other instances that may overlap `polygon`.
    split_corner
        The index of the corner along whose outgoing edge `polygon` should be split.
    """
    xs, ys = polygon[:, 0] / polygon[:, 2], polygon[:, 1] / polygon[:, 2]
    left, low, right, high = xs.min(), ys.min(), xs.max(), ys.max()
    remaining, size, cursor = np.empty_like(candidates), 0, 0
    constant_sum, bound, max_spread, split_corner = 0.0, 0.0, 0.0, -1
    while cursor < len(candidates):
        instance_index, first = instance_indices[candidates[cursor]], size
        min_score, max_score, best_edge, is_covered = np.inf, -np.inf, -1, False
        while cursor < len(candidates) and instance_indices[candidates[cursor]] == instance_index:
            region, cursor = candidates[cursor], cursor + 1
            overlaps = (
                bounding_boxes[region, 0] <= right
                and bounding_boxes[region, 1] <= high
                and not is_covered
            )
            overlaps = (
                overlaps and bounding_boxes[region, 2] >= left and bounding_boxes[region, 3] >= low
            )
            crossing = -1
            for k in range(starts[region], starts[region + 1] * overlaps):
                overlaps, outside = classify_corners(
                    get_edge_line(corners, k), polygon, len(polygon)
                )
                if not overlaps:
                    break
                crossing = k if outside else crossing
            if overlaps and crossing < 0:
                min_score, max_score, is_covered = scores[region], scores[region], True
            elif overlaps:
                best_edge = crossing if scores[region] > max_score else best_edge
                min_score = min(min_score, scores[region])
                max_score = max(max_score, scores[region])
                remaining[size], size = region, size + 1
        if min_score == max_score:
            constant_sum, size = constant_sum + max_score, first
        else:
            bound += max_score
            if max_score - min_score > max_spread:
                max_spread, split_corner = max_score - min_score, best_edge
    return constant_sum, bound, remaining[:size].copy(), split_corner


@kernel
def _evaluate_grid(
    corners: Ints, starts: Ints, bounding_boxes: Floats, scores: Floats, xs: Floats, ys: Floats
) -> Floats:
    steps = np.zeros((len(ys), len(xs) + 1))
    for region in range(len(scores)):
        for row in range(
            np.searchsorted(ys, bounding_boxes[region, 1]),
            np.searchsorted(ys, bounding_boxes[region, 3]),
        ):
            left, right = -np.inf, np.inf
            for k in range(starts[region], starts[region + 1]):
                a, b, c = get_edge_line(corners, k)
                left = max(left, -(b * ys[row] + c) / a) if a > 0 else left
                right = min(right, -(b * ys[row] + c) / a) if a < 0 else right
            steps[row, np.searchsorted(xs, left)] += scores[region]
            steps[row, np.searchsorted(xs, right)] -= scores[region]
    for column in range(1, len(xs)):
        for row in range(len(ys)):
            steps[row, column] += steps[row, column - 1]
    return steps[:, :-1]
