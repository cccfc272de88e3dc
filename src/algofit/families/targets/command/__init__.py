"""The family that tunes a program through its command line."""

import math
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from algofit.core.errors import AlgofitError, InputError
from algofit.core.instances import hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome
from algofit.core.redaction import (
    REDACTED,
    find_secrets,
    hash_secrets,
    redact_arguments,
    redact_command,
    redact_text,
    replace_secrets,
)
from algofit.core.space import Configuration
from algofit.families.targets.command.patterns import UNKNOWN, OutputPattern
from algofit.families.targets.command.template import CommandTemplate
from algofit.problems.anything import AnyFile
from algofit.runs.answer_validator import STORED_ANSWER_CHECK_HINT
from algofit.runs.output import MAX_STORED_BYTES
from algofit.runs.programs import ExitStatus, run_program
from algofit.runs.user_family import (
    PAR10_CPU_TIME,
    UserCodeFamily,
    compute_program_digest,
    find_named_paths,
    make_quality_metric,
)

_BYTES_PER_UNIT = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_MAX_TIME_LIMIT_S = 2**31 - 1
_SAT_COMPETITION_CODES = {10: "SAT", 20: "UNSAT"}


@dataclass(frozen=True)
class Command(UserCodeFamily):
    """Any program, given its --command and its --space.

    Parameters
    ----------
    command
        The command template, such as "minisat {parameters} {instance}". It may also contain {seed},
        {time_limit}, and any parameter as {NAME}. It is run without a shell.
    format
        The template for each parameter. Default: an irace file's switches, or "--{name}={value}".
    score_pattern
        A regular expression for a number in the output, whose last match is the score. Default:
        the score is the CPU time.
    maximize
        Whether a higher value of that score is better.
    exit_codes
        The exit codes of a successful run, such as 10,20. Default: 0.
    memory_limit
        The limit on the total memory of a run's processes, such as 4G.
    answer_pattern
        A regular expression for the answer in the output, on which all configurations must agree.
        Default, if the score is the CPU time: they must agree on the exit code and all of stdout.
    skip_answer_check
        Accept a faster configuration regardless of its output.
    """

    command: str | None = field(default=None, metadata={"redact": True})
    format: str | None = None
    score_pattern: str | None = None
    maximize: bool = False
    exit_codes: str | tuple[int, ...] = "0"
    memory_limit: str | None = None
    answer_pattern: str | None = None
    skip_answer_check: bool = field(default=False, metadata={"omit_default": True})

    name: ClassVar = "command"
    problem: ClassVar = AnyFile()

    @property
    def metric(self) -> Metric:
        """The CPU time, or the score in the output."""
        return make_quality_metric(self.maximize) if self.score_pattern else PAR10_CPU_TIME

    @property
    def code(self) -> str:
        """The command line, without credentials."""
        return redact_command(self.command or "")

    @property
    def compares_output(self) -> bool:
        """Whether the answer check compares the exit code and all of stdout, lacking a pattern."""
        return self.metric.timed and not self.answer_pattern and not self.skip_answer_check

    def version(self, is_portable: bool = False) -> str:
        words = self._build_template().words
        program_hash = compute_program_digest(words, is_portable=is_portable)
        secrets_hash = hash_secrets(words)
        # Keep the key of release 0.4.0 unless runs have answers, which its logs omit or format
        # differently.
        if self.score_pattern and not self.answer_pattern and not secrets_hash:
            return program_hash
        return hash_bytes(program_hash.encode(), secrets_hash)

    def list_named_paths(self) -> list[Path]:
        """Return the paths that the command line or a parameter's choices may name."""
        words = redact_arguments(self._build_template().words)
        return find_named_paths(words, self.space)

    def with_code(self, code: object) -> Self:
        _require_secrets(str(code))
        return replace(self, command=str(code))

    def check(self) -> None:
        if not self.command or not list(self.space):
            raise InputError("the command family needs `command` and `space`, or a `scenario`")
        _require_secrets(self.command)
        program = self._build_template().words[0]
        if "{" not in program and not shutil.which(program):
            hint = (
                "make it executable" if Path(program).exists() else "install it, or give its path"
            )
            raise InputError(f"`command` starts with {program}, which cannot be run", hint)
        if self.maximize and not self.score_pattern:
            raise InputError("`maximize` would make the program slower", "add `score_pattern`")
        if self.answer_pattern and self.skip_answer_check:
            raise InputError("`skip_answer_check` contradicts `answer_pattern`", "give only one")
        self._compile_patterns()
        self._parse_exit_codes()
        self._parse_memory_limit()

    def call(self, setting: Configuration) -> str:
        return shlex.join(
            redact_arguments(self._build_template().build_arguments(setting, {"instance": "FILE"}))
        )

    def remarks(self, setting: Configuration, held_out: Sequence[tuple[Any, Outcome]]) -> list[str]:
        answers = (outcome.answer for _, outcome in held_out)
        if not self.compares_output or (held_out and not any(a and a.is_implicit for a in answers)):
            return []
        return [
            "Only configurations with the baseline's exit code and output were eligible. If the "
            f"output has timings or statistics, {STORED_ANSWER_CHECK_HINT}."
        ]

    def run(self, data: Path, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        integer_limit_s = math.ceil(min(time_limit_s, _MAX_TIME_LIMIT_S))
        run_values = {"instance": str(data), "seed": seed, "time_limit": integer_limit_s}
        arguments = self._build_template().build_arguments(setting, run_values)  # type: ignore[arg-type]
        score_pattern, answer_pattern = self._compile_patterns()
        exit_status = run_program(
            arguments,
            time_limit_s,
            self._parse_memory_limit(),
            patterns=[pattern.regex for pattern in (score_pattern, answer_pattern) if pattern],
            # an echoed instance path is not part of the answer
            masked=[str(data), Path(data).name],
        )
        outcome = exit_status.to_failure_outcome(self._parse_exit_codes()) or self._parse_outcome(
            exit_status, score_pattern, answer_pattern, time_limit_s
        )
        if outcome.failed and not Path(data).exists():
            raise AlgofitError(f"{data}: no such file; restore the instance, and run again")
        return outcome

    def _parse_outcome(
        self,
        exit_status: ExitStatus,
        score_pattern: OutputPattern | None,
        answer_pattern: OutputPattern | None,
        time_limit_s: float,
    ) -> Outcome:
        """Return the outcome of a program that exited with an accepted code."""
        matches = exit_status.stderr.matches | exit_status.stdout.matches
        score, answer = exit_status.cpu_s, None
        if score_pattern:
            match = matches.get(score_pattern.regex)
            parsed_score = score_pattern.parse_score(match) if match else None
            if parsed_score is None or not math.isfinite(parsed_score):
                return exit_status.to_crash_outcome(
                    "printed no finite number at the last match of --score-pattern"
                )
            score = parsed_score
        if answer_pattern:
            match = matches.get(answer_pattern.regex)
            claim = answer_pattern.parse_answer(match) if match else None
            is_past_limit = claim is None and exit_status.cpu_s > time_limit_s
            if self.metric.timed and (claim == UNKNOWN or is_past_limit):
                return Outcome(None, "timeout", exit_status.cpu_s)
            if claim is None:
                return exit_status.to_crash_outcome("printed nothing that matches --answer-pattern")
            if claim != UNKNOWN:
                answer = Answer("unknown", claim=redact_text(claim, exit_status.arguments))
        elif self.compares_output:
            answer = self._infer_answer(exit_status)
        if (stdout := exit_status.stdout.get_text()) is None:
            message = f"stdout exceeds {MAX_STORED_BYTES >> 20} MiB, so no solution is stored"
            return Outcome(score, "ok", exit_status.cpu_s, answer=answer, message=message)
        solution = replace_secrets(stdout, find_secrets(exit_status.arguments))
        return Outcome(score, "ok", exit_status.cpu_s, solution, answer)

    def _infer_answer(self, exit_status: ExitStatus) -> Answer:
        """Return the answer that the exit code states, or else a hash of the output."""
        is_sat_solver = _SAT_COMPETITION_CODES.keys() <= set(self._parse_exit_codes())
        if (
            is_sat_solver
            and exit_status.code in _SAT_COMPETITION_CODES
            and not exit_status.stdout.is_blank
        ):
            return Answer("unknown", claim=_SAT_COMPETITION_CODES[exit_status.code])
        output = (
            "no output"
            if exit_status.stdout.is_blank
            else f"output {exit_status.stdout.get_digest()}"
        )
        return Answer("unknown", claim=f"exit code {exit_status.code}, {output}", is_implicit=True)

    def _compile_patterns(self) -> tuple[OutputPattern | None, OutputPattern | None]:
        return (
            OutputPattern(self.score_pattern, "score_pattern") if self.score_pattern else None,
            OutputPattern(self.answer_pattern, "answer_pattern") if self.answer_pattern else None,
        )

    def _build_template(self) -> CommandTemplate:
        return CommandTemplate(self.command or "", self.format, self.space)

    def _parse_exit_codes(self) -> list[int]:
        codes = self.exit_codes
        try:
            return list(
                map(int, codes.replace(",", " ").split() if isinstance(codes, str) else codes)
            )
        except ValueError:
            raise InputError(
                f"`exit_codes={codes}` is not allowed", "use integers, such as 10,20"
            ) from None

    def _parse_memory_limit(self) -> float:
        """Return `memory_limit` in bytes, or infinity if there is none."""
        if self.memory_limit is None:
            return math.inf
        match = re.fullmatch(r"(\d+\.?\d*) *([KMGT])I?B?", self.memory_limit.strip().upper())
        if not match:
            raise InputError(
                f"`memory_limit={self.memory_limit}` is not a size", "write 500M or 4G"
            )
        return float(match[1]) * _BYTES_PER_UNIT[match[2]]


def _require_secrets(command: str) -> None:
    """Raise InputError if `command` was copied from a stored fit without its credentials."""
    if REDACTED in command:
        raise InputError(f"the command contains {REDACTED}; replace it with the secret's value")
