"""The family that selects among fitted algorithms and runs the selected one."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.family import NOT_AN_OPTION
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.problem import Problem
from algofit.core.redaction import redact_text
from algofit.core.space import Choice, Configuration, Space
from algofit.networks.selector import BASELINE, PARAMETER, SELECTOR, SINGLE_BEST, Selector
from algofit.problems.anything import AnyFile
from algofit.runs.capabilities import get_capabilities
from algofit.runs.user_family import PAR10_CPU_TIME
from algofit.selection import features as built_in
from algofit.selection.members import (
    FeatureFunction,
    Member,
    map_stored_names,
    pack_members,
    unpack_members,
)


@dataclass(frozen=True)
class Portfolio:
    """Compute an instance's features, choose among fits, and run one."""

    members: tuple[Member, ...] = field(default=(), metadata=NOT_AN_OPTION)
    baseline: Member | None = field(default=None, metadata=NOT_AN_OPTION)
    feature_function: FeatureFunction | None = field(default=None, metadata=NOT_AN_OPTION)
    selector: Selector | None = field(default=None, metadata=NOT_AN_OPTION)

    name: ClassVar = "portfolio"
    demo: ClassVar = None

    def with_members(
        self,
        members: Sequence[Member],
        baseline: Member | None = None,
        features: Callable[[Any], Any] | str | None = None,
    ) -> Self:
        """Return a portfolio of `members`, with the user's feature function `features`, if any.

        `baseline` is never selected. If it is None, the single best member is the baseline.
        """
        first = members[0].family
        for member in members:
            metric, first_metric = member.family.metric, first.metric
            has_same_metric = metric.kind == first_metric.kind and metric.sign == first_metric.sign
            if not (has_same_metric and _has_same_input_type(member, members[0])):
                hint = "give algorithms for one kind of instance, with one metric"
                raise InputError(f"{member.name} and {members[0].name} are not comparable; {hint}")
        baseline = baseline and replace(baseline, name=BASELINE)
        feature_function = None if features is None else FeatureFunction.from_code(features)
        return replace(
            self, members=tuple(members), baseline=baseline, feature_function=feature_function
        )

    @property
    def problem(self) -> Problem:
        """The problem of the members."""
        return self.members[0].family.problem if self.members else AnyFile()

    @property
    def metric(self) -> Metric:
        """The metric of the members."""
        return self.members[0].family.metric if self.members else PAR10_CPU_TIME

    @property
    def algorithms(self) -> list[str]:
        """The members' names."""
        return [member.name for member in self.members]

    @property
    def space(self) -> Space:
        """The choice of algorithm: the baseline, the single best, the selector or one member."""
        values = (SINGLE_BEST, SELECTOR, *self.algorithms)
        choices = (BASELINE, *values) if self.baseline else values
        return Space(Choice(PARAMETER, choices, "what runs"))

    @property
    def _members_and_baseline(self) -> list[Member]:
        return [*self.members, *filter(None, [self.baseline])]

    def identity(self) -> object:
        return [
            [member.compute_identity() for member in self._members_and_baseline],
            self.feature_function and self.feature_function.compute_version(),
        ]

    def with_selector(self, selector: Selector) -> Self:
        return replace(self, selector=selector)

    def arrays(self) -> dict[str, NDArray[Any]]:
        if not self.selector:
            return {}
        return self.selector.pack_arrays() | pack_members(
            self._members_and_baseline, self.feature_function
        )

    def with_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> Self:
        members, feature_function = unpack_members(arrays)
        baseline = members.pop() if members[-1].name == BASELINE else None
        return type(self)(tuple(members), baseline, feature_function, Selector.from_arrays(arrays))

    def codes(self, unnamed: bool = False) -> list[str]:
        parts: list[Member | FeatureFunction] = [
            *self._members_and_baseline,
            *filter(None, [self.feature_function]),
        ]
        return list(
            dict.fromkeys(p.code for p in parts if p.code and not (unnamed and p.is_runnable))
        )

    def with_codes(self, codes: Sequence[object]) -> Self:
        code_by_name = map_stored_names(codes, self.codes())
        for name in code_by_name.keys() - set(self.codes()):
            stored_codes = ", ".join(self.codes()) or "no user code"
            raise InputError(f"this fit does not run {name}; it runs {stored_codes}")
        members = tuple(member.with_codes(code_by_name) for member in self.members)
        baseline = self.baseline and self.baseline.with_codes(code_by_name)
        feature_function = self.feature_function
        if feature_function and feature_function.code in code_by_name:
            feature_function = FeatureFunction.from_code(code_by_name[feature_function.code])
        return replace(self, members=members, baseline=baseline, feature_function=feature_function)

    def list_named_paths(self) -> list[Path]:
        """Return the paths that the members' command lines may name."""
        families = (member.family for member in self._members_and_baseline)
        return [path for f in families for path in get_capabilities(f).list_named_paths()]

    def inspect(self, data: Any) -> None:
        if not (self.feature_function or built_in.detect_instance_kind(data)):
            raise InputError("it has no built-in features", "give `features=FILE.py:FUNCTION`")
        if inspect_instance := get_capabilities(self.members[0].family).inspect_instance:
            inspect_instance(data)

    def describe(self, data: Any) -> list[tuple[str, dict[str, float], float]]:
        return list(self._compute_timed_features(data, None))

    def run(self, data: Any, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        members = {member.name: member for member in self._members_and_baseline}
        chosen = str(setting[PARAMETER])
        if chosen in members:
            return members[chosen].run(data, seed, time_limit_s)
        if not self.selector:
            raise InputError(
                "no selector has been learned; pass the output directory of 'algofit select'"
            )
        steps = [(self.selector.rule.single_best, math.inf)] if chosen == SINGLE_BEST else None
        elapsed_s, error_messages, start = 0.0, list[str](), self._read_clock()
        for name, slice_s in steps or self._iterate_schedule(data, self.selector, error_messages):
            elapsed_s += self._read_clock() - start
            charged_s = elapsed_s if self.metric.kind == "time" else 0.0
            remaining_s = max(time_limit_s - charged_s, 1e-3)
            outcome = members[name].run(data, seed, min(slice_s, remaining_s))
            if outcome.status == "ok" or slice_s >= remaining_s:
                break
            elapsed_s, start = elapsed_s + outcome.seconds, self._read_clock()
        is_charged = self.metric.kind == "time" and outcome.score is not None
        return replace(
            outcome,
            score=(outcome.score or 0) + elapsed_s if is_charged else outcome.score,
            seconds=outcome.seconds + elapsed_s,
            message=": ".join(filter(None, [f"ran {name}", *error_messages, outcome.message])),
        )

    def _iterate_schedule(
        self, data: Any, selector: Selector, error_messages: list[str]
    ) -> Iterator[tuple[str, float]]:
        """Yield each algorithm to run with its time slice. Features are computed after presolving.

        A failure of the feature computation is appended to `error_messages`.
        """
        rule, by_name = selector.rule, dict[str, float]()
        yield from rule.presolving
        try:
            for _, values, _ in (
                self._compute_timed_features(data, rule.groups) if rule.groups else ()
            ):
                by_name |= values
        except Exception as error:  # a user function may raise anything; the backup then runs
            error_messages.append(f"feature computation failed ({redact_text(str(error))})")
        features = np.array([by_name.get(name, math.nan) for name in rule.features])
        plan = selector.choose_schedule(features)
        yield from plan.initial_steps
        yield plan.then, math.inf

    def _compute_timed_features(
        self, data: Any, groups: Sequence[str] | None
    ) -> Iterator[tuple[str, dict[str, float], float]]:
        kind, start = built_in.detect_instance_kind(data), self._read_clock()
        if self.feature_function:
            feature_groups = self.feature_function.compute_features(data)
        elif kind:
            feature_groups = built_in.compute_features(kind, data, groups or built_in.GROUPS[kind])
        else:
            raise InputError("it has no built-in features")
        for group, values in feature_groups:
            yield group, values, self._read_clock() - start
            start = self._read_clock()

    def _read_clock(self) -> float:
        """Return the feature clock: wall time for user code, which may run a subprocess."""
        return time.perf_counter() if self.feature_function else time.thread_time()


def _has_same_input_type(member: Member, other: Member) -> bool:
    kinds = type(member.family.problem), type(other.family.problem)
    return kinds[0] is kinds[1] or all(issubclass(kind, AnyFile) for kind in kinds)
