"""Test whether a scoring keeps local alignments local.

The best local alignment of two unrelated sequences is short only if the expected score of a random
pair of letters is negative (Karlin and Altschul 1990), and gaps cost enough. Otherwise its length
grows linearly (Arratia and Waterman 1994). References have no unrelated flanks, so a search for
accuracy alone would choose such a scoring, which then aligns whatever surrounds a real match.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from algofit.families.align.scoring import Scoring
from algofit.families.align.sequences import SequencePair
from algofit.pieces.landscape import Floats

_DECOY_COUNT, _DECOY_LENGTH = 8, 1000
_MAX_DECOY_COVERAGE = 0.15
# The frequencies of Robinson and Robinson (1991), in percent.
_AMINO_ACID_PERCENTAGES = {
    "L": 9,
    "A": 8,
    "GS": 7,
    "EKTV": 6,
    "DINPR": 5,
    "FQ": 4,
    "Y": 3,
    "CHM": 2,
    "W": 1,
}


class Background:
    """The letter frequencies of `pairs`, and random decoy sequences drawn from them."""

    def __init__(self, pairs: Sequence[SequencePair]) -> None:
        counts = Counter[str]()
        for pair in pairs:
            counts.update(pair.first + pair.second)
        self.letters = "".join(sorted(counts))
        self.frequencies: Floats = np.array([counts[c] for c in self.letters]) / counts.total()
        shape, unscored = (_DECOY_COUNT, 2, _DECOY_LENGTH), np.full(_DECOY_LENGTH, -1, np.int32)
        draws = np.random.default_rng(0).choice(list(self.letters), shape, p=self.frequencies)
        self._decoys = [SequencePair(("", ""), "".join(a), "".join(b), unscored) for a, b in draws]

    @classmethod
    def make_typical(cls, is_protein: bool) -> Self:
        """Return typical protein frequencies if `is_protein`, or else uniform nucleotides."""
        counts = _AMINO_ACID_PERCENTAGES if is_protein else {"ACGT": 1}
        sequence = "".join(letters * count for letters, count in counts.items())
        return cls(
            [SequencePair(("", ""), sequence, sequence, np.full(len(sequence), -1, np.int32))]
        )

    def compute_expected_score(self, scoring: Scoring) -> float:
        """Return the mean score of two independent random letters under `scoring`."""
        if scoring.matrix is None:
            match_probability = float(self.frequencies @ self.frequencies)
            return match_probability - (1 - match_probability) * scoring.costs[0]
        codes = scoring.matrix.encode_sequence(self.letters)
        scores = scoring.matrix.scores[np.ix_(codes, codes)]
        return float(self.frequencies @ scores @ self.frequencies)

    def is_local(self, scoring: Scoring) -> bool:
        """Return whether the expected score is negative and random sequences align only briefly."""
        if self.compute_expected_score(scoring) >= 0:
            return False
        coverages = [_measure_coverage(scoring, decoy) for decoy in self._decoys]
        return bool(np.mean(coverages) <= _MAX_DECOY_COVERAGE)


def _measure_coverage(scoring: Scoring, pair: SequencePair) -> float:
    """Return the fraction of `pair` that its best local alignment spans."""
    matched, _ = scoring.align_pair(pair)
    if not len(indices := np.flatnonzero(matched >= 0)):
        return 0.0
    return float(np.ptp(indices) + np.ptp(matched[indices]) + 2) / (len(matched) + len(pair.second))
