"""The learned branching rule and its sample collector, as PySCIPOpt plug-ins."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyscipopt import SCIP_PARAMSETTING, SCIP_RESULT, SCIP_STAGE, Model

from algofit.core.errors import InputError
from algofit.core.family import Weights
from algofit.families.mip.branching.diving import DivingHeuristic
from algofit.families.mip.branching.features import observe_table
from algofit.families.mip.branching.graph import observe_graph
from algofit.families.mip.branching.library import (
    branch_on_candidate,
    get_scip_address,
    has_candidates,
)
from algofit.families.mip.scip.plugins import LpBranchingRule, run_strong_branching
from algofit.families.mip.scip.settings import PRIORITY
from algofit.networks.samples import Observation, Sample

type Observer = Callable[[int], Observation]
"""Takes the address of a SCIP instance, and returns the features of its current node."""

_SAMPLING_RATE = 1.5  # a tree of n nodes yields about 2 * _SAMPLING_RATE * sqrt(n) samples
_MAX_SAMPLE_BYTES = 2**28  # per solve

OBSERVERS: dict[str, Observer] = {"mlp": observe_table, "gcnn": observe_graph}


class LearnedRule(LpBranchingRule):
    """Branches on the candidate with the highest score. The scores cannot change the optimum."""

    def __init__(self, observe: Observer, compute_scores: Callable[[Any], Any]) -> None:
        self._observe, self._compute_scores = observe, compute_scores

    def include_in(self, model: Any, priority: int = PRIORITY) -> None:
        """Register the rule with `model`, at `priority`."""
        model.includeBranchrule(self, "learned", "learned by algofit", priority, -1, 1.0)
        self._scip = get_scip_address(model)
        self.model = None  # a reference cycle would keep the user's model in memory

    def branchexeclp(self, allow_constraints: bool) -> dict[str, int]:
        if not has_candidates(self._scip):
            return {"result": SCIP_RESULT.DIDNOTRUN}
        observation = self._observe(self._scip)
        has_branched = branch_on_candidate(
            self._scip, observation.candidates[self._compute_scores(observation).argmax()]
        )
        return {"result": SCIP_RESULT.BRANCHED if has_branched else SCIP_RESULT.DIDNOTRUN}


class SampleCollector(LpBranchingRule):
    """Records strong-branching scores at random nodes, and leaves branching to the next rule."""

    def __init__(self, observe: Observer, rng: np.random.Generator) -> None:
        self._observe, self._rng = observe, rng
        self._sample_bytes = 0
        self.samples: list[Sample] = []

    def include_in(self, model: Any, priority: int = PRIORITY) -> None:
        """Register the collector with `model`, to run just before the rule at `priority`."""
        model.includeBranchrule(self, "collector", "samples for algofit", priority + 1, -1, 1.0)

    def branchexeclp(self, allow_constraints: bool) -> dict[str, int]:
        model = self.model
        is_sampled = self._rng.random() * np.sqrt(model.getNNodes() + 4) < _SAMPLING_RATE
        if is_sampled and has_candidates(get_scip_address(model)):
            observation = self._observe(get_scip_address(model))
            expert_scores = compute_strong_branching_scores(model, observation.candidates)
            if expert_scores is not None and expert_scores.min() < expert_scores.max():
                self.samples.append(Sample(observation, expert_scores))
                self._sample_bytes += self.samples[-1].nbytes
                if self._sample_bytes > _MAX_SAMPLE_BYTES:
                    model.interruptSolve()
        return {"result": SCIP_RESULT.DIDNOTRUN}


def compute_strong_branching_scores(
    model: Any, candidates: NDArray[np.int64]
) -> NDArray[np.float64] | None:
    """Return the product of the two child gains for each of `candidates`; None if an LP fails."""
    variables = model.getLPBranchCands()[0]
    children = run_strong_branching(model, [variables[k] for k in candidates])
    return None if children is None else children.gains.prod(axis=1)


def include_learned_rule(
    model: Any, network_kind: str, weights: Weights, uses_diving: bool, priority: int
) -> None:
    """Register the rule with `weights` in `model`, and the diving heuristic if `uses_diving`."""
    if model.getStage() > SCIP_STAGE.PROBLEM:
        raise InputError(
            "the model is already transformed; attach before solving, or call freeTransform()"
        )
    try:
        model.getParam("branching/learned/priority")
    except KeyError:
        compile_kernels(network_kind)
        rule = LearnedRule(OBSERVERS[network_kind], lambda observation: observation.scores(weights))
        rule.include_in(model, priority)
        if uses_diving:
            DivingHeuristic().include_in(model)
    else:
        raise InputError("the model already has a learned rule; call attach only once per model")


@cache
def compile_kernels(network_kind: str) -> None:
    """Compile or load the kernels by solving a tiny program, so that no timed solve does."""
    model = Model()
    model.hideOutput()
    for set_emphasis in (model.setPresolve, model.setSeparating, model.setHeuristics):
        set_emphasis(SCIP_PARAMSETTING.OFF)
    variables = [model.addVar(vtype="B", obj=cost) for cost in (1, 1.1, 1.2)]
    for k in range(3):
        model.addCons(variables[k - 1] + variables[k] >= 1)
    LearnedRule(OBSERVERS[network_kind], lambda observation: np.zeros(1)).include_in(model)
    DivingHeuristic().include_in(model)
    model.optimize()
