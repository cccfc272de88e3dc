"""Features of CNF formulas in DIMACS files, after SATzilla's (Xu et al., 2008)."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.files import read_bytes
from algofit.selection.features.statistics import (
    Features,
    compute_fraction,
    compute_ratio,
    summarize_values,
)

_HEADER = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?[ \t]*p\s+cnf\s+(\d{1,18})\s+(\d{1,18})\b")
_COMMENT = re.compile(rb"[cC](?<!\S.)[^\n]*")  # only at the start of a token
_SEARCH_ROUNDS = 8


@dataclass(frozen=True)
class Cnf:
    """A formula whose literal k is ``variables[k]`` in ``clauses[k]``, negated if not positive.

    `variable_count` excludes the variables that occur in no clause.
    """

    variable_count: int
    clause_count: int
    variables: NDArray[np.intp]
    clauses: NDArray[np.intp]
    positive: NDArray[np.bool_]

    def count_per_clause(self, mask: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.intp]:
        """Return the number of literals in each clause that `mask` selects (by default, all)."""
        return np.bincount(self.clauses[mask], minlength=self.clause_count)

    def count_per_variable(self, mask: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.intp]:
        """Return the number of literals of each variable that `mask` selects (by default, all)."""
        return np.bincount(self.variables[mask], minlength=self.variable_count)

    @cached_property
    def lengths(self) -> NDArray[np.intp]:
        """The length of each clause."""
        return self.count_per_clause()


def has_cnf_header(path: Path) -> bool:
    """Return whether the file `path` has a ``p cnf`` header line."""
    return bool(_HEADER.search(read_bytes(path)))


def read_instance(data: Path | str) -> Cnf:
    """Return the formula in the file `data`. Clauses may span lines, and SATLIB's ``%`` ends it."""
    content = read_bytes(Path(data))
    if not (header := _HEADER.search(content)):
        raise InputError(f"{data}: has no line 'p cnf VARIABLES CLAUSES'; write it as DIMACS")
    declared_variables, declared_clauses = map(int, header.groups())
    body = _COMMENT.sub(b"", content[header.end() :]).partition(b"%")[0].strip()
    try:
        numbers = np.array(body.split(), np.int64)
    except ValueError, OverflowError:
        token = next(token for token in body.split() if not re.fullmatch(rb"[-+]?\d{1,18}", token))
        error_message = f"the literal {token[:40].decode(errors='replace')!r} is not an integer"
        raise InputError(f"{data}: {error_message}; repair the file") from None
    ends = numbers == 0
    literals, clauses = numbers[~ends], np.cumsum(ends)[~ends]
    count = int(ends.sum()) + bool(numbers[-1:].any())  # the last clause may lack its 0
    if count < declared_clauses:
        cause = f"declares {declared_clauses} clauses but has {count}"
        raise InputError(f"{data}: {cause}; check whether the file is truncated")
    if ((literals > declared_variables) | (literals < -declared_variables)).any():
        raise InputError(
            f"{data}: declares {declared_variables} variables but has more; repair the file"
        )
    used, variables = np.unique(np.abs(literals), return_inverse=True)
    return Cnf(len(used), count, variables, clauses, literals > 0)


def compute_size_features(formula: Cnf) -> Features:
    """Return the counts of variables, clauses and literals, and the clause length statistics."""
    return {
        "variables": formula.variable_count,
        "clauses": formula.clause_count,
        "literals": len(formula.variables),
        "clauses_per_variable": compute_ratio(formula.clause_count, formula.variable_count),
        "unit_share": compute_fraction(formula.lengths == 1),
        "binary_share": compute_fraction(formula.lengths == 2),
        "ternary_share": compute_fraction(formula.lengths == 3),
        **summarize_values("clause_length", formula.lengths),
    }


def compute_degrees_features(formula: Cnf) -> Features:
    """Return statistics of variable occurrences, sign balance and proximity to Horn form."""
    occurrences = formula.count_per_variable()
    positives = formula.count_per_variable(formula.positive)
    lengths, clause_positives = formula.lengths, formula.count_per_clause(formula.positive)
    horn, is_nonempty = clause_positives <= 1, lengths > 0
    return {
        **summarize_values("variable_degree", occurrences),
        **summarize_values("variable_bias", np.abs(2 * positives / occurrences - 1)),
        **summarize_values(
            "clause_bias", np.abs(2 * clause_positives[is_nonempty] / lengths[is_nonempty] - 1)
        ),
        **summarize_values("horn_degree", formula.count_per_variable(horn[formula.clauses])),
        **summarize_values(
            "binary_degree", formula.count_per_variable((lengths == 2)[formula.clauses])
        ),
        "positive_share": compute_fraction(formula.positive),
        "pure_share": compute_fraction((positives == 0) | (positives == occurrences)),
        "horn_share": compute_fraction(horn),
    }


def compute_probing_features(formula: Cnf) -> Features:
    """Return statistics of a short local search that starts from each variable's majority sign.

    Instead of SATzilla's single flips, a round flips a random half of the variables whose gain is
    nonnegative, which NumPy can vectorize.
    """
    rng = np.random.default_rng(0)
    values = 2 * formula.count_per_variable(formula.positive) > formula.count_per_variable()
    unsatisfied = []
    for _ in range(_SEARCH_ROUNDS):
        true = values[formula.variables] == formula.positive
        support = formula.count_per_clause(true)
        unsatisfied.append(compute_fraction(support == 0))
        clause_support = support[formula.clauses]
        gains = formula.count_per_variable(clause_support == 0) - formula.count_per_variable(
            true & (clause_support == 1)
        )
        values ^= (gains >= 0) & (rng.random(len(values)) < 0.5)
    return {
        "unsatisfied_at_start": unsatisfied[0],
        "unsatisfied_mean": sum(unsatisfied) / len(unsatisfied),
        "unsatisfied_min": min(unsatisfied),
        "critical_share": compute_fraction(support == 1),
        "free_flip_share": compute_fraction(gains == 0),
    }
