"""A sequence pair with its reference alignment, and an alignment as a solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LINE_WIDTH = 60


@dataclass(frozen=True, eq=False)
class SequencePair:
    """Two sequences and their reference alignment.

    `partners[i]` is the index in `second` that the reference aligns with `first[i]`, or -1 for a
    gap or an unscored column. A computed alignment, `matched`, has the same form.
    """

    names: tuple[str, str]
    first: str
    second: str
    partners: NDArray[np.int32]

    @classmethod
    def from_rows(
        cls, names: tuple[str, str], rows: Sequence[str], has_case_mask: bool = False
    ) -> SequencePair:
        """Build a pair from two gapped `rows`. If `has_case_mask`, lower case is not scored."""
        codes = np.array([np.frombuffer(row.encode("utf-32-le"), np.uint32) for row in rows])
        is_letter = codes != ord("-")
        is_scored = (is_letter & ~(has_case_mask & (codes >= ord("a")))).all(axis=0)
        partners = np.where(is_scored, is_letter[1].cumsum() - 1, -1)[is_letter[0]].astype(np.int32)
        return cls(names, rows[0].replace("-", ""), rows[1].replace("-", ""), partners)

    @property
    def scored_count(self) -> int:
        """The number of scored reference matches; 0 without a reference."""
        return int(np.count_nonzero(self.partners >= 0))

    def compute_accuracy(self, matched: NDArray[np.int32]) -> float | None:
        """Return the fraction of reference matches in `matched`, or None without a reference."""
        correct_count = np.count_nonzero((matched == self.partners) & (matched >= 0))
        return int(correct_count) / self.scored_count if self.scored_count else None

    def build_rows(self, matched: NDArray[np.int32]) -> list[str]:
        """Return `matched` as two gapped rows. Between matches, letters of `first` come first."""
        parts, i, j = list[tuple[str, str]](), 0, 0
        indices = np.flatnonzero(matched >= 0)
        matches = zip(indices.tolist(), matched[indices].tolist(), strict=True)
        for k, partner in [*matches, (len(self.first), len(self.second))]:
            upper = self.first[i:k] + "-" * (partner - j) + self.first[k : k + 1]
            parts.append((upper, "-" * (k - i) + self.second[j : partner + 1]))
            i, j = k + 1, partner + 1
        return ["".join(row) for row in zip(*parts, strict=True)]

    def format_alignment(self, matched: NDArray[np.int32]) -> str:
        """Return `matched` in text blocks, with a star under each reference match."""
        upper, lower = self.build_rows(matched)
        is_correct = iter(((matched == self.partners) & (matched >= 0)).tolist())
        stars = "".join("*" if letter != "-" and next(is_correct) else " " for letter in upper)
        starts = range(0, len(upper), _LINE_WIDTH)
        return "\n\n".join(
            "\n".join(row[k : k + _LINE_WIDTH].rstrip() for row in (upper, lower, stars))
            for k in starts
        )


class Alignment(dict[str, Any]):
    """A solution: the ``names``, the ``rows``, and the ``score`` that the aligner gives them."""

    def lines(self) -> list[str]:
        """Return the lines of the alignment as aligned FASTA."""
        records = zip(self["names"], self["rows"], strict=True)
        return [line for name, row in records for line in (f">{name}", row)]
