"""Positional scoring rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mode
from typing import ClassVar

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Real, Space, Value
from algofit.families.voting.problem import Election, ElectionProblem
from algofit.pieces.landscape import Floats, Landscape

_RANK_COUNTS = range(3, 13)
_TIE_TOLERANCE = 1e-10  # relative to the maximum total
_DECIMALS = 12  # crossings are rounded so that equal ones become the same float


@dataclass(frozen=True)
class Voting:
    """Give points to each rank on a ballot, and elect the candidate with the highest total.

    Parameters
    ----------
    voters
        Split each file's ballots into elections of this size. Default: a file is one election.
    truth
        The alternative that should win. Default: the Copeland winner among all of a file's voters.
    places
        The number of ranks in the rule, 3 to 12. Default: the most common number of alternatives.
    """

    voters: int | None = None
    truth: int | None = None
    places: int | None = None

    name: ClassVar = "voting"
    metric: ClassVar = Metric("agreement", "maximize", bounds=(0.0, 1.0))
    demo: ClassVar = Demo("election", size=25, count=400)

    @property
    def problem(self) -> ElectionProblem:
        """The problem that reads elections from PrefLib files."""
        return ElectionProblem(self.voters, self.truth)

    @cached_property
    def space(self) -> Space:
        """Each inner rank's points as a fraction of the previous rank's, so they never rise."""
        if (count := 4 if self.places is None else self.places) not in _RANK_COUNTS:
            raise InputError(f"`places={count}` is not allowed", "use 3 to 12")
        about = "its points over those of the place above"
        borda = {k: (count - k) / (count - k + 1) for k in range(2, count)}
        return Space(*(Real(f"place{k}", 0.0, 1.0, ratio, about) for k, ratio in borda.items()))

    def shaped(
        self, datas: Sequence[Election], given: Mapping[str, Value]
    ) -> tuple[Voting, Configuration]:
        modal_count = min(
            max(mode(len(data.candidates) for data in datas), _RANK_COUNTS[0]), _RANK_COUNTS[-1]
        )
        return replace(self, places=modal_count if self.places is None else self.places), {}

    def run(
        self, data: Election, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        winners = _find_winners(self._compute_totals(data, setting))
        chosen = [data.candidates[k] for k in np.flatnonzero(winners)]
        return Outcome(float(data.is_true_winner[winners].mean()), solution=chosen)

    def landscape(
        self, data: Election, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        start, end = (self._compute_totals(data, setting | {name: ratio}) for ratio in (0.0, 1.0))
        slopes = end - start
        slope_differences = slopes[:, None] - slopes
        has_crossing = slope_differences > _TIE_TOLERANCE * end.max()
        crossings = (
            (start - start[:, None])[has_crossing] / slope_differences[has_crossing]
        ).round(_DECIMALS)
        edges = np.unique([low, high, *crossings[(low < crossings) & (crossings < high)]])
        ratios = np.concatenate([edges, (edges[:-1] + edges[1:]) / 2])
        winners = _find_winners(start + ratios[:, None] * slopes)
        scores = (winners & data.is_true_winner).sum(axis=1) / winners.sum(axis=1)
        return Landscape(edges, scores[len(edges) :, None], scores[: len(edges)])

    def structure(self, datas: Sequence[Election]) -> Structure:
        max_candidates = max(len(data.candidates) for data in datas)
        free_count = len(self.space.free)
        assumes = f"no election has over {max_candidates} alternatives"
        return Structure(
            math.comb(max_candidates, 2), free_count + 1 if free_count > 1 else 1, 0, assumes
        )

    def remarks(self, setting: Configuration, held_out: Sequence[object]) -> list[str]:
        points = ", ".join(f"{points:.4g}" for points in self._compute_score_vector(setting))
        return [f"The tuned points, by place: {points}."]

    def _compute_score_vector(self, configuration: Configuration) -> Floats:
        return np.cumprod(
            [1.0, *(float(configuration[p.name]) for p in self.space), 0.0], dtype=float
        )

    def _compute_totals(self, data: Election, configuration: Configuration) -> Floats:
        """Return each candidate's points, interpolating the rule to the number of candidates."""
        points, count = self._compute_score_vector(configuration), len(data.candidates)
        stretched = np.arange(count) * (len(points) - 1) / max(count - 1, 1)
        return np.asarray(data.rank_counts @ np.interp(stretched, np.arange(len(points)), points))


def _find_winners(totals: Floats) -> np.ndarray:
    return np.asarray(totals >= totals.max(axis=-1, keepdims=True) * (1 - _TIE_TOLERANCE))
