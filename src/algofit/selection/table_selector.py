"""Selection from performance tables: a run is simulated from the recorded results."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from algofit.core.errors import InputError
from algofit.core.family import NOT_AN_OPTION
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Configuration, Space
from algofit.networks.selector import (
    PARAMETER,
    SELECTOR,
    SINGLE_BEST,
    Schedule,
    Selector,
    encode_text,
)
from algofit.pieces.landscape import Floats
from algofit.selection.tables import Layout, PerformanceData, Plans, Row, RunsProblem
from algofit.selection.tables.duplicates import RowSummaries
from algofit.selection.tables.performance_data import CRASHED, MISSING, OK
from algofit.selection.tables.sheets import create_table_metric


@dataclass(frozen=True)
class TableSelector:
    """Choose an algorithm from a table's features."""

    layout: Layout | None = field(default=None, metadata=NOT_AN_OPTION)
    selector: Selector | None = field(default=None, metadata=NOT_AN_OPTION)
    digests: tuple[str, ...] = field(default=(), metadata=NOT_AN_OPTION)  # of the input tables
    known_rows: RowSummaries | None = field(default=None, compare=False, metadata=NOT_AN_OPTION)

    name: ClassVar = "selector"
    demo: ClassVar = None
    row: ClassVar = "{feature: value, ...}"

    @property
    def problem(self) -> RunsProblem:
        """The problem whose instances are table rows with the features that the selector uses."""
        required = self.selector.rule.features if self.selector else ()
        return RunsProblem(self.layout, required, self.known_rows)

    @property
    def metric(self) -> Metric:
        """The metric of the training table."""
        return self.layout.metric if self.layout else create_table_metric(True, False)

    @property
    def algorithms(self) -> tuple[str, ...]:
        """The algorithm names of the training table."""
        return self.layout.algorithms if self.layout else ()

    @property
    def space(self) -> Space:
        """The choice of algorithm: the single best, the selector, or one algorithm of the table."""
        return Space(Choice(PARAMETER, (SINGLE_BEST, SELECTOR, *self.algorithms), "what runs"))

    def identity(self) -> object:
        extras = (self.layout.categories, self.layout.default_groups) if self.layout else ()
        return [repr(self.layout), *self.digests, *map(repr, filter(None, extras))]

    def with_selector(self, selector: Selector) -> Self:
        return replace(self, selector=selector)

    def arrays(self) -> dict[str, NDArray[Any]]:
        if not (self.selector and self.layout):
            return {}
        limit_s = self.layout.time_limit_s if self.layout.is_timed else 0  # JSON has no infinity
        layout = TypeAdapter(Layout).dump_json(replace(self.layout, time_limit_s=limit_s))
        rows = self.known_rows.pack_arrays() if self.known_rows else {}
        return self.selector.pack_arrays() | rows | {"layout": encode_text(layout.decode())}

    def with_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> Self:
        layout = TypeAdapter(Layout).validate_json(arrays["layout"].tobytes())
        layout = replace(layout, time_limit_s=layout.time_limit_s or np.inf)
        selector, known_rows = Selector.from_arrays(arrays), RowSummaries.from_arrays(arrays)
        return replace(self, layout=layout, selector=selector, known_rows=known_rows)

    def run(self, data: Row, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        if not self.selector:
            raise InputError(
                "no selector has been learned; pass the output directory of 'algofit select'"
            )
        performance, selector = data.evidence.take_rows([data.number]), self.selector
        chosen = setting[PARAMETER]
        if chosen != SELECTOR:
            algorithm = selector.rule.single_best if chosen == SINGLE_BEST else chosen
            empty_fields = {key: list[str]() for key in ("presolving", "groups", "features")}
            selector = Selector(
                selector.rule.model_copy(update=empty_fields | {"backup": algorithm})
            )
        ((score,), (plan,)), layout = simulate_selector(selector, performance), performance.layout
        steps, chosen = [*selector.rule.presolving, *plan.initial_steps], plan.preferred_algorithm
        message = "".join(f"{name} for {slice_s:g} s, then " for name, slice_s in steps) + plan.then
        if np.isnan(score):
            return Outcome(None, solution=chosen, message=message)
        if layout.is_timed and score < layout.penalty and score <= time_limit_s:
            return Outcome(float(score), "ok", float(score), chosen, message=message)
        status = performance.statuses[0, layout.algorithms.index(plan.then)]
        seconds = min(layout.time_limit_s, time_limit_s) if layout.is_timed else 0.0
        if status == CRASHED:
            return Outcome(None, "crashed", seconds, chosen, message=message)
        if layout.is_timed:
            return Outcome(None, "timeout", seconds, chosen, message=message)
        if status != OK:
            return Outcome(float(score), "timeout", 0.0, chosen, message=f"{message} has no score")
        return Outcome(float(score), solution=chosen, message=message)


def simulate_selector(
    selector: Selector, performance: PerformanceData
) -> tuple[Floats, list[Schedule]]:
    """Return the score and the schedule of `selector` on each row of `performance`.

    The score is NaN for a row that lacks a run of one of the selector's algorithms.
    """
    rule, layout = selector.rule, performance.layout
    columns = [layout.features.index(name) for name in rule.features]
    plans = [selector.choose_schedule(row) for row in performance.features[:, columns]]
    if not set(rule.algorithms) <= set(layout.algorithms):
        return np.full(len(plans), np.nan), plans
    get_index = layout.algorithms.index
    schedule = [(get_index(name), slice_s) for name, slice_s in rule.presolving]
    charged_groups = [
        k
        for k, group in enumerate(layout.groups)
        if not set(columns).isdisjoint(group.columns) or group.name in rule.groups
    ]
    parts = zip(*((get_index(a), first_s, get_index(b)) for a, first_s, b, _ in plans), strict=True)
    scores = performance.simulate_plans(
        schedule, charged_groups, Plans(*(np.c_[list(part)] for part in parts))
    )
    statuses = performance.statuses[:, [*map(get_index, rule.algorithms)]]
    is_incomplete = (statuses == MISSING).any(axis=1)
    return np.where(is_incomplete, np.nan, scores[:, 0]), plans
