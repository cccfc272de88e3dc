"""A fit's output directory: its owner, atomic writes, and the usage count of held-out groups."""

import errno
import fcntl
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from algofit.core.errors import AlgofitError, InputError
from algofit.core.files import read_text
from algofit.runs.log import LogEntry
from algofit.runs.run import Changes
from algofit.storage.record import FORMAT, Record

RECORD_FILE, LOG_FILE, REPORT_FILE = "fit.json", "runs.jsonl", "report.html"
OWNER_FILE, TEST_USAGE_FILE = "job.json", "looks.json"
STATE_FILE, SUMMARY_FILE = "state.npz", "online.json"  # of an online tuner

_PARTIAL_SUFFIX, _COMMITTED_DIRECTORY = ".partial", ".written"

_KEY_VERSION = 2
"""Version 1, which ``job.json`` does not state, covered only part of the user's code."""


def explain_os_error(path: Path, error: OSError) -> AlgofitError:
    """Return the error, with a hint, for a failed access to the output at `path`."""
    cause = f"{path}: cannot be written ({error.strerror})"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return AlgofitError(f"{cause}; free disk space, or choose another directory")
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return InputError(f"{cause}; grant read and write permission, or choose another directory")
    return AlgofitError(f"{cause}; repair or remove it, or choose another directory")


def check_writable(directory: Path) -> None:
    """Raise :class:`InputError` if `directory` is read-only, before any expensive work."""
    if not os.access(directory, os.W_OK | os.X_OK):
        raise explain_os_error(directory, OSError(errno.EACCES, os.strerror(errno.EACCES)))


@contextmanager
def lock_directory(directory: Path, identity: Mapping[str, str]) -> Iterator[None]:
    """Lock `directory` for the job with `identity`. It must be new, empty or owned by that job."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise InputError(
            f"{directory}: cannot be used ({error.strerror}); choose another directory"
        ) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{directory}: another algofit process is using it; wait, or choose another "
                "directory"
            ) from None
        except OSError:
            pass  # network file systems may have no locks
        _finish_pending_write(directory)
        names = {entry.name for entry in directory.iterdir()} - {OWNER_FILE + _PARTIAL_SUFFIX}
        # A directory with only the owner file has no runs, so another job may reuse it.
        if names and not (names == {OWNER_FILE} and _read_owner(directory)):
            _check_owner(directory, identity)
        else:
            marker = {"format": FORMAT, "key": _KEY_VERSION, "job": identity}
            write_files(directory, {OWNER_FILE: json.dumps(marker, indent=1)})
        yield
    except OSError as error:
        if isinstance(error.filename, str | Path) and Path(error.filename).is_relative_to(
            directory
        ):
            raise explain_os_error(Path(error.filename), error) from None
        raise
    finally:
        os.close(descriptor)


def _read_owner(directory: Path) -> dict[str, str] | None:
    try:
        marker = json.loads(read_text(directory / OWNER_FILE))
        return dict(marker["job"]) if marker.keys() - {"key"} == {"format", "job"} else None
    except ValueError, KeyError, TypeError, AttributeError:
        return None


def _check_owner(directory: Path, identity: Mapping[str, str]) -> None:
    if (owner := _read_owner(directory)) is None:
        raise InputError(f"{directory}: contains unrelated files; choose a new or empty directory")
    if differing := [name for name in identity if owner.get(name) != identity[name]]:
        is_old = "key" not in json.loads(read_text(directory / OWNER_FILE))
        if is_old and any(name.endswith("code") for name in differing):
            raise InputError(
                f"{directory}: was written by algofit 0.4.0 or earlier, and this job's code "
                "cannot be verified against its key; a fit in it still loads, but for this job "
                "choose another directory, or delete this one"
            )
        raise InputError(
            f"{directory}: belongs to a job that differs in its {', '.join(differing)}; "
            "choose another directory, or delete this one"
        )


def write_files(directory: Path, contents: Mapping[str, str | bytes]) -> None:
    """Atomically replace the files of `directory` that `contents` maps by name to their content.

    Several files are written to a temporary directory, whose renaming commits them. If the process
    is killed before it moves them out, the next reader or writer completes the move.
    """
    try:
        if len(contents) == 1:
            _write_file(directory, *next(iter(contents.items())))
            return
        _finish_pending_write(directory)
        temporary_path = directory / _PARTIAL_SUFFIX
        shutil.rmtree(temporary_path, ignore_errors=True)
        temporary_path.mkdir()
        try:
            for name, text in contents.items():
                _write_file(temporary_path, name, text)
            temporary_path.rename(directory / _COMMITTED_DIRECTORY)
        finally:
            shutil.rmtree(temporary_path, ignore_errors=True)
        _finish_pending_write(directory)
    except OSError as error:
        raise explain_os_error(directory, error) from None


def get_temporary_path(path: Path) -> Path:
    """Return where the new content of `path` is written before it is renamed."""
    return path.with_name(path.name + _PARTIAL_SUFFIX)


def _write_file(directory: Path, name: str, text: str | bytes) -> None:
    temporary_path = get_temporary_path(directory / name)
    try:
        with temporary_path.open("wb") as file:
            file.write(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(directory / name)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def _finish_pending_write(directory: Path) -> None:
    """Move the files of a committed write into `directory`, with the record last."""
    committed = directory / _COMMITTED_DIRECTORY
    if committed.is_symlink() or not committed.is_dir():
        return
    try:
        with suppress(FileNotFoundError):  # another process has moved them all
            for path in sorted(committed.iterdir(), key=lambda path: path.name == RECORD_FILE):
                with suppress(FileNotFoundError):
                    path.replace(directory / path.name)
            committed.rmdir()
    except OSError as error:
        hint = f"move the files of {_COMMITTED_DIRECTORY} into it"
        raise AlgofitError(f"{directory}: is partially saved ({error.strerror}); {hint}") from None


def read_test_usage(directory: Path) -> dict[str, int]:
    """Return the usage counts that later evaluations of the fit in `directory` have stored."""
    path = directory / TEST_USAGE_FILE
    try:
        return TypeAdapter(dict[str, int]).validate_json(read_text(path)) if path.exists() else {}
    except ValidationError:
        raise InputError(f"{path}: damaged; restore or delete it") from None


def read_record(directory: Path) -> Record:
    """Return the record of the fit in `directory`, or raise :class:`InputError`."""
    _finish_pending_write(directory)
    path = directory / RECORD_FILE
    if not path.is_file():
        if directory.is_dir() and not os.access(directory, os.X_OK):
            raise InputError(
                f"{directory}: cannot be read (Permission denied); grant read permission"
            )
        if (directory / STATE_FILE).exists():
            hint = "continue it with 'algofit online --out', or algofit.Tuner.load"
            raise InputError(f"{directory}: holds an online tuner, not a fit; {hint}")
        is_unfinished = (directory / OWNER_FILE).exists()
        hint = (
            "repeat its command to finish the job"
            if is_unfinished
            else "pass the output directory of a fit"
        )
        raise InputError(f"{directory}: has no {RECORD_FILE}; {hint}")
    try:
        return Record.model_validate_json(read_text(path))
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["loc"] == ("format",):
            raise InputError(
                f"{path}: has format {first_error['input']}; upgrade algofit"
            ) from None
        location = ".".join(map(str, first_error["loc"])) or "text"
        raise InputError(
            f"{path}: damaged at {location} ({first_error['msg']}); restore it"
        ) from None


@dataclass(frozen=True)
class TestUsage:
    """How often each held-out group has been used in a test of a fit, by hash.

    Each use widens the bounds of later certificates.

    Attributes
    ----------
    recorded
        The counts in the fit's record.
    later
        The counts from later calls of ``evaluate``.
    """

    recorded: Mapping[str, int]
    later: dict[str, int]
    directory: Path | None

    def read_counts(self) -> dict[str, int]:
        """Return the maximum of the recorded, stored and later counts for each hash."""
        stored = read_test_usage(self.directory) if self.directory else {}
        return _merge_max_counts(self.recorded, stored, self.later)

    def add_counts(self, counts: Mapping[str, int]) -> None:
        """Add the `counts` of a later certificate, and store them if `directory` is writable."""
        self.later.update(counts)
        if self.directory and counts != self.recorded:
            with suppress(AlgofitError):
                write_files(self.directory, {TEST_USAGE_FILE: json.dumps(counts)})


def count_test_usage(
    recorded: Mapping[str, int],
    hashes: Sequence[str],
    configurations: Iterable[Changes],
    log: Iterable[LogEntry],
    continued: TestUsage | None,
) -> tuple[int, dict[str, int]]:
    """Return the usage number of a new test on the groups with `hashes`, and the updated counts.

    The earlier counts come from `recorded`, and from `continued` if the job continues a finished
    fit. Each configuration that `log` has tested, other than `configurations`, also counts as a
    use, even if the job was killed before it stored the result.
    """
    continued_counts = continued.read_counts() if continued else {}
    tested = {tuple(entry.changes.items()) for entry in log if entry.policy.is_held_out}
    unstored_count = max(
        len(tested.difference(configurations)) - max(continued_counts.values(), default=0), 0
    )
    earlier = _merge_max_counts(recorded, continued_counts)
    usage_count = 1 + unstored_count + max(earlier.get(key, 0) for key in hashes)
    return usage_count, earlier | dict.fromkeys(hashes, usage_count)


def _merge_max_counts(*counts: Mapping[str, int]) -> dict[str, int]:
    merged = Counter[str]()
    for mapping in counts:
        merged |= Counter(mapping)
    return dict(merged)
