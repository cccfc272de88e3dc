"""Problems whose instances are opaque to algofit and are interpreted only by user code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from algofit.core.errors import InputError
from algofit.core.hashing import EqualityHasher, ValueHasher
from algofit.core.instances import Instance, hash_bytes
from algofit.core.problem import Generator
from algofit.core.snapshots import FileSnapshot
from algofit.problems.pickle_digests import compute_pickle_digests


class AnyFile:
    """A problem that accepts any file as an instance and passes on its absolute path, unparsed."""

    formats = "files"
    generators: ClassVar[Mapping[str, Generator]] = {}

    def read(self, path: Path) -> list[Instance]:
        snapshot = FileSnapshot.from_path(path)
        content_digest = hash_bytes(snapshot.content_hash)
        return [Instance(str(path), path.absolute(), content_digest, files=(snapshot,))]

    def adopt(self, data: Any, name: str) -> Instance:
        raise InputError(f"{name} is a {type(data).__name__}; pass the path of a file")

    def check(self, data: Any, solution: Any) -> float:
        raise ValueError("only the user's code knows what a solution is")


class AnyObject(AnyFile):
    """A problem that accepts any file or object, including a string that is not a file name."""

    formats = "files or objects"
    takes_text: ClassVar = True

    def adopt(self, data: Any, name: str) -> Instance:
        """Return the instance for `data`, with links that group it with all equal objects."""
        try:
            pickle_digests = compute_pickle_digests(data)
        except Exception as error:
            hint = "pass picklable data, and open files or connections inside the function"
            raise InputError(f"{name} cannot be sent to a worker ({error}); {hint}") from None
        hasher = ValueHasher()
        value_digest = hasher.compute_digest(data)
        links = {EqualityHasher().compute_digest(data), *pickle_digests} - {value_digest}
        return Instance(
            name,
            data,
            value_digest,
            links=tuple(sorted(links)),
            definitions=tuple(hasher.definitions.values()),
        )
