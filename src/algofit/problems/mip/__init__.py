"""Mixed-integer programs in MPS and LP files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.problem import Generator
from algofit.problems.mip.files import SUFFIXES, ProgramFile, read_program
from algofit.problems.mip.generators import (
    generate_auction,
    generate_facility_location,
    generate_independent_set,
    generate_jeroslow,
    generate_multi_knapsack,
    generate_set_cover,
    generate_wide_set_cover,
)
from algofit.problems.mip.headers import Sense
from algofit.problems.mip.validation import compute_validated_objective, load_model


@dataclass(frozen=True)
class ProgramProblem:
    """Optimise a linear objective under linear constraints, with some variables integer.

    `sense` is the objective sense of the files that do not declare theirs.
    """

    sense: Sense | None = None

    formats = "MPS or LP files"
    solution_suffix = ".sol"
    generators: ClassVar[Mapping[str, Generator]] = {
        "set-cover": Generator(generate_set_cover, ".lp", 500, "rows", range(2, 50_001)),
        "wide-set-cover": Generator(generate_wide_set_cover, ".lp", 300, "rows", range(2, 3_001)),
        "auction": Generator(generate_auction, ".lp", 100, "items", range(2, 5_001)),
        "facility-location": Generator(
            generate_facility_location, ".lp", 100, "customers", range(5, 10_001)
        ),
        "multi-knapsack": Generator(generate_multi_knapsack, ".lp", 20, "items", range(2, 10_001)),
        "jeroslow": Generator(generate_jeroslow, ".lp", 15, "items", range(2, 10_001)),
        "independent-set": Generator(
            generate_independent_set, ".lp", 500, "vertices", range(5, 500_001)
        ),
    }

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in SUFFIXES

    def read(self, path: Path) -> list[Instance]:
        return [read_program(path, self.sense)]

    def adopt(self, data: Any, name: str) -> Instance:
        raise InputError(f"{name} is a {type(data).__name__}; pass the path of an MPS or LP file")

    def check(self, data: ProgramFile, solution: dict[str, float]) -> float:
        return compute_validated_objective(load_model(data), solution)

    def solution_text(self, outcome: Outcome) -> str:
        """Return the solution of `outcome` in SCIP's format, which omits variables at zero."""
        answer = outcome.answer
        status = answer.verdict if answer and outcome.status == "ok" else outcome.status
        lines = [f"solution status: {status}", "no solution available"]
        if answer and outcome.solution is not None:
            values = (f"{name} {value!r}" for name, value in outcome.solution.items())
            lines[1:] = [f"objective value: {answer.objective!r}", *values]
        return "\n".join(lines) + "\n"
