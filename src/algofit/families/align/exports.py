"""Export a scoring for Biopython, EMBOSS and parasail.

In all three, the gap opening cost includes the gap's first letter.
"""

import json
import shlex

import numpy as np

from algofit.families.align.matrices import SubstitutionMatrix
from algofit.families.align.scoring import Scoring, find_integer_scale

EMBOSS_LIMITS = np.array([100, 10, 100, 10])
"""The maximum of each cost from :func:`convert_gap_costs`. EMBOSS clamps larger values."""

_MATRIX_FILE = "matrix.txt"
_INTEGER_MATRIX_FILE = "matrix-whole.txt"
_BIOPYTHON_FILE = "biopython.json"
_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def convert_gap_costs(costs: tuple[float, ...], scale: int = 1) -> list[float]:
    """Return the last four `costs` times `scale`, with one extension added to each opening cost."""
    opening, extending, end_opening, end_extending = costs[-4:]
    converted = opening + extending, extending, end_opening + end_extending, end_extending
    return [round(scale * cost, 9) + 0.0 for cost in converted]


def build_export_files(scoring: Scoring, is_text: bool) -> dict[str, str]:
    """Return file name to text: Biopython's options, the matrix, and its integer form if needed."""
    names = (
        f"{action}_{location}_gap_score"
        for location in ("internal", "end")
        for action in ("open", "extend")
    )
    options: dict[str, object] = {"mode": "local" if scoring.local else "global"}
    options |= {
        name: 0 - cost for name, cost in zip(names, convert_gap_costs(scoring.costs), strict=True)
    }
    if not scoring.matrix:
        options |= {"match_score": 1, "mismatch_score": 0 - scoring.costs[0]}
    texts = {_BIOPYTHON_FILE: json.dumps(options, indent=1) + "\n"}
    matrix, scale = _get_matrix_and_scale(scoring)
    if not is_text:
        texts[_MATRIX_FILE] = matrix.to_text()
    if not is_text and scale > 1:
        integer_matrix = matrix._replace(scores=(scale * matrix.scores).round())
        texts[_INTEGER_MATRIX_FILE] = integer_matrix.to_text()
    return texts


def format_aligner_calls(
    scoring: Scoring, integer_scoring: Scoring | None, directory: str, is_text: bool
) -> dict[str, str]:
    """Return the call for each aligner that supports `scoring`, with its files in `directory`.

    parasail takes only integer costs, so it may get `integer_scoring`, the best integer point.
    """
    path = f"{directory}/{_MATRIX_FILE}"
    matrix_argument = (
        f", substitution_matrix=substitution_matrices.read({path!r})" if scoring.matrix else ""
    )
    options = f"json.load(open({f'{directory}/{_BIOPYTHON_FILE}'!r}))"
    calls = {"Biopython": f"PairwiseAligner(**{options}{matrix_argument})"}
    scale = _get_matrix_and_scale(scoring)[1]
    if is_text:
        return calls

    path = f"{directory}/{_INTEGER_MATRIX_FILE}" if scale > 1 else path
    costs, name = convert_gap_costs(scoring.costs, scale), "parasail"
    if (costs <= EMBOSS_LIMITS).all():
        gap_flags = "-gapopen {:.10g} -gapextend {:.10g}".format(*costs)
        end_gap_flags = "-endweight -endopen {:.10g} -endextend {:.10g}".format(*costs[2:])
        program = f"water {gap_flags}" if scoring.local else f"needle {gap_flags} {end_gap_flags}"
        calls["EMBOSS"] = f"{program} -datafile {shlex.quote(path)}"
    if (
        integer_scoring
        and scale == 1
        and integer_scoring.costs != scoring.costs
        and integer_scoring.costs[0] == scoring.costs[0]
    ):
        costs, name = convert_gap_costs(integer_scoring.costs), "parasail, best integers"
    if all(cost.is_integer() for cost in costs) and costs[2:] in (costs[:2], [0, 0]):
        kind = "sw" if scoring.local else "nw" if any(costs[2:]) else "sg"
        arguments = f"a, b, {costs[0]:.0f}, {costs[1]:.0f}, parasail.Matrix({path!r})"
        calls[name] = f"parasail.{kind}_trace_scan_32({arguments})"
    return calls


def _get_matrix_and_scale(scoring: Scoring) -> tuple[SubstitutionMatrix, int]:
    """Return the matrix of `scoring`, and a factor that makes it and the costs integers.

    The factor is 1 if the matrix is already integral, whatever the costs.
    """
    identity = np.eye(len(_LETTERS))
    matrix = scoring.matrix or SubstitutionMatrix(
        _LETTERS, identity - scoring.costs[0] * (1 - identity)
    )
    if find_integer_scale(matrix.scores) == 1:
        return matrix, 1
    return matrix, find_integer_scale(matrix.scores, scoring.costs)
