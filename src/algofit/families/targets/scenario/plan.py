"""Code shared by irace and SMAC scenarios: options, instances and the wrapper's result line."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from algofit.core.errors import AlgofitError, InputError
from algofit.core.files import read_text
from algofit.core.instances import Instance, hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.redaction import redact_arguments
from algofit.core.space import Configuration, Space
from algofit.core.terms import to_number
from algofit.problems.anything import AnyFile
from algofit.runs.programs import ExitStatus

DEFAULT_KILL_FACTOR = 10.0  # SMAC 2's kill-run-exceeding-captime-factor
_OVERHEAD_S = 10.0
_BOOLEANS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

RESULT_LINE = re.compile(
    r"^[ \t]*(?:Final +)?Result +(?:for|of) +"
    r"(?:(?:this +)?(?:algorithm run|wrapper)|ParamILS|SMAC|HAL) *:(.*)",
    re.IGNORECASE | re.MULTILINE,
)
MISSING_RESULT = "printed no line 'Result of this algorithm run:'"


@dataclass(frozen=True)
class ListedInstance:
    """An entry of a scenario's instance list.

    Attributes
    ----------
    name
        The instance name, which need not be a file path.
    extras
        The instance-specific words that follow the name.
    seeds
        The only seeds allowed for the instance, or empty if any is.
    """

    name: str
    extras: tuple[str, ...] = ()
    seeds: tuple[int, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.name


@dataclass
class ScenarioPlan(ABC):
    """A scenario's target algorithm, and the equivalent arguments of ``tune``."""

    program: list[str]
    working_directory: Path
    space: Space
    metric: Metric
    presets: list[Configuration] = field(default_factory=list)
    tune_arguments: dict[str, Any] = field(default_factory=dict)
    ignored_options: list[str] = field(default_factory=list)

    @property
    def call_options(self) -> list[object]:
        """The values of the subclass's fields, which determine how the target is called."""
        return [
            value for name, value in vars(self).items() if name not in ScenarioPlan.__annotations__
        ]

    def get_code_words(self) -> list[str]:
        """Return the words of the target's command line that may name its code or its inputs."""
        return self.program

    @abstractmethod
    def run(
        self, instance: ListedInstance, configuration: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        """Run `configuration` on `instance`, with the calling convention of irace or SMAC."""

    @abstractmethod
    def format_configuration(self, configuration: Configuration) -> list[str]:
        """Return `configuration` as the target's command-line arguments."""


class ScenarioOptions:
    """A scenario's options. Names are matched ignoring case, dashes and underscores."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._unused = {_normalize_name(name): (name, value) for name, value in values.items()}

    def __contains__(self, name: str) -> bool:
        return _normalize_name(name) in self._unused

    def take_text(self, *names: str) -> str | None:
        """Return the first non-empty value among the aliases `names`, and mark them all as used."""
        taken = [self._unused.pop(_normalize_name(name))[1] for name in names if name in self]
        return next(filter(None, taken), None)

    def take_number(self, *names: str) -> float | None:
        """Return a positive number, or None for an option that is absent, 0 or infinite."""
        text = self.take_text(*names)
        number = 0.0 if text is None else to_number(text)
        if number is None or not number >= 0:
            raise InputError(f"{names[0]} is {text!r}; give a number, 0 or more")
        return number if 0 < number < math.inf else None

    def take_count(self, *names: str) -> int | None:
        """Return a positive integer, or None for an option that is absent, 0 or infinite."""
        number = self.take_number(*names)
        if number and not number.is_integer():
            raise InputError(f"{names[0]} is {number}; give an integer")
        return int(number) if number else None

    def take_boolean(self, *names: str) -> bool | None:
        """Return a Boolean, or None for an option that is absent."""
        if (text := self.take_text(*names)) is None:
            return None
        if text.lower() not in _BOOLEANS:
            raise InputError(f"{names[0]} is {text!r}; give 0 or 1")
        return _BOOLEANS[text.lower()]

    def reject_unused(self, ignorable: re.Pattern[str]) -> list[str]:
        """Return the names of the unused options with a non-empty value.

        Raise InputError if `ignorable` does not match the normalized name of one of them.
        """
        unused = {key: name for key, (name, value) in self._unused.items() if value}
        if rejected := [name for key, name in unused.items() if not ignorable.fullmatch(key)]:
            raise InputError(
                f"unknown or unsupported option {', '.join(rejected)}, which may change the "
                "result; remove it from the scenario"
            )
        return list(unused.values())


def get_kill_limit_s(cutoff_s: float, factor: float = DEFAULT_KILL_FACTOR) -> float:
    """Return the kill limit for a wrapper that enforces `cutoff_s` itself but adds overhead."""
    return factor * cutoff_s + _OVERHEAD_S


def retry_crashes(run_once: Callable[[], Outcome], retry_count: int) -> Outcome:
    """Return the outcome of `run_once`, repeating it up to `retry_count` times on a crash."""
    outcome = run_once()
    for _ in range(retry_count):
        if outcome.status != "crashed":
            break
        outcome = run_once()
    return outcome


def read_content_lines(path: Path) -> list[str]:
    """Return the non-empty lines of the file `path`, without comments."""
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in read_text(path).splitlines())
    return list(filter(None, lines))


def build_instances(listed: Iterable[ListedInstance], directory: Path) -> list[Instance]:
    """Return an instance for each of `listed`, resolving relative names from `directory`.

    The digest is that of the file's content or, if there is no such file, of the name.
    """
    instances = []
    for item in listed:
        path = directory / item.name
        file = AnyFile().read(path)[0] if path.exists() and path.is_file() else None
        content = file.digest if file else hash_bytes(item.name.encode())
        key = (
            hash_bytes(content.encode(), *map(str.encode, item.extras)) if item.extras else content
        )
        name = " ".join(redact_arguments([item.name, *item.extras]))
        instances.append(Instance(name, item, key, files=file.files if file else ()))
    return instances


def _normalize_name(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


class WrapperResult(NamedTuple):
    """The fields of a result line. A number that is absent or malformed is None."""

    status: str
    runtime_s: float | None
    cost: float | None

    @property
    def has_finished(self) -> bool:
        """Whether the target ended without crashing."""
        return self.status in ("SAT", "UNSAT", "SUCCESS", "TIMEOUT")


def parse_result(exit_status: ExitStatus) -> WrapperResult | None:
    """Return the last result line of `exit_status`, in JSON or comma-separated, or None.

    Raises
    ------
    AlgofitError
        If its status is ABORT, by which a wrapper stops the entire job.
    """
    if not (match := exit_status.stdout.matches.get(RESULT_LINE)):
        return None
    try:
        fields = json.loads(match[1])
        status, runtime, cost = fields["status"], fields.get("runtime"), fields.get("cost")
    except ValueError, KeyError, TypeError:
        status, runtime, _, cost, *_ = [*map(str.strip, match[1].split(",")), "", "", ""]
    status = str(status).upper().removesuffix("ISFIABLE")
    if status == "ABORT":
        raise AlgofitError(
            f"{exit_status.describe_failure('reported ABORT')}; fix that, and run again"
        )
    return WrapperResult(status, to_number(runtime), to_number(cost))
