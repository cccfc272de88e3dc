"""The exponentially weighted forecaster, with a learning rate that adapts to the stream."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from algofit.online_tuning.clipping import ClippingRange
from algofit.online_tuning.steps import DensityPieces, StepDensity
from algofit.pieces.landscape import Floats, compute_piece_ranges

_MAX_RATE_GAP = 8.0  # the upper limit on the learning rate times the mixability gap
_PIECES_PER_ROUND = 200  # the amortized cost of forgetting, in pieces visited
_FIXED_SHARE_FRACTION = 0.05  # in round t, forgetting redistributes this fraction of the mass / t


class Density(Protocol):
    """A density proportional to ``prior * exp(rate * U)``, where U is the cumulative gain."""

    @property
    def array(self) -> Floats:
        """The complete state, as one array."""

    @property
    def log_total(self) -> float:
        """The logarithm of the normalizing constant."""

    def get_pieces(self) -> DensityPieces:
        """Return the prior and U."""

    def compute_cdf(self, points: Floats) -> Floats:
        """Return the cumulative probability at each of `points`."""

    def sample_point(self, choice: float, offset: float) -> float:
        """Return a sample, from uniform numbers that select the piece and the offset within it."""

    def add_gains(self, edges: Floats, values: Floats) -> float:
        """Add the pieces `values` between `edges` to U, and return their mean before the update.

        The added function is zero outside `edges`.
        """


@dataclass
class ForecasterState:
    """A forecaster's state other than its density. The aliases are the keys of format 1.

    Attributes
    ----------
    rate
        The learning rate. It is zero until the gains of a round differ between two points.
    expected
        The sum over the rounds of the expected gain under the density.
    gap
        The cumulative mixability gap: the growth of ``log_total / rate``, minus `expected`.
    forgetting_cost
        The growth of ``log_total / rate`` that forgetting has caused.
    forgetting_interval
        The number of rounds between two applications of forgetting.
    mean_piece_surprisal, is_wide
        The mean of -log(prior mass) over the pieces played, and whether those pieces have proved
        wider than the learner's grid cells.
    gain_over_prior
        The learner's total gain minus the estimated total gain of sampling from the prior.
    exploration, explored
        The probability of sampling from the prior, and its sum over the rounds.
    spread_range
        Under full feedback, the range of the rounds' spreads (maximum minus minimum gain).
    clipped_total
        The sum of the spreads that clipping has removed, which a regret bound must add.
    discarded_round_count
        The number of rounds before the last restart, of which the density retains nothing.
    """

    rate: float = 0.0
    expected: float = 0.0
    gap: float = 0.0
    forgetting_cost: Annotated[float, Field(alias="spilled")] = 0.0
    rounds: int = 0
    rounds_since_forgetting: Annotated[int, Field(alias="waited")] = 0
    forgetting_interval: Annotated[int, Field(alias="patience")] = 1
    mean_piece_surprisal: Annotated[float, Field(alias="pieces")] = 0.0
    is_wide: bool = False
    gain_over_prior: Annotated[float, Field(alias="lead")] = 0.0
    exploration: float = 0.0
    explored: float = 0.0
    spread_range: ClippingRange = field(default_factory=ClippingRange)
    clipped_total: float = 0.0
    discarded_round_count: int = 0


class Forecaster:
    """Maintains a density proportional to ``prior * exp(rate * U)``; U is the cumulative gain.

    The rate halves whenever the mixability gap doubles, as in AdaHedge (de Rooij, van Erven,
    Grünwald and Koolen 2014). It needs no horizon or scale, and the density is seldom rebuilt.
    """

    def __init__(
        self, density: Density, is_forgetting: bool, state: ForecasterState | None = None
    ) -> None:
        self.density = density
        self._is_forgetting = is_forgetting
        self.state = state or ForecasterState()

    def update_density(self, edges: Floats, gains: Floats) -> None:
        """Add a round's `gains`: polynomial pieces between `edges`, and zero outside them."""
        state = self.state
        state.rounds += 1
        if not state.rate:
            minima, maxima = compute_piece_ranges(edges, gains)
            covered_mass = np.diff(self.density.compute_cdf(edges[[0, -1]]))[0]
            outside = [0.0] if covered_mass < 1 - 1e-12 else []
            if not (spread := np.ptp([minima.min(), maxima.max(), *outside])):
                state.expected += float(minima[0])
                return
            state.rate = _MAX_RATE_GAP / float(spread)
            self._rebuild_density(self.density.get_pieces())
        if gains.shape[1] > 1 and isinstance(self.density, StepDensity) and gains[:, 1:].any():
            pieces = self.density.get_pieces()
            self._rebuild_density(pieces._replace(sums=np.pad(pieces.sums, [(0, 0), (0, 1)])))
        previous_log_total = self.density.log_total
        expected = self.density.add_gains(edges, gains)
        state.expected += expected
        state.gap += max((self.density.log_total - previous_log_total) / state.rate - expected, 0.0)
        if (excess := state.gap * state.rate / _MAX_RATE_GAP) > 1:
            state.rate /= 2 ** math.ceil(math.log2(excess))
            self._rebuild_density(self.density.get_pieces())
        state.rounds_since_forgetting += 1
        if self._is_forgetting and state.rounds_since_forgetting >= state.forgetting_interval:
            self._apply_fixed_share()

    def compute_regret_bound(self, prior: float) -> float:
        """Bound the expected regret against the worst point of any set with prior mass `prior`."""
        state = self.state
        bound = (
            state.gap + state.forgetting_cost - math.log(prior) / state.rate if state.rate else 0.0
        )
        return bound + state.clipped_total

    def estimate_spread(self) -> float:
        """Return the spread of gains for which the current rate is suited, or 0 without a rate."""
        return _MAX_RATE_GAP / self.state.rate if self.state.rate else 0.0

    def _apply_fixed_share(self) -> None:
        """Raise the pieces whose cumulative gain is below a floor to that floor, and merge them.

        This is fixed share as a projection (Herbster and Warmuth 2001). Unlike mixing, it keeps
        the pieces polynomial, and reduces their number.
        """
        state, previous_log_total = self.state, self.density.log_total
        edges, prior, sums = self.density.get_pieces()
        floor = (
            previous_log_total
            + math.log(_FIXED_SHARE_FRACTION * state.rounds_since_forgetting / state.rounds)
        ) / state.rate
        is_floored = compute_piece_ranges(edges, sums)[1] <= floor
        sums = np.where(is_floored[:, None], np.eye(sums.shape[1])[0] * floor, sums)
        prior_densities = prior / np.diff(edges)
        is_merged = (
            is_floored[1:]
            & is_floored[:-1]
            & (np.abs(prior_densities[1:] / prior_densities[:-1] - 1) < 1e-6)
        )
        starts = np.flatnonzero(np.append(True, ~is_merged))
        edges = np.append(edges[starts], edges[-1])
        self._rebuild_density(DensityPieces(edges, np.add.reduceat(prior, starts), sums[starts]))
        state.forgetting_cost += max(self.density.log_total - previous_log_total, 0.0) / state.rate
        interval = max(len(starts) // _PIECES_PER_ROUND, math.isqrt(state.rounds) // 4)
        state.rounds_since_forgetting, state.forgetting_interval = 0, interval

    def _rebuild_density(self, pieces: DensityPieces) -> None:
        if pieces.sums.shape[1] == 1:
            self.density = StepDensity.from_pieces(pieces, self.state.rate)
        else:
            from algofit.online_tuning.slopes import PolynomialDensity

            self.density = PolynomialDensity(pieces, self.state.rate)


def restore_density(array: Floats, rate: float) -> Density:
    """Return the density stored in `array`, or raise ValueError if it is malformed."""
    if array.ndim == 3:
        return StepDensity.from_array(array, rate)
    if array.ndim != 2 or len(array) < 2 or array.shape[1] not in (4, 5):
        raise ValueError("the array has the wrong shape")
    from algofit.online_tuning.slopes import PolynomialDensity

    return PolynomialDensity.from_array(array, rate)
