"""The branching rule and the cut selector that decide through a :class:`ScoreComparator`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pyscipopt import SCIP_RESULT
from pyscipopt.scip import Cutsel

from algofit.core.errors import InputError
from algofit.families.mip.scip.plugins import LpBranchingRule, run_strong_branching
from algofit.families.mip.trees.score_comparator import ScoreComparator

_MAX_PARALLELISM = 0.1  # maximum cosine between two cuts of a round, as in SCIP's selector


class MixedRule(LpBranchingRule):
    """Branches on the candidate with the largest convex combination of two scores."""

    def __init__(
        self, score_names: Sequence[str], tightens_bounds: bool, comparator: ScoreComparator
    ) -> None:
        self._score_names = score_names
        self._tightens_bounds = tightens_bounds
        self._comparator = comparator

    def include_in(self, model: Any, priority: int) -> None:
        """Register the rule with `model`, at `priority`."""
        _require_not_attached(model, "branching/mix/priority")
        model.includeBranchrule(self, "mix", "mixed by algofit", priority, -1, 1.0)

    def branchexeclp(self, allow_constraints: bool) -> dict[str, int]:
        *lists, _, candidate_count, _ = self.model.getLPBranchCands()
        variables, values, fractions = (items[:candidate_count] for items in lists)
        scores_by_name = {"fractionality": np.minimum(fractions, np.subtract(1, fractions))}
        if "pseudocost" in self._score_names:
            scores_by_name["pseudocost"] = np.array(
                [*map(self.model.getVarPseudocostScore, variables, values, strict=True)]
            )
        if (
            self._tightens_bounds
            or not candidate_count
            or not scores_by_name.keys() >= set(self._score_names)
        ):
            if (
                not candidate_count
                or (children := run_strong_branching(self.model, variables)) is None
            ):
                return {"result": SCIP_RESULT.DIDNOTRUN}
            if self._tightens_bounds and children.is_cut_off.any():
                return {"result": self._tighten_bounds(variables, values, children.is_cut_off)}
            gains = children.gains
            scores_by_name |= {
                "smaller": gains.min(1),
                "larger": gains.max(1),
                "product": gains.prod(1),
            }
        scores = np.column_stack([scores_by_name[name] for name in self._score_names])
        if set(self._score_names) != {"smaller", "larger"}:  # their units differ
            scores /= np.maximum(scores.max(axis=0), 1e-300)
        first, second = self._comparator.round_scores(scores).T
        self.model.branchVar(
            variables[self._comparator.select_best(np.column_stack([first, second - first]))]
        )
        return {"result": SCIP_RESULT.BRANCHED}

    def _tighten_bounds(self, variables: list[Any], values: list[float], is_cut_off: Any) -> int:
        """Tighten the bounds of `variables` to exclude cut-off children; return SCIP's result.

        The result does not depend on the weight.
        """
        if is_cut_off.all(axis=1).any():
            return int(SCIP_RESULT.CUTOFF)
        for variable, value, (down, up) in zip(variables, values, is_cut_off, strict=True):
            if down:
                self.model.chgVarLb(variable, math.ceil(value))
            elif up:
                self.model.chgVarUb(variable, math.floor(value))
        return int(SCIP_RESULT.REDUCEDDOM)


class MixedSelector(Cutsel):  # type: ignore[misc]
    """Greedily selects the best cut, and discards the cuts that are too parallel to it."""

    def __init__(self, comparator: ScoreComparator) -> None:
        self._comparator = comparator

    def include_in(self, model: Any, priority: int) -> None:
        """Register the selector with `model`, at `priority`."""
        _require_not_attached(model, "cutselection/mix/priority")
        model.includeCutsel(self, "mix", "mixed by algofit", priority)

    def cutselselect(
        self, cuts: list[Any], forced_cuts: list[Any], is_root: bool, max_count: int
    ) -> dict[str, Any]:
        scores = self._comparator.round_scores(np.array(list(map(self._compute_scores, cuts))))
        selected: list[int] = []
        remaining = [
            k
            for k, cut in enumerate(cuts)
            if all(self._are_near_orthogonal(cut, forced_cut) for forced_cut in forced_cuts)
        ]
        while remaining and len(selected) < max_count:
            selected.append(remaining.pop(self._comparator.select_best(scores[remaining])))
            remaining = [
                k for k in remaining if self._are_near_orthogonal(cuts[k], cuts[selected[-1]])
            ]
        order = [*selected, *sorted(set(range(len(cuts))).difference(selected))]
        ordered = [cuts[k] for k in order]
        return {"cuts": ordered, "nselectedcuts": len(selected), "result": SCIP_RESULT.SUCCESS}

    def _compute_scores(self, cut: Any) -> list[float]:
        """Return the efficacy, objective parallelism, integer support and cutoff distance of `cut`.

        Without an incumbent, the directed cutoff distance equals the efficacy, as in SCIP.
        """
        model = self.model
        efficacy = cutoff = model.getCutEfficacy(cut)
        if model.getNSols():
            cutoff = max(model.getCutLPSolCutoffDistance(cut, model.getBestSol()), efficacy)
        support = model.getRowNumIntCols(cut) / max(cut.getNNonz(), 1)
        return [
            efficacy,
            model.getRowObjParallelism(cut),
            support,
            min(cutoff, 1e3 * abs(efficacy)),
        ]

    def _are_near_orthogonal(self, cut: Any, other: Any) -> bool:
        return bool(self.model.getRowParallelism(cut, other) <= _MAX_PARALLELISM)


def _require_not_attached(model: Any, parameter: str) -> None:
    try:
        model.getParam(parameter)
    except KeyError:
        return
    raise InputError("the model already has this plug-in; call attach only once per model")
