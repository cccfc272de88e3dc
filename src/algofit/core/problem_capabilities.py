"""The optional capabilities of a problem. No other module inspects its optional protocols."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from algofit.core.instances import Instance
from algofit.core.problem import (
    Drawn,
    FiltersFiles,
    Joined,
    Pooled,
    Problem,
    Referenced,
    TakesArrays,
    TakesText,
    WritesSolutions,
)
from algofit.core.protocol_inspection import find_protocols

_OPTIONAL_PROTOCOLS = (
    Drawn,
    FiltersFiles,
    Joined,
    Pooled,
    Referenced,
    TakesArrays,
    TakesText,
    WritesSolutions,
)


@dataclass(frozen=True, kw_only=True, slots=True)
class ProblemCapabilities:
    """The optional members of a problem. An unimplemented one has a default or is None."""

    is_instance_file: Callable[[Path], bool]
    """``FiltersFiles.recognises``. By default, every file is an instance."""
    is_single_instance: Callable[[object], bool]
    """``TakesArrays.is_one``."""
    read_files: Callable[[Sequence[Path]], list[Instance]] | None
    """``Joined.read_together``."""
    require_reference: Callable[[Instance], None] | None
    """``Referenced.require_score``."""
    takes_text: bool
    """``TakesText.takes_text``."""
    repeats_are_draws: bool
    """``Drawn.repeats_are_draws``."""
    pooled: Pooled | None
    solution_writer: WritesSolutions | None


def get_problem_capabilities(problem: Problem) -> ProblemCapabilities:
    """Return the capabilities of `problem`, or raise :class:`InputError` for a partial protocol."""
    implemented = find_protocols(problem, "problem", Problem, _OPTIONAL_PROTOCOLS)
    return ProblemCapabilities(
        is_instance_file=getattr(problem, "recognises", lambda _: True),
        is_single_instance=getattr(problem, "is_one", lambda _: False),
        read_files=getattr(problem, "read_together", None),
        require_reference=getattr(problem, "require_score", None),
        takes_text=TakesText in implemented,
        repeats_are_draws=Drawn in implemented,
        pooled=cast(Pooled, problem) if Pooled in implemented else None,
        solution_writer=cast(WritesSolutions, problem) if WritesSolutions in implemented else None,
    )
