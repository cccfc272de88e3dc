"""Snapshots of input files, which detect a later change of their content."""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from algofit.core.errors import InputError


@dataclass(slots=True, eq=False)
class FileSnapshot:
    """The content hash of a file, and the ``stat`` metadata that avoids rehashing it."""

    path: Path
    content_hash: bytes
    metadata: tuple[int, ...] | None

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Return the snapshot of `path`, or raise :class:`InputError` if it is unreadable."""
        metadata = read_metadata(path)
        try:
            return cls(path.absolute(), _hash_file(path), metadata)
        except OSError as error:
            hint = "repair or remove it"
            raise InputError(f"{path}: cannot be read ({error.strerror}); {hint}") from None

    def has_changed(self) -> bool:
        """Return whether the file is missing or has other content. New timestamps do not count."""
        metadata = read_metadata(self.path)
        if metadata == self.metadata:
            return False
        try:
            if metadata is None or _hash_file(self.path) != self.content_hash:
                return True
        except OSError:
            return True
        self.metadata = metadata
        return False

    def check_unchanged(self) -> None:
        """Raise :class:`InputError` if the file is missing or has other content."""
        if self.has_changed():
            event = "changed" if self.path.exists() else "disappeared"
            raise InputError(
                f"{self.path}: {event} during the job; restore it and repeat the command, "
                "or start a new job on a copy of the files that nothing modifies"
            )


def take_snapshots(paths: Iterable[Path]) -> tuple[FileSnapshot, ...]:
    """Return the snapshots of the regular files among `paths`. A pipe can be read only once."""
    return tuple(FileSnapshot.from_path(path) for path in paths if read_metadata(path))


def read_metadata(path: Path) -> tuple[int, ...] | None:
    """Return the fields of ``stat`` that a write changes, or None if `path` is no regular file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (faster, and called after every run)
    except OSError, ValueError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "blake2b").digest()
