"""The ``test`` and ``certificate`` sections of ``fit.json``."""

from typing import Literal

from pydantic import BaseModel

from algofit.core.outcome import Status

type Verdict = Literal["better", "undecided", "worse"]


class ScorePair(BaseModel):
    """The scores of the baseline and of the candidate on one instance, with the same seed.

    `size` is the instance's number of nonzeros, if known.
    """

    instance: str
    baseline: float
    fitted: float
    baseline_status: Status = "ok"
    fitted_status: Status = "ok"
    size: int | None = None


class HeldOutScores(BaseModel):
    """The aggregate and per-instance scores on the held-out instances.

    `earlier` has the pairs of the fit's first test, if this test repeats the same configurations.
    """

    instances: int
    groups: int
    baseline: float
    fitted: float
    pairs: list[ScorePair]
    earlier: list[ScorePair] = []


class Speedup(BaseModel):
    """The speedup factor with its confidence interval, and the ratio of total times (`of_totals`).

    `upper` is None if the interval of the gain allows a candidate time near zero.
    """

    factor: float
    lower: float
    upper: float | None
    of_totals: float


class UtilityGain(BaseModel):
    """A distribution-free interval for the mean gain, as a fraction of the bound `share_of`."""

    share_of: str
    lower: float
    upper: float
    vacuous: bool


class UniformBounds(BaseModel):
    """Uniform bounds, over all configurations, on the gap between training and expected score.

    Attributes
    ----------
    share_of
        The quantity that the gaps are fractions of. None if no score range is known in advance.
    structural, counted
        The gap from `pseudo_dimension`, and the gap from `vectors`, the count of pieces and edges.
    assumes
        The assumption that `structural` makes about future instances.
    needed
        The number of training groups at which `structural` would be 0.1.
    """

    groups: int
    share_of: str | None
    pseudo_dimension: int | None = None
    assumes: str = ""
    structural: float | None = None
    needed: int | None = None
    vectors: int | None = None
    counted: float | None = None


class Certificate(BaseModel):
    """A paired comparison of the candidate with the baseline on held-out groups.

    Attributes
    ----------
    confidence
        The confidence level of each bound, adjusted for ``look - 1`` earlier tests on these groups.
    gain, lower, upper
        The difference of the aggregates, positive if the candidate is better, and its approximate
        confidence interval.
    relative
        For a geometric mean of qualities, the interval as fractions of the baseline. It is tighter,
        because it does not depend on the scale of the instances.
    verdict
        ``better`` requires ``lower > 0`` and that the candidate violates no safety condition.
    more_instances
        The estimated number of additional instances for an interval that excludes zero.
    least_win_share
        A distribution-free lower bound on the fraction of future groups where the candidate wins.
    worst, unseen_share
        The pair with the lowest gain, and a distribution-free upper bound on the fraction of future
        groups with a lower gain.
    """

    confidence: float
    look: int
    gain: float
    lower: float
    upper: float
    verdict: Verdict
    more_instances: int | None
    speedup: Speedup | None
    wins: int
    losses: int
    least_win_share: float
    utility: UtilityGain | None
    worst: ScorePair
    unseen_share: float
    relative: tuple[float, float] | None = None
    uniform: UniformBounds | None = None
