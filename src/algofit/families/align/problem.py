"""The alignment problem: reading, sampling, generating and validating sequence pairs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix
from algofit.core.instances import Instance, hash_bytes
from algofit.core.outcome import Outcome
from algofit.core.problem import Generator
from algofit.families.align.readers import Rows, read_alignments
from algofit.families.align.sequences import SequencePair

MAX_RESIDUES = 30_000

_MAX_UNALIGNED_SEQUENCES = 500
_SUFFIXES = (
    ".a2m .a3m .afa .ali .aln .clustal .clw .fa .faa .fas .fasta .fna .mfa .msa .msf .needle .phy "
    ".phylip .ref .seed .sth .stk .sto .stockholm .txt"
)


def generate_homologues(size: int, rng: np.random.Generator) -> str:
    """Return two proteins as aligned FASTA of `size` columns, with many substitutions and gaps."""
    letters = np.array(list("DENQKRHSTGAPCVILMFYW"))  # similar residues are adjacent
    codes = rng.integers(20, size=size)
    changes = np.where(
        rng.random(size) < 0.6, rng.integers(20, size=size), rng.integers(-1, 2, size)
    )
    rows = letters[[codes, (codes + changes) % 20]]
    for start in np.flatnonzero(rng.random(size - 2) < 0.04) + 1:
        span = slice(start, min(start + rng.geometric(0.15), size - 1))
        if "-" not in rows[:, span]:
            rows[rng.integers(2), span] = "-"
    return ">first\n{}\n>second\n{}\n".format(*map("".join, rows))


@dataclass(frozen=True)
class AlignmentProblem:
    """Recover the matches of a reference, for at most `pairs` sequence pairs per alignment."""

    pairs: int = 10
    is_text: bool = False

    formats: ClassVar = "alignments (FASTA, A2M, A3M, Clustal, Stockholm, MSF, PHYLIP)"
    generators: ClassVar[Mapping[str, Generator]] = {
        "homologues": Generator(generate_homologues, ".fa", 150, "columns", range(3, MAX_RESIDUES))
    }
    solution_suffix: ClassVar = ".fa"

    def recognises(self, path: Path) -> bool:
        return (
            get_format_suffix(path) in ["", *_SUFFIXES.split()]
            or get_format_suffix(path)[1:].isdigit()
        )

    def read(self, path: Path) -> list[Instance]:
        pair_lists = [
            self._sample_pairs(rows, str(path)) for rows in read_alignments(path, self.is_text)
        ]
        if not pair_lists:
            raise InputError(f"{path}: has no alignment; repair or remove it")
        instances = [instance for pairs in pair_lists for instance in pairs]
        if len(instances) == 1:
            return instances
        return [replace(i, name=f"{path}#{k}") for k, i in enumerate(instances, 1)]

    def adopt(self, data: Any, name: str) -> Instance:
        rows = list(data) if isinstance(data, Sequence) or hasattr(data, "sequences") else []
        if len(rows) != 2 or not all(isinstance(row, str) for row in rows):
            raise InputError(f"{name} is a {type(data).__name__}; pass a path, or two strings")
        rows = rows if self.is_text else [row.replace(".", "-") for row in rows]
        if len(rows[0]) != len(rows[1]) and "-" in "".join(rows):
            raise InputError(
                f"{name} has rows of different lengths; pad them, or leave out all gaps"
            )
        return self._sample_pairs(list(zip(("first", "second"), rows, strict=True)), name)[0]

    def require_score(self, instance: Instance) -> None:
        if not instance.data.scored_count:
            cause = "the sequences are not aligned, or share no column of upper-case letters"
            hint = "give reference alignments, or use 'algofit run' to align it"
            raise InputError(f"{instance.name}: {cause}; {hint}")

    def check(self, data: SequencePair, solution: Mapping[str, Any]) -> float:
        aligned = SequencePair.from_rows(data.names, solution["rows"])
        if (aligned.first, aligned.second) != (data.first, data.second):
            raise ValueError("the aligned rows differ from the input sequences")
        return data.compute_accuracy(aligned.partners) or 0.0

    def solution_text(self, outcome: Outcome) -> str:
        return "".join(
            f"{line}\n" for line in (outcome.solution.lines() if outcome.solution else [])
        )

    def _sample_pairs(self, rows: Rows, name: str) -> list[Instance]:
        """Return up to `pairs` random pairs of `rows`, or all pairs if the rows are unaligned.

        Pairs without a scored column are returned only if no sampled pair has one.
        """
        # Lower case marks unscored columns only if some row has both cases.
        has_case_mask = not self.is_text and any(
            row not in (row.upper(), row.lower()) for _, row in rows
        )
        sequences = [row.replace("-", "") for _, row in rows]
        sequences = sequences if self.is_text else [sequence.upper() for sequence in sequences]
        if len(rows) < 2 or not all(0 < len(sequence) <= MAX_RESIDUES for sequence in sequences):
            raise InputError(
                f"{name}: needs two or more sequences, of 1 to {MAX_RESIDUES:,} letters"
            )
        is_aligned = len({len(row) for _, row in rows}) == 1
        keys = [hash_bytes(b"sequence", sequence.encode()) for sequence in sequences]
        links, order = tuple(sorted(set(keys))), sorted(range(len(rows)), key=keys.__getitem__)

        def build_pair(pair_index: int) -> SequencePair:
            # Invert the triangular numbering of unordered pairs.
            later = (1 + math.isqrt(1 + 8 * pair_index)) // 2
            a, b = sorted((order[later], order[pair_index - later * (later - 1) // 2]))
            names, partners = (rows[a][0], rows[b][0]), np.full(len(sequences[a]), -1, np.int32)
            if is_aligned:
                partners = SequencePair.from_rows(
                    names, (rows[a][1], rows[b][1]), has_case_mask
                ).partners
            return SequencePair(names, sequences[a], sequences[b], partners)

        pair_count, pair_indices = math.comb(len(rows), 2), [0]
        if not is_aligned:
            if len(rows) > _MAX_UNALIGNED_SEQUENCES:
                raise InputError(
                    f"{name}: has over {_MAX_UNALIGNED_SEQUENCES} unaligned sequences; split it"
                )
            pair_indices = list(range(pair_count))
        elif pair_count > 1:
            rng = np.random.default_rng(int(hash_bytes("".join(links).encode()), 16))
            pair_indices = rng.choice(
                pair_count, min(pair_count, 20 * self.pairs), replace=False
            ).tolist()
        usable = (
            pair for pair in map(build_pair, pair_indices) if pair.scored_count or not is_aligned
        )
        pairs = list(islice(usable, self.pairs if is_aligned else None))
        return [
            Instance(
                name,
                p,
                hash_bytes(p.first.encode(), p.second.encode(), p.partners.tobytes()),
                links=links,
            )
            for p in pairs or map(build_pair, pair_indices[: self.pairs])
        ]
