"""The run log: one line of JSON per run, appended when the run finishes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from algofit.core.errors import AlgofitError, InputError
from algofit.core.outcome import Answer, Outcome, Status
from algofit.core.space import Configuration

type Stage = Literal["pilot", "race", "choose", "trim", "validate", "train", "test"]


@dataclass(frozen=True, kw_only=True)
class StagePolicy:
    """How a job treats the logged runs of one stage, mainly when it resumes.

    Attributes
    ----------
    is_replayed
        The runs are passed to the search again in log order. Otherwise they are looked up by key.
    repeats_capped_runs
        A capped run is not reused, because it may be requested again without the cap.
    starts_race
        The job has begun to race: it resumes the race and its clock, and tries no exact search.
    precedes_learning
        The runs use no learned state, so the untrained family can reproduce them.
    scores_training_set
        The runs belong to a batch that scores configurations on training instances.
    is_held_out
        The runs use held-out instances, so they count as a test and not as part of the search.
    """

    is_replayed: bool = False
    repeats_capped_runs: bool = False
    starts_race: bool = False
    precedes_learning: bool = False
    scores_training_set: bool = False
    is_held_out: bool = False


STAGE_POLICIES: dict[Stage, StagePolicy] = {
    "pilot": StagePolicy(starts_race=True, precedes_learning=True),
    "race": StagePolicy(is_replayed=True),
    "choose": StagePolicy(is_replayed=True),
    "trim": StagePolicy(),
    "validate": StagePolicy(),
    "train": StagePolicy(repeats_capped_runs=True, scores_training_set=True),
    "test": StagePolicy(repeats_capped_runs=True, is_held_out=True),
}


class LogEntry(BaseModel, frozen=True):
    """The log record of one run.

    Attributes
    ----------
    round
        The portfolio round that made the run, counted from 1; 0 outside a portfolio.
    changes
        The differences from the baseline or, in a portfolio round, from its initial configuration.
    limit_s, cap_s
        The job's time limit, and this run's lower limit if it had one.
    at_s, wall_s
        The job's elapsed time when the run finished, and the time for which it occupied a worker.
    blocked_s
        The part of ``wall_s`` spent sleeping or waiting for I/O.
    asked
        The number of runs that the race had requested by then, which the replay needs.
    """

    stage: Stage
    round: int = 0
    instance: str
    digest: str
    changes: Configuration
    seed: int
    metric: str
    limit_s: float | None = None
    cap_s: float | None = None
    status: Status
    score: float | None = None
    seconds: float
    answer: Answer | None = None
    ceiling: float | None = None
    message: str = ""
    size: int | None = None
    at_s: float
    wall_s: float
    blocked_s: float = 0.0
    asked: int = 0

    @property
    def policy(self) -> StagePolicy:
        """The policy of the run's stage."""
        return STAGE_POLICIES[self.stage]

    @property
    def is_reusable(self) -> bool:
        """Whether this result may answer a later request for the same run."""
        must_repeat = self.status == "capped" and self.policy.repeats_capped_runs
        return not (self.policy.is_replayed or must_repeat)

    @property
    def outcome(self) -> Outcome:
        """The run's outcome, without its solution."""
        return Outcome(
            self.score,
            self.status,
            self.seconds,
            None,
            self.answer,
            self.ceiling,
            self.message,
            self.size,
        )

    def to_json_line(self) -> str:
        """Return the entry as a line of JSON, with its line feed."""
        # model_dump_json would convert a KeyboardInterrupt into a Pydantic error.
        return to_json(self.model_dump(exclude_defaults=True), inf_nan_mode="null").decode() + "\n"


class RunLog:
    """A job's runs in order of completion, also written to the file at `path` if one is given."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.entries = read_entries(path) if path else []
        if path and path.exists():
            with path.open("r+b") as file:  # a killed job may have left a partial line
                file.truncate(file.read().rfind(b"\n") + 1)

    def append_entry(self, entry: LogEntry) -> None:
        """Add `entry` to the log and to its file."""
        self.entries.append(entry)
        if self._path:
            try:
                with self._path.open("ab") as file:
                    file.write(entry.to_json_line().encode())
            except OSError as error:
                cause = f"{self._path}: cannot be written ({error.strerror})"
                raise AlgofitError(cause, "free disk space, and repeat the command") from None


def read_entries(path: Path) -> list[LogEntry]:
    """Return the entries on the complete lines of the log at `path`; [] if it does not exist."""
    entries = []
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    for line_number, line in enumerate(lines, 1):
        try:
            entries.append(LogEntry.model_validate_json(line))
        except ValidationError:
            hint = "delete that line and all later ones"
            raise InputError(f"{path}, line {line_number}: not a valid log entry", hint) from None
    return entries
