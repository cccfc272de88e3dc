"""Models with hundreds of weights, trained by gradient ascent."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from algofit.core.errors import InputError
from algofit.core.space import Choice, Configuration, Real
from algofit.families.align import max_margin, posterior
from algofit.families.align.matrices import (
    AMINO_ACIDS,
    BASES,
)
from algofit.families.align.model import MAX_WEIGHT, Aligner, ScoringModel, compare_with_baseline
from algofit.families.align.scoring import Scoring
from algofit.pieces.optimum import Optimum, Sample


class MaxMarginModel(ScoringModel):
    """A full substitution matrix with inner and end gap costs, fitted by max-margin training."""

    @property
    def _letters(self) -> str:
        return AMINO_ACIDS if self.is_protein else BASES

    @cached_property
    def _cell_names(self) -> list[str]:
        return ["/".join(pair) for pair in combinations_with_replacement(self._letters, 2)]

    @property
    def _cost_names(self) -> list[str]:
        ends = ["gap_open", "gap_extend"] if self.local else ["end_open", "end_extend"]
        return ["gap_open", "gap_extend", *ends]

    def build_scoring(self, configuration: Configuration) -> Scoring | None:
        assert self.matrix
        scores = np.array([configuration[name] for name in self._cell_names], float)
        costs = (float(configuration[name]) for name in self._cost_names)
        return Scoring(
            max_margin.replace_scores(self.matrix, self._letters, scores), (0, *costs), self.local
        )

    def find_optimum(self, sample: Sample) -> Optimum:
        assert self.matrix
        names = [*self._cell_names, *self._cost_names]
        configuration = sample.space.build_configuration()
        initial_weights = np.array([configuration[name] for name in names], float)
        is_free = np.isin(names, [parameter.name for parameter in sample.space.free])
        weights = max_margin.train_weights(
            sample, self.matrix, self._letters, initial_weights, is_free, self.local
        )
        result = compare_with_baseline(
            sample, self.get_aligner, dict(zip(names, weights.tolist(), strict=True))
        )
        return replace(result, method="training")

    def _build_parameters(self) -> list[Real | Choice]:
        assert self.matrix
        gaps = super()._build_parameters()
        ends = [
            replace(p, name=p.name.replace("gap", "end"), about=f"{p.about}, at an end")
            for p in gaps
        ]
        codes = (self.matrix.encode_sequence(name.replace("/", "")) for name in self._cell_names)
        scores = (float(self.matrix.scores[a, b]) for a, b in codes)
        cells = [
            Real(name, -MAX_WEIGHT, MAX_WEIGHT, score)
            for name, score in zip(self._cell_names, scores, strict=True)
        ]
        return [*gaps, *([] if self.local else ends), *cells]


class PosteriorModel(MaxMarginModel):
    """A conditional random field. Its baseline is the optimal alignment under the matrix."""

    @cached_property
    def _weight_names(self) -> list[str]:
        letter_costs = (
            f"{cost}:{letter}" for cost in posterior.LETTER_COSTS for letter in self._letters
        )
        return [*(f"odds:{cell}" for cell in self._cell_names), *posterior.GAP_COSTS, *letter_costs]

    def build_scoring(self, configuration: Configuration) -> Scoring | None:
        if configuration["decoding"] == "posterior":
            return None
        gaps = float(configuration["gap_open"]), float(configuration["gap_extend"])
        return Scoring(self.matrix, (0, *gaps, *gaps), local=False)

    def find_optimum(self, sample: Sample) -> Optimum:
        assert self.matrix
        if len(sample.space.free) < len(self._weight_names) + 3:
            raise InputError("`model=posterior` trains all of its weights", "leave out `fix`")
        codes = self.matrix.encode_sequence(self._letters)
        scores = self.matrix.scores[np.ix_(codes, codes)][np.triu_indices(len(codes))]
        weights = posterior.train_weights(sample, self._letters, scores).tolist()
        configuration: Configuration = {
            "decoding": "posterior",
            **dict(zip(self._weight_names, weights, strict=True)),
        }
        return replace(
            compare_with_baseline(sample, self.get_aligner, configuration), method="training"
        )

    def _build_aligner(self, configuration: Configuration) -> Aligner:
        if configuration["decoding"] != "posterior":
            return super()._build_aligner(configuration)
        weights = np.array([configuration[name] for name in self._weight_names], float)
        return posterior.AlignmentCrf(self._letters, weights).decode_pair

    def _build_parameters(self) -> list[Real | Choice]:
        if self.local:
            raise InputError("`model=posterior` has no local mode", "leave out `mode`")
        when_best, when_posterior = {"decoding": ("best",)}, {"decoding": ("posterior",)}
        return [
            Choice("decoding", ("best", "posterior"), "which alignment is taken"),
            *(replace(p, when=when_best) for p in ScoringModel._build_parameters(self)),
            *(
                Real(name, -MAX_WEIGHT, MAX_WEIGHT, 0.0, when=when_posterior)
                for name in self._weight_names
            ),
        ]
