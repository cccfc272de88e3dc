"""Pairwise sequence alignment, scored against reference alignments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

from algofit.core.errors import InputError
from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Space, Value
from algofit.families.align import exports
from algofit.families.align.exact_models import CountModel, GapCostModel
from algofit.families.align.matrices import read_matrix_text
from algofit.families.align.model import ScoringModel
from algofit.families.align.problem import AlignmentProblem
from algofit.families.align.sequences import Alignment, SequencePair
from algofit.families.align.trained_models import MaxMarginModel, PosteriorModel
from algofit.pieces.optimum import Optimum, Sample

_MODELS: dict[str, type[ScoringModel]] = {
    "gaps": GapCostModel,
    "counts": CountModel,
    "matrix": MaxMarginModel,
    "posterior": PosteriorModel,
}
_MIN_NUCLEOTIDE_FRACTION = 0.9  # of the letters, to infer `alphabet=nucleotide`


@dataclass(frozen=True)
class Align:
    """Align two sequences to recover the aligned residue pairs of a reference alignment.

    Parameters
    ----------
    model
        What to tune. gaps: the two gap costs. counts: the mismatch, indel and gap costs. matrix: a
        full substitution matrix and gap costs. posterior: a random field with posterior decoding.
    mode
        Global (Needleman-Wunsch) or local (Smith-Waterman) alignment.
    matrix
        A name such as PAM250, or a file in NCBI's format. Default: BLOSUM62, or 2 and -3 for bases.
    alphabet
        Default: inferred from the letters. Text needs --model counts, and is case-sensitive.
    pairs
        The maximum number of sequence pairs to sample from one alignment.
    opens
        The minimum and maximum gap opening cost that the exact search covers.
    extends
        The minimum and maximum gap extension cost, per letter, that it covers.
    """

    model: Literal["gaps", "counts", "matrix", "posterior"] = "gaps"
    mode: Literal["global", "local"] = "global"
    matrix: str | None = None
    alphabet: Literal["protein", "nucleotide", "text"] | None = None
    pairs: int = 10
    opens: tuple[float, float] | None = None
    extends: tuple[float, float] | None = None

    name: ClassVar = "align"
    metric: ClassVar = Metric("accuracy", "maximize", worst=None, bounds=(0.0, 1.0), pooled=True)
    demo: ClassVar = Demo("homologues", size=150, count=300)

    @property
    def problem(self) -> AlignmentProblem:
        """The problem that samples sequence pairs from reference alignments."""
        if self.pairs < 1:
            raise InputError(f"`pairs={self.pairs}` is not allowed", "use 1 or more")
        if self.alphabet == "text" and self.model != "counts":
            raise InputError("`alphabet=text` has no matrix", "add `model=counts`")
        return AlignmentProblem(self.pairs, self.alphabet == "text")

    @property
    def space(self) -> Space:
        """The parameters of the selected `model`."""
        return self._model.space

    @cached_property
    def _model(self) -> ScoringModel:
        ranges = {"opens": self.opens, "extends": self.extends}
        for option, bounds in ranges.items():
            if bounds and not 0 <= bounds[0] < bounds[1] <= 1000:
                raise InputError(
                    f"`{option}` has the invalid range {bounds[0]:g} to {bounds[1]:g}",
                    "give two costs from 0 to 1000, the lower one first",
                )
        matrix = self.matrix and read_matrix_text(self.matrix)
        is_protein = self.alphabet != "nucleotide"
        return _MODELS[self.model](matrix, is_protein, self.mode == "local", *ranges.values())

    def shaped(
        self, datas: Sequence[SequencePair], given: Mapping[str, Value]
    ) -> tuple[Align, Configuration]:
        family = replace(self, matrix=self.matrix and read_matrix_text(self.matrix))
        if not self.alphabet:
            letters = "".join(pair.first + pair.second for pair in datas)
            base_count = sum(map(letters.count, "ACGTUN"))
            is_nucleotide = base_count >= _MIN_NUCLEOTIDE_FRACTION * len(letters)
            family = replace(family, alphabet="nucleotide" if is_nucleotide else "protein")
        if matrix := family._model.matrix:
            for pair in datas:
                matrix.encode_sequence(pair.first + pair.second)
        return family, {}

    def run(
        self, data: SequencePair, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        matched, score = self._model.get_aligner(setting)(data)
        solution = Alignment(names=list(data.names), rows=data.build_rows(matched), score=score)
        return Outcome(data.compute_accuracy(matched), solution=solution)

    def optimum(self, sample: Sample) -> Optimum:
        if all(len(pair.first) == len(pair.second) == pair.scored_count for pair in sample.datas):
            raise InputError("no training pair has a gap; give aligned references")
        return self._model.find_optimum(sample)

    def ranges(self) -> dict[str, tuple[float, float]]:
        if not isinstance(self._model, GapCostModel):
            raise InputError(
                f"`model={self.model}` must train on all pairs at once", "use gaps or counts"
            )
        return self._model.compute_safe_ranges()

    def structure(self, datas: Sequence[SequencePair]) -> Structure | None:
        if self.model not in ("gaps", "counts"):
            return None
        max_length = max(max(len(p.first), len(p.second)) for p in datas)
        cost_count = len(self.space.free)
        # Each vector of counts gives one score plane: that of its best alignment.
        plane_count = (2 * max_length + 1) ** cost_count
        return Structure(
            plane_count**2 // 2, cost_count + 1, 0, f"no sequence has over {max_length:,} letters"
        )

    def files(self, setting: Configuration) -> dict[str, str]:
        scoring = self._model.build_scoring(setting)
        return exports.build_export_files(scoring, self.alphabet == "text") if scoring else {}

    def calls(
        self, setting: Configuration, whole: Configuration | None, folder: str
    ) -> dict[str, str]:
        scoring = self._model.build_scoring(setting) if setting else None
        if not scoring:
            return {}
        integer_scoring = self._model.build_scoring(whole) if whole else None
        is_text = self.alphabet == "text"
        return exports.format_aligner_calls(scoring, integer_scoring, folder, is_text)
