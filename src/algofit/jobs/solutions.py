"""Writing one solution file per instance, without overwriting user files or better solutions."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.files import get_base_name
from algofit.core.instances import Instance, hash_bytes
from algofit.core.outcome import Outcome
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.progress import Progress
from algofit.runs.capabilities import get_capabilities
from algofit.storage.directory import (
    check_writable,
    explain_os_error,
    get_temporary_path,
    write_files,
)

INDEX_FILE_NAME = ".algofit-solutions.jsonl"


class _IndexEntry(BaseModel, frozen=True):
    """The description of a solution file that algofit wrote.

    Attributes
    ----------
    completeness
        0 for no result, 1 for a verdict, a score or an unfinished output, and 2 for a solution.
    criterion, quality
        A hash that identifies the objective, and the objective value signed so higher is better.
    """

    path: str
    content_digest: str
    instance_digest: str
    completeness: int
    criterion: str
    quality: float | None
    is_finished: bool

    def is_better_than(self, other: _IndexEntry) -> bool:
        """Return whether this solution is comparable to `other` and strictly better."""
        if self.instance_digest != other.instance_digest:
            return False
        if self.completeness != other.completeness:
            return self.completeness > other.completeness
        if self.criterion != other.criterion:
            return False
        if self.quality is None or other.quality is None or self.quality == other.quality:
            return self.is_finished and not other.is_finished
        return self.quality > other.quality


class SolutionFiles:
    """A directory with a file for each instance, and an index of the files that algofit wrote.

    Raises
    ------
    InputError
        If a solution would replace an input or any other file that is not in the index.
    """

    def __init__(
        self, family: Family, instances: Sequence[Instance], directory: Path, progress: Progress
    ) -> None:
        self._family, self._directory, self._progress = family, directory, progress
        self._writer = get_problem_capabilities(family.problem).solution_writer
        suffix = self._writer.solution_suffix if self._writer else ".json"
        self._paths = _choose_paths(instances, suffix)
        self._input_paths = {
            file.path.resolve() for instance in instances for file in instance.files
        }
        try:
            self._index = _read_index(directory / INDEX_FILE_NAME)
            for path in self._paths.values():
                self._find_stored(path)
            for parent in {directory, *(directory / path.parent for path in self._paths.values())}:
                parent.mkdir(parents=True, exist_ok=True)
                check_writable(parent)
        except OSError as error:
            hint = "use another directory"
            raise InputError(f"{directory}: cannot be used ({error.strerror}); {hint}") from None

    def write_solution(self, instance: Instance, outcome: Outcome) -> None:
        """Store `outcome`, unless the file holds a better solution of the same instance."""
        if self._writer:
            text = self._writer.solution_text(outcome)
        else:
            text = json.dumps({"score": outcome.score, "solution": outcome.solution}) + "\n"
        content, path = text.encode(errors="backslashreplace"), self._paths[instance.name]
        criterion, quality = _compute_solution_quality(self._family, outcome)
        entry = _IndexEntry(
            path=ascii(str(path)),
            content_digest=hash_bytes(content),
            instance_digest=instance.digest,
            completeness=_get_completeness(outcome, quality),
            criterion=criterion,
            quality=quality,
            is_finished=outcome.status == "ok",
        )
        target = self._directory / path
        try:
            stored = self._find_stored(path)
            if stored and stored.is_better_than(entry):
                self._progress.warn(f"Kept {target}, which is better than this run's solution.")
                return
            if stored != entry:
                # The entry comes first, so that a kill leaves no file outside the index.
                with (self._directory / INDEX_FILE_NAME).open("a", encoding="utf-8") as file:
                    file.write("\n" + entry.model_dump_json())
                write_files(target.parent, {target.name: content})
        except OSError as error:
            raise explain_os_error(self._directory, error) from None
        self._index[entry.path, entry.content_digest] = entry

    def _find_stored(self, path: Path) -> _IndexEntry | None:
        """Return the entry of the file at `path`, if any; raise if it must not be replaced."""
        target = self._directory / path
        if os.path.lexists(temporary_path := get_temporary_path(target)):
            raise _make_overwrite_error(temporary_path, "a file that it did not finish")
        if not os.path.lexists(target):
            return None
        if target.resolve() in self._input_paths:
            raise _make_overwrite_error(target, "an instance file")
        is_regular = target.is_file() and not target.is_symlink()
        key = ascii(str(path)), hash_bytes(target.read_bytes()) if is_regular else ""
        if key not in self._index:
            raise _make_overwrite_error(target, "a file that it has no record of writing")
        return self._index[key]


def _choose_paths(instances: Sequence[Instance], suffix: str) -> dict[str, Path]:
    """Return a distinct relative path for each instance's name, mirroring its directories."""
    sources = {instance.name: Path(os.path.abspath(instance.name)) for instance in instances}  # noqa: PTH100
    root = os.path.commonpath([source.parent for source in sources.values()])
    full = {name: Path(f"{source.relative_to(root)}{suffix}") for name, source in sources.items()}
    short = {
        name: full[name].with_name(get_base_name(source) + suffix)
        if source.exists()
        else full[name]
        for name, source in sources.items()
    }
    use_counts = Counter(path for name in sources for path in {short[name], full[name]})
    return {name: path if use_counts[path] == 1 else full[name] for name, path in short.items()}


def _compute_solution_quality(family: Family, outcome: Outcome) -> tuple[str, float | None]:
    """Return the criterion and the quality of the solution in `outcome`."""
    answer, metric = outcome.answer, family.metric
    if answer and answer.objective is not None:
        name, sign, value = "objective", 1 if answer.maximize else -1, answer.objective
    elif metric.timed or metric.proxy or outcome.score is None:
        return "", None
    else:
        name, sign, value = metric.name, metric.sign, outcome.score
    # An option such as the number of clusters defines a different problem on the same file.
    options = get_capabilities(family).adjustable_options
    problem_options = [
        getattr(family, option) for option in (*options, "goal") if hasattr(family, option)
    ]
    return hash_bytes(ascii([name, sign, problem_options]).encode()), sign * value


def _get_completeness(outcome: Outcome, quality: float | None) -> int:
    is_finished = outcome.status == "ok"
    if outcome.failed or (outcome.solution is None and not is_finished):
        return 0
    return 2 if outcome.solution is not None and (is_finished or quality is not None) else 1


def _read_index(path: Path) -> dict[tuple[str, str], _IndexEntry]:
    """Return the last entry for each path and content."""
    index = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            entry = _IndexEntry.model_validate_json(line)
        except ValidationError:  # truncated by a kill, before its file was written
            continue
        index[entry.path, entry.content_digest] = entry
    return index


def _make_overwrite_error(path: Path, description: str) -> InputError:
    hint = "use another directory, or move the file away"
    return InputError(f"{path}: `solutions` would overwrite {description}", hint)
