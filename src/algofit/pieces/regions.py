"""The regions of a 2-D parameter box on each of which an optimizer returns the same solution.

The optimal objective is the upper envelope of many planes, and a probe returns the maximal plane at
a point. If no probe at a corner of the known planes' envelope finds a higher plane, that envelope
is exact, because both are convex (Gusfield et al. 1994). This takes about two probes per region.

Regions are convex polygons in exact integer arithmetic, with one row per corner, counter-clockwise:

- columns 0 to 2: the corner (X, Y, D), which represents the point (X / D, Y / D);
- columns 3 to 5: the line (a, b, c) of its outgoing edge, with a x + b y + c > 0 inside;
- column 6: a flag for the caller's use, which is 0 for a new corner.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from algofit.pieces.kernel import inlined, kernel, non_allocating
from algofit.pieces.landscape import Floats, Ints

type Triple = tuple[int, int, int]

type Box = tuple[int, int, int, int]
"""(min x, max x, min y, max y)."""

CORNER_WIDTH = 7

type Probe = Callable[[Ints], tuple[Ints, Floats]]
"""Maps points (X, Y, D) to their maximal planes a x + b y + c, as (a, b, c), and their scores."""


def build_rectangle(box: Box) -> Ints:
    """Return `box` as a polygon."""
    left, right, low, high = box
    rows = [
        (left, low, 1, 0, 1, -low, 0),
        (right, low, 1, -1, 0, right, 0),
        (right, high, 1, 0, -1, high, 0),
        (left, high, 1, 1, 0, -left, 0),
    ]
    return np.array(rows, np.int64)


@inlined
def get_edge_line(corners: Ints, k: int) -> Triple:
    """Return the line of the outgoing edge of corner `k`."""
    return corners[k, 3], corners[k, 4], corners[k, 5]


@inlined
def evaluate_line(line: Triple, corners: Ints, k: int) -> int:
    """Return a X + b Y + c D for `line` at corner `k`: positive inside, and 0 on the line."""
    return int(line[0] * corners[k, 0] + line[1] * corners[k, 1] + line[2] * corners[k, 2])


@inlined
def classify_corners(line: Triple, corners: Ints, count: int) -> tuple[bool, bool]:
    """Return whether any of the first `count` corners is inside `line`, and any is outside."""
    inside = outside = False
    for k in range(count):
        value = evaluate_line(line, corners, k)
        inside, outside = inside | (value > 0), outside | (value < 0)
    return inside, outside


@inlined
def _write_corner(out: Ints, row: int, point: Triple, line: Triple, flag: int) -> None:
    out[row, 0], out[row, 1], out[row, 2] = point
    out[row, 3], out[row, 4], out[row, 5] = line
    out[row, 6] = flag


@inlined
def _intersect_lines(p: Triple, q: Triple) -> Triple:
    x, y, d = p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]
    divisor = math.gcd(math.gcd(d, y), x) * (1 if d > 0 else -1)
    return x // divisor, y // divisor, d // divisor


@non_allocating
def clip_polygon(corners: Ints, count: int, line: Triple, scratch_buffer: Ints) -> int:
    """Clip the first `count` of `corners` in place to the inside of `line`; return the new count.

    The count is 0 if no area remains. `corners` and `scratch_buffer` need ``count + 1`` rows.
    """
    inside, outside = classify_corners(line, corners, count)
    if not (inside and outside):
        return count * inside
    size = 0
    for k in range(count):
        current_side = evaluate_line(line, corners, k)
        next_side = evaluate_line(line, corners, (k + 1) % count)
        point, edge_line = (corners[k, 0], corners[k, 1], corners[k, 2]), get_edge_line(corners, k)
        if current_side >= 0:
            _write_corner(
                scratch_buffer,
                size,
                point,
                line if current_side == 0 and next_side < 0 else edge_line,
                corners[k, 6],
            )
            size += 1
        if (current_side > 0 > next_side) or (current_side < 0 < next_side):
            _write_corner(
                scratch_buffer,
                size,
                _intersect_lines(edge_line, line),
                line if current_side > 0 else edge_line,
                0,
            )
            size += 1
    copy_corners(scratch_buffer, 0, size, corners, 0)
    return size


@inlined
def copy_corners(source: Ints, start: int, count: int, target: Ints, target_start: int) -> None:
    """Copy `count` corners from row `start` of `source` to row `target_start` of `target`."""
    for k in range(count):
        for column in range(CORNER_WIDTH):
            target[target_start + k, column] = source[start + k, column]


class Regions(NamedTuple):
    """A score that is constant inside each polygon ``corners[starts[k] : starts[k + 1]]``."""

    corners: Ints
    starts: Ints
    scores: Floats


def find_regions(probe: Probe, box: Box, batch_size: int) -> Regions:
    """Return the regions of `box`, calling `probe` with up to `batch_size` points at a time.

    Wherever a plane is the unique maximum, all its solutions must have the score that `probe` gave.
    """
    box_polygon = build_rectangle(box)
    corners, starts, planes = box_polygon[:0], np.zeros(1, np.int64), np.empty((0, 3), np.int64)
    scores, points = np.empty(0), box_polygon[:, :3].copy()
    probed = points
    while len(points):
        new_planes, new_scores = probe(points)
        corners, starts, planes, scores = _refine_envelope(
            box_polygon, corners, starts, planes, scores, points, new_planes, new_scores
        )
        points = _select_unprobed(corners, probed, batch_size)
        probed = np.concatenate((probed, points))
    return Regions(corners, starts, scores)


@inlined
def _get_triple(planes: Ints, k: int) -> Triple:
    return planes[k, 0], planes[k, 1], planes[k, 2]


@kernel
def _refine_envelope(
    box_polygon: Ints,
    corners: Ints,
    starts: Ints,
    old_planes: Ints,
    old_scores: Floats,
    points: Ints,
    new_planes: Ints,
    new_scores: Floats,
) -> tuple[Ints, Ints, Ints, Floats]:
    """Return the corners, starts, planes and scores after adding the planes probed at `points`."""
    planes = np.concatenate((old_planes, new_planes))
    scores = np.concatenate((old_scores, new_scores))
    old_count = count = len(old_planes)
    for probe in range(len(new_planes)):
        height, other = evaluate_line(_get_triple(new_planes, probe), points, probe), 0
        while other < count and evaluate_line(_get_triple(planes, other), points, probe) < height:
            other += 1
        if other == count:
            planes[count, 0], planes[count, 1], planes[count, 2] = _get_triple(new_planes, probe)
            scores[count], count = new_scores[probe], count + 1

    out = np.empty(
        (len(corners) + (count - old_count) * (old_count + count + 4), CORNER_WIDTH), np.int64
    )
    polygon = np.empty((count + 5, CORNER_WIDTH), np.int64)
    scratch_buffer = np.empty((count + 5, CORNER_WIDTH), np.int64)
    ends, retained, size = np.zeros(count + 1, np.int64), np.empty(count, np.int64), 0
    for k in range(count):
        length = starts[k + 1] - starts[k] if k < old_count else len(box_polygon)
        copy_corners(
            corners if k < old_count else box_polygon,
            starts[k] if k < old_count else 0,
            length,
            polygon,
            0,
        )
        for other in range(count - 1, old_count - 1 if k < old_count else -1, -1):
            if other != k and length:
                a, b = _get_triple(planes, k), _get_triple(planes, other)
                length = clip_polygon(
                    polygon, length, (a[0] - b[0], a[1] - b[1], a[2] - b[2]), scratch_buffer
                )
        if length:
            copy_corners(polygon, 0, length, out, ends[size])
            ends[size + 1], retained[size], size = ends[size] + length, k, size + 1
    return (
        out[: ends[size]].copy(),
        ends[: size + 1],
        planes[retained[:size]],
        scores[retained[:size]],
    )


@kernel
def _select_unprobed(corners: Ints, probed: Ints, max_count: int) -> Ints:
    """Return up to `max_count` corners that are not in `probed`, and flag both sets of corners."""
    seen, count = np.concatenate((probed, np.empty((max_count, 3), np.int64))), len(probed)
    for k in range(len(corners)):
        if corners[k, 6]:
            continue
        other = count - 1
        while other >= 0 and _get_triple(seen, other) != _get_triple(corners, k):
            other -= 1
        if other < 0 and count < len(seen):
            seen[count, 0], seen[count, 1], seen[count, 2] = _get_triple(corners, k)
            other, count = count, count + 1
        corners[k, 6] = other >= 0
    return seen[len(probed) : count]
