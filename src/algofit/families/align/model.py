"""The base class of the scoring models, and the comparison of a configuration with the baseline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from algofit.core.space import Choice, Configuration, Real, Space
from algofit.families.align.lanes import Letters
from algofit.families.align.matrices import (
    SubstitutionMatrix,
    build_nucleotide_matrix,
    parse_matrix,
    read_matrix_text,
)
from algofit.families.align.scoring import Scoring
from algofit.families.align.sequences import SequencePair
from algofit.pieces.optimum import Optimum, Sample

type Range = tuple[float, float]

MAX_WEIGHT = 1000.0
"""The maximum magnitude of a score or cost."""

type Aligner = Callable[[SequencePair], tuple[Letters, float]]
"""Returns each first-sequence letter's index in the second sequence or -1, and the score."""

_MAX_EXAMPLE_LENGTH = 300  # letters per sequence, for the report's example pair


@dataclass(frozen=True)
class ScoringModel(ABC):
    """A parameterized way to score alignments. `text` is the user's matrix in NCBI's format."""

    text: str | None
    is_protein: bool
    local: bool
    opens: Range | None
    extends: Range | None

    @cached_property
    def matrix(self) -> SubstitutionMatrix | None:
        """The user's matrix, or by default BLOSUM62 or BLASTN's scores."""
        if self.text or self.is_protein:
            return parse_matrix(self.text or read_matrix_text("BLOSUM62"))
        return build_nucleotide_matrix()

    @cached_property
    def space(self) -> Space:
        """The model's parameter space."""
        return Space(*self._build_parameters())

    def get_aligner(self, configuration: Configuration) -> Aligner:
        """Return the cached function that aligns a pair under `configuration`."""
        return self._aligner_cache(tuple(configuration.items()))

    @abstractmethod
    def build_scoring(self, configuration: Configuration) -> Scoring | None:
        """Return `configuration` as a matrix and gap costs, or None if it has no such form."""

    @abstractmethod
    def find_optimum(self, sample: Sample) -> Optimum:
        """Return the best configuration found on `sample`."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_aligner_cache"}

    @cached_property
    def _aligner_cache(self) -> Callable[[tuple[object, ...]], Aligner]:
        return lru_cache(4)(lambda items: self._build_aligner(dict(items)))

    def _build_aligner(self, configuration: Configuration) -> Aligner:
        scoring = self.build_scoring(configuration)
        assert scoring
        return scoring.align_pair

    def _build_parameters(self) -> list[Real | Choice]:
        opening, extending = (11.0, 1.0) if self.is_protein else (5.0, 2.0)  # BLAST's defaults
        return [
            Real("gap_open", 0, MAX_WEIGHT, opening, "the cost of a gap"),
            Real("gap_extend", 0, MAX_WEIGHT, extending, "the cost of each of its letters"),
        ]


def compare_with_baseline(
    sample: Sample,
    get_aligner: Callable[[Configuration], Aligner],
    configuration: Configuration,
    pair_indices: Sequence[int] | None = None,
) -> Optimum:
    """Return the optimum for `configuration`, or for the baseline if that is at least as accurate.

    Both are evaluated on `pair_indices`, by default all pairs. The result includes an example pair
    that `configuration` improves, if there is a short one.
    """
    default = sample.space.build_configuration()
    baseline_aligner, tuned_aligner = get_aligner(default), get_aligner(configuration)
    pair_indices = range(len(sample.datas)) if pair_indices is None else pair_indices
    work = ((k, sample.datas[k], baseline_aligner, tuned_aligner) for k in pair_indices)
    pair_accuracies = dict(
        sorted((k, result) for (k, *_), result in sample.each(_compute_accuracies, work))
    )
    pair_accuracies = pair_accuracies or {
        pair_indices[0]: _compute_accuracies(
            0, sample.datas[pair_indices[0]], baseline_aligner, tuned_aligner
        )
    }
    accuracies = np.array(list(pair_accuracies.values()))
    baseline, fitted = np.average(
        accuracies, axis=0, weights=sample.weights[list(pair_accuracies)]
    ).tolist()
    compared_count = len(pair_accuracies) if len(pair_accuracies) < len(sample.datas) else None
    if fitted <= baseline:
        return Optimum(default, baseline, baseline, baseline, compared=compared_count)

    gains = sorted((b - a, k) for k, (a, b) in pair_accuracies.items() if b > max(a, 0.5))
    short_indices = [
        k
        for _, k in gains
        if max(len(sample.datas[k].first), len(sample.datas[k].second)) <= _MAX_EXAMPLE_LENGTH
    ]
    example = {}
    if short_indices:
        median_index = short_indices[len(short_indices) // 2]
        pair = sample.datas[median_index]
        names = " and ".join(pair.names)
        aligners = {"Baseline": baseline_aligner, "Tuned": tuned_aligner}
        for (label, aligner), accuracy in zip(
            aligners.items(), pair_accuracies[median_index], strict=True
        ):
            title = f"{label}: {names}, {accuracy:.0%} of the reference pairs (*)"
            example[title] = pair.format_alignment(aligner(pair)[0])
    return Optimum(
        configuration, fitted, baseline, fitted, compared=compared_count, example=example
    )


def _compute_accuracies(_: int, pair: SequencePair, *aligners: Aligner) -> list[float]:
    return [pair.compute_accuracy(aligner(pair)[0]) or 0.0 for aligner in aligners]
