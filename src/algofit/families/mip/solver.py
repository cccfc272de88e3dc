"""The base class of every solver back end, and the parsing of native parameters."""

import math
import pkgutil
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from algofit.core.errors import InputError, make_unknown_name_error
from algofit.core.family import Demo
from algofit.core.files import read_text
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome, Verdict
from algofit.core.space import Configuration, Space, Value
from algofit.families.mip.metrics import CPU_TIME, PRIMAL_DUAL_INTEGRAL, compute_gap
from algofit.problems.mip import ProgramProblem
from algofit.problems.mip.files import ProgramFile

_MAX_FLOAT = 1e300  # replaces infinity, which JSON cannot represent
_DEFAULT_TOLERANCE = 1e-6
_ASSIGNMENT = re.compile(
    r"""\s*([^\s=]+)\s*=\s*(?:(["'])(?P<quoted>.*?)\2|(?P<unquoted>[^\s#]*))(?:\s+fix)?\s*(?:#.*)?"""
)
_BOOLEANS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


@dataclass(frozen=True)
class SolveResult:
    """A solver's report of a solve, before validation.

    Attributes
    ----------
    verdict
        The proved status, within the user's gap limit, or ``"unknown"`` after any other limit.
    bound
        The dual bound, or None if there is no finite one.
    solution
        The nonzero values of the best solution by variable name, or None if there is no solution.
    tolerance
        The feasibility tolerance in effect.
    is_target_reached
        Whether the solve stopped at the user's objective target or solution count. A work limit,
        such as a node limit, does not count: reaching it sooner must not improve the score.
    """

    verdict: Verdict
    maximize: bool
    bound: float | None = None
    solution: dict[str, float] | None = None
    tolerance: float = _DEFAULT_TOLERANCE
    is_target_reached: bool = False


@dataclass(frozen=True)
class ProgramFamily:
    """A family that solves the programs in MPS and LP files.

    Parameters
    ----------
    sense
        The direction in which to optimize the costs as written, in MPS files without OBJSENSE.
    """

    sense: Literal["minimize", "maximize"] | None = field(
        default=None, kw_only=True, metadata={"omit_default": True}
    )

    adjustable: ClassVar = ("sense",)

    @property
    def problem(self) -> ProgramProblem:
        """Integer programs, read with `sense`."""
        return ProgramProblem(self.sense)


@dataclass(frozen=True)
class Solver(ProgramFamily, ABC):
    """A solver of integer programs.

    Parameters
    ----------
    measure
        The metric to minimize: the CPU time to optimality, or the primal-dual integral within the
        time limit. auto selects the time, unless most of the baseline's runs time out.
    """

    measure: Literal["auto", "time", "integral"] = "auto"

    demo: ClassVar = Demo("auction", size=50, count=50)

    # Members that a back end must define.

    name: ClassVar[str]
    """The name of the entry point."""
    display_name: ClassVar[str]
    """The solver's name in messages."""
    space: ClassVar[Space]
    """The parameters to tune, with the solver's defaults. Tolerances and limits are excluded."""
    seed_option: ClassVar[str]
    """The native option that takes a run's seed."""
    model_class_name: ClassVar[str]
    """The importable name of the class that :meth:`attach` accepts."""
    settings_file_name: ClassVar[str]
    """The name of the exported settings file."""
    usage_templates: ClassVar[Mapping[str, str]]
    """Snippets by interface, in which ``{path!r}`` and ``{shell_path}`` name the settings file."""

    @abstractmethod
    def list_option_names(self) -> Iterable[str]:
        """Return the names to suggest for a misspelled option."""

    @abstractmethod
    def get_default(self, name: str) -> Value | None:
        """Return the default of the native option `name`, or None if there is no such option."""

    @abstractmethod
    def is_valid_value(self, name: str, value: Value) -> bool:
        """Return whether the solver accepts `value`, which has the type of option `name`."""

    @abstractmethod
    def apply_options(self, model: Any, options: Mapping[str, Value]) -> None:
        """Set native `options` on `model`, an instance of `model_class_name`."""

    @abstractmethod
    def load_model(self, program: ProgramFile, options: Mapping[str, Value]) -> Any:
        """Return a silent model of `program` under native `options`, or raise InputError."""

    @abstractmethod
    def solve_model(self, model: Any, time_limit_s: float) -> tuple[float, float]:
        """Solve `model`, and return the CPU seconds and the primal-dual integral over them.

        `time_limit_s` is in CPU time, and may be infinite.
        """

    @abstractmethod
    def get_result(self, model: Any) -> SolveResult:
        """Return the status, bound and solution of the solved `model`."""

    @abstractmethod
    def parse_settings(self, path: Path) -> Configuration:
        """Return the values in the solver's settings file `path`, typed by :meth:`parse`."""

    @abstractmethod
    def format_settings(self, setting: Configuration) -> list[str]:
        """Return the lines of a settings file with the :meth:`get_solver_options` of `setting`."""

    # Members that a back end may override.

    option_term: ClassVar[str] = "parameter"
    """The term for an option in the solver's manual, used in messages."""
    run_options: ClassVar[Mapping[str, Value]] = {}
    """Native options of every run unless the user sets them, such as one thread."""
    lossless_options: ClassVar[Mapping[str, Value]] = {}
    """The native options under which the reader accepts the widest range of numbers."""

    @property
    def presets(self) -> Sequence[Configuration]:
        """The initial configurations of the search."""
        return ()

    def expand_setting(self, setting: Configuration) -> Configuration:
        """Return the native options for `setting`. Override it if `space` has non-native ones."""
        return setting

    def find_frozen_parameters(
        self, baseline: Configuration, programs: Sequence[ProgramFile]
    ) -> set[str]:
        """Return the parameters to fix at `baseline`, such as those inactive on `programs`."""
        return set()

    def count_nonzeros(self, program: ProgramFile, model: Any) -> int | None:
        """Return the number of nonzero coefficients in the unsolved `model`, if it is known."""
        return None

    def validate_solution(
        self, program: ProgramFile, model: Any, solution: dict[str, float]
    ) -> float:
        """Return the objective value of `solution`, or raise ValueError if it is infeasible."""
        return self.problem.check(program, solution)

    # The family's protocols, which all back ends share.

    @property
    def metric(self) -> Metric:
        """The CPU time, or the primal-dual integral."""
        return PRIMAL_DUAL_INTEGRAL if self.measure == "integral" else CPU_TIME

    def by_progress(self) -> Self | None:
        return replace(self, measure="integral") if self.measure == "auto" else None

    def restrict_space(self, space: Space, instance_data: Sequence[ProgramFile]) -> Space:
        frozen_names = self.find_frozen_parameters(space.build_configuration(), instance_data)
        restricted = Space(
            *(p.with_choices((p.default,)) if p.name in frozen_names else p for p in space),
            forbidden=space.forbidden,
        )
        if space.free and not restricted.free:
            hint = "leave at least one of them unfixed"
            raise InputError(f"every parameter that affects these instances is fixed; {hint}")
        return restricted

    def inspect(self, data: ProgramFile) -> None:
        self.load_model(data, self.lossless_options)  # a run checks again, under the user's options

    def run(
        self, data: ProgramFile, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        model = self.prepare_model(data, setting, seed)
        nonzero_count = self.count_nonzeros(data, model)
        outcome = self.evaluate_model(data, model, time_limit_s)
        return outcome if outcome.failed else replace(outcome, size=nonzero_count)

    def prepare_model(self, program: ProgramFile, setting: Configuration, seed: int) -> Any:
        """Return the unsolved model for a run of `setting` on `program`."""
        options = {self.seed_option: seed, **self.run_options, **self.get_solver_options(setting)}
        return self.load_model(program, options)

    def evaluate_model(self, program: ProgramFile, model: Any, time_limit_s: float) -> Outcome:
        """Solve `model`, validate its solution against `program`, and score the solve."""
        seconds, integral = self.solve_model(model, time_limit_s)
        result, objective = self.get_result(model), None
        if result.solution is not None:
            try:
                objective = self.validate_solution(program, model, result.solution)
            except InputError:  # the validator cannot read `program`
                raise
            except ValueError as error:
                return Outcome(None, "wrong", seconds, message=str(error))
        bound = _relax_bound(result.bound, result.tolerance, result.maximize)
        answer = Answer(result.verdict, objective, bound, result.maximize)
        is_finished = result.verdict != "unknown" or result.is_target_reached
        if not is_finished and seconds < time_limit_s < math.inf:  # a user's limit stopped it
            integral += (time_limit_s - seconds) * compute_gap(objective, bound)
        score = integral if self.measure == "integral" else seconds
        return Outcome(score, "ok" if is_finished else "timeout", seconds, result.solution, answer)

    def get_solver_options(self, setting: Configuration) -> dict[str, Value]:
        """Return the native options that `setting` changes, with their native types."""
        changes = self._remove_defaults(self.expand_setting(setting))
        return {name: self._convert_option(name, value) for name, value in changes.items()}

    def attach(self, solver: Any, setting: Configuration) -> None:
        if not isinstance(solver, pkgutil.resolve_name(self.model_class_name)):
            cause = f"attach got a {type(solver).__name__}"
            raise InputError(cause, f"pass a {self.model_class_name}")
        self.apply_options(solver, self.get_solver_options(setting))

    def parse(self, name: str, value: Value) -> Value:
        typed_value = self._convert_option(name, value)
        if not self.is_valid_value(name, typed_value):
            cause = f"{self.display_name} rejects {name}={value}"
            raise InputError(cause, f"see its list of {self.option_term}s")
        return typed_value

    def read_settings(self, path: Path) -> Configuration:
        return self._remove_defaults(self.parse_settings(path))

    def exports(self, setting: Configuration) -> dict[str, str]:
        return {self.settings_file_name: "\n".join(self.format_settings(setting)) + "\n"}

    def usage(self, folder: str) -> dict[str, str]:
        path = f"{folder}/{self.settings_file_name}"
        return {
            interface: template.format(path=path, shell_path=shlex.quote(path))
            for interface, template in self.usage_templates.items()
        }

    def is_default_value(self, name: str, value: Value) -> bool:
        """Return whether `name` is a native option, and `value` its default."""
        default = self.get_default(name)
        return default is not None and value == _convert_value(default, name, default)

    def _remove_defaults(self, options: Configuration) -> Configuration:
        return {n: value for n, value in options.items() if not self.is_default_value(n, value)}

    def _convert_option(self, name: str, value: Value) -> Value:
        if (default := self.get_default(name)) is None:
            raise make_unknown_name_error(
                f"{self.display_name} {self.option_term}", name, self.list_option_names()
            )
        return _convert_value(default, name, value)


def parse_settings_file(
    path: Path, parse_line: Callable[[str, str], Configuration]
) -> Configuration:
    """Return the values in the file `path`. `parse_line` takes a line and the one before it."""
    configuration: Configuration = {}
    lines = read_text(path).splitlines()
    for line_number, (previous_line, line) in enumerate(zip(["", *lines], lines, strict=False), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                configuration |= parse_line(line, previous_line)
            except InputError as error:
                raise InputError(f"{path}, line {line_number}: {error}") from None
    return configuration


def parse_assignment(line: str) -> tuple[str, str]:
    """Return the name and the unquoted value in a `line` of a settings file."""
    if not (match := _ASSIGNMENT.fullmatch(line)):
        raise InputError("expected NAME = VALUE")
    return match[1], match["quoted"] or match["unquoted"] or ""


def _relax_bound(bound: float | None, tolerance: float, maximize: bool) -> float | None:
    """Return `bound` weakened by a `tolerance` that is looser than the solvers' default.

    Solutions that are feasible within such a tolerance can beat the bound that the solver reports.
    """
    if bound is None or tolerance <= _DEFAULT_TOLERANCE:
        return bound
    return bound + 10 * tolerance * max(abs(bound), 1) * (1 if maximize else -1)


def _convert_value(default: Value, name: str, value: Value) -> Value:
    """Return `value`, which may be text, with the type of the `default` of option `name`."""
    try:
        if isinstance(default, bool):
            return _BOOLEANS[str(value).lower()]
        if isinstance(default, str):
            if re.search(r'["\n\r]', str(value)):
                raise ValueError(value)
            return str(value)
        if math.isnan(number := float(value)):
            raise ValueError(value)
        if isinstance(default, float):
            return max(-_MAX_FLOAT, min(number, _MAX_FLOAT))
        return int(str(value)) if not number.is_integer() or abs(number) > 2**53 else int(number)
    except KeyError, ValueError:
        type_names = {
            bool: "true or false",
            int: "an integer",
            float: "a number",
            str: "one word",
        }
        raise InputError(
            f"{name}={value} is not allowed", f"use {type_names[type(default)]}"
        ) from None
