"""Branching by a convex combination of two scores (Balcan, Dick, Sandholm and Vitercik 2018)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from algofit.core.errors import InputError
from algofit.core.family import Demo
from algofit.core.space import Choice, Configuration, Real, Space
from algofit.families.mip.scip.settings import compute_priority
from algofit.families.mip.trees.score_comparator import ScoreComparator, ScoreMixingSolver

BranchingScore = Literal["smaller", "larger", "product", "pseudocost", "fractionality"]

_SPACE = Space(
    Choice("rule", ("scip", "mix"), "the branching rule"),
    Real("weight", 0.0, 1.0, 0.5, "the share of the second score", when={"rule": ("mix",)}),
    Choice("tighten", (False, True), "bounds from children that are cut off", {"rule": ("mix",)}),
)


@dataclass(frozen=True)
class BranchMix(ScoreMixingSolver):
    """Make SCIP branch on the maximum of (1 - weight) * first score + weight * second score.

    Parameters
    ----------
    scores
        The two scores. smaller, larger and product are the minimum, maximum and product of the two
        children's strong-branching gains.
    """

    scores: tuple[BranchingScore, BranchingScore] = ("smaller", "larger")

    name: ClassVar = "branch-mix"
    demo: ClassVar = Demo("multi-knapsack", size=15, count=40)

    @property
    def space(self) -> Space:
        """The choice of SCIP's default rule or the mixed rule, and the mixed rule's parameters."""
        if self.scores[0] == self.scores[1]:
            raise InputError(f"`scores` has {self.scores[0]} twice", "give two different scores")
        return _SPACE

    def get_weights(self, configuration: Configuration) -> dict[str, float] | None:
        if "weight" not in configuration:
            return None
        return {"first": 1.0, "weight": float(configuration["weight"])}

    def include_with_comparator(
        self, model: Any, configuration: Configuration, comparator: ScoreComparator
    ) -> None:
        from algofit.families.mip.trees.plugins import MixedRule

        rule = MixedRule(self.scores, bool(configuration["tighten"]), comparator)
        rule.include_in(model, compute_priority(configuration, "branching"))
