"""Substitution matrices, as text in NCBI's format."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import read_text
from algofit.families.align.lanes import Letters
from algofit.pieces.landscape import Floats

AMINO_ACIDS, BASES = "ARNDCQEGHILKMFPSTWYV", "ACGT"

_NUCLEOTIDES = "ACGTURYKMSWBDHVN"
_MAX_SCORE = 1000


class SubstitutionMatrix(NamedTuple):
    """A symmetric matrix in which `scores[i, j]` scores `letters[i]` against `letters[j]`."""

    letters: str
    scores: Floats

    def encode_sequence(self, sequence: str) -> Letters:
        """Return the row index of each letter of `sequence`."""
        codes = _build_code_table(self.letters)[
            np.frombuffer(sequence.encode("ascii", "replace"), np.uint8)
        ]
        if (codes < 0).any():
            letter = sequence[int(codes.argmin())]
            raise InputError(
                f"the matrix has no letter {letter!r}", "check `alphabet` and `matrix`"
            )
        return codes

    def to_text(self) -> str:
        """Return the matrix in NCBI's format."""
        rows = [[" ", *self.letters]]
        rows += [
            [a, *(f"{s:.10g}" for s in row)]
            for a, row in zip(self.letters, self.scores + 0, strict=True)
        ]
        width = max(len(cell) for row in rows for cell in row) + 1
        return "".join(row[0] + "".join(c.rjust(width) for c in row[1:]) + "\n" for row in rows)


@lru_cache(8)
def _build_code_table(letters: str) -> Letters:
    codes = np.full(256, -1, np.int32)
    codes[list(letters.encode())] = range(len(letters))
    return codes


def read_matrix_text(source: str) -> str:
    """Return the NCBI text of `source`: a path, a Biopython matrix name, or the text itself."""
    if "\n" in source:
        return source
    if Path(source).is_file():
        text = read_text(Path(source))
    else:
        from Bio.Align import substitution_matrices

        if source.upper() not in (names := substitution_matrices.load()):
            raise InputError(f"`matrix={source}` is not a file, or one of {', '.join(names)}")
        array = substitution_matrices.load(source.upper())
        text = format(array, "%.10g")  # str() would round to one decimal
    try:
        return parse_matrix(text).to_text()
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


@lru_cache(8)
def parse_matrix(text: str) -> SubstitutionMatrix:
    """Parse and validate NCBI `text`, adding rows for missing letters.

    In a protein matrix, missing B, J, O, U and Z copy X. Otherwise U and T copy each other.
    """
    rows = [tokens for tokens in map(str.split, text.upper().splitlines()) if tokens]
    rows = [tokens for tokens in rows if not tokens[0].startswith("#")]
    try:
        letters = "".join(rows[0])
        scores = np.array([tokens[1:] for tokens in rows[1:]], float)
        is_square = (
            scores.shape == (len(letters),) * 2 and [tokens[0] for tokens in rows[1:]] == rows[0]
        )
    except IndexError, ValueError:
        is_square = False
    if not is_square or not letters.isascii() or not (np.abs(scores) <= _MAX_SCORE).all():
        layout = "a row of letters, then each letter with its scores"
        raise InputError(f"not a matrix in NCBI's format; write {layout}, of at most {_MAX_SCORE}")
    if not np.allclose(scores, scores.round(3), rtol=0, atol=1e-9):
        hint = "round them, or multiply them and the gap costs by a power of ten"
        raise InputError(f"the matrix has scores with over three decimals; {hint}")
    if len(set(letters)) < len(letters):
        raise InputError(f"the letter {max(letters, key=letters.count)} has two rows; keep one")
    if len(asymmetric_cells := np.argwhere(scores != scores.T)):
        a, b = (letters[index] for index in asymmetric_cells[0])
        raise InputError(f"the matrix is not symmetric at {a} and {b}; give a symmetric matrix")
    aliases = (
        dict.fromkeys("BJOUZ", "X") if "X" in letters and "E" in letters else {"U": "T", "T": "U"}
    )
    added = {new: old for new, old in aliases.items() if new not in letters and old in letters}
    order = [letters.index(letter) for letter in [*letters, *added.values()]]
    return SubstitutionMatrix(letters + "".join(added), scores[np.ix_(order, order)].round(3))


def build_nucleotide_matrix() -> SubstitutionMatrix:
    """Return BLASTN's scores: 2 for a match, and -3 for anything else."""
    bases = np.array(list(_NUCLEOTIDES.replace("U", "T")))
    return SubstitutionMatrix(_NUCLEOTIDES, np.where(bases[:, None] == bases, 2.0, -3.0))
