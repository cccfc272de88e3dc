"""The records that an online tuner stores and reports."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from algofit.core.metric import Metric
from algofit.core.values import DecodedConfiguration
from algofit.online_tuning.clipping import ClippingRange
from algofit.online_tuning.forecaster import ForecasterState
from algofit.online_tuning.learner import Feedback, GainLevel
from algofit.storage.record import StoredSpace


class TunerOptions(BaseModel):
    """The options of a tuner. ``family`` is None if only the caller runs the algorithm.

    Attributes
    ----------
    is_limit_automatic
        Whether the user gave no time limit, so that ``time_limit_s`` may grow.
    given_options
        The options before any were inferred from instances. None in a state that 0.4.0 stored.
    narrowed_names
        The parameters that ``range`` names. None in a state that 0.4.0 stored.
    code_version
        The hash of the user's code. None without such code, or in a state that 0.4.0 stored.
    """

    family: str | None
    options: dict[str, Any]
    metric: Metric
    space: StoredSpace
    feedback: Feedback
    forget: bool
    seed: int
    time_limit_s: float | None
    is_limit_automatic: bool = False
    given_options: dict[str, Any] | None = None
    narrowed_names: list[str] | None = None
    code_version: str | None = None


class Snapshot(BaseModel):
    """The paired totals after `rounds` rounds, and the probability of each plotted bin."""

    rounds: int
    total: float
    baseline_total: float | None
    masses: list[list[float]]


class TunerStats(BaseModel):
    """A stream's counters and totals. The aliases are the keys of format 1.

    Attributes
    ----------
    total, baseline_total
        Sums of actual scores. `baseline_total` is None once a round has not been audited.
    unscored_count, baseline_unscored_count
        The runs that gave no score, and so are missing from those sums.
    unpaired_total, baseline_unpaired_total
        The parts of those sums from rounds in which the other run gave no score.
    unscored_segments
        The indices of the segments in the landscape history that gave no score in some round.
    scores
        The minimum and maximum clipped score, which determine the learner's failure penalty.
    gain_range, ceiling_range
        The ranges of the gains, each divided by its ceiling, and of the ceilings.
    chain, starts
        Written by 0.4.0 only: a hash of its instances in order, and that hash by number of rounds.
    pending
        The position on each axis of a suggestion that has not been observed.
    snapshots, stride
        The snapshots for the report, and the number of rounds between two of them.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    rounds: int = 0
    failures: int = 0
    total: float = 0.0
    baseline_total: float | None = 0.0
    scores: tuple[float, float] | None = None
    unscored_count: int = 0
    baseline_unscored_count: int = 0
    unpaired_total: float = 0.0
    baseline_unpaired_total: float = 0.0
    unscored_segments: list[int] = []
    gain_range: ClippingRange = ClippingRange()
    ceiling_range: ClippingRange = ClippingRange()
    chain: str = ""
    starts: dict[int, str] = {}
    pending: list[float] | None = None
    level: GainLevel = GainLevel()
    snapshots: Annotated[list[Snapshot], Field(alias="marks")] = []
    stride: int = 1


class TunerState(BaseModel):
    """The header of ``state.npz``. The aliases are the keys of format 1."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: Literal[1] = 1
    identity: dict[str, str]
    plan: TunerOptions
    stats: Annotated[TunerStats, Field(alias="tally")]
    forecaster_states: Annotated[list[ForecasterState], Field(alias="ledgers")]
    rng: dict[str, Any]


class Dispersion(BaseModel):
    """`k` rounds have a discontinuity within `w` of the optimum; `bound` is the regret bound."""

    w: float
    k: int
    bound: float


class DensityHistory(BaseModel):
    """The probability of each bin of `parameter`, for each entry of a summary's ``history``."""

    parameter: str
    edges: list[float]
    is_log: bool
    masses: list[list[float]]


class SummaryRecord(BaseModel):
    """The summary of the rounds so far. Totals are sums of scores, and a positive regret is a loss.

    Attributes
    ----------
    parameters
        The median of the tuner's current distribution.
    regret, baseline_regret
        The regret against the best fixed configuration in hindsight, and against the baseline;
        None if unknown. `baseline_regret` covers the rounds in which both runs gave a score.
    unscored_count, baseline_unscored_count
        The tuner's and the baseline's runs that gave no score, and are missing from the totals.
    worst_regret
        The regret of running the worst configuration in every round. A larger bound is vacuous.
    dispersion, dispersions
        The dispersion with the smallest bound, and the dispersion for each window width.
    history
        For each snapshot: the number of rounds, the regret, and the regret against the baseline.
    """

    format: Literal[1] = 1
    family: str | None
    options: dict[str, Any]
    metric: Metric
    feedback: Feedback
    forget: bool
    method: str
    rounds: int
    failures: int
    unscored_count: int = 0
    baseline_unscored_count: int = 0
    parameters: DecodedConfiguration
    baseline: DecodedConfiguration
    best_fixed: DecodedConfiguration | None = None
    total: float
    best_fixed_total: float | None = None
    baseline_total: float | None
    regret: float | None = None
    baseline_regret: float | None
    worst_regret: float | None = None
    dispersion: Dispersion | None = None
    dispersions: list[Dispersion] = []
    history: list[tuple[int, float | None, float | None]]
    density: list[DensityHistory]
