"""The uniform bounds of a search over pieces."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from algofit.certificate import uniform
from algofit.certificate.comparison import CONFIDENCE, Comparison
from algofit.certificate.test_record import UniformBounds
from algofit.core.spill_file import get_instance_data
from algofit.pieces.landscape import Floats, Landscape, sum_landscapes
from algofit.runs.capabilities import get_capabilities
from algofit.search.task import SearchTask

_TARGET_GAP = 0.1


def compute_uniform_bounds(
    task: SearchTask,
    weights: Floats,
    case_landscapes: Sequence[Sequence[Landscape]] = (),
    case_count: int = 1,
    train: Comparison | None = None,
) -> UniformBounds:
    """Return the uniform bounds for the instances of `task`. A group's mean is one observation.

    Parameters
    ----------
    weights
        For each instance, the reciprocal of its group's size.
    case_landscapes
        For each case that has them, the complete landscape of every instance.
    case_count
        The number of cases, among which the error probability is divided.
    train
        Runs on all instances, which `case_landscapes` requires for the score ranges.
    """
    family, metric = task.runner.family, task.runner.metric
    group_count, max_group_size = round(weights.sum()), round(1 / weights.min())
    scale_name = metric.ceiling or ("range of the score" if metric.bounds else None)
    bounds = UniformBounds(groups=group_count, share_of=scale_name)
    confidence = 1 - (1 - CONFIDENCE) / case_count
    if structure := get_capabilities(family).get_structure(get_instance_data(task.instances)):
        bounds.pseudo_dimension = dimension = uniform.pseudo_dimension(
            max(structure.boundaries, 1) * max_group_size,
            structure.boundary_dimension,
            structure.piece_dimension,
        )
        assumptions = [
            structure.assumes,
            f"no group has over {max_group_size:,} instances" if max_group_size > 1 else "",
        ]
        bounds.assumes = " and ".join(filter(None, assumptions))
        if scale_name:
            bounds.structural = uniform.structural_gap(dimension, group_count, confidence)
            bounds.needed = uniform.instances_needed(dimension, _TARGET_GAP, confidence)
    is_piecewise_constant = all(
        not f.pieces[:, 1:].any() for landscapes in case_landscapes for f in landscapes
    )
    if scale_name and train and case_landscapes and is_piecewise_constant:
        counts = [
            uniform.count_vectors(_compute_utility_landscapes(task, landscapes, train))
            for landscapes in case_landscapes
        ]
        bounds.vectors = sum(vector_count for vector_count, _ in counts)
        bounds.counted = max(
            uniform.counted_gap(vector_count, group_count, confidence, radius)
            for vector_count, radius in counts
        )
    return bounds


def _compute_utility_landscapes(
    task: SearchTask, landscapes: Sequence[Landscape], train: Comparison
) -> list[Landscape]:
    """Return each group's mean landscape, as a fraction of the score's range."""
    score_bounds = task.runner.metric.bounds
    groups: defaultdict[str, list[tuple[Landscape, float]]] = defaultdict(list)
    for landscape, (run, _) in zip(landscapes, train.runs, strict=True):
        span = score_bounds[1] - score_bounds[0] if score_bounds else run.outcome.ceiling or 1.0
        groups[run.request.instance.group].append((landscape, span))
    return [
        sum_landscapes(
            [f for f, _ in group], 1 / np.array([span for _, span in group]) / len(group)
        )
        for group in groups.values()
    ]
