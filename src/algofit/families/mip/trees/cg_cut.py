"""One cut at the root, with tuned multipliers (Balcan, Prasad, Sandholm and Vitercik 2021)."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from itertools import chain
from typing import Any, ClassVar, Literal, Self

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import Demo
from algofit.core.space import Configuration, Real, Space, Value
from algofit.families.mip.trees.cuts import ConstraintRows, Cut
from algofit.families.mip.trees.solver import TreeSolver
from algofit.pieces.landscape import Landscape
from algofit.problems.mip.files import ProgramFile
from algofit.problems.mip.validation import LOSSLESS_READING, load_model

_MAX_ROWS = 1000
_SWEEP_TIME_LIMIT_S = 0.5
_CONSTRAINT_NAME = "algofit_cut"


@dataclass(frozen=True)
class CgCut(TreeSolver):
    """Add one Chvátal-Gomory cut at SCIP's root node, with a tuned multiplier for each row.

    Parameters
    ----------
    cut
        The type of cut. gomory, the Gomory mixed-integer cut, supports continuous variables and is
        tuned by racing.
    rows
        The number of linear rows in every instance. Default: that of the first training instance.
    """

    cut: Literal["chvatal", "gomory"] = "chvatal"
    rows: int | None = None

    name: ClassVar = "cg-cut"
    demo: ClassVar = Demo("jeroslow", size=11, count=30)

    @cached_property
    def space(self) -> Space:
        """One multiplier for each row. The baseline is all zeros, which adds no cut."""
        if not 1 <= (row_count := 1 if self.rows is None else self.rows) <= _MAX_ROWS:
            cause = f"a cut supports 1 to {_MAX_ROWS:,} rows, not {row_count:,}"
            raise InputError(cause, "use instances with a row count in that range")
        low, decimals = (0.0, None) if self.cut == "chvatal" else (-1.0, 6)
        names = (f"row{index + 1}" for index in range(row_count))
        return Space(
            *(Real(n, low, 1.0, 0.0, "a row's multiplier", decimals=decimals) for n in names)
        )

    def shaped(
        self, datas: Sequence[ProgramFile], given: Mapping[str, Value]
    ) -> tuple[Self, Configuration]:
        if self.rows is not None:
            return self, {}
        try:
            model = load_model(datas[0], LOSSLESS_READING)
        except InputError as error:
            raise InputError(f"{datas[0].path}: {error}") from None
        return replace(self, rows=sum(row.isLinearType() for row in model.getConss())), {}

    def inspect(self, data: ProgramFile) -> None:
        self._read_rows(load_model(data))

    def include_plugin(self, model: Any, configuration: Configuration) -> None:
        if any(row.name == _CONSTRAINT_NAME and not row.isChecked() for row in model.getConss()):
            raise InputError("the model already has this cut; call attach only once per model")
        rows, multipliers = self._read_rows(model), self._get_multipliers(configuration)
        compute_cut = (
            rows.compute_chvatal_gomory_cut
            if self.cut == "chvatal"
            else rows.compute_mixed_integer_cut
        )
        _add_cut(model, compute_cut(multipliers))

    def landscape(
        self, data: ProgramFile, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        rows = self._read_rows(self._prepare_model(data, setting, 0))
        deadline_s = time.process_time() + _SWEEP_TIME_LIMIT_S

        @cache
        def solve_with_cut(cut: Cut) -> float:
            model = self._prepare_model(data, setting, 0)
            _add_cut(model, cut)
            return self._solve_and_score(model)

        def compute_tree_size(point: float) -> float:
            return solve_with_cut(
                rows.compute_chvatal_gomory_cut(self._get_multipliers(setting | {name: point}))
            )

        row_index, edges, interior_sizes = int(name.removeprefix("row")) - 1, [low], []
        for breakpoint_value in chain(
            rows.iterate_breakpoints(self._get_multipliers(setting), row_index, low, high),
            [Fraction(high)],
        ):
            # A breakpoint that is not representable as a float takes effect at the next float.
            edge = (
                float(breakpoint_value)
                if float(breakpoint_value) >= breakpoint_value
                else math.nextafter(breakpoint_value, 2)
            )
            if edge > edges[-1]:
                interior_sizes.append(compute_tree_size(edges[-1] / 2 + edge / 2))
                edges.append(edge)
            if interior_sizes and time.process_time() > deadline_s:
                break
        edge_sizes = np.array(list(map(compute_tree_size, edges)))
        return Landscape(
            np.array(edges), np.c_[interior_sizes], edge_sizes, edges[-1] == high
        ).merge_equal_pieces()

    def _read_rows(self, model: Any) -> ConstraintRows:
        rows = ConstraintRows.from_model(model, self.cut == "gomory")
        expected_count = len(list(self.space))
        if len(rows.rows) != expected_count:
            hint = "use instances with equal row counts"
            counts = f"{len(rows.rows):,}, not {expected_count:,}"
            raise InputError(f"the model's number of linear rows is {counts}; {hint}")
        return rows

    def _get_multipliers(self, configuration: Configuration) -> list[float]:
        return [float(configuration[parameter.name]) for parameter in self.space]


def _add_cut(model: Any, cut: Cut | None) -> None:
    """Add `cut` to `model`, unless it is trivial or has a number that SCIP treats as infinite."""
    from pyscipopt import quicksum

    if not cut or max(map(abs, [*cut.coefficients, cut.bound])) >= model.infinity():
        return
    if any(cut.coefficients) or cut.bound < 0:
        terms = zip(cut.coefficients, model.getVars(), strict=True)
        model.addCons(
            quicksum(a * x for a, x in terms if a) <= cut.bound, _CONSTRAINT_NAME, check=False
        )
