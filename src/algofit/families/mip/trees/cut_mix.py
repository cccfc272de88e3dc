"""Selecting cuts by a weighted sum of scores (Balcan, Prasad, Sandholm and Vitercik 2021)."""

from dataclasses import dataclass
from typing import Any, ClassVar

from algofit.core.errors import InputError
from algofit.core.family import Demo
from algofit.core.space import Choice, Configuration, Real, Space
from algofit.families.mip.scip.settings import compute_priority
from algofit.families.mip.trees.score_comparator import ScoreComparator, ScoreMixingSolver
from algofit.families.mip.trees.solver import MAX_COUNT, PURE_BRANCH_AND_BOUND

_DEFAULT_WEIGHTS = {
    "efficacy": (1.0, "how far a cut is from the LP's solution"),
    "parallelism": (0.1, "how parallel it is to the objective"),
    "support": (0.1, "the share of its variables that are integers"),
    "cutoff": (0.0, "how far it is towards the best solution"),
}


@dataclass(frozen=True)
class CutMix(ScoreMixingSolver):
    """Make SCIP select the cuts with the largest weighted sum of four scores.

    Parameters
    ----------
    rounds
        The number of separation rounds at the root node. Ignored with --baseline.
    cuts
        The maximum number of cuts per round. Ignored with --baseline.
    """

    rounds: int = 3
    cuts: int = 3

    name: ClassVar = "cut-mix"
    demo: ClassVar = Demo("multi-knapsack", size=15, count=40)
    space: ClassVar = Space(
        Choice("selector", ("scip", "mix"), "how cuts are selected"),
        *(
            Real(name, 0.0, 1.0, default, about, when={"selector": ("mix",)})
            for name, (default, about) in _DEFAULT_WEIGHTS.items()
        ),
    )

    def __post_init__(self) -> None:
        if not all(1 <= count <= MAX_COUNT for count in (self.rounds, self.cuts)):
            raise InputError(f"`rounds` and `cuts` must be 1 to {MAX_COUNT:,}")

    @property
    def base_parameters(self) -> Configuration:
        """Few cuts at the root, so that selection matters, and rounding to find an incumbent."""
        limits = {"separating/maxroundsroot": self.rounds, "separating/maxcutsroot": self.cuts}
        return (
            PURE_BRANCH_AND_BOUND
            | limits
            | {"separating/poolfreq": -1, "heuristics/simplerounding/freq": 0}
        )

    def get_weights(self, configuration: Configuration) -> dict[str, float] | None:
        is_mixed = configuration["selector"] == "mix"
        return {name: float(configuration[name]) for name in _DEFAULT_WEIGHTS} if is_mixed else None

    def include_with_comparator(
        self, model: Any, configuration: Configuration, comparator: ScoreComparator
    ) -> None:
        from algofit.families.mip.trees.plugins import MixedSelector

        MixedSelector(comparator).include_in(model, compute_priority(configuration, "cutselection"))
