"""Models with two or three costs, optimized by enumerating regions of constant alignment."""

from dataclasses import replace
from itertools import combinations
from typing import ClassVar

import numpy as np

from algofit.core.errors import InputError
from algofit.core.space import Choice, Configuration, Real
from algofit.families.align.lanes import EXTEND, MISMATCH, OPEN
from algofit.families.align.locality import Background
from algofit.families.align.model import MAX_WEIGHT, Range, ScoringModel, compare_with_baseline
from algofit.families.align.plane import CostSlice, optimize_slice
from algofit.families.align.scoring import Scoring
from algofit.pieces.optimum import Chart, Optimum, Sample

_CORNER_STEPS = 10


class GapCostModel(ScoringModel):
    """Gap opening and extension costs under a fixed substitution matrix, optimized exactly."""

    _COLUMNS: ClassVar = {"gap_open": OPEN, "gap_extend": EXTEND}

    def build_scoring(self, configuration: Configuration) -> Scoring:
        costs = {column: float(configuration[name]) for name, column in self._COLUMNS.items()}
        gaps = costs[OPEN], costs[EXTEND]
        return Scoring(self.matrix, (costs.get(MISMATCH, 0.0), *gaps, *gaps), self.local)

    def get_search_ranges(self) -> dict[str, Range]:
        """Return the search range of each cost, by parameter name."""
        return {
            name: self._compute_column_ranges()[column] for name, column in self._COLUMNS.items()
        }

    def compute_safe_ranges(self) -> dict[str, Range]:
        """Return data-independent cost ranges. In local mode, they keep alignments local."""
        if not self.local:
            return self.get_search_ranges()
        background = Background.make_typical(self.is_protein and self.matrix is not None)
        return self._restrict_to_local(
            self.get_search_ranges(), self.space.build_configuration(), background
        )

    def find_optimum(self, sample: Sample) -> Optimum:
        names = self._select_search_parameters([p.name for p in sample.space.free])
        baseline = sample.space.build_configuration()
        ranges = {name: self.get_search_ranges()[name] for name in names}
        background = Background(sample.datas) if self.local else None
        if background:
            ranges = self._restrict_to_local(ranges, baseline, background)
        configuration, accuracy, integer_configuration = baseline, -1.0, None
        for plane_names in list(combinations(names, min(len(names), 2)))[::-1]:
            plane = CostSlice(
                self.build_scoring(configuration),
                {self._COLUMNS[name]: ranges[name] for name in plane_names},
            )
            best = optimize_slice(plane, sample)
            if best.integer_point and not integer_configuration:
                integer_configuration = baseline | dict(
                    zip(plane_names, best.integer_point, strict=True)
                )
            if best.accuracy > accuracy:
                configuration = configuration | dict(zip(plane_names, best.point, strict=True))
                accuracy = best.accuracy

        if (
            background
            and integer_configuration
            and not background.is_local(self.build_scoring(integer_configuration))
        ):
            integer_configuration = None
        if background and not background.is_local(self.build_scoring(configuration)):
            inexact_reason = "the best costs align unrelated sequences too, so the baseline is kept"
            return replace(
                compare_with_baseline(sample, self.get_aligner, baseline, best.pair_indices),
                doubt=inexact_reason,
            )

        result = compare_with_baseline(sample, self.get_aligner, configuration, best.pair_indices)
        range_texts = (f"{name} from {low:g} to {high:g}" for name, (low, high) in ranges.items())
        result = replace(
            result,
            whole=integer_configuration,
            notes=[f"The search covered {' and '.join(range_texts)}."],
        )
        if len(names) == 2:
            chart = Chart(
                ranges,
                best.binned_accuracies.round(6).tolist(),
                best.region_count,
                self._get_reference_points(),
            )
            result = replace(result, chart=chart)
        if result.compared:
            coverage = f"{result.compared:,} of the {len(sample.datas):,} training pairs"
            return replace(result, doubt=f"the budget allowed {coverage}")
        if len(names) > 2:
            return replace(result, doubt="only two of the three costs were optimized at a time")
        inexact_reason = (
            "" if best.is_exact else "the budget ended first, so it is the best of a grid"
        )
        return replace(result, promised=max(accuracy, result.baseline), doubt=inexact_reason)

    def _restrict_to_local(
        self, ranges: dict[str, Range], baseline: Configuration, background: Background
    ) -> dict[str, Range]:
        """Return `ranges` with the lower bounds raised until alignments are local in the whole box.

        Higher costs only shorten alignments, so it suffices to test the lowest corner. That corner
        moves towards `baseline`, and from there towards the upper bounds.
        """
        lows, highs = np.array(list(ranges.values()), float).reshape(-1, 2).T
        middle = np.clip(np.array([baseline[name] for name in ranges], float), lows, highs)
        path = [
            *np.linspace(lows, middle, _CORNER_STEPS + 1)[1:],
            *np.linspace(middle, highs, _CORNER_STEPS + 1)[1:],
        ]
        for corner in [lows, *np.round(path, 1)]:
            clipped = np.where(corner < highs, np.maximum(corner, lows), lows).tolist()
            costs = dict(zip(ranges, clipped, strict=True))
            if background.is_local(self.build_scoring(baseline | costs)):
                return {name: (costs[name], high) for name, (_, high) in ranges.items()}
        return ranges

    def _select_search_parameters(self, free: list[str]) -> list[str]:
        return free

    def _compute_column_ranges(self) -> dict[int, Range]:
        opens, extends = ((4, 20), (0, 3)) if self.is_protein else ((1, 20), (0, 4))
        if self.text and self.matrix:  # a user's matrix may have another scale
            scale = np.median(self.matrix.scores.diagonal()) / (5 if self.is_protein else 2)
            opens, extends = (
                (int(low * min(scale, 1)), int(np.ceil(high * max(scale, 1))))
                for low, high in (opens, extends)
            )
        return {OPEN: self.opens or opens, EXTEND: self.extends or extends}

    def _get_reference_points(self) -> dict[str, Range]:
        if self.text:
            return {}
        return {"BLAST": (11, 1), "needle": (9.5, 0.5)} if self.is_protein else {"BLAST": (5, 2)}


class CountModel(GapCostModel):
    """Scores the match count minus mismatch, indel and gap costs (Gusfield et al. 1994)."""

    _COLUMNS: ClassVar = {"mismatch": MISMATCH, "gap": OPEN, "indel": EXTEND}
    matrix: ClassVar = None

    def _build_parameters(self) -> list[Real | Choice]:
        if self.text:
            raise InputError("`model=counts` has no matrix", "leave out `matrix`")
        return [
            Real("mismatch", 0, MAX_WEIGHT, 1.0, "the cost of a mismatch"),
            Real("gap", 0, MAX_WEIGHT, 1.0, "the cost of a gap"),
            Real("indel", 0, MAX_WEIGHT, 1.0, "the cost of each of its letters"),
        ]

    def _select_search_parameters(self, free: list[str]) -> list[str]:
        """Drop `mismatch` from `free` in global mode, where it only rescales the other costs."""
        return free[1:] if len(free) == 3 and not self.local else free

    def find_optimum(self, sample: Sample) -> Optimum:
        if self.local or len(sample.space.free) < 3:
            return super().find_optimum(sample)
        # (mismatch, gap, indel) is equivalent to (5 * mismatch + 4, 5 * gap, 5 * indel + 2), so
        # searching down to indel = -0.4 covers high mismatch costs with free indels.
        result = GapCostModel.find_optimum(replace(self, extends=self.extends or (-0.4, 4)), sample)
        mismatch, gap, indel = (float(result.setting[name]) for name in self._COLUMNS)
        default_mismatch = sample.space["mismatch"].default
        coverage = result.notes[0].removesuffix(".")
        notes = [f"{coverage} at mismatch={default_mismatch:g}. Other costs only rescale those."]
        if indel >= 0:
            return replace(result, notes=notes)
        scaled = (round(cost, 9) for cost in (5 * mismatch + 4, 5 * gap, 5 * indel + 2))
        configuration: Configuration = dict(zip(self._COLUMNS, scaled, strict=True))
        return replace(result, setting=configuration, notes=notes, chart=None)

    def _compute_column_ranges(self) -> dict[int, Range]:
        return {MISMATCH: (0, 3), OPEN: self.opens or (0, 16), EXTEND: self.extends or (0, 4)}

    def _get_reference_points(self) -> dict[str, Range]:
        return {}
