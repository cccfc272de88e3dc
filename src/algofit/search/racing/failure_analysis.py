"""Attribution of crashes and wrong answers to parameter changes."""

import numpy as np
from numpy.typing import NDArray

from algofit.search.racing.encoding import Array, Encoding
from algofit.search.racing.run_history import RunHistory

# A real parameter matches a change if it moves at least this fraction as far from its default.
_MIN_MOVE_FRACTION = 0.9
_MAX_CASE_COUNT = 64


class FailureAnalysis:
    """The suspected causes of recent failures, on instance-seed pairs where not every run failed.

    A change is not a suspect if a configuration that has it succeeds on the same pair. Failures on
    one pair are assumed to have one cause if their suspects overlap.
    """

    def __init__(self, encoding: Encoding, history: RunHistory) -> None:
        self._encoding = encoding
        # Each case is an instance-seed pair and a point that has only the suspected changes.
        self._cases: list[tuple[int, Array]] = []
        origin = encoding.origin
        for instance_seed in history.failing_instance_seeds[-_MAX_CASE_COUNT:]:
            runs = [row[instance_seed] for row in history.rows.values() if instance_seed in row]
            failed = [run.request.changes for run in runs if run.outcome.failed]
            if len(failed) == len(runs) or () in failed:
                continue
            finished = [run.request.changes for run in runs if run.outcome.status == "ok"]
            passed, causes = encoding.encode_points([(), *finished]), list[Array]()
            for point in encoding.encode_points(failed[-_MAX_CASE_COUNT:]):
                suspects = np.where(self._match_changes(passed, point).any(axis=0), origin, point)
                if (suspects == origin).all():  # an interaction, or a random failure
                    continue
                for cause in causes:
                    if (common := self._intersect_changes(cause, suspects)) is not None:
                        cause[:] = common
                        break
                else:
                    causes.append(suspects)
            self._cases += [(instance_seed, cause) for cause in causes]
        del self._cases[:-_MAX_CASE_COUNT]

    def predict_failures(self, points: Array) -> NDArray[np.bool_]:
        """Return for each of `points` whether it has all suspected changes of some failure."""
        is_rejected = np.zeros(len(points), bool)
        for _, cause in self._cases:
            suspects = cause != self._encoding.origin
            is_rejected |= self._match_changes(points, cause)[:, suspects].all(axis=1)
        return is_rejected

    def find_diagnostic_instance_seeds(self, point: Array) -> list[int]:
        """Return the pairs whose failures have a suspected change of `point`, the latest first."""
        return [key for key, cause in self._cases[::-1] if self._match_changes(point, cause).any()]

    def _match_changes(self, points: Array, other: Array) -> NDArray[np.bool_]:
        """Return a mask, shaped like `points`, of the changes of `other` that each point has."""
        origin, offset = self._encoding.origin, other - self._encoding.origin
        is_far_enough = (points - origin) * offset >= _MIN_MOVE_FRACTION * offset**2
        return np.asarray(
            np.where(self._encoding.is_real, is_far_enough, points == other) & (offset != 0)
        )

    def _intersect_changes(self, a: Array, b: Array) -> Array | None:
        """Return the changes common to `a` and `b`, or None. A real gets the smaller move."""
        in_b, in_a = self._match_changes(b, a), self._match_changes(a, b)
        common = np.where(in_b, a, np.where(in_a, b, self._encoding.origin))
        return common if (in_a | in_b).any() else None
