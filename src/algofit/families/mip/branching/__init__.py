"""SCIP with a learned branching rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import NOT_AN_OPTION, Demo, Weights
from algofit.core.space import Choice, Configuration, Space, Value
from algofit.families.mip.scip import Scip
from algofit.families.mip.scip.adapter import require_checked_scip, solve_model
from algofit.families.mip.scip.settings import cap_priorities, compute_priority
from algofit.families.mip.scip.space import EARLY_RESTART, LOW_OVERHEAD, NO_HEURISTICS, SPACE
from algofit.networks.samples import Sample
from algofit.problems.mip.files import ProgramFile

if TYPE_CHECKING:  # not imported at run time, to keep worker start-up fast
    from algofit.jobs.fit import Fit
    from algofit.jobs.plan import SearchPlan

RULE_PARAMETER, DIVING_PARAMETER = "rule", "lookahead_diving"
NO_RULE = "none"


@dataclass(frozen=True)
class Branching(Scip):
    """A learned branching rule for SCIP, on top of a tuned configuration.

    Parameters
    ----------
    model
        The network architecture. mlp is a small perceptron on look-ahead features. gcnn is the
        graph network of Gasse et al., whose training requires PyTorch.
    """

    model: Literal["mlp", "gcnn"] = "mlp"
    networks: Mapping[str, Weights] = field(
        default_factory=dict, kw_only=True, repr=False, compare=False, metadata=NOT_AN_OPTION
    )

    name: ClassVar = "branching"
    demo: ClassVar = Demo("auction", size=60, count=50)

    @property
    def space(self) -> Space:  # type: ignore[override]
        """SCIP's parameters, the choice of branching network, and the diving heuristic."""
        return _build_space(tuple(self.networks))

    def with_networks(self, networks: Mapping[str, Weights]) -> Self:
        return replace(self, networks=networks)

    def create_search_plan(self, start: Fit | None) -> SearchPlan:
        from algofit.families.mip.branching.models import get_network_kind
        from algofit.learning.imitation import create_imitation_plan

        return create_imitation_plan(start, get_network_kind(self.model))

    def network_in(self, setting: Configuration) -> str | None:
        rule = setting.get(RULE_PARAMETER, NO_RULE)
        return None if rule == NO_RULE else str(rule)

    def presets_with(self, network: str) -> list[Configuration]:
        rule_only: Configuration = {RULE_PARAMETER: network}
        with_diving: Configuration = rule_only | {DIVING_PARAMETER: True}
        no_heuristics = with_diving | NO_HEURISTICS
        return [
            no_heuristics,
            no_heuristics | EARLY_RESTART,
            no_heuristics | LOW_OVERHEAD,
            rule_only,
            with_diving,
        ]

    def parse(self, name: str, value: Value) -> Value:
        if name == RULE_PARAMETER and value != NO_RULE and not self.networks:
            raise InputError(
                f"{RULE_PARAMETER}={value} names no trained network; set it when you run the fit"
            )
        if name in (RULE_PARAMETER, DIVING_PARAMETER):
            return self.space[name].parse_value(value)
        return super().parse(name, value)

    def inspect(self, data: ProgramFile) -> None:
        require_checked_scip()  # fail before tuning consumes any budget
        super().inspect(data)

    def attach(self, solver: Any, setting: Configuration) -> None:
        super().attach(solver, setting)
        self._include_rule(solver, setting)

    def usage(self, folder: str) -> dict[str, str]:
        return {
            "PySCIPOpt": f"algofit.load({folder!r}).attach(model)",
            "SCIP, without the rule": super().usage(folder)["SCIP"],
        }

    def demonstrate(
        self, data: ProgramFile, setting: Configuration, seed: int, time_limit_s: float
    ) -> list[Sample]:
        from algofit.families.mip.branching.plugins import OBSERVERS, SampleCollector

        self.warm_up()
        model = self.prepare_model(data, setting, seed)
        collector = SampleCollector(OBSERVERS[self.model], np.random.default_rng(seed))
        collector.include_in(model, _reserve_priority(model, setting))
        solve_model(model, time_limit_s)
        model.free()
        return collector.samples

    def warm_up(self) -> None:
        from algofit.families.mip.branching.plugins import compile_kernels

        compile_kernels(self.model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.networks:  # compile while a worker unpickles the family, outside any timed run
            self.warm_up()

    def prepare_model(self, program: ProgramFile, setting: Configuration, seed: int) -> Any:
        model = super().prepare_model(program, setting, seed)
        self._include_rule(model, setting)
        return model

    def _include_rule(self, model: Any, configuration: Configuration) -> None:
        if network := self.network_in(configuration):
            from algofit.families.mip.branching.plugins import include_learned_rule

            priority = _reserve_priority(model, configuration)
            include_learned_rule(
                model,
                self.model,
                self.networks[network],
                bool(configuration.get(DIVING_PARAMETER)),
                priority,
            )

    def _expand_switches(self, configuration: Configuration) -> Configuration:
        return super()._expand_switches(
            {n: v for n, v in configuration.items() if n not in (RULE_PARAMETER, DIVING_PARAMETER)}
        )


def _reserve_priority(model: Any, configuration: Configuration) -> int:
    """Cap the rules' priorities from `configuration` in `model`, and return a higher priority."""
    model.setParams(cap_priorities(configuration, "branching"))
    return compute_priority(configuration, "branching")


@cache
def _build_space(network_names: tuple[str, ...]) -> Space:
    """Return SCIP's space, extended so that one of `network_names` can replace its rule."""
    without_network = {RULE_PARAMETER: (NO_RULE,)}
    return Space(
        Choice(RULE_PARAMETER, (NO_RULE, *network_names), "the learned branching rule"),
        Choice(
            DIVING_PARAMETER,
            (False, True),
            "diving with the rule's look-ahead",
            {RULE_PARAMETER: network_names},
        ),
        *(replace(p, when=without_network) if p.name == "branching" else p for p in SPACE),
    )
